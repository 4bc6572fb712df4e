"""Ways of naming wells and writing times that are brought to the usual one before reading."""

from __future__ import annotations

import re
from itertools import pairwise

from ocbook.applied.tables.captions import TIME
from ocbook.applied.tables.clock import TWO_FIELDS
from ocbook.applied.tables.header import TIME_HEADING, loose
from ocbook.applied.tables.positions import LEAD, Lines, filled, is_row, well_name

SPOT_LINE = re.compile(r"Time|Temp\S* \[|StDev|\d+;\d+")


def usual(lines: Lines) -> Lines:
    """The lines with one cell for each well's name, and one line or column for its readings."""
    return _numbered_wells(_joined_positions(_with_hours(_well_means(lines))))


def _with_hours(lines: Lines) -> Lines:
    """SoftMax Pro, which names its format, writes the first hour as minutes and seconds."""
    if not any("PlateFormat" in cells or "TimeFormat" in cells for _, cells in lines):
        return lines
    return [
        (row, [f"0:{first.zfill(5)}" if TWO_FIELDS.fullmatch(first) else first, *rest])
        for row, (first, *rest) in lines
    ]


def _joined_positions(lines: Lines) -> Lines:
    """Under the headings 'Well Row' and 'Well Col', A and 1 become A1."""
    joined: Lines = []
    places: list[int] = []
    for row, cells in lines:
        headings = [loose(cell).removeprefix("well")[:3] for cell in cells[: LEAD + 1]]
        if "row" in headings and "col" in headings:
            columns = [k for k, heading in enumerate(headings) if heading == "col"]
            letter = headings.index("row")
            places = [letter, min(columns, key=lambda k: abs(k - letter))]
        elif places and len(cells) > max(places) and is_row(cells[places[0]]):
            cells = [*cells]
            cells[places[0]] += cells[places[1]]
            cells[places[1]] = ""
        joined.append((row, cells))
    return joined


def _numbered_wells(lines: Lines) -> Lines:
    """Plain numbers beside a heading of time are wells, if each line below is a whole read."""
    named: Lines = []
    for at, (row, cells) in enumerate(lines):
        for k, heading in enumerate(cells[:LEAD]):
            if TIME_HEADING.match(heading) and not any(map(well_name, cells)):
                times = ["".join(below[k : k + 1]) for _, below in lines[at + 1 : at + LEAD]]
                if times and all(times) and TIME.fullmatch(times[-1]) and len(filled(cells)) > 2:
                    cells = [f"Well {cell}" if cell.isdecimal() else cell for cell in cells]
        named.append((row, cells))
    return named


def _well_means(lines: Lines) -> Lines:
    """Tecan gives each well a table of its own if it reads several spots. Keep their means."""
    kept: Lines = []
    well = ""
    for (_, before), (number, cells) in pairwise([(0, [""]), *lines]):
        if before[0] == "Cycles / Well":
            if not well:
                while kept and re.search(r"\d;\d", "".join(kept[-1][1])):  # a map of the spots
                    kept.pop()
                kept += [line for line in lines if line[0] > number][:1]  # the times
            well = cells[0]
        elif well and cells[0] == "Mean":
            kept.append((number, [well, *cells[1:]]))
        elif cells[0] != "Cycles / Well" and not (well and SPOT_LINE.match(cells[0])):
            kept.append((number, cells))
            well = ""
    return kept
