"""A precise nonlinear model of a few states: one small network for their rates, one for h."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from ocbook._base import Array
from ocbook.dictionaries import Network
from ocbook.dictionaries.radial import spread_out
from ocbook.dictionaries.scaling import Scaling, soft_log
from ocbook.fitting.batches import draw_pairs
from ocbook.fitting.marquardt import BENDS, STEPS, Layers, descend
from ocbook.fitting.samples import TYPICAL, Samples
from ocbook.models.state_space import NetworkModel

MOST_CHANNELS = 10
HIDDEN = (12, 12)
SUBSTEPS = 8  # to a leap
SAMPLES = 400  # well spread ones, and as many again at random
MOST_TARGETS = 2000
CHECKS = 5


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

    def scaled(rows: Array) -> Array:
        return scaling(np.hstack([soft_log(windows.x[rows], knees), windows.u[rows]]))

    def chosen(rows: Array, targets: int) -> Array:
        count = min(SAMPLES, MOST_TARGETS // targets)
        rows = generator.permutation(rows)
        pool = np.union1d(rows[:TYPICAL], np.intersect1d(rows, pairs))  # these hold the rare starts
        return np.union1d(pool[spread_out(scaled(pool), count)], rows[:count])

    # The outputs are the end of a single substep from zero, with the state held.
    sensor: Layers = []
    if read := [np.flatnonzero(~np.isnan(y)) for y in windows.y.T]:
        rows = np.unique(np.hstack([chosen(rows, len(read) ** 2) for rows in read]))
        y, z = samples.y(rows), scaled(rows)[:, :n]
        sensor = descend(np.zeros_like(y), z, y, HIDDEN, 1, generator, steps, bends)[-1][0]

    # One fine step says little of slow changes, so take a leap, if the inputs hold for so long.
    steady = windows.remaining[pairs] >= samples.leap
    steady &= ~np.ptp(windows.u[windows.ahead(pairs, samples.leap - 1)], axis=1).any(axis=1)
    span, pairs = (samples.leap, pairs[steady]) if steady.mean() > 0.5 else (1, pairs)
    rows = chosen(pairs, n)
    z, u = np.hsplit(scaled(rows), [n])
    rates = descend(
        z, u, scaled(rows + span)[:, :n], HIDDEN, span * substeps, generator, steps, bends
    )
    iterates = []
    for step in np.unique(np.linspace(0, len(rates) - 1, CHECKS + 1, dtype=int)):
        (*hidden, last), error = rates[step]
        flow = Flow(scaling, knees, substeps, [*hidden, last / span], sensor)
        iterates.append((step, np.log(error + 1e-300), flow))
    return iterates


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
