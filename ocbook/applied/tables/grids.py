"""Reads that are drawn like the plate, one grid for each, unrolled into a line for each."""

from __future__ import annotations

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile
from math import gcd
from string import ascii_uppercase

from ocbook.applied.tables.captions import (
    CHANNEL,
    CLOCK,
    TEMPERATURE,
    TIME,
    titles_above,
    without_time,
)
from ocbook.applied.tables.header import TIME_HEADING
from ocbook.applied.tables.positions import LEAD, Lines, filled, is_row

CAPTION = 2 * LEAD  # the lines above a grid that may give its channel and time
LETTERS = [*ascii_uppercase, *("A" + letter for letter in ascii_uppercase)]
Read = tuple[int, str, str, dict[str, str]]  # its row, channel and time, and the cells by well


def unrolled(lines: Lines) -> Lines:
    """A header of wells, then each read's channel, time and readings. Empty if there are none."""
    lines = [line for line, below in pairwise([*lines, (0, [])]) if not _is_note(line[1], below[1])]
    reads: list[Read] = []
    end = 0  # of the last grid
    title = time = ""
    for at, (_, header) in enumerate(lines):
        spans = _numbered_spans(header) if at >= end else []
        if not spans or at + 1 == len(lines):
            continue
        above = lines[max(end, at - CAPTION) : at]
        if any(map(is_row, lines[at + 1][1][: spans[0].start])):
            body = [*_body(lines, at, spans[0], lettered=True)]
            if at - end > CAPTION:
                title = time = ""
            title, time = _caption([*above, lines[at]], spans[0], title, time)
            reads += _lettered(body, header, spans[0], title, time)
        elif any(map(TIME.fullmatch, header[: spans[0].start])):
            continue  # a read, whose values happen to count up
        else:
            body = [*_body(lines, at, spans[0], lettered=False)]
            titles = titles_above(above, header)[-len(spans) :] or [""]
            if len(titles) < len(spans):
                titles = titles[-1:] * len(spans)
            for span, name in zip(spans, titles, strict=True):
                reads += _unlettered([lines[at], *body], span, name)
        end = at + 1 + len(body)
    wells = list(dict.fromkeys(well for *_, cells in reads for well in cells))
    rows = [(row, [*front, *(cells.get(w, "") for w in wells)]) for row, *front, cells in reads]
    return [(0, ["Channel", "Time", *wells]), *rows] if rows else []


def _is_note(cells: list[str], below: list[str]) -> bool:
    """Whether a line is a lone remark, after which readings go on with no new header."""
    first, *rest = filled(cells)
    if rest or is_row(first) or CLOCK.fullmatch(first) or len(filled(below)) < 3:
        return False
    goes_on = not below[0] or is_row(below[0]) or CLOCK.fullmatch(below[0])
    return bool(goes_on) and not _numbered_spans(below)


def _numbered_spans(header: list[str]) -> list[range]:
    """The places of each 1, 2, 3, … in a line that numbers the columns of grids side by side."""
    first = next((k for k, cell in enumerate(header[: LEAD + 1]) if cell.isdecimal()), 0)
    if not first or any(map(is_row, header[:first])):
        return []
    spans: list[range] = []
    for k, cell in enumerate(header):
        if not cell.isdecimal():
            continue
        if spans and spans[-1].stop == k and int(cell) == int(header[k - 1]) + 1:
            spans[-1] = range(spans[-1].start, k + 1)
        else:
            spans.append(range(k, k + 1))
    return spans if min(map(len, spans)) > 1 else []


def _body(lines: Lines, at: int, span: range, lettered: bool) -> Iterator[tuple[int, list[str]]]:
    """The lines of a grid start with a row's letter or their read's time, or with nothing."""
    header = lines[at][1]
    for row, cells in lines[at + 1 :]:
        if front := filled(cells[: span.start]):
            belongs = any(map(is_row, front)) if lettered else bool(_time(cells, header, span))
        elif lettered:
            belongs = len(filled(cells[span.stop :])) == 1  # the name of a further channel
        else:
            belongs = cells[span.start : span.stop] != header[span.start : span.stop]
        if not belongs:
            return
        yield row, cells


def _time(cells: list[str], header: list[str], span: range) -> str:
    for heading, cell in zip(header[: span.start], cells, strict=False):
        if (TIME if TIME_HEADING.match(heading) else CLOCK).fullmatch(cell):
            return cell
    return ""


def _caption(lines: Lines, span: range, title: str, time: str) -> tuple[str, str]:
    """The nearest channel and time that are written above a grid, or else those given."""
    *above, header = (cells for _, cells in lines)
    short = [*takewhile(lambda cells: len(filled(cells)) < LEAD, reversed(above))]
    texts = [" ".join(filled(cells)) for cells in [header[: span.start], *short]]
    found = [without_time(text) for text in texts if text != "<>" and not TEMPERATURE.match(text)]
    titles, times = zip(*found, (title, time), strict=True)
    likeliest = filter(None, [*filter(CHANNEL.search, titles[:-1]), *titles])
    return next(likeliest, ""), next(filter(None, times), "")


def _lettered(body: Lines, header: list[str], span: range, title: str, time: str) -> list[Read]:
    """Lines without a letter hold further channels of the row above, named at their end."""
    reads: dict[tuple[str, str], Read] = {}
    letter = ""
    for row, cells in body:
        letter = next(filter(is_row, cells[: span.start]), letter).upper()
        time = _time(cells, header, span) or time
        label = [cell for cell in cells[span.stop :] if re.search(r"[^\W\d]|:", cell)]
        channel = without_time(label[0])[0] if label else title
        *_, wells = reads.setdefault((channel, time), (row, channel, time, {}))
        found = _wells(letter, header, cells, span)
        if time and wells.keys() & found.keys():
            raise ValueError(f"Row {row} gives row {letter} of its grid again. Delete one of them.")
        wells |= found
    return [read for (_, time), read in reads.items() if time]


def _unlettered(lines: Lines, span: range, title: str) -> list[Read]:
    """Each read starts at its time, and only a line's distance from there tells its row."""
    (top, header), *body = lines
    times = {row: time for row, cells in body if (time := _time(cells, header, span))}
    starts = list(times)
    placed = [
        (starts[bisect(starts, row) - 1], row, cells)
        for row, cells in body
        if starts and row >= starts[0] and any(cells[span.start : span.stop])
    ]
    if not placed:
        return []
    spacing = gcd(starts[0] - top, *(row - start for start, row, _ in placed))  # 2 if double-spaced
    reads: dict[int, Read] = {row: (row, title, time, {}) for row, time in times.items()}
    shapes = defaultdict(list)
    for start, row, cells in placed:
        letter = LETTERS[(row - start) // spacing % len(LETTERS)]
        shapes[start].append(letter)
        reads[start][3].update(_wells(letter, header, cells, span))
    for row, shape in shapes.items():
        if shape != shapes[min(shapes)]:
            raise ValueError(
                f"The grids at rows {min(shapes)} and {row} fill different lines, and have no "
                "letters to tell the plate's rows. Put back a lost line, or delete a stray one."
            )
    return list(reads.values())


def _wells(letter: str, header: list[str], cells: list[str], span: range) -> dict[str, str]:
    return {f"{letter}{int(header[k])}": cells[k] for k in span if k < len(cells) and cells[k]}
