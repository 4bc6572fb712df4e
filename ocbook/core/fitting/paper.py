"""The paper's recipe: ELU units, full-batch Adagrad, and the one-step loss of (19) or (20).

The paper does not give a learning rate, a number of epochs or a start. This starts K and W_h
from linear DMD.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ocbook.core.dictionaries import Neural
from ocbook.core.fitting.least_squares import lifted, solve
from ocbook.core.fitting.samples import Matrices, Samples, widen
from ocbook.core.fitting.training import TrainableNetwork, adagrad, as_array, recorded, trainable

EPOCHS = 10_000
LEARNING_RATE = 0.1


def train(
    samples: Samples, asked: Neural, generator: np.random.Generator, device: str, progress: bool
) -> list[tuple[int, float, Matrices]]:
    """Descend on the network, K, B and W_h together. Each iterate comes with its step and loss."""
    windows = samples.windows
    fixed = samples.fixed
    epochs = asked.steps or EPOCHS
    start = solve(samples, fixed.features, lifted(samples, fixed.features, windows.rows))
    size = samples.width + asked.count + 1
    new_rows = (0, asked.count), (0, 0)
    with trainable(device):
        network = TrainableNetwork(asked, samples.seen(samples.typical), generator, device)
        states = windows.states(windows.rows)
        scaled = network.tensor(network.scaling(samples.seen(states)))
        known = network.tensor(samples.psi(states, fixed.features)[:, :-1])
        now = torch.tensor(np.searchsorted(windows.rows, windows.pairs), device=device)
        successors = windows.pairs + windows.stride
        later = torch.tensor(np.searchsorted(windows.rows, successors), device=device)
        u = network.tensor(samples.u(windows.pairs))
        y = network.tensor(samples.y(windows.rows))
        K = network.tensor(np.pad(widen(start.K[:-1], size), new_rows)).requires_grad_()
        W_h = network.tensor(widen(start.W_h, size)).requires_grad_()
        B = network.tensor(np.pad(start.B[:-1], new_rows)).requires_grad_()

        def loss() -> Tensor:
            psi = torch.cat([known, network(scaled)], dim=1)
            total = torch.zeros((), device=device)
            if not samples.fits_readout_alone:
                step = torch.addmm(K[:, -1], psi.index_select(0, now), K[:, :-1].T) + u @ B.T
                missed = psi.index_select(0, later) - step
                total += missed[:, len(fixed.K) :].square().sum()
            if not len(fixed.W_h):
                read = torch.addmm(W_h[:, -1], psi, W_h[:, :-1].T)
                total += (y - read).square().sum()
            return total / len(now)

        def current() -> Matrices:
            features = (*fixed.features, network.frozen())
            return samples.matrices(features, *map(as_array, (K, W_h, B)))

        pauses = adagrad(loss, [*network.parameters, K, W_h, B], epochs, LEARNING_RATE)
        return [(*record, current()) for record in recorded(pauses, epochs, progress)]
