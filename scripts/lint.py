"""Check the pages' code and form: ``python -m scripts.lint [--fix] [PAGE ...]``."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat

from scripts import conventions
from scripts.pages import ROOT, BookError, Page, code_cells, contents, page_at
from scripts.saved import LANGUAGE, as_saved

LINE_LENGTH = 88  # what the site's text column shows without scrolling


def lint(pages: list[Page], *, fix: bool = False) -> bool:
    """Whether ruff accepts the pages' code, and they are as JupyterLab would save them.

    With ``fix``, first mend what can be mended.
    """
    written = {page: jupytext.reads(page.text, fmt="md:myst") for page in pages}
    with tempfile.TemporaryDirectory() as folder:
        copies = {page: Path(folder, f"{page.name}.ipynb") for page in pages if page.is_notebook}
        for page, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            written[page].metadata.language_info = LANGUAGE  # or ruff passes over it
            nbformat.write(written[page], copy)

        def ruff(*arguments: str) -> bool:
            options = ["--config", str(ROOT / "pyproject.toml"), f"--line-length={LINE_LENGTH}"]
            options += ["--config", "lint.isort.known-first-party=['ocbook']", "--no-cache"]
            command = [sys.executable, "-m", "ruff", *arguments, *options, "--quiet", "."]
            return not subprocess.run(command, cwd=folder).returncode

        if fix:
            ruff("check", "--fix-only")
            ruff("format")
            for page, copy in copies.items():
                mended = code_cells(nbformat.read(copy, as_version=4))
                for cell, after in zip(code_cells(written[page]), mended, strict=True):
                    cell.source = after.source
            for page in pages:
                page.path.write_text(as_saved(written[page]), encoding="utf-8", newline="\n")
        reshaped = [page for page in pages if as_saved(written[page]) != page.text]
        for page in reshaped:
            print(f"{page.name}.md is not as JupyterLab would save it. Run this again with --fix.")
        return all([ruff("check"), ruff("format", "--diff"), not reshaped])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.lint", description=__doc__)
    parser.add_argument("pages", nargs="*", help="by default, all")
    parser.add_argument("--fix", action="store_true", help="rewrite the pages")
    arguments = parser.parse_args()
    try:
        pages = [page_at(path) for path in arguments.pages] or contents(ROOT)
    except BookError as error:
        sys.exit(str(error))
    passed = lint(pages, fix=arguments.fix)
    problems = [line for page in pages for line in conventions.as_written(page)]
    sys.exit("\n".join(problems) or not passed)


if __name__ == "__main__":
    main()
