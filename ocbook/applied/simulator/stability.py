"""Move chosen eigenvalues of K towards zero, and leave the others where they are.

Both ways of doing so keep the step from the mean of ψ, so a mode that drifts keeps its slope.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.linalg import modes_where

Target = Callable[[Array], Array]  # from the magnitudes of eigenvalues to those wanted instead


def around_conditions(
    move: Callable[..., Array], K: Array, psi: Array, target: Target, fixed: int, held: slice
) -> Array:
    """Apply either way to the rows that move. It keeps the step from each condition's own mean."""
    moving = np.delete(np.arange(len(K)), held)
    block = np.ix_(moving, moving)
    codes = psi[:, held] - psi[:, held].mean(axis=0)
    slopes = np.linalg.lstsq(codes, psi[:, moving], rcond=1e-9)[0]
    own = psi[:, moving] - psi[:, held] @ slopes
    moved = move(K[block], own, target, np.sum(moving < fixed))
    K = K.copy()
    K[moving, held] -= (moved - K[block]) @ slopes.T
    K[block] = moved
    return K


def keeping_modes(K: Array, psi: Array, target: Target, fixed: int) -> Array:
    """K + Σ right (λ′ − λ) left. A forecast changes only by what these modes add to it."""
    values, left, right = modes_where(K[:-1, :-1], lambda v: target(np.abs(v)) < np.abs(v))
    factors = target(np.abs(values)) / np.abs(values)
    return _changed(K, psi, (right * (values * (factors - 1)) @ left).real, fixed)


def least_change(K: Array, psi: Array, target: Target, fixed: int) -> Array:
    """Scale diagonal blocks of the Schur form of K, in coordinates that are white on ``psi``.

    This is safe where two modes nearly cancel, and it moves a step by only |λ′ − λ| deviations.
    """
    centred = psi[:, :-1] - psi[:, :-1].mean(axis=0)
    jitter = np.diag(1e-7 * np.linalg.norm(centred, axis=0) + 1e-100)
    root = np.asarray(np.linalg.qr(np.vstack([centred, jitter]), mode="r")).T
    whiten = scipy.linalg.solve_triangular(root, np.eye(len(root)), lower=True)[fixed:]
    root = root[:, fixed:]
    T, Q = scipy.linalg.schur(whiten @ K[:-1, :-1] @ root)
    change = np.zeros_like(T)
    for start in np.flatnonzero(np.append(0, T.diagonal(-1)) == 0):
        block = slice(start, start + 1 + (start + 1 < len(T) and T[start + 1, start] != 0))
        size = np.abs(np.linalg.eigvals(T[block, block]))[:1]
        if target(size) < size:
            change[block, block] = T[block, block] * (target(size) / size - 1)
    return _changed(K, psi, root @ Q @ change @ Q.T @ whiten, fixed)


def _changed(K: Array, psi: Array, change: Array, fixed: int) -> Array:
    """K with ``change`` acting on ψ less its mean, in every row that is free."""
    K = K.copy()
    K[fixed:-1] += np.column_stack([change, -change @ psi[:, :-1].mean(axis=0)])[fixed:]
    return K
