"""Fit many signals with the same few modes: signal[k] ≈ level + Re Σⱼ amountⱼ · shapeⱼ · λⱼᵏ.

Each signal has its own amounts. They are linear, so least squares settles them inside the error,
and only λ and the shapes are searched for. This is variable projection.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from ocbook.applied.simulator.marquardt import Normal, marquardt
from ocbook.core.base import Array

STEPS = 15  # of Marquardt's
BRIEFLY = 3  # the same, after adding or pruning modes
SPARES = (4, 1, 2, 3)  # amounts added and pruned again, in turn: a sixth less error on the clock
RIDGE = 1e-6  # keeps modes that are nearly alike from cancelling one another in huge amounts
NEGLIGIBLE = 1e-6  # of a direction of the signals, beside the greatest
SLOWEST_DECAY, QUICKEST_DECAY = 1e-7, 20.0  # −log |λ|
MOST_GROWTH = 20  # the logarithm of a mode's growth over a whole signal


@dataclass(frozen=True, eq=False)
class Exponentials:
    """Modes, and how well they fit some signals.

    Attributes:
        signals: (steps, channels, signals). The first is their mean, and the rest deviate from it.
        weight: (steps, channels), by which each misfit is multiplied.
        rates: log λ of each real mode, and of one from each conjugate pair.
        shapes: (channels, modes).
        paired: Which modes are complex, and so have two real amounts.
    """

    signals: Array
    weight: Array
    rates: Array
    shapes: Array
    paired: Array

    @property
    def size(self) -> int:
        """How many real amounts a signal has."""
        return len(self.rates) + int(self.paired.sum())

    def real(self, modes: Array) -> Array:
        """One column for each real amount, from one for each mode."""
        return np.concatenate([modes.real, modes.imag[..., self.paired]], axis=-1)

    def over(self, steps: float) -> Array:
        """The matrix that advances the amounts by so many steps, or this share of one."""
        modes = np.diag(np.exp(steps * self.rates))
        return np.vstack([self.real(modes), self.real(1j * modes)[self.paired]])

    @cached_property
    def _powers(self) -> Array:
        steps = np.arange(len(self.weight))[:, None, None]
        return self.weight[..., None] * np.exp(steps * self.rates)

    @cached_property
    def _basis(self) -> Array:
        return self.real(self._powers * self.shapes).reshape(self.weight.size, -1)

    @cached_property
    def reader(self) -> Array:
        """From a flat, weighted signal less its level, to its amounts."""
        ridge = np.diag(RIDGE * np.linalg.norm(self._basis[len(self.shapes) :], axis=0) + 1e-100)
        Q, R = scipy.linalg.qr(np.vstack([self._basis, ridge]), mode="economic")
        return scipy.linalg.solve_triangular(R, Q[: self.weight.size].T)

    @cached_property
    def fitted(self) -> tuple[Array, Array, Array]:
        """The level, each signal's amounts, and its flat, weighted misfit."""
        count = len(self.shapes)
        levels = np.tile(np.eye(count), (len(self.weight), 1, 1))
        both = np.vstack(self.weight[..., None] * np.dstack([levels, self.signals]))
        amounts = self.reader @ both
        misfit = both - self._basis @ amounts
        level = np.linalg.lstsq(misfit[:, :count], misfit[:, count], rcond=None)[0]
        for part in amounts, misfit:
            part[:, count] -= part[:, :count] @ level
        return level, amounts[:, count:], misfit[:, count:]

    @property
    def error(self) -> float:
        """The sum of the squared misfits."""
        return float(np.sum(self.fitted[2] ** 2)) + 1e-30

    def normal(self) -> tuple[Array, Callable[[Array], Array]]:
        """The normal equations for the rates and shapes, stacked: real parts, then imaginary ones.

        A change δ in one of them moves the fit by Re(δ d aᵀ), where a is its mode's complex amount
        in each signal, and d is the mode's derivative less what new amounts absorb (Kaufman, 1975).
        So JᵀJ needs only the products of the d and those of the a.
        """
        amounts = self.fitted[1]
        channels, count = self.shapes.shape
        a = amounts[:count].astype(complex)
        a[self.paired] -= 1j * amounts[count:]
        a = np.tile(a, (1 + channels, 1))
        by_rate = np.arange(len(self.weight))[:, None, None] * self._powers * self.shapes
        by_shape = self._powers[:, :, None] * np.eye(channels)[..., None]
        d = np.concatenate([by_rate[:, :, None], by_shape], axis=2).reshape(self.weight.size, -1)
        d -= (self._basis @ (self.reader @ d.view(float))).view(complex)
        plain = (d.T @ d) * (a @ a.T)
        conjugate = (d.conj().T @ d) * (a.conj() @ a.T)
        plus, minus = (conjugate + plain) / 2, (conjugate - plain) / 2

        def pull(misfit: Array) -> Array:
            slope = np.sum(d * (misfit.reshape(len(d), -1) @ a.T), axis=0)
            return np.append(slope.real, -slope.imag)

        return np.block([[plus.real, -plus.imag], [minus.imag, minus.real]]), pull


