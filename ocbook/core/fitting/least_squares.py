"""K, B and W_h by least squares, through a QR factor that takes one chunk of samples at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.dictionaries import Features
from ocbook.core.fitting.samples import Matrices, Samples

RANK_TOLERANCE = 1e-11
CHUNK = 2048


class Chunk(NamedTuple):
    """Lifted windows without the constant, one per row. Only ``paired`` rows teach K and B."""

    now: Array
    later: Array
    u: Array
    y: Array
    paired: Array


def solve(samples: Samples, features: tuple[Features, ...], chunks: Iterable[Chunk]) -> Matrices:
    """min ‖later − K now − B u‖ and min ‖y − W_h now‖, skipping missed readings."""
    dynamics = Regression()
    readout = Readout(samples)
    for chunk in chunks:
        regressors = np.hstack([chunk.now, chunk.u]) if chunk.u.size else chunk.now
        dynamics.add(regressors, chunk.later, chunk.paired)
        readout.add(chunk)
    return assembled(samples, features, dynamics, readout)


def assembled(
    samples: Samples, features: tuple[Features, ...], dynamics: Regression, readout: Readout
) -> Matrices:
    """K and B from the regression of ψ⁺ on (ψ, u, 1), and W_h from that of y on (ψ, 1)."""
    added = features[len(samples.fixed.features) :]
    size = samples.width + sum(map(len, added))
    step = dynamics.solve()
    of_inputs = slice(size, -1)
    K = np.delete(step, of_inputs, axis=1)
    B = step[:, of_inputs]
    W_h = np.vstack([np.empty((0, size + 1)), *readout.solve()])
    return samples.matrices(features, K, W_h, B)


def lifted(samples: Samples, features: tuple[Features, ...], rows: Array) -> Iterator[Chunk]:
    """The windows at these sorted rows, each paired with its successor if that is among them."""
    windows = samples.windows
    for start in range(0, len(rows), CHUNK):
        block = rows[start : start + CHUNK + windows.stride]
        psi = samples.psi(windows.states(block), features)[:, :-1]
        yield paired_up(samples, psi, block, CHUNK)


def paired_up(samples: Samples, psi: Array, rows: Array, count: int | None = None) -> Chunk:
    """The first ``count`` of these lifted windows, with any successors from among all of them."""
    windows = samples.windows
    own = rows[:count]
    successors = np.searchsorted(rows, own + windows.stride).clip(max=len(rows) - 1)
    in_same_run = windows.remaining[own] >= windows.stride
    paired = in_same_run & (rows[successors] == own + windows.stride)
    u = samples.u(np.where(paired, own, windows.pairs[0]))
    return Chunk(psi[:count], psi.take(successors, axis=0), u, samples.y(own), paired)


class Readout:
    """The regressions of y on ψ. Outputs share one, unless some miss readings."""

    def __init__(self, samples: Samples) -> None:
        rows = np.arange(samples.windows.stride * len(samples.outputs))
        groups = rows[:, None] if np.isnan(samples.windows.y).any() else [rows]
        self.regressions = [(group, Regression()) for group in groups if len(group)]

    def add(self, chunk: Chunk) -> None:
        """Take in the windows whose outputs were read."""
        for group, regression in self.regressions:
            y = chunk.y[:, group]
            regression.add(chunk.now, y, ~np.isnan(y.sum(axis=1)))

    def solve(self) -> list[Array]:
        """Each group's rows of W_h."""
        return [regression.solve() for _, regression in self.regressions]


class Regression:
    """min ‖targets − (regressors, 1) · C‖, holding only a triangular factor of the samples."""

    def __init__(self) -> None:
        self.factor = np.empty((0, 0))  # R, where (1, regressors − origin) = Q R
        self.projected = np.empty((0, 0))  # Qᵀ targets
        self.origin = np.empty(0)
        self.count = 0

    def add(self, regressors: Array, targets: Array, used: Array) -> None:
        """Take in more samples, one per row, but only those that the mask ``used`` marks."""
        if not used.any():
            return
        width = regressors.shape[1] + 1
        if not self.count:
            # Subtracting a sample makes a constant regressor exactly zero.
            self.origin = regressors[used.argmax()].copy()
            self.factor = np.zeros((width, width), order="F")
            self.projected = np.zeros((width, targets.shape[1]), order="F")
        self.count += used.sum()
        targets = np.array(targets, order="F")
        block = np.ones((len(used), width), order="F")
        np.subtract(regressors, self.origin, out=block[:, 1:])
        block[~used] = targets[~used] = 0  # rows of zeros change nothing, and cost less than a copy
        lapack = scipy.linalg.lapack
        self.factor, *reflectors, _ = lapack.dtpqrt(
            0, min(32, width), self.factor, block, overwrite_b=True
        )
        self.projected, *_ = lapack.dtpmqrt(
            0, *reflectors, self.projected, targets, trans="T", overwrite_b=True
        )

    def solve(self) -> Array:
        """The coefficients, one row per target, with the constant's last.

        Dependent regressors get the solution of least norm after standardising, so that the
        answer does not depend on their units.
        """
        # The constant comes first in the factor, so row 0 holds means and the rest is centred.
        X = self.factor[1:, 1:]
        Y = self.projected[1:]
        scale = column_norms(X)
        slopes = scipy.linalg.lstsq(X / scale, Y, cond=RANK_TOLERANCE)[0] / scale[:, None]
        mean_regressor = self.origin + self.factor[0, 1:] / self.factor[0, 0]
        mean_target = self.projected[0] / self.factor[0, 0]
        intercept = mean_target - mean_regressor @ slopes
        return np.vstack([slopes, intercept]).T


def column_norms(X: Array) -> Array:
    """The length of each column, or 1 for a column of zeros."""
    norms = np.hypot.reduce(X, axis=0)
    return np.where(norms == 0, 1, norms)
