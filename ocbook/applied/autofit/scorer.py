"""The forecasts by which candidates are compared."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from ocbook.applied.autofit.comparison import Errors
from ocbook.core.analysis.scores import squared_errors
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.models.forecaster import Forecaster

REACH = 64  # time scales of the slowest state: a longer forecast says only where it ends up
FEW_RUNS = 16  # fewer than this are restarted along the way, since one forecast says little
LATER_STARTS = 32
MOST_STARTS = 500
MOST_STEPS = 5000
BLOCKS = 16  # that few runs are cut into, to see how far their errors scatter


@dataclass(frozen=True, eq=False)
class Scorer:
    """Forecasts of some runs, from the same starts and for the same span for every candidate.

    Attributes:
        runs: What they are, in words, for the record.
        horizon: Samples to forecast. With 0, only the outputs at each start are judged.
        time_scale: Of the slowest state, in samples.
        with_next_step: Whether the errors of the very next step count too, as further channels.
    """

    windows: Windows
    runs: str
    horizon: int
    time_scale: float
    with_next_step: bool = False

    @classmethod
    def of(cls, windows: Windows, runs: str, time_scale: float) -> Scorer:
        """A scorer for a system whose slowest state has this time scale, in samples."""
        longest = windows.remaining[windows.firsts].max()
        # A user who names the start wants forecasts from there, so restart only very few runs.
        few = FEW_RUNS // 4 if windows.preprocessing.start else FEW_RUNS
        span = longest if len(windows.firsts) >= few else -(-2 * longest // 3)
        horizon = max(min(span, REACH * time_scale, MOST_STEPS), _gap(windows))
        return cls(windows, runs, int(horizon), time_scale)

    def within(self, samples: float) -> Scorer:
        """The same scorer, looking no further ahead than this, or than the next reading."""
        samples = samples and max(samples, _gap(self.windows))
        return replace(self, horizon=int(min(self.horizon, np.ceil(samples))))

    @cached_property
    def starts(self) -> Array:
        """Each run's first window, and later ones that leave room for the whole horizon."""
        windows = self.windows
        # A guessed start would blur the comparison, so use measured ones if most runs have any.
        if windows.readings is not None:
            real = replace(windows, x=windows.readings)
            windows = real if 2 * len(real.firsts) > len(windows.firsts) else windows
        later = windows.rows[windows.remaining[windows.rows] >= self.horizon]
        spacing = max(1, min(self.horizon // 2, len(later) // LATER_STARTS))
        if len(later) <= len(windows.firsts) + LATER_STARTS:
            spacing = 1
        starts = np.union1d(windows.firsts, later[windows.age(later) % spacing == 0])
        return at_random(starts, MOST_STARTS * (8 if self.horizon == 0 else 1))

    @property
    def evidence(self) -> str:
        """What the errors are, for the record."""
        return f"Error up to {self.horizon} samples ahead in the {self.runs} runs"

    @cached_property
    def _blocks(self) -> Array:
        """Each row's block: its run, or a stretch of at least a time scale where runs are few."""
        windows = self.windows
        length = max(self.time_scale, len(windows.x) / BLOCKS)
        return np.cumsum(windows.position % int(np.ceil(length)) == 0) - 1

    def compared(self, model: Forecaster) -> Errors:
        """The model's errors, block by block."""
        channels = len(model.state_names) + len(model.output_names)
        squares, counts = np.zeros((2, self._blocks[-1] + 1, channels))
        found = squared_errors(model, self.windows, self.starts, self.horizon)
        for rows, errors in found:
            blocks = self._blocks[rows.ravel()]
            errors = errors.reshape(rows.size, channels)
            places = blocks, np.arange(rows.size)
            adding = scipy.sparse.csc_array((np.ones(rows.size), places), (len(counts), rows.size))
            read = ~np.isnan(errors)
            squares += adding @ np.where(read, errors, 0)
            counts += adding @ read
        if not self.with_next_step:
            return Errors(squares, counts)
        first = self._next_step.compared(model)
        return Errors(np.hstack([squares, first.squares]), np.hstack([counts, first.counts]))

    @cached_property
    def _next_step(self) -> Scorer:
        return replace(self.within(self.windows.stride), with_next_step=False)

    def __call__(self, model: Forecaster) -> float:
        return float(self.compared(model))


def _gap(windows: Windows) -> int:
    """The usual wait for a run's next reading. A shorter forecast would meet none."""
    if windows.readings is None:
        return 1
    waits = np.diff(windows.read)
    waits = waits[waits <= windows.remaining[windows.read[:-1]]]
    return int(np.ceil(np.median(waits))) if len(waits) else 1
