"""A law on its way to fitting a record: its prior, its observer and the sizes of its errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocbook.applied.simulator.law import Law, joined
from ocbook.applied.simulator.observer import Observer
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.stability import least_change
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.stretches import Stretches
from ocbook.core.base import Array

ROUNDING = 1e-24  # a variance, in training variances
FINEST = 1e-13  # the same for an observer, whose covariances are differences of numbers near 1


@dataclass(frozen=True, eq=False)
class LawFit:
    """A law, with all that is needed to improve it.

    Attributes:
        centre, width: Laws whose weights are the prior means and deviations. Zero width fixes one.
        observer, history: What finds the state, and from how many samples.
        changes: How far each state typically moves in a step.
        variance: That of the errors in each kind of reading, as far as it is known.
        memory: How many errors in a row are worth one independent one.
        rest: An e at which nothing may change.
        damped: Whether the linear part must not grow.
        found: The rows at which stretches last began, and z there.
    """

    record: Record
    law: Law
    centre: Law
    width: Law
    observer: Observer | None
    history: int
    changes: Array
    variance: Array
    memory: float = 1.0
    rest: Array | None = None
    damped: bool = False
    found: tuple[Array, Array] | None = None

    @cached_property
    def model(self) -> StateSpaceModel:
        """The model in the user's units."""
        return self.record.model(self.law, self.observer, self.history)

    @property
    def count(self) -> int:
        """How many weights are free."""
        return int(np.count_nonzero(self.width.weights))

    @property
    def error(self) -> float:
        """The geometric mean of ``variance``."""
        return float(np.exp(np.log(self.variance).mean()))

    @property
    def poles(self) -> Array:
        """The eigenvalues of the linear part, without those of any older samples."""
        return 1 + np.linalg.eigvals(self.law.rate.outer[:, : self.law.moved])

    def belief(self, rows: Array) -> tuple[Array, Array]:
        """z at these rows, and a root of its covariance: (rows, size) and (rows, size, ·)."""
        law = self.law
        record = self.record
        if self.observer is None:
            z = record.window(rows, self.history)
            lags = rows[:, None] - np.arange(self.history)
            guessed = np.isnan(record.windows.measured[lags])
            deviations = np.sqrt(np.where(guessed, 1, self.variance[: law.moved]))
            return z, np.eye(law.size, guessed[0].size) * deviations.reshape(len(rows), 1, -1)
        z, P = record.belief(law, self.observer, rows, self.history)
        sizes, directions = np.linalg.eigh(P)
        root = directions * np.sqrt(np.abs(sizes))[:, None]
        return z, np.pad(root, ((0, 0), (0, len(law.carried)), (0, 0)))

    def checked_belief(self, rows: Array) -> tuple[Array, Array]:
        """``belief``, widened where z was last fitted further from it than it allows.

        An observer trusts its law, so that of a rough law is sure of a wrong state. Held to that
        state, the next law would be rougher still.
        """
        z, root = self.belief(rows)
        if self.observer is None or self.found is None or not np.array_equal(self.found[0], rows):
            return z, root
        misses = np.linalg.pinv(root, 1e-4) @ (self.found[1] - z)[..., None]
        return z, root * np.sqrt(np.mean(misses**2, axis=1, keepdims=True).clip(1))

    def found_at(self, rows: Array, otherwise: Array) -> Array:
        """z at those of these rows where it was fitted before, and the observer has no history."""
        if self.found is None:
            return otherwise
        places = self.found[0].searchsorted(rows).clip(max=len(self.found[0]) - 1)
        known = (self.found[0][places] == rows) & (self.record.windows.position[rows] == 0)
        return np.where(known[:, None], self.found[1][places], otherwise)

    def at_rest(self, law: Law) -> Law:
        """The law with the constants that keep the resting point at rest."""
        if self.rest is None:
            return law
        outer = law.rate.outer.copy()
        outer[:, len(self.rest) - 1] -= law.rate(self.rest[None])[0]
        return replace(law, rate=replace(law.rate, outer=outer))

    def stabilised(self) -> LawFit:
        """With any growing mode of the linear part mirrored, if it must be damped."""
        law = self.law
        moved = self.law.moved
        if not self.damped or np.abs(self.poles).max() <= 1:
            return self
        K = np.eye(moved + 1)
        white = np.vstack([np.eye(moved), -np.eye(moved)])
        K[:moved, :moved] += law.rate.outer[:, :moved]
        mirrored = least_change(K, joined(white, white[:, :0]), lambda size: 1 / size.clip(1), 0)
        outer = law.rate.outer.copy()
        outer[:, :moved] += (mirrored - K)[:moved, :moved]
        return replace(self, law=self.at_rest(replace(law, rate=replace(law.rate, outer=outer))))

    def measured(self, law: Law, stretches: Stretches, first: Array) -> LawFit:
        """With this law, the sizes of its errors and moves, and an observer to suit them."""
        e = law.simulate(first, stretches.v)
        misfits = stretches.misfits(law, e)
        variance = _mean_squares(misfits)
        moving = np.diff(stretches.rows, axis=0) > 0
        z = e[:-1, :, : law.moved][moving]
        moves = np.diff(e[..., : law.moved], axis=0)[moving]
        if not np.isfinite(variance.sum() + np.sum(z**2)):
            return replace(self, variance=np.full_like(variance, np.inf))
        fit = replace(self, law=law, variance=variance, memory=_memory(misfits / np.sqrt(variance)))
        fit = replace(
            fit, changes=np.sqrt(np.mean(moves**2, axis=0)), found=(stretches.rows[0], first)
        )
        if self.observer is None:
            return fit
        # Second differences keep a sensor's white noise. The rest is put down to the law.
        n = len(self.observer.noise)
        noise = np.minimum(_mean_squares(np.diff(misfits, 2, axis=0)) / 6, variance)[:n]
        share = np.mean(variance[:n] - noise) + 1e-3 * noise.mean()
        return replace(fit, observer=observer_of(z, share * moves.T @ moves / len(z), noise))


def observer_of(z: Array, process: Array, noise: Array) -> Observer:
    """The observer of a law that visits these states."""
    floor = FINEST * np.eye(z.shape[1])
    return Observer(z.mean(axis=0), np.cov(z.T, bias=True) + floor, process + floor, noise + FINEST)


def _memory(misfits: Array) -> float:
    """The greatest variance of a sum of these standardised misfits, for each of its terms."""
    sums = np.nancumsum(misfits, axis=0)
    spans = 2 ** np.arange((len(sums) // 2).bit_length())
    return max([1.0, *(np.mean((sums[span:] - sums[:-span]) ** 2) / span for span in spans)])


def _mean_squares(misfits: Array) -> Array:
    read = ~np.isnan(misfits)
    squares = np.sum(misfits**2, axis=(0, 1), where=read)
    return squares / np.maximum(read.sum(axis=(0, 1)), 1) + ROUNDING
