"""Settings for ``make lab``. Those of the browser's side are in the files beside this one."""

from typing import Any

from ipykernel.ipkernel import IPythonKernel
from jupytext import AsyncTextFileContentsManager

from scripts.pages import is_folded
from scripts.saved import KERNEL

# JupyterLab records in a cell how it is being looked at.
VIEW = ("jupyter", "collapsed", "scrolled", "jp-MarkdownHeadingCollapsed")


class Contents(AsyncTextFileContentsManager):
    """Keeps out of a page's file what JupyterLab adds while the page is only looked at."""

    async def get(self, path: str, *arguments: Any, **options: Any) -> dict[str, Any]:
        model = await super().get(path, *arguments, **options)
        if _is_page(model, path) and model["content"]:
            # JupyterLab would add these itself, and so mark the page as unsaved.
            metadata = model["content"]["metadata"]
            metadata.setdefault("kernelspec", dict(KERNEL))
            metadata.setdefault("language_info", dict(IPythonKernel.language_info))
            for cell in filter(is_folded, model["content"]["cells"]):
                cell["metadata"] = _with_fold_noted(cell["metadata"])
        return model

    async def save(self, model: dict[str, Any], path: str = "") -> dict[str, Any]:
        if _is_page(model, path):
            notebook = model["content"]
            for cell in notebook["cells"]:
                cell["metadata"] = _as_written(cell["metadata"])
            if all(cell["cell_type"] != "code" for cell in notebook["cells"]):
                notebook["metadata"] = {"jupytext": notebook["metadata"].get("jupytext", {})}
        return await super().save(model, path)


def _with_fold_noted(metadata: dict[str, Any]) -> dict[str, Any]:
    """Unfolding deletes the option ``jupyter``, so ``folded`` holds its place."""
    noted = {"folded" if key == "jupyter" else key: value for key, value in metadata.items()}
    return noted | {"folded": True, "jupyter": metadata["jupyter"]}


def _as_written(metadata: dict[str, Any]) -> dict[str, Any]:
    written = {}
    for key, value in metadata.items():
        if key == "folded" and value:
            written["jupyter"] = {"source_hidden": True}
        elif key != "folded" and key not in VIEW:
            written[key] = value
    return written


def _is_page(model: dict[str, Any], path: str) -> bool:
    return model["type"] == "notebook" and path.endswith(".md")
