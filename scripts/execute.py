"""Run a chapter with papermill, unless its last run still holds."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from ocbook.applied.tables.offline import MEASURED, download
from scripts import claims
from scripts.claims import CHECK
from scripts.pages import BookError, Page, code_cells, defaults, has_tag

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# With no front end to talk to, a slider's figure lands in its cell. Otherwise nbclient answers
# the widget while it awaits the cell's reply, and now and then misses that reply and hangs.
MUTE_WIDGETS = "import comm; comm.create_comm = comm.DummyComm; del comm"
NOTE_CLAIMS = f"__import__('runpy').run_path({claims.__file__!r})['install']()"
SECONDS_PER_CELL = 600
# These make torch or NumPy round differently, so outputs hold only for the same values.
ROUNDING = ("ATEN_CPU_CAPABILITY", "MKL_CBWR", "OPENBLAS_CORETYPE", "NPY_DISABLE_CPU_FEATURES")


@dataclass(frozen=True)
class Run:
    """A page with its outputs, the parameters overridden, and how long it took when it ran."""

    page: Page
    notebook: NotebookNode
    overrides: dict[str, Any]
    seconds: float = 0.0
    reused: bool = False

    @property
    def summary(self) -> str:
        return f"{self.page.name}: {'unchanged' if self.reused else f'{self.seconds:.0f} s'}"

    @property
    def failed_claims(self) -> list[str]:
        """What each claim that did not hold said, after the page's name and any overrides."""
        changes = [f"{name}={value!r}" for name, value in self.overrides.items() if name != CHECK]
        where = " ".join([self.page.name, *changes])
        cells = self.notebook.cells
        return [f"{where}: {said}" for cell in cells for said in cell.metadata.get("failed", ())]


def prepare_kernels() -> None:
    """Give the kernels that this process starts one thread, one hash seed and this Python."""
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    os.environ.update(
        dict.fromkeys(threads, "1"),
        PYTHONHASHSEED="0",
        JUPYTER_PATH=str(Path(sys.prefix, "share", "jupyter")),
    )
    if folder := os.environ.get("OCBOOK_DATA"):  # kernels run in another folder
        os.environ["OCBOOK_DATA"] = str(Path(folder).expanduser().resolve())
    import matplotlib.font_manager  # noqa: F401  (its first scan writes to stderr)


def fetch_data(pages: list[Page], *, required: bool) -> list[str]:
    """Download the measured data that these pages need, and name what cannot be had."""
    missing = []
    for data in MEASURED:
        try:
            if any(page.needs(data) for page in pages):
                download(data)
        except OSError as error:
            if required:
                raise BookError(str(error)) from None
            print(f"Leaving out the sections on the measured {data}: {error}", file=sys.stderr)
            missing.append(data)
    return missing


def run(page: Page, overrides: dict[str, Any] | None = None, *, missing: Iterable[str] = ()) -> Run:
    """Execute the page's code, or take the outputs from a run of the same code and library."""
    notebook = page.read(missing=missing)
    overrides = overrides or {}
    written = defaults(notebook)
    for name, value in overrides.items():
        _check_override(page, name, value, written)
    cells = code_cells(notebook)
    if not cells:
        return Run(page, notebook, overrides)
    parameters = overrides or ({CHECK: True} if CHECK in written else {})
    code = [(cell.source, has_tag(cell, "parameters")) for cell in cells]
    key = hashlib.sha256(repr((code, parameters, _environment(page.root))).encode()).hexdigest()
    folder = page.root / "_build" / "cache" / page.name
    variant = repr((parameters, [os.environ.get(name) for name in ROUNDING]))
    saved = folder / f"{hashlib.sha256(variant.encode()).hexdigest()[:16]}.json"
    record = json.loads(saved.read_bytes()) if saved.exists() else {}
    reused = record.get("key") == key
    if not reused:
        start = time.perf_counter()
        record = {"key": key, "outputs": _execute(page, notebook, parameters)}
        record["seconds"] = time.perf_counter() - start
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as partial:
            json.dump(record, partial)
        Path(partial.name).replace(saved)
    for count, (cell, outputs) in enumerate(zip(cells, record["outputs"], strict=True), 1):
        notes = [output for output in outputs if claims.FAILED in output.get("data", {})]
        shown = [output for output in outputs if output not in notes]
        cell.update(outputs=nbformat.from_dict(shown), execution_count=count)
        if notes:
            cell.metadata.failed = [note["data"][claims.FAILED] for note in notes]
    return Run(page, notebook, overrides, record["seconds"], reused)


def _check_override(page: Page, name: str, value: Any, written: dict[str, Any]) -> None:
    if name not in written:
        listed = ", ".join(written) or "none"
        raise BookError(f"{page.name} has no parameter {name!r}. It has: {listed}.")
    default = written[name]
    kinds: dict[type, tuple[str, tuple[type, ...]]] = {
        bool: ("true or false", (bool,)),
        int: ("a whole number", (int,)),
        float: ("a number", (int, float)),
        str: ("text", (str,)),
        list: ("a list", (list, tuple)),
        dict: ("a dict", (dict,)),
    }
    if type(default) in kinds:
        kind, accepted = kinds[type(default)]
        if type(value) not in accepted:
            raise BookError(f"{name} must be {kind}, as in {name}={default!r}, but is {value!r}.")


def _environment(root: Path) -> str:
    """A digest of all that outputs depend on besides the chapter: library, packages, runner."""
    runner = Path(__file__).read_bytes() + Path(claims.__file__).read_bytes()
    digest = hashlib.sha256(runner + _packages())
    for file in sorted((root / "ocbook").rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.relative_to(root).as_posix().encode() + file.read_bytes())
    return digest.hexdigest()


@cache
def _packages() -> bytes:
    installed = sorted({(package.name, package.version) for package in distributions()})
    return repr((sys.version, installed)).encode()


def _execute(page: Page, notebook: NotebookNode, parameters: dict[str, Any]) -> list[list[Any]]:
    # An empty working folder shows that the notebook needs no file from the repository.
    with tempfile.TemporaryDirectory() as folder:
        try:
            executed = papermill.execute_notebook(
                notebook,
                None,
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                execution_timeout=SECONDS_PER_CELL,
                resources={"metadata": {"path": folder}},  # cwd= would move every thread
                extra_arguments=[
                    f"--IPKernelApp.exec_lines={MUTE_WIDGETS}",
                    f"--IPKernelApp.exec_lines={NOTE_CLAIMS}",
                    "--InlineBackend.figure_formats=retina",
                    "--HistoryManager.enabled=False",
                    "--IPKernelApp.log_level=CRITICAL",
                ],
            )
        except papermill.PapermillExecutionError as error:
            if changes := {name: value for name, value in parameters.items() if name != CHECK}:
                cause = f"{error.ename}: {error.evalue}"
                raise BookError(f"{page.name} cannot run with {changes}:\n{cause}") from None
            raise BookError(f"{page.name} failed:\n{_plain(error.traceback)}") from None
        except (CellTimeoutError, DeadKernelError) as error:
            raise BookError(f"{page.name} failed:\n{error}") from None
    results = []
    for cell in code_cells(executed):
        outputs = [output for output in cell.outputs if WIDGET_VIEW not in output.get("data", {})]
        for output in outputs:
            if output["output_type"] == "error" or output.get("name") == "stderr":
                said = _plain(output.get("traceback") or [output["text"]])
                raise BookError(f"{page.name} wrote to stderr:\n{said}\nin:\n{cell.source}")
        if not has_tag(cell, "injected-parameters"):
            results.append(outputs)
    return results


def _plain(lines: list[str]) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))
