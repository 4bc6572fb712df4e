"""Shoot through the readings: fit a flow and the path that the states took, together.

The unknowns are the weights θ and the state z[k] at every sample. There are three kinds of misfit:

    x[k] − x(z[k]),    y[k] − h(z[k]; θ),    z[k+1] − f(z[k], u[k]; θ).

Each is divided by its channel's deviation, and a reading that is missing has no weight. So sparse
and noisy states are one problem. The deviations are estimated too, and as f improves, those of the
third kind shrink until each path is one forecast. z[k] meets only its neighbours, so its equations
are banded, and the cost of a step grows in proportion to the samples.

A flow that is free to be rough follows the errors of the first guesses, and never recovers. So θ
has a prior that starts out smooth, and gives way only as far as the readings demand.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ocbook.applied.simulator.flow import encoded, is_free
from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.linearised import Linearised
from ocbook.applied.simulator.marquardt import Normal, marquardt
from ocbook.core.base import Array
from ocbook.core.fitting.samples import Samples

FIRST_DEVIATION, LEAST_DEVIATION = 0.1, 1e-3  # in deviations of a channel
TIGHTEN = 2  # steps are held this much tighter than they are found to be, so that f improves
FIRST_PRECISION = 10.0  # of a weight's prior about zero
PRECISIONS = 1e-2, 1e4  # the least and the most
GRADUAL = 4  # the most that one round may multiply or divide a precision by
RESTRAINT = 1.0  # the precision that keeps a state which nothing reveals where it was guessed
LOOSEST = 0.3  # for the steps of new paths: from tighter, a fifth of them stick
TIGHTENINGS = 10
RARE = 3  # outputs beyond this many deviations count for less: h has too few examples of them
RIGID = 100  # exact steps are solved for as this much tighter: with more, rounding spoils the solve
STRETCH = 128  # coarse steps in an exact path: over longer ones, small errors of f build up too far
CORRECTIONS = 3  # of the paths, for each trial of the weights


@dataclass(frozen=True, eq=False)
class Paths:
    """A flow, and its paths z through some rows of the samples, which are successive in each run.

    Attributes:
        z, codes, v: The states, the conditions and the inputs, as the law takes them.
        deviations: Of the misfits of the states, the outputs and the steps, (n + p + n,).
        precisions: Of the prior on each weight, in the order of ``law.weights``.
        exact: Whether the paths are the flow's own forecasts, so that only their starts are free.
    """

    law: Law
    samples: Samples
    rows: Array
    z: Array
    codes: Array
    v: Array
    deviations: Array
    precisions: Array
    exact: bool = False

    @classmethod
    def of(cls, law: Law, samples: Samples, rows: Array) -> Paths:
        """Paths that start out as the samples' own states."""
        both, v = encoded(law, samples.windows, rows)
        z, codes = np.hsplit(both, [law.moved])
        deviations = np.full(2 * law.moved + len(samples.outputs), FIRST_DEVIATION)
        precisions = np.full(len(law.weights), FIRST_PRECISION)
        return cls(law, samples, rows, z, codes, v, deviations, precisions)

    @property
    def x(self) -> Array:
        """The paths in the samples' units."""
        return self.law.decode(self._whole)[:, : self.law.moved]

    @property
    def _whole(self) -> Array:
        return np.hstack([self.z, self.codes])

    @property
    def _linked(self) -> Array:
        """Whether the next row is the next sample."""
        windows = self.samples.windows
        rows = self.rows
        ends = self.exact & (
            (windows.position[rows] + 1) % (STRETCH * self.samples.coarse_step) == 0
        )
        return (np.diff(rows, append=0) == 1) & (windows.remaining[rows] > 0) & ~ends

    def misfits(self) -> tuple[Array, Array]:
        """The weighted misfits and their weights, each (rows, n + p + n)."""
        law = self.law
        samples = self.samples
        n = self.law.moved
        x = (samples.windows.measured[self.rows] - self.x) / samples.states.scale
        y = samples.outputs.standardise(samples.windows.y[self.rows])
        steps = np.roll(self.z, -1, axis=0) - law.step(self._whole, self.v)[:, :n]
        steps[~self._linked] = np.nan
        misfits = np.hstack([x, y - law.read(self._whole, self.v), steps])
        weights = ~np.isnan(misfits) / self.deviations
        weights[:, n:-n] /= np.fmax(1, (y / RARE) ** 2)
        weights[:, -n:] *= RIGID if self.exact else 1
        return np.where(weights > 0, misfits, 0) * weights, weights

    def linearised(self, of_weights: bool = False) -> Linearised:
        """The derivatives of the weighted misfits, about these paths."""
        count, n = self.z.shape
        law = self.law
        weights = self.misfits()[1]
        slope = law.stretch(law.decode(self._whole))[:, :n] / self.samples.states.scale
        _, f, by_rate = law.step_slopes(self._whole, self.v, of_weights=of_weights)
        _, h, by_sensor = law.read_slopes(self._whole, self.v, of_weights)
        own = np.hstack([slope[..., None] * np.eye(n), h[..., :n], f[:, :n, :n]])
        blocks = np.stack(
            [own, np.broadcast_to(-np.eye(own.shape[1], n, n - own.shape[1]), own.shape)], 1
        )
        columns = np.minimum(np.arange(count)[:, None] + [0, 1], count - 1).ravel()
        blocks = (blocks * weights[:, None, :, None]).reshape(2 * count, -1, n)
        J = scipy.sparse.bsr_array((blocks, columns, 2 * np.arange(count + 1))).tocsr()
        H = J.T @ J
        bands = np.array([np.pad(H.diagonal(k), (0, k)) for k in range(2 * n)])
        bands[0] += RESTRAINT + 1e-12 * bands[0].max()
        if of_weights:
            by_sensor *= weights[:, n:-n, None] * is_free(law, self.samples)
        by_rate *= weights[:, -n:, None]
        return Linearised(J, scipy.linalg.cholesky_banded(bands, lower=True), by_rate, by_sensor)

    def corrected(self, about: Linearised) -> tuple[Paths, Array]:
        """Better paths and their misfits, by Gauss-Newton steps that halve where a run worsens."""
        run = np.cumsum(~np.roll(self._linked, 1)) - 1
        paths = self
        misfits = self.misfits()[0]
        reach = np.ones((len(run), 1))
        for _ in range(CORRECTIONS):
            trial = replace(paths, z=paths.z + reach * about.step(misfits).reshape(self.z.shape))
            with np.errstate(over="ignore", invalid="ignore"):
                trial = trial.forecasts() if self.exact else trial
                new = trial.misfits()[0]
                gain = np.bincount(run, np.sum(misfits**2 - new**2, axis=1))
                better = (gain > 0)[run, None] & np.isfinite(trial.x)
            paths = replace(paths, z=np.where(better, trial.z, paths.z))
            misfits = np.where(better[:, :1], new, misfits)
            reach = np.where(better, reach, reach / 4)
        return paths, misfits

    def forecasts(self) -> Paths:
        """The flow's own forecasts from the start of each path."""
        z = self._whole
        linked = self._linked
        rows = np.flatnonzero(~np.roll(linked, 1))
        while len(rows := rows[linked[rows]] + 1):
            z[rows] = self.law.step(z[rows - 1], self.v[rows - 1])
        return replace(self, z=z[:, : self.law.moved])

    def settled(self) -> Paths:
        """Better paths for this flow."""
        return self.corrected(self.linearised())[0]

    def through(self, samples: Samples, rows: Array) -> Paths:
        """This flow's paths through other readings. Steps held tight at once would stick."""
        paths = Paths.of(self.law, samples, rows)
        n = self.z.shape[1]
        for steps in np.geomspace(np.full(n, LOOSEST), self.deviations[-n:], TIGHTENINGS):
            paths = replace(paths, deviations=np.append(self.deviations[:-n], steps)).settled()
        return paths

    def reweighted(self, generator: np.random.Generator, anchor: Array | float = 1) -> Paths:
        """Estimate each deviation, allowing for the share of a misfit that the paths absorb.

        That share is measured by letting them absorb random misfits of unit variance. The states'
        readings are held ``anchor`` times tighter, as nothing else keeps z from drifting into
        coordinates that suit only the sensor.
        """
        misfits, weights = self.misfits()
        about = self.linearised()
        n = self.z.shape[1]
        probe = generator.standard_normal(misfits.shape) * (weights > 0)
        probe -= (about.J @ about.step(probe)).reshape(probe.shape)
        ratio = np.sqrt((np.sum(misfits**2, axis=0) + 1) / (np.sum(probe**2, axis=0) + 1))
        ratio[:n] /= anchor
        ratio[-n:] /= TIGHTEN
        return replace(self, deviations=np.maximum(self.deviations * ratio, LEAST_DEVIATION))

    def refitted(self, steps: int, accelerations: int) -> Paths:
        """Take this many steps on the weights, with the paths following each. Update the prior."""
        best = latest = self
        about = self.linearised()
        curvature = np.diag(self.precisions)

        def attempt(weights: Array) -> tuple[Array, None]:
            nonlocal latest
            latest, misfits = replace(best, law=self.law.with_weights(weights)).corrected(about)
            return misfits.ravel(), None

        def normal(_: None) -> Normal:
            nonlocal about, curvature
            about = best.linearised(of_weights=True)
            curvature, pull = about.without_paths()
            return curvature, pull

        # Marquardt's method takes the misfits' mean square for the noise, which here is 1.
        prior = self.precisions / (np.mean(self.misfits()[0] ** 2) + 1e-12)
        for _ in marquardt(
            self.law.weights, attempt, normal, prior, steps, accelerations=accelerations
        ):
            best = latest
        return replace(best, precisions=_relevance(best.law, self.precisions, curvature))


def _relevance(law: Law, precisions: Array, curvature: Array) -> Array:
    """MacKay's (1992) α ← Σ (1 − α Σᵢᵢ) / Σ θᵢ², with one α for the weights that leave each unit.

    Σ is the weights' covariance, so the numerator counts those that the readings determine.
    """
    units: list[int] = []
    for matrix in law.rate.outer, *law.rate.layers, law.sensor.outer, *law.sensor.layers:
        units += [len(units) + column for _ in matrix for column in range(matrix.shape[1])]
    unit = np.array(units)
    weights = law.weights
    variances = np.linalg.pinv(curvature + np.diag(precisions), hermitian=True).diagonal()
    determined = np.bincount(unit, np.clip(1 - precisions * variances, 0, 1))
    wanted = ((determined + 1e-6) / (np.bincount(unit, weights**2) + 1e-6))[unit]
    return wanted.clip(precisions / GRADUAL, precisions * GRADUAL).clip(*PRECISIONS)
