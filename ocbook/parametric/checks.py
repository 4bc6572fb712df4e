"""Turn what users pass into checked arrays with time along columns."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.arrays import as_floats
from ocbook.core.data.labels import Names, by_name, labels_of, order_of

LAYOUT = "Give each run as (channels, samples), with time along columns."


def as_real(name: str, values: Any, names: Names = ()) -> Array:
    """An array of finite floats. Pandas rows and tables are put in the order of any ``names``."""
    array = as_floats(name, by_name(name, values, names) if names else values)
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise ValueError(f"{name} is NaN or infinite at index {where}. Give finite values only.")
    return np.asarray(array)


def as_times(name: str, values: Any) -> Array:
    """Increasing sample times."""
    times = as_real(name, values)
    if times.ndim != 1 or not len(times):
        raise ValueError(f"{name} has shape {times.shape}. Give a 1-D array of sample times.")
    for k in np.flatnonzero(np.diff(times) <= 0):
        raise ValueError(f"{name} goes from {times[k]} to {times[k + 1]}. Give increasing times.")
    return times


def require_one_each(name: str, values: Any, count: int) -> None:
    """Refuse anything but one entry per parameter."""
    given = len(values) if isinstance(values, Sized) else "no"
    if given != count:
        raise ValueError(
            f"{name} has {given} entries but parameters has {count}. Give a list with one entry "
            "per parameter, repeating the parameter for a replicate."
        )


def row_names(runs: Any) -> Names:
    """The row labels of the first run that is a pandas table with text for them."""
    tables = (run.T for run in runs if hasattr(run, "columns"))
    return next((tuple(t.columns) for t in tables if labels_of(t)), ())


def as_run(name: str, run: Any, names: Names) -> Array:
    """A (channels, samples) array. The rows of a pandas table are put in the order of ``names``."""
    return as_real(name, run.T, names).T if hasattr(run, "columns") else as_real(name, run)


def as_runs(
    name: str, values: Any, count: int, states: list[Array] | None = None, names: Names = ()
) -> list[Array]:
    """One (channels, samples) array per parameter, as long as its run of ``states``."""
    require_one_each(name, values, count)
    names = names or row_names(values)
    runs = [np.atleast_2d(as_run(f"{name}[{i}]", run, names)) for i, run in enumerate(values)]
    for i, run in enumerate(runs):
        has = f"{name}[{i}] has shape {run.shape}"
        if run.ndim != 2 or not run.size:
            raise ValueError(f"{has}. {LAYOUT}")
        if states and run.shape[1] != states[i].shape[1]:
            raise ValueError(f"{has} but states[{i}] has {states[i].shape}. {LAYOUT}")
        if len(run) != len(runs[0]):
            raise ValueError(f"{has} but {name}[0] has {len(runs[0])} channels. {LAYOUT}")
    return runs


def as_snapshots(count: int, states: Any, ddts: Any, inputs: Any) -> tuple[list[Array], ...]:
    """The runs of a fit. Without inputs, each run gets inputs of no channels."""
    q = as_runs("states", states, count)
    dq = as_runs("ddts", ddts, count, q)
    if len(dq[0]) != len(q[0]):
        raise ValueError(
            f"ddts[0] has shape {dq[0].shape} but states[0] has {q[0].shape}. Give one "
            "derivative per state."
        )
    for i, (run, slopes) in enumerate(zip(states, ddts, strict=True)):
        rows = order_of_slopes(row_names([slopes]), row_names([run]), row_names(states))
        dq[i] = as_real("ddts", slopes)[rows] if rows else dq[i]
    u = [run[:0] for run in q] if inputs is None else as_runs("inputs", inputs, count, q)
    return q, dq, u


def order_of_slopes(labels: Names, states: Names, wanted: Names) -> list[int]:
    """Where each wanted derivative is: by its label, or else where its run has that state."""
    given = labels if sorted(labels) == sorted(wanted) else states or wanted
    return order_of(given, wanted, "The states")


def refuse_transposed(states: list[Array], runs: Array) -> None:
    """Refuse pooled runs with more states than samples, or many states and a handful each."""
    r = len(states[0])
    lengths = [states[run].shape[1] for run in runs]
    if r > sum(lengths) or (r > 3 * max(lengths) and max(lengths) <= 8):
        raise ValueError(
            f"states[{runs[0]}] has {r} states and {lengths[0]} samples, too few to fit. Reduce "
            f"snapshots with modes=, or check that the run is not transposed. {LAYOUT}"
        )
