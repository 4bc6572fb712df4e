"""K, B and W_h by least squares, through a QR factor that takes one chunk of samples at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import scipy

from ocbook._base import Array
from ocbook.dictionaries import Features
from ocbook.fitting.samples import Matrices, Samples
from ocbook.models.koopman import Model

Linear = TypeVar("Linear", Matrices, Model)
RANK_TOLERANCE = 1e-11
STRONG = 5  # instruments must predict a direction this many times better than chance
CHUNK = 2048


class Chunk(NamedTuple):
    """Lifted windows without the constant, one per row. Only ``paired`` rows teach K and B."""

    now: Array
    later: Array
    u: Array
    y: Array
    paired: Array
    instruments: Array | None = None


def solve(samples: Samples, features: tuple[Features, ...], chunks: Iterable[Chunk]) -> Matrices:
    """min ‖later − K now − B u‖ and min ‖y − W_h now‖, skipping missed readings."""
    size = samples.width + sum(map(len, features[len(samples.fixed.features) :]))
    rows = samples.windows.stride * len(samples.outputs)
    # Outputs that miss no readings can share one regression.
    groups = np.arange(rows)[:, None] if np.isnan(samples.windows.y).any() else [np.arange(rows)]
    dynamics = Regression()
    readouts = [(group, Regression()) for group in groups if len(group)]
    for now, later, u, y, paired, instruments in chunks:
        dynamics.add(np.hstack([now, u]) if u.size else now, later, paired, instruments)
        for group, regression in readouts:
            regression.add(now, y[:, group], ~np.isnan(y[:, group].sum(axis=1)))
    step = dynamics.solve()
    W_h = np.vstack([np.empty((0, size + 1)), *(fitted.solve() for _, fitted in readouts)])
    return samples.matrices(features, np.delete(step, np.s_[size:-1], 1), W_h, step[:, size:-1])


def moved(fitted: Linear, before: Linear, after: Linear) -> Linear:
    """K + K(after) − K(before) for least squares K(·), and W_h and B likewise.

    So more samples join a fit without losing what training had gained on least squares.
    """
    K, W_h, B = (
        getattr(fitted, name) + (getattr(after, name) - getattr(before, name))
        for name in ("K", "W_h", "B")
    )
    return replace(fitted, K=K, W_h=W_h, B=B)


def lifted(
    samples: Samples, features: tuple[Features, ...], rows: Array, lag: int = 0
) -> Iterator[Chunk]:
    """The windows at these sorted rows, each paired with its successor if that is among them.

    With ``lag``, each also gets instruments: the window that many samples back, and the inputs
    since. If they predict the window but not its noise, the noise cannot bias K.
    """
    windows = samples.windows
    for start in range(0, len(rows), CHUNK):
        block = rows[start : start + CHUNK + windows.stride]
        psi = samples.psi(windows.states(block), features)[:, :-1]
        chunk = paired_up(samples, psi, block, CHUNK)
        if lag:
            block = block[:CHUNK]
            usable = chunk.paired & (windows.position[block] >= lag + windows.delays - 1)
            earlier = np.where(usable, block - lag, windows.pairs[0])
            since = windows.u[windows.ahead(earlier, lag - 1)].reshape(len(block), -1)
            before = samples.psi(windows.states(earlier), features)[:, :-1]
            # Close samples differ by little but noise, so one further back reveals the slopes.
            further = earlier - windows.age(earlier).clip(0, int(windows.time_scales.min()))
            instruments = np.hstack([before, samples.z(windows.x[further]), since, chunk.u])
            chunk = chunk._replace(paired=usable, instruments=instruments)
        yield chunk


def paired_up(samples: Samples, psi: Array, rows: Array, count: int | None = None) -> Chunk:
    """The first ``count`` of these lifted windows, with any successors from among all of them."""
    windows = samples.windows
    own = rows[:count]
    successors = np.searchsorted(rows, own + windows.stride).clip(max=len(rows) - 1)
    paired = (rows[successors] == own + windows.stride) & (windows.remaining[own] >= windows.stride)
    u = samples.u(np.where(paired, own, windows.pairs[0]))
    return Chunk(psi[:count], psi.take(successors, axis=0), u, samples.y(own), paired)


class Regression:
    """min ‖targets − (regressors, 1) · C‖, holding only a triangular factor of the samples.

    With instruments, it is two-stage least squares.
    """

    def __init__(self) -> None:
        self.factor, self.projected = np.empty((2, 0, 0))
        self.origin = np.empty(0)
        self.count = 0
        self.instruments = 0

    def add(
        self, regressors: Array, targets: Array, used: Array, instruments: Array | None = None
    ) -> None:
        """Take in more samples, one per row, but only those that the mask ``used`` marks."""
        if not used.any():
            return
        if instruments is not None:
            self.instruments = instruments.shape[1]
            regressors = np.hstack([instruments, regressors])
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
        q = self.instruments
        X, Y = self.factor[1:, 1 + q :], self.projected[1:]
        scale = np.hypot.reduce(X, axis=0)
        scale[scale == 0] = 1
        Y = _as_instruments_tell(X / scale, Y, q, self.count) if q else Y
        slopes = scipy.linalg.lstsq(X / scale, Y, cond=RANK_TOLERANCE)[0] / scale[:, None]
        mean = self.origin[q:] + self.factor[0, 1 + q :] / self.factor[0, 0]
        return np.vstack([slopes, self.projected[0] / self.factor[0, 0] - mean @ slopes]).T


def _as_instruments_tell(X: Array, Y: Array, q: int, count: int) -> Array:
    """X C for the two-stage C, given X and Y on orthonormal rows whose first q span instruments.

    Along a direction of X that the instruments predict no better than chance, C is the plain one.
    """
    basis = scipy.linalg.orth(X, RANK_TOLERANCE)
    predicted, correlation, turn = np.linalg.svd(basis[:q], full_matrices=False)
    strong = correlation**2 > STRONG * q / count
    directions = basis @ turn[strong].T
    two_stage = predicted[:, strong].T @ Y[:q] / correlation[strong, None]
    return Y + directions @ (two_stage - directions.T @ Y)
