"""Results files, each with the command, versions and hardware that made it."""

from __future__ import annotations

import json
import os
import platform
from collections.abc import Iterable, Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SCRATCH = ROOT / ".bench"
Row = dict[str, Any]


def record(
    name: str,
    rows: list[Row],
    *,
    short: bool,
    method: str,
    packages: Iterable[str] = (),
    versions: Mapping[str, str] | None = None,
) -> None:
    """Print ``rows`` and write them to the part's results file. NaN and infinity become null.

    Args:
        short: Write to the scratch folder, leaving the recorded results as they are.
        method: How the figures were measured, in a sentence or two.
        packages: More packages of this environment whose versions matter.
        versions: Versions of packages in other environments.
    """
    import pandas as pd
    import psutil

    table = pd.DataFrame(rows, dtype=object)
    print(table.infer_objects().to_string(index=False, max_colwidth=60))
    ours = {
        package: version(package) for package in ("ocbook", "numpy", "scipy", "torch", *packages)
    }
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    header = {
        "command": f"python -m benchmarks {name}" + " --short" * short,
        "date": date.today().isoformat(),
        "hardware": f"{_processor()}, {os.cpu_count()} cores, {memory}, {platform.system()}",
        "versions": {"python": platform.python_version(), **ours, **(versions or {})},
        "method": method,
    }
    plain = json.loads(
        json.dumps(rows, default=lambda v: v.tolist()), parse_constant=lambda _: None
    )
    # One row to a line keeps the files short and their differences readable.
    lines = ",\n".join(f"  {json.dumps(row, ensure_ascii=False)}" for row in plain)
    opening = json.dumps(header, indent=1, ensure_ascii=False).removesuffix("\n}")
    path = _path(name, short)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{opening},\n "rows": [\n{lines}\n ]\n}}\n', encoding="utf-8")


def recorded(name: str, short: bool = False) -> list[Row]:
    """The rows that a part wrote."""
    return json.loads(_path(name, short).read_text(encoding="utf-8"))["rows"]


def _path(name: str, short: bool) -> Path:
    return (SCRATCH / "short" if short else ROOT / "benchmarks" / "results") / f"{name}.json"


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()
