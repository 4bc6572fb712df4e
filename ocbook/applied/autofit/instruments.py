"""Two-stage least squares, so that noise in the states does not bias K."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.dictionaries import Features
from ocbook.core.fitting.least_squares import (
    CHUNK,
    RANK_TOLERANCE,
    Readout,
    Regression,
    assembled,
    column_norms,
    lifted,
)
from ocbook.core.fitting.samples import Matrices, Samples

STRONG = 5  # instruments must predict a direction this many times better than chance


def instrumented(
    samples: Samples, features: tuple[Features, ...], rows: Array, lag: int
) -> Matrices:
    """The matrices for the windows at these sorted rows, with instruments ``lag`` samples back.

    If the instruments predict a window but not its noise, the noise cannot bias K.
    """
    windows = samples.windows
    dynamics = Regression()
    readout = Readout(samples)
    for start, chunk in zip(
        range(0, len(rows), CHUNK), lifted(samples, features, rows), strict=True
    ):
        block = rows[start : start + CHUNK]
        usable = chunk.paired & (windows.position[block] >= lag + windows.delays - 1)
        earlier = np.where(usable, block - lag, windows.pairs[0])
        instruments = np.hstack([_history(samples, features, earlier, lag), chunk.u])
        dynamics.add(np.hstack([instruments, chunk.now, chunk.u]), chunk.later, usable)
        readout.add(chunk)
    return assembled(samples, features, _second_stage(dynamics, instruments.shape[1]), readout)


def _history(samples: Samples, features: tuple[Features, ...], earlier: Array, lag: int) -> Array:
    """ψ at these rows, a state before each, and the ``lag`` inputs since."""
    windows = samples.windows
    psi = samples.psi(windows.states(earlier), features)[:, :-1]
    # Close samples differ by little but noise, so one further back reveals the slopes.
    further = earlier - windows.age(earlier).clip(0, int(windows.time_scales.min()))
    since = windows.u[windows.ahead(earlier, lag - 1)].reshape(len(earlier), -1)
    return np.hstack([psi, samples.z(windows.x[further]), since])


def _second_stage(first: Regression, q: int) -> Regression:
    """The regression that gives the two-stage solution, from one led by q instruments."""
    X = first.factor[1:, 1 + q :]
    second = Regression()
    second.origin = first.origin[q:]
    second.factor = np.delete(first.factor, np.s_[1 : 1 + q], axis=1)
    second.projected = first.projected.copy(order="F")
    second.projected[1:] = _as_instruments_tell(
        X / column_norms(X), first.projected[1:], q, first.count
    )
    return second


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
