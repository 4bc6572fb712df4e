"""Each well's conditions, from a table with one row per well or from grids drawn like the plate."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import takewhile

import pandas as pd

from ocbook.applied.tables.blocks import find_blocks
from ocbook.applied.tables.cells import decimal_mark
from ocbook.applied.tables.header import locate, loose
from ocbook.applied.tables.labels import marked_blank, numbers_or_labels
from ocbook.applied.tables.positions import Lines, as_table, filled, grid_corners, is_row, well_name
from ocbook.applied.tables.sheets import read_lines
from ocbook.core.base import listed

# These would tell replicates apart, so they count only when asked for.
NO_CONDITION = re.compile(r"row|col(umn)?|rep(licate)?s?|notes?|comments?|remarks?|index|")
# Beside one of these, or in every well, "medium" is a level.
GRADE = re.compile(
    r"(?i)(very.?)?(low?|hi(gh)?|weak|strong|small|large|big|slow|fast|short|long|poor|rich|light"
    r"|heavy|soft|hard|mild|severe|dim|bright|min|max|cold|cool|warm|hot)(e?r|e?st)?"
)


def read_map(
    source: str | os.PathLike[str] | pd.DataFrame,
    names: list[str],
    decimal: str | None,
    encoding: str,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The conditions ``names``, or all, by well; and the words that mark wells without cells."""
    shared = (
        f"The map is read with the export's encoding, {encoding!r}. If it has another, save it as "
        "xlsx or give it as a DataFrame."
    )
    try:
        sheets, point_is_usual = read_lines(source, None, encoding, unmerge=True)
    except UnicodeError:
        raise ValueError(f"The text cannot be decoded. {shared}") from None
    columns: list[pd.Series] = []
    unasked = []
    for sheet, lines in sheets.items():
        found = [*_grids(lines, sheet)] or _table(lines)
        if found and find_blocks(lines):  # an export has grids of its own, such as of results
            unasked += [repr(column.name) for column in found]
            found = [column for column in found if loose(column.name) in map(loose, names)]
        columns += found
    if not columns and unasked:
        raise ValueError(
            f"This is an export, whose own grids and columns ({listed(tuple(unasked))}) are "
            "conditions only if conditions= names them."
        )
    if not columns:
        raise ValueError(
            "No wells were found. Give a header and a row for each well, with a column of names "
            "such as A1, or draw a grid with 1, 2, 3 along the top and A, B, C down the side. "
            + shared
        )
    titles = [str(column.name) for column in columns]
    names = names or [*dict.fromkeys(n for n in titles if not NO_CONDITION.fullmatch(loose(n)))]
    for name in names:
        if titles.count(name) > 1:
            raise ValueError(f"Several grids or columns are called {name!r}. Name each one.")
    table = pd.DataFrame(
        {name: columns[k] for name, k in zip(names, locate(titles, names), strict=True)}
    )
    marks = {well: word for column in columns for well, word in _marks(column).items()}
    table = table[~table.index.isin(marks)]
    decimal = decimal or decimal_mark(table, point_is_usual) or "."
    values = {name: numbers_or_labels(table[name], decimal) for name in names}
    return pd.DataFrame(values).dropna(axis=1, how="all"), marks


def _marks(column: pd.Series) -> pd.Series:
    """On a plate, these plain words mark a blank too. Elsewhere, a tank may be empty."""
    graded = any(map(GRADE.fullmatch, column)) or column.nunique() == 1
    words = ("empty", "unused", "media")
    return marked_blank(column, words if graded else (*words, "medium"))


def _grids(lines: Lines, sheet: str) -> Iterator[pd.Series]:
    """Grids under or beside each other. The name is in the corner, above it, or the sheet's."""
    for at, (_, header) in enumerate(lines):
        for corner in grid_corners(lines, at):
            numbers = [*takewhile(str.isdecimal, header[corner + 1 :])]
            wells: dict[str, str] = {}
            for _, row in lines[at + 1 :]:
                letter, *cells = row[corner:] or [""]
                if not is_row(letter):
                    break
                wells |= dict(zip((well_name(letter + n) for n in numbers), cells, strict=False))
            above = lines[at - 1][1] if at else []
            if is_row("".join(above[corner : corner + 1])):
                above = []
            outdented = filled(above[:corner]) if corner == 1 else []
            titles = [header[corner], *above[corner : corner + len(numbers) + 1], *outdented, sheet]
            name = next(title for title in titles if not re.fullmatch(r"<>|index|[Rr]ow|", title))
            yield pd.Series(wells, name=name, dtype=object)


def _table(lines: Lines) -> list[pd.Series]:
    """The columns beside one of wells, or beside a row and a column."""
    rows = as_table(lines)
    for top, header in enumerate(rows.head(20).to_numpy()):
        body = rows.iloc[top + 1 :]
        place = {loose(cell).replace("column", "col"): k for k, cell in enumerate(header) if cell}
        # Samples may be called S1 and media M9, so try first the column that comes nearest to A1.
        least = {k: min(filter(None, map(well_name, body[k])), default="") for k in place.values()}
        order = sorted(place, key=lambda name: ("well" not in name, least[place[name]]))
        keys = {place[name]: body[place[name]] for name in order}
        if {"row", "col"} <= place.keys():
            keys[place["row"]] = body[place["row"]] + body[place["col"]]
        for key, cells in keys.items():
            prefix = "Well " if loose(header[key]) == "well" else ""  # for wells that are numbered
            written = cells[cells != ""]  # a row of units has no well
            wells = written.map(well_name).combine((prefix + written).map(well_name), max)
            if len(place) > 1 and len(wells) and wells.iloc[0] and not well_name(header[key]):
                if len(wrong := cells[wells.index][(wells == "") | wells.duplicated()]):
                    raise ValueError(
                        f"Column {header[key]!r} must name each well once, as A1 or A01, but "
                        f"holds {listed(tuple(map(repr, wrong)))}. Correct or delete those rows."
                    )
                others = (k for k in body if k != key)
                return [body.loc[wells.index, k].set_axis(wells).rename(header[k]) for k in others]
    return []
