"""The lists that the build writes into the reference pages, so that they cannot go stale."""

from __future__ import annotations

import ast
import os
import platform
import re
from collections.abc import Callable
from importlib.metadata import version

from scripts.api import api, linked
from scripts.downloads import FOLDER, file_names
from scripts.execute import Run
from scripts.pages import parameters_cell

MARKER = re.compile(r"<!-- generated: (\w+) -->")
PACKAGES = ("ocbook", "numpy", "scipy", "torch", "pandas", "matplotlib", "control", "jupyter-book")


def fill(run: Run, runs: list[Run]) -> None:
    """Replace each ``<!-- generated: NAME -->`` on the page."""
    writers: dict[str, Callable[[], str]] = {
        "api": api,
        "downloads": lambda: downloads(run),
        "versions": versions,
        "core": lambda: core(run),
        "chapters": lambda: chapters(runs),
    }
    for cell in run.notebook.cells:
        if cell.cell_type == "markdown":
            if "api" in MARKER.findall(cell.source):
                cell.source = linked(cell.source)
            cell.source = MARKER.sub(lambda marker: writers[marker[1]](), cell.source)


def downloads(run: Run) -> str:
    """Links to the packages. The page's script puts their addresses into its commands."""
    folder = "../" * run.page.name.count("/") + FOLDER
    wheel, source = (
        f'<a class="package" href="{folder}/{name}" download>{name}</a>'
        for name in file_names(run.page.root)
    )
    return (
        f"This site serves the library, {wheel}, and the source of the library and the book,"
        f' {source}. <span class="without-script">Download one, and run the commands below in'
        " the folder that holds it.</span>"
    )


def core(run: Run) -> str:
    """The size of the core, and of the whole library."""
    library = run.page.root / "ocbook"
    ours, everything = (
        sum(len(file.read_bytes().splitlines()) for file in folder.rglob("*.py"))
        for folder in (library / "core", library)
    )
    return f"The core has {ours:,} lines with its docstrings, of the library's {everything:,}."


def versions() -> str:
    """The machine and the packages that decide the numbers."""
    rows = {
        "Machine": f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores",
        "Python": platform.python_version(),
        **{name: version(name) for name in PACKAGES},
    }
    lines = [f"| {name} | {value} |" for name, value in rows.items()]
    return "\n".join(["| Part | Version |", "|---|---|", *lines])


def chapters(runs: list[Run]) -> str:
    """Each executed page's seeds and run time."""
    executed = [run for run in runs if run.page.is_notebook]
    lines = [
        f"| [](../../{run.page.name}.md) | {_seeds(run)} | {run.seconds:.0f} |" for run in executed
    ]
    total = f"| **All** | | **{sum(run.seconds for run in executed):.0f}** |"
    return "\n".join(["| Chapter | Seeds | Seconds |", "|---|---|--:|", *lines, total])


def _seeds(run: Run) -> str:
    lines = map(ast.unparse, ast.parse(parameters_cell(run.notebook)).body)
    return ", ".join(f"`{line}`" for line in lines if "seed" in line) or "none to set"
