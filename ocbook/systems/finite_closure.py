"""The paper's Example 15, whose Koopman operator is a 5 × 5 matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ocbook.core.base import Array
from ocbook.systems.base import System


@dataclass(frozen=True, kw_only=True)
class FiniteClosure(System):
    """f(x) = (a x₁, b x₁ + d x₂ + g x₁²) with the output y = x₁ x₂.

    The exact results use ψ = (x₁, x₂, x₁², x₁x₂, x₁³), without the constant.

    Args:
        a, b, d, g: The coefficients of f.

    >>> system, x = oc.systems.FiniteClosure(), np.array([1.0, 2.0])
    >>> system.step(x), (system.K @ system.lift(x))[:2]
    (array([ 0.9, -2.9]), array([ 0.9, -2.9]))
    >>> system.eigenfunctions(system.step(x)) / system.eigenfunctions(x)
    array([ 0.9  , -0.8  ,  0.81 , -0.72 ,  0.729])
    """

    a: float = 0.9
    b: float = -0.4
    d: float = -0.8
    g: float = -0.9
    low: tuple[float, ...] = (5, 5)
    high: tuple[float, ...] = (10, 10)
    steps: int = 20
    dt: float = 1.0

    def step(self, x: Array, u: Array | None = None) -> Array:
        """The map f."""
        x1, x2 = np.moveaxis(x, -1, 0)
        return np.stack([self.a * x1, self.b * x1 + self.d * x2 + self.g * x1**2], axis=-1)

    def output(self, x: Array) -> Array:
        """The product x₁ x₂."""
        return np.prod(x, axis=-1, keepdims=True)

    def lift(self, x: Array) -> Array:
        """The five observables that close.

        Args:
            x: The state, (..., 2).

        Returns:
            ψ, (..., 5).
        """
        x1, x2 = np.moveaxis(np.asarray(x, dtype=float), -1, 0)
        return np.stack([x1, x2, x1**2, x1 * x2, x1**3], axis=-1)

    @property
    def K(self) -> Array:
        """The exact operator, equation (30)."""
        a, b, d, g = self.a, self.b, self.d, self.g
        return np.array(
            [
                [a, 0, 0, 0, 0],
                [b, d, g, 0, 0],
                [0, 0, a**2, 0, 0],
                [0, 0, a * b, a * d, a * g],
                [0, 0, 0, 0, a**3],
            ],
            dtype=float,
        )

    @property
    def W_h(self) -> Array:
        """The exact output matrix."""
        return np.array([[0.0, 0, 0, 1, 0]])

    @property
    def eigenvalues(self) -> Array:
        """a, d, a², a d and a³."""
        return np.diag(self.K).copy()

    def eigenfunctions(self, x: Array) -> Array:
        """The five eigenfunctions.

        Args:
            x: The state, (..., 2).

        Returns:
            Their values in the order of ``eigenvalues``, (..., 5).
        """
        if np.isclose(self.d, [self.a, self.a**2], rtol=1e-12, atol=0).any():
            raise ValueError("K is defective at d = a and d = a². Move d to get eigenfunctions.")
        alpha = self.b / (self.d - self.a)
        beta = self.g / (self.d - self.a**2)
        left_eigenvectors = np.eye(5)
        left_eigenvectors[1, [0, 2]] = left_eigenvectors[3, [2, 4]] = alpha, beta
        return self.lift(x) @ left_eigenvectors.T
