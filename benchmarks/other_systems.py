"""Systems on which ocbook's defaults are checked, and were not tuned."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

import ocbook as oc
from ocbook.core.base import Array


@dataclass(frozen=True, kw_only=True)
class Equations(oc.systems.ContinuousSystem):
    """A system written as two functions of its separate states."""

    rates: Callable[..., Sequence[Array]]
    sensor: Callable[..., Array]

    def rhs(self, x: Array, u: Array | None = None) -> Array:
        return np.stack(self.rates(*np.moveaxis(x, -1, 0)), axis=-1)

    def output(self, x: Array) -> Array:
        return self.sensor(*np.moveaxis(x, -1, 0))[..., None]


def _chain(*x: Array) -> list[Array]:
    """Ten tanks in a row, each draining into the next through a saturating pump."""
    flows = [0 * x[0], *(level / (1 + level) for level in x)]
    return [inflow - outflow for inflow, outflow in zip(flows, flows[1:], strict=False)]


# Each with its number of training runs and its noise level.
OTHERS: dict[str, tuple[Equations, int, float]] = {
    "logistic growth": (
        Equations(
            rates=lambda n: [n * (1 - n)], sensor=np.sqrt,
            low=(0.02,), high=(0.5,), steps=30, dt=0.25,
        ), 8, 0.02,
    ),
    "pendulum": (
        Equations(
            rates=lambda a, w: [w, -np.sin(a) - 0.2 * w], sensor=lambda a, w: np.cos(a),
            low=(-2, -1), high=(2, 1), steps=50, dt=0.4,
        ), 30, 0.0,
    ),
    "Van der Pol": (
        Equations(
            rates=lambda x, v: [v, (1 - x**2) * v - x], sensor=lambda x, v: x * v,
            low=(-3, -3), high=(3, 3), steps=60, dt=0.25,
        ), 300, 0.1,
    ),
    "repressilator": (
        Equations(
            rates=lambda a, b, c: [10 / (1 + c**3) - a, 10 / (1 + a**3) - b, 10 / (1 + b**3) - c],
            sensor=lambda a, b, c: a / (2 + a),
            low=(0.1,) * 3, high=(5,) * 3, steps=60, dt=0.25,
        ), 100, 0.0,
    ),
    "coupled springs": (
        Equations(
            rates=lambda x, v, z, w: [v, z - 2 * x - x**3 - 0.3 * v, w, x - 2 * z - 0.3 * w],
            sensor=lambda x, v, z, w: (x - z) ** 2,
            low=(-1,) * 4, high=(1,) * 4, steps=40, dt=0.4,
        ), 60, 0.03,
    ),
    "ten tanks": (
        Equations(
            rates=_chain, sensor=lambda *x: np.log1p(x[-1]),
            low=(0,) * 10, high=(2,) * 10, steps=30, dt=0.5,
        ), 80, 0.01,
    ),
    "predator and prey": (
        Equations(
            rates=lambda h, p: [h * (1 - 0.1 * h - p), p * (h - 1)], sensor=lambda h, p: h * p,
            low=(0.3, 0.3), high=(3, 2), steps=60, dt=0.4,
        ), 40, 0.0,
    ),
    "FitzHugh-Nagumo": (
        Equations(
            rates=lambda v, w: [v - v**3 / 3 - w + 0.5, 0.08 * (v + 0.7 - 0.8 * w)],
            sensor=lambda v, w: np.tanh(2 * v),
            low=(-2, -0.5), high=(2, 1.5), steps=80, dt=1.0,
        ), 60, 0.002,
    ),
    "epidemic": (
        Equations(
            rates=lambda s, e, i: [-2 * s * i, 2 * s * i - e, e - 0.5 * i],
            sensor=lambda s, e, i: 2 * s * i,
            low=(0.5, 0, 0.001), high=(0.95, 0.02, 0.03), steps=50, dt=0.5,
        ), 15, 0.0,
    ),
    "Rössler (chaotic)": (
        Equations(
            rates=lambda x, y, z: [-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)],
            sensor=lambda x, y, z: np.hypot(x, y),
            low=(-8, -8, 0), high=(8, 8, 1), steps=80, dt=0.25,
        ), 50, 0.0,
    ),
}  # fmt: skip
