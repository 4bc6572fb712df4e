"""Turn what users pass as runs into checked (time, channel) arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.labels import by_name, labels_of, numbered

TRANSPOSED = "They look transposed: time must run along rows, so pass each run's transpose."


def read_labels(name: str, values: Any, names: Any) -> tuple[Any, Any]:
    """Runs with any pandas columns in one order, and the names given or else their labels."""
    runs = values if isinstance(values, list | tuple) else [values]
    labels = next(filter(None, map(labels_of, runs)), None)
    if labels is None:
        return values, names
    if names is not None and not isinstance(names, str) and set(labels) == set(names):
        labels = tuple(names)
    ordered = by_name(name, values, labels)
    if isinstance(values, list | tuple) and len(labels) > 1 and np.ndim(ordered[0]) == 1:
        ordered = np.array(ordered)  # labelled rows are the samples of one run
    return ordered, labels if names is None else names


def as_runs(name: str, values: Any) -> list[Array]:
    """A list of 2-D float arrays, from a list of runs or one 1-D, 2-D or 3-D array."""
    if isinstance(values, list | tuple) and not _is_one_table(name, values):
        runs = list(values)
    else:
        runs = list(values) if np.ndim(values) == 3 else [values]
    if not runs:
        raise ValueError(f"{name} holds no runs. Give at least one (time, channel) array.")
    return [_as_run(f"{name}[{index}]", run) for index, run in enumerate(runs)]


def _is_one_table(name: str, items: Sequence[Any]) -> bool:
    """Whether a list holds one run's numbers or rows, as numpy would read it, and not runs."""
    if not items or np.isscalar(items[0]):
        return bool(items)
    if np.ndim(items[0]) != 1 or len({np.shape(item) for item in items}) > 1:
        return False
    if isinstance(items[0], list | tuple):
        return True
    if name == "states" and len(items[0]) < min(len(items), 7):
        raise ValueError(
            f"states is a list of {len(items)} vectors of length {len(items[0])}, which could be "
            "samples or runs. For one run pass np.array(states); for runs of one state, "
            "np.array(states)[..., None]."
        )
    return False


def as_floats(name: str, values: Any) -> Array:
    """Real numbers as floats, with NaN for masked entries."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex; give real and imaginary parts as two channels")
        return np.ma.filled(np.asanyarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}.") from None


def _as_run(name: str, values: Any) -> Array:
    run = as_floats(name, values)
    if run.ndim not in (1, 2) or not len(run):
        raise ValueError(f"{name} has shape {run.shape}. Give each run as (time, channel).")
    return run[:, None] if run.ndim == 1 else run


def aligned_runs(name: str, values: Any, states: list[Array]) -> list[Array]:
    """Outputs or inputs, with one row per state row. ``None`` gives zero channels."""
    if values is None:
        return [np.empty((len(run), 0)) for run in states]
    runs = as_runs(name, values)
    if len(runs) == 1 < len(states) and runs[0].shape == (len(states), len(states[0])):
        runs = [row[:, None] for row in runs[0]]  # one channel, given as (run, time)
    if len(runs) != len(states):
        raise ValueError(
            f"{name} has {len(runs)} runs but states has {len(states)}. Give one per state run."
        )
    for index, (run, state) in enumerate(zip(runs, states, strict=True)):
        if len(run) != len(state):
            remedy = "Give one row per state row."
            if max(run.shape) == max(state.shape):
                remedy = f"Their shapes are {run.shape} and {state.shape}. {TRANSPOSED}"
            elif name == "inputs":
                remedy += " The last row, which is held after the last sample, must be there too."
            else:
                remedy += " Use NaN for a missed reading."
            raise ValueError(
                f"{name}[{index}] has {len(run)} samples but states[{index}] has {len(state)}. "
                + remedy
            )
    return runs


def refuse_transposed(states: list[Array]) -> None:
    """Refuse unnamed states with a handful of rows and many more columns."""
    longest = max(map(len, states))
    total = sum(map(len, states))
    if states[0].shape[1] > 3 * longest and (longest <= 8 or total < 30):
        raise ValueError(
            f"states[0] has {len(states[0])} samples of {states[0].shape[1]} channels. "
            f"{TRANSPOSED} If the data really is this wide, say so by giving state_names."
        )


def channel_names(
    name: str, runs: list[Array], names: Sequence[str] | None, prefix: str
) -> tuple[str, ...]:
    """Check that all runs have the same channels, and name them."""
    width = runs[0].shape[1]
    for index, run in enumerate(runs):
        if run.shape[1] != width:
            flipped = len({len(run) for run in runs}) == 1 and len(run) < width
            raise ValueError(
                f"{name}[{index}] has {run.shape[1]} channels but {name}[0] has {width}. "
                + (TRANSPOSED if flipped else "Give every run the same channels.")
            )
    if names is None:
        return numbered(prefix, width)
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(names) != width:
        raise ValueError(
            f"{name} has {width} channels but {len(names)} names. Give one name per column, "
            "with time along rows."
        )
    for repeated, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {name} are named {repeated!r}. Give each its own name.")
    return names


def refuse_non_finite(name: str, runs: list[Array], names: tuple[str, ...]) -> None:
    """States and outputs may be NaN, which means not measured. Nothing may be infinite."""
    readings = name in ("states", "outputs")
    for index, run in enumerate(runs):
        bad = np.isinf(run) if readings else ~np.isfinite(run)
        if bad.any():
            sample, channel = np.argwhere(bad)[0]
            remedy = (
                "Use NaN for a missed reading."
                if readings
                else "Cut the run in two there, as read_table does, or fill the value in."
            )
            raise ValueError(
                f"{name}[{index}] is {run[sample, channel]} at sample {sample} of channel "
                f"{names[channel]!r}. {remedy}"
            )
