"""The named columns of a text file, a workbook or a DataFrame, indexed by row number."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import pandas as pd

from ocbook.applied.tables.cells import MISSING, blank, decimal_mark
from ocbook.applied.tables.header import (
    HEADER_ROWS,
    PASTED,
    UNITS_ROWS,
    Rows,
    count_values,
    find_header,
    first_sample,
    locate,
)
from ocbook.applied.tables.intervals import stated_times
from ocbook.applied.tables.workbooks import SUFFIXES, named_columns, require_bytes, worksheets

MOST_BYTES = 10**9
MOST_ROWS = 5_000_000
MOST_VALUES = 50_000_000


def read_columns(
    source: str | os.PathLike[str] | pd.DataFrame,
    names: Sequence[str],
    timed: bool,
    texts: list[str],
    conditions: list[str],
    decimal: str | None,
    sheet: str | None,
    encoding: str,
) -> tuple[pd.DataFrame, str]:
    """The columns without their empty rows, and the decimal mark of numbers still in text.

    If ``timed``, the first of ``names`` is the time. The columns ``texts`` are not taken for
    numbers, so that runs called 01, 1 and NA remain three runs. The ``conditions`` stay text, but
    may hold numbers.
    """
    point_is_usual = True
    head: Rows = []  # the rows above the samples
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, names)
    elif not isinstance(source, str | os.PathLike):
        raise TypeError(f"source is a {type(source).__name__}. Give a file's path or a DataFrame.")
    elif (path := Path(source).expanduser()).suffix.lower() in SUFFIXES:
        with worksheets(path, sheet, MOST_BYTES) as pages:
            most = min(MOST_ROWS, MOST_VALUES // len(names)) + 1
            merging = [name for name in conditions if name not in texts]
            table, head = named_columns(pages, names, timed, merging, most)
        require_size(len(table), len(names))
    else:
        with opened(path, encoding, MOST_BYTES) as file:
            file, separator = _separated(file, names)
            table, head, decimal = _from_text(
                file, separator, names, timed, texts + conditions, decimal
            )
        point_is_usual = separator != ";"
    empty = table
    for name in names:
        empty = empty[blank(empty[name])]
    table = table.drop(empty.index)
    if table.empty:
        raise ValueError("The table has column names but no samples. Give one row per sample.")
    decimal = decimal or decimal_mark(table.drop(columns=texts), point_is_usual) or "."
    if timed:
        table[names[0]] = stated_times(table[names[0]], head)
    return table, decimal


def require_size(rows: float, columns: int, subject: str = "The table") -> None:
    """Refuse more than ``read_table`` is meant to hold."""
    if rows > MOST_ROWS or rows * columns > MOST_VALUES:
        raise ValueError(
            f"{subject} has {rows:,.0f} or more rows of {columns} columns; the limits are "
            f"{MOST_ROWS:,} rows and {MOST_VALUES:,} values. Use fewer runs or a longer interval."
        )


def _from_frame(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Named index levels count as columns. Rows are numbered by position, as ``iloc`` has them."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    require_size(len(frame), len(names))
    table = frame.iloc[:, locate(frame.columns, names)].set_axis(names, axis=1)
    head = [names, *table.head(UNITS_ROWS).itertuples(index=False)]
    return table.reset_index(drop=True)[first_sample(head, 0, [*range(len(names))]) - 1 :]


@contextmanager
def opened(path: Path, encoding: str, most: int, errors: str = "strict") -> Iterator[TextIO]:
    """The open file. Faults that are met while reading it become plain messages."""
    require_bytes(path.stat().st_size, repr(path.name), most)
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown. Try 'cp1252' or 'utf-16'.") from None
    try:
        with path.open(encoding=encoding, errors=errors) as file:
            yield file
    except UnicodeError:
        raise UnicodeError(
            f"{path.name!r} is not {encoding} text. Save it as CSV UTF-8 or xlsx, or give its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    except pd.errors.ParserError as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise ValueError(
            f"{path.name!r} is not a regular table: {reason}. Look there for a stray separator "
            f"or quotation mark. {PASTED}."
        ) from None


def _separated(file: TextIO, names: Sequence[str]) -> tuple[TextIO, str]:
    """The text, and the separator that yields the names. Spaces that align become tabs."""
    opening = _opening(file)

    def merit(rows: list[list[str]]) -> tuple[int, int]:
        top, matches = find_header(rows, names)
        return matches, len(rows[top])

    merits = {separator: merit(_first_rows(opening, separator)) for separator in ",;\t"}
    separator = max(merits, key=merits.__getitem__)
    matches, width = merits[separator]
    ways = [ways_to_split(line) for line in opening.split("\n")[:HEADER_ROWS]]
    spaced = max(map(list, zip(*ways, strict=True)), key=lambda rows: find_header(rows, names)[1])
    top, spaced_matches = find_header(spaced, names)
    if spaced_matches > matches and (width == 1 or spaced_matches == len(names)):
        return io.StringIO("".join(with_tabs(file, top, spaced[top]))), "\t"
    return file, separator


def ways_to_split(line: str) -> tuple[list[str], list[str]]:
    """The cells between wide gaps, which lets a name hold a space, and those between any."""
    line = line.strip().lstrip("\ufeff#% ").replace('"', "")
    return re.split(r"\s\s+|\t", line), line.split()


def with_tabs(lines: Iterable[str], top: int, header: list[str]) -> list[str]:
    """Lines that are aligned by spaces, with tabs between their cells."""
    rows = []
    for number, line in enumerate(lines):
        cells = line.split()
        if number == top:
            cells = header
        elif len(cells) != len(header) and cells:
            cells = ways_to_split(line)[0]
            if number > top and len(cells) != len(header) and count_values(line.split()[:2]):
                raise ValueError(
                    f"Row {number + 1} does not have the {len(header)} cells of the header. With "
                    "spaces between the columns, write NaN for an empty cell, and put two spaces "
                    "around any cell or name that holds one."
                )
        rows.append("\t".join(cells) + "\n")
    return rows


def _from_text(
    file: TextIO,
    separator: str,
    names: Sequence[str],
    timed: bool,
    texts: list[str],
    decimal: str | None,
) -> tuple[pd.DataFrame, Rows, str | None]:
    """The columns, the rows above the samples, and the decimal mark if the first rows show it."""
    rows = _first_rows(_opening(file), separator)
    top, _ = find_header(rows, names)
    column = dict(zip(names, locate(rows[top], names, rows[top + 1 :], timed), strict=True))
    first = first_sample(rows, top, list(column.values()))
    head = pd.DataFrame(zip_longest(*rows[top:], fillvalue=""), dtype=object).T
    head.index += top + 1
    refuse_swallowed_rows(head.loc[:first], separator)
    numeric = {position: name for name, position in column.items() if name not in texts}
    sample = head.loc[first + 1 :, list(numeric)].rename(columns=numeric)
    decimal = decimal or decimal_mark(sample, separator != ";")
    kept = []
    for chunk in pd.read_csv(
        file,
        sep=separator,
        # While the mark is unknown, numbers that have one stay text, to be judged together.
        decimal=decimal or ("." if separator == "," else "\a"),
        skiprows=first,
        # With usecols, pandas would not notice a row that a stray separator has shifted.
        names=range(head.shape[1] + 1),
        dtype={column[name]: object for name in texts},
        keep_default_na=False,
        na_values=dict.fromkeys(numeric, MISSING),
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        chunksize=2**20 // head.shape[1] + 1,
    ):
        chunk.index += first + 1
        refuse_swallowed_rows(chunk, separator)
        spare = chunk.iloc[:, len(rows[top]) :]
        overfull = (spare.notna() & spare.ne("")).any(axis=1)
        if overfull.any():
            raise ValueError(
                f"Row {overfull.idxmax()} has more cells than the {len(rows[top])} of the header. "
                "Look for a stray separator, such as a decimal comma or a thousands mark in a "
                f"comma-separated file. {PASTED}."
            )
        kept.append(chunk[list(column.values())].copy())
        require_size(sum(map(len, kept)), len(names))
    return pd.concat(kept).set_axis(names, axis=1), rows[:first], decimal


def refuse_swallowed_rows(table: pd.DataFrame, separator: str) -> None:
    """A cell that starts with a quotation mark runs on to the next one, even rows further down."""
    for _, column in table.select_dtypes(exclude="number").items():
        for row, cell in zip(column.index, column.to_numpy(), strict=True):
            lines = cell.split("\n") if isinstance(cell, str) and "\n" in cell else ()
            if lines and any(count_values(line.split(separator)) > 1 for line in lines):
                raise ValueError(
                    f"Row {row} has a quotation mark that takes the next {len(lines) - 1} lines "
                    f"into one cell, {cell[:40]!r}. Close the quotation or delete the mark."
                )


def _opening(file: TextIO) -> str:
    opening = file.read(2**20).removeprefix("\ufeff")
    file.seek(0)
    return opening


def _first_rows(opening: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(opening), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # under the wrong separator, a wide row is one overlong cell
        rows.extend(islice(reader, 5 * HEADER_ROWS))
    return rows or [[]]
