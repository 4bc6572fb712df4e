"""What the text around a plate's readings says of their channel and their time."""

from __future__ import annotations

import re
from itertools import takewhile

from ocbook.tables.positions import LEAD, Lines, filled

SPAN = r"(\d+(?:[.,]\d+)?) ?(ms|s|min|h|d)\b"  # one term of '1 h 30 min'
CLOCK = re.compile(rf"(?<![\w:])(?:(?:\d+\.)?\d+(?::[0-5]\d){{1,2}}(?![\d:])|(?:{SPAN} ?)+)")
TIME = re.compile(r"-?\d[-+\d\s.,:/a-zETZ]*([AP]M)?")
TEMPERATURE = re.compile(r"(?i:temp)|T ?[^\x00-\x7f]")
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
