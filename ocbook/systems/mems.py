"""The paper's Example 16: a resonator read by a differential capacitor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ocbook.core.base import Array
from ocbook.systems.base import ContinuousSystem


@dataclass(frozen=True, kw_only=True)
class Mems(ContinuousSystem):
    """m ẍ = −k₁ x − c ẋ − k₃ x³ + force, with the voltage y = −V_s x / (d + x).

    The defaults are the lightly damped set. ``Mems.printed()`` has the paper's printed values.

    Args:
        m, c: The mass and the damping.
        k1, k3: The spring's linear and cubic stiffness.
        V_s, d: The supply voltage, and the capacitor's gap at rest.

    >>> oc.systems.Mems().rhs(np.array([1.0, 0.0]))
    array([ 0., -3.])
    >>> oc.systems.Mems.printed().output(np.array([1.0, 0.0]))
    array([-0.1])
    """

    m: float = 1.0
    k1: float = 1.0
    c: float = 0.4
    k3: float = 2.0
    V_s: float = 5.0
    d: float = 3.0
    low: tuple[float, ...] = (-2, -2)
    high: tuple[float, ...] = (2, 2)
    steps: int = 30
    dt: float = 0.5

    state_names = ("displacement", "velocity")
    output_names = ("voltage",)
    input_names = ("force",)
    time_unit = "s"

    @classmethod
    def printed(cls, **changes: Any) -> Mems:
        """The heavily damped set that the paper prints, with any ``changes`` to it."""
        return replace(cls(k1=0.5, c=1.0, k3=1.0, V_s=0.4, low=(0, 0)), **changes)

    def rhs(self, x: Array, u: Array | None = None) -> Array:
        """Velocity and acceleration."""
        position, velocity = np.moveaxis(x, -1, 0)
        force = 0.0 if u is None else u[..., 0]
        spring = (self.k1 + self.k3 * position**2) * position
        return np.stack([velocity, (force - spring - self.c * velocity) / self.m], axis=-1)

    def output(self, x: Array) -> Array:
        """The capacitor's voltage."""
        position = np.asarray(x)[..., :1]
        return -self.V_s * position / (self.d + position)
