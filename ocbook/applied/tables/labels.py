"""The names of runs and their conditions, as people type them."""

from __future__ import annotations

import re
import unicodedata
import warnings
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from ocbook.applied.tables.cells import NUMBER, blank, numbers, refuse, require_filled
from ocbook.applied.tables.header import loose
from ocbook.core.base import Array, listed
from ocbook.core.data.conditions import AMOUNT, in_unit

# What tells an amount from a name such as 168A: a space, a leading 0, or an unmistakable unit.
SURE = re.compile(r"\d\s|^0[.,]|\d([pnuµμmk][MgLl]|rpm|min)\b|[%°×/]")
NO_CELLS = re.compile(
    r"(?i)(.*[ _-])?(blanks?|blk)[ _-]*\d*|blank[ _-].*|empty[ _-]*wells?|no[ _-]*cells?"
    r"|only[ _-]*medi(um|a)|medi(um|a)[ _-]*(only|alone)"
)


def carried_down(column: pd.Series) -> pd.Series:
    """Each value repeated in the empty cells below it, which is what merged cells mean.

    Under a value that is anywhere followed by another, an empty cell is an omission, and stays.
    """
    empty = blank(column, ("",)).to_numpy()
    rows = np.arange(len(column))
    above = np.maximum.accumulate(np.where(empty, 0, rows))
    followed = column.iloc[:-1][~empty[:-1] & ~empty[1:]]
    omitted = column.iloc[above].isin(followed)
    return column.iloc[np.where(omitted, rows, above)].set_axis(column.index)


def run_names(written: pd.Series) -> pd.Series:
    """The name of each row's run."""
    names = carried_down(written)
    remedy = "Name each run in every row or in its first only, and delete rows of totals or notes"
    require_filled(names, blank(names, ("",)), remedy)
    return names


def refuse_unnamed_runs(written: pd.Series, time: Array) -> None:
    """A name holds for the empty cells below it only while the clock keeps its direction."""
    steps = np.diff(time)
    unnamed = blank(written, ("",)).iloc[1:]
    if unnamed.any():
        turns = unnamed & (steps * np.median(steps[unnamed]) <= 0)
        require_filled(
            written, turns, "Its time does not follow on from the run above. Name its run"
        )


def marked_blank(column: pd.Series, also: tuple[str, ...] = ()) -> pd.Series:
    """The cells that say there is nothing to model, as "blank" does or one of these words."""
    words = {cell: _label(cell) for cell in column.dropna().unique()}
    marks = {
        c: word for c, word in words.items() if NO_CELLS.fullmatch(word) or loose(word) in also
    }
    return column[column.isin(marks)].astype(object).map(marks)


def report_blanks(source: str, noun: str, marks: dict[str, str], none_left: bool) -> None:
    """Say which runs or wells are left out, and for which words."""
    words = listed(tuple(map(repr, dict.fromkeys(marks.values()))))
    fault = f"The {source} marks {noun}s {listed(tuple(marks))} as {words}"
    remedy = "To fit them, give them another label."
    if none_left:
        raise ValueError(f"{fault}, which leaves no {noun}. {remedy}")
    if marks:
        warnings.warn(f"{fault}, so they are left out, not subtracted. {remedy}", stacklevel=4)


def blank_runs(named: pd.Series, labels: pd.DataFrame) -> tuple[pd.Series, dict[str, str]]:
    """Which rows belong to a run that any of its ``labels`` marks as blank, and each one's word."""
    marks = [marked_blank(column) for _, column in labels.items()]
    words = {
        name: word for each in marks for name, word in zip(named[each.index], each, strict=True)
    }
    return named.isin(words), {repr(_label(name)): word for name, word in words.items()}


def numbered_runs(column: pd.Series) -> tuple[Array, list[str]]:
    """Each row's run number, and the runs' names in natural order: A2 comes before A10."""
    codes, cells = pd.factorize(column)
    spelt = [*map(_label, cells)]
    names = sorted(set(spelt), key=lambda name: (re.sub(r"\d+", _padded, name), name))
    return pd.Index(names).get_indexer(spelt)[codes], names


def _label(cell: object) -> str:
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return unicodedata.normalize("NFC", text).strip()  # é may be stored as one character or two


def numbers_or_labels(column: pd.Series, decimal: str) -> pd.Series:
    """A condition's cells, less the blank ones. Among labels, NA and None are labels too."""
    written = column[~blank(column)]
    if all(NUMBER.fullmatch(_label(cell)) for cell in written.unique()):
        return pd.Series(numbers(written, decimal), written.index)
    return column[~blank(column, ("",))].astype(object).map(_label)


def with_unit(name: str, values: list[Any]) -> tuple[str, list[Any]]:
    """Amounts as numbers of their commonest unit, which joins the name. Labels are unchanged."""
    if not any(isinstance(value, str) for value in values):
        return name, values
    amounts = [match for value in values if (match := AMOUNT.fullmatch(str(value)))]
    units = [match[2] for match in amounts if match[2]]
    unit = mode(units) if any(match[2] and SURE.search(match[0]) for match in amounts) else ""
    if amounts and (found := in_unit(values, unit)):
        return f"{name.removesuffix(f' ({unit})')} ({unit})" if unit else name, list(found)
    words = [word for word in dict.fromkeys(map(str, values)) if not in_unit([word], unit)]
    spelt = {loose(word): word for word in words}
    if 0 < len(words) <= len({match[0] for match in amounts if unit or not match[2]}):
        kind = f"amounts in {unit}" if unit else "numbers"
        warnings.warn(
            f"Condition {name!r} has {kind}, but also {listed(tuple(map(repr, words)))}, so all "
            f"are taken as labels, in no order. If it is a quantity, write only {kind}, with no "
            "thousands separator.",
            stacklevel=4,
        )
    elif twins := [word for word in words if spelt[loose(word)] != word]:
        warnings.warn(
            f"Condition {name!r} has both {twins[0]!r} and {spelt[loose(twins[0])]!r}, "
            "which count as different labels. If they are one, spell them alike.",
            stacklevel=4,
        )
    return name, values


def per_run(column: pd.Series, run: Array, names: list[str], decimal: str) -> list[float | str]:
    """Each run's one value of a condition, which need not be repeated in every row."""
    values = numbers_or_labels(column, decimal).reindex(column.index)
    runs = values.groupby(run)
    if (lacking := runs.count() == 0).any():
        raise ValueError(
            f"Run {names[lacking.idxmax()]!r} has no value in column {column.name!r}. Give every "
            "run its own number or label, such as 0 for no dose. An empty cell could mean none, or "
            "the same as in the run above. Delete rows of totals."
        )
    remedy = "Give what changes as an input, or as trajectory a column that tells the runs apart"
    first = runs.transform("first")
    if (changed := values.notna() & (values != first)).any():
        earlier = str(first[changed].iloc[0])[:60]
        refuse(column, changed, f"differs from {earlier!r} earlier in its run", remedy)
    return runs.first().tolist()


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(20)
