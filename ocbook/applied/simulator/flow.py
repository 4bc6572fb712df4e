"""Fit the law to single steps of a few measured states. We call such a law a flow."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from ocbook.applied.simulator.batches import draw_pairs
from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.marquardt import ACCELERATIONS, Normal, marquardt, normal_equations
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.terms import Terms
from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.logarithms import is_positive_but_for_noise, soft_log
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries.radial import spread_out
from ocbook.core.fitting.samples import NOTHING, TYPICAL, Samples

MOST_CHANNELS = 10
HIDDEN = (12, 12)
SUBSTEPS = 8  # to a coarse step
SAMPLES = 400  # well spread ones, and as many again at random
MOST_TARGETS = 2000
LONGEST_GAP = 32  # from one reading to the next, over which a whole forecast is differentiated
ENOUGH_READ = 0.25  # the share of steps that can stand for them all
EXACT = 1e-6  # a channel's error in variances, below which it gains no more weight


def is_small(samples: Samples) -> bool:
    """Whether there are few enough channels for a flow."""
    return max(len(samples.states) + len(samples.inputs), len(samples.outputs)) <= MOST_CHANNELS


def without_window(samples: Samples) -> Samples:
    """The same samples one at a time, as a flow takes them. Those of the first window are kept."""
    lead = samples.windows.lead + samples.windows.delays - 1
    windows = replace(samples.windows, delays=1, stride=1, past=0, lead=lead)
    return replace(samples, windows=windows, basis=None, fixed=NOTHING)


def as_model(law: Law, samples: Samples) -> StateSpaceModel:
    """A flow as a model of these samples' channels."""
    return StateSpaceModel(law=law, **without_window(samples).labels)


def knees_of(x: Array, share: float = 1.0) -> Array | None:
    """Where the scale of each state turns logarithmic, or None if all of them change sign.

    What a concentration does next depends on how near zero it is, however small that is beside
    its range. Noise may carry it a little below zero, and the knee is a ``share`` of how far.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    positive = is_positive_but_for_noise(low, high)
    if not positive.any():
        return None
    small = np.where(x > 0, x, high).min(axis=0)
    out_of_reach = 1e3 * np.abs(x).max(axis=0) + (high == low)
    return np.where(positive, np.max([small, -share * low, 1e-6 * high], axis=0), out_of_reach)


def flows(
    samples: Samples, knees: Array | None, generator: np.random.Generator, **options: Any
) -> Iterator[Law]:
    """Ever better flows, from random units on. The options are ``marquardt``'s."""
    windows = samples.windows
    n = len(samples.states)
    pairs = draw_pairs(samples, TYPICAL, generator)
    law = _untrained(samples, pairs, knees, generator)
    sensors = _sensors(law, samples, np.arange(len(windows.x)), pairs, generator, **options)

    # One fine step says little of slow changes, so take a coarse one, if the inputs hold.
    steady = _is_steady(windows, pairs, samples.coarse_step)
    span, pairs = (samples.coarse_step, pairs[steady]) if steady.mean() > 0.5 else (1, pairs)
    rows = _chosen(law, windows, _unguessed(windows, pairs, span), pairs, n, generator)
    for rate, sensor in zip_longest(_rates(law, windows, rows, span, **options), sensors):
        yield (law := replace(law, rate=rate or law.rate, sensor=sensor or law.sensor))


