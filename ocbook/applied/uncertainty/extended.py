"""A state-space model as the extended filter sees it: linearised about each belief."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.simulator.state_space import StateSpaceModel, Stepping
from ocbook.applied.uncertainty.dynamics import Dynamics, Linear, Local
from ocbook.core.analysis.coordinates import require_model
from ocbook.core.base import Array
from ocbook.core.models.koopman import Model

PARTS = 8  # that each belief is split into: more find a start more surely, and slowly
NARROW = 0.5  # a part's share of the belief's width
SECOND_ORDER = 1.5  # the weight of the error of linearising: more widens the beliefs


def dynamics_of(
    model: Stepping, noise: ArrayLike | None, state_noise: ArrayLike | None
) -> Dynamics:
    """The kind that suits this model: extended, unless it is linear."""
    require_model(model, Stepping)
    kind = Linear if isinstance(model, Model) else Extended
    return kind(model, noise, state_noise)


class Extended(Dynamics):
    """A state-space model, linearised about each belief. It follows one run at a time."""

    model: StateSpaceModel

    def beliefs(self) -> tuple[Array, Array]:
        """Each belief split into narrow ones, since a wide one can settle on a wrong state."""
        means, roots = super().beliefs()
        if self.model.outputs_only:
            return means, roots
        draws = np.random.default_rng(0).normal(size=(PARTS // 2, roots.shape[1]))
        left, _, right = np.linalg.svd(draws, full_matrices=False)  # evens out their spread
        draws = np.sqrt(len(draws) * (1 - NARROW**2)) * np.vstack([left, -left]) @ right
        return np.vstack(means[:, None] + draws @ roots), NARROW * roots.repeat(PARTS, axis=0)

    def step(self, z: Array, root: Array, u: Array) -> Local:
        """The next z. Below zero, a law in logarithms is arbitrary and can trap the belief."""
        law = self.model.law
        known = self.known
        offsets, points, v, inward = self._points(np.maximum(z, self.floor), root, u)
        later, slopes, _ = law.step_slopes(points, v)
        s = law.decode(later)
        slopes = (law.stretch(s) / known.scale)[..., None] * slopes[..., : law.size] * inward
        return _linearised((s - known.mean) / known.scale, slopes, offsets)

    def readout(self, z: Array, root: Array, u: Array, lag: int) -> Local:
        """As for a linear model, but the newest outputs come from the sensor."""
        values, rows, _ = super().readout(z, root, u, lag)
        if lag or not self._reads_sensor:
            return values, rows, None
        offsets, points, v, inward = self._points(z, root, u)
        y, slopes, _ = self.model.law.read_slopes(points, v)
        y, slopes, missed = _linearised(y, slopes[..., : z.shape[-1]] * inward, offsets)
        spread = self._among_both
        rest = 1 - self._among_both.sum(axis=0)
        return rest * values + y @ spread, rest[:, None] * rows + spread.T @ slopes, missed @ spread

    def _points(self, z: Array, root: Array, u: Array) -> tuple[Array, Array, Array, Array]:
        """The offsets 0 and ±√3 · root, the law's arguments there, and their slopes by z."""
        law = self.model.law
        known = self.known
        offsets = _directions(root.shape[1]) @ root
        s = known.mean + known.scale * (z + offsets).reshape(-1, law.size)
        inward = known.scale / law.stretch(s)
        return offsets, law.encode(s), law.drive(u).repeat(len(s), axis=0), inward[:, None]

    def _linear_parts(self) -> tuple[Array, Array]:
        law = self.model.law
        known = self.known
        p = len(self.model.output_names)
        self.basis = np.eye(law.size)
        self.floor = np.full(law.size, -np.inf)
        self._among_both = np.eye(p, self.n + p, self.n)
        self._reads_sensor = p > 0
        if self.model.outputs_only:
            # The states are the outputs, and linear in z unless the sensor has units.
            self._among_both += np.eye(p, self.n + p)
            self._reads_sensor = bool(law.sensor.layers)
        if law.knees is not None:
            low, high = self.model.state_channels.limits
            logarithmic = np.flatnonzero((low >= 0) & (law.knees[: self.n] < high))
            self.floor[logarithmic] = -(known.mean / known.scale)[logarithmic]
        return np.zeros((p, law.size + 1)), self.model.D


@cache
def _directions(rank: int) -> Array:
    return np.sqrt(3) * np.vstack([np.zeros(rank), np.eye(rank), -np.eye(rank)])


def _linearised(values: Array, slopes: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """A function near each belief, from its values and its mean slope at the offsets.

    One tangent would take a wide belief for a narrow one, and a precise model would never recover.
    So what the slope misses shifts the mean, exactly for a quadratic, and counts as noise.
    """
    beliefs, count, size = offsets.shape
    values = _bounded(values).reshape(beliefs, count, -1)
    slopes = _bounded(slopes).reshape(beliefs, count, -1, size).sum(axis=1) / count
    missed = (values - values[:, :1] - offsets @ slopes.swapaxes(1, 2))[:, 1:]
    return values[:, :1] + missed.sum(axis=1, keepdims=True) / 6, slopes, SECOND_ORDER / 3 * missed


def _bounded(values: Array) -> Array:
    """A belief that runs away, even to NaN, must not take the rest with it."""
    return np.fmin(np.fmax(values, -1e4), 1e4)
