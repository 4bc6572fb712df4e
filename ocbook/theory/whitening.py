"""Coordinates in which the observables are orthonormal on the data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale

DEPENDENT = 1e-10  # of the largest singular value; below this, a direction is rounding error


@dataclass(frozen=True)
class Whitening:
    """z = forward · (ψ − centre), and ψ − centre = back · z for the directions that are kept.

    Attributes:
        centre: ψ's mean if it ends with 1, else zero. It keeps large offsets from swamping z.
        amplification: The most by which z magnifies a relative error in ψ.
    """

    centre: Array
    forward: Array
    back: Array
    amplification: float

    @classmethod
    def of(cls, psi: Array) -> Whitening:
        """With (ψ − centre) / scale = U Σ Vᵀ over N samples, z is √N times a row of U."""
        mean, scale = mean_and_scale(psi)
        centre = np.append(mean[:-1], 0) if (psi[:, -1] == 1).all() else np.zeros_like(mean)
        _, singular, Vt = np.linalg.svd((psi - centre) / scale, full_matrices=False)
        rank = max(np.sum(singular > DEPENDENT * singular[0]), 1)
        sizes = np.maximum(singular[:rank, None], DEPENDENT) / np.sqrt(len(psi))
        offset = np.abs(centre / scale).max(initial=sizes[0, 0])
        forward = Vt[:rank] / sizes / scale
        back = (Vt[:rank] * sizes * scale).T
        return cls(centre, forward, back, offset / sizes[-1, 0])

    def __call__(self, psi: Array) -> Array:
        return (psi - self.centre) @ self.forward.T

    def above(self, errors: Array) -> Whitening:
        """Without the directions of z that these errors in ψ move by half a deviation or more."""
        _, moved, directions = np.linalg.svd(errors @ self.forward.T, full_matrices=False)
        kept = directions[moved < 0.5 * np.sqrt(len(errors))]
        if len(kept) in (0, len(directions)):
            return self
        return Whitening(self.centre, kept @ self.forward, self.back @ kept.T, self.amplification)

    def matrices(self) -> tuple[Array, Array]:
        """The maps from ψ to z and back, with the centre moved into the constant's column."""
        shift = np.outer(self.centre, np.eye(len(self.centre))[-1])
        return self.forward - self.forward @ shift, self.back + shift @ self.back

    def operator(self, K: Array) -> Array:
        """K for z: whiten · K · unwhiten. Centring comes first, so that no digits cancel."""
        return self.forward @ ((K - np.outer(self.centre, K[-1])) @ self.matrices()[1])
