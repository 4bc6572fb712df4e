"""What the text around a plate's readings says of their channel and their time."""

from __future__ import annotations

import re
from itertools import takewhile

import pandas as pd

from ocbook.applied.tables.header import TIME_HEADING
from ocbook.applied.tables.positions import LEAD, Lines, filled

SPAN = r"(\d+(?:[.,]\d+)?) ?(ms|s|min|h|d)\b"  # one term of '1 h 30 min'
CLOCK = re.compile(rf"(?<![\w:])(?:(?:\d+\.)?\d+(?::[0-5]\d){{1,2}}(?![\d:])|(?:{SPAN} ?)+)")
TIME = re.compile(r"-?\d[-+\d\s.,:/a-zETZ]*([AP]M)?")
TEMPERATURE = re.compile(r"(?i:temp)|T ?[^\x00-\x7f]")
UNIT = re.compile(r"[(\[](m?s|sec|min|h|hr)[)\]]")
PLATE = re.compile(r"(?i)plate|barcode")
WAVELENGTH = r"(?<![\d.])[2-9]\d\d(?![\d.])"
CHANNEL = re.compile(rf"{WAVELENGTH}|\bOD|[A-Z]FP|(?i:\babs|fluor|lumin)")
COUNTER = r"(?i)\b(kinetic read|cycle|read|time)( n[ro]\.?)?[ #:]*\d+(?![:\d])|(?<=\) )\d+ - $"


def without_time(text: str) -> tuple[str, str]:
    """A caption such as 'GFP, cycle 3 (0 h 30 min)' as its channel and its time, if any."""
    text = re.sub(r"(?i)^time ?[(\[](\w+)[)\]]:? ([\d.,]+)$", r"\2 \1", text)
    if found := CLOCK.search(text):
        text = text[: found.start()] + text[found.end() :]
    title = re.sub(r"\(\)|(?i:^time:?\s*$)", "", re.sub(COUNTER, "", text))
    return title.strip(" -,:"), found[0].strip() if found else ""


def time_column(opening: pd.DataFrame, wells: list[int]) -> tuple[int, str] | None:
    """The place and heading of the times: the column that is called so, or else looks so.

    A heading may stand on any line above the reads. A count of cycles comes last.
    """
    found = []
    for k in opening.columns.difference(wells):
        cells = opening[k].tolist()
        times = [cell for cell in cells[1:] if TIME.fullmatch(cell)]
        texts = filled(cells[: cells.index(times[0], 1)]) if times else []
        headings = [text for text in texts if TIME_HEADING.match(text) or UNIT.search(text)]
        called_time = any("time" in heading.lower() for heading in headings)
        counts = ",".join(times[:3]) in "0,1,2,3" and not called_time
        if times and headings:
            found.append((counts, 0, k, headings[0]))
        elif times and k < wells[0] and CLOCK.fullmatch(times[0]):
            found.append((counts, 1, k, "time"))
        elif times and k < wells[0] and not texts and len(set(times)) == len(times):
            found.append((counts, 2, k, "time"))
    return min(found)[2:] if found else None


def titles_above(above: Lines, header: list[str]) -> list[str]:
    """A block's lines of one cell, else its temperature's heading, its label or its settings."""
    texts = [filled(cells) for _, cells in above]
    lone = [cells[0] for cells in takewhile(lambda cells: len(cells) == 1, reversed(texts))]
    heading = [found[1] for cell in header if (found := re.fullmatch(r"T[^\x00-\x7f]+ (.+)", cell))]
    labels = [cells[0][6:].strip() for cells in texts if cells[0].startswith("Label: ")]
    # A wrapped block follows the last read, which a stopped run leaves as a lone 0:00:00.
    no_title = r"(?i)\d+(:\d\d)+|\d+;\d+|sep=.?|plate\W*\d+"
    titles = [title for title in reversed(lone) if not re.fullmatch(no_title, title)]
    return titles or heading or labels[-1:] or _from_settings(texts[-1] if texts else [])


def _from_settings(cells: list[str]) -> list[str]:
    """A title for each wavelength in a line of a plate's settings. '450 600' is two of them."""
    if len(cells) <= LEAD or not PLATE.match(cells[0]):
        return []
    modes = [cell for cell in cells[2:] if cell.isalpha() and CHANNEL.search(cell)]
    lists = [cell.split() for cell in cells[2:] if re.fullmatch(f"({WAVELENGTH} ?)+", cell)]
    count = max(map(len, lists), default=1)
    wavelengths = [each for each in lists if len(each) == count]
    return [" ".join(modes + [each[k] for each in wavelengths]) for k in range(count)]
