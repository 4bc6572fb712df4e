"""The named columns of a text file, a workbook or a DataFrame, indexed by row number."""

from __future__ import annotations

import codecs
import csv
import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import TextIO

import pandas as pd

from ocbook.tables.cells import MISSING, blank, decimal_mark
from ocbook.tables.header import (
    HEADER_ROWS,
    PASTED,
    UNITS_ROWS,
    count_values,
    find_header,
    first_sample,
    locate,
)
from ocbook.tables.workbooks import SUFFIXES, named_columns, require_bytes, worksheets

MOST_BYTES = 10**9
MOST_ROWS = 5_000_000
MOST_VALUES = 50_000_000


def read_columns(
    source: str | os.PathLike[str] | pd.DataFrame,
    names: Sequence[str],
    texts: list[str],
    conditions: list[str],
    decimal: str | None,
    sheet: str | None,
    encoding: str,
) -> tuple[pd.DataFrame, str]:
    """The columns without their empty rows, and the decimal mark of numbers still in text.

    Any time comes first in ``names``. The columns ``texts`` are not taken for numbers, so that
    runs called 01, 1 and NA remain three runs. The ``conditions`` stay text, but may hold numbers.
    """
    point_is_usual = True
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, names)
    elif not isinstance(source, str | os.PathLike):
        raise TypeError(f"source is a {type(source).__name__}. Give a file's path or a DataFrame.")
    elif (path := Path(source).expanduser()).suffix.lower() in SUFFIXES:
        with worksheets(path, sheet, MOST_BYTES) as pages:
            most = min(MOST_ROWS, MOST_VALUES // len(names)) + 1
            table = named_columns(pages, names, [c for c in conditions if c not in texts], most)
        require_size(len(table), len(names))
    else:
        with opened(path, encoding, MOST_BYTES) as file:
            table, decimal, point_is_usual = _from_text(file, names, texts + conditions, decimal)
    empty = table
    for name in names:
        empty = empty[blank(empty[name])]
    table = table.drop(empty.index)
    if table.empty:
        raise ValueError("The table has column names but no samples. Give one row per sample.")
    return table, decimal or decimal_mark(table.drop(columns=texts), point_is_usual) or "."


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
        raise ValueError(
            f"{path.name!r} is not {encoding} text. Save it as CSV UTF-8 or xlsx, or give its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    except pd.errors.ParserError as error:
        reason = str(error).rpartition("error: ")[2].strip()
        raise ValueError(
            f"{path.name!r} is not a regular table: {reason}. Look there for a stray separator "
            f"or quotation mark. {PASTED}."
        ) from None


def _from_text(
    file: TextIO, names: Sequence[str], texts: list[str], decimal: str | None
) -> tuple[pd.DataFrame, str | None, bool]:
    """The columns, their decimal mark if the first rows show it, and whether a point is usual."""
    opening = file.read(2**20).removeprefix("\ufeff")
    heads = {separator: _head(opening, separator, names) for separator in ",;\t"}
    separator = max(heads, key=lambda separator: heads[separator][0])
    _, top, rows = heads[separator]
    column = dict(zip(names, locate(rows[top], names), strict=True))
    first = first_sample(rows, top, list(column.values()))
    head = pd.DataFrame(zip_longest(*rows[top:], fillvalue=""), dtype=object).T
    head.index += top + 1
    refuse_swallowed_rows(head.loc[:first], separator)
    numeric = {position: name for name, position in column.items() if name not in texts}
    sample = head.loc[first + 1 :, list(numeric)].rename(columns=numeric)
    decimal = decimal or decimal_mark(sample, separator != ";")
    file.seek(0)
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
    return pd.concat(kept).set_axis(names, axis=1), decimal, separator != ";"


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


def _head(
    opening: str, separator: str, names: Sequence[str]
) -> tuple[tuple[int, int], int, list[list[str]]]:
    """How well this separator yields the names, the header's place, and the first rows."""
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(opening), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # under the wrong separator, a wide row is one overlong cell
        rows.extend(islice(reader, 5 * HEADER_ROWS))
    top, matches = find_header(rows, names)
    rows = rows or [[]]
    return (matches, len(rows[top])), top, rows
