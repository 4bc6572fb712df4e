"""Observables that are weighted sums over a state's future, as a small nonlinear model sees it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ocbook._base import Array, Immutable
from ocbook.dictionaries.neural import Network
from ocbook.dictionaries.scaling import soft_exp, soft_log

CHUNK = 1024  # states that are stepped together, few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class Futures(Immutable):
    """φ(x) = offset + Σⱼ (x, y)[j · every] · mixing[j], along the simulated path from x.

    Attributes:
        rate, sensor: Map z = soft_log(x, knees) to its change in a substep, and to standardised y.
        substeps: How many make one sample interval.
        every: The samples from one term of the sum to the next.
        limits: The least and greatest z of a term, so that a path which runs away stays finite.
    """

    rate: Network
    sensor: Network
    knees: Array | None
    substeps: int
    every: int
    limits: Array
    mixing: Array
    offset: Array

    def __len__(self) -> int:
        return len(self.offset)

    def __call__(self, windows: Array) -> Array:
        values = np.tile(self.offset, (len(windows), 1))
        for first in range(0, len(windows), CHUNK):
            rows = slice(first, first + CHUNK)
            terms = self._terms(windows[rows], self.every)
            for weights, term in zip(self.mixing, terms, strict=False):
                values[rows] += term @ weights
        return values

    def paths(self, x: Array, count: int, every: int = 1) -> Array:
        """(x[k], y[k]) for k = 0, every, 2 · every, … from each row of x: (rows, count, n + p)."""
        return np.stack([*islice(self._terms(x, every), count)], axis=1)

    def _terms(self, x: Array, every: int) -> Iterator[Array]:
        z = soft_log(x, self.knees)
        while True:
            z = z.clip(*self.limits)
            yield np.hstack([soft_exp(z, self.knees), self.sensor(z)])
            for _ in range(every * self.substeps):
                z = z + self.rate(z)

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """Numbered labels."""
        return tuple(f"future {j + 1}" for j in range(len(self)))
