"""The linear equations of ``paths.py``, and how the paths are eliminated from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ocbook._base import Array
from ocbook.fitting.marquardt import Normal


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

    def without_paths(self) -> Normal:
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

        C = _substituted(self.L, np.hstack([self.J[rows].T @ G for rows, G in parts]))
        return scipy.linalg.block_diag(*(G.T @ G for _, G in parts)) - C.T @ C, pull


def _substituted(L: Array, B: Array) -> Array:
    """L⁻¹ B for a banded L, a row at a time. LAPACK goes by columns, four times as slowly."""
    width = len(L)
    rows = np.column_stack([np.roll(L[k], k) for k in reversed(range(width))])
    factors = np.column_stack([-rows[:, :-1], np.ones(len(B))]) / rows[:, -1:]
    C = np.pad(B, ((width - 1, 0), (0, 0)))
    for i, factor in enumerate(factors):
        C[i + width - 1] = factor @ C[i : i + width]
    return C[width - 1 :]
