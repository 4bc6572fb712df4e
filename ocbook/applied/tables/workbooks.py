"""The cells of an xlsx workbook."""

from __future__ import annotations

import datetime
import posixpath
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl
import pandas as pd
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from ocbook.applied.tables.header import (
    HEADER_ROWS,
    UNITS_ROWS,
    Rows,
    find_header,
    first_sample,
    locate,
)
from ocbook.core.base import listed

SUFFIXES = (".xlsx", ".xlsm")
MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
FORMULA = re.compile(  # a cell's attributes, and the value that is saved with its formula
    rb"<(?:\w+:)?c ([^>]*)>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)
Span = tuple[int, int, int, int]  # the first and last column and row: left, top, right, bottom


@dataclass(frozen=True)
class Page:
    """A worksheet, which is read as it is needed.

    openpyxl shows merged cells only if it loads every cell, and gives formulas or their values
    but not both. So those two are looked up in the workbook's XML (ECMA-376).
    """

    path: Path
    sheet: Any

    def rows(
        self, start: int = 0, stop: int | None = None, columns: list[int] | None = None
    ) -> list[list[object]]:
        """The rows from a start to a stop, and perhaps only some columns."""
        with _unpacking(self.path):
            self.sheet.reset_dimensions()  # some programs record them wrongly
            width = max(columns) + 1 if columns else None
            epoch = self.sheet.parent.epoch
            rows = islice(self.sheet.iter_rows(max_col=width, values_only=True), start, stop)
            return [[_elapsed(row[j], epoch) for j in columns or range(len(row))] for row in rows]

    def merged(self) -> list[Span]:
        """The merged cells, counted from 0."""
        with _unpacking(self.path):
            spans = (range_boundaries(ref.decode()) for ref in MERGED.findall(self._xml[1]))
            return [(left - 1, top - 1, right - 1, end - 1) for left, top, right, end in spans]

    def require_calculated(self, start: int = 0, columns: list[int] | None = None) -> None:
        """Refuse formulas that have no saved value, from this row on, and in these columns."""
        book, sheet = self._xml
        # A program that cannot calculate may save zeros, and ask whoever opens the file to do it.
        unsaved = (b"", b"0") if re.search(rb'fullCalcOnLoad="(1|true)"', book) else (b"",)
        cells = []
        for attributes, value in FORMULA.findall(sheet) if re.search(rb"[<:]f\b", sheet) else ():
            name = re.search(r'\br="([A-Z]+\d+)"', attributes.decode())
            if name and value in unsaved and b't="str"' not in attributes:
                row, column = coordinate_to_tuple(name[1])
                if row > start and (columns is None or column - 1 in columns):
                    cells.append(name[1])
        if cells:
            raise ValueError(
                f"Cells {listed(tuple(cells))} of sheet {self.sheet.title!r} hold formulas that "
                f"were never calculated. Open {self.path.name!r} in a spreadsheet program, and "
                "save it again."
            )

    @cached_property
    def _xml(self) -> tuple[bytes, bytes]:
        """The text of the workbook's part, and of this sheet's."""
        with _unpacking(self.path), zipfile.ZipFile(self.path) as archive:
            book = archive.read("xl/workbook.xml")
            entries = ElementTree.fromstring(book).iterfind(".//{*}sheet")
            entry = next(each for each in entries if each.get("name") == self.sheet.title)
            key = next(value for name, value in entry.items() if name.endswith("}id"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            return book, archive.read(posixpath.join("/xl", target).lstrip("/"))


def unmerged(rows: list[list[object]], spans: list[Span]) -> list[list[object]]:
    """These rows, with each span's first cell repeated across it. Empty rows stay empty."""
    for left, top, right, bottom in spans:
        first = [cell for row in rows[top : top + 1] for cell in row[left : left + 1]] or [None]
        for row in rows[top : bottom + 1]:
            if any(cell is not None for cell in row):
                row += [None] * (left - len(row))
                row[left : right + 1] = first * (right + 1 - left)
    return rows


def require_bytes(size: int, subject: str, most: int) -> None:
    """Refuse a file that is too large to read."""
    if size > most:
        raise ValueError(
            f"{subject} takes {size:,} bytes; the limit is {most:,}. Save fewer runs or columns."
        )


@contextmanager
def worksheets(path: Path, sheet: str | None, most_bytes: int) -> Iterator[dict[str, Page]]:
    """``sheet``, or every sheet, by its title.

    openpyxl is asked directly, because pandas would read an error such as #DIV/0! as a gap.
    """
    with path.open("rb") as file:
        with _unpacking(path):
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        require_bytes(size, f"Unpacked, {path.name!r}", most_bytes)
        with _unpacking(path):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        pages = {p.title: Page(path, p) for p in book.worksheets if sheet in (None, p.title)}
        if not pages:
            titles = listed(tuple(map(repr, book.sheetnames)))
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are {titles}.")
        yield pages


def named_columns(
    pages: dict[str, Page], names: Sequence[str], timed: bool, conditions: list[str], most: int
) -> tuple[pd.DataFrame, Rows]:
    """Up to ``most`` rows of the one sheet that has all these columns, and the rows above them.

    Among ``conditions``, a merged cell fills its rows, as it may span several runs.
    """
    heads = {title: page.rows(0, HEADER_ROWS + UNITS_ROWS) or [[]] for title, page in pages.items()}
    headers = {title: find_header(head, names) for title, head in heads.items()}
    if len(complete := [title for title in pages if headers[title][1] == len(names)]) > 1:
        raise ValueError(
            f"The sheets {listed(tuple(map(repr, complete)))} all have these columns. "
            f"Choose one, as in sheet={complete[0]!r}."
        )
    sheet = max(pages, key=lambda title: headers[title][1])
    top, _ = headers[sheet]
    positions = locate(heads[sheet][top], names, heads[sheet][top + 1 :], timed)
    pages[sheet].require_calculated(top + 1, positions)
    first = first_sample(heads[sheet], top, positions)
    cells = pages[sheet].rows(first, first + most, positions)
    place = {positions[k]: k for k, name in enumerate(names) if name in conditions}
    spans = [
        (place[left], top - first, place[left], bottom - first)
        for left, top, _, bottom in (pages[sheet].merged() if place else [])
        if left in place and top >= first
    ]
    cells = unmerged(cells, spans)
    table = pd.DataFrame(cells, range(first + 1, first + 1 + len(cells)), names, dtype=object)
    return table, heads[sheet][:first]


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    """openpyxl warns of styles that it ignores, and fails on others with any kind of error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception:
        raise ValueError(
            f"{path.name!r} cannot be opened as an xlsx workbook. Save it again from a "
            "spreadsheet program, as xlsx or CSV."
        ) from None


def _elapsed(cell: object, epoch: datetime.datetime) -> object:
    """A cell formatted h:mm:ss comes as a time of day, and past 24 hours as a date in 1900."""
    early = isinstance(cell, datetime.datetime) and cell.year <= epoch.year + 1
    if early or isinstance(cell, datetime.time):
        return datetime.timedelta(days=openpyxl.utils.datetime.to_excel(cell, epoch))
    return cell
