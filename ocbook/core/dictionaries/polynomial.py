"""Monomials of the state."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from ocbook.core.base import Array, Immutable, require_count


@dataclass(frozen=True)
class Polynomial:
    """All monomials of degree 2 to ``degree``. Degree 1 adds nothing, which gives linear DMD.

    A state whose mean lies more than three deviations from zero is measured from its mean,
    because its plain powers would be nearly parallel.

    >>> train = oc.systems.FiniteClosure().simulate(20)
    >>> oc.fit_direct(train, oc.Polynomial(2)).observable_names
    ('x1', 'x2', 'x1^2', 'x1 x2', 'x2^2', '1')
    >>> oc.Polynomial(2).size(2)  # not counting the two states and the constant
    3
    """

    degree: int

    def __post_init__(self) -> None:
        require_count("Polynomial's degree", self.degree)

    def size(self, width: int) -> int:
        """How many observables this adds to ``width`` states."""
        return comb(width + self.degree, width) - width - 1

    def build(self, windows: Array, known: tuple[object, ...] = ()) -> Monomials:
        """The monomials for these training windows in rising degree, less those known already."""
        width = windows.shape[1]
        taken = [k.exponents.sum(axis=1).max(initial=1) for k in known if isinstance(k, Monomials)]
        exponents = [
            np.bincount(factors, minlength=width)
            for degree in range(max(taken, default=1) + 1, self.degree + 1)
            for factors in combinations_with_replacement(range(width), degree)
        ]
        columns = np.ascontiguousarray(windows.T)  # numpy reduces long rows much faster
        mean = np.where(np.ptp(columns, axis=1) == 0, windows[0], columns.mean(axis=1))
        origin = np.where(np.abs(mean) > 3 * columns.std(axis=1), mean, 0.0)
        return Monomials(np.array(exponents, dtype=np.int64).reshape(-1, width), origin)


@dataclass(frozen=True, eq=False)
class Monomials(Immutable):
    """φ_j(x) = ∏ᵢ (xᵢ − originᵢ) ^ exponents[j, i]."""

    exponents: Array
    origin: Array

    def __len__(self) -> int:
        return len(self.exponents)

    def __call__(self, windows: Array) -> Array:
        table = np.ones((len(self.origin) + 1, len(windows)))
        np.subtract(windows.T, self.origin[:, None], out=table[:-1])
        values = table.take(self._factors[0], axis=0)
        for rows in self._factors[1:]:
            values *= table.take(rows, axis=0)
        return values.T

    @cached_property
    def _factors(self) -> list[Array]:
        """Each monomial's first factor, its second and so on: an entry of x, or a 1 after them."""
        ends = self.exponents.cumsum(axis=1)
        return [np.sum(ends <= place, axis=1) for place in range(ends.max(initial=1))]

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """Formulas such as ``x1^2 x2``."""
        factors = [
            f"({name} {-origin:+.4g})" if origin else name
            for name, origin in zip(state_names, self.origin, strict=True)
        ]

        def power(factor: str, exponent: int) -> str:
            return f"{factor}^{exponent}" if exponent > 1 else factor

        return tuple(
            " ".join(power(factors[i], row[i]) for i in np.flatnonzero(row))
            for row in self.exponents
        )
