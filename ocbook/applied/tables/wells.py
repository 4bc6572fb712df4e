"""Runs from a plate reader's kinetic export."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ocbook.applied.tables.sampling import TimedRows, joined, unrounded
from ocbook.applied.tables.tables import (
    Names,
    as_names,
    as_trajectories,
    channel_roles,
    naming,
    require_options,
    titled,
)
from ocbook.core.base import listed
from ocbook.core.data.trajectories import Trajectories

if TYPE_CHECKING:
    import pandas as pd

    from ocbook.applied.tables.blocks import Block
    from ocbook.applied.tables.channels import Channel

File = str | os.PathLike[str]


def read_wells(
    path: File | Sequence[File],
    *,
    states: Names = None,
    outputs: Names = None,
    plate_map: File | pd.DataFrame | None = None,
    conditions: Names = None,
    resample: float | None = None,
    time_unit: str = "",
    time_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Trajectories:
    """Read a plate reader's kinetic export, as text or xlsx, into one run per well.

    Each channel is a block with a time for each read and a column, a row or a place in a grid for
    each well. Channels that are read in one cycle make one sample. An overflow counts as not
    measured.

    Args:
        path: The export, or a list of them. With several plates, a run is named like
            ``mon.csv: A1`` or ``plate 2: A1``.
        states, outputs: Channels, by a block's title or a part of it: ``"OD600"`` and ``"600"``
            both find ``Read 1:600``. A channel may be both a state and an output.
        plate_map: The wells' conditions, in a file or a DataFrame: a table with a row per well,
            or a grid for each condition. Wells that it leaves empty, or marks with a word such
            as ``blank``, are left out. One map holds for all the plates.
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
    from ocbook.applied.tables import channels, plate_maps, sheets

    states = as_names(states)
    asked = as_names(conditions)
    roles = channel_roles(states, outputs, None)
    names = [*dict.fromkeys(roles["x"] + roles["y"])]
    require_options(decimal, resample=resample)
    if plate_map is None and asked:
        raise ValueError(f"conditions names {asked}, but no plate_map= gives their values.")
    sources = titled(path if isinstance(path, list | tuple) else [path])
    plates = {}
    for title, source in sources.items():
        title = title if len(sources) > 1 else ""
        with naming(title and repr(title)):
            lines, point_is_usual = sheets.read_lines(source, sheet, encoding, errors="replace")
            found = channels.find_channels(lines)
            chosen = {name: channels.choose(found, name, len(names) == 1) for name in names}
            for label, plate in _by_plate(chosen).items():
                plates[_joined(title, label)] = plate, point_is_usual
    if plate_map is not None:
        with naming("'plate_map'"):
            known, marks = plate_maps.read_map(plate_map, asked, decimal, encoding)

    parts: list[TimedRows] = []
    for label, (plate, point_is_usual) in plates.items():
        with naming(label and repr(label)):
            timing = time_format, time_unit, resample
            samples, unit = _samples(plate, roles, decimal, point_is_usual, *timing)
            if parts and unit != time_unit:
                raise ValueError("Its times have no unit, but others have. Give their time_unit=.")
        time_unit = unit
        if plate_map is not None:
            with naming(_joined(label, "'plate_map'")):
                samples = _with_conditions(samples, known, marks)
        parts.append(replace(samples, run_names=[_joined(label, n) for n in samples.run_names]))
    first = max(plate.values(), key=lambda each: len(each.block.time))
    with _in_block(first.name, first.block) if len(parts) == 1 else nullcontext():
        return as_trajectories(joined(parts), roles, resample, time_unit, outputs_only=not states)


def _in_block(title: str, block: Block) -> AbstractContextManager[None]:
    return naming(f"block {title!r}" if title else "the export", block.sideways)


def _joined(*names: str) -> str:
    return ": ".join(filter(None, names))


