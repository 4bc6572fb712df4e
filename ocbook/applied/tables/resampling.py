"""Samples at any times, put on even ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from ocbook.applied.tables.sampling import PER_ROW, WORST_JITTER, TimedRows, usual_interval
from ocbook.core.base import Array

LONGEST_BRIDGE = 10  # intervals; nothing is interpolated across more
SLACK = 1e-6  # intervals, so that rounding cannot put a grid point just before its own sample
REACH = 10  # intervals to each side; a longer filter is sharper, but feels a run's ends for longer
CUTOFF = 0.85  # of the new Nyquist frequency, so that the filter has closed by then
HARMLESS = 0.02  # of a channel's deviation; filtering out less would only bend the run's ends


def resampled(samples: TimedRows, dt: float) -> TimedRows:
    """Every run on even times, starting from its first."""
    bridge = LONGEST_BRIDGE * max(1, usual_interval(samples) / dt)
    starts = np.flatnonzero(np.diff(samples.run, prepend=-1))
    runs = [
        _resampled_run(samples[start:stop], dt, bridge)
        for start, stop in zip(starts, [*starts[1:], None], strict=True)
    ]
    joined = {name: np.concatenate([getattr(run, name) for run in runs]) for name in PER_ROW}
    return TimedRows(**joined, run_names=samples.run_names, conditions=samples.conditions)


def _resampled_run(run: TimedRows, dt: float, bridge: float) -> TimedRows:
    """From here on, time counts new intervals, so that the grid is 0, 1, 2 and so on."""
    time = (run.time - run.time[0]) / dt
    grid = np.arange(int(time[-1] + SLACK) + 1)
    nearest = run[np.searchsorted((time[1:] + time[:-1]) / 2, grid)]
    new = {kind: np.full_like(getattr(nearest, kind), np.nan) for kind in "xyu"}
    for kind, columns in new.items():
        for j, readings in enumerate(getattr(run, kind).T):
            at = time[~np.isnan(readings)]
            known = readings[~np.isnan(readings)]
            if not len(at):
                continue
            if kind == "u":
                own = float(np.median(np.diff(at))) if len(at) > 1 else 1  # this input's interval
                columns[:, j] = _mean_held(at, known, grid, WORST_JITTER * min(1, own))
                continue
            # A sparse channel stays sparse, and each reading has a place.
            kept = ~np.isnan(np.interp(grid, time, readings))  # read in both rows around
            kept[np.minimum(np.round(at), grid[-1]).astype(int)] = True
            columns[kept, j] = _interpolated(at, known, grid, bridge)[kept]
    even = replace(nearest, time=run.time[0] + dt * grid, x=new["x"], y=new["y"], u=new["u"])
    return even[_covered(time, grid, bridge)]


def _covered(time: Array, grid: Array, bridge: float) -> Array:
    """The grid points that lie on a reading, or between two that are at most ``bridge`` apart."""
    left = np.searchsorted(time, grid + SLACK, side="right") - 1
    gap = np.append(np.diff(time), np.inf)[left]
    return (left >= 0) & ((gap <= bridge) | (grid - time[left] <= SLACK))


def _mean_held(time: Array, values: Array, grid: Array, moment: float) -> Array:
    """A held input's mean over each interval. Within a ``moment`` of a grid point is on time."""
    time = np.where(np.abs(time - np.round(time)) <= moment, np.round(time), time)
    due = np.ceil(time).astype(int)
    held = np.append(np.nan, values)[np.searchsorted(due, grid, side="right")]
    # A step between two grid points acts for the rest of that interval.
    early = np.bincount(due[1:], np.diff(values) * (due - time)[1:], len(grid) + 1)
    return held + early[grid + 1]


def _interpolated(time: Array, values: Array, grid: Array, bridge: float) -> Array:
    """Linear interpolation, less any motion that is too fast for the grid and would alias."""
    result = np.interp(grid, time, values)
    edges = np.flatnonzero(np.diff(time) > bridge) + 1
    for at, known in zip(np.split(time, edges), np.split(values, edges), strict=True):
        first, last = int(np.ceil(at[0] - SLACK)), int(at[-1] + SLACK)
        if last <= first or (rate := (len(at) - 1) / (at[-1] - at[0])) < 1.1:
            continue
        factor = 2 * int(np.ceil(rate - SLACK))  # so fine that this grid hardly aliases either
        fine = np.interp(np.arange(first * factor, last * factor + 1) / factor, at, known)
        # A symmetric filter delays nothing, and odd reflection keeps a trend straight to the ends.
        taps = scipy.signal.firwin(2 * REACH * factor + 1, CUTOFF / factor)
        padded = np.pad(fine, REACH * factor, "reflect", reflect_type="odd")
        slow = scipy.signal.fftconvolve(padded, taps, "valid")
        if np.std(fine - slow) > HARMLESS * np.std(fine) and np.ptp(fine):
            result[first : last + 1] = slow[::factor]
    return result
