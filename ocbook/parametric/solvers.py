"""The regression min ‖D Oᵀ − Z‖, plain or regularised."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import scipy

from ocbook._base import Array, Immutable, require_count
from ocbook.parametric.checks import as_real

RANK_TOLERANCE = 1e-13


@dataclass(frozen=True, eq=False)
class Tikhonov(Immutable):
    """Add ‖Γ Oᵀ‖² to the regression. Γ has one column per term, or is given as its diagonal.

    >>> fitted = oc.ParametricContinuousModel("A", Tikhonov([2])).fit([0], [[2]], [[6]])
    >>> fitted.evaluate(0).A.round(6)  # 2 · 6 / (2² + 2²)
    array([[1.5]])
    """

    gamma: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", as_real("Tikhonov's gamma", self.gamma))
        super().__post_init__()


@dataclass(frozen=True)
class TruncatedSVD:
    """Solve with the ``rank`` leading singular directions of the data matrix only.

    >>> twins = oc.ParametricContinuousModel("A", TruncatedSVD(1))
    >>> twins.fit([0], [[[1, 2], [1, 2]]], [[[2, 4], [0, 0]]]).evaluate(0).A[0].round(6)
    array([1., 1.])
    """

    rank: int

    def __post_init__(self) -> None:
        require_count("TruncatedSVD's rank", self.rank)


Solver = Tikhonov | TruncatedSVD | float | None


def require_solver(solver: object) -> None:
    """Refuse anything that is not a solver."""
    is_ridge = isinstance(solver, Real) and 0 <= float(solver) < np.inf
    if not (is_ridge or isinstance(solver, Tikhonov | TruncatedSVD | None)):
        raise ValueError(
            f"solver is {solver!r}. Give None for least squares, a ridge λ ≥ 0, Tikhonov(gamma) "
            "or TruncatedSVD(rank)."
        )


def solve(
    blocks: Iterable[Array], terms: int, solver: Solver, subject: str
) -> tuple[Array, int, float, float]:
    """O, and the regression's rank, condition number and residual, from blocks of rows of [D Z]."""
    factor = None
    for block in blocks:
        width = block.shape[1]
        factor = np.zeros((width, width), order="F") if factor is None else factor
        factor = scipy.linalg.lapack.dtpqrt(0, min(32, width), factor, block, 1, 1)[0]
    assert factor is not None
    D, Z = factor[:terms, :terms], factor[:terms, terms:]
    rank, condition = _conditioning(D)
    if isinstance(solver, TruncatedSVD):
        determined = rank >= solver.rank
    elif solver:
        gamma = solver.gamma if isinstance(solver, Tikhonov) else np.full(terms, float(solver))
        if gamma.ndim not in (1, 2) or gamma.shape[-1] != terms:
            raise ValueError(f"Tikhonov's gamma has shape {gamma.shape}. Give it {terms} columns.")
        padded = np.vstack([D, np.diag(gamma) if gamma.ndim == 1 else gamma])
        Z, D = scipy.linalg.qr_multiply(padded, np.pad(Z.T, [(0, 0), (0, len(gamma))]))
        Z, determined = Z.T, rank == terms or _conditioning(D)[0] == terms
    else:
        determined = rank == terms
    if not determined:
        raise np.linalg.LinAlgError(
            f"{subject} give a data matrix of rank {rank} for {terms} terms, so the operators are "
            "not determined. Give more varied states, inputs or parameter values, use fewer "
            f"operators, or regularise with a larger ridge or TruncatedSVD({rank})."
        )
    if isinstance(solver, TruncatedSVD):
        U, singular, Vt = scipy.linalg.svd(D)
        entries = (Z.T @ U[:, : solver.rank] / singular[: solver.rank]) @ Vt[: solver.rank]
    else:
        entries = scipy.linalg.solve_triangular(D, Z).T
    targets = factor[:, terms:]
    residual = np.linalg.norm(factor[:, :terms] @ entries.T - targets)
    return entries, rank, condition, float(residual / (np.linalg.norm(targets) or 1))


def _conditioning(matrix: Array) -> tuple[int, float]:
    """Rank and condition number with columns of unit length, so that units do not matter."""
    lengths = np.hypot.reduce(matrix, axis=0)
    singular = scipy.linalg.svdvals(matrix / np.where(lengths, lengths, 1))
    rank = int((singular > RANK_TOLERANCE * singular[0]).sum())
    return rank, singular[0] / singular[-1] if singular[-1] else np.inf
