"""From the times in a table to one sampling interval and unbroken stretches of samples."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ocbook.core.base import Array

WORST_JITTER = 0.25  # of one interval, as a share of dt
TYPICAL_JITTER = 0.08  # root mean square
BLOCK = 64  # intervals over which jitter must average out
PAUSE = 5  # intervals; after so long a break, a clock need not keep its phase
COARSE = 6.5  # ticks in an interval; with more, rounding passes as jitter
FEW_CHANGES, MANY_CHANGES = 6, 16  # of interval, to show rounding with and without the states' help
PER_ROW = ("row", "run", "time", "x", "y", "u")


@dataclass(frozen=True, eq=False)
class TimedRows:
    """A table's rows, sorted by run and then by time.

    Attributes:
        row: Where each sample stands in the table.
        run: Its index into ``run_names``.
        x, y, u: States, outputs and inputs, with NaN for a blank.
        conditions: Each condition's value in every run.
    """

    row: Array
    run: Array
    time: Array
    x: Array
    y: Array
    u: Array
    run_names: list[str]
    conditions: dict[str, list[float | str]]

    def __getitem__(self, chosen: Array | slice) -> TimedRows:
        arrays = {name: getattr(self, name)[chosen] for name in PER_ROW}
        return replace(self, **arrays)

    def intervals(self) -> tuple[Array, Array]:
        """The samples that have a successor in their run, and the time to it."""
        before = np.flatnonzero(np.diff(self.run) == 0)
        return before, self.time[before + 1] - self.time[before]

    def name_pair(self, first: int) -> str:
        """Where a sample and the next are, for an error."""
        run = f" of run {self.run_names[self.run[first]]!r}" if len(self.run_names) > 1 else ""
        return f"Rows {self.row[first]} and {self.row[first + 1]}{run}"


def joined(parts: list[TimedRows]) -> TimedRows:
    """The runs of several tables, one after another."""
    firsts = np.cumsum([0, *(len(part.run_names) for part in parts[:-1])])
    parts = [replace(part, run=part.run + first) for part, first in zip(parts, firsts, strict=True)]
    return TimedRows(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in PER_ROW},
        run_names=[*chain(*(part.run_names for part in parts))],
        conditions={
            name: [*chain(*(part.conditions[name] for part in parts))]
            for name in parts[0].conditions
        },
    )


def usual_interval(samples: TimedRows) -> float:
    """The median time between samples. Repeated times are refused."""
    before, intervals = samples.intervals()
    if not len(before):
        raise ValueError(
            "The record is too short: no run has two samples. Give one row per sample, and as "
            "trajectory a column that is the same for all the samples of a run."
        )
    if not intervals.all():
        first = before[intervals.argmin()]
        raise ValueError(
            f"{samples.name_pair(first)} have the same time, {samples.time[first]:.10g}. Delete "
            "one, or if they belong to different runs, give as trajectory a column that tells "
            "the runs apart. If the times were rounded when saved, save more digits."
        )
    return float(np.quantile(intervals, 0.5, method="lower"))


def even_interval(samples: TimedRows) -> float:
    """The sampling interval, if the times keep to one apart from jitter and missed samples."""
    before, intervals = samples.intervals()
    steps = np.maximum(np.round(intervals / usual_interval(samples)), 1)
    single = steps == 1
    dt = float(f"{intervals[single].mean():.12g}")
    jitter = np.where(steps < PAUSE, (intervals / dt - steps) / np.sqrt(steps), 0)
    run = samples.run[before]
    block = np.cumsum((np.arange(len(run)) - np.searchsorted(run, run)) % BLOCK == 0)
    count, singles, drift = (np.bincount(block, w)[block] for w in (None, single, jitter * single))
    own_rate = np.abs(drift) > 0.015 * singles + WORST_JITTER * np.sqrt(singles)
    own_rate |= (singles == 0) & (count >= BLOCK // 8)
    if np.abs(jitter).max() > WORST_JITTER or np.sqrt(np.mean(jitter**2)) > TYPICAL_JITTER:
        worst = np.abs(jitter).argmax()
    elif own_rate.any():
        worst = (own_rate * (1 + np.abs(drift))).argmax()
    else:
        return dt
    raise ValueError(
        f"The times are uneven. {samples.name_pair(before[worst])} are {intervals[worst]:.4g} "
        f"apart, but the usual interval is {dt:.4g}. To interpolate onto even times, give "
        f"resample={dt:.3g}. If they were only rounded when saved, save more digits."
    )


def unrounded(samples: TimedRows, tick: float, must_fit: bool) -> TimedRows:
    """The samples on an even clock, if their times are those of one, rounded to ``tick``.

    Intervals of 1, 1, 1, 2 ticks may be 1.25 rounded, or every fifth sample missed. Only the
    states can tell: they move further in the long intervals if those are real.
    """
    usual = usual_interval(samples)
    intervals = np.diff(samples.time)
    if usual > COARSE * tick:
        return samples
    joined = (np.diff(samples.run) == 0) & (np.abs(intervals - usual) < 1.01 * tick)
    stretch = np.cumsum(np.append(0, ~joined))
    changes = np.flatnonzero(joined[1:] & joined[:-1] & (np.abs(np.diff(intervals)) > tick / 2))
    repeats = np.bincount(stretch[changes]).max(initial=0)
    if repeats < FEW_CHANGES:
        return samples
    even, written = _roughness(samples, changes)
    clear = even < written / 2
    if not clear and (even > 1.25 * written or repeats < MANY_CHANGES):
        return samples

    # The least-squares line through each stretch's times, all with one slope.
    count, time = (
        values - (np.bincount(stretch, values) / np.bincount(stretch))[stretch]
        for values in (np.arange(len(stretch)), samples.time - samples.time[0])
    )
    dt = count @ time / (count @ count)
    rounding = time - dt * count
    doubt = f"The times seem to have been rounded to {tick:.3g} from an interval of {dt:.4g}"
    if np.abs(rounding).max() > 0.7 * tick:  # half a tick, and the line's own error
        if clear and must_fit:
            raise ValueError(f"{doubt}, which hides where samples are missing. Save more digits.")
        return samples
    if not clear:
        warnings.warn(f"{doubt}, and are read so. To be sure, save more digits.", stacklevel=4)
    first = np.searchsorted(samples.run, samples.run)
    return replace(samples, time=samples.time - rounding + rounding[first])


def _roughness(samples: TimedRows, at: Array) -> tuple[float, float]:
    """How much the states' slopes change after these samples, on even times and as written."""
    move, next_move = (samples.x[k + 1] - samples.x[k] for k in (at, at + 1))
    span, next_span = (samples.time[k + 1, None] - samples.time[k, None] for k in (at, at + 1))
    size = np.nansum(np.abs(move) + np.abs(next_move), axis=0) + np.finfo(float).tiny
    even = np.abs(next_move - move)
    written = np.abs(next_move * span - move * next_span) * 2 / (span + next_span)
    return np.nansum(even / size), np.nansum(written / size)
