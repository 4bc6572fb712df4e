"""A network's weights in torch, and the gradient steps that move them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise, repeat
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ocbook.core.base import Array
from ocbook.core.dictionaries import Neural
from ocbook.core.dictionaries.neural import Network
from ocbook.core.dictionaries.scaling import Scaling

Loss = Callable[[], Tensor]
Pause = tuple[int, float]  # the steps taken since the last pause, and the loss
PAUSES = 20


def as_array(tensor: Tensor) -> Array:
    """A float64 copy on the CPU."""
    return np.array(tensor.detach().cpu().numpy(), dtype=float)


class TrainableNetwork:
    """A float32 network. Its weights come from a private generator, not from torch's."""

    def __init__(
        self, asked: Neural, windows: Array, generator: np.random.Generator, device: str
    ) -> None:
        tuned = asked.recipe == "tuned"
        self.scaling = Scaling.of(windows, warp=tuned)
        self.device = device
        self.activation: Literal["tanh", "elu"] = "tanh" if tuned else "elu"
        sizes = [self.scaling.width, *repeat(asked.width, asked.layers), asked.count]
        weights = [generator.normal(0, 1 / np.sqrt(a), (a, b)) for a, b in pairwise(sizes)]
        biases = [generator.normal(0, 0.3, size) for size in sizes[1:]]
        self.weights = [self.tensor(weight).requires_grad_() for weight in weights]
        self.biases = [self.tensor(bias).requires_grad_() for bias in biases]
        self.parameters = self.weights + self.biases

    def tensor(self, values: Array) -> Tensor:
        """A float32 copy on the network's device."""
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def __call__(self, scaled: Tensor) -> Tensor:
        activate = torch.tanh if self.activation == "tanh" else torch.nn.functional.elu
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            scaled = activate(torch.addmm(bias, scaled, weight))
        return torch.addmm(self.biases[-1], scaled, self.weights[-1])

    def frozen(self) -> Network:
        """The current weights, as a numpy function."""
        weights, biases = (tuple(map(as_array, part)) for part in (self.weights, self.biases))
        return Network(self.scaling, weights, biases, self.activation)


@contextmanager
def trainable(device: str) -> Iterator[None]:
    """Gradients at full precision, whatever mode the caller left torch in."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)  # Apple's GPUs have no float64
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ValueError(f"device={device!r} cannot be used: {error}. Try 'cpu'.") from None
    exact = torch.autocast(torch.device(device).type, enabled=False)
    with torch.inference_mode(False), torch.enable_grad(), exact:
        yield


def recorded(pauses: Iterator[Pause], steps: int, progress: bool) -> Iterator[tuple[int, float]]:
    """The total of steps and the loss, before training and at each pause, with a progress bar."""
    done = 0
    yield done, np.nan
    with tqdm(total=steps, desc="Training", disable=not progress, leave=False) as bar:
        for taken, loss in pauses:
            done += taken
            bar.total = max(steps, done)
            bar.update(taken)
            yield done, loss


def adagrad(loss: Loss, parameters: list[Tensor], steps: int, rate: float) -> Iterator[Pause]:
    """Adagrad, with the starting accumulator of TensorFlow, which the paper used.

    The rate falls to nothing over the second half, so that the last iterate has settled.
    """
    optimiser = torch.optim.Adagrad(
        parameters, rate, initial_accumulator_value=0.1, fused=parameters[0].is_cpu
    )
    return gradient_steps(loss, optimiser, steps, lambda t: min(1, 2 * (1 - t)))


def gradient_steps(
    loss: Loss, optimiser: torch.optim.Optimizer, steps: int, rate: Callable[[float], float]
) -> Iterator[Pause]:
    """Step until the loss is not finite. ``rate`` scales the optimiser's, by the share done."""
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate(step / steps))
    interval = max(50, steps // PAUSES)
    for step in range(1, steps + 1):
        optimiser.zero_grad()
        value = loss()
        if not torch.isfinite(value):
            return
        value.backward()
        optimiser.step()
        schedule.step()
        if step % interval == 0 or step == steps:
            yield (step - 1) % interval + 1, value.item()
