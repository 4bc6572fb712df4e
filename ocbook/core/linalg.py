"""Linear algebra that several parts of the library share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from ocbook.core.base import Array


def slowest_first(eigenvalues: Array) -> Array:
    """The order of falling magnitude, with the upper one of a conjugate pair first."""
    return np.lexsort((-eigenvalues.imag, -np.abs(eigenvalues)))


def modes_where(A: Array, wanted: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
    """The wanted eigenvalues, left eigenvectors (rows) and right ones (columns).

    They are scaled so that right · left projects onto these modes, along the others.
    """
    values, left, right = scipy.linalg.eig(A, left=True)
    chosen = wanted(values)
    left = left[:, chosen].conj().T
    right = right[:, chosen]
    return values[chosen], np.linalg.lstsq(left @ right, left, rcond=1e-8)[0], right


def unexplained(targets: Array, regressors: Array) -> Array:
    """What least squares leaves of the targets."""
    basis = scipy.linalg.orth(regressors / (np.abs(regressors).max(axis=0) + 1e-300), 1e-11)
    return targets - basis @ (basis.T @ targets)
