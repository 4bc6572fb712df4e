"""Observables that are weighted sums over a state's future, as a small nonlinear model sees it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ocbook.applied.simulator.law import Law
from ocbook.core.base import Array, Immutable

CHUNK = 1024  # states that are stepped together, few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class Futures(Immutable):
    """φ(x) = offset + Σⱼ (x, y)[j · every] · mixing[j] along the path from x. y is standardised.

    Attributes:
        law: Has no inputs. Its state is a window's newest sample and its conditions.
        window: How many entries of states a window has.
        every: The samples from one term of the sum to the next.
        limits: The least and greatest z of a term, so that a path which runs away stays finite.
    """

    law: Law
    window: int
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
            for weights, term in zip(self.mixing, self._terms(windows[rows]), strict=False):
                values[rows] += term @ weights
        return values

    def paths(self, windows: Array, count: int) -> Array:
        """(x[k], y[k]) for k = 0, every, 2 · every, … from each window: (rows, count, n + p)."""
        return np.stack([*islice(self._terms(windows), count)], axis=1)

    def _terms(self, windows: Array) -> Iterator[Array]:
        law = self.law
        n = self.law.moved
        no_inputs = windows[:, :0]
        z = law.encode(np.hstack([windows[:, :n], windows[:, self.window :]]))
        while True:
            z[:, :n] = z[:, :n].clip(*self.limits)
            yield np.hstack([law.decode(z)[:, :n], law.read(z, no_inputs)])
            z = law.step(z, no_inputs, self.every)

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """Numbered labels."""
        return tuple(f"future {j + 1}" for j in range(len(self)))
