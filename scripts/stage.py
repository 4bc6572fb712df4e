"""Turn a page written for JupyterLab into the notebooks that the site shows and offers."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator
from copy import deepcopy

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from scripts.claims import CHECK
from scripts.execute import Run
from scripts.pages import FENCED, LABEL, LINK, Page, has_tag, is_folded, split_before
from scripts.saved import KERNEL, LANGUAGE

CAPTION = "**Figure.** "
SOLUTION = "**Solution.**"
EXERCISE = r":{3,}\{exercise\}"
SLIDER_NOTE = "In JupyterLab this figure has sliders."
FAILED_CLAIM = """:::{{warning}}
A claim in the text above did not hold when this page was built:

```text
{}
```
:::"""


def for_download(run: Run) -> NotebookNode:
    """The page as written, with its outputs, any overridden parameters and failed claims."""
    notebook = deepcopy(run.notebook)
    notebook.metadata = NotebookNode(kernelspec=KERNEL, language_info=LANGUAGE)
    if run.overrides:
        after = 1 + next(i for i, cell in enumerate(notebook.cells) if has_tag(cell, "parameters"))
        lines = [f"{name} = {value!r}" for name, value in run.overrides.items()]
        checked = "checked" if run.overrides.get(CHECK) else "not checked"
        comment = f"# Overridden. The text's claims were {checked} for these values."
        notebook.cells.insert(after, new_code_cell("\n".join([comment, *lines])))
    notebook.cells = list(_with_failures_marked(notebook.cells))
    return _numbered(notebook)


def for_site(run: Run, target: Callable[[Page, str | None], str]) -> NotebookNode:
    """The page with code folded, captions attached, solutions hidden and links retargeted.

    ``target`` gives the address of a page, or of a named part of it.
    """
    notebook = for_download(run)
    cells = [shown for cell in notebook.cells for shown in _folded(cell)]
    for cell, following in zip(cells, [*cells[1:], new_markdown_cell()], strict=True):
        if cell.cell_type == "markdown":
            cell.source = _relinked(cell.source, run.page, target)
        elif "alt" in cell.metadata:
            _describe_figure(cell, following, lambda text: _relinked(text, run.page, target))
    notebook.cells = list(_with_solutions_hidden(cells))
    return _numbered(notebook)


def is_figure(output: NotebookNode) -> bool:
    return "image/png" in output.get("data", {})


def _numbered(notebook: NotebookNode) -> NotebookNode:
    """Replace the cells' random ids, so that two builds write the same bytes."""
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
    return notebook


def _with_failures_marked(cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    for cell in cells:
        for said in cell.metadata.pop("failed", ()):
            yield new_markdown_cell(FAILED_CLAIM.format(textwrap.fill(said, 80)))
        yield cell


def _folded(cell: NotebookNode) -> Iterator[NotebookNode]:
    """Computed sentences become prose. What JupyterLab folds, the site folds."""
    if cell.cell_type != "code":
        yield cell
        return
    sentences = [output.get("data", {}).get("text/markdown") for output in cell.outputs]
    cell.outputs = [out for out, text in zip(cell.outputs, sentences, strict=True) if not text]
    hidden = is_folded(cell)
    if hidden:
        # A recorded cell's code holds a whole file, which nobody can read.
        tag = "remove-input" if has_tag(cell, "recorded") else "hide-input"
        cell.metadata.tags = [*cell.metadata.get("tags", ()), tag]
        what = "the checks" if "assert" in cell.source and not cell.outputs else "the code"
        cell.metadata.mystnb = NotebookNode(
            code_prompt_show=f"Show {what}", code_prompt_hide=f"Hide {what}"
        )
    if cell.outputs or not (hidden and any(sentences) or has_tag(cell, "recorded")):
        yield cell
    yield from map(new_markdown_cell, filter(None, sentences))


def _describe_figure(
    cell: NotebookNode, following: NotebookNode, relinked: Callable[[str], str]
) -> None:
    options = cell.metadata.setdefault("mystnb", NotebookNode())
    options["image"] = {"alt": cell.metadata.alt}
    if following.cell_type == "markdown" and following.source.lstrip().startswith(CAPTION):
        text = following.source.lstrip().removeprefix(CAPTION)
        caption, _, following.source = text.partition("\n\n")
        note = f" {SLIDER_NOTE}" if re.search(r"\binteract\w*\(", cell.source) else ""
        options["figure"] = {"caption": relinked(caption) + note}


def _relinked(source: str, page: Page, target: Callable[[Page, str | None], str]) -> str:
    examples = [fence.span() for fence in FENCED.finditer(source)]

    def retarget(link: re.Match[str]) -> str:
        if any(start <= link.start() < stop for start, stop in examples):
            return link[0]
        return f"]({target(page.linked(link['file']), link['part'])})"

    return LINK.sub(retarget, source)


def _with_solutions_hidden(cells: list[NotebookNode]) -> Iterator[NotebookNode]:
    """A solution runs from its opening word to the next exercise or heading."""
    end = ":::{solution-end}\n:::"
    exercise, inside = "", False
    for cell in cells:
        if cell.cell_type == "code":
            yield cell
            continue
        pieces = []
        for piece in split_before(rf"{EXERCISE}|{re.escape(SOLUTION)}|#+ ", cell.source):
            if inside and re.match(rf"{EXERCISE}|#+ ", piece):
                pieces.append(end)
                inside = False
            if re.match(EXERCISE, piece):
                exercise = LABEL.findall(piece)[0]
            elif piece.startswith(SOLUTION):
                pieces.append(f":::{{solution-start}} {exercise}\n:class: dropdown\n:::")
                piece, inside = piece.removeprefix(SOLUTION).lstrip(), True
            pieces.append(piece)
        if pieces:
            yield new_markdown_cell("\n\n".join(pieces))
    if inside:
        yield new_markdown_cell(end)
