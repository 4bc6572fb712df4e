"""A square-root Kalman filter and smoother, for runs that share one covariance.

The belief about each run is z = mean + ξ · root, where ξ is a row of independent standard normal
variables. Each operation replaces ξ by a new one through an orthogonal map, and the smoother
retraces those maps. Nothing is inverted, so exact models and redundant observables are safe.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from ocbook.core.base import Array

MOST_SURPRISE = 1e6  # keeps one impossible reading from rounding all other evidence away


def triangular(root: Array) -> Array:
    """A root of the same covariance, with no more rows than columns."""
    return np.asarray(np.linalg.qr(root, mode="r")) if len(root) > root.shape[1] else root


def transposed(matrices: Array) -> Array:
    """Each matrix of a stack, transposed."""
    return matrices.swapaxes(-1, -2)


@dataclass
class Kalman:
    """Several beliefs about a batch of runs, side by side. No array is changed in place.

    Attributes:
        mean: (beliefs, batch, size).
        root: (beliefs, rank, size). The covariance is rootᵀ root.
        evidence: The log likelihood so far, up to a constant, (beliefs, batch, 1).
        tape: A list, if the operations are to be recorded for ``smoothed``.
    """

    mean: Array
    root: Array
    evidence: Array
    tape: list[tuple[str, tuple[Array, ...]]] | None

    def measure(self, row: Array, innovation: Array, deviation: float | Array) -> None:
        """Take in ``innovation`` = (z − mean) · row + noise, (beliefs, batch, 1): Potter's update.

        With f = root · row and s² = f · f + deviation², ξ becomes ξ (I − f fᵀ / (s² + s ·
        deviation)) + innovation · f / s².
        """
        seen = self.root @ row[..., None]
        across = transposed(seen)
        variance = across @ seen + deviation**2
        direction = across @ self.root
        pull = innovation / variance
        shrink = seen / (variance + np.sqrt(variance) * deviation)
        self.mean = self.mean + pull * direction
        self.root = self.root - shrink * direction
        surprise = np.minimum(pull * innovation, MOST_SURPRISE) + np.log(variance)
        self.evidence = self.evidence - surprise / 2
        self._record("measure", pull, shrink, across)

    def advance(self, A: Array, mean: Array, noise_roots: Array, own: Array | None = None) -> None:
        """Move to this mean, while the error about it becomes error · Aᵀ + noise.

        Each belief has an upper triangular root in ``noise_roots``, and may have more in ``own``.
        """
        moved = self.root @ transposed(A)
        moved = moved if own is None else np.hstack([moved, own])
        if self.tape is None and noise_roots.shape[1] == noise_roots.shape[2]:
            # This QR skips the triangle's zeros, which makes it several times as quick.
            block = min(noise_roots.shape[1], 8)
            pairs = zip(noise_roots, moved, strict=True)
            root = np.array([scipy.linalg.lapack.dtpqrt(0, block, *pair)[0] for pair in pairs])
        else:
            rotation, root = np.linalg.qr(np.hstack([moved, noise_roots]))
            self._record("advance", rotation[:, : self.root.shape[1]].copy())
        self.mean = mean
        self.root = root

    def reset(self, mean: Array) -> None:
        """Replace every belief by certainty."""
        self._record("advance", np.zeros_like(self.root[..., :1]))
        self.mean = np.broadcast_to(mean, self.mean.shape)
        self.root = 0 * self.root[:, :1]

    def read(self, values: Array, rows: Array, noise: Array | None = None) -> tuple[Array, Array]:
        """The mean and variance of values + (z − mean) · rowsᵀ, plus noise of this variance."""
        root = self.root @ transposed(rows)
        variance = (root**2).sum(axis=1, keepdims=True)
        if noise is None:
            self._record("read", values, root)
        return self._pooled(values, variance if noise is None else variance + noise)

    def smoothed(self) -> Iterator[tuple[Array, Array]]:
        """What each noiseless ``read`` would give in the light of all measurements, last first."""
        # The mean of ξ, and how far its covariance has fallen below the identity.
        beliefs, rank, _ = self.root.shape
        shift = np.zeros((*self.mean.shape[:2], rank))
        learned = np.zeros((beliefs, rank, rank))
        for kind, arrays in reversed(self.tape or []):
            if kind == "read":
                values, root = arrays
                variance = np.sum(root * (root - learned @ root), axis=1, keepdims=True)
                yield self._pooled(values + shift @ root, np.maximum(variance, 0))
            elif kind == "advance":
                rotation = arrays[0]
                back = transposed(arrays[0])
                shift = shift @ back
                learned = rotation @ learned @ back
            else:
                pull, shrink, across = arrays
                shift = shift + (pull - shift @ shrink) * across
                rest = np.eye(learned.shape[1]) - learned
                rest = rest - shrink * (across @ rest)
                learned = np.eye(learned.shape[1]) - rest + (rest @ shrink) * across

    @property
    def weights(self) -> Array:
        """Each belief's share of the likelihood, (beliefs, batch, 1)."""
        return np.exp(self.evidence - np.logaddexp.reduce(self.evidence))

    def _pooled(self, means: Array, variances: Array) -> tuple[Array, Array]:
        """The mean and variance over all the beliefs."""
        weights = self.weights
        mean = (weights * means).sum(axis=0)
        return mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)

    def _record(self, kind: str, *arrays: Array) -> None:
        if self.tape is not None:
            self.tape.append((kind, arrays))
