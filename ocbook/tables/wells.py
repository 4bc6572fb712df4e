"""Runs from a plate reader's kinetic export."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING

import numpy as np

from ocbook._base import listed
from ocbook.data.trajectories import Trajectories
from ocbook.tables.header import loose
from ocbook.tables.sampling import Samples, unrounded
from ocbook.tables.tables import (
    Names,
    as_names,
    as_trajectories,
    channel_roles,
    naming,
    require_options,
)

if TYPE_CHECKING:
    import pandas as pd


def read_wells(
    path: str | os.PathLike[str],
    *,
    states: Names = None,
    outputs: Names = None,
    plate_map: str | os.PathLike[str] | pd.DataFrame | None = None,
    conditions: Names = None,
    resample: float | None = None,
    time_unit: str = "",
    time_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Trajectories:
    """Read a plate reader's kinetic export, as text or xlsx, into one run per well.

    Each channel is a block with a time for each read and a column, or a row, for each well.
    Channels that are read in one cycle make one sample. An overflow counts as not measured.

    Args:
        path: The export.
        states, outputs: Channels, by a block's title or a part of it: ``"OD600"`` and ``"600"``
            both find ``Read 1:600``. A channel may be both a state and an output.
        plate_map: The wells' conditions, in a file or a DataFrame: a table with a row per well,
            or a grid for each condition. Wells that it leaves empty, or marks with a word such
            as ``blank``, are left out.
        conditions: Which of the map's to use. By default all but replicates and notes.
        time_unit: ``"ms"``, ``"s"``, ``"min"``, ``"h"`` or ``"d"``. By default the export's own.
        sheet: The export's worksheet. By default all are searched.
        resample, time_format, decimal, encoding: As for ``read_table``.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "plate.csv")
    ...     _ = path.write_text("Read 1:600\\nTime,A1,A2\\n0:00:00,0.1,0.2\\n0:30:00,0.2,0.4")
    ...     data = oc.read_wells(path, states="OD600", time_unit="h")
    >>> data.run_names, data.dt, data.states[1].ravel()
    (('A1', 'A2'), 0.5, array([0.2, 0.4]))
    """
    import pandas as pd  # slow to import

    from ocbook.tables import cells, channels, plate_maps, sheets

    states = as_names(states)
    roles = channel_roles(states, outputs, None)
    require_options(decimal, resample=resample)
    if plate_map is None and (conditions := as_names(conditions)):
        raise ValueError(f"conditions names {conditions}, but no plate_map= gives their values.")
    lines, point_is_usual = sheets.read_lines(path, sheet, encoding, errors="replace")
    found = channels.titled_blocks(lines)
    names = [*dict.fromkeys(roles["x"] + roles["y"])]
    if list(found) == [""] and len(names) == 1:
        if loose(names[0]) in map(loose, found[""].header):
            raise ValueError(
                f"{names[0]!r} is a column, so this is no export with a column per well. Read it "
                "as a table, with time= or dt=."
            )
        found = {names[0]: found[""]}
    titles = {name: channels.choose(found, name) for name in names}
    blocks = {title: block for title, block in found.items() if title in titles.values()}
    written = [
        block.readings.set_axis(range(block.readings.shape[1]), axis=1) for block in blocks.values()
    ]
    mark = decimal or cells.decimal_mark(pd.concat(written), point_is_usual) or "."

    # The channel with the most reads, or the first of those, gives the samples their times.
    first = max(blocks, key=lambda title: len(blocks[title].time))
    with naming(f"block {first!r}", blocks[first].sideways):
        time, tick, unit = channels.read_times(blocks[first].time, mark, time_format, time_unit)
    values = {}
    for title, block in blocks.items():
        with naming(f"block {title!r}", block.sideways):
            own, _, _ = channels.read_times(block.time, mark, time_format, unit)
            table = channels.read_values(title, block.readings, mark)
            values[title] = table.set_axis(channels.cycles(own, time))
    wells = sorted(set().union(*values.values()), key=lambda well: (well[0], int(well[1:])))

    settings = {}
    if plate_map is not None:
        with naming("'plate_map'"):
            lines, point_is_usual = sheets.read_lines(plate_map, None, encoding, unmerge=True)
            asked = as_names(conditions)
            known, marks = plate_maps.well_conditions(lines, asked, decimal, point_is_usual)
            known = _described_wells(known.reindex(wells), marks)
        wells, settings = list(known.index), known.to_dict("list")
    count = len(wells) * len(time)
    columns = {
        name: values[title].reindex(index=range(len(time)), columns=wells).to_numpy().T.ravel()
        for name, title in titles.items()
    }
    x, y, u = (np.reshape([columns[n] for n in roles[kind]], (-1, count)).T for kind in "xyu")
    rows, run = np.tile(blocks[first].time.index, len(wells)), np.arange(count) // len(time)
    samples = Samples(rows, run, np.tile(time, len(wells)), x, y, u, wells, settings)
    with naming(f"block {first!r}", blocks[first].sideways):
        samples = unrounded(samples, tick, must_fit=resample is None)
        return as_trajectories(samples, roles, resample, unit, stand_in=not states)


def _described_wells(known: pd.DataFrame, marks: dict[str, str]) -> pd.DataFrame:
    """The wells that have cells and every condition."""
    from ocbook.tables.labels import report_blanks

    blanks = {well: marks[well] for well in known.index if well in marks}
    report_blanks("plate map", "well", blanks, none_left=len(blanks) == len(known))
    known = known.drop(list(blanks))
    lacking = known.isna().any(axis=1) | known.empty
    fault = (
        f"The plate map gives no {' or '.join(map(repr, known.columns[known.isna().any()]))} for "
        f"wells {listed(tuple(known.index[lacking]))}"
    )
    remedy = "Fill them in, with 0 for no dose, or choose other conditions=."
    if lacking.all():
        raise ValueError(f"{fault}, which leaves no well. {remedy}")
    if lacking.any():
        warnings.warn(f"{fault}, so they are left out. {remedy}", stacklevel=3)
    return known[~lacking]
