"""Runs from a table with one row per sample."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ocbook.applied.tables import strays
from ocbook.applied.tables.resampling import resampled
from ocbook.applied.tables.sampling import TimedRows, even_interval, joined, unrounded
from ocbook.core.data.trajectories import Trajectories

if TYPE_CHECKING:
    import pandas as pd

    Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

Names = str | Iterable[str] | None


def read_table(
    source: Source | Sequence[Source],
    *,
    time: str | None = None,
    dt: float | None = None,
    states: Names = None,
    trajectory: str | None = None,
    outputs: Names = None,
    inputs: Names = None,
    conditions: Names = None,
    resample: float | None = None,
    time_unit: str = "",
    time_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Trajectories:
    """Read a CSV, TSV or xlsx file, or a DataFrame, that has one row per sample.

    Rows may come in any order. A missing sample or input cuts its run in two, and the result's
    ``cuts`` counts these. A blank state or output means not measured. Whatever is ambiguous or
    unreadable raises a ``ValueError`` that names the row.

    Args:
        source: The file's path, or a DataFrame, or a list of these. Each has runs of its own.
        time: The column of times: numbers, timestamps or h:mm:ss.
        dt: The time between a run's rows, if there is no such column.
        states, outputs, inputs: Their columns. Spaces and letter case need not match. A column
            may be both a state and an output. With no states, the outputs stand in for them.
        trajectory: The column that names each run, in every row or only in its first. Without it
            a table is one run. Runs whose name or a condition is ``blank`` are left out.
        conditions: Columns that keep one number or label through a run, such as a dose. A
            unit joins the name: ``0.1 mM`` under ``dose`` is 0.1 of ``dose (mM)``.
        resample: Interpolate onto this interval, filtering out motion too fast for it.
        time_unit: A label for numeric times, by default that of a heading like ``Time (h)``.
            Clock times are converted to it: ``"ms"``, ``"s"`` (the default), ``"min"``, ``"h"`` or
            ``"d"``.
        time_format: How to read ambiguous timestamps, such as ``"%d/%m/%Y %H:%M"``.
        decimal: ``"."`` or ``","``, where the numbers themselves do not show which.
        sheet: The worksheet, if several have these columns.
        encoding: That of a text file.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"t": [0, 2, 4, 8, 10], "A": [5.0, 4, 3, 2, 1]})
    >>> data = oc.read_table(table, time="t", states="A")
    >>> data.dt, data.lengths, data.cuts
    (2.0, (3, 2), 1)
    """
    import pandas as pd  # slow to import

    from ocbook.applied.tables import cells, clock, files, labels

    states = as_names(states)
    roles = channel_roles(states, outputs, inputs)
    require_options(decimal, dt=dt, resample=resample)
    if (time is None) == (dt is None):
        raise ValueError(
            "Give either time=, the column of times, or, for a table without one, dt=, the time "
            "between its rows."
        )
    clocks = as_names(time)
    naming_runs = as_names(trajectory)
    settings = as_names(conditions)
    channels = [*dict.fromkeys(roles["x"] + roles["y"]), *roles["u"]]
    keys = [*dict.fromkeys(naming_runs + settings)]
    names = clocks + channels + keys
    texts = clocks + naming_runs if time_format else naming_runs
    sources = titled(source if isinstance(source, list | tuple) else [source])
    several = len(sources) > 1

    def read(title: str, source: Source) -> tuple[TimedRows, str] | None:
        """A table's samples and their unit of time, unless it holds only blanks."""
        table, mark = files.read_columns(
            source, names, bool(clocks), texts, settings, decimal, sheet, encoding
        )
        if not clocks:
            table = cells.with_empty_rows(table, naming_runs)
        elif naming_runs and cells.blank(table[clocks[0]]).mean() >= 1 / 2:
            table[clocks[0]] = labels.carried_down(table[clocks[0]])  # one time for several runs
        written = table[naming_runs[0]] if naming_runs else pd.Series(title, table.index)
        named = labels.run_names(written)
        blanks, marks = labels.blank_runs(named, table[keys])
        labels.report_blanks("table", "run", marks, none_left=blanks.all() and not several)
        if blanks.all():
            return None
        table = table[~blanks]
        run, run_names = labels.numbered_runs(named[~blanks])
        if dt is None:
            times, tick, unit = clock.times(table[clocks[0]], run, mark, time_format, time_unit)
            labels.refuse_unnamed_runs(written[~blanks], times)
        else:
            times = float(dt) * table.groupby(run).cumcount().to_numpy()
            tick = 0
            unit = time_unit
        values = {name: cells.numbers(table[name], mark) for name in channels}
        x, y, u = (np.reshape([values[n] for n in roles[kind]], (-1, len(run))).T for kind in "xyu")
        constants = {name: labels.per_run(table[name], run, run_names, mark) for name in settings}
        if several and naming_runs:
            run_names = [f"{title}: {name}" for name in run_names]
        samples = TimedRows(table.index.to_numpy(), run, times, x, y, u, run_names, constants)
        samples = samples[np.lexsort((times, run))]
        strays.refuse_restart(samples)
        del table, values, x, y, u
        strays.refuse_totals(samples)
        strays.warn_of_misspelling(samples)
        return unrounded(samples, tick, must_fit=resample is None), unit

    parts = []
    units = set()
    for title, each in sources.items():
        with naming(repr(title) if several else ""):
            if found := read(title if several else "1", each):
                samples, unit = found
                parts.append(samples)
                units.add(unit)
        files.require_size(sum(len(part.run) for part in parts), len(names))
    if not parts:
        raise ValueError("Every run is marked as blank. To fit them, give them another label.")
    if len(units) > 1:
        raise ValueError("Some files have clock times, and others numbers. Give their time_unit=.")
    if not unit and (heading := re.search(r"[(\[](ms|s|min|h|d)[)\]]", "".join(clocks))):
        unit = heading[1]
    return as_trajectories(joined(parts), roles, resample, unit, outputs_only=not states)


