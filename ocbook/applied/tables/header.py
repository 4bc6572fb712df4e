"""Find the columns that the user named among a table's first rows."""

from __future__ import annotations

import difflib
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ocbook.core.base import listed

HEADER_ROWS = 200
UNITS_ROWS = 3
VALUE = re.compile(r"\W*\d[\d\s.,eE+-]*$|.*\d[-:/]\w+[-:/]\d|.*\d:\d\d")  # a number or a time
TIME_HEADING = re.compile(r"(?i:(elapsed )?time|kinetic read|zeit|hour|minute|second)|t($|[ (\[_])")
PASTED = "If exports were pasted together, put them under one header, with the same columns"

Rows = Sequence[Sequence[object]]


def loose(name: object) -> str:
    """A name without its spaces and letter case."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def count_values(cells: Iterable[object]) -> int:
    """How many cells look like a number or a time."""
    return sum(bool(VALUE.match(str(cell)[:60])) for cell in cells)


def find_header(rows: Rows, names: Sequence[str]) -> tuple[int, int]:
    """The first row that holds most of ``names``, and how many it holds.

    If none holds any, it is the fullest row, whose cells an error can then list.
    """
    wanted = [loose(name) for name in names]

    def merit(row: Sequence[object]) -> tuple[int, int]:
        cells = {loose(cell) for cell in row if cell is not None} - {""}
        matches = sum(name in cells for name in wanted)
        return matches, 0 if matches else len(cells)

    merits = [merit(row) for row in rows[:HEADER_ROWS]] or [(0, 0)]
    best = merits.index(max(merits))
    return best, merits[best][0]


def first_sample(rows: Rows, top: int, positions: list[int]) -> int:
    """The first row below the header ``top`` and its units. The time's position comes first."""
    time = slice(positions[0], positions[0] + 1)
    first = top + 1
    for row in rows[first : first + UNITS_ROWS]:
        cells = [row[j] for j in positions if j < len(row)]
        # 1 is the unit of a pure number, if the time has a unit too.
        has_unit = any(isinstance(cell, str) and re.search("[a-z]", cell) for cell in row[time])
        if count_values(cell for cell in cells if not (has_unit and str(cell) == "1")):
            break
        first += 1
    above = [k for k in range(top) if count_values(rows[k][time]) and count_values(rows[k]) > 1]
    if first < len(rows) and not _starts_with_word(rows[first]):
        above = [k for k in above if not _starts_with_word(rows[k])]  # those are settings
    if len(above) > 1:
        warnings.warn(
            f"Rows {above[0] + 1} to {above[-1] + 1} look like samples, but are left out: the "
            f"header is row {top + 1}. {PASTED}.",
            stacklevel=1,
        )
    return first


def _starts_with_word(row: Sequence[object]) -> bool:
    return any(isinstance(cell, str) and cell[:1].isalpha() for cell in row[:1])


def locate(
    header: Iterable[object], names: Sequence[str], below: Rows = (), timed: bool = False
) -> list[int]:
    """Each name's column. Spaces and letter case count only where they tell two columns apart.

    If ``timed``, the first name may head several columns that agree in the rows ``below``.
    """
    cells = ["" if cell is None else str(cell).strip() for cell in header]
    alike = defaultdict(list)
    for position, cell in enumerate(cells):
        alike[loose(cell)].append(position)
    positions: dict[int, str] = {}
    for name in names:
        found = alike.get(loose(name), [])
        found = [position for position in found if cells[position] == name.strip()] or found
        if not found:
            raise ValueError(_unknown(name, [cell for cell in cells if cell], names, below))
        agree = all(len({str(row[j]) for j in found if j < len(row)}) <= 1 for row in below)
        if len(found) > 1 and not (timed and name == names[0] and agree):
            raise ValueError(
                f"Columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. "
                "Rename one of them."
            )
        if found[0] in positions:
            raise ValueError(
                f"Column {cells[found[0]]!r} is asked for twice, as {positions[found[0]]!r} and "
                f"{name!r}. Give each column one role, or copy it under another name."
            )
        positions[found[0]] = name
    return list(positions)


def _unknown(name: str, cells: list[str], names: Sequence[str], below: Rows) -> str:
    if not cells:
        return "The table is empty. It needs a row of column names, then one row per sample."
    spelt = {loose(cell): cell[:60] for cell in cells}
    nearest = difflib.get_close_matches(loose(name), spelt, n=1, cutoff=0.3)
    hint = f" The nearest name is {spelt[nearest[0]]!r}." if nearest else ""
    columns = listed(tuple(repr(cell[:60]) for cell in cells), most=12)
    values = count_values(cells)
    like_the_next = values and [values] == [count_values(row) for row in below[:1]]
    if (like_the_next or 2 * values >= len(cells)) and spelt.keys().isdisjoint(map(loose, names)):
        return f"The table has no header: it starts with {columns}. Add a row of column names."
    only_time = spelt.keys() & {*map(loose, names)} == {loose(names[0])} and len(cells) > 2
    if only_time and not difflib.get_close_matches(loose(name), spelt):
        return (
            f"There is no column {name!r}. The columns are {columns}. If each column is one "
            f"culture's {name}, rename them A1, A2 and so on, as if they were wells. Then name no "
            "time column: use read_wells, or leave --time out of the command."
        )
    return f"There is no column {name!r}.{hint} The columns are {columns}."
