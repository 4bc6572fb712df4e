"""The tuned recipe: Adam on small batches, then L-BFGS on a large one."""

from __future__ import annotations

from itertools import chain, cycle

import numpy as np
import torch

from ocbook.applied.learned.objective import Objective
from ocbook.applied.learned.optimisers import descend, polish
from ocbook.applied.simulator.batches import draw_batch, draw_pairs
from ocbook.core.base import Array
from ocbook.core.dictionaries import Neural
from ocbook.core.fitting.samples import Matrices, Samples
from ocbook.core.fitting.training import TrainableNetwork, recorded, trainable

STEPS = 1000
EXTRA_POLISH = 7000  # steps times rows of ψ, since a larger model has costlier steps
SMALL_BATCH = 1024
MOST_BATCHES = 32
LEARNING_RATE = 0.02
# The correction cuts the error threefold under 5 % noise. It is scaled down, since a small change
# in K is a large one in its hundredth power. Without noise, the slow one halves a cycle's error.
CORRECTION = 0.01
SLOW_CORRECTION = 0.002


def train(
    samples: Samples,
    typical: Array,
    asked: Neural,
    pairs: Array,
    bounded: bool,
    correction_rate: float,
    generator: np.random.Generator,
    device: str,
    progress: bool,
) -> list[tuple[int, float, Matrices]]:
    """Matrices for these pairs as training goes on, each with its step and loss.

    The network scales its inputs by the ``typical`` windows.
    """
    size = samples.width + asked.count
    steps = asked.steps or STEPS
    with trainable(device):
        network = TrainableNetwork(asked, typical, generator, device)
        shape = size, size + 1 + samples.windows.stride * len(samples.inputs)
        correction = torch.zeros(shape, dtype=torch.float64, device=device, requires_grad=True)
        parameters = [*network.parameters, correction]

        def objective(pairs: Array) -> Objective:
            batch = draw_batch(samples, pairs, generator)
            return Objective(samples, batch, network, correction, bounded, correction_rate)

        whole = objective(pairs)
        batches = min(MOST_BATCHES, 1 + 4 * len(samples.windows.pairs) // SMALL_BATCH)
        parts = cycle(
            objective(draw_pairs(samples, SMALL_BATCH, generator)) for _ in range(batches)
        )
        polishing = steps // 5
        extra = 0 if asked.steps else EXTRA_POLISH // size
        pauses = chain(
            descend(lambda: next(parts)(), parameters, steps - polishing, LEARNING_RATE),
            polish(whole, parameters, polishing, extra),
        )
        return [(*record, whole.matrices()) for record in recorded(pauses, steps, progress)]
