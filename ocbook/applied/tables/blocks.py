"""The blocks of a plate reader's export.

Every layout comes down to one: a header that names wells, over a line for each read, which has a
time. A block with a row for each well is turned, and grids are unrolled.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ocbook.applied.tables import grids, layouts
from ocbook.applied.tables.captions import (
    TEMPERATURE,
    TIME,
    time_column,
    titles_above,
    without_time,
)
from ocbook.applied.tables.cells import MISSING, NUMBER
from ocbook.applied.tables.header import TIME_HEADING
from ocbook.applied.tables.positions import LEAD, Lines, as_table, filled, grid_corners, well_name

PREAMBLE = 200  # the lines above a block that may name it
LABELS = re.compile(r"(?i)channel|wavelength|label")
NO_READING = re.compile(r"(?i)cycle|kinetic|read|plate|barcode|date|c?o2|humid|index|unnamed")


@dataclass(frozen=True, eq=False)
class Block:
    """One table of reads.

    Attributes:
        titles: The lines of one cell just above it, or what else names its channel.
        header: Its wells and other headings.
        subheadings: For each line down to the first read, what it says of each column of readings.
        time, labels, readings: The cells, indexed by row number, or by column number if
            ``sideways``. A label is the channel that a read names for itself, if any.
        others: The headings of columns that look like readings, but name no well.
        untimed: The rows just before or after the reads that look like reads, but have no time.
        row: Where it starts.
    """

    titles: list[str]
    header: list[str]
    subheadings: list[list[str]]
    time: pd.Series
    labels: pd.Series
    readings: pd.DataFrame
    others: list[str]
    untimed: list[int]
    row: int
    sideways: bool = False


def find_blocks(lines: Lines) -> list[Block]:
    """The kinetic blocks of one sheet. A channel that is wrapped after 96 wells is joined up."""
    lines = layouts.usual(lines)
    blocks: list[Block] = []
    for block in _blocks(lines):
        last = blocks[-1] if blocks else block
        same_reads = block.time.tolist() == last.time.tolist() and block.titles in ([], last.titles)
        if same_reads and last.readings.columns.intersection(block.readings.columns).empty:
            readings = last.readings.join(block.readings.set_axis(last.time.index))
            blocks[-1] = replace(last, readings=readings, others=last.others + block.others)
        else:
            blocks.append(block)
    if (reads := grids.unrolled(lines)) and (drawn := _block(reads, [])):
        blocks.append(drawn)
    return [part for block in blocks for part in _side_by_side(block)]


def _side_by_side(block: Block) -> list[Block]:
    """Wells that come once for each channel are told apart by a line that names the channels."""
    wells = block.readings.columns
    for names in block.subheadings if wells.has_duplicates else []:
        channels = dict.fromkeys(names)
        pairs = set(zip(wells, names, strict=False))
        if len(channels) == wells.value_counts().max() and len(pairs) == len(wells):
            return [
                replace(block, titles=[name], readings=block.readings.loc[:, np.equal(names, name)])
                for name in channels
            ]
    return [block]


def _blocks(lines: Lines) -> Iterator[Block]:
    """Wells along a line head the reads below it. Wells down a column follow a line of times."""
    wells = [_first_well(cells) for _, cells in lines]
    end = 0
    for at, place in enumerate(wells):
        if at >= end and 0 <= place < LEAD:
            top, stop = _sideways_extent(lines, wells, at)
            turned = [*enumerate(as_table(lines[top:stop]).to_numpy().T.tolist(), 1)]
            turned.insert(0, turned.pop(place))
            if top < at and (block := _block(turned, lines[max(top - PREAMBLE, 0) : top])):
                yield replace(block, row=lines[top][0], sideways=True)
                wells[at:stop] = [-1] * (stop - at)
            end = stop

    edges: list[int] = []
    for at, (_, cells) in enumerate(lines):
        if grid_corners(lines, at) or wells[at] >= 0 and _is_header(cells):
            # Samples may be called X1 and X2 under their wells, and a new page repeats its header.
            last = lines[edges[-1]][1] if edges else []
            after_read = _is_series(lines[at - 1][1])
            names_samples = edges and at - edges[-1] <= 2 and _places(cells) == _places(last) != []
            if not names_samples and not (after_read and cells == last):
                edges.append(at)
    for at, stop in pairwise([*edges, len(lines)]):
        body = [line for line in lines[at + 1 : stop] if line[1] != lines[at][1]]
        above = lines[max(at - PREAMBLE, 0) : at]
        if wells[at] >= 0 and (block := _block([lines[at], *body], above)):
            if well_name(block.header[-1]):
                _refuse_spare_cells(body, block)
            yield block


def _first_well(cells: list[str]) -> int:
    """Where a line first names a well, or -1. After a read's numbers, a name is only a note."""
    numbers = 0
    for k, cell in enumerate(cells):
        numbers += cell[:1].isdigit()
        if numbers == 2:
            break
        if well_name(cell):
            return k
    return -1


