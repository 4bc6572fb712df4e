"""Hand executed pages to Jupyter Book."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import nbformat

from scripts import finish, generated, search, stage
from scripts.execute import Run
from scripts.pages import LABEL, BookError, Page


def write_site(runs: list[Run], folder: Path, *, strict: bool, toc: str | None = None) -> Path:
    """Write these pages to ``folder / "html"``, and return the first one's file."""
    root, source, html = runs[0].page.root, folder / "src", folder / "html"
    for stale in (source, html, folder / "_build"):
        shutil.rmtree(stale, ignore_errors=True)
    shutil.copytree(root / "book" / "_static", source / "_static")
    shutil.copy(root / "_config.yml", source)
    (source / "_toc.yml").write_bytes(toc.encode() if toc else (root / "_toc.yml").read_bytes())

    for run in runs:
        generated.fill(run, runs)
    anchors = {run.page: _anchors(run) for run in runs}
    suffixes = {run.page: ".ipynb" if run.page.is_notebook else ".md" for run in runs}

    def target(start: Page, page: Page, part: str | None) -> str:
        if page in suffixes and part not in anchors[page]:
            return f"/{page.name}{suffixes[page]}" + (f"#{part}" if part else "")
        # Sphinx cannot follow a link to a theorem, nor to a page outside this build.
        home = html if page in suffixes else root / "_build" / "html"
        address = os.path.relpath(home / f"{page.name}.html", (html / start.name).parent)
        return f"site:{Path(address).as_posix()}#{anchors.get(page, {}).get(part, part or '')}"

    for run in runs:
        notebook, staged = stage.for_site(run, partial(target, run.page)), source / run.page.name
        staged.parent.mkdir(parents=True, exist_ok=True)
        if run.page.is_notebook:
            nbformat.write(notebook, staged.with_suffix(".ipynb"))
        else:
            text = "\n\n".join(cell.source for cell in notebook.cells)
            staged.with_suffix(".md").write_text(text, encoding="utf-8")

    command = [str(Path(sys.executable).with_name("jupyter-book")), "build", str(source)]
    command += ["--path-output", str(folder), "-q", "-n"]
    if strict:
        command += ["-W", "--keep-going"]
    built = subprocess.run(command, capture_output=True, text=True)
    complaints = built.stderr.partition("Traceback (most recent call last)")[0] or built.stderr
    if built.returncode:
        raise BookError(f"Jupyter Book failed:\n{complaints}")
    print(complaints, end="", file=sys.stderr)
    (folder / "_build" / "html").rename(html)
    shutil.rmtree(folder / "_build")
    pages = {run.page.name: finish.page(html / f"{run.page.name}.html") for run in runs}
    search.write_index(pages, html)
    for run in runs:
        if run.page.is_notebook:
            nbformat.write(stage.for_download(run), html / "_sources" / f"{run.page.name}.ipynb")
    return html / f"{runs[0].page.name}.html"


def _anchors(run: Run) -> dict[str | None, str]:
    """The HTML id of each label on the page."""
    labels = (label for cell in run.notebook.cells for label in LABEL.finditer(cell.source))
    return {
        label[1]: f"equation-{label[1]}" if label[0].startswith("$$") else label[1]
        for label in labels
    }
