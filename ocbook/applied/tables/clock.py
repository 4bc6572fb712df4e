"""A column of times, written as numbers, as h:mm:ss or as timestamps."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ocbook.applied.tables.cells import as_text, blank, numbers, refuse, require_filled
from ocbook.core.base import Array

SECONDS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
DAYS = r"(?:(-?\d+) ?d(?:ays?)?,? ?\+?|(\d{1,3})[-.: ])"  # '2 days, ', '2d ', '2.' and so on
DURATION = re.compile(rf"{DAYS}?(-?\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
DECADES = 10.0 ** np.arange(6, -13, -1)
TWO_FIELDS = re.compile(r"(\d+):([0-5]\d(?:[.,]\d+)?)")
# Formats whose first field may overflow, and the seconds in the last field of a cell like 10:30.
LAST_FIELD: dict[str, int | None] = {"%M:%S": 1, "%M:%S.%f": 1, "%H:%M": 60}
LAST_FIELD |= {f"{days}%H:%M:%S": None for days in ("", "%d.", "%d:", "%d-", "%d ")}
DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?"  # 20240131, or with a time of day
TIMESTAMP = r"\d:\d|\d\d[-/. ]\w+[-/., ]+\d|\w[-/. ]\d+[-/., ]+\d\d"
NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
MONTH = re.compile(rf"(?i)\d{{4}}[-/M ](\d\d?|{NAME})|\d\d?[-/]\d{{4}}|{NAME}[-/ ]\d\d(\d\d)?")
# A format with no year starts again from time to time. Its largest field says when.
CYCLES = {
    "%[mbBj]": (365 * 86400, "the new year"),
    "%d": (32 * 86400, "the end of a month"),
    "%[HIX]": (86400, "midnight"),
    "%M": (3600, "the hour"),
}


def times(
    column: pd.Series, run: Array, decimal: str, time_format: str | None, unit: str
) -> tuple[Array, float, str]:
    """Times, the step of their last digit, and their unit. The first cell sets the kind."""
    remedy = "Give every sample a time, and delete rows of totals or notes"
    require_filled(column, blank(column), remedy)
    first = str(column.iloc[0]).strip()
    if not time_format:
        _refuse_months(column)
    if column.dtype.kind == "m":
        elapsed = column.dt.total_seconds()
    elif column.dtype.kind == "M":
        elapsed = _since_earliest(column, column, run)
    elif time_format in LAST_FIELD:
        elapsed = durations(column, LAST_FIELD[time_format])
        _refuse_restart(column, elapsed, run, time_format)
        elapsed -= elapsed.min()
    elif time_format:
        elapsed = _timestamps(_padded(column, time_format), run, [time_format])
        _refuse_restart(column, elapsed, run, time_format)
    elif (start := DURATION.fullmatch(first)) and first.count(":") == 2:
        elapsed = durations(column)
        _refuse_restart(column, elapsed, run, "%d" if start[2] else "%H")
    elif TWO_FIELDS.fullmatch(first):
        elapsed = durations(column)
    elif re.fullmatch(DIGITS, first):
        elapsed = _timestamps(column, run, ["%Y%m%d%H%M%S"[: len(first) - 2]])
    elif re.search(TIMESTAMP, first):
        elapsed = _timestamps(column, run, _formats(column))
    else:
        values = numbers(column, decimal)
        return values, last_digit(values), unit
    unit = unit or "s"
    values = elapsed.to_numpy()
    scale = seconds_in(unit)
    return values / scale, last_digit(values, [60, 1, 0.1, 0.01, 0.001]) / scale, unit


def seconds_in(unit: str) -> float:
    """The length of a unit that clock times can be converted to."""
    if unit not in SECONDS:
        raise ValueError(
            f"time_unit is {unit!r}, but clock times can be given only in {', '.join(SECONDS)}."
        )
    return SECONDS[unit]


def last_digit(values: Array, steps: Iterable[float] = DECADES) -> float:
    """The first of ``steps`` that divides the latest times, which have the fewest decimals."""
    latest = np.unique(values)[-20:]
    least = np.diff(latest).min(initial=np.inf)
    steps = (step for step in steps if step < 1.01 * least)
    whole = (step for step in steps if np.abs((latest / step + 0.5) % 1 - 0.5).max() < 1e-3)
    return next(whole, 0.0)


def durations(column: pd.Series, last_field: int | None = None) -> pd.Series:
    """Seconds. Where a cell has only two fields, the second counts ``last_field`` seconds."""
    codes, cells = pd.factorize(as_text(column))
    long, short = np.array([seconds_of(cell) for cell in cells])[codes].T
    unread = np.isnan(long) & np.isnan(short)
    refuse(column, unread, "is not h:mm:ss or the like, as the first time is", "Correct the cell")
    # Two fields are minutes and seconds if they are too large for a time of day, and three
    # fields take over in the second hour.
    if last_field is None and not (
        (short >= 24 * 60).any() and 3600 <= np.fmin.reduce(long) < 7200
    ):
        remedy = "Write h:mm:ss, or give time_format='%H:%M' or time_format='%M:%S'"
        refuse(column, np.isnan(long), "could be hours and minutes, or minutes and seconds", remedy)
    return pd.Series(np.where(np.isnan(long), short * (last_field or 1), long), column.index)


def seconds_of(cell: str) -> tuple[float, float]:
    """The cell read as h:mm:ss after any days, and read as m:ss. What does not fit is NaN."""
    if fields := DURATION.fullmatch(cell):
        days, bare_days, hours, minutes, seconds = fields.groups()
        within = 3600 * abs(int(hours)) + 60 * int(minutes) + float(seconds.replace(",", "."))
        return 86400 * int(days or bare_days or 0) + (-within if "-" in hours else within), np.nan
    fields = TWO_FIELDS.fullmatch(cell)
    return np.nan, 60 * int(fields[1]) + float(fields[2].replace(",", ".")) if fields else np.nan


def _padded(column: pd.Series, form: str) -> pd.Series:
    """Times that are all digits, with the leading zeros that a number loses: 93000 is 09:30:00."""
    if not re.fullmatch("(%[YymdjHMS])+", form):
        return column
    width = len(pd.Timestamp("2000").strftime(form))
    return as_text(column).str.removesuffix(".0").str.zfill(width).rename(column.name)


def _refuse_restart(column: pd.Series, elapsed: pd.Series, run: Array, form: str) -> None:
    """Sorting by a clock that has started again would put the end of a run before its start."""
    cycles = [cycle for field, cycle in CYCLES.items() if re.search(field, form)]
    if re.search("%[YyGcx]", form) or not cycles:
        return
    period, moment = cycles[0]
    steps = (elapsed / period).groupby(run).diff()
    # On a clock's face, rows in order creep on, or go once round. Shuffled rows seldom do either.
    onward = (steps % 1).groupby(run)
    stride = onward.max()
    once_round = (onward.sum() < 1) & ((stride < 1 / 2) | (onward.count() > 2))
    restarts = ((stride < 1 / 6) | once_round)[(steps < 0).groupby(run).any()]
    if elapsed.max() < period and restarts.mean() >= 1 / 2:
        refuse(
            column,
            (steps < 0) & np.isin(run, restarts.index[restarts]),
            f"looks like a clock that has passed {moment}",
            "Write the whole date, or h:mm:ss with the hours counted on past 24. If a new run "
            "starts here, name the column of runs; if the rows are out of order, sort them",
        )


def _formats(column: pd.Series) -> list[str]:
    """The ways to read timestamps that are written like the first that has a time of day."""
    opening = as_text(column.head(10))
    first = opening.iloc[opening.str.contains(":").argmax()]
    if re.match(r"\d{4}[-/.]?\d\d?[-/.]?\d\d?(?![\d:])", first) and not first.endswith("M"):
        return ["ISO8601"]
    first = re.sub(r"\d+(:\S+ ?)[AP]M$", r"11\1AM", first)  # pandas guesses only from mornings
    with warnings.catch_warnings(action="ignore"):  # pandas remarks when only one order fits
        guesses = {guess_datetime_format(first, dayfirst=order) for order in (True, False)}
    formats = sorted(guess for guess in guesses if guess and not re.match(r"%Y.%d", guess))
    refuse(
        column.head(1),
        [not formats],
        "can be read as a time in more than one way",
        "Write h:mm:ss or 2024-01-31 14:00, or say how to read it, as in time_format='%H:%M', "
        "'%M:%S' or '%d/%m/%y %H:%M'",
    )
    return formats


def _timestamps(column: pd.Series, run: Array, formats: list[str]) -> pd.Series:
    """Seconds since the earliest stamp. All the formats that fit must agree on it."""
    text = as_text(column)
    sample = text.iloc[:: len(text) // 1000 + 1]  # a format that does not fit is slow to fail
    formats = [form for form in formats if _parsed(sample, form).notna().all()] or formats
    read = {form: _parsed(text, form) for form in formats}
    best = max(formats, key=lambda form: read[form].count())
    refuse(
        column,
        read[best].isna(),
        f"is not a timestamp in the format {best!r}",
        "Correct the cell or the format",
    )
    elapsed = read[best] - read[best].min()
    for form, stamps in read.items():
        if stamps.notna().all() and not elapsed.equals(stamps - stamps.min()):
            refuse(
                column,
                stamps != read[best],
                "could have the day or the month first",
                f"Give time_format={best!r} or time_format={form!r}",
            )
    return _since_earliest(column, read[best], run)


def _since_earliest(column: pd.Series, stamps: pd.Series, run: Array) -> pd.Series:
    """Seconds. Local times that repeat an hour of the night are refused."""
    elapsed = (stamps - stamps.min()).dt.total_seconds()
    steps = elapsed.groupby(run).diff()
    if (back := steps <= 0).any():
        usual = steps.median()
        repeats = ((steps[back] + 3600 - usual).abs() < usual / 2) & (stamps[back].dt.hour < 4)
        refuse(
            column[back],
            repeats & repeats.all(),
            "repeats an hour, as a local clock does when daylight saving time ends",
            "Write the times in UTC or with their offsets, such as +01:00. If no sample is "
            "missing, you can give dt= in place of time=",
        )
    return elapsed


def _refuse_months(column: pd.Series) -> None:
    """As numbers, 202312 and 202401 would lie 89 months apart."""
    opening = as_text(column.head(1000))
    in_digits = opening.str.fullmatch(r"(19|20)\d\d(\.?(0[1-9]|1[0-2])|\.1)").all()
    in_digits &= opening.str[:4].nunique() > 1 and opening.str.endswith("12").any()
    refuse(
        column.head(1),
        [in_digits or bool(MONTH.fullmatch(opening.iloc[0]))],
        "is a year and a month",
        "To count in months, give dt=1 in place of time=, with a row for each month in order. "
        "To count in days, give a format such as time_format='%Y-%m', and time_unit='d'",
    )


def _parsed(text: pd.Series, form: str) -> pd.Series:
    stamps = pd.to_datetime(text, format=form, utc=True, errors="coerce")
    unread = text[stamps.isna()]
    bare = unread[~unread.str.contains(r":|^\d+$")]  # as spreadsheets write midnight
    date = re.split(r"[ ,T]*%[HI]", form)[0] or form
    return stamps.fillna(pd.to_datetime(bare, format=date, utc=True, errors="coerce"))
