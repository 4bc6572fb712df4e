"""Observables learned by a small network. Only training them needs torch."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from ocbook.core.base import Array, Immutable, require_count
from ocbook.core.dictionaries.scaling import Scaling

MOST_WEIGHTS = 10**7  # between hidden layers; many more would exhaust the memory in training


@dataclass(frozen=True)
class Neural:
    """``count`` observables, the outputs of one fully connected network.

    Args:
        count: How many observables to learn.
        layers, width: The number of hidden layers, and of units in each. ``layers`` times the
            square of ``width`` is at most ten million.
        recipe: ``"tuned"`` trains whitened observables on forecasts of many steps. ``"paper"``
            is the paper's: ELU units, Adagrad, and the one-step loss.
        steps: Gradient steps. By default the paper's recipe takes 10,000, and the tuned one takes
            1,000 and then goes on for a while if the loss is still falling fast.

    >>> train, _, test = oc.systems.Mems().simulate(90).split()
    >>> model = oc.fit_direct(train, oc.Neural(6, steps=100), progress=False)
    >>> model.size, oc.score(model, test).n_step > 0.9
    (9, True)
    >>> oc.Neural(6).size(2)  # not counting the two states and the constant
    6
    """

    count: int
    _: KW_ONLY
    layers: int = 3
    width: int = 32
    recipe: Literal["tuned", "paper"] = "tuned"
    steps: int | None = None

    def __post_init__(self) -> None:
        for name in ("count", "layers", "width"):
            require_count(f"Neural's {name}", getattr(self, name))
        if int(self.layers) * int(self.width) ** 2 > MOST_WEIGHTS:
            raise ValueError(
                f"width={self.width} with layers={self.layers} is too large: layers × width² may "
                f"be at most {MOST_WEIGHTS:,}. Give a smaller width, or fewer layers."
            )
        if self.steps is not None:
            require_count("Neural's steps", self.steps)
        if self.recipe not in ("tuned", "paper"):
            raise ValueError(f"Neural's recipe must be 'tuned' or 'paper', but is {self.recipe!r}.")

    def size(self, width: int) -> int:
        """How many observables this adds."""
        return self.count


@dataclass(frozen=True, eq=False)
class Network(Immutable):
    """Layers z ← activation(z · weight + bias) on the scaled window. The last is linear."""

    scaling: Scaling
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activation: Literal["tanh", "elu"]

    def __len__(self) -> int:
        return len(self.biases[-1])

    def __call__(self, windows: Array) -> Array:
        z = self.scaling(windows)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            z = z @ weight + bias
            if self.activation == "tanh":
                z = np.tanh(z)
            else:
                z = np.maximum(z, 0) + np.expm1(np.minimum(z, 0))
        return z @ self.weights[-1] + self.biases[-1]

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """Numbered labels."""
        return tuple(f"neural {j + 1}" for j in range(len(self)))
