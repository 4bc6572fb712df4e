"""Koopman representations and systems that are written down by hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Result, require_count, summary_table
from ocbook.core.data.arrays import as_floats
from ocbook.core.data.labels import by_name, labels_of, numbered
from ocbook.core.data.trajectories import Trajectories

if TYPE_CHECKING:
    import pandas as pd

Map = Callable[[Array], Array]
MOST_ROWS = 1000  # of ψ


@dataclass(frozen=True, eq=False, repr=False)
class Representation(Result):
    """The claim that ψ(f(x)) = K ψ(x) and h(x) = W_h ψ(x) hold exactly.

    Every check takes one of these, a fitted ``Model`` or ``systems.FiniteClosure``.

    Attributes:
        K, W_h: (size, size) and (p, size).
        lift: ψ, from (samples, n) to (samples, size). It need hold neither x nor a constant.

    >>> oc.theory.Representation([[0.25]], [[3]], lambda x: x**2).W_h
    array([[3.]])
    """

    K: Array
    W_h: Array
    lift: Map

    def __post_init__(self) -> None:
        vars(self)["K"], vars(self)["W_h"] = as_operators(self.K, self.W_h)
        super().__post_init__()

    def to_frame(self) -> pd.DataFrame:
        """The sizes."""
        return summary_table({"size (rows of ψ)": len(self.K), "outputs": len(self.W_h)})


def simulate(f: Map, h: Map | None, initial: ArrayLike, steps: int = 1) -> Trajectories:
    """Runs of x[k+1] = f(x[k]) and y[k] = h(x[k]).

    Args:
        f, h: From (samples, n) to (samples, n) and to (samples, p).
        initial: The first state of each run, (runs, n).
        steps: Steps per run.

    >>> oc.theory.simulate(lambda x: x / 2, np.square, [[4.0]], steps=2).outputs[0].ravel()
    array([16.,  4.,  1.])
    """
    require_count("steps", steps)
    states = [as_matrix("initial", initial)]
    n = states[0].shape[1]
    for _ in range(steps):
        states.append(evaluate("f", f, states[-1], n))
    outputs = None if h is None else np.stack([evaluate("h", h, x) for x in states], axis=1)
    names = numbered("x", n)  # or short, wide runs would look transposed
    return Trajectories(np.stack(states, axis=1), outputs, state_names=names)


def evaluate(name: str, function: Map, x: Array, width: int | None = None) -> Array:
    """A user's function of the rows of ``x``, as a finite (samples, width) array."""
    values = np.asarray(function(x.copy()))
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or values.shape != (len(x), width or values.shape[1]):
        raise ValueError(
            f"{name} returned shape {values.shape} for states of shape {x.shape}. "
            f"Return ({len(x)}, {width or 'channels'}): one row per state row."
        )
    if not np.isfinite(values).all():
        where = x[np.argmin(np.isfinite(values).all(axis=1))]
        raise ValueError(f"{name} is not finite at {where}. Keep to states where it is defined.")
    return values


def as_matrix(name: str, values: ArrayLike) -> Array:
    """A real, finite 2-D array. A number or a flat list is one row."""
    matrix = np.array(as_floats(name, values), ndmin=2)
    if matrix.ndim != 2:
        raise ValueError(f"{name} has shape {matrix.shape}. Give a matrix.")
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name}[{i}, {j}] is {matrix[i, j]}. Give finite entries.")
    return matrix


def as_operators(K: ArrayLike, W_h: ArrayLike) -> tuple[Array, Array]:
    """A square K, and a W_h with as many columns."""
    if names := labels_of(K):
        W_h = by_name("W_h", W_h, names)
    K = as_matrix("K", K)
    W_h = as_matrix("W_h", W_h)
    if not len(K) == K.shape[1] == W_h.shape[1] > 0:
        raise ValueError(
            f"K has shape {K.shape} and W_h has shape {W_h.shape}. Give K as (size, size) and "
            "W_h as (outputs, size)."
        )
    return K, W_h


def unit_rows(matrix: Array) -> Array:
    """Each row that is not zero, divided by its length."""
    lengths = np.hypot.reduce(matrix, axis=1, keepdims=True, initial=0)
    return matrix / np.where(lengths, lengths, 1)


def require_size(name: str, size: int, limit: int, remedy: str) -> None:
    """Refuse a job that would take many minutes."""
    if size > limit:
        raise ValueError(f"{name} is {size:,}, above the limit of {limit:,}. {remedy}")
