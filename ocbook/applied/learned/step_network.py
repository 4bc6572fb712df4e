"""A nonlinear model of any number of states: one network, trained by gradient descent."""

from __future__ import annotations

from itertools import chain

import numpy as np
import torch

from ocbook.applied.learned import optimisers
from ocbook.applied.simulator.batches import draw_pairs
from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.terms import Terms
from ocbook.core.base import Array
from ocbook.core.dictionaries import Neural
from ocbook.core.dictionaries.neural import Network
from ocbook.core.fitting import paper, training
from ocbook.core.fitting.samples import TYPICAL, Samples

STEPS = 2000
LEARNING_RATE = 0.01
MOST_EMPHASIS = 30


def train(
    samples: Samples, asked: Neural, generator: np.random.Generator, device: str, progress: bool
) -> list[tuple[int, float, StateSpaceModel]]:
    """One network for the change in x and for y. Each iterate comes with its step and loss."""
    windows = samples.windows
    tuned = asked.recipe == "tuned"
    n = len(samples.states)
    steps = asked.steps or (STEPS if tuned else paper.EPOCHS)
    pairs = draw_pairs(samples, TYPICAL, generator) if tuned else windows.pairs
    x, u = windows.x[pairs], windows.u[pairs]
    wanted = np.hstack([(windows.x[pairs + 1] - x) / samples.states.scale, samples.y(pairs)])
    weight = 1.0 * ~np.isnan(wanted)
    if tuned:
        weight[:, :n] *= samples.coarse_step * _crowding(
            windows.x[pairs + 1] / samples.states.scale
        )
    with training.trainable(device):
        network = training.TrainableNetwork(asked, np.hstack([x, u]), generator, device)
        driven = network.tensor(network.scaling(np.hstack([x, u])))
        undriven = network.tensor(network.scaling(np.hstack([x, 0 * u + samples.inputs.mean])))
        measured = network.tensor(weight)
        target = network.tensor(np.nan_to_num(wanted))

        def loss() -> torch.Tensor:
            values = network(driven)
            if u.size:
                values = torch.cat([values[:, :n], network(undriven)[:, n:]], dim=1)
            error = (measured * (values - target)).square().sum() / len(target)
            return torch.log(error) if tuned else error

        if tuned:
            adam = optimisers.descend(loss, network.parameters, steps - steps // 3, LEARNING_RATE)
            pauses = chain(adam, optimisers.polish(loss, network.parameters, steps // 3))
        else:
            pauses = chain(training.adagrad(loss, network.parameters, steps, paper.LEARNING_RATE))
        return [
            (*record, _as_model(network.frozen(), samples))
            for record in training.recorded(pauses, steps, progress)
        ]


def _as_model(network: Network, samples: Samples) -> StateSpaceModel:
    """The network as the only term of a law. It reads the outputs under the mean input."""
    n = len(samples.states)
    both = samples.states.joined(samples.inputs)
    seen = np.column_stack([np.diag(both.scale), both.mean])
    undriven = seen.copy()
    undriven[:, n:-1] = 0
    outer = np.eye(len(network), len(both) + 1 + len(network), len(both) + 1)
    rate = Terms(outer[:n], features=(network,), seen=seen)
    sensor = Terms(outer[n:], features=(network,), seen=undriven)
    return StateSpaceModel(law=Law(rate, sensor, both.mean, both.scale), **samples.labels)


def _crowding(z: Array) -> Array:
    """How closely other samples crowd each entry, and so how precisely it must be predicted.

    Near zero, an error in a concentration that is tiny beside its range can still halve it.
    Without this weight, the clock's forecasts have three times the error.
    """
    rank = z.argsort(axis=0).argsort(axis=0)
    ordered = np.sort(z, axis=0)
    reach = len(z) // 16 + 1
    low, high = (
        np.take_along_axis(ordered, np.clip(rank + d, 0, len(z) - 1), 0) for d in (-reach, reach)
    )
    return np.clip(0.25 / (high - low + 1e-12), 1, MOST_EMPHASIS)
