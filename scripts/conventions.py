"""The rules that keep a page readable both on the site and in JupyterLab."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterator

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from ocbook.applied.tables.offline import MEASURED, globals_read
from scripts import stage
from scripts.claims import CHECK, is_claim, is_guard
from scripts.execute import Run
from scripts.pages import FENCED, LINK, NEEDS, Page, code_cells, contents, has_tag, is_folded

SITE_ONLY = re.compile(r"\{(?:cite[:\w]*|doc|glue[:\w]*|eval|func|class|meth|py:\w+|solution\S*)\}")
INLINE_CODE = re.compile(r"(?<=[ (])`[^`\n]+`")
BEHIND_THE_TEXT = re.compile(rf'^(?:Markdown\(r?f"{{3}}|if {CHECK}\b)', re.MULTILINE)
REFERENCE = re.compile(r"\{(?:eq|prf:ref|ref|numref)\}`(?:[^`<]*<)?([^`>]+)>?`")


def problems(run: Run) -> list[str]:
    """One line for each rule that the page or its outputs break."""
    return as_written(run.page) + [f"{run.page.name}: {line}" for line in _in_outputs(run)]


def as_written(page: Page) -> list[str]:
    """Those of the problems that show without running the page."""
    return [f"{page.name}: {line}" for line in (*in_source(page), *in_code(page))]


def in_source(page: Page) -> Iterator[str]:
    """The broken rules that show without running the page."""
    notebook = page.read()
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    prose = INLINE_CODE.sub("", FENCED.sub("", prose))
    if re.search(r"^[`:]{3,}\{code-cell\}", prose, re.MULTILINE):
        yield "a code cell will not run. Add a kernelspec, and keep cells outside directives."
    for markup in sorted(set(SITE_ONLY.findall(prose))):
        yield f"JupyterLab cannot show {markup}. See book/reference/contributing.md."
    for label in sorted(set(REFERENCE.findall(prose)) - page.labels):
        yield f"{label!r} is not on this page. Link to it as [text](page.md#{label})."
    listed = contents(page.root)
    for file in sorted({link["file"] for link in LINK.finditer(prose)}):
        if page.linked(file) not in listed:
            yield f"it links to {file}, which is not in _toc.yml."
    for exercise in re.findall(rf"^{stage.EXERCISE}.*\n(?!:label: )", prose, re.MULTILINE):
        yield f"{exercise.strip()!r} needs a :label: on its next line."
    if prose.count(stage.SOLUTION) != len(re.findall(stage.EXERCISE, prose)):
        yield f"each exercise needs one paragraph that starts with {stage.SOLUTION}"
    yield from _downloads_unannounced(page, prose)
    if page.is_notebook:
        parameters = [cell.source for cell in notebook.cells if has_tag(cell, "parameters")]
        if len(parameters) != 1 or f"{CHECK} = False" not in parameters[0]:
            yield f"give it one cell tagged parameters, which sets {CHECK} = False."
    for cell in code_cells(notebook):
        if _asserts_unguarded(ast.parse(cell.source)):
            yield f"put the assertions of {_named(cell.source)} under `if {CHECK}:`."
        tagged = has_tag(cell, "hide-input") or has_tag(cell, "remove-input")
        if tagged or (BEHIND_THE_TEXT.search(cell.source) and not is_folded(cell)):
            yield f"fold {_named(cell.source)} with the option `jupyter: {{source_hidden: true}}`."


def _downloads_unannounced(page: Page, prose: str) -> Iterator[str]:
    code = "\n".join(cell.source for cell in code_cells(page.read()))
    for data, (loader, *_) in MEASURED.items():
        if f"{loader}(" not in code:
            continue
        if "download" not in prose.partition("\n## ")[0]:
            yield f"say at its top that it downloads the {data}."
        if not page.needs(data) or f'skip_if_offline("{data}")' not in code:
            yield f'mark it {NEEDS.format(data)}, and call skip_if_offline("{data}").'


def in_code(page: Page) -> Iterator[str]:
    """Claims that would fail in silence, and code that a reader could not follow."""
    cells = code_cells(page.read())
    for cell in cells:
        for claim in filter(_is_silent, ast.walk(ast.parse(cell.source))):
            yield f"give `{ast.unparse(claim)[:60]}` a message with the claim and its value."
    for name in _defined_out_of_sight(cells):
        yield f"code in view uses {name!r}, which only folded code defines."


def _in_outputs(run: Run) -> Iterator[str]:
    cells = run.notebook.cells
    for cell, following in zip(cells, [*cells[1:], new_markdown_cell()], strict=True):
        figures = sum(map(stage.is_figure, cell.get("outputs", ())))
        if not figures:
            continue
        if len(cell.outputs) > 1:
            yield f"{_named(cell.source)} shows more than its one figure. End it with plt.show()."
        if not cell.metadata.get("alt"):
            yield f"the figure of {_named(cell.source)} needs the option alt."
        if not following.source.lstrip().startswith(stage.CAPTION):
            yield f"follow {_named(cell.source)} with a paragraph that starts {stage.CAPTION}"


def _asserts_unguarded(node: ast.AST) -> bool:
    if is_guard(node):
        return False
    return is_claim(node) or any(map(_asserts_unguarded, ast.iter_child_nodes(node)))


def _is_silent(node: ast.AST) -> bool:
    """Whether it is a claim whose failure would not say what was claimed and what was found."""
    if isinstance(node, ast.Assert):
        parts = ast.walk(node.msg) if node.msg else ()
        return not any(isinstance(part, ast.FormattedValue) for part in parts)
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("assert_"):
        return "err_msg" not in [keyword.arg for keyword in node.keywords]  # NumPy shows values
    return False


def _defined_out_of_sight(cells: list[NotebookNode]) -> list[str]:
    in_view: set[str] = set()
    folded: set[str] = set()
    used: set[str] = set()
    for cell in cells:
        table = symtable.symtable(cell.source, "cell", "exec")
        defined = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
        if is_folded(cell):
            folded |= defined
        else:
            in_view |= defined
            used |= (globals_read(table) & folded) - in_view
    return sorted(used)


def _named(source: str) -> str:
    return f"the cell {source.splitlines()[0][:50]!r}"
