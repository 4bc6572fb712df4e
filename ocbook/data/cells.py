"""What a column's cells mean: numbers, times or run names. An error names the row."""

from __future__ import annotations

import re
import warnings
from typing import NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import is_complex_dtype, is_numeric_dtype, is_timedelta64_dtype
from pandas.tseries.api import guess_datetime_format

from ocbook._base import Array

MISSING = ("", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None")
SECONDS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
NUMBER = r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is a thousand to some and one to others
DURATION = r"(-?\d+ days?,? \+?|-)?\d+:[0-5]\d:[0-5]\d([.,]\d+)?"


def blank(column: pd.Series, words: tuple[str, ...] = MISSING) -> pd.Series:
    """Which cells hold no value."""
    if column.dtype.kind != "O":
        return column.isna()
    return column.isna() | _text(column).isin(words)


def decimal_mark(table: pd.DataFrame, usual: str) -> str:
    """The mark that the numbers written as text use: ``usual``, unless they prove otherwise."""
    cells = pd.Series(
        {
            (row, name): cell.strip()
            for name, column in table.head(1000).items()
            for row, cell in column.items()
            if isinstance(cell, str) and re.fullmatch(NUMBER, cell.strip())
        },
        dtype=object,
    )
    other = "." if usual == "," else ","
    with_other = cells[cells.str.contains(other, regex=False)]
    proofs = cells[~cells.str.fullmatch(GROUPED).astype(bool)]
    for_usual, for_other = (proofs.str.contains(m, regex=False).sum() for m in (usual, other))
    if for_usual or for_other or with_other.empty:
        return other if for_other > for_usual else usual
    row, name = with_other.index[0]
    raise ValueError(
        f"Row {row} of column {name!r} holds {with_other.iloc[0]!r}, where {other!r} could mark "
        f"decimals or thousands. If decimals, give decimal={other!r}; if thousands, save the "
        "numbers without them."
    )


def numbers(column: pd.Series, decimal: str) -> Array:
    """Finite floats, with NaN for a blank."""
    if is_numeric_dtype(column) and not is_complex_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        wrong = np.isinf(values)
    else:
        cells = column.astype(object).map(lambda cell: _with_point(cell, decimal)).astype(object)
        readable = pd.to_numeric(cells, errors="coerce").notna()
        # to_numeric can be out in the last digit, so it only says which cells are numbers.
        values = cells.where(readable).to_numpy(dtype=float, na_value=np.nan)
        wrong = ~np.isfinite(values)
        wrong[wrong] = ~blank(column[wrong])
    if wrong.any():
        marked = re.fullmatch(r"[-+\d\s]*[.,][\d\s.,]*\d", str(column[wrong].iloc[0]).strip())
        _refuse(
            column,
            wrong,
            "is not a finite number",
            f"The decimal mark was taken to be {decimal!r}. Save without thousands separators, "
            "or name the other mark with the decimal option"
            if marked
            else "Correct the cell, or empty it if there was no reading. Delete rows of units "
            "or totals",
        )
    return values


def _with_point(cell: object, decimal: str) -> object:
    if isinstance(cell, int | float | np.bool_):
        return float(cell)
    text = str(cell).strip().replace("−", "-")
    if decimal == "," and isinstance(cell, str):
        return None if "." in text else text.replace(",", ".")
    return text


def run_labels(column: pd.Series) -> tuple[Array, list[str]]:
    """Each row's run number, and the runs' names in natural order: A2 comes before A10."""
    _require_filled(column, blank(column, ("",)), "the name of its run")
    codes, cells = pd.factorize(column)
    spelt = [str(int(c) if isinstance(c, float) and c.is_integer() else c).strip() for c in cells]
    names = sorted(set(spelt), key=lambda name: (re.sub(r"\d+", _padded, name), name))
    return pd.Index(names).get_indexer(spelt)[codes], names


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)


def times(
    column: pd.Series, run: Array, decimal: str, time_format: str | None, unit: str
) -> tuple[Array, str]:
    """Times and their unit. Timestamps count from the earliest; the first cell sets the kind."""
    _require_filled(column, blank(column), "a time")
    first = str(column.iloc[0]).strip()
    if is_timedelta64_dtype(column):
        elapsed = column
    elif column.dtype.kind == "M":
        elapsed = column - column.min()
    elif time_format:
        elapsed = _timestamps(column, [time_format])
    elif re.fullmatch(DURATION, first):
        elapsed = _durations(column, run)
    elif re.search(r"\d:\d|\d\d[-/. ]\w+[-/., ]+\d|\w[-/. ]\d+[-/., ]+\d\d", first):
        elapsed = _timestamps(column, _formats(column))
    else:
        return numbers(column, decimal), unit
    if unit and unit not in SECONDS:
        raise ValueError(
            f"time_unit is {unit!r}, but clock times can be given only in {', '.join(SECONDS)}."
        )
    return elapsed.dt.total_seconds().to_numpy() / SECONDS[unit or "s"], unit or "s"


