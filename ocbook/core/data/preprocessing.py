"""How a model takes its runs: channels as logarithms, conditions as numbers, and from when."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ocbook.core.base import Array, listed, require_count
from ocbook.core.data.channels import ExtrapolationWarning
from ocbook.core.data.conditions import as_conditions, values_of
from ocbook.core.data.logarithms import exponential, logarithm
from ocbook.core.data.trajectories import Trajectories

WIDE = 20  # greatest over least positive value, from which a condition is taken by its logarithm


def _knee(values: Array) -> float:
    """0 for positive values. Otherwise the noise about zero, or failing that the finest step."""
    if not (values <= 0).any():
        return 0.0
    noise = -2 * np.nanmin(values)
    finest = values[values > 0].min(initial=np.nanmax(values) or 1)
    return float(noise or finest)


@dataclass(frozen=True)
class Condition:
    """The rows of ψ for one condition: a number's place in its range, or a 1 for its label.

    Attributes:
        labels: Those seen in training. The first is the reference, and has no row.
        low, high: The range of a number in training, which becomes −1 to 1.
        knee: That of a number which is taken by its ``logarithm``.
    """

    name: str
    labels: tuple[str, ...] = ()
    low: float = 0.0
    high: float = 0.0
    knee: float | None = None

    @classmethod
    def of(cls, name: str, values: Sequence[Any]) -> Condition:
        """The coding for these training values."""
        if isinstance(values[0], str):
            return cls(name, tuple(sorted(set(values))))
        numbers = np.array(values)
        least_positive = numbers[numbers > 0].min(initial=np.inf)
        wide = numbers.min() >= 0 and numbers.max() >= WIDE * least_positive
        return cls(name, (), min(values), max(values), _knee(numbers) if wide else None)

    @property
    def rows(self) -> tuple[str, ...]:
        """A name for each row. A condition that never varied has none."""
        if self.low < self.high:
            return (self.name if self.knee is None else f"log {self.name}",)
        return tuple(f"{self.name} = {label}" for label in self.labels[1:])

    def encode(self, values: Sequence[Any]) -> Array:
        """The rows for each of these values, (values, rows)."""
        if self.labels:
            # A few runs may hold only those labels that look like numbers.
            texts = [value if isinstance(value, str) else f"{value:.15g}" for value in values]
            self._refuse(set(texts) - set(self.labels), listed(self.labels))
            is_label = np.array(texts)[:, None] == np.array(self.labels)
            return is_label[:, 1:].astype(float)
        seen = f"numbers from {self.low:g} to {self.high:g}"
        self._refuse({v for v in values if isinstance(v, str) or (self.knee == 0 and v <= 0)}, seen)
        x = np.array([self.low, self.high, *values])
        outside = x[np.abs(x - x.clip(self.low, self.high)) > 1e-9 * np.abs(x)]
        if len(outside):
            warnings.warn(
                f"Condition {self.name!r} is {outside[0]:g}, but training saw only {seen}. The "
                "forecast is a guess. Add training runs that reach this value.",
                ExtrapolationWarning,
                stacklevel=2,
            )
        x = x if self.knee is None else logarithm(x, self.knee)
        low, high = x[:2]
        return np.outer(2 * x[2:] - low - high, [1 / (high - low) for _ in self.rows])

    def _refuse(self, unseen: set[Any], seen: str) -> None:
        if unseen:
            raise ValueError(
                f"Condition {self.name!r} is {min(unseen, key=str)!r}, but training saw only "
                f"{seen}. Give one of those, or fit again with runs that have it."
            )


@dataclass(frozen=True)
class Preprocessing:
    """What lies between the user's runs and a model's windows.

    Attributes:
        logs: The states and outputs that are taken by their ``logarithm``, each with its knee.
        start: The sample of a run at which forecasts begin. Earlier windows are left out.
    """

    logs: dict[str, float] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    start: int = 0

    @classmethod
    def of(cls, train: Trajectories, log: Any = False, start: int | None = None) -> Preprocessing:
        """The preprocessing for these training runs and options of ``fit_direct``."""
        start = 0 if start is None else start
        require_count("start", start, least=0)
        channels = {
            name: [run[:, j] for run in runs]
            for names, runs in [
                (train.output_names, train.outputs),
                (train.state_names, train.states),
            ]
            for j, name in enumerate(names if log is not False else ())
        }
        if log is True:
            asked = list(channels)
        elif log in (False, None):
            asked = []
        else:
            asked = np.ravel(log).tolist()
        if not set(asked) <= set(channels):
            raise ValueError(
                f"log is {log!r}. Give True, or some of the states and outputs: "
                f"{listed(tuple(channels))}."
            )
        logs = {name: _knee(np.concatenate(channels[name])) for name in asked}
        conditions = tuple(Condition.of(*column) for column in train.conditions.items())
        return cls(logs, conditions, int(start))

    @property
    def rows(self) -> tuple[str, ...]:
        """A name for each of the conditions' rows of ψ."""
        return tuple(row for condition in self.conditions for row in condition.rows)

    def codes(self, given: Any, runs: int) -> Array:
        """Those rows for each run, (runs, rows). Conditions that the model lacks are ignored."""
        given = as_conditions(given, runs) if self.conditions else {}
        known = {each.name: values_of(given, each.name) for each in self.conditions}
        missing = tuple(name for name, values in known.items() if not values)
        if missing:
            raise ValueError(
                f"This model needs the conditions of each run, and {listed(missing)} is missing. "
                f"Give conditions={{{missing[0]!r}: ...}}."
            )
        columns = (each.encode(known[each.name]) for each in self.conditions)
        return np.hstack([np.empty((runs, 0)), *columns])

    def skipped(self, data: Trajectories) -> Array:
        """Each run's samples before ``start``. The pieces of a cut run count from the first."""
        began = dict(sorted(zip(data.run_names, data.start_times, strict=True), reverse=True))
        elapsed = np.subtract(data.start_times, [began[name] for name in data.run_names])
        return self.start - np.round(elapsed / data.dt).astype(int)

    def readings(self, data: Trajectories) -> Iterator[Sequence[Array]]:
        """The runs' states, and then their outputs, in the model's units."""
        for runs, names in (data.states, data.state_names), (data.outputs, data.output_names):
            named = zip(runs, data.run_names, strict=True)
            yield [self.logged(x, names, f"Run {run!r}") for x, run in named] if self.logs else runs

    def logged(self, values: Array, names: Sequence[str], owner: str = "The data") -> Array:
        """(..., channels) readings in the model's units. ``owner`` is for a message."""
        values = np.array(values, dtype=float) if self.logs else values
        for j, name in enumerate(names):
            if name not in self.logs:
                continue
            bad = np.atleast_1d(values[..., j] <= 0)
            if self.logs[name] == 0 and bad.any():
                raise ValueError(
                    f"{owner} has {name} = {np.extract(bad, values[..., j])[0]:g} at sample "
                    f"{np.argwhere(bad)[0, -1]}, which has no logarithm, and every training "
                    "reading was positive. Make that reading NaN, or fit again with such runs."
                )
            values[..., j] = logarithm(values[..., j], self.logs[name])
        return values

    def unlogged(self, values: Array, names: Sequence[str]) -> Array:
        """The inverse of ``logged``."""
        values = np.array(values) if self.logs else values
        with np.errstate(over="ignore", invalid="ignore"):
            for j, name in enumerate(names):
                if name in self.logs:
                    values[..., j] = exponential(values[..., j], self.logs[name])
        return values
