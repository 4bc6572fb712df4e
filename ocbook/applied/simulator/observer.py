"""Find a law's state from whatever history there is."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ocbook.applied.simulator.law import Law, joined
from ocbook.core.base import Array, Immutable

SURPRISING = 3  # deviations by which a reading may miss, before a nonlinear law's belief widens


@dataclass(frozen=True, eq=False)
class Observer(Immutable):
    """An extended Kalman filter for the entries of z that a law of one substep moves.

    Attributes:
        mean, spread: Their mean and covariance before any reading.
        process: The covariance of what disturbs them in one step.
        noise: The variance of a reading of each measured state.
    """

    mean: Array
    spread: Array
    process: Array
    noise: Array

    def state(self, law: Law, x: Array, v: Array, codes: Array, outputs_only: bool) -> Array:
        """z at the last sample of each history, which begins with its first reading.

        Args:
            x: Readings of the leading entries of z, (batch, samples, n), oldest first, or NaN.
            v: The standardised inputs at those samples.
            codes: The conditions, (batch, ·).
            outputs_only: Whether x are the sensor's outputs less D u, and so include its units.
        """
        return self.belief(law, x, v, codes, outputs_only)[0]

    def belief(
        self, law: Law, x: Array, v: Array, codes: Array, outputs_only: bool
    ) -> tuple[Array, Array]:
        """The same, and the covariance of the entries that the law moves."""
        (count, samples, n) = x.shape
        moved = law.moved
        e = joined(np.hstack([np.tile(self.mean, (count, 1)), codes]), v[:, 0])
        units = None
        if outputs_only and law.sensor.layers:
            of_units = np.arange(law.sensor.outer.shape[1]) >= e.shape[1]
            units = replace(law.sensor, outer=law.sensor.outer * of_units)
        linear = not (law.rate.layers or law.rate.features or units)
        # A linear law's covariance depends only on which readings there are, so one may serve all.
        distinct = slice(1 if linear and not np.isnan(x).any() else count)
        read = ~np.isnan(x[distinct])
        begun = np.logical_or.accumulate(read.any(axis=2), axis=1)[..., None]
        P = self.spread[None]
        identity = np.eye(moved)
        for k in range(samples):
            if k:
                A = identity + law.rate.slopes(e[distinct])[..., :moved] * begun[:, k - 1, None]
                P = A @ P @ A.swapaxes(1, 2) + self.process * begun[:, k - 1, None]
                e[:, :moved] += law.rate(e) * begun[:, k - 1]
                e[:, law.size : -1] = v[:, k]
            miss = x[:, k] - e[:, :n]
            C = identity[:n]
            if units:
                miss = miss - units(e)
                C = C + units.slopes(e)[..., :moved]
            change, P = self._corrected(
                np.where(read[:, k], miss, 0), C * read[:, k, :, None], P, linear
            )
            e[:, :moved] += change
        return e[:, : law.size], np.broadcast_to(P, (count, moved, moved))

    def _corrected(self, miss: Array, C: Array, P: Array, linear: bool) -> tuple[Array, Array]:
        """The change in z and the new covariance, after one reading at a time."""
        change = np.zeros((len(miss), P.shape[1]))
        for j, noise in enumerate(self.noise):
            row = C[:, j]
            left = miss[:, j] - np.einsum("...i,...i", C[:, j], change)
            shared = np.einsum("...ij,...j", P, row)
            variance = np.abs(np.einsum("...i,...i", shared, row))
            if not linear:  # a slope that was taken at a poor guess leaves the belief too narrow
                wider = np.fmax(left**2 / (variance + noise) / SURPRISING**2, 1)
                P = P * wider[:, None, None]
                shared = shared * wider[:, None]
                variance = variance * wider
            gain = shared / (variance + noise)[:, None]
            change += gain * left[:, None]
            P = P - gain[:, :, None] * shared[:, None]
        return change, (P + P.swapaxes(1, 2)) / 2


@dataclass(frozen=True, eq=False)
class FixedGain(Immutable):
    """The observer of model files up to version 5, which adds gain · error after each step."""

    gain: Array

    def state(self, law: Law, x: Array, v: Array, codes: Array, outputs_only: bool) -> Array:
        """As for ``Observer``. It starts at the oldest sample, with the hidden states at zero."""
        n = x.shape[2]
        z = np.pad(np.nan_to_num(x[:, 0]), ((0, 0), (0, law.size - n)))
        for _ in law.carried if v.size else ():  # as if the oldest input had lasted
            z[:, law.moved :] = law.step(z, v[:, 0])[:, law.moved :]
        for k in range(1, x.shape[1]):
            z = law.step(z, v[:, k - 1])
            z[:, : law.moved] += np.where(np.isnan(x[:, k]), 0, x[:, k] - z[:, :n]) @ self.gain.T
        return z
