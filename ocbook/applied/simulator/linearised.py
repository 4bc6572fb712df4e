"""The linear equations of ``paths.py``, and how the paths are eliminated from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ocbook.core.base import Array

CHUNK = 512  # rows that are eliminated together, few enough to stay in the cache


@dataclass(frozen=True, eq=False)
class Linearised:
    """J by the paths, the banded L with L Lᵀ = JᵀJ, and G by the weights of the rate and sensor."""

    J: Any
    L: Array
    by_rate: Array
    by_sensor: Array

    def step(self, misfits: Array) -> Array:
        """(JᵀJ)⁻¹ Jᵀ r, the change in the paths that best removes the misfits r."""
        return scipy.linalg.cho_solve_banded((self.L, True), self.J.T @ misfits.ravel())

    def without_paths(self) -> tuple[Array, Callable[[Array], Array]]:
        """GᵀG − CᵀC and r ↦ Gᵀ(r − J step), with C = L⁻¹ JᵀG: the weights' equations alone."""
        count, n, _ = self.by_rate.shape
        index = np.arange(self.J.shape[0]).reshape(count, -1)
        parts = [
            (rows.ravel(), G.reshape(rows.size, G.shape[2]))
            for rows, G in ((index[:, -n:], self.by_rate), (index[:, n:-n], self.by_sensor))
        ]

        def pull(misfits: Array) -> Array:
            left = misfits - self.J @ self.step(misfits)
            return np.concatenate([G.T @ left[rows] for rows, G in parts])

        curvature = scipy.linalg.block_diag(*(G.T @ G for _, G in parts))
        for C in _substituted(self.L, [(self.J[rows].T.tocsr(), G) for rows, G in parts]):
            curvature -= C.T @ C
        return curvature, pull


def _substituted(L: Array, products: list[tuple[Any, Array]]) -> Iterator[Array]:
    """L⁻¹ B for a banded L and these products side by side, a few rows at a time.

    It goes row by row. LAPACK goes by columns, four times as slowly.
    """
    width = len(L)
    columns = sum(G.shape[1] for _, G in products)
    rows = np.column_stack([np.roll(L[k], k) for k in reversed(range(width))])
    factors = np.column_stack([-rows[:, :-1], np.ones(len(rows))]) / rows[:, -1:]
    C = np.zeros((width - 1, columns))
    for first in range(0, len(rows), CHUNK):
        part = slice(first, first + CHUNK)
        B = np.hstack([left[part] @ G for left, G in products])
        C = np.vstack([C[1 - width :], B])
        for i, factor in enumerate(factors[part]):
            C[i + width - 1] = factor.dot(C[i : i + width])
        yield C[width - 1 :]
