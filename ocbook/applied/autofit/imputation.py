"""Guess one channel from others, by a ridge regression that leave-one-out error chooses.

An output is a function of the state. A state is a function of a window of outputs, if it is
observable (Corollary 9).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from ocbook.applied.autofit.comparison import Selected, select
from ocbook.applied.simulator.flow import knees_of
from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.logarithms import soft_exp, soft_log
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows, bridged, chunks
from ocbook.core.dictionaries import Features, Polynomial, Radial
from ocbook.core.fitting.samples import STEPS_PER_TIME_SCALE
from ocbook.core.models.choices import Choice

MOST_READINGS = 2048
MOST_FUNCTIONS = 200
RIDGES = 10.0 ** np.arange(-14, 1)
REACH = 3  # coarse steps that a window of sensors spans on either side
MOST_SENSORS = 8
ALIASED = 0.25  # a share of variance lost that rules interpolation out, however its rival fares
BEYOND = 0.1  # the share of the readings' range by which a guess may lie outside it
Function = Callable[[Array], Array]


class Bridge:
    """Two ways to guess the states of some runs. Inputs and complete states count as sensors.

    Attributes:
        coarse_step: The sensors' unit of time, in samples.
        clock: The time plus the distance that the sensors have moved, equally weighted.
    """

    def __init__(self, windows: Windows) -> None:
        self.windows = windows
        gappy = np.isnan(windows.x).any(axis=0)
        self.most = max(MOST_READINGS // max(gappy.sum(), 1), MOST_READINGS // 8)
        y = bridged(windows.y[:, : 0 if windows.outputs_only else None])
        sensors = np.hstack([y, windows.u, windows.x[:, ~gappy]])[:, :MOST_SENSORS]
        self.sensors = soft_log(sensors, knees_of(sensors))
        quickest = replace(windows, x=sensors).time_scales.min(initial=len(sensors))
        room = np.median(windows.remaining) / (2 * REACH)
        self.coarse_step = max(1, int(min(quickest / STEPS_PER_TIME_SCALE, room)))
        rows = np.arange(len(sensors))
        before = sensors[rows - np.minimum(windows.position, self.coarse_step)]
        after = sensors[rows + np.minimum(windows.remaining, self.coarse_step)]
        speed = np.linalg.norm((after - before) / mean_and_scale(sensors)[1], axis=1)
        self.clock = np.cumsum(1 + speed / (speed.mean() or 1))

    def filled(self, state: int, name: str) -> tuple[Array, float, Choice]:
        """A state at every sample, the error to expect of the guesses, and how they were made.

        Both ways are tried on every fourth reading, from the other readings. Interpolation is
        used no further from a reading than it was tried.
        """
        x = self.windows.x[:, state]
        position = self.windows.position
        missed = np.isnan(x)
        read = np.flatnonzero(~missed)
        rank = np.arange(len(read)) - np.searchsorted(read, read - position[read])
        followed = np.diff(read, append=2 * len(x)) <= self.windows.remaining[read]
        hidden = read[(rank % 4 == 1) & followed]
        guess, error = self.regressed(x)
        errors = np.full(len(x), error)
        blind = not self.sensors.size
        way = "by the mean" if blind else "from the sensors"
        evidence = f"Leave-one-out error: {error:.3g}"
        if len(hidden):
            fewer = np.where(np.isin(np.arange(len(x)), hidden), np.nan, x)
            curve, distance = self.interpolated(fewer)
            regressed, _ = self.regressed(fewer)
            tried = np.array([regressed, curve])[:, hidden] - x[hidden]
            by_sensors, by_curve = np.mean(tried**2, axis=1) / (x[read].var() or 1)
            curve, nearest = self.interpolated(x)
            near = missed & (nearest <= np.median(distance[hidden]))
            # Hiding a reading doubled its gap, and 1 − error decays as exp(−gap²).
            by_curve = 1 - (1 - by_curve) ** 0.25 if by_curve < 1 else by_curve
            # As far as the sensors explain the state, what a curve loses of them it loses of it.
            aliased = (1 - error) * self.aliasing(missed, near)
            by_curve = max(by_curve, aliased)
            errors[:] = max(error, by_sensors)
            evidence = f"Error on hidden readings: {way} {by_sensors:.3g}"
            evidence += f"; interpolated {by_curve:.3g}"
            if (by_curve < by_sensors or blind) and aliased < ALIASED and near.any():
                guess[near] = curve[near]
                errors[near] = by_curve
                long_gaps = (missed & ~near).any()
                way = f"interpolated, and {way} in long gaps" if long_gaps else "interpolated"
        margin = BEYOND * np.ptp(x[read])
        guess = np.where(missed, guess.clip(x[read].min() - margin, x[read].max() + margin), x)
        choice = Choice(f"{missed.sum()} missed readings of {name}", way, evidence)
        return guess, float(errors[missed].mean()), choice

    def aliasing(self, missed: Array, near: Array) -> float:
        """The share of the smoothest sensor's variance that interpolating over these gaps loses.

        Readings taken once a cycle look smooth, and only a sensor can show that they are not.
        """
        losses = [
            np.mean((self.interpolated(np.where(missed, np.nan, y))[0] - y)[near] ** 2) / y.var()
            for y in self.sensors.T
            if near.any() and y.var()
        ]
        return float(min(losses, default=0))

    def regressed(self, x: Array) -> tuple[Array, float]:
        """x as a function of a window of the sensors, and the share of its variance that it misses.

        Near the ends of a run the window looks only one way, and has a regression of its own.
        """
        windows = self.windows
        read = np.flatnonzero(~np.isnan(x))
        knee = knees_of(x[read, None])
        z = soft_log(x, knee)
        guess = np.full(len(z), z[read].mean())
        errors = np.ones(len(z))
        pending = np.full(len(z), self.sensors.size > 0)
        for first in (-REACH, 0, -2 * REACH):
            lags = self.coarse_step * np.arange(first, first + 2 * REACH + 1)
            fits = (windows.position >= -lags[0]) & (windows.remaining >= lags[-1])
            known = at_random(read[fits[read]], self.most)
            wanted = np.flatnonzero(fits & pending)
            if len(known) >= len(lags) and len(wanted):
                window = partial(around, windows, self.sensors, lags=lags)
                found = regression("", window(known), z[known], lambda values: values)
                guess[wanted] = evaluated(found.value, window, wanted)
                errors[wanted] = found.error / (z[read].var() or 1)
                pending[wanted] = False
        margin = BEYOND * np.ptp(z[read])
        guess = guess.clip(z[read].min() - margin, z[read].max() + margin)
        return soft_exp(guess, knee), float(errors.mean())

    def interpolated(self, x: Array) -> tuple[Array, Array]:
        """Monotone cubics through each run's readings, and the samples to the nearest reading."""
        guess = x.copy()
        nearest = np.full(len(x), np.inf)
        for rows in np.split(np.arange(len(x)), np.flatnonzero(self.windows.position == 0)[1:]):
            if len(read := rows[~np.isnan(x[rows])]) > 1:
                curve = scipy.interpolate.PchipInterpolator(self.clock[read], x[read])
                guess[rows] = curve(self.clock[rows])
                nearest[rows] = scipy.ndimage.distance_transform_edt(np.isnan(x[rows]))
        return guess, nearest


