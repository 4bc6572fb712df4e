"""What is set for a whole run, such as a dose or a strain."""

from __future__ import annotations

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

Conditions = dict[str, tuple[Any, ...]]

# A number and any unit. 1,000 does not match, as its comma could mark decimals or thousands.
AMOUNT = re.compile(
    r"(?![+-]?[1-9]\d{0,2},\d{3}(?!\d))([+-]?(?:\d*[.,])?\d+(?:[eE][+-]?\d+)?)"
    r"\s*((?:[^\W\d_]|[%°×])[^\d()]*\d?)?"
)
PREFIXED = re.compile(r"([pnuµμmk]?)((?:M|mol|g|[Ll]|U|s|m|V|A|W|Hz|Pa)\b.*)")
POWERS = {"p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0, "k": 3}


def values_of(conditions: Conditions, name: str) -> tuple[Any, ...]:
    """The values of one condition, or () if it is not there.

    "dose (mM)" also finds "dose" or "dose (µM)", in mM. A plain "dose" finds it in any one unit.
    """
    if name in conditions:
        return conditions[name]
    stem, unit = _stem_and_unit(name)
    found = []
    for own, values in conditions.items():
        own_stem, own_unit = _stem_and_unit(own)
        if own_stem == name:
            found.append(values)
        elif unit and stem in (own, own_stem):
            found.append(in_unit(values, unit, bare=unit if stem == own else own_unit))
    return found[0] if len(found) == 1 else ()


def _stem_and_unit(name: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.+) \(([^()]+)\)", str(name))
    return (match[1], match[2]) if match else (name, "")


def in_unit(values: Iterable[Any], unit: str, bare: str = "") -> tuple[float, ...]:
    """Values such as "10 µM" as numbers of ``unit``, or () if one cannot be converted.

    A number with no unit is in ``bare``. A plain 0, or "none", is zero in any unit.
    """

    def power_and_base(unit: str) -> tuple[int, str]:
        match = PREFIXED.fullmatch(unit)
        return (POWERS[match[1]], match[2]) if match else (0, unit)

    power, base = power_and_base(unit)
    numbers = []
    for text in map(str, values):
        match = AMOUNT.fullmatch("0" if text.lower() == "none" else text)
        if not match:
            return ()
        number = float(match[1].replace(",", "."))
        implied = bare if number else unit
        own_power, own_base = power_and_base(match[2] or implied)
        if own_base != base:
            return ()
        # Rounded, so that 100 µM and 0.1 mM are replicates.
        numbers.append(float(f"{number * 10.0 ** (own_power - power):.14g}"))
    return tuple(numbers)


def as_conditions(given: Any, runs: int) -> Conditions:
    """Each condition's value in every run: floats if all are numbers, and otherwise text."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise TypeError(
            f"conditions is a {type(given).__name__}. Give a table with one row per run, or a "
            "dictionary such as {'dose': [0, 1, 10]}."
        )
    if getattr(given, "ndim", 0) == 1 and given.name is not None and len(given) == runs > 1:
        given = {given.name: given}  # one column of a table
    return {str(name): _column(name, values, runs) for name, values in given.items()}


def _column(name: str, given: Any, runs: int) -> tuple[Any, ...]:
    values = [given] * runs if np.ndim(given) == 0 else list(given)
    if len(values) != runs:
        raise ValueError(
            f"Condition {name!r} has {len(values)} values for {runs} runs. Give one per run, or "
            "one for all."
        )
    for run, value in enumerate(values):
        usable = np.isfinite(float(value)) if isinstance(value, Real) else True
        if not usable or not isinstance(value, Real | str | np.bool_):
            raise ValueError(
                f"Condition {name!r} is {value} in run {run}. Give every run a finite number or "
                "a label, such as 0 for no dose."
            )
    numbers = all(isinstance(value, Real | np.bool_) for value in values)
    return tuple(map(float if numbers else str, values))


def spanning_first(groups: list[list[int]], conditions: Conditions) -> tuple[list[list[int]], int]:
    """The groups of runs, led by some that hold every label and both ends of every range.

    Also returns how many lead. A model that is fitted to those can forecast all the others.
    """
    wanted = {
        (name, value)
        for name, values in conditions.items()
        for value in (values if isinstance(values[0], str) else (min(values), max(values)))
    }
    leading: list[list[int]] = []
    others: list[list[int]] = []
    for runs in groups:
        held = {(name, values[run]) for name, values in conditions.items() for run in runs}
        (leading if held & wanted else others).append(runs)
        wanted -= held
    return leading + others, len(leading)
