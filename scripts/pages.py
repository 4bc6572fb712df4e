"""The book's pages, read as notebooks."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook
from sphinx_external_toc.parsing import parse_toc_yaml

ROOT = Path(__file__).resolve().parent.parent
NEEDS = "<!-- needs the {} -->"
NOTICE = """:::{{warning}}
This part needs the measured {}, which could not be downloaded when the book was built.
Build it again with a connection, or with `OCBOOK_DATA` naming a folder that holds the files.
:::"""
HEADER = re.compile(r"\A---\n(?:.+\n)*?kernelspec:\n(?:.+\n)*?---\n")
FENCED = re.compile(r"^(`{3,})\w.*?^\1$", re.MULTILINE | re.DOTALL)  # an example, with its language
LINK = re.compile(r"\]\((?P<file>[\w./-]+\.md)(?:#(?P<part>[^)\s]+))?\)")
FILE_READ = re.compile(r'Path\("([^"]+)"\)\.read_text\(\)')
LABEL = re.compile(r"^(?::label: +|\$\$ +\(|\((?=\S+\)=$))([\w:-]+)", re.MULTILINE)


class BookError(Exception):
    """A fault in the book or in how its build was asked for."""


@dataclass(frozen=True)
class Page:
    """A MyST file. ``name`` is its entry in the table of contents, such as ``book/index``."""

    root: Path
    name: str

    @property
    def path(self) -> Path:
        return self.root / f"{self.name}.md"

    @property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8")

    @property
    def is_notebook(self) -> bool:
        return bool(HEADER.match(self.text)) and "```{code-cell}" in self.text

    def needs(self, data: str) -> bool:
        return NEEDS.format(data) in self.text.splitlines()

    @property
    def labels(self) -> set[str]:
        """The names of its theorems, exercises, equations and other explicit targets."""
        return set(LABEL.findall(FENCED.sub("", self.text)))

    def linked(self, file: str) -> Page:
        """The page that a relative link on this one leads to."""
        target = posixpath.join(posixpath.dirname(self.name), file)
        return Page(self.root, posixpath.normpath(target).removesuffix(".md"))

    def read(self, *, missing: Iterable[str] = ()) -> NotebookNode:
        """Its cells, without the sections that need the data that is missing."""
        if self.is_notebook:
            notebook = jupytext.reads(self.text, fmt="md:myst")
        else:
            notebook = new_notebook(cells=[new_markdown_cell(HEADER.sub("", self.text))])
        for cell in code_cells(notebook):
            if has_tag(cell, "recorded"):  # so that a downloaded notebook stands alone
                cell.source = FILE_READ.sub(self._quoted, cell.source)
        for data in missing:
            notebook.cells = list(_without(data, notebook.cells))
        return notebook

    def _quoted(self, read: re.Match[str]) -> str:
        return repr((self.path.parent / read[1]).read_text(encoding="utf-8"))


def contents(root: Path) -> list[Page]:
    """Every page, in reading order."""
    site = parse_toc_yaml(root / "_toc.yml")
    return [Page(root, name) for name in (site.root.docname, *site.root.child_files())]


def page_at(path: str) -> Page:
    """The page at this path. Build folders take its name, which must not lead out of them."""
    remedy = "Name a page, as in: make chapter PAGE=book/start/first-fit.md"
    if not path.strip():
        raise BookError(f"No page was named. {remedy}")
    try:
        file = (ROOT / Path(path).expanduser()).resolve()
        if not file.is_relative_to(ROOT):
            raise BookError(f"{path} is outside {ROOT}. {remedy}")
        page = Page(ROOT, file.relative_to(ROOT).as_posix().removesuffix(".md"))
        if page.path.is_file() and page.path.is_relative_to(ROOT / "book"):
            return page
    except (OSError, RuntimeError):  # a name that is too long, or an unknown user's home
        pass
    raise BookError(f"{path} is not a page under book/. {remedy}")


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", ())


def is_folded(cell: NotebookNode) -> bool:
    return cell["metadata"].get("jupyter", {}).get("source_hidden", False)


def parameters_cell(notebook: NotebookNode) -> str:
    """The source of the cell tagged ``parameters``, if there is one."""
    return "\n".join(cell.source for cell in notebook.cells if has_tag(cell, "parameters"))


def defaults(notebook: NotebookNode) -> dict[str, Any]:
    """Each parameter's value. One that is computed counts as None."""
    found = {}
    for line in ast.parse(parameters_cell(notebook)).body:
        match line:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    found[name] = ast.literal_eval(value)
                except ValueError:
                    found[name] = None
    return found


def split_before(pattern: str, source: str) -> list[str]:
    """Cut Markdown before each line that matches, except in code examples."""
    masked = FENCED.sub(lambda fence: " " * len(fence[0]), source)
    cuts = [0, *(line.start() for line in re.finditer(f"^(?:{pattern})", masked, re.MULTILINE))]
    pieces = (source[a:b].strip("\n") for a, b in zip(cuts, [*cuts[1:], None], strict=True))
    return [piece for piece in pieces if piece]


def _without(data: str, cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    dropped_depth = 0
    for cell in cells:
        if cell.cell_type == "code":
            if not dropped_depth:
                yield cell
            continue
        for section in split_before("#+ ", cell.source):
            depth = len(section) - len(section.lstrip("#"))
            heading, _, body = section.partition("\n")
            if 0 < depth <= dropped_depth:
                dropped_depth = 0
            if depth and not dropped_depth and body.lstrip().startswith(NEEDS.format(data)):
                dropped_depth = depth
                yield new_markdown_cell(f"{heading}\n\n{NOTICE.format(data)}")
            elif not dropped_depth:
                yield new_markdown_cell(section)
