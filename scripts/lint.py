"""Run ruff on the chapters' code cells: ``python -m scripts.lint [--fix] [PAGE ...]``."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext
import nbformat

from scripts.pages import ROOT, Page, code_cells, contents

LINE_LENGTH = 88  # what the site's text column shows without scrolling


def lint(pages: list[Page], *, fix: bool = False) -> bool:
    """Whether ruff accepts the pages' code. With ``fix``, first mend what ruff can."""
    with tempfile.TemporaryDirectory() as folder:
        copies = {page: Path(folder, f"{page.name}.ipynb") for page in pages if page.is_notebook}
        written = {page: jupytext.reads(page.text, fmt="md:myst") for page in copies}
        for page, copy in copies.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            written[page].metadata.language_info = {"name": "python"}  # or ruff passes over it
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
                text = page.text
                mended = code_cells(nbformat.read(copy, as_version=4))
                for before, after in zip(code_cells(written[page]), mended, strict=True):
                    text = text.replace(f"\n{before.source}\n```", f"\n{after.source}\n```")
                page.path.write_text(text, encoding="utf-8")
        return all([ruff("check"), ruff("format", "--diff")])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.lint", description=__doc__)
    parser.add_argument("pages", nargs="*", help="by default, all")
    parser.add_argument("--fix", action="store_true", help="rewrite the cells")
    arguments = parser.parse_args()
    pages = [Page(ROOT, name.removesuffix(".md")) for name in arguments.pages] or contents(ROOT)
    sys.exit(not lint(pages, fix=arguments.fix))


if __name__ == "__main__":
    main()
