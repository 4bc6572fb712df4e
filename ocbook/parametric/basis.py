"""Proper orthogonal decomposition: a few modes that hold most of many snapshots."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Result, summary_table
from ocbook.core.data.channels import ExtrapolationWarning
from ocbook.core.data.labels import Names
from ocbook.parametric.checks import as_real
from ocbook.parametric.solvers import RANK_TOLERANCE

if TYPE_CHECKING:
    import pandas as pd

UNSEEN = 0.05  # the share of a start, beyond the training runs' loss, that may lie off the modes


def require_modes(modes: object) -> None:
    """Refuse anything but None, a count or a share."""
    is_count = isinstance(modes, Integral) and not isinstance(modes, bool) and int(modes) >= 1
    is_share = isinstance(modes, Real) and 0 < float(modes) < 1
    if not (modes is None or is_count or is_share):
        raise ValueError(
            f"modes is {modes!r}. Give a count such as 10, or a share of the energy such as 0.9999."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Basis(Result):
    """The POD modes V of the training snapshots: a snapshot x is close to V q, for q = Vᵀ x.

    Attributes:
        vectors: V, with orthonormal columns, (n, r).
        energy: The share of the snapshots' squares that the first 1, 2, … modes hold, (rank,).
        errors: ‖X − V Vᵀ X‖ / ‖X‖ for each training run X, (runs,). No forecast can err less.
        names: The snapshots' row labels, by which pandas arguments are read.

    >>> x = np.outer([3, 4, 0], [1, 2, 4])
    >>> basis = oc.ParametricContinuousModel("A", modes=0.99).fit([0], [x], [-x]).basis
    >>> basis.vectors.round(6).T + 0
    array([[0.6, 0.8, 0. ]])
    """

    vectors: Array
    energy: Array
    errors: Array
    names: Names = ()

    def to_frame(self) -> pd.DataFrame:
        """What the projection keeps and loses."""
        n, r = self.vectors.shape
        return summary_table(
            {
                "modes": f"{r} of {n} states",
                "energy left out": f"{max(1 - self.energy[r - 1], 0):.2g}",
                "relative error of the worst run": f"{self.errors.max():.2g}",
            }
        )


def decomposed(runs: list[Array], modes: float, names: Names) -> Basis:
    """The basis of these (n, samples) runs, with a count of modes or a share of the energy."""
    left, singular, _ = scipy.linalg.svd(np.hstack(runs), full_matrices=False, overwrite_a=True)
    rank = int(np.sum(singular > RANK_TOLERANCE * singular[0]))
    if not rank or modes > rank:
        raise ValueError(
            f"modes is {modes}, but the snapshots span only {rank} direction(s). Give fewer modes, "
            "or more varied runs."
        )
    energy = np.cumsum(singular[:rank] ** 2)
    energy /= energy[-1]
    count = int(modes if modes >= 1 else energy.searchsorted(modes) + 1)
    vectors = left[:, :count]
    # The sign of a singular vector is arbitrary, and may differ between machines.
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return Basis(vectors, energy, np.array([_lost(vectors, run) for run in runs]), names)


def reduced(basis: Basis, name: str, state: ArrayLike) -> Array:
    """Vᵀ x for one checked snapshot x, with a warning if that loses much of it."""
    x = np.atleast_1d(as_real(name, state, basis.names))
    if x.shape != (shape := basis.vectors.shape[:1]):
        raise ValueError(f"{name} has shape {x.shape}. Give a whole snapshot, {shape}.")
    if (lost := _lost(basis.vectors, x)) > basis.errors.max() + UNSEEN:
        warnings.warn(
            f"The modes miss {lost:.0%} of {name}, and the model ignores that part. Add training "
            "runs that start like it, or use more modes.",
            ExtrapolationWarning,
            stacklevel=3,
        )
    return basis.vectors.T @ x


def _lost(vectors: Array, x: Array) -> float:
    return float(np.linalg.norm(x - vectors @ (vectors.T @ x)) / (np.linalg.norm(x) or 1))
