"""Every cell of a file as text, for layouts that are more than one table."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ocbook.applied.tables import files, workbooks
from ocbook.applied.tables.cells import NUMBER
from ocbook.applied.tables.positions import Lines, as_table, is_row, well_name

MOST_BYTES = 10**8
# Gen5 names a channel by two wavelengths, as in GFP:485,528, and the comma may be left unquoted.
WAVELENGTHS = re.compile(
    r'(?<![^,])((?:T[^\x00-\x7f]+ [^,"]*|[^,"]*[^\d,"]\d*:|^(?=.{7,10},*$))[2-9]\d\d,[2-9]\d\d'
    r"(?:\[\d\])?)(?![^,\n])"
)


def read_lines(
    source: str | os.PathLike[str] | pd.DataFrame,
    sheet: str | None,
    encoding: str,
    errors: str = "strict",
    unmerge: bool = False,
) -> tuple[dict[str, Lines], bool]:
    """The rows of each sheet, and whether a point is the usual decimal mark.

    With ``unmerge``, a workbook's merged cell gives its value to every cell that it covers.
    """
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(drop=source.index.dtype.kind == "i")
        return {"condition": _lines([frame.columns, *frame.to_numpy(object, na_value=None)])}, True
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"A {type(source).__name__} was given for a file. Give one file's path.")
    path = Path(source).expanduser()
    if path.suffix.lower() in workbooks.SUFFIXES:
        with workbooks.worksheets(path, sheet, MOST_BYTES) as pages:
            for page in pages.values():
                page.require_calculated()
            filled = {
                title: _lines(workbooks.unmerged(page.rows(), page.merged() if unmerge else []))
                for title, page in pages.items()
            }
        return {title: lines for title, lines in filled.items() if lines}, True
    with files.opened(path, encoding, MOST_BYTES, errors) as file:
        rows = [row.removeprefix("\ufeff") for row in file]
        if "\0" in "".join(rows[:1000]):
            raise UnicodeError
    opening = "".join(rows[:1000])[: 2**17].splitlines()
    separator = max("\t;,", key=lambda mark: _cells_set_off(opening, mark))
    for top, row in enumerate(opening):
        if separator not in row and sum(bool(well_name(word)) for word in row.split()) > 1:
            if _cells_set_off(opening, " ") > _cells_set_off(opening, separator):
                header = min(filter(lambda way: way[1:], files.ways_to_split(row)), key=len)
                rows = files.with_tabs(rows, top, header)
                separator = "\t"
            break
    if separator == ",":
        rows = [WAVELENGTHS.sub(r'"\1"', row[:200]) + row[200:] for row in rows]
    try:
        lines = _lines(csv.reader(rows, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"{path.name!r} has a stray quotation mark or line: {error}.") from None
    broken = [line for line in lines if "\n" in "".join(line[1])]
    files.refuse_swallowed_rows(as_table(broken), separator)
    return {path.stem: lines}, separator != ";"


def _cells_set_off(rows: list[str], mark: str) -> int:
    """How many numbers, wells and letters of a plate's rows this separator sets off."""
    cells = (cell.strip(' "') for row in rows if mark in row for cell in row.split(mark))
    return sum(bool(NUMBER.fullmatch(cell) or is_row(cell) or well_name(cell)) for cell in cells)


def _lines(rows: Iterable[Iterable[object]]) -> Lines:
    texts = (["" if cell is None else str(cell).strip() for cell in row] for row in rows)
    return [(number, cells) for number, cells in enumerate(texts, 1) if any(cells)]
