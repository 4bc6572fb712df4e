"""The default interpolators: a curve for a scalar parameter, and triangles for a vector."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from ocbook.core.base import Array

MOST_SWING = 2.75  # larger keeps the spline's accuracy on more grids, and magnifies more error
NEARBY = 0.05  # of a gap; nearer values than this give a slope that is mostly their errors
MOST_TRIANGULATED = 6  # parameters; the number of simplices explodes beyond this


def default_interpolator(points: Array) -> tuple[Callable[..., Callable[..., Array]], str, str]:
    """The interpolator for these (s, p) sorted values, its name, and the reason for it."""
    if points.shape[1] > 1:
        return _piecewise_linear, "linear on triangles", "the parameter is a vector"
    x = points[:, 0]
    zigzag = scipy.interpolate.CubicSpline(x, (-1.0) ** np.arange(len(x)))
    swing = np.abs(zigzag((x[1:] + x[:-1]) / 2)).max()
    if swing <= MOST_SWING:
        return scipy.interpolate.CubicSpline, "cubic spline", "the values are well spaced"
    return _monotone, "monotone cubic", f"a spline would magnify errors {swing:.3g} times"


def _monotone(x: Array, values: Array) -> Callable[[float], Array]:
    """Cubic pieces (PCHIP) that stay between the values on either side, and keep lines exact."""

    def interpolate(mu: float) -> Array:
        right = np.clip(x.searchsorted(mu), 1, len(x) - 1)
        low, high = x[right - 1], x[right]
        below = np.flatnonzero(x < low - NEARBY * (high - low))[-1:]
        above = np.flatnonzero(x > high + NEARBY * (high - low))[:1]
        used = [*below, right - 1, right, *above]
        return scipy.interpolate.PchipInterpolator(x[used], values[used])(mu)

    return interpolate


def _piecewise_linear(points: Array, values: Array) -> Callable[[Array], Array]:
    """scipy's LinearNDInterpolator, continued beyond the hull instead of giving NaN there."""
    count, p = points.shape
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    spread = (points - low) / np.where(span, span, 1)
    if p > MOST_TRIANGULATED or np.linalg.matrix_rank(spread - spread[0], tol=1e-9) < p:
        raise ValueError(
            f"The {count} parameter vectors of length {p} cannot be triangulated: they must vary "
            f"in every direction, of which there may be {MOST_TRIANGULATED} at most. Give fewer "
            "parameters, more values or another interpolator."
        )
    if np.abs(points).max() < 1e3 * span.min():  # rescale only mixed units, to agree with opinf
        low, span = np.zeros(p), np.ones(p)
    mesh = scipy.spatial.Delaunay((points - low) / span)
    for lost, _, kept in mesh.coplanar:  # Qhull leaves these out without a word
        raise ValueError(
            f"The parameter vectors {points[lost]} and {points[kept]} are too close to be "
            "triangulated, for the range of the rest. Give doses as logarithms, or make them equal."
        )

    def interpolate(point: Array) -> Array:
        offsets = (point - low) / span - mesh.transform[:, p]
        weights = np.einsum("tij,tj->ti", mesh.transform[:, :p], offsets)
        weights = np.column_stack([weights, 1 - weights.sum(axis=1)])
        nearest = np.nanargmax(weights.min(axis=1))
        return np.tensordot(weights[nearest], values[mesh.simplices[nearest]], 1)

    return interpolate
