"""The paper's Example 17: an activator-repressor gene clock with a reporter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ocbook.core.base import Array
from ocbook.systems.base import ContinuousSystem


@dataclass(frozen=True, kw_only=True)
class Clock(ContinuousSystem):
    """An activator A and a repressor B, with the reporter C = gain · A / (1 + B / K_d).

    With a = (A/K_A)ⁿ and b = (B/K_B)ᵐ::

        dA/dt = −γ_A A + (κ_A/δ_A) (α_A a + α_A0) / (1 + a + b)
        dB/dt = −γ_B B + (κ_B/δ_B) (α_B a + α_B0) / (1 + a)

    The defaults oscillate. ``Clock.printed()`` has the paper's printed values, which settle.

    Args:
        gamma_A, gamma_B: The proteins' rates of decay.
        delta_A, delta_B: Their transcripts' rates of decay.
        kappa_A, kappa_B: The rates of translation.
        alpha_A0, alpha_B0, alpha_A, alpha_B: Transcription without the activator, and with it.
        K_A, K_B, K_d: Binding constants.
        n, m: Hill exponents.
        gain: The reporter's.

    >>> oc.systems.Clock().output(np.array([2.0, 1.08]))
    array([3.])
    >>> oc.systems.Clock.printed().simulate(1).states[0][-1].round(4)
    array([0.1362, 0.1313])
    """

    gamma_A: float = 1.0
    gamma_B: float = 0.5
    delta_A: float = 1.0
    delta_B: float = 1.0
    kappa_A: float = 1.0
    kappa_B: float = 1.0
    alpha_A0: float = 0.04
    alpha_B0: float = 0.004
    alpha_A: float = 50.0
    alpha_B: float = 30.0
    K_A: float = 1.0
    K_B: float = 1.5
    n: float = 2
    m: float = 2
    gain: float = 3.0
    K_d: float = 1.08
    low: tuple[float, ...] = (1, 1)
    high: tuple[float, ...] = (25, 70)
    steps: int = 100
    dt: float = 0.5

    state_names = ("A", "B")
    output_names = ("C",)
    time_unit = "s"

    @classmethod
    def printed(cls, **changes: Any) -> Clock:
        """The set that the paper prints, with any ``changes`` to it."""
        printed = cls(
            gamma_A=0.7, kappa_A=0.9, kappa_B=0.5, alpha_A0=0.4, alpha_A=0.2, alpha_B=0.2,
            K_A=0.1, K_B=0.08, m=3, low=(0.1, 0.1), high=(1, 1),
        )  # fmt: skip
        return replace(printed, **changes)

    def rhs(self, x: Array, u: Array | None = None) -> Array:
        """Production less decay of A and B."""
        A, B = np.moveaxis(x, -1, 0)
        a = (A / self.K_A) ** self.n
        b = (B / self.K_B) ** self.m
        made_A = self.kappa_A / self.delta_A * (self.alpha_A * a + self.alpha_A0) / (1 + a + b)
        made_B = self.kappa_B / self.delta_B * (self.alpha_B * a + self.alpha_B0) / (1 + a)
        return np.stack([made_A - self.gamma_A * A, made_B - self.gamma_B * B], axis=-1)

    def output(self, x: Array) -> Array:
        """The reporter's steady-state concentration."""
        x = np.asarray(x)
        return self.gain * x[..., :1] / (1 + x[..., 1:] / self.K_d)
