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
from ocbook.applied.simulator.terms import Terms
from ocbook.core.base import Array

ROUNDING = 1e-24  # a variance, in training variances
FINEST = 1e-13  # the same for an observer, whose covariances are differences of numbers near 1
# New units get a round with its inverse, or the prior would switch them off before they helped.
MOST_CAUTION = 30


@dataclass(frozen=True, eq=False)
class LawFit:
    """A law, with all that is needed to improve it.

    Attributes:
        centre, width: Laws whose weights are the prior means and deviations. Zero width fixes one.
        observer, history: What finds the state, and from how many samples.
        moves: The mean outer product of the states' changes in a step.
        variance: That of the errors in each kind of reading, as far as it is known.
        memory: How many errors in a row are worth one independent one.
        rest: An e at which nothing may change.
        damped: Whether the linear part must not grow.
        found: The rows at which stretches last began, and z there.
        caution: How many times greater its errors are on held-out readings. The prior takes those
            for the noise, or else the closer a law followed a short record, the freer it would be.
    """

    record: Record
    law: Law
    centre: Law
    width: Law
    observer: Observer | None
    history: int
    moves: Array
    variance: Array
    memory: float = 1.0
    rest: Array | None = None
    damped: bool = False
    found: tuple[Array, Array] | None = None
    caution: float = 1.0

    @cached_property
    def model(self) -> StateSpaceModel:
        """The model in the user's units."""
        return self.record.model(self.law, self.observer, self.history)

    @property
    def count(self) -> int:
        """How many weights are free."""
        return int(np.count_nonzero(self.width.weights))

    @property
    def changes(self) -> Array:
        """How far each state typically moves in a step."""
        return np.sqrt(self.moves.diagonal())

    @property
    def deviations(self) -> Array:
        """The prior's, of each weight. They are ``width``, but for units that have grown."""
        law, width = self.law, self.width
        return np.append(_grown(width.rate, law.rate), _grown(width.sensor, law.sensor))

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
        fit = replace(fit, moves=moves.T @ moves / len(z), found=(stretches.rows[0], first))
        caution = self.caution
        if self.record.held.any():
            unseen = self.record.stretches(stretches.rows[0], len(e) - 1, held=True)
            caution = np.exp(np.log(_mean_squares(unseen.misfits(law, e)) / variance).mean())
        fit = replace(fit, caution=float(np.clip(caution, 1, MOST_CAUTION)))
        if self.observer is None:
            return fit
        # Second differences keep a sensor's white noise. The rest is put down to the law.
        n = len(self.observer.noise)
        noise = np.minimum(_mean_squares(np.diff(misfits, 2, axis=0)) / 6, variance)[:n]
        share = np.mean(variance[:n] - noise) + 1e-3 * noise.mean()
        return replace(fit, observer=observer_of(z, share * fit.moves, noise, self.rest))


def observer_of(z: Array, process: Array, noise: Array, rest: Array | None) -> Observer:
    """The observer of a law that visits these states. It first guesses any resting point."""
    mean = z.mean(axis=0) if rest is None else rest[: z.shape[1]]
    floor = FINEST * np.eye(z.shape[1])
    spread = (z - mean).T @ (z - mean) / len(z)
    return Observer(mean, spread + floor, process + floor, noise + FINEST)


def _grown(width: Terms, terms: Terms) -> Array:
    """The widths, with each unit's raised by its own weights.

    That gives the prior heavy tails, so a smooth plant may still have a few sharp corners.
    """
    if not terms.layers:
        return width.weights
    (inner,) = terms.layers
    outer = width.outer.copy()
    of_units = outer[:, -len(inner) :]
    effects = terms.outer[:, -len(inner) :] / np.where(of_units > 0, of_units, np.inf)
    of_units *= np.sqrt(1 + np.mean(effects**2, axis=0))
    return np.append(outer, width.layers[0] * np.sqrt(1 + np.mean(inner**2, axis=1))[:, None])


def _memory(misfits: Array) -> float:
    """The greatest variance of a sum of these standardised misfits, for each of its terms."""
    sums = np.nancumsum(misfits, axis=0)
    spans = 2 ** np.arange((len(sums) // 2).bit_length())
    return max([1.0, *(np.mean((sums[span:] - sums[:-span]) ** 2) / span for span in spans)])


def _mean_squares(misfits: Array) -> Array:
    read = ~np.isnan(misfits)
    squares = np.sum(misfits**2, axis=(0, 1), where=read)
    return squares / np.maximum(read.sum(axis=(0, 1)), 1) + ROUNDING
