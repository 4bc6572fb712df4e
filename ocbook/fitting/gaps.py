"""Stand-ins for missed readings, for the dictionaries that are learned.

Learned observables are flexible, so a W_h fitted only where the sensor was read can go far wrong
in between. A smooth function of the state, fitted to the readings, is a safer guide there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ocbook._base import Array
from ocbook.data.channels import mean_and_scale
from ocbook.data.windows import chunks
from ocbook.dictionaries import Features, Polynomial, Radial
from ocbook.fitting.problem import Problem

MOST_READINGS = 2048
MOST_FUNCTIONS = 200
RIDGES = 10.0 ** np.arange(-14, 1)


def with_gaps_filled(problem: Problem) -> Problem:
    """The same problem with every training output present. Validation runs keep their gaps."""
    windows, generator = problem.windows, problem.generator()
    if not np.isnan(windows.y).any():
        return problem

    def states(rows: Array) -> Array:
        # A run's first samples have no full window, so theirs repeat the very first.
        lags = np.minimum(np.arange(windows.delays), windows.position[rows, None])
        return windows.x[rows[:, None] - lags].reshape(len(rows), -1)

    y = windows.y.copy()
    for channel in np.flatnonzero(np.isnan(y).any(axis=0)):
        missed = np.isnan(y[:, channel])
        read = generator.permutation(np.flatnonzero(~missed))[:MOST_READINGS]
        fits = (
            fit
            for features in _dictionaries(states(read))
            for fit in _ridge_fits(problem, features, states(read), y[read, channel])
        )
        _, smoother = min(fits, key=lambda fit: fit[0])
        for rows in chunks(np.flatnonzero(missed), MOST_FUNCTIONS + problem.sample.shape[1]):
            y[rows, channel] = smoother(states(rows))
    return replace(problem, windows=replace(windows, y=y))


def _dictionaries(states: Array) -> Iterator[Features]:
    room = min(MOST_FUNCTIONS, len(states) // 3)
    for degree in range(1, 6):
        if Polynomial(degree).size(states.shape[1]) <= room:
            yield Polynomial(degree).build(states)
    for warp in (False, True):
        yield Radial(max(room, 1)).build(states, warp=warp)


def _ridge_fits(
    problem: Problem, features: Features, states: Array, y: Array
) -> Iterator[tuple[float, Callable[[Array], Array]]]:
    """For each ridge, the leave-one-out error and the fitted function."""

    def lift(states: Array) -> Array:
        return np.hstack([problem.z(states), features(states)])

    def smoother(slopes: Array, states: Array) -> Array:
        return (lift(states) - mean) / scale @ slopes + y.mean()

    mean, scale = mean_and_scale(lift(states))
    U, singular, directions = np.linalg.svd((lift(states) - mean) / scale, full_matrices=False)
    projected = U.T @ (y - y.mean())
    for ridge in RIDGES:
        gain = singular / (singular**2 + ridge * len(y))
        leverage = np.minimum(U**2 @ (singular * gain) + 1 / len(y), 1 - 1e-9)
        left_out = (y - y.mean() - U @ (singular * gain * projected)) / (1 - leverage)
        yield float(np.mean(left_out**2)), partial(smoother, (gain * projected) @ directions)
