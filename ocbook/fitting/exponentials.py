"""Fit many signals with the same few modes: signal[k] ≈ level + Re Σⱼ amountⱼ · shapeⱼ · λⱼᵏ.

Each signal has its own amounts. They are linear, so least squares settles them inside the error
and only λ and the shapes are searched for: variable projection.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from ocbook._base import Array

STEPS = 400
RIDGE = 1e-6  # keeps modes that are nearly alike from cancelling one another in huge amounts
NEGLIGIBLE = 1e-6  # of a direction of the signals, beside the greatest
SLOWEST_DECAY, QUICKEST_DECAY = 1e-7, 20.0  # −log |λ|


@dataclass(frozen=True, eq=False)
class Exponentials:
    """Modes, and how well they fit some signals.

    Attributes:
        signals: (steps, channels, signals). The first is their mean, and the rest deviate from it.
        weight: (steps, channels), by which each error is multiplied.
        rates: log λ of each real mode, and of one from each conjugate pair.
        shapes: (channels, modes).
        paired: Which modes are complex, and so have two real amounts.
    """

    signals: Array
    weight: Array
    rates: Array
    shapes: Array
    paired: Array

    @cached_property
    def _powers(self) -> Array:
        steps = np.arange(len(self.weight))[:, None, None]
        return self.weight[..., None] * np.exp(steps * self.rates)

    def real(self, modes: Array) -> Array:
        """One column for each real amount, from one for each mode."""
        return np.concatenate([modes.real, modes.imag[..., self.paired]], axis=-1)

    @cached_property
    def _basis(self) -> Array:
        return self.real(self._powers * self.shapes).reshape(self.weight.size, -1)

    @cached_property
    def reader(self) -> Array:
        """The amounts in a flat, weighted signal less its level, as (amounts, steps · channels)."""
        ridge = np.diag(RIDGE * np.linalg.norm(self._basis[len(self.shapes) :], axis=0) + 1e-100)
        Q, R = scipy.linalg.qr(np.vstack([self._basis, ridge]), mode="economic", check_finite=False)
        return scipy.linalg.solve_triangular(R, Q[: self.weight.size].T, check_finite=False)

    @cached_property
    def fitted(self) -> tuple[Array, Array, Array]:
        """The level, each signal's amounts, and its weighted misfit."""
        channels = len(self.shapes)
        levels = np.broadcast_to(np.eye(channels), (len(self.weight), channels, channels))
        both = self.weight[..., None] * np.concatenate([levels, self.signals], axis=-1)
        both = both.reshape(self.weight.size, -1)
        amounts = self.reader @ both
        both = np.vstack([amounts, both - self._basis @ amounts])
        level = np.linalg.lstsq(both[len(amounts) :, :channels], both[len(amounts) :, channels])[0]
        both[:, channels] -= both[:, :channels] @ level
        return level, *np.split(both[:, channels:], [len(amounts)])

    @property
    def step(self) -> Array:
        """The matrix that advances the amounts by one step."""
        return self.over(1.0)

    def over(self, steps: float) -> Array:
        """The matrix that advances the amounts by so many steps, or this share of one."""
        modes = np.diag(np.exp(steps * self.rates))
        return np.vstack([self.real(modes), self.real(1j * modes)[self.paired]])

    def slopes(self) -> tuple[float, Array, Array]:
        """The squared misfit, its gradient by (rates, shapes), and a size for each derivative."""
        _, amounts, misfit = self.fitted
        count = len(self.rates)
        each = amounts[:count].astype(complex)
        each[self.paired] -= 1j * amounts[count:]
        pull = -2 * (misfit @ each.T).reshape(*self.weight.shape, count)
        by_shape = pull * self._powers
        by_rate = np.arange(len(pull))[:, None, None] * self._powers * self.shapes
        gradient = np.vstack([(pull * by_rate).sum(axis=(0, 1)), by_shape.sum(axis=0)]).conj()
        sizes = [np.linalg.norm(by_rate, axis=(0, 1)), *np.linalg.norm(self._powers[1:], axis=0)]
        return np.sum(misfit**2), gradient, np.array(sizes) * np.linalg.norm(each, axis=1)


def fit_exponentials(signals: Array, weight: Array, count: int, bounded: bool) -> Exponentials:
    """At most ``count`` real amounts for (signals, steps, channels). No ``bounded`` mode grows."""
    mean = signals.mean(axis=0)
    deviations = ((signals - mean) * weight).reshape(len(signals), -1) / np.sqrt(len(signals))
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(deviations.T @ deviations))
    rank = np.sum(variances[: 3 * count] > NEGLIGIBLE**2 * variances[0])
    directions = directions[:, :rank].reshape(*weight.shape, rank) / weight[..., None]
    few = np.concatenate([mean[..., None], directions * np.sqrt(variances[:rank])], axis=-1)

    # The leading directions, one step on, are nearly combinations of themselves.
    leading = directions[..., :count]
    now, later = (np.vstack(weight[1:, :, None] * part) for part in (leading[:-1], leading[1:]))
    values, vectors = np.linalg.eig(np.linalg.lstsq(now, later)[0])
    values, vectors = values[values.imag >= 0], vectors[:, values.imag >= 0]
    paired = values.imag > 0
    rates = np.log(np.abs(values) + 1e-300) + 1j * np.angle(values) * paired
    rates.real = rates.real.clip(-QUICKEST_DECAY, -SLOWEST_DECAY if bounded else None)
    start = np.vstack([rates, leading[0] @ vectors])

    def modes(scaled: Array) -> Exponentials:
        rates, *shapes = start + scaled.view(complex).reshape(start.shape) / sizes
        return Exponentials(few, weight, rates, np.array(shapes), paired)

    def error(scaled: Array) -> tuple[float, Array]:
        misfit, gradient, _ = modes(scaled).slopes()
        return np.log(misfit), (gradient / sizes / misfit).view(float).ravel()

    misfit, _, sizes = Exponentials(few, weight, start[0], start[1:], paired).slopes()
    sizes = sizes / np.sqrt(misfit) + 1e-3
    low, high = np.full((2, 2 * start.size), [[-np.inf], [np.inf]])
    decays = slice(0, 2 * len(rates), 2)
    most = -SLOWEST_DECAY if bounded else 20 / len(weight)
    low[decays], high[decays] = (np.array([[-QUICKEST_DECAY], [most]]) - rates.real) * sizes[0]
    found = scipy.optimize.minimize(
        error,
        np.zeros(len(low)),
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(low, high),
        options={"maxiter": STEPS, "maxcor": 30},
    )
    return modes(found.x)
