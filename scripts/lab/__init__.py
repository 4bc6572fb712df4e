"""Settings for ``make lab``. Those of the browser's side are in ``overrides.json``."""

from typing import Any

from jupytext import AsyncTextFileContentsManager


class Contents(AsyncTextFileContentsManager):
    """Names a kernel for pages without code, or JupyterLab would ask for one at each visit."""

    async def get(self, path: str, *arguments: Any, **options: Any) -> dict[str, Any]:
        model = await super().get(path, *arguments, **options)
        if model["type"] == "notebook" and model["content"]:
            kernel = {"name": "python3", "display_name": "Python 3"}
            model["content"]["metadata"].setdefault("kernelspec", kernel)
        return model
