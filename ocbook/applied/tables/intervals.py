"""The sampling interval that an instrument states above its samples."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from ocbook.applied.tables.cells import NUMBER, blank
from ocbook.applied.tables.header import Rows, loose

INTERVAL = r"(x_?|time)?increment|delta_?[xt]|(sampl(e|ing)|time)(interval|period|step)|dt|[tx]inc"
RATE = r"(sampl(e|ing)|scan)_?(rate|frequency).*|interval.*"  # these are of no sure unit
COUNTER = r"[xnik#]|(sample|point|scan|record|row|seq(uence)?|index|count)?s?_?(#|n[or]\.?|number)?"
START = r"start|x0|t0"


def stated_times(column: pd.Series, head: Rows) -> pd.Series:
    """Times by the interval in ``head``, for a column that only counts the samples or is empty."""
    interval = _stated(head, rf"({INTERVAL})([(\[]s[)\]])?")
    if not (setting := interval or _stated(head, rf"({INTERVAL})[(\[].*|{RATE}")):
        return column
    if blank(column).all():
        count = column.index.to_numpy() - column.index[0]
    else:
        count = pd.to_numeric(column, errors="coerce").to_numpy(float)
        counts = len(count) > 1 and not (count % 1).any() and np.median(np.diff(count)) == 1
        if not counts or not re.fullmatch(COUNTER, loose(column.name)):
            return column
    if not interval or not _number(interval[1]) > 0:
        name, value = setting
        raise ValueError(
            f"Column {column.name!r} holds no times, and the file gives {name!r} as {value!r}. "
            "In place of time=, give dt=, the time between rows."
        )
    start = _number((_stated(head, START) or ("", ""))[1])
    return pd.Series(np.nan_to_num(start) + _number(interval[1]) * count, column.index)


def _stated(head: Rows, pattern: str) -> tuple[str, str] | None:
    """A setting's name and its value, which follows a colon, or stands beside it or below it."""
    rows = [[str(cell) for cell in row] for row in head]
    for row, below in zip(rows, [*rows[1:], []], strict=False):
        for k, cell in enumerate(row):
            name, *inline = re.split("[:=]", cell, maxsplit=1)
            if re.fullmatch(pattern, loose(name).lstrip("#")):
                for value in (*inline, *row[k + 1 : k + 2], *below[k : k + 1]):
                    if re.match(r"\s*[-+.]?\d", value):
                        return name, value.strip()
    return None


def _number(text: str) -> float:
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else np.nan
