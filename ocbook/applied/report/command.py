"""The command line."""

from __future__ import annotations

import argparse
import io
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ocbook.applied.report.assessment import require_assessable
from ocbook.applied.report.wording import extent
from ocbook.applied.tables.tables import read_table
from ocbook.applied.tables.wells import read_wells
from ocbook.core.base import require_count
from ocbook.core.data.matching import matched
from ocbook.core.data.trajectories import Trajectories

KEYWORD = re.compile(
    r"(?<![\w'])(time|dt|resample|time_format|time_unit|decimal|sheet|encoding|start|conditions|plate_map)="
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ocbook: {message}. See '{self.prog} --help'.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ocbook", description="Output-constrained Koopman models.")
    summary = "Fit a model to a table or a plate reader's export, and report how good it is."
    commands = parser.add_subparsers(required=True, metavar="report")
    add = commands.add_parser("report", help=summary, description=summary).add_argument
    listing: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    several: dict[str, Any] = {**listing, "metavar": "COLUMN"}
    add("tables", nargs="+", metavar="FILE", help="CSV, TSV or xlsx files")
    add("--time", metavar="COLUMN", help="numbers, timestamps or h:mm:ss")
    add("--dt", type=float, help="the time between rows, if no column gives it")
    add("--trajectory", metavar="COLUMN", help="names each row's run (default: one run)")
    add("--states", **several, help="what a forecast starts from (default: the outputs)")
    add("--outputs", **several, help="sensors to predict; a blank is a missed reading")
    add("--inputs", **several, help="what drives the system")
    add("--conditions", **several, help="what is set for a whole run, such as a dose")
    add("--plate-map", metavar="FILE", help="the conditions of each well of an export")
    add("--test", metavar="FILE", **listing, help="judge on these, read in the same way")
    add("--rest", metavar="NAME=VALUE", **listing, help="a known resting point")
    add("--out", required=True, type=Path, metavar="FOLDER", help="where to write the report")
    add("--overwrite", action="store_true", help="replace an earlier report in that folder")
    add("--horizon", type=int, metavar="STEPS", help="how far to forecast (default: by the data)")
    add("--start", type=int, metavar="SAMPLE", help="where forecasts begin (default: by the data)")
    add("--seed", type=int, default=0, help="fixes the split and the fits (default: 0)")
    add("--resample", type=float, metavar="DT", help="interpolate uneven times onto this interval")
    add("--time-unit", default="", metavar="UNIT", help="a label, or ms, s, min, h or d")
    add("--time-format", metavar="FORMAT", help="for ambiguous times, as in '%%d/%%m/%%Y %%H:%%M'")
    add("--decimal", metavar="MARK", help="'.' or ',', where the numbers do not show which")
    add("--sheet", help="the worksheet, if several have these columns")
    add("--encoding", help="that of a text file (default: utf-8)")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run ``ocbook report``. A mistake ends in one message and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # By default SIGTERM ends Python on the spot, with the draft folder still there.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _report(**vars(_parser().parse_args(arguments)))
    except ValueError as error:
        sys.exit("ocbook: " + KEYWORD.sub(lambda m: f"--{m[1].replace('_', '-')}=", str(error)))
    except OSError as error:
        sys.exit(f"ocbook: {error.strerror}: {error.filename!r}." if error.filename else str(error))
    except KeyboardInterrupt:
        print("ocbook: interrupted; nothing was written.", file=sys.stderr)
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, handler)


def _report(
    tables: list[str], test: list[str], out: Path, overwrite: bool, rest: list[str], **given: Any
) -> None:
    options = {name: given.pop(name) for name in ("horizon", "start", "seed")}
    for name, value in options.items():
        require_count(f"--{name}", 1 if value is None else value, least=int(name == "horizon"))
    options["rest"] = dict(map(_pair, rest)) or None
    reading = {name: value for name, value in given.items() if value not in (None, "", [])}
    # Reading the tables here as well as in the notebook shows a mistake in them at once.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        reader = _reader(reading)
        data = read(reader, tables, reading)
        if test:
            matched(read(reader, test, reading), data, "--test", "the data")
    require_assessable(data)
    summary = extent(data)
    del data

    from ocbook.applied.report.writing import PRODUCTS, require_free, write_report  # slow to import

    out = out.expanduser()
    if not overwrite:
        require_free(out)
    print(f"Read {summary}", file=sys.stderr, flush=True)
    places = {"folder": str(Path.cwd()), "out": out.as_posix(), "tables": tables, "test": test}
    parameters = {**places, "reader": reader, "reading": reading, "options": options}
    print(*write_report(parameters, out, overwrite), sep="\n")
    print(f"Wrote {', '.join(PRODUCTS)} to {str(out)!r}.")


def read(reader: str, files: list[str], reading: dict[str, Any]) -> Trajectories:
    """The runs in these files, by ``read_table`` or ``read_wells``."""
    source: Any = files if files[1:] else files[0]
    return (read_wells if reader == "read_wells" else read_table)(source, **reading)


def _reader(reading: dict[str, Any]) -> str:
    """The function that reads the files: an export has no columns for times and runs to name."""
    named = [name for name in ("time", "dt", "trajectory", "inputs") if name in reading]
    if "plate_map" in reading and named:
        raise ValueError(
            f"--plate-map is for an export with a column per well, which needs no --{named[0]}. "
            "Leave that out, or give a table's own columns with --conditions."
        )
    return "read_table" if named else "read_wells"


def _pair(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise ValueError(f"--rest has {text!r}. Write NAME=VALUE, as in T=21.") from None
