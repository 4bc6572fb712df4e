"""The eigenvectors of K, in standardised coordinates, with repeated and defective ones handled."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.core.analysis.coordinates import Standardised
from ocbook.core.base import Array
from ocbook.core.models.koopman import Model

EQUAL = 1e-9  # eigenvalues this close are one repeated eigenvalue
VANISHING = 1e-10  # the size on the data below which a unit combination of observables is zero
CANCELLING = 1e6  # modes of this many deviations can only cancel one another


def eigenvectors(A: Array) -> tuple[Array, Array, Array]:
    """Eigenvalues, and rows of unit left and matching right eigenvectors: left · rightᵀ = I.

    The right eigenvectors of a defective eigenvalue cannot be matched, and come out huge or NaN.
    """
    values, left, right = scipy.linalg.eig(A, left=True)
    left = left.conj().T.astype(complex)
    right = right.T.astype(complex)
    left /= np.linalg.norm(left, axis=1, keepdims=True)  # scipy promises this only of the right
    count, labels = scipy.sparse.csgraph.connected_components(
        np.abs(values[:, None] - values) < EQUAL, directed=False
    )
    for label in range(count):
        group = np.flatnonzero(labels == label)
        overlap = left[group] @ right[group].T
        try:
            right[group] = np.linalg.solve(overlap.T, right[group])
        except np.linalg.LinAlgError:
            right[group] = np.nan
    right[~(np.abs(right).max(axis=1) < 1e30)] = np.nan
    return values, left, right


def with_constant(
    z: Standardised, values: Array, left: Array, right: Array
) -> tuple[Array, Array, Array]:
    """The eigenvectors on (z, 1), the constant's first. Its mode is the fixed point z*.

    Each other eigenfunction is w · z + w · drift / (λ − 1). For λ = 1 it is w · (z − z*), and it
    is defective if the drift pushes it.
    """
    rest = scipy.linalg.lstsq(np.eye(len(values)) - z.A, z.drift)[0]
    neutral = np.abs(values - 1) < EQUAL
    pushed = left @ z.drift
    distance = np.where(neutral, 1, values - 1)
    offsets = np.where(neutral, -left @ rest, pushed / distance)
    left = np.block([[np.zeros(len(values)), 1], [left, offsets[:, None]]])
    right = np.block([[rest, 1], [right, np.zeros((len(values), 1))]])
    drifting = neutral & (np.abs(pushed) > EQUAL)
    right[np.append(drifting.any(), drifting)] = np.nan
    return np.append(1 + 0j, values), left, right


def normalised(
    model: Model, z: Standardised, left: Array, right: Array
) -> tuple[Array, Array, Array]:
    """Eigenfunctions of unit mean square on the training data, their modes, and which vanish.

    Each phase makes the mode's largest entry, among states and outputs, real and positive.
    """
    root = model.uncertainty.prior_root.T if model.uncertainty else np.eye(len(z.A))
    spread = left[:, :-1] @ root
    sizes = np.hypot(np.linalg.norm(spread, axis=1), np.abs(left[:, -1]))
    redundant = sizes < VANISHING
    sizes[redundant] = 1
    n, p = len(model.state_names), len(model.output_names)
    seen = np.hstack([right[:, :n], right[:, :-1] @ z.C[:p].T]) * sizes[:, None]
    largest = np.take_along_axis(seen, np.abs(seen).argmax(axis=1, keepdims=True), axis=1)
    largest[0] = 1  # the constant stays 1
    factors = np.exp(1j * np.angle(np.nan_to_num(largest))) / sizes[:, None]
    modes = np.where(np.abs(largest) < CANCELLING, right / factors, np.nan)
    return left * factors, modes, redundant
