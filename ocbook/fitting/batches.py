"""Bounded samples of the training data, on which forecasts of many steps are judged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ocbook._base import Array
from ocbook.fitting.problem import MOST_HORIZON, Problem

SEGMENT = 4  # neighbouring pairs share their lifts
MOST_RUNS = 256
LATER_STARTS = 300  # forecasts from inside runs, besides those from their first windows
FIRST_WEIGHT = 4.0
OUTPUT_WEIGHT = 0.25  # all outputs together, against all states together
MOST_TARGETS = 2**19


@dataclass(frozen=True, eq=False)
class Batch:
    """Pairs of windows, and the futures of some of them. Indices point into ``windows``.

    Attributes:
        windows: In the user's units.
        now, later: The two sides of each pair.
        y: The standardised outputs at ``now``.
        u: The standardised inputs between the two sides.
        starts: The windows that forecasts start from.
        future: What follows each start, (starts, horizon, states and outputs).
        future_u: The inputs along the way, (starts, horizon, inputs).
        weight: The share of each entry of ``future`` in the loss, zero past a run's end.
    """

    windows: Array
    now: Array
    later: Array
    y: Array
    u: Array
    starts: Array
    future: Array
    future_u: Array
    weight: Array


def _ages(problem: Problem, rows: Array) -> Array:
    """How many windows of the same run precede each of these."""
    return problem.windows.position[rows] - problem.windows.delays + 1


def draw_pairs(problem: Problem, count: int, generator: np.random.Generator) -> Array:
    """About ``count`` pairs, favouring the starts of runs.

    Runs end up alike, near an attractor. Their starts are rare, and forecasts begin there.
    """
    windows = problem.windows
    if len(windows.pairs) <= count:
        return windows.pairs
    heads = windows.pairs[_ages(problem, windows.pairs) % SEGMENT == 0]
    ages = _ages(problem, heads)
    chosen = _draw(heads, _interest(ages) + 3 * (ages == 0), count // SEGMENT, generator)
    rows = chosen[:, None] + np.arange(SEGMENT)
    return np.sort(rows[np.arange(SEGMENT) <= windows.remaining[chosen, None] - windows.stride])


def draw_batch(problem: Problem, count: int, generator: np.random.Generator) -> Batch:
    """A batch of about ``count`` pairs."""
    windows, stride = problem.windows, problem.windows.stride
    pairs = draw_pairs(problem, count, generator)
    rows = np.union1d(pairs, pairs + stride)
    ages = _ages(problem, pairs)
    firsts = generator.permutation(pairs[ages == 0])[:MOST_RUNS]
    others = _draw(pairs[ages > 0], _interest(ages[ages > 0]), LATER_STARTS, generator)
    starts = np.concatenate([firsts, others])

    n, p = stride * problem.state_width, stride * len(problem.outputs)
    longest = int(windows.remaining[starts].max()) // stride
    horizon = min(longest, MOST_HORIZON, max(16, MOST_TARGETS // (len(starts) * (n + p))))
    ahead = stride * np.arange(1, horizon + 1)
    inside = ahead <= windows.remaining[starts, None]
    reached = starts[:, None] + np.where(inside, ahead, stride)
    future = np.concatenate([problem.newest_z(windows, reached), problem.y(windows, reached)], -1)

    by_start = np.where(np.arange(len(starts)) < len(firsts), FIRST_WEIGHT, 1.0)
    weight = (by_start[:, None] * inside)[..., None]
    # Stage 3 of a sequential fit cannot change the forecast of the states.
    states = np.full(n, (problem.dynamics is None) / n)
    weight = weight / weight.sum() * np.append(states, np.full(p, OUTPUT_WEIGHT / max(p, 1)))
    return Batch(
        windows.states(rows),
        np.searchsorted(rows, pairs),
        np.searchsorted(rows, pairs + stride),
        problem.y(windows, pairs),
        problem.u(windows, pairs),
        np.searchsorted(rows, starts),
        future,
        problem.u(windows, reached - stride),
        weight,
    )


def _interest(ages: Array) -> Array:
    return np.exp(-ages / 6) + 0.05


def _draw(rows: Array, interest: Array, count: int, generator: np.random.Generator) -> Array:
    if len(rows) <= count:
        return rows
    return generator.choice(rows, count, replace=False, p=interest / interest.sum())
