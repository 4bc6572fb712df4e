"""A precise nonlinear model of a few states: one small network for their rates, one for h."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from ocbook._base import Array
from ocbook.data.windows import Windows
from ocbook.dictionaries import Network
from ocbook.dictionaries.radial import spread_out
from ocbook.dictionaries.scaling import Scaling, soft_log
from ocbook.fitting.batches import draw_pairs
from ocbook.fitting.marquardt import BENDS, STEPS, Layers, descend, random_layers
from ocbook.fitting.samples import TYPICAL, Samples
from ocbook.models.state_space import NetworkModel

MOST_CHANNELS = 10
HIDDEN = (12, 12)
SUBSTEPS = 8  # to a leap
SAMPLES = 400  # well spread ones, and as many again at random
MOST_TARGETS = 2000
MOST_LEAPS = 32  # from one reading to the next, over which a whole forecast is differentiated
CHECKS = 5
ENOUGH_READ = 0.25  # the share of steps that can stand for them all


def is_small(samples: Samples) -> bool:
    """Whether there are few enough channels for ``fit_flow``."""
    return max(len(samples.states) + len(samples.inputs), len(samples.outputs)) <= MOST_CHANNELS


def knees_of(x: Array, share: float = 1.0) -> Array | None:
    """Where the scale of each state turns logarithmic, or None if all of them change sign.

    What a concentration does next depends on how near zero it is, however small that is beside
    its range. Noise may carry it a little below zero, and the knee is a ``share`` of how far.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    positive = (high > 0) & (low > -0.1 * high)
    if not positive.any():
        return None
    small = np.where(x > 0, x, high).min(axis=0)
    out_of_reach = 1e3 * np.abs(x).max(axis=0) + (high == low)
    return np.where(positive, np.max([small, -share * low, 1e-6 * high], axis=0), out_of_reach)


@dataclass(frozen=True, eq=False)
class Flow:
    """Both networks, which see (z, u) = scaling(soft_log(x, knees), inputs)."""

    scaling: Scaling
    knees: Array | None
    substeps: int
    rate: Layers
    sensor: Layers

    @property
    def layers(self) -> Layers:
        """The sensor's, and then the rate's."""
        return [*self.sensor, *self.rate]

    def scaled(self, windows: Windows, rows: Array) -> Array:
        """(z, u) at these rows."""
        return self.scaling(np.hstack([soft_log(windows.x[rows], self.knees), windows.u[rows]]))

    def model(self, samples: Samples) -> NetworkModel:
        """The same as a model of these samples' channels."""
        unit = self.scaling.projection.diagonal()[: len(samples.states)] * samples.states.scale
        rate = [*self.rate[:-1], self.rate[-1] / unit / self.substeps]
        network = _joined(self.scaling, rate, self.sensor)
        return NetworkModel(
            network=network, substeps=self.substeps, knees=self.knees, **samples.labels
        )


