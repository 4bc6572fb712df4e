"""Bounded selections of the samples, which favour the starts of runs.

Runs end up alike, near an attractor. Their starts are rare, and forecasts begin there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ocbook.core.base import Array
from ocbook.core.fitting.samples import Samples

HORIZON = 256  # coarse steps: the longest forecast that an estimator learns from
YOUTH = 6  # coarse steps for which a run is favoured: a quarter less error on cycles and plates
# A run's very start gets more interest, shared out once there are plenty of runs. Otherwise starts
# would crowd out the rest, and a small network's error would nearly double.
FIRST_INTEREST = 3
PLENTY = 1000
SEGMENT = 4  # neighbouring pairs share their lifts
FIRST_STARTS = 256
LATER_STARTS = 300
FIRST_WEIGHT = 4.0  # of a forecast from a run's very start: a tenth less error on most systems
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
        future: What follows each start, (starts, steps, states and outputs).
        future_u: The inputs along the way, (starts, steps, inputs).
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


def draw_pairs(samples: Samples, count: int, generator: np.random.Generator) -> Array:
    """The sorted rows of about ``count`` windows that have a successor."""
    windows = samples.windows
    segment = max(1, SEGMENT // samples.coarse_step)
    if len(windows.pairs) <= count:
        return windows.pairs
    heads = windows.pairs[windows.age(windows.pairs) % segment == 0]
    ages = windows.age(heads) // samples.coarse_step
    boost = FIRST_INTEREST * min(1, PLENTY / len(windows.firsts))
    interest = _interest(ages) + np.where(ages == 0, boost, 0)
    chosen = _draw(heads, interest, count // segment, generator)
    rows = np.unique(chosen[:, None] + np.arange(segment))
    return rows[windows.is_pair(rows)]


def with_successors(samples: Samples, pairs: Array) -> Array:
    """The sorted rows of both sides of these pairs."""
    return np.union1d(pairs, pairs + samples.windows.stride)


def draw_batch(samples: Samples, pairs: Array, generator: np.random.Generator) -> Batch:
    """These pairs, and forecasts from some of them."""
    windows = samples.windows
    stride = samples.windows.stride
    rows = with_successors(samples, pairs)
    ages = windows.age(pairs) // samples.coarse_step
    firsts = generator.permutation(pairs[ages == 0])[:FIRST_STARTS]
    others = _draw(pairs[ages > 0], _interest(ages[ages > 0]), LATER_STARTS, generator)
    starts = np.concatenate([firsts, others])

    n, p = stride * samples.state_width, stride * len(samples.outputs)
    longest = min(windows.remaining[starts].max() // stride, HORIZON)
    affordable = max(16, MOST_TARGETS // len(starts) // (n + p))
    ahead = stride * np.arange(1, 1 + min(longest, affordable))
    inside = ahead <= windows.remaining[starts, None]
    reached = starts[:, None] + np.where(inside, ahead, stride)

    by_start = np.where(np.isin(starts, firsts), FIRST_WEIGHT, 1.0)
    weight = np.where(inside, by_start[:, None], 0)[..., None]
    # Fixed rows forecast the states as they always did, so those are no target.
    per_state = 0 if len(samples.fixed.K) else 1 / n
    per_output = OUTPUT_WEIGHT / max(p, 1)
    by_channel = np.repeat([per_state, per_output], [n, p])
    return Batch(
        windows.states(rows),
        np.searchsorted(rows, pairs),
        np.searchsorted(rows, pairs + stride),
        samples.y(pairs),
        samples.u(pairs),
        np.searchsorted(rows, starts),
        np.concatenate([_newest_z(samples, reached), samples.y(reached)], axis=-1),
        samples.u(reached - stride),
        weight / weight.sum() * by_channel,
    )


def _newest_z(samples: Samples, rows: Array) -> Array:
    """The entries of z that a forecast reads: each window's newest ``stride`` samples."""
    windows = samples.windows
    needed, where = np.unique(rows[..., None] - np.arange(windows.stride), return_inverse=True)
    single = replace(windows, delays=1, past=0, codes=None)
    z = samples.z(single.states(needed))
    return z[where].reshape(*rows.shape, -1)


def _interest(ages: Array) -> Array:
    return np.exp(-ages / YOUTH) + 0.05


def _draw(rows: Array, interest: Array, count: int, generator: np.random.Generator) -> Array:
    if len(rows) <= count:
        return rows
    return generator.choice(rows, count, replace=False, p=interest / interest.sum())
