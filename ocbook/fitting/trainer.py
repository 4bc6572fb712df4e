"""The tuned recipe: Adam on small batches, then L-BFGS on a large one."""

from __future__ import annotations

from itertools import cycle

import torch

from ocbook.dictionaries import Neural
from ocbook.dictionaries.encoder import Encoder
from ocbook.fitting.batches import T, draw_batch
from ocbook.fitting.networks import TrainableNetwork, Training, one_cycle
from ocbook.fitting.objective import Objective
from ocbook.fitting.problem import Operator, Problem
from ocbook.fitting.stability import stabilised
from ocbook.forecast import History


def train(problem: Problem, dictionary: Neural) -> tuple[Operator, History]:
    """Learn the observables, and the operator that goes with them."""
    generator = problem.generator()
    sizes = [dictionary.width] * dictionary.layers + [dictionary.count]
    encoder = Encoder.of(problem.sample, warp=T["warp"])
    network = TrainableNetwork(encoder, sizes, "tanh", generator, problem.device)
    size = problem.width + dictionary.count
    shape = size, size + 1 + problem.windows.stride * len(problem.inputs)
    correction = torch.zeros(shape, dtype=torch.float64, device=problem.device, requires_grad=True)
    parameters = [*network.parameters, correction]

    def objective(pairs: int) -> Objective:
        return Objective(problem, draw_batch(problem, pairs, generator), network, correction)

    whole = objective(T["big"])
    parts = cycle([objective(T["batch"]) for _ in range(16)])

    def judge() -> tuple[Operator, float]:
        operator = stabilised(problem, whole.operator())
        return operator, problem.error(operator)

    training = Training(problem, judge, T["adam"] + T["lbfgs"])
    adam = torch.optim.AdamW(parameters, T["lr"], (0.9, 0.99), weight_decay=T["wd"], fused=True)
    training.descend(lambda: next(parts)(), adam, T["adam"], one_cycle)
    training.polish(whole, parameters, T["lbfgs"])
    return training.finish()
