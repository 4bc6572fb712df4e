"""A column's cells as numbers. An error names the row."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ocbook.applied.tables.header import PASTED, loose
from ocbook.core.base import Array, listed

MISSING = ("", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None")
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand to some, one to others
HUNDREDS = r"[+-]?[1-9]\d\d$"
OTHER_MARK = {".": ",", ",": "."}


def as_text(column: pd.Series) -> pd.Series:
    """Every cell as text, without the spaces around it."""
    return pd.Series([str(cell).strip() for cell in column.to_numpy()], column.index, object)


def blank(column: pd.Series, words: tuple[str, ...] = MISSING) -> pd.Series:
    """Which cells hold no value."""
    if column.dtype.kind != "O":
        return column.isna()
    return column.isna() | column.isin([c for c in column.unique() if str(c).strip() in words])


def decimal_mark(table: pd.DataFrame, point_is_usual: bool) -> str | None:
    """The mark that the numbers written as text prove, if any. A doubtful mark is refused."""
    written = [
        (name, row, cell.strip())
        for name, column in table.select_dtypes(exclude="number").items()
        for row, cell in islice(filter(_is_marked, column.items()), 1000)
    ]
    proofs = Counter("".join(text for *_, text in written if not GROUPED.fullmatch(text)))
    if proofs["."] or proofs[","]:
        return "," if proofs[","] > proofs["."] else "."
    for name, row, text in {cell[0]: cell for cell in reversed(written)}.values():
        mark = text[-4]
        # 990 next to 1.120 is how a count looks, whatever is usual.
        if mark == "," or not point_is_usual or as_text(table[name]).str.match(HUNDREDS).any():
            raise ValueError(
                f"Row {row} of column {name!r} holds {text!r}, where {mark!r} could mark "
                f"decimals or thousands. If decimals, give decimal={mark!r}; if thousands, save "
                "the numbers without them."
            )
    return None


def _is_marked(item: tuple[object, object]) -> bool:
    cell = item[1]
    return isinstance(cell, str) and bool(
        re.search("[.,]", cell) and NUMBER.fullmatch(cell.strip())
    )


def numbers(column: pd.Series, decimal: str) -> Array:
    """Finite floats, with NaN for a blank."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        values = np.array([_number(cell, decimal) for cell in column.astype(object)])
    unread = column[~np.isfinite(values)]
    wrong = ~blank(unread)
    first = str(unread[wrong].iloc[0]).strip() if wrong.any() else ""
    remedy = "Correct the cell, or empty it if there was no reading. Delete rows of totals"
    if re.fullmatch(r"[-+\d]*[\s.,'’][\d\s.,'’]*\d", first):
        remedy = (
            f"The decimal mark was taken to be {decimal!r}. Save without thousands separators, "
            f"or if it is the other mark, give decimal={OTHER_MARK[decimal]!r}"
        )
    refuse(unread, wrong, "is not a finite number", remedy)
    return values


def _number(cell: object, decimal: str) -> float:
    if isinstance(cell, int | float | np.bool_):
        return float(cell)
    text = str(cell).strip().replace("−", "-")
    if not NUMBER.fullmatch(text) or (isinstance(cell, str) and OTHER_MARK[decimal] in text):
        return np.nan
    return float(text.replace(",", "."))


def with_empty_rows(table: pd.DataFrame, trajectory: list[str]) -> pd.DataFrame:
    """Where only the row tells the time, closing a gap would make every later sample early.

    Empty rows above one that names its run only set it off.
    """
    rows = pd.RangeIndex(table.index[0], table.index[-1] + 1)
    empty = rows.difference(table.index)
    for name in trajectory:
        empty = empty[blank(table[name], ("",)).to_numpy()[table.index.searchsorted(empty)]]
    if len(empty):
        warnings.warn(
            f"Rows {listed(tuple(map(str, empty)))} are empty. With no column of times, each "
            "counts as a sample that was not measured. Delete any that is not one.",
            stacklevel=4,
        )
    return table.reindex(table.index.union(empty))


def require_filled(column: pd.Series, empty: pd.Series, remedy: str) -> None:
    """Refuse a column that has any ``empty`` cell."""
    if empty.any():
        raise ValueError(f"Row {empty.idxmax()} has no value in column {column.name!r}. {remedy}.")


def refuse(column: pd.Series, wrong: ArrayLike, fault: str, remedy: str) -> None:
    """Refuse a column that has any ``wrong`` cell, quoting the first."""
    cells = column[np.asarray(wrong, dtype=bool)]
    if len(cells):
        if loose(cells.iloc[0]) == loose(column.name):
            fault = "starts a second header"
            remedy = PASTED
        more = f" ({len(cells):,} such cells)" if len(cells) > 1 else ""
        raise ValueError(
            f"Row {cells.index[0]} of column {column.name!r} holds {str(cells.iloc[0])[:60]!r}, "
            f"which {fault}{more}. {remedy}."
        )
