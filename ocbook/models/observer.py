"""Find a law's state from whatever history there is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ocbook._base import Array, Immutable
from ocbook.dictionaries.law import Law


@dataclass(frozen=True, eq=False)
class Observer(Immutable):
    """An extended Kalman filter for the entries of z that a law moves.

    Attributes:
        mean, spread: Their mean and covariance before any reading.
        process: The covariance of what disturbs them in one step.
        noise: The variance of a reading of each measured state.
    """

    mean: Array
    spread: Array
    process: Array
    noise: Array

    def state(self, law: Law, x: Array, v: Array, codes: Array) -> Array:
        """z at the last sample of each history.

        Args:
            x: Readings of the leading entries of z, (batch, samples, n), oldest first, or NaN.
            v: The standardised inputs between them, (batch, samples − 1, m).
            codes: The conditions, (batch, ·).
        """
        moved = law.moved
        z = np.hstack([np.tile(self.mean, (len(x), 1)), codes])
        P = np.tile(self.spread, (len(x), 1, 1))
        for k in range(x.shape[1]):
            if k:
                z, slopes, _ = law.step_slopes(z, v[:, k - 1])
                A = slopes[:, :moved, :moved]
                P = A @ P @ A.swapaxes(1, 2) + self.process
            for j, noise in enumerate(self.noise):
                read = ~np.isnan(x[:, k, j, None])
                gain = read * P[:, j] / (P[:, j, j, None] + noise)
                z[:, :moved] += gain * np.where(read, x[:, k, j, None] - z[:, j, None], 0)
                P = P - gain[:, :, None] * P[:, None, j]
        return z


@dataclass(frozen=True, eq=False)
class FixedGain(Immutable):
    """The observer of model files up to version 5, which adds gain · error after each step."""

    gain: Array

    def state(self, law: Law, x: Array, v: Array, codes: Array) -> Array:
        """As for ``Observer``. It starts at the oldest sample, with the hidden states at zero."""
        n = x.shape[2]
        z = np.pad(np.nan_to_num(x[:, 0]), ((0, 0), (0, law.size - n)))
        for _ in law.carried if v.size else ():  # as if the oldest input had lasted
            z[:, law.moved :] = law.step(z, v[:, 0])[:, law.moved :]
        for k in range(1, x.shape[1]):
            z = law.step(z, v[:, k - 1])
            z[:, : law.moved] += np.where(np.isnan(x[:, k]), 0, x[:, k] - z[:, :n]) @ self.gain.T
        return z