def around(windows: Windows, values: Array, rows: Array, lags: Array) -> Array:
    """The values at these lags from each row, and the conditions. A run's ends are repeated."""
    inside = np.clip(lags, -windows.position[rows, None], windows.remaining[rows, None])
    window = values[rows[:, None] + inside].reshape(len(rows), len(lags) * values.shape[1])
    return window if windows.codes is None else np.hstack([window, windows.codes[rows]])


def evaluated(function: Function, arguments: Function, rows: Array) -> Array:
    width = MOST_FUNCTIONS + arguments(rows[:1]).size
    return np.concatenate([function(arguments(part)) for part in chunks(rows, width)])


def regression(decision: str, x: Array, y: Array, linear: Function) -> Selected[Function]:
    """The best function from x to y. Besides its dictionary, each has the terms ``linear(x)``."""
    fits = (
        (f"filled from {name}, ridge {ridge:g}", fit)
        for name, features in _dictionaries(x)
        for ridge, fit in _ridge_fits(linear, features, x, y)
    )
    found = select(decision, fits, lambda fit: fit[0], "Leave-one-out error", enough=0)
    return Selected(found.value[1], *found[1:])


def _dictionaries(states: Array) -> Iterator[tuple[str, Features]]:
    room = min(MOST_FUNCTIONS, len(states) // 3)
    for degree in range(1, 6):
        if Polynomial(degree).size(states.shape[1]) <= room:
            yield f"a polynomial of degree {degree}", Polynomial(degree).build(states)
    for name, warp in ("radial functions", False), ("warped radial functions", True):
        yield name, Radial(max(room, 1)).build(states, warp=warp)


def _ridge_fits(
    linear: Function, features: Features, states: Array, y: Array
) -> Iterator[tuple[float, tuple[float, Function]]]:
    """Each ridge, with the leave-one-out error and the fitted function."""

    def lift(states: Array) -> Array:
        return np.hstack([linear(states), features(states)])

    def smoother(slopes: Array, states: Array) -> Array:
        return (lift(states) - mean) / scale @ slopes + y.mean()

    mean, scale = mean_and_scale(lift(states))
    U, singular, directions = np.linalg.svd((lift(states) - mean) / scale, full_matrices=False)
    projected = U.T @ (y - y.mean())
    for ridge in RIDGES:
        gain = singular / (singular**2 + ridge * len(y))
        leverage = np.minimum(U**2 @ (singular * gain) + 1 / len(y), 1 - 1e-9)
        left_out = (y - y.mean() - U @ (singular * gain * projected)) / (1 - leverage)
        slopes = (gain * projected) @ directions
        yield ridge, (float(np.mean(left_out**2)), partial(smoother, slopes))