def fit_exponentials(signals: Array, weight: Array, count: int, bounded: bool) -> Exponentials:
    """At most ``count`` real amounts for (signals, steps, channels). No ``bounded`` mode grows."""
    mean = signals.mean(axis=0)
    deviations = ((signals - mean) * weight).reshape(len(signals), -1) / np.sqrt(len(signals))
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(deviations.T @ deviations))
    rank = int(np.sum(variances[: 3 * count] > NEGLIGIBLE**2 * variances[0]))
    directions = directions[:, :rank].reshape(*weight.shape, rank) / weight[..., None]
    principal = np.dstack([mean, directions * np.sqrt(variances[:rank])])

    count = min(count, rank)
    modes = Exponentials(principal, weight, *_guessed(directions[..., :count], weight))
    modes = _improved(modes, bounded, STEPS)
    # No small change turns one harmonic into another, so offer modes for what is still missed.
    for spare in SPARES:
        missed = np.linalg.svd(modes.fitted[2], full_matrices=False)[0][:, :spare]
        new = _guessed(missed.reshape(*weight.shape, -1) / weight[..., None], weight)
        both = zip((modes.rates, modes.shapes, modes.paired), new, strict=True)
        trial = _improved(Exponentials(principal, weight, *map(np.hstack, both)), bounded, BRIEFLY)
        while trial.size > count and len(trial.rates) > 1:
            trial = _improved(_pruned(trial, trial.size - count), bounded, BRIEFLY)
        modes = trial if trial.error < modes.error and trial.size <= count else modes
    return _improved(modes, bounded, STEPS)


def _guessed(directions: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Rates, shapes and pairing, if one step on these directions are combinations of themselves."""
    both = weight[1:, :, None] * [directions[:-1], directions[1:]]
    now, later = both.reshape(2, -1, directions.shape[2])
    values, vectors = np.linalg.eig(np.linalg.lstsq(now, later, rcond=None)[0])
    values, vectors = values[values.imag >= 0], vectors[:, values.imag >= 0]
    paired = values.imag > 0
    decays = np.log(np.abs(values) + 1e-300).clip(-QUICKEST_DECAY, -SLOWEST_DECAY)
    return decays + 1j * np.angle(values) * paired, directions[0] @ vectors + 0j, paired


def _pruned(modes: Exponentials, excess: int) -> Exponentials:
    """Without the mode that the others replace best, for each amount that has to go."""
    numbers = np.arange(len(modes.rates))
    owners = np.append(numbers, numbers[modes.paired])

    def cost(number: int) -> float:
        reader = modes.reader[owners == number]
        amounts = modes.fitted[1][owners == number]
        lost = np.sum(amounts * (np.linalg.pinv(reader @ reader.T) @ amounts))
        return float(lost / min(len(amounts), excess))

    kept = numbers != np.argmin([cost(number) for number in range(len(numbers))])
    rates, shapes, paired = (part[..., kept] for part in (modes.rates, modes.shapes, modes.paired))
    return replace(modes, rates=rates, shapes=shapes, paired=paired)


def _improved(first: Exponentials, bounded: bool, steps: int) -> Exponentials:
    """Better rates and shapes. Each is searched for in units that move the fit alike."""
    start = np.vstack([first.rates, first.shapes])
    count = len(first.rates)
    fastest = -SLOWEST_DECAY if bounded else MOST_GROWTH / len(first.weight)
    effects = np.abs(first.normal()[0].diagonal()) + 1e-6 * first.error
    units = np.sqrt(first.fitted[2].size / effects)

    def moved(change: Array) -> Exponentials:
        real, imaginary = (units * change).reshape(2, *start.shape)
        both = start + real + 1j * imaginary * first.paired
        both[0].real = both[0].real.clip(-QUICKEST_DECAY, fastest)
        return replace(first, rates=both[0], shapes=both[1:])

    def attempt(change: Array) -> tuple[Array, Exponentials]:
        modes = moved(change)
        return modes.fitted[2].ravel(), modes

    def normal(modes: Exponentials) -> Normal:
        curvature, pull = modes.normal()
        free = units.copy()
        # A rate that presses against its limit stays there.
        free[:count] *= (modes.rates.real < fastest) | (pull(modes.fitted[2])[:count] < 0)
        return curvature * np.outer(free, free), lambda misfit: free * pull(misfit)

    *_, (change, _) = marquardt(0 * units, attempt, normal, 0, steps)
    return moved(change)
