"""From an export's blocks to named channels that are read in the same cycles."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from ocbook._base import Array, listed
from ocbook.tables import cells, clock
from ocbook.tables.blocks import TIME, Block, Lines, find_blocks, grid_corners
from ocbook.tables.header import loose
from ocbook.tables.sampling import WORST_JITTER

OVERFLOW = re.compile(r"(?i)ovrflw|over(flow)?|#sat|>\s*[\d.,]+")
UNREAD = re.compile(r"(?i)\?+|missed|invalid|masked|\*.+\*|-+")
NO_TIME = r"[0:.,]+s?"


def titled_blocks(sheets: dict[str, Lines]) -> dict[str, Block]:
    """Every channel by its title, which is empty if it has none. Equal titles are numbered."""
    found: list[tuple[str, Block]] = []
    filled = {sheet: blocks for sheet, lines in sheets.items() if (blocks := find_blocks(lines))}
    for sheet, blocks in filled.items():
        for block in blocks:
            parts = _unstacked(block)
            titles = block.titles or [sheet if len(filled) > 1 else ""]
            titles = titles if len(titles) >= len(parts) else titles[-1:] * len(parts)
            found += zip(titles[len(titles) - len(parts) :], parts, strict=True)
    found = [(title, block) for title, block in found if len(block.time) > 1]
    if not found:
        grids = [
            f"{lines[at - 1][1][0][:40]!r} (row {lines[at][0]})"
            for lines in sheets.values()
            for at in range(len(lines))
            if grid_corners(lines, at)
        ]
        raise ValueError(
            "The file has no kinetic block, which is a time and wells such as A1 and A2, with a "
            "row or a column for each read. Export such a table with its times and well "
            "positions, or if there is a row for each sample, read it as a table, with time= or "
            f"dt=. Blocks found that show one read as a plate: {listed(tuple(grids))}."
        )
    counts = Counter(title for title, _ in found)
    return {
        title if counts[title] == 1 else f"{title} #{number}".strip(): block
        for number, (title, block) in enumerate(found, 1)
    }


def _unstacked(block: Block) -> list[Block]:
    """Magellan puts all channels under one header, each starting again from 0s."""
    read = block.readings.ne("").any(axis=1)
    # A stopped run leaves reads at time zero. Empty reads in the middle keep their place.
    timed = block.time.str.fullmatch(TIME.pattern)
    real = read & timed & ~block.time.str.fullmatch(NO_TIME)
    kept = real[::-1].cummax()[::-1] & (read | timed)
    time, readings = block.time[kept], block.readings[kept]
    seconds = pd.to_numeric(time.str.extract(r"^(\d+)[.,]?\d* ?s$")[0])
    stacks = time.groupby((seconds.diff() < 0).cumsum())
    return [replace(block, time=part, readings=readings.loc[part.index]) for _, part in stacks]


def choose(blocks: dict[str, Block], name: str) -> str:
    """The title that is ``name``, or failing that, has it as a part. OD600 counts as 600."""
    if name in blocks:
        return name
    for marks in ("^$", r"#|:", r"[^\w.]+|_"):
        titles = [title for title in blocks if _bare(name) in map(_bare, re.split(marks, title))]
        if len(titles) == 1:
            return titles[0]
        if titles:
            raise ValueError(
                f"Channel {name!r} could be any of {_described(blocks, titles)}. Give its title."
            )
    raise ValueError(
        f"There is no channel {name!r}. The blocks found are {_described(blocks, list(blocks))}. "
        "Give a title, or a part that only one has."
    )


def _bare(name: str) -> str:
    return re.sub(r"^(?:od|abs|a)_?(\d{3})$|^(\d{3})nm$", r"\1\2", loose(name))


def _described(blocks: dict[str, Block], titles: list[str]) -> str:
    shapes = {title: blocks[title].readings.shape for title in titles}
    texts = (
        f"{title!r} ({wells} wells, {reads} reads)" for title, (reads, wells) in shapes.items()
    )
    return listed(tuple(texts), most=20)


def read_times(
    column: pd.Series, decimal: str, time_format: str | None, unit: str
) -> tuple[Array, float, str]:
    """As ``clock.times``, but reads are in order, and a heading or cell may state its unit."""
    # A spreadsheet shows the second day as 1900-01-01, or starts it again from 0:00:00.
    days = column.str.replace(r"^1899-12-3. |^1900-01-", "", regex=True)
    if not time_format and clock.DURATION.fullmatch(days.iloc[-1]):
        seconds = clock.durations(days)
        steps = seconds.diff()
        seconds += (
            86400 * (steps.between(-86400, 2 * steps.median() - 86400) & (steps < 0)).cumsum()
        )
        column = seconds.map("{:.3f}s".format).str.replace(".", decimal)
    stated = re.search(r"\d ?(ms|s|min|h|d)$", column.iloc[0]) or re.search(
        r"(?<![a-z:])(ms|s|min|h|d)(?:ec(?:ond)?|ute|r|our|ay)?s?(?![a-z:])",
        str(column.name).lower(),
    )
    if not stated or ":" in column.iloc[0]:
        return clock.times(column, np.zeros(len(column), int), decimal, time_format, unit)
    bare = column.str.removesuffix(stated[1])
    values, tick, _ = clock.times(bare, np.zeros(len(column), int), decimal, None, "")
    scale = clock.SECONDS[stated[1]] / clock.seconds_in(unit or stated[1])
    return scale * values, scale * tick, unit or stated[1]


def read_values(title: str, readings: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """The numbers of the wells that have any. An instrument's marks become NaN."""
    if readings.columns.has_duplicates:
        twice = readings.columns[readings.columns.duplicated()][0]
        raise ValueError(f"Well {twice} comes twice. Give each channel a block of its own.")
    words = pd.unique(readings.to_numpy().ravel())
    over = readings.isin([*filter(OVERFLOW.fullmatch, words)])
    if over.any(axis=None):
        warnings.warn(
            f"{over.to_numpy().sum():,} readings of {title!r} overflowed, in wells "
            f"{listed(tuple(over.columns[over.any()]))}, and count as not measured. They are the "
            "highest, so a model cannot be trusted at that level.",
            stacklevel=3,
        )
    readings = readings.mask(over | readings.isin([*filter(UNREAD.fullmatch, words)]), "")
    values = {well: cells.numbers(column, decimal) for well, column in readings.items()}
    if (table := pd.DataFrame(values).dropna(axis=1, how="all")).empty:
        raise ValueError("No well has a reading. Leave this channel out.")
    return table


def cycles(time: Array, reference: Array) -> Array:
    """The read of the ``reference`` channel in whose cycle each of these reads was made."""
    interval = np.median(np.diff(reference))
    lag = time[0] - reference[0]
    # Within the first interval, even a late read belongs to the first cycle.
    lag = lag if abs(lag) < interval else time[0] - reference[np.abs(reference - time[0]).argmin()]
    nearest = np.searchsorted((reference[1:] + reference[:-1]) / 2, time - lag)
    apart = np.abs(reference[nearest] + lag - time) > WORST_JITTER * interval
    if abs(lag) >= interval or apart.any() or (np.diff(nearest) <= 0).any():
        raise ValueError(
            "Its times do not follow the cycles of the channel with the most reads. Name only "
            "channels of one kinetic loop, with their reads in order."
        )
    return nearest
