"""The names of wells, and the lines of cells in which an export or a plate map holds them."""

from __future__ import annotations

import re
from itertools import zip_longest

import pandas as pd

ROW = r"[A-Z]|A[A-F]"  # the largest standard plate has 32 rows of 48 wells
POSITION = rf"({ROW})0?([1-9]|[1-3]\d|4[0-8])"
WELL = re.compile(rf"(?i)(?:well\W*)?{POSITION}(?:[ _(\[:*-].*)?|well\W*(\d+).*|.*\({POSITION}\)")
LEAD = 4  # the columns in which a row's title or well may stand

Lines = list[tuple[int, list[str]]]  # the rows that are not empty, with their numbers


def well_name(cell: str) -> str:
    """A1 for a01, 'A1 (wt)' and the like, 101 for 'Well 101', and nothing for any other cell."""
    found = WELL.fullmatch(cell)
    return "".join(found.groups("")).upper() if found else ""


def grid_corners(lines: Lines, at: int) -> list[int]:
    """Where the line ``at`` starts to number a plate's columns, with a row's letter below."""
    if at + 1 == len(lines):
        return []
    cells = lines[at][1]
    below = lines[at + 1][1]
    return [
        k
        for k, (letter, number) in enumerate(zip(below, cells[1:], strict=False))
        if is_row(letter)
        and number.isdecimal()
        and [cell.lstrip("0") for cell in cells[k + 2 : k + 3]] == [str(int(number) + 1)]
        and not re.fullmatch(rf"{ROW}|\d+", cells[k])
    ]


def is_row(cell: str) -> bool:
    """Whether a cell is the letter of a plate's row."""
    return cell.isalpha() and bool(re.fullmatch(ROW, cell.upper()))


def filled(cells: list[str]) -> list[str]:
    """The cells that are not empty."""
    return [cell for cell in cells if cell]


def as_table(lines: Lines) -> pd.DataFrame:
    """The lines by their numbers, filled out to one width."""
    columns = zip_longest(*(cells for _, cells in lines), fillvalue="")
    return pd.DataFrame(dict(enumerate(columns)), [number for number, _ in lines], dtype=object)