def _untrained(
    samples: Samples, rows: Array, knees: Array | None, generator: np.random.Generator
) -> Law:
    """A law under which nothing moves, standardised for these rows."""
    n = len(samples.states)
    m = len(samples.inputs)
    p = len(samples.outputs)
    codes = len(samples.windows.preprocessing.rows)
    mean, scale = mean_and_scale(soft_log(samples.windows.x[rows], knees))
    mean = np.concatenate([mean, np.zeros(codes), samples.inputs.mean])
    scale = np.concatenate([scale, np.ones(codes), samples.inputs.scale])
    rate = Terms(np.zeros((n, n + codes + m + 1))).with_units(HIDDEN, generator)
    sensor = Terms(np.zeros((p, n + codes + m + 1)))
    if p:
        sensor = sensor.with_units(HIDDEN, generator)
    # Units start out blind to the conditions, so that a meaningless one stays nearly unread.
    rate = _blind(rate, slice(n, n + codes))
    sensor = _blind(sensor, slice(n, -1))
    substeps = -(-SUBSTEPS // samples.coarse_step)
    return Law(rate, sensor, mean, scale, knees, substeps, tuple(range(n, n + codes)))


def _blind(terms: Terms, entries: slice) -> Terms:
    """The terms with units that do not read these entries of e."""
    layers = [layer.copy() for layer in terms.layers]
    for first in layers[:1]:
        first[:, entries] = 0
    return replace(terms, layers=tuple(layers))


def is_free(law: Law, samples: Samples) -> Array:
    """Which of the sensor's weights are fitted. It reads an input only through feedthrough."""
    inputs = slice(law.size, -1)
    D = samples.windows.D
    free = _blind(law.sensor.with_weights(np.ones(len(law.sensor.weights))), inputs)
    outer = free.outer.copy()
    outer[:, law.size : len(law.scale)] = 0 if D is None else D[: len(outer)] != 0
    return replace(free, outer=outer).weights


def encoded(law: Law, windows: Windows, rows: Array) -> tuple[Array, Array]:
    """z and v at these rows."""
    return law.encode(windows.states(rows)), law.drive(windows.u[rows])


def between_readings(law: Law, samples: Samples, generator: np.random.Generator) -> Law | None:
    """The flow refitted to carry whole readings to the next, if they come at a usual interval.

    Noise at a start would bias this. Without noise it is far more precise than shooting, since no
    path has to follow each trial of the weights.
    """
    windows = samples.windows
    read = np.flatnonzero(~np.isnan(windows.measured).any(axis=1))
    gaps = np.diff(read)
    usable = gaps <= np.minimum(windows.remaining[read[:-1]], LONGEST_GAP * samples.coarse_step)
    span = int(np.bincount(gaps[usable], minlength=1).argmax())
    rows = read[:-1][usable & (gaps == span)]
    if not len(rows) or not len(rows := rows[_is_steady(windows, rows, span)]):
        return None
    rows = _chosen(law, windows, rows, windows.firsts, len(samples.states), generator)
    # With so few pairs, a channel that could earn more weight would take it all.
    options = {"floor": 1e3, "accelerations": ACCELERATIONS, "damping": 1e-6}
    *_, rate = _rates(law, windows, rows, span, **options)
    # The sensor was fitted to paths, which may have drifted from the readings to suit it.
    *_, sensor = law.sensor, *_sensors(law, samples, read, windows.firsts, generator, **options)
    return replace(law, rate=rate, sensor=sensor)


def is_read(windows: Windows, rows: Array, span: int) -> Array:
    """Whether every state was measured at each of these rows, and so many samples later."""
    return ~np.isnan(windows.measured[rows] + windows.measured[rows + span]).any(axis=1)


def _unguessed(windows: Windows, rows: Array, span: int) -> Array:
    """The rows without guesses, if they are enough. One poor guess would spoil a precise fit."""
    read = is_read(windows, rows, span)
    return rows[read] if read.mean() >= ENOUGH_READ else rows


def _is_steady(windows: Windows, rows: Array, span: int) -> Array:
    """Whether the run goes on for so many samples, with its inputs held."""
    changes = np.ptp(windows.u[windows.ahead(rows, span - 1)], axis=1).any(axis=1)
    return (windows.remaining[rows] >= span) & ~changes


def _chosen(
    law: Law,
    windows: Windows,
    rows: Array,
    rare: Array,
    targets: int,
    generator: np.random.Generator,
) -> Array:
    """A few of these rows, of which half are well spread. No ``rare`` row is overlooked."""
    count = min(SAMPLES, MOST_TARGETS // targets)
    rows = generator.permutation(rows)
    pool = np.union1d(rows[:TYPICAL], np.intersect1d(rows, rare)[:TYPICAL])
    return np.union1d(pool[spread_out(np.hstack(encoded(law, windows, pool)), count)], rows[:count])


def _rates(law: Law, windows: Windows, rows: Array, span: int, **options: Any) -> Iterator[Terms]:
    """Ever better rates for so many samples from these rows."""
    z, v = encoded(law, windows, rows)
    later = encoded(law, windows, rows + span)[0][:, : law.moved]
    # The span counts as one step, so that the weights' prior does not depend on the sampling.
    whole = replace(law, substeps=span * law.substeps)

    def values(rate: Terms) -> Array:
        return replace(whole, rate=rate).step(z, v)[:, : law.moved]

    def gradients(rate: Terms) -> Array:
        return replace(whole, rate=rate).step_slopes(z, v, of_weights=True)[2]

    first = replace(law.rate, outer=law.rate.outer * span)
    for rate in _regressed(first, later, values, gradients, **options):
        yield replace(rate, outer=rate.outer / span)


def _sensors(
    law: Law,
    samples: Samples,
    rows: Array,
    rare: Array,
    generator: np.random.Generator,
    **options: Any,
) -> Iterator[Terms]:
    """Ever better sensors for some of these rows, if each output was read at any."""
    windows = samples.windows
    read = [rows[~np.isnan(y)] for y in windows.y[rows].T]
    if not min(map(len, read), default=0):
        return iter(())
    read = [_unguessed(windows, each, 0) for each in read]
    chosen = [_chosen(law, windows, each, rare, len(read) ** 2, generator) for each in read]
    rows = np.unique(np.hstack(chosen))
    z, v = encoded(law, windows, rows)
    free = is_free(law, samples)

    def values(sensor: Terms) -> Array:
        return replace(law, sensor=sensor).read(z, v)

    def gradients(sensor: Terms) -> Array:
        return replace(law, sensor=sensor).read_slopes(z, v, of_weights=True)[2] * free

    y = samples.outputs.standardise(windows.y[rows])
    return _regressed(law.sensor, y, values, gradients, **options)


def _regressed(
    first: Terms,
    target: Array,
    values: Callable[[Terms], Array],
    gradients: Callable[[Terms], Array],
    floor: float = EXACT,
    **options: Any,
) -> Iterator[Terms]:
    """Ever better terms for the targets that are not NaN.

    The error is the geometric mean of the channels' errors, as the likelihood has it when each has
    its own noise. So a noisy channel takes no precision from the others. Channels whose errors are
    below ``floor`` weigh alike.
    """
    known = ~np.isnan(target)
    emphasis = np.ones(target.shape[1])

    def attempt(weights: Array) -> tuple[Array, Terms]:
        nonlocal emphasis
        terms = first.with_weights(weights)
        misfits = np.where(known, target - values(terms), 0)
        variances = np.sum(misfits**2, axis=0) / known.sum(axis=0) + floor
        emphasis = np.sqrt(np.exp(np.log(variances).mean()) / variances)
        return (misfits * emphasis).ravel(), terms

    def normal(terms: Terms) -> Normal:
        J = gradients(terms)
        own = emphasis
        J *= (known * own)[..., None]
        curvature, pull = normal_equations(J.reshape(target.size, -1))
        # An acceleration must weigh its misfits as J does. Else the final error is a hundredfold.
        return curvature, lambda r: pull((r.reshape(target.shape) * own / emphasis).ravel())

    for weights, _ in marquardt(first.weights, attempt, normal, **options):
        yield first.with_weights(weights)