def as_trajectories(
    samples: TimedRows,
    roles: dict[str, list[str]],
    resample: float | None,
    unit: str,
    outputs_only: bool,
) -> Trajectories:
    """The unbroken stretches of the samples, on one even clock."""
    from ocbook.applied.tables.files import require_size
    from ocbook.applied.tables.labels import with_unit

    for kind, names in roles.items():
        for name, empty in zip(names, np.isnan(getattr(samples, kind)).all(axis=0), strict=True):
            if empty:
                raise ValueError(f"Column {name!r} holds no values. Fill it in or leave it out.")
    if resample is None:
        dt = even_interval(samples)
    else:
        dt = float(resample)
        rows = samples.intervals()[1].sum() / dt
        require_size(rows, 1 + sum(map(len, roles.values())), f"With resample={dt:g}, the table")
        samples = resampled(samples, dt)
    whole = strays.usable(samples, dt)
    breaks = np.flatnonzero((np.diff(whole.run) != 0) | (np.diff(whole.time) > 1.5 * dt)) + 1
    starts = np.append(0, breaks)
    runs = whole.run[starts]
    conditions = (with_unit(*column) for column in whole.conditions.items())
    return Trajectories(
        None if outputs_only else np.split(whole.x, breaks),
        np.split(whole.y, breaks),
        dt,
        inputs=np.split(whole.u, breaks),
        conditions={name: [each[run] for run in runs] for name, each in conditions},
        state_names=roles["x"],
        output_names=roles["y"],
        input_names=roles["u"],
        run_names=[whole.run_names[run] for run in runs],
        start_times=whole.time[starts].tolist(),
        time_unit=unit,
    )


def channel_roles(states: Names, outputs: Names, inputs: Names) -> dict[str, list[str]]:
    """The names in x, y and u. With no states, the outputs stand in."""
    x, y, u = map(as_names, (states, outputs, inputs))
    if not x + y:
        raise ValueError("Neither states nor outputs names a channel. Give at least one.")
    return {"x": x or y, "y": y, "u": u}


def require_options(decimal: str | None, **intervals: float | None) -> None:
    """Refuse a decimal mark or a time interval that cannot be one."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {decimal!r}.")
    for name, value in intervals.items():
        if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
            raise ValueError(f"{name} must be a positive time interval, but is {value!r}.")


@contextmanager
def naming(place: str, sideways: bool = False) -> Iterator[None]:
    """Say in which file or block a mistake is, and the right way round."""
    try:
        yield
    except ValueError as error:
        if not place:
            raise
        turned = re.sub(r"Row(s? \d)", r"Column\1", str(error)).replace("of column", "of row")
        raise ValueError(f"In {place}: {turned if sideways else error}") from None


def titled(sources: Sequence[Source]) -> dict[str, Source]:
    """Files by their names, or by their paths if those are alike. DataFrames are numbered."""
    paths = [
        os.fspath(each) if isinstance(each, str | os.PathLike) else f"table {number}"
        for number, each in enumerate(sources, 1)
    ]
    for titles in ([Path(path).name for path in paths], paths):
        if 0 < len(set(titles)) == len(titles):
            return dict(zip(titles, sources, strict=True))
    raise ValueError(f"source must list one or more different files, but lists {paths}.")


def as_names(columns: Names) -> list[str]:
    """None, one name or several, as a list."""
    if columns is None:
        return []
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    return [str(columns)] if single else [str(name) for name in columns]
