"""The times and values of one channel's reads, and the cycles that they belong to."""

from __future__ import annotations

import re
import warnings

import numpy as np
import pandas as pd

from ocbook.applied.tables import cells, clock
from ocbook.applied.tables.captions import SPAN
from ocbook.applied.tables.sampling import WORST_JITTER
from ocbook.core.base import Array, listed

OVERFLOW = re.compile(r"(?i)ovrflw|over(flow)?|#sat|>\s*[\d.,]+")
UNREAD = re.compile(r"(?i)\?+|missed|invalid|masked|\*.+\*|-+")


def read_times(
    column: pd.Series, decimal: str, time_format: str | None, unit: str
) -> tuple[Array, float, str]:
    """As ``clock.times``, but reads are in order, and a heading or cell may state its unit."""
    one_run = np.zeros(len(column), int)
    if not time_format and (seconds := _counted_on(column)).notna().all():
        return _converted(seconds, unit or "s", "s")
    if (seconds := _summed(column)).notna().all():
        units = {found[1] for cell in column for found in re.findall(SPAN, cell)}
        finest = min(units, key=clock.SECONDS.__getitem__)
        return _converted(seconds / clock.SECONDS[finest], unit or finest, finest)
    stated = re.search(
        r"(?<![a-z:])(ms|s|min|h|d)(?:ec(?:ond)?|ute|r|our|ay)?s?(?![a-z:])",
        str(column.name).lower(),
    )
    if not stated or ":" in column.iloc[0]:
        return clock.times(column, one_run, decimal, time_format, unit)
    values = clock.times(column, one_run, decimal, None, "")[0]
    return _converted(pd.Series(values), unit or stated[1], stated[1])


def _converted(times: pd.Series, unit: str, stated: str) -> tuple[Array, float, str]:
    scale = clock.SECONDS[stated] / clock.seconds_in(unit)
    return scale * times.to_numpy(), scale * clock.last_digit(times.to_numpy()), unit


def rough_times(column: pd.Series) -> pd.Series:
    """Times that are good enough to show a clock going back. Timestamps give none."""
    stated = pd.to_numeric(column.str.replace(",", "."), errors="coerce")
    seconds = _summed(column).fillna(_counted_on(column))
    return stated.fillna(seconds)


def _summed(column: pd.Series) -> pd.Series:
    """The seconds in cells such as '90s' or '1 h 30 min'."""

    def seconds(cell: str) -> float:
        if not re.fullmatch(f"({SPAN} ?)+", cell):
            return np.nan
        terms = re.findall(SPAN, cell.replace(",", "."))
        return sum(float(number) * clock.SECONDS[unit] for number, unit in terms)

    return column.map(seconds).astype(float)


def _counted_on(column: pd.Series) -> pd.Series:
    """The seconds in h:mm:ss. A spreadsheet shows the second day as 1900-01-01, or from 0:00:00."""
    days = column.str.replace(r"^1899-12-3. |^1900-01-", "", regex=True)
    seconds = days.map(lambda cell: clock.seconds_of(cell)[0]).astype(float)
    steps = seconds.diff()
    usual = steps[steps > 0].median()
    return seconds + 86400 * ((steps < 0) & steps.between(-86400, 2 * usual - 86400)).cumsum()


def read_values(title: str, readings: pd.DataFrame, decimal: str) -> pd.DataFrame:
    """The numbers of the wells that have any. An instrument's marks become NaN."""
    if readings.columns.has_duplicates:
        twice = readings.columns[readings.columns.duplicated()][0]
        raise ValueError(f"Well {twice} comes twice. Give each channel a block of its own.")
    words = pd.unique(readings.to_numpy().ravel())
    over = readings.isin([*filter(OVERFLOW.fullmatch, words)])
    if over.any(axis=None):
        warnings.warn(
            f"{over.to_numpy().sum():,} readings of {title!r} overflowed, in wells "
            f"{listed(tuple(over.columns[over.any()]))}, and count as not measured. They are the "
            "highest, so a model cannot be trusted at that level.",
            stacklevel=4,
        )
    readings = readings.mask(over | readings.isin([*filter(UNREAD.fullmatch, words)]), "")
    values = {well: cells.numbers(column, decimal) for well, column in readings.items()}
    if (table := pd.DataFrame(values).dropna(axis=1, how="all")).empty:
        raise ValueError("No well has a reading. Leave this channel out.")
    return table


def cycles(time: Array, reference: Array) -> Array:
    """The read of the ``reference`` channel in whose cycle each of these reads was made."""
    interval = np.median(np.diff(reference))
    lag = time[0] - reference[0]
    # Within the first interval, even a late read belongs to the first cycle.
    lag = lag if abs(lag) < interval else time[0] - reference[np.abs(reference - time[0]).argmin()]
    nearest = np.searchsorted((reference[1:] + reference[:-1]) / 2, time - lag)
    apart = np.abs(reference[nearest] + lag - time) > WORST_JITTER * interval
    if abs(lag) >= interval or apart.any() or (np.diff(nearest) <= 0).any():
        raise ValueError(
            "Its times do not follow the cycles of the channel with the most reads. Name only "
            "channels of one kinetic loop, with their reads in order."
        )
    return nearest
