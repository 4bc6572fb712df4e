"""Run the report's notebook, and write it, its page and the model."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import mistune
import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError

PRODUCTS = NOTEBOOK, PAGE, MODEL = "report.ipynb", "report.html", "model.safetensors"
FRAME = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ max-width: 56rem; margin: 1rem auto; padding: 0 1rem; color: #222; background: #fff;
       font: 16px/1.55 system-ui, sans-serif; overflow-wrap: break-word }}
h2 {{ margin-top: 2.2rem; border-bottom: 1px solid #ddd }}
img {{ max-width: 100%; margin-top: .8rem; vertical-align: top }}
table {{ border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }}
th, td {{ padding: .25rem .5rem; border-bottom: 1px solid #e4e4e4; text-align: right }}
tbody th {{ text-align: left }}
pre {{ padding: .8rem; background: #f5f5f5; font-size: .85rem; white-space: pre-wrap }}
h1 {{ font-size: 1.4rem }}
summary {{ margin: .3rem 0 }}
main > div {{ overflow-x: auto }}
.verdict {{ padding: .1rem 1rem; border-left: 5px solid #0072b2; background: #f2f7fb }}
</style>
<main>{body}</main>
</html>
"""


class ThisPython(AsyncKernelManager):
    """With no folders to search for kernels, the only one is this interpreter's own."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
        if spec := self.kernel_spec:
            spec.env = {
                # The matrices are small, and on a busy machine threads only wait for each other.
                "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
                # A new profile, in the draft folder: the user's start-up code could do anything.
                "IPYTHONDIR": ".",
                "PYTHONSTARTUP": "",
            }

    def start_kernel(self, **options: Any) -> Any:
        """The notebook's output comes as messages. The kernel's own is about being stopped."""
        return super().start_kernel(**options, stderr=subprocess.DEVNULL)


def require_free(folder: Path) -> None:
    """Refuse to replace an earlier report."""
    if taken := [name for name in PRODUCTS if os.path.lexists(folder / name)]:
        raise ValueError(
            f"{str(folder)!r} already holds {', '.join(taken)}. Give another --out, or --overwrite."
        )


def write_report(parameters: dict[str, Any], folder: Path, overwrite: bool) -> list[str]:
    """Put the three files in ``folder`` once all of them are whole, and return the verdict."""
    template = files("ocbook.applied.report").joinpath(NOTEBOOK).read_text(encoding="utf-8")
    folder = folder.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
            notebook = _execute(template, parameters, draft)
            nbformat.write(notebook, Path(draft, NOTEBOOK))
            page = _page(notebook, f"Report on {Path(parameters['tables'][0]).name}")
            Path(draft, PAGE).write_text(page, encoding="utf-8", errors="replace")
            if not overwrite:
                require_free(folder)
            for name in PRODUCTS:
                os.replace(Path(draft, name), folder / name)
    except OSError as error:
        raise ValueError(
            f"The report cannot be written to {str(folder)!r}: {error.strerror or error}. Put that "
            "right, or give another --out."
        ) from None
    [cell] = (cell for cell in notebook.cells if "verdict" in cell.metadata.tags)
    return [output.data["text/plain"] for output in cell.outputs if "data" in output]


def _execute(template: str, parameters: dict[str, Any], folder: str) -> nbformat.NotebookNode:
    for name in ("papermill", "asyncio"):  # or they answer Ctrl-C with a traceback
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        executed = papermill.execute_notebook(
            nbformat.reads(template, 4),
            None,
            parameters,
            cwd=folder,
            progress_bar=False,
            stderr_file=sys.stderr,  # the notebook prints its progress
            kernel_manager_class=ThisPython,
            extra_arguments=["--HistoryManager.enabled=False", "--IPKernelApp.log_level=ERROR"],
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "OSError":  # in saving the model, since the tables have been read before
            raise OSError(error.evalue) from None
        kind = "" if error.ename == "ValueError" else f"{error.ename}: "
        raise ValueError(f"{kind}{error.evalue}") from None
    except DeadKernelError:
        raise ValueError(
            "The fit was stopped from outside, perhaps for lack of memory. Use fewer runs or "
            "channels."
        ) from None
    del executed.metadata.papermill["input_path"]  # the whole template
    return executed


def _page(notebook: nbformat.NotebookNode, title: str) -> str:
    """The prose and what ``views`` showed, with no code, no script and nothing to fetch."""
    sections = []
    for cell in notebook.cells:
        parts = [str(mistune.html(cell.source))] if cell.cell_type == "markdown" else []
        for output in cell.get("outputs", []):
            shown = output.get("data", {})
            if "text/html" in shown:
                parts.append(shown["text/html"])
            elif "image/png" in shown:
                form = output.metadata["image/png"]
                parts.append(
                    f'<img src="data:image/png;base64,{shown["image/png"]}" '
                    f'width="{form["width"]}" alt="{escape(form["alt"])}">'
                )
        if parts:
            sections.append(f'<div class="{" ".join(cell.metadata.tags)}">{"".join(parts)}</div>')
    return FRAME.format(title=escape(title), body="\n".join(sections))
