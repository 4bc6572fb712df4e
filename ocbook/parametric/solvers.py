"""The regression min ‖D Oᵀ − Z‖, plain or regularised."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from numbers import Real

import numpy as np
import scipy

from ocbook.core.base import Array, Immutable, require_count
from ocbook.parametric.checks import as_real

RANK_TOLERANCE = 1e-13
MOST_NOISE = 0.03  # of a deviation; a larger residual is put down to the derivatives or the terms


class UndeterminedWarning(UserWarning):
    """Only rounding or noise tells some terms of a regression apart."""


@dataclass(frozen=True, eq=False)
class Tikhonov(Immutable):
    """Add ‖Γ Oᵀ‖² to the regression.

    Args:
        gamma: Γ, (rows, terms), or its diagonal, (terms,).

    >>> model = oc.ParametricContinuousModel("A", oc.parametric.Tikhonov([2]))
    >>> model.fit([0], [[2]], [[6]]).evaluate(0).A.round(6)  # 2 · 6 / (2² + 2²)
    array([[1.5]])
    """

    gamma: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", as_real("Tikhonov's gamma", self.gamma))
        super().__post_init__()


@dataclass(frozen=True)
class TruncatedSVD:
    """Solve with the ``rank`` leading singular directions of the data matrix only.

    >>> twins = oc.ParametricContinuousModel("A", oc.parametric.TruncatedSVD(1))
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
            f"solver is {solver!r}. Give None for least squares, a ridge γ ≥ 0, Tikhonov(gamma) "
            "or TruncatedSVD(rank)."
        )


def solve(
    blocks: Iterable[Array],
    errors: Callable[[float], Array],
    terms: int,
    r: int,
    solver: Solver,
    subject: str,
) -> tuple[Array, int, float, float]:
    """O, and the regression's rank, condition number and residual, from blocks of rows of [D Z].

    ``errors(level)`` is the change in D when each channel is off by that share of its deviation.
    """
    factor = reduce(_absorb, blocks, np.zeros((terms + r, terms + r)))
    rank, condition = _conditioning(factor[:terms, :terms])
    D, Z = np.hsplit(factor, [terms])
    if isinstance(solver, TruncatedSVD):
        determined = rank >= solver.rank
    elif solver:
        gamma = solver.gamma if isinstance(solver, Tikhonov) else np.full(terms, float(solver))
        if gamma.ndim not in (1, 2) or gamma.shape[-1] != terms:
            raise ValueError(f"Tikhonov's gamma has shape {gamma.shape}. Give it {terms} columns.")
        penalty = np.diag(gamma) if gamma.ndim == 1 else gamma
        factor = _absorb(factor, np.pad(penalty, [(0, 0), (0, r)]))
        determined = rank == terms or _conditioning(factor[:terms, :terms])[0] == terms
    else:
        determined = rank == terms
    if not determined:
        raise np.linalg.LinAlgError(_undetermined(subject, rank, terms))
    if isinstance(solver, TruncatedSVD):
        U, singular, Vt = scipy.linalg.svd(D, full_matrices=False)
        entries = (Z.T @ U[:, : solver.rank] / singular[: solver.rank]) @ Vt[: solver.rank]
    else:
        entries = scipy.linalg.solve_triangular(*np.hsplit(factor[:terms], [terms])).T
    residual = np.linalg.norm(D @ entries.T - Z) / (np.linalg.norm(Z) or 1)
    level = min(float(residual), MOST_NOISE)
    if rank == terms and condition * level > 0.1:  # or no such error could reach half of D v
        rank -= _lost_in(errors(level), D[:terms])
        if rank < terms and not solver:
            subject += ", allowing for their rounding and noise,"
            warnings.warn(_undetermined(subject, rank, terms), UndeterminedWarning, stacklevel=4)
    return entries, rank, condition, float(residual)


def _lost_in(E: Array, R: Array) -> int:
    """The number of directions v with ‖E v‖ > ‖D v‖ / 2, for the triangular factor R of D."""
    return int(np.sum(scipy.linalg.svdvals(scipy.linalg.solve_triangular(R, E.T, "T")) > 0.5))


def _undetermined(subject: str, rank: int, terms: int) -> str:
    return (
        f"{subject} give a data matrix of rank {rank} for {terms} terms, so the operators are "
        "not determined. Give more varied states, inputs or parameter values, use fewer "
        f"operators, or regularise with a larger ridge or TruncatedSVD({max(rank, 1)})."
    )


def _absorb(factor: Array, rows: Array) -> Array:
    """The triangular factor of ``factor`` and ``rows`` stacked, which stands in for them all."""
    return scipy.linalg.lapack.dtpqrt(0, min(32, len(factor)), factor, rows, overwrite_b=True)[0]


def _conditioning(matrix: Array) -> tuple[int, float]:
    """Rank and condition number with columns of unit length, so that units do not matter."""
    lengths = np.hypot.reduce(matrix, axis=0)
    singular = scipy.linalg.svdvals(matrix / np.where(lengths, lengths, 1))
    rank = int((singular > RANK_TOLERANCE * singular[0]).sum())
    return rank, singular[0] / singular[-1] if singular[-1] else np.inf
