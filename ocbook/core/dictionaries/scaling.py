"""The coordinates in which radial functions and networks see a window."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ocbook.core.base import Array, Immutable
from ocbook.core.data.channels import mean_and_scale

MOST_COORDINATES = 32
WARP_KNOTS = 16


@dataclass(frozen=True, eq=False)
class Scaling(Immutable):
    """z = (window − mean) · projection, followed by a smooth quantile warp of each entry of z.

    The warp is a mean of soft steps, one at each quantile. It spreads out the samples where
    trajectories crowd, as they do along an axis when a concentration nears zero. That buys a
    network up to a fifth less error, and compression ten times less on the clock.

    Attributes:
        knots, widths: Where each step is and how wide, (steps, len(z)). No steps, no warp.
    """

    mean: Array
    projection: Array
    knots: Array
    widths: Array

    @classmethod
    def of(cls, windows: Array, warp: bool) -> Scaling:
        """Standardise these windows, keeping only leading principal components of wide ones."""
        mean, scale = mean_and_scale(windows)
        standard = (windows - mean) / scale
        if windows.shape[1] > MOST_COORDINATES:
            _, singular, directions = np.linalg.svd(standard, full_matrices=False)
            basis = directions[:MOST_COORDINATES].T * np.sqrt(len(windows)) / (singular[0] or 1)
        else:
            basis = np.eye(windows.shape[1])
        z = standard @ basis
        edges = np.quantile(z, np.linspace(0, 1, WARP_KNOTS + 1), axis=0)
        knots = (edges[1:] + edges[:-1]) / 2
        widths = np.maximum(np.diff(edges, axis=0), 1e-3)
        steps = WARP_KNOTS if warp else 0
        return cls(mean, basis / scale[:, None], knots[:steps], widths[:steps])

    @property
    def width(self) -> int:
        """How many coordinates come out."""
        return self.projection.shape[1] * (2 if len(self.knots) else 1)

    def __call__(self, windows: Array) -> Array:
        z = (windows - self.mean) @ self.projection
        if not len(self.knots):
            return z
        warped = sum(
            np.arctan((z - knot) / width)
            for knot, width in zip(self.knots, self.widths, strict=True)
        )
        return np.hstack([z, warped * (1.5 / len(self.knots))])
