"""Fit a law to whole forecasts, by Gauss-Newton steps on a batch of stretches.

Each stretch's first state is an unknown too. Left free, it would let a law explain its errors by
modes that nothing but those states excite. So its prior is what the observer makes of the samples
before it, as in a forecast.
"""

from __future__ import annotations

import numpy as np

from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.law_fit import LawFit
from ocbook.applied.simulator.marquardt import ACCELERATIONS, Bordered, Pull, marquardt
from ocbook.applied.simulator.stretches import Stretches, sensitivities
from ocbook.core.base import Array

MOST_ENTRIES = 2**24  # of the derivatives that one step holds
ROUND = 12  # steps, after which the observer and the sizes of the errors are measured again
LASTING = 3  # prior deviations that a mode costs if it outlasts a stretch undamped
GAIN = 0.97  # a round that leaves more than this share of the error is the last
PATIENCE, SMALL_GAIN = 3, 0.985  # the same for so many steps of a round


def refined(fit: LawFit, horizon: int, samples: int, rounds: int) -> LawFit:
    """After at most so many rounds of steps on forecasts of ``horizon``, ``samples`` in all."""
    entries = len(fit.variance) * (fit.count + fit.law.size)
    count = min(samples, MOST_ENTRIES // entries) // horizon + 1
    starts = fit.record.starts(horizon, count, 1 if fit.observer else fit.history)
    stretches = fit.record.stretches(starts, horizon)
    with np.errstate(all="ignore"):
        for done in range(rounds):
            before = fit.error
            try:
                if fit.found is None:
                    fit = fit.measured(fit.law, stretches, fit.belief(starts)[0])
                fit = Shooting(fit, stretches).solved()
            except ValueError:  # the observer or a user's observable went beyond the numbers
                return fit
            if fit.error == np.inf or (done and fit.error > GAIN * before):
                break
    return fit


class Shooting:
    """The least-squares problem of a fit on some stretches.

    The unknowns are the free weights, and then each stretch's first z. Both are measured from
    their prior means, in their prior deviations.
    """

    def __init__(self, fit: LawFit, stretches: Stretches) -> None:
        self.fit = fit
        self.stretches = stretches
        self.free = np.flatnonzero(fit.width.weights)
        self.width = fit.deviations
        self.centre = fit.centre.weights
        self.read = ~np.isnan(stretches.targets)
        # Each kind of reading counts by its own precision, within limits.
        variance = fit.variance + 1e-3 * fit.variance.max()
        self.emphasis = self.read * np.sqrt(variance.min() / variance)
        self.first, self.root = fit.checked_belief(stretches.rows[0])
        # Misfits within a time scale, or in stretches that overlap, are not independent evidence.
        rows = stretches.rows[self.read.any(axis=2)]
        overlap = len(rows) / max(len(np.unique(rows)), 1)
        self.repeats = overlap * fit.record.windows.time_scales.min()
        self.acting = np.array(fit.width.rate.outer[:, : fit.law.moved].any(axis=0))
        self.acting[fit.record.x.shape[1] :] = True
        self.lasting = LASTING * np.sqrt(self.repeats * fit.error) * fit.damped
        # One damping must suit both kinds of unknown.
        self.unit = np.sqrt(len(self.first) / np.mean(np.sum(self.root**2, axis=(1, 2))))

    @property
    def prior(self) -> Array:
        """The precision of each unknown, as ``marquardt`` takes it."""
        of_states = self.fit.memory * self.unit**2
        of_weights = self.fit.caution * self.repeats
        return np.repeat([of_weights, of_states], [len(self.free), self.root[:, 0].size])

    def solved(self) -> LawFit:
        """The fit after one round of Marquardt's steps."""
        fit = self.fit
        free = self.free
        weights = (fit.law.weights - self.centre)[free] / self.width[free]
        moves = fit.found_at(self.stretches.rows[0], self.first) - self.first
        states = np.linalg.pinv(self.root, 1e-4) @ moves[..., None] / self.unit
        damping = 1e-2 * min(fit.error, 0.1)
        problem = np.append(weights, states), self.attempt, self.normal, self.prior
        *_, (unknowns, _) = marquardt(*problem, ROUND, PATIENCE, ACCELERATIONS, damping, SMALL_GAIN)
        law, first = self.unpacked(unknowns)
        return fit.measured(law, self.stretches, first).stabilised()

    def unpacked(self, unknowns: Array) -> tuple[Law, Array]:
        """The law and the first states."""
        free = self.free
        weights = self.fit.law.weights
        weights[free] = self.centre[free] + self.width[free] * unknowns[: len(free)]
        moves = self.root @ unknowns[len(free) :].reshape(len(self.first), -1, 1)
        law = self.fit.at_rest(self.fit.law.with_weights(weights))
        return law, self.first + self.unit * moves[..., 0]

    def attempt(self, unknowns: Array) -> tuple[Array, tuple[Law, Array] | None]:
        """The weighted misfits, stretch by stretch and then by mode, and their simulation."""
        law, first = self.unpacked(unknowns)
        try:
            e = law.simulate(first, self.stretches.v)
            misfits = np.where(self.read, self.stretches.misfits(law, e) * self.emphasis, 0)
            lasting, _ = self._modes(law)
        except ValueError:  # a user's observable is not finite where the forecast went
            return np.array([np.inf]), None
        return np.append(misfits.swapaxes(0, 1), -lasting), (law, e)

    def slopes(self, law: Law, e: Array) -> Array:
        """The weighted readings' derivatives by the free weights and the first z, unscaled.

        They are (stretch, time, reading, ·), and zero at the times that pad them.
        """
        J = sensitivities(law, e, self.read.shape[2], self.free, self.fit.rest)
        J[:, : len(e)] *= self.emphasis.swapaxes(0, 1)[..., None]
        J[:, len(e) :] = 0
        return J

    def normal(self, simulation: tuple[Law, Array]) -> tuple[Bordered, Pull]:
        """The normal equations about a simulation."""
        J = self.slopes(*simulation)
        count = len(self.free)
        width = self.width[self.free]
        J = J.reshape(len(J), -1, J.shape[3])
        flat = J.reshape(-1, J.shape[2])
        root = self.unit * self.root
        of_modes = self._modes(simulation[0], slopes=True)[1]
        shared = ((flat.T @ flat)[:count, :count] + of_modes.T @ of_modes) * np.outer(width, width)
        cross = root.swapaxes(1, 2) @ (J[..., count:].swapaxes(1, 2) @ J)

        def pull(misfits: Array) -> Array:
            of_readings, lasting = np.split(misfits, [self.read.size])
            of_readings = of_readings.reshape(len(J), 1, -1)
            each = of_readings @ J[:, : of_readings.shape[2]]
            of_weights = each[:, 0, :count].sum(axis=0) + lasting @ of_modes
            return np.append(of_weights * width, each[..., count:] @ root)

        return Bordered(shared, cross[..., count:] @ root, cross[..., :count] * width), pull

    def _modes(self, law: Law, slopes: bool = False) -> tuple[Array, Array]:
        """What each mode of the linear part costs, and the slopes of that by the free weights.

        Units are bounded, so a law whose linear part decays can never diverge.
        """
        moved = law.moved
        steps = len(self.read)
        if not self.lasting:
            return np.zeros(0), np.zeros((0, len(self.free)))
        values, right = np.linalg.eig(np.eye(moved) * self.acting + law.rate.outer[:, :moved])
        costs = self.lasting * np.abs(values) ** steps
        by_weights = np.zeros((moved, len(self.free)))
        if slopes:
            rows, columns = np.divmod(self.free, law.rate.outer.shape[1])
            inside = (rows < moved) & (columns < moved)
            by_value = np.linalg.pinv(right)[:, rows[inside]] * right[columns[inside]].T
            by_weights[:, inside] = (by_value * (steps * costs / (values + 1e-300))[:, None]).real
        return costs, by_weights
