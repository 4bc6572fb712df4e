"""How a matrix depends on the parameter: by interpolation, or as a sum of known functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Immutable
from ocbook.core.data.labels import Names, labels_of
from ocbook.parametric.checks import as_real
from ocbook.parametric.interpolators import default_interpolator

Interpolator = Callable[[Array, Array], Callable[[Any], ArrayLike]]


def group(parameters: Any) -> tuple[Array, Array, Names]:
    """The distinct values, sorted, as (s, p), which of them each run has, and a vector's labels."""
    names: Names = ()
    if as_real("parameters", parameters).ndim == 2 and len(parameters):
        first = parameters.iloc[0] if hasattr(parameters, "iloc") else parameters[0]
        names = (labels_of(first.to_frame().T) or ()) if hasattr(first, "iloc") else ()
    points = as_real("parameters", parameters, names)
    if points.ndim not in (1, 2) or not points.size:
        raise ValueError(f"parameters has shape {points.shape}. Give one number or vector per run.")
    points = points.reshape(len(points), -1).copy()
    for column in points.T:
        levels = np.unique(column)
        levels = levels[np.diff(levels, prepend=-np.inf) > _rounding(levels, np.ptp(levels))]
        column[:] = levels[np.searchsorted(levels, column, side="right") - 1]
    distinct, labels = np.unique(points, axis=0, return_inverse=True)
    return distinct, labels.ravel(), names


def _rounding(values: Array, span: Array) -> Array:
    """The difference below which two values are one, as are 1.1 in single and double precision."""
    return np.clip(1e-4 * span, 1e-12 * np.abs(values), 1e-6 * np.abs(values))


def as_given(point: Array) -> Any:
    """A number for a scalar parameter, and a vector otherwise."""
    return float(point[0]) if len(point) == 1 else point.copy()


def locate(family: Interpolated | Affine, mu: ArrayLike, extrapolate: bool) -> Array:
    """μ as a vector, refused if it is outside the convex hull of the training values."""
    point = np.atleast_1d(as_real("mu", mu, family.names))
    low, high = family.parameters.min(0), family.parameters.max(0)
    if point.shape != low.shape:
        raise ValueError(f"mu has shape {np.shape(mu)}. Give {len(low)} number(s), as in training.")
    if not (extrapolate or in_hull(family.parameters, point)):
        region = "convex hull" if len(low) > 1 else "range"
        raise ValueError(
            f"mu = {as_given(point)} is outside the {region} of the training values, from "
            f"{as_given(low)} to {as_given(high)}. Measure there, or pass extrapolate=True."
        )
    return point


def in_hull(points: Array, point: Array) -> bool:
    """Whether point = Σ wᵢ pointsᵢ, to within rounding, for some wᵢ ≥ 0 with Σ wᵢ = 1."""
    span = np.ptp(points, axis=0)
    boxed = point.clip(points.min(0), points.max(0))
    if (np.abs(point - boxed) > _rounding(point, span) + 1e-12 * span).any():
        return False
    system = np.vstack([((points - boxed) / np.where(span, span, 1)).T, np.ones(len(points))])
    # Not nnls, which on a grid can report a residual of 0 for weights that miss.
    target = np.eye(len(system))[-1]
    return (
        len(point) == 1 or scipy.optimize.linprog(0 * system[0], A_eq=system, b_eq=target).success
    )


@dataclass(frozen=True, eq=False)
class Interpolated(Immutable):
    """``values[i]`` at ``parameters[i]``, interpolated entry by entry. ``names`` label μ."""

    parameters: Array
    values: Array
    interpolator: Interpolator | None = None
    names: Names = ()

    def __call__(self, mu: ArrayLike, extrapolate: bool = False) -> Array:
        point = as_given(locate(self, mu, extrapolate))
        value = as_real(f"The interpolator's result for mu = {point}", self._function(point))
        return value.reshape(self.values.shape[1:])

    @cached_property
    def _function(self) -> Callable[[Any], ArrayLike]:
        count, p = self.parameters.shape
        if count == 1:
            return lambda _: self.values[0]
        build = self.interpolator or default_interpolator(self.parameters)[0]
        return build(self.parameters[:, 0] if p == 1 else self.parameters, self.values)


@dataclass(frozen=True, eq=False)
class Affine(Immutable):
    """Each operator is Σₐ θₐ(μ) Oₐ. ``values`` holds every Oₐ side by side.

    Attributes:
        widths: The number of columns of each operator.
        coefficients: Each operator's θ: a function, True for (1, μ), or False for 1 alone.
    """

    parameters: Array
    values: Array
    widths: tuple[int, ...]
    coefficients: tuple[Callable[[Any], ArrayLike] | bool, ...]
    names: Names = ()

    def __call__(self, mu: ArrayLike, extrapolate: bool = False) -> Array:
        columns, weights = self.terms(locate(self, mu, extrapolate))
        matrix = np.zeros((len(self.values), sum(self.widths)))
        np.add.at(matrix.T, columns, (self.values * weights).T)
        return matrix

    def thetas(self, point: Array) -> list[Array]:
        """Each operator's θ at this μ."""
        return [
            as_real(f"affine's result at {point}", theta(as_given(point))).ravel()
            if callable(theta)
            else np.append(1, point if theta else [])
            for theta in self.coefficients
        ]

    def terms(self, point: Array) -> tuple[Array, Array]:
        """For each column of ``values``, the operator column it adds to, and its θ at this μ."""
        operators = np.split(np.arange(sum(self.widths)), np.cumsum(self.widths)[:-1])
        pairs = list(zip(operators, self.thetas(point), strict=True))
        return (
            np.concatenate([np.tile(columns, len(theta)) for columns, theta in pairs]),
            np.concatenate([np.repeat(theta, len(columns)) for columns, theta in pairs]),
        )