def fit_flow(
    samples: Samples,
    knees: Array | None,
    generator: np.random.Generator,
    steps: int = STEPS,
    bends: int = BENDS,
) -> list[tuple[int, float, Flow]]:
    """A few flows along the way, each with its step and the logarithm of its one-step error."""
    windows, n, substeps = samples.windows, len(samples.states), -(-SUBSTEPS // samples.leap)
    pairs = draw_pairs(samples, TYPICAL, generator)
    scaling = Scaling.of(np.hstack([soft_log(windows.x[pairs], knees), windows.u[pairs]]), False)
    flow = Flow(scaling, knees, substeps, [], [])

    # The outputs are the end of a single substep from zero, with the state held.
    if read := [np.flatnonzero(~np.isnan(y)) for y in windows.y.T]:
        read = [_unguessed(windows, rows, 0) for rows in read]
        chosen = [_chosen(flow, windows, rows, pairs, len(read) ** 2, generator) for rows in read]
        rows = np.unique(np.hstack(chosen))
        y, z = samples.y(rows), flow.scaled(windows, rows)[:, :n]
        first = random_layers([len(read) + n, *HIDDEN, len(read)], generator)
        sensor = descend(np.zeros_like(y), z, y, first, 1, steps=steps, bends=bends)[-1][0]
        flow = replace(flow, sensor=sensor)

    # One fine step says little of slow changes, so take a leap, if the inputs hold for so long.
    steady = _is_steady(windows, pairs, samples.leap)
    span, pairs = (samples.leap, pairs[steady]) if steady.mean() > 0.5 else (1, pairs)
    rows = _chosen(flow, windows, _unguessed(windows, pairs, span), pairs, n, generator)
    first = random_layers([n + len(samples.inputs), *HIDDEN, n], generator)
    flows = _over(flow, windows, rows, span, first, steps=steps, bends=bends)
    checks = np.unique(np.linspace(0, len(flows) - 1, CHECKS + 1, dtype=int))
    return [(step, *flows[step]) for step in checks]


def between_readings(flow: Flow, samples: Samples, generator: np.random.Generator) -> Flow | None:
    """The flow refitted to carry whole readings to the next, if they come at a usual interval.

    Noise at a start would bias this. Without noise it is far more precise than shooting, since no
    path has to follow each trial of the weights.
    """
    windows = samples.windows
    read = np.flatnonzero(~np.isnan(windows.measured).any(axis=1))
    gaps = np.diff(read)
    usable = gaps <= np.minimum(windows.remaining[read[:-1]], MOST_LEAPS * samples.leap)
    span = int(np.bincount(gaps[usable], minlength=1).argmax())
    rows = read[:-1][usable & (gaps == span)]
    if not len(rows) or not len(rows := rows[_is_steady(windows, rows, span)]):
        return None
    rows = _chosen(flow, windows, rows, windows.firsts, len(samples.states), generator)
    first = [*flow.rate[:-1], flow.rate[-1] * span]
    return _over(flow, windows, rows, span, first, bends=BENDS, damping=1e-6)[-1][1]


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
    flow: Flow,
    windows: Windows,
    rows: Array,
    rare: Array,
    targets: int,
    generator: np.random.Generator,
) -> Array:
    """A few of these rows, of which half are well spread. No ``rare`` row is overlooked."""
    count, rows = min(SAMPLES, MOST_TARGETS // targets), generator.permutation(rows)
    pool = np.union1d(rows[:TYPICAL], np.intersect1d(rows, rare)[:TYPICAL])
    return np.union1d(pool[spread_out(flow.scaled(windows, pool), count)], rows[:count])


def _over(
    flow: Flow, windows: Windows, rows: Array, span: int, first: Layers, **options: Any
) -> list[tuple[float, Flow]]:
    """Ever better flows for so many samples from these rows, each after its log error."""
    n = windows.x.shape[1]
    (z, u), later = np.hsplit(flow.scaled(windows, rows), [n]), flow.scaled(windows, rows + span)
    rates = descend(z, u, later[:, :n], first, span * flow.substeps, **options)
    return [
        (np.log(error + 1e-300), replace(flow, rate=[*hidden, last / span]))
        for (*hidden, last), error in rates
    ]


def _joined(scaling: Scaling, rate: Layers, sensor: Layers) -> Network:
    """The two networks side by side, as one."""
    weights, biases = [layer[:-1] for layer in rate], [layer[-1] for layer in rate]
    if sensor:
        first = sensor[0][sensor[-1].shape[1] : -1]
        first = np.pad(first, ((0, len(weights[0]) - len(first)), (0, 0)))
        deeper = map(scipy.linalg.block_diag, weights[1:], (layer[:-1] for layer in sensor[1:]))
        weights = [np.hstack([weights[0], first]), *deeper]
        biases = [np.append(bias, layer[-1]) for bias, layer in zip(biases, sensor, strict=True)]
    return Network(scaling, tuple(weights), tuple(biases), "tanh")