def _by_plate(chosen: dict[str, list[Channel]]) -> dict[str, dict[str, Channel]]:
    """The channels of each plate in a file, under its sheet's name or its number."""
    counts = {name: len(found) for name, found in chosen.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(
            f"The channels were read on different numbers of plates, {counts}. Choose one plate "
            "by sheet=, or by numbered titles such as 'GFP #2'."
        )
    plates = [dict(zip(chosen, each, strict=True)) for each in zip(*chosen.values(), strict=True)]
    labels = [each.section[0] for each in next(iter(chosen.values()))]
    if len(set(labels)) < len(labels):
        labels = [f"plate {number + 1}" for number in range(len(plates))]
    return dict(zip(labels if len(plates) > 1 else [""], plates, strict=True))


def _samples(
    plate: dict[str, Channel],
    roles: dict[str, list[str]],
    decimal: str | None,
    point_is_usual: bool,
    time_format: str | None,
    unit: str,
    resample: float | None,
) -> tuple[TimedRows, str]:
    """One plate's wells, and their unit of time."""
    import pandas as pd

    from ocbook.applied.tables import cells, reads

    blocks = {each.name: each.block for each in sorted(plate.values(), key=lambda c: c.number)}
    written = [
        block.readings.set_axis(range(block.readings.shape[1]), axis=1) for block in blocks.values()
    ]
    mark = decimal or cells.decimal_mark(pd.concat(written), point_is_usual) or "."

    # The channel with the most reads, or the first of those, gives the samples their times.
    first = max(blocks, key=lambda title: len(blocks[title].time))
    with _in_block(first, blocks[first]):
        time, tick, unit = reads.read_times(blocks[first].time, mark, time_format, unit)
    values = {}
    for title, block in blocks.items():
        with _in_block(title, block):
            own, _, _ = reads.read_times(block.time, mark, time_format, unit)
            table = reads.read_values(title, block.readings, mark)
            values[title] = table.set_axis(reads.cycles(own, time))
        if block.untimed:
            place = f"{'Column' if block.sideways else 'Row'} {block.untimed[0]}"
            warnings.warn(f"{place} has readings but no time, so is left out.", stacklevel=3)
    if others := {repr(name): None for block in blocks.values() for name in block.others}:
        warnings.warn(
            f"The readings under {listed(tuple(others))} are left out, as these are no wells. To "
            "keep them, start each heading with a well, as in 'A3 (wt)'.",
            stacklevel=3,
        )

    wells = sorted(set().union(*values.values()), key=_place)
    count = len(wells) * len(time)
    columns = {
        name: values[each.name].reindex(index=range(len(time)), columns=wells).to_numpy().T.ravel()
        for name, each in plate.items()
    }
    x, y, u = (np.reshape([columns[n] for n in roles[kind]], (-1, count)).T for kind in "xyu")
    rows = np.tile(blocks[first].time.index, len(wells))
    run = np.arange(count) // len(time)
    samples = TimedRows(rows, run, np.tile(time, len(wells)), x, y, u, wells, {})
    with _in_block(first, blocks[first]):
        return unrounded(samples, tick, must_fit=resample is None), unit


def _place(well: str) -> tuple[int, str, int]:
    """A2 comes before A10, and row Z before row AA."""
    letters = well.rstrip("0123456789")
    return len(letters), letters, int(well.removeprefix(letters))


def _with_conditions(samples: TimedRows, known: pd.DataFrame, marks: dict[str, str]) -> TimedRows:
    known = _described_wells(known.reindex(samples.run_names), marks)
    run = known.index.get_indexer(samples.run_names)[samples.run]
    conditions = known.to_dict("list")
    return replace(samples, run=run, run_names=[*known.index], conditions=conditions)[run >= 0]


def _described_wells(known: pd.DataFrame, marks: dict[str, str]) -> pd.DataFrame:
    """The wells that have cells and every condition."""
    from ocbook.applied.tables.labels import report_blanks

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
        warnings.warn(f"{fault}, so they are left out. {remedy}", stacklevel=4)
    return known[~lacking]
