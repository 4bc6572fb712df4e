"""The tuned recipes' optimisers: Adam, and then L-BFGS."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ocbook.core.fitting.training import Loss, Pause, gradient_steps

FAST_FALL = 0.05  # L-BFGS may go on while the loss falls by this share,
SHARP = 1e-7  # down to this


def descend(loss: Loss, parameters: list[Tensor], steps: int, rate: float) -> Iterator[Pause]:
    """Adam, with a rate that rises for the first tenth of the steps and then falls to nothing."""

    def share_of_rate(t: float) -> float:
        rising = 0.04 + 9.6 * t
        falling = 0.5 + 0.5 * np.cos(np.pi * t)
        return min(rising, falling)

    adam = torch.optim.Adam(parameters, rate, (0.9, 0.99), fused=True)
    return gradient_steps(loss, adam, steps, share_of_rate)


def polish(loss: Loss, parameters: list[Tensor], steps: int, extra: int = 0) -> Iterator[Pause]:
    """L-BFGS on a logarithmic loss, for up to ``extra`` more steps while that falls fast.

    The loss keeps falling when an exact closure is near, and its eigenvalues need that.
    """
    if not steps:
        return
    length = min(50, steps)
    optimiser = torch.optim.LBFGS(
        parameters, max_iter=length, history_size=50, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        if not torch.isfinite(value):
            raise FloatingPointError
        value.backward()
        return value.detach()

    last = np.inf
    for done in range(length, steps + extra + 1, length):
        try:
            optimiser.step(closure)
        except FloatingPointError:
            return
        value = loss().item()
        yield length, value
        if done >= steps and (last - value < FAST_FALL or value < np.log(SHARP)):
            return
        last = value
