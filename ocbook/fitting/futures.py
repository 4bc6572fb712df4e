"""A linear model straight from a simulator, with no network to train.

A state's simulated future is close to a sum of a few modes. Their amounts are observables that
close: one step on, each has only been multiplied by its eigenvalue.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

import numpy as np

from ocbook._base import Array
from ocbook.dictionaries import Futures, Network
from ocbook.dictionaries.scaling import soft_log
from ocbook.fitting.batches import HORIZON
from ocbook.fitting.exponentials import fit_exponentials
from ocbook.fitting.samples import Matrices, Samples
from ocbook.models.state_space import NetworkModel

OUTPUT_WEIGHT = 0.1
REACH = 3  # deviations beyond the samples, where a simulated path is held
EARLY, EARLY_LEAPS = 10, 2
PRESENT = 100
MOST_SUBSTEPS = 4096


def span(samples: Samples) -> int:
    """How many samples of a future are fitted."""
    return min(samples.windows.remaining.max(), HORIZON * samples.leap)


def is_affordable(samples: Samples, simulator: NetworkModel) -> bool:
    """Whether lifting a state would take few enough substeps."""
    return span(samples) * simulator.substeps <= MOST_SUBSTEPS


def fit_futures(
    samples: Samples, simulator: NetworkModel, rows: Array, count: int, bounded: bool
) -> Matrices:
    """Matrices with at most ``count`` observables, for the futures of the states at these rows."""
    n, p, stride = len(samples.states), len(samples.outputs), -(-span(samples) // HORIZON)
    blank, x = _unmixed(samples, simulator, stride), samples.windows.x[rows]
    mean, scale = np.pad(samples.states.mean, (0, p)), np.append(samples.states.scale, np.ones(p))
    futures = np.stack([*islice(blank.path(x), span(samples) // stride + 1)], axis=1)
    futures = (futures - mean) / scale

    leaps = np.arange(futures.shape[1]) * stride / samples.leap
    shares = np.repeat([1 / n, OUTPUT_WEIGHT / max(p, 1)], [n, p])
    weight = np.sqrt(np.outer(1 + EARLY * np.exp(-leaps / EARLY_LEAPS), shares) / len(leaps))
    weight[0] *= PRESENT
    modes = fit_exponentials(futures, weight, n + count, bounded)

    # In ψ the states take the place of n amounts, and the rest are white and uncorrelated with them.
    level, amounts, _ = modes.fitted
    shapes, (centre, spread) = modes.real(modes.shapes), np.hsplit(amounts, [1])
    U, sizes, _ = np.linalg.svd(spread, full_matrices=False)
    others = np.linalg.svd(shapes[:n] @ U * sizes)[2][n:] @ (U / sizes).T
    to_psi = np.block(
        [[shapes[:n], level[:n, None]], [others, -others @ centre], [0 * centre.T, 1]]
    )
    from_psi = np.linalg.pinv(to_psi, 1e-15)
    import scipy

    K = to_psi @ scipy.linalg.block_diag(modes.over(1 / stride), 1) @ from_psi
    W_h = np.column_stack([shapes, level])[n:] @ from_psi
    mixing = (others @ modes.reader).T.reshape(*weight.shape, -1) * weight[..., None]
    offset = -others @ centre[:, 0] - (level + mean / scale) @ mixing.sum(axis=0)
    features = replace(blank, mixing=mixing / scale[:, None], offset=offset)
    return samples.matrices((features,), K[:-1], W_h, np.empty((len(K) - 1, 0)))


def _unmixed(samples: Samples, simulator: NetworkModel, stride: int) -> Futures:
    states, knees = samples.states, simulator.knees
    units = np.eye(len(simulator.network))
    rate = _part(simulator.network, units[:, : len(states)] * states.scale)
    sensor = _part(simulator.network, units[:, len(states) :])
    limits = soft_log(states.limits + REACH * np.outer([-1, 1], states.scale), knees)
    return Futures(rate, sensor, knees, simulator.substeps * stride, limits, *np.empty((2, 0)))


def _part(network: Network, outputs: Array) -> Network:
    """These combinations of the outputs, without the units that they do not depend on."""
    weights, biases = [], []
    for weight, bias in zip(network.weights[::-1], network.biases[::-1], strict=True):
        weight = weight @ outputs
        biases.insert(0, bias @ outputs)
        used = weight.any(axis=1) | (len(biases) == len(network.biases))
        weights.insert(0, weight[used])
        outputs = np.eye(len(used))[:, used]
    return replace(network, weights=tuple(weights), biases=tuple(biases))
