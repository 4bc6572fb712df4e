"""The observable subspace of a pair of matrices, by rank decisions that survive rounding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Result, listed, summary_table
from ocbook.core.linalg import slowest_first
from ocbook.theory.representation import as_operators, require_size, unit_rows

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 300


@dataclass(frozen=True, eq=False, repr=False)
class Subspace(Result):
    """The observables ψ_o = basis · ψ that the outputs reveal, and their own dynamics.

    Attributes:
        basis: (dimension, size), with basis · K = K_o · basis and W_h = W_o · basis.
        K_o, W_o: (dimension, dimension) and (p, dimension).
        ranks: The dimension revealed by one, two, three, … consecutive readings.
        margin, tolerance: The strength of the weakest direction that was kept, and the
            strength below which a direction was taken for error.
        doubt: Why the evidence was not clear, or empty if it was.
    """

    basis: Array
    K_o: Array
    W_o: Array
    ranks: tuple[int, ...]
    margin: float
    tolerance: float
    doubt: str

    @property
    def decided(self) -> bool:
        """Whether the evidence was clear. If not, do not rely on the dimension."""
        return not self.doubt

    @property
    def dimension(self) -> int:
        """n_o, the number of rows of ψ_o."""
        return len(self.basis)

    @property
    def delays(self) -> int:
        """The fewest consecutive readings that determine ψ_o."""
        return len(self.ranks)

    @property
    def eigenvalues(self) -> Array:
        """The eigenvalues of K_o, by falling magnitude."""
        values = np.linalg.eigvals(self.K_o)
        return values[slowest_first(values)]

    def to_frame(self) -> pd.DataFrame:
        """A summary."""
        return summary_table(
            {
                "dimension": self.dimension if self.decided else f"{self.dimension} (undecided)",
                "doubt": self.doubt or "none, but modes below the tolerance go unseen",
                "eigenvalues": listed(tuple(map(_written, self.eigenvalues))),
                "readings needed": self.delays,
                "margin, tolerance": f"{self.margin:.2g}, {self.tolerance:.2g}",
            }
        )


def observable_subspace(K: ArrayLike, W_h: ArrayLike, tolerance: float = 1e-10) -> Subspace:
    """The span of the rows of W_h, W_h K, W_h K², …, with orthonormal rows as its basis.

    No rank is read off powers of K. Hidden directions are sought wherever [λI − K; W_h] loses
    rank.

    The answer is about these matrices, and not about the system that they were fitted to. The
    least error of a learned or noisy fit makes every row of ψ observable, and the matrices do
    not show how large that error is. For a fitted model, use ``observable_subspace_from_data``.

    Args:
        K, W_h: (size, size) and (p, size), with at most 300 rows of ψ.
        tolerance: The relative error of the entries. The default takes them as exact, and
            then the rows of ψ may differ in scale by a factor of a million.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.observable_subspace(system.K, system.W_h).eigenvalues.round(9)
    array([ 0.81 ,  0.729, -0.72 ])
    """
    K, W_h = as_operators(K, W_h)
    require_size("The size of K", len(K), MOST_ROWS, "Use observable_subspace_from_data.")
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, but is {tolerance!r}.")
    scale = _units(K)
    A = K * scale[:, None] / scale
    W = unit_rows(unit_rows(W_h) / scale)
    unit = A / (np.linalg.norm(A, 2) or 1)
    strengths: list[float] = []
    rows = _without_hidden_modes(unit, W, tolerance, strengths)
    steps, ranks = _staircase(rows @ unit @ rows.T, W @ rows.T, tolerance, strengths)
    rows = steps @ rows
    basis, R = np.linalg.qr((rows * scale).T)
    K_o = np.linalg.solve(R.T, rows @ A @ rows.T @ R.T)
    margin = min((s for s in strengths if s > tolerance), default=np.inf)
    close = any(tolerance / 10 < s < 10 * tolerance for s in strengths)
    doubt = "a mode is close to the tolerance" if close else ""
    return Subspace(basis.T, K_o, W_h @ basis, tuple(ranks), margin, tolerance, doubt)


def _written(value: complex) -> str:
    return f"{value:.4g}".replace("j", "i") if value.imag else f"{value.real:.4g}"


def _units(K: Array) -> Array:
    """Scales for ψ that shrink K's huge entries. Balancing would also inflate its errors."""
    radius = np.abs(np.linalg.eigvals(np.abs(K))).max()
    gains = np.abs(K) / max(radius, 1)
    scale = np.ones(len(K))
    for _ in K:
        scale = np.maximum(scale, (scale[:, None] * gains).max(axis=0))
    return scale


def _without_hidden_modes(K: Array, W: Array, tolerance: float, strengths: list[float]) -> Array:
    """Orthonormal rows that annihilate every v with K v ≈ λ v and W v ≈ 0."""
    rows = np.eye(len(K))
    margins = [0.0]
    while len(rows) and min(margins) <= tolerance:
        margins = []
        for value in np.linalg.eigvals(rows @ K @ rows.T):
            if len(rows) and value.imag >= 0:
                shift = (value if value.imag else value.real) * np.eye(len(rows))
                shifted = rows @ K @ rows.T - shift
                _, singular, Vh = np.linalg.svd(np.vstack([shifted, W @ rows.T]), False)
                margins.append(singular[-1])
                if singular[-1] <= tolerance:
                    # A complex v takes its conjugate with it.
                    _, parts, frame = np.linalg.svd([Vh[-1].real, Vh[-1].imag])
                    hidden = 2 if value.imag * parts[-1] > tolerance else 1
                    rows = frame[hidden:] @ rows
        strengths.extend(margins)
    return rows


def _staircase(
    K: Array, W: Array, tolerance: float, strengths: list[float]
) -> tuple[Array, list[int]]:
    """Orthonormal rows for W, then for what W K adds, and so on; and the running count."""
    rows = np.empty((0, len(K)))
    rest = np.eye(len(K))
    ranks = []
    while len(rest):
        _, singular, frame = np.linalg.svd(W @ rest.T)
        strengths.extend(singular)
        new, rest = np.split(frame @ rest, [int(np.sum(singular > tolerance))])
        if not len(new):
            break
        rows = np.vstack([rows, new])
        W = new @ K
        ranks.append(len(rows))
    return rows, ranks
