"""Rows that belong to no run, or to another: totals, restarts, misspellings, missing inputs."""

from __future__ import annotations

import warnings
from collections import Counter

import numpy as np

from ocbook.applied.tables.header import loose
from ocbook.applied.tables.sampling import WORST_JITTER, TimedRows, usual_interval
from ocbook.core.base import Array, listed

MOST_SUSPECTS = 20  # each takes a pass over the table
SHORTEST_RECORDING = 4  # rows on average; a clock that turns back more often was shuffled


def refuse_restart(samples: TimedRows) -> None:
    """Refuse a run whose clock starts again, so that sorting has interleaved two recordings."""
    same_run = np.diff(samples.run) == 0
    forward = np.diff(samples.row)[same_run] > 0
    if forward.all() or not forward.any():
        return
    written = np.lexsort((samples.row, samples.run))
    steps = np.diff(samples.time[written])
    usual = np.median(steps[same_run & (steps != 0)])
    turns = same_run & (steps * usual < 0)
    if SHORTEST_RECORDING * (turns.sum() + len(samples.run_names)) > len(written):
        return
    recording = np.append(0, np.cumsum(turns))[np.argsort(written)]
    read = ~np.isnan(np.hstack([samples.x, samples.y, samples.u]))
    rivals = same_run & (np.diff(recording) != 0) & (read[1:] & read[:-1]).any(axis=1)
    crowded = np.flatnonzero(rivals & (np.diff(samples.time) < (1 - WORST_JITTER) * abs(usual)))
    if len(crowded) > 2:  # a single row that was added late has two neighbours
        later = recording[crowded[0] : crowded[0] + 2].max()
        raise ValueError(
            f"The clock starts again at row {samples.row[recording == later].min()}, and covers "
            "the same times twice. If a new run starts there, give as trajectory a column that "
            "tells the runs apart, or save it as another file. If not, sort the rows by time."
        )


def refuse_totals(samples: TimedRows) -> None:
    """Refuse a row, late in its run, whose time and states are the sums of the run's others."""
    starts = np.flatnonzero(np.diff(samples.run, prepend=-1))
    last = np.append(starts[1:], len(samples.run)) - 1
    values = np.column_stack([samples.time, np.nan_to_num(samples.x)])
    sums = np.isclose(np.add.reduceat(values, starts), 2 * values[last], 1e-3, 0).all(axis=1)
    late = samples.time[last] - samples.time[last - 1] > 1.5 * usual_interval(samples)
    if (totals := last[sums & late & (last - starts > 2)]).size:
        raise ValueError(f"Row {samples.row[totals[0]]} holds the totals of its run. Delete it.")


def warn_of_misspelling(samples: TimedRows) -> None:
    """Name a run that fills a gap in another, or continues it, if it is short or named alike."""
    names = samples.run_names
    run = samples.run
    time = samples.time
    rows = np.bincount(run)
    usual = usual_interval(samples)
    starts = time[np.cumsum(rows) - rows]
    ends = time[np.cumsum(rows) - 1]
    spellings = Counter(map(loose, names))
    alike = np.array([spellings[loose(name)] > 1 for name in names])
    suspects = np.flatnonzero(alike | (2 * rows < np.median(rows[run])))
    for suspect in suspects[np.argsort(rows[suspects])][:MOST_SUSPECTS]:
        hosts = (starts < ends[suspect] + 1.5 * usual) & (ends > starts[suspect] - 1.5 * usual)
        # Clocks jitter, so a run that has a sample within half an interval is no host.
        own = time[run == suspect]
        shared = np.searchsorted(own, time - usual / 2) < np.searchsorted(own, time + usual / 2)
        hosts[run[shared]] = False
        if hosts.any():
            warnings.warn(
                f"Run {names[suspect]!r} (rows {_rows(samples, run == suspect)}) has only times "
                f"that run {names[hosts.argmax()]!r} lacks. If it is misspelt, correct it.",
                stacklevel=4,
            )
            return


def usable(samples: TimedRows, dt: float) -> TimedRows:
    """The samples that have every input, in the runs that have two such in succession.

    Rows with no value at all are dropped from the end of a run. Any other loss is warned of.
    """
    filled = ~np.isnan(np.hstack([samples.x, samples.y, samples.u])).all(axis=1)
    ends = np.searchsorted(samples.run, samples.run, side="right") - 1
    seen = np.cumsum(filled)
    samples = samples[filled | (seen < seen[ends])]
    complete = ~np.isnan(samples.u.sum(axis=1))
    run = samples.run
    paired = (
        complete[1:] & complete[:-1] & (np.diff(run) == 0) & (np.diff(samples.time) <= 1.5 * dt)
    )
    if not paired.any():
        remedy = f" If an input is written only when it changes, hold it with resample={dt:.3g}."
        raise ValueError(
            "The record is too short: no run has two successive samples"
            + (" with a reading." if complete.all() else f" with every input.{remedy}")
        )
    if not complete.all():
        warnings.warn(
            f"An input is missing in rows {_rows(samples, ~complete)}, of run "
            f"{_runs(samples, ~complete)}. They are left out, and the run is cut there. Fill them "
            f"in, or hold the last value with resample={dt:.3g}.",
            stacklevel=4,
        )
    if (lone := complete & ~np.isin(run, run[1:][paired])).any():
        warnings.warn(
            f"Runs without two successive samples are left out: {_runs(samples, lone)} (rows "
            f"{_rows(samples, lone)}). Look for a misspelt name or a row of totals.",
            stacklevel=4,
        )
    return samples[complete & ~lone]


def _runs(samples: TimedRows, chosen: Array) -> str:
    return listed(tuple(repr(samples.run_names[run]) for run in np.unique(samples.run[chosen])))


def _rows(samples: TimedRows, chosen: Array) -> str:
    return listed(tuple(map(str, np.unique(samples.row[chosen]))))