def _places(header: list[str]) -> list[int]:
    """The wells' places. Where no other well lies past row P, T1 is a thermometer."""
    names = {k: name for k, cell in enumerate(header) if (name := well_name(cell))}
    large = any(re.match(r"[Q-SU-Z]|A\D|T\d\d", name) for name in names.values())
    return [k for k, name in names.items() if large or name[0] != "T"]


def _is_header(cells: list[str]) -> bool:
    """Whether a line that names a well is more than a note about it."""
    places = _places(cells)
    if len(places) != 1:
        return bool(places)
    return not cells[0] or any(map(TIME_HEADING.match, cells))


def _is_series(cells: list[str]) -> bool:
    """Whether a line is one of cycles, times, temperatures or readings."""
    cells = filled(cells)
    return len(cells) > 2 and all(re.match(r"[-+.]?\d", cell) for cell in cells[-3:-1])


def _sideways_extent(lines: Lines, wells: list[int], at: int) -> tuple[int, int]:
    """The lines of times and labels above the first well, and all the rows of readings below."""
    top = at
    while top > max(at - 2 * LEAD, 0) and wells[top - 1] != wells[at]:
        above = filled(lines[top - 1][1])
        as_wide = len(above) >= max(LEAD, len(filled(lines[top][1])) - 1)
        if not _is_series(above) and not as_wide:
            break
        top -= 1
    stop = at + 1
    for k, (_, cells) in enumerate(lines[stop:], stop):
        name = "".join(cells[wells[at] : wells[at] + 1])
        is_readings = wells[k] < 0 and name and _is_series(cells) and not _is_ancillary(name)
        # After a note, wells with another number of cells are a table of results.
        follows = k == stop or len(filled(cells)) == len(filled(lines[stop - 1][1]))
        if follows and (is_readings or wells[k] == wells[at]):
            stop = k + 1
        elif _is_series(cells) or k > stop + LEAD:
            break
    return top, stop


def _is_ancillary(heading: str) -> bool:
    return any(kind.match(heading) for kind in (TIME_HEADING, TEMPERATURE, NO_READING))


def _block(lines: Lines, above: Lines) -> Block | None:
    """The reads under a header, if they have times."""
    header = lines[0][1]
    wells = _places(header)
    table = as_table(lines).iloc[1:]
    clock = time_column(as_table(lines[: 2 * LEAD]), wells) if wells else None
    if clock is None:
        return None
    time = table[clock[0]]
    timed = time.map(TIME.fullmatch).notna().to_numpy()
    if timed[: 2 * LEAD].sum() < 2:
        return None
    first = timed.argmax()
    # Notes may interrupt the reads. They end at two lines with no time, after the last full read.
    counts = table[wells].ne("").sum(axis=1).to_numpy()
    last = max(k for k in range(len(table)) if timed[k] and 2 * counts[k] > counts[first] - 1)
    stop = next(k for k in range(last, len(table) + 1) if not timed[k : k + 2].any())
    untimed = [table.index[k] for k in (first - 1, stop) if _lost_its_time(table, k, wells)]
    annotations = [re.sub(r"^[A-Za-z]+\d+[\W_]*|\)$", "", header[k]) for k in wells]
    subheadings = [annotations, *table[wells].iloc[:first].to_numpy().tolist()]
    table = table.iloc[first:stop]
    reads = table[timed[first:stop]]

    others = []
    labels = pd.Series("", table.index, object)
    for k in reversed(table.columns.difference([*wells, clock[0]])):
        heading = "".join(header[k : k + 1])
        numeric = _mostly_numbers(reads[k].tolist())
        if k < wells[0] and (LABELS.match(heading) or reads[k].iloc[0][:1].isalpha()):
            labels = table[k].map(lambda cell: without_time(cell)[0])
        elif numeric and not _is_ancillary(heading) and (heading or k > wells[0]):
            others.append(heading or f"number {k + 1}")
    readings = table[wells].set_axis([well_name(header[k]) for k in wells], axis=1)
    time = table[clock[0]].rename(clock[1])
    header = header[: max(k + 1 for k, cell in enumerate(header) if cell)]
    titles = titles_above(above, header)
    return Block(titles, header, subheadings, time, labels, readings, others, untimed, lines[0][0])


def _lost_its_time(table: pd.DataFrame, k: int, wells: list[int]) -> bool:
    """Whether a line holds readings, and no word such as 'Mean' or 'Dose' explains them."""
    if k not in range(len(table)):
        return False
    cells = table.iloc[k].tolist()
    words = [cell for cell in cells[: wells[0]] if re.fullmatch(r"[^\d#]+", cell)]
    explained = any(word not in (*MISSING, "inf") for word in words)
    return _mostly_numbers([cells[j] for j in wells]) and not explained


def _mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _refuse_spare_cells(body: Lines, block: Block) -> None:
    width = len(block.header)
    for row, cells in body:
        if row in block.time.index and any(cell[:1].isdigit() for cell in cells[width:]):
            raise ValueError(
                f"Row {row} has more cells than the {width} of its header. Look for a stray "
                "separator, such as a decimal comma in a comma-separated file."
            )
