"""Whole runs side by side on one clock, and the run that lies between their conditions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ocbook.core.base import Array, listed
from ocbook.core.data.conditions import as_conditions, values_of
from ocbook.core.data.matching import require_trajectories
from ocbook.core.data.preprocessing import Condition, Preprocessing
from ocbook.core.data.trajectories import Trajectories


def interpolate_runs(runs: Trajectories, conditions: Mapping[str, Any]) -> Trajectories:
    """A run for each of these conditions, interpolated between the recorded ones on either side.

    Replicates are averaged first. A dose that spans decades is interpolated by its logarithm.
    Where no two settings differ from the one asked for in a single quantity, the nearest is used.

    Give the result to ``model.predict_from`` to forecast an untested dose without any readings of
    it. That holds where the runs start alike, so that its first samples are like its neighbours'.

    Args:
        conditions: Such as ``{"dose": [2, 5], "strain": "wt"}``, with one value for all or one per
            new run. Runs that differ only in other conditions count as replicates.

    >>> readings = [np.array([1, 2, 4]), np.array([1, 4, 16])]
    >>> wells = oc.Trajectories(readings, conditions={"dose": [0, 10]})
    >>> oc.interpolate_runs(wells, {"dose": 2.5}).states[0].ravel()
    array([1. , 2.5, 7. ])
    """
    require_trajectories("runs", runs)
    count = max(map(np.size, dict(conditions).values()), default=1)
    given = as_conditions(conditions, count)
    wanted = {
        name: values_of(given, name) or (values[0],) * count
        for name, values in runs.conditions.items()
        if values_of(given, name) or len(set(values)) == 1
    }
    used = [name for name in runs.conditions if values_of(given, name)]
    if not given or len(used) < len(given):
        raise ValueError(
            f"conditions names {listed(tuple(given))}. Choose from those of the runs: "
            f"{listed(tuple(runs.conditions))}."
        )
    preprocessing = Preprocessing(
        conditions=tuple(Condition.of(name, runs.conditions[name]) for name in used)
    )
    [steps] = clock(runs)
    times = np.arange(steps.min(), steps.max() + 1)
    firsts, curves = side_by_side(runs, steps, times)
    curves = joined_up(curves)
    codes = preprocessing.codes(runs.conditions, len(runs))[firsts]
    found = [interpolated(curves, codes, code) for code in preprocessing.codes(wanted, count)]
    edges = np.cumsum([len(runs.state_names), len(runs.output_names)])
    states, outputs, inputs = np.split(np.array(found), edges, axis=2)
    return Trajectories(
        states,
        outputs if runs.output_names else None,
        runs.dt,
        inputs=inputs if runs.input_names else None,
        conditions=wanted,
        state_names=runs.state_names,
        output_names=runs.output_names,
        input_names=runs.input_names,
        start_times=[min(runs.start_times)] * count,
        time_unit=runs.time_unit,
        outputs_only=runs.outputs_only,
    )


def interpolated(curves: Array, codes: Array, wanted: Array) -> Array:
    """The curve at the ``wanted`` conditions, from (runs, times, channels) and each run's codes."""
    offsets = (codes - wanted).round(9)
    distances = np.abs(offsets).sum(axis=1)
    weights = 1.0 * (distances == distances.min())
    for offset in offsets.T if distances.min() else ():
        in_line = np.abs(offset) == distances  # these runs differ in this quantity alone
        sides = in_line & (offset < 0), in_line & (offset > 0)
        if all(side.any() for side in sides):
            below, above = (side & (distances == distances[side].min()) for side in sides)
            weights = below / distances[below].sum() + above / distances[above].sum()
            break
    return average(curves[weights > 0], weights[weights > 0])


def average(curves: Array, weights: Array) -> Array:
    """The weighted mean of the runs that have a reading at each time, or NaN if none has."""
    total, weight = np.tensordot(weights, [np.nan_to_num(curves), ~np.isnan(curves)], (0, 1))
    return total / np.where(weight > 0, weight, np.nan)


def side_by_side(runs: Trajectories, steps: Array, times: Array) -> tuple[Array, Array]:
    """Each named run's first piece, and its states, outputs and inputs: (runs, times, channels).

    ``steps`` is the ``clock`` of the runs, and ``times`` the sorted steps to lay them on.
    """
    _, firsts, owner = np.unique(runs.run_names, return_index=True, return_inverse=True)
    values = np.hstack([np.concatenate(part) for part in (runs.states, runs.outputs, runs.inputs)])
    curves = np.full((len(firsts), len(times), values.shape[1]), np.nan)
    curves[np.repeat(owner, runs.lengths), np.searchsorted(times, steps)] = values
    return firsts, curves


def joined_up(curves: Array) -> Array:
    """(..., times, channels) with straight lines between the readings, and NaN beyond them."""
    columns = np.moveaxis(curves, -2, -1).copy()
    times = np.arange(columns.shape[-1])
    missed = np.isnan(columns)
    for index in map(tuple, np.argwhere(missed.any(axis=-1) & ~missed.all(axis=-1))):
        read = ~missed[index]
        columns[index] = np.interp(times, times[read], columns[index][read], np.nan, np.nan)
    return np.moveaxis(columns, -1, -2)


def clock(*parts: Trajectories) -> list[Array]:
    """For the samples of each part, the steps since their run began."""
    origins: dict[str, float] = {}
    for part in parts:
        for name, start in zip(part.run_names, part.start_times, strict=True):
            origins[name] = min(start, origins.get(name, start))
    # Runs recorded side by side share a clock. Runs recorded in turn each count from their start.
    starts = list(origins.values())
    dt = parts[0].dt
    if np.ptp(starts) < dt * max(parts[0].lengths) / 2:
        origins = dict.fromkeys(origins, float(np.median(starts)))
    since = (
        np.concatenate([part.time(run) - origins[name] for run, name in enumerate(part.run_names)])
        for part in parts
    )
    return [np.floor(times / dt + 0.5).astype(int) for times in since]
