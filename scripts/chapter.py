"""Build one page alone: ``python -m scripts.chapter book/examples/mems.md seed=1``."""

from __future__ import annotations

import argparse
import ast
import base64
import shutil
import sys
from itertools import count
from pathlib import Path
from typing import Any

import nbformat

from scripts import conventions, execute, stage
from scripts.build import listed
from scripts.pages import BookError, Page, code_cells, page_at
from scripts.site import write_site


def build_chapter(page: Page, overrides: dict[str, Any], *, html: bool = True) -> execute.Run:
    """Write the page's notebook, figures and HTML to a folder of its own."""
    execute.prepare_kernels()
    run = execute.run(page, overrides, missing=execute.fetch_data([page], required=False))
    folder = page.root / "_build" / "chapters" / page.path.stem
    print(write_outputs(run, folder), run.summary, sep="\n")
    for problem in conventions.problems(run):
        print(problem, file=sys.stderr)
    if html:
        toc = f"format: jb-book\nroot: {page.name}\n"
        print(f"Open {write_site([run], folder, strict=False, toc=toc)}")
    return run


def write_outputs(run: execute.Run, folder: Path) -> str:
    """Fill the folder with the executed notebook and its figures, and return all its text."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    nbformat.write(stage.for_download(run), folder / f"{run.page.path.stem}.ipynb")
    figures = (folder / f"figure-{number}.png" for number in count(1))
    shown = []
    for output in (output for cell in code_cells(run.notebook) for output in cell.outputs):
        data = output.get("data", {})
        if stage.is_figure(output):
            figure = next(figures)
            figure.write_bytes(base64.b64decode(data["image/png"]))
            shown.append(f"[{figure}]")
        else:
            text = output.get("text") or data.get("text/markdown") or data.get("text/plain", "")
            shown.append(text)
    return "\n".join(shown)


def override(argument: str) -> tuple[str, Any]:
    """``name=value``, where the value is a Python literal or else plain text."""
    name, equals, text = argument.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{argument!r} is not of the form name=value")
    if text.lower() in ("true", "false"):
        return name, text.lower() == "true"
    try:
        return name, ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return name, text


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.chapter", description=__doc__)
    parser.add_argument("page", help="such as book/start/first-fit.md")
    parser.add_argument("overrides", nargs="*", type=override, metavar="name=value")
    parser.add_argument("--no-html", action="store_true", help="stop after the figures")
    arguments = parser.parse_intermixed_args()
    try:
        page = page_at(arguments.page)
        run = build_chapter(page, dict(arguments.overrides), html=not arguments.no_html)
    except BookError as error:
        sys.exit(str(error))
    if run.failed_claims:
        sys.exit("\n".join(listed(run.failed_claims)))


if __name__ == "__main__":
    main()