def _durations(column: pd.Series, run: Array) -> pd.Series:
    text = _text(column)
    wrong = ~text.str.fullmatch(DURATION)
    if not wrong.any():
        text = text.str.replace(", ", " ").str.replace(",", ".")
        elapsed = pd.to_timedelta(text, errors="coerce")
        wrong = elapsed.isna()
    if wrong.any():
        _refuse(column, wrong, "is not h:mm:ss like the first time", "Correct the cell")
    hours = elapsed.dt.total_seconds() / 3600
    steps = hours.groupby(run).diff()
    # Shuffled rows step back by any amount; a clock steps back only at midnight.
    if hours.max() < 24 and steps.max() < 4 and (steps < 0).any() and steps[steps < 0].max() < -20:
        _refuse(
            column,
            steps < 0,
            "looks like a clock that has passed midnight",
            "Add the date, or count the hours on past 24",
        )
    return elapsed


def _formats(column: pd.Series) -> list[str]:
    """The ways to read timestamps that are written like the first that has a time of day."""
    opening = _text(column.head(10))
    first = opening.iloc[opening.str.contains(":").argmax()]
    if re.match(r"\d{4}[-/.]?\d\d?[-/.]?\d\d?(?![\d:])", first) and not first.endswith("M"):
        return ["ISO8601"]
    first = re.sub(r"\d+(:\S+ ?)[AP]M$", r"11\1AM", first)  # pandas guesses only from mornings
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pandas remarks when only one order is possible
        guesses = {guess_datetime_format(first, dayfirst=order) for order in (True, False)}
    formats = sorted(guess for guess in guesses if guess and not re.match(r"%Y.%d", guess))
    if not formats:
        _refuse(
            column,
            column.index == column.index[0],
            "can be read as a time in more than one way",
            "Write h:mm:ss or 2024-01-31 14:00, or give a time_format such as '%H:%M', '%M:%S' "
            "or '%d/%m/%y %H:%M'",
        )
    return formats


def _parsed(text: pd.Series, form: str) -> pd.Series:
    stamps = pd.to_datetime(text, format=form, utc=True, errors="coerce")
    unread = text[stamps.isna()]
    bare = unread[~unread.str.contains(":", regex=False)]  # as spreadsheets write midnight
    date = re.split(r"[ ,T]*%[HI]", form)[0] or form
    return stamps.fillna(pd.to_datetime(bare, format=date, utc=True, errors="coerce"))


def _timestamps(column: pd.Series, formats: list[str]) -> pd.Series:
    text = _text(column)
    sample = text.iloc[:: len(text) // 1000 + 1]
    formats = [form for form in formats if _parsed(sample, form).notna().all()] or formats
    read = {form: _parsed(text, form) for form in formats}
    whole = {form: stamps - stamps.min() for form, stamps in read.items() if stamps.notna().all()}
    if not whole:
        best = max(formats, key=lambda form: read[form].count())
        _refuse(
            column,
            read[best].isna(),
            f"is not a timestamp in the format {best!r}",
            "Correct the cell, or give the right time_format",
        )
    elapsed, *others = whole.values()
    if others and not elapsed.equals(others[0]):
        _refuse(
            column,
            read[formats[0]] != read[formats[1]],
            "could have the day or the month first",
            f"Give time_format={formats[0]!r} or time_format={formats[1]!r}",
        )
    return elapsed


def _text(column: pd.Series) -> pd.Series:
    return pd.Series([str(cell).strip() for cell in column.to_numpy()], column.index, object)


def _require_filled(column: pd.Series, empty: pd.Series, what: str) -> None:
    if empty.any():
        raise ValueError(
            f"Row {empty.idxmax()} has no value in column {column.name!r}. Every sample needs "
            f"{what}. Fill the cell in, or delete the row if it holds units, totals or a note."
        )


def _refuse(column: pd.Series, wrong: Array | pd.Series, fault: str, remedy: str) -> NoReturn:
    cells = column[np.asarray(wrong, dtype=bool)]
    more = f" ({len(cells):,} such cells)" if len(cells) > 1 else ""
    raise ValueError(
        f"Row {cells.index[0]} of column {column.name!r} holds {str(cells.iloc[0])[:60]!r}, "
        f"which {fault}{more}. {remedy}."
    )
