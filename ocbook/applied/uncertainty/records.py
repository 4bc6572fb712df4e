"""Filter whole records, forecast from their ends, and do the same on other runs for the bands."""

from __future__ import annotations

from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass

import numpy as np

from ocbook.applied.uncertainty.dynamics import Dynamics, Linear
from ocbook.applied.uncertainty.filtering import Estimator
from ocbook.applied.uncertainty.horizon import measured
from ocbook.applied.uncertainty.origins import Estimated
from ocbook.core.base import Array
from ocbook.core.data.windows import Windows

Filters = list[tuple[list[int], Estimator]]  # each as it ended, with the runs that it followed

# More of each makes bands from an estimate steadier, and slower.
PATTERNS = 8  # of missed readings, from a batch
MOST_READINGS = 50_000  # over all the records
MOST_STEPS = 10_000  # likewise


@dataclass(eq=False)
class EstimatedStart(Estimated):
    """How a forecast's start was estimated.

    Attributes:
        read: Which channels of (x, y) were read, (batch, samples, n + p).
        std: The deviation that the forecast owes to its start, (batch, steps + 1, n + p).
    """

    dynamics: Dynamics
    read: Array
    std: Array

    def plan(self, windows: Windows, longest: int, steps: int) -> tuple[int, int, Hashable]:
        """The samples in a repeated record, how many records are affordable, and a key to them."""
        dynamics = self.dynamics
        read = self.read[:PATTERNS, -longest:]
        samples = read.shape[1]
        gaps = np.isnan(measured(dynamics.model, windows)).any(axis=0)
        records = MOST_READINGS // max(samples, read[0].sum())
        if not isinstance(dynamics, Linear) or read[..., gaps].any():  # each is filtered alone
            records = min(records, MOST_STEPS // (samples + steps))
        return samples, records, (read.shape, read.tobytes(), dynamics.deviations.tobytes())

    def repeated(self, windows: Windows, rows: Array, samples: int, steps: int) -> Array:
        """The forecasts from estimates that end at these rows, and their ``std``.

        The runs get the noise that they lack. If they have more, the filter is told so.
        """
        dynamics = copy(self.dynamics)
        model = self.dynamics.model
        dynamics.deviations = np.sqrt(dynamics.deviations**2 - np.minimum(dynamics.extra, 0))
        record = rows[:, None] + np.arange(1 - samples, 1)
        generator = np.random.default_rng(0)
        noise = dynamics.both.scale * np.sqrt(np.maximum(dynamics.extra, 0))
        values = generator.normal(measured(model, windows)[record], noise)
        read = generator.choice(self.read[:PATTERNS, -samples:], len(rows))
        readings = model.preprocessing.unlogged(np.where(read, values, np.nan), dynamics.both.names)
        codes = np.empty((len(rows), 0)) if windows.codes is None else windows.codes[rows]
        filters = filter_all(dynamics, readings, windows.u[record], codes, smooth=False)[1]
        return forecasts(filters, windows.u[windows.ahead(rows, steps)])


def forecasts(filters: Filters, u: Array) -> Array:
    """What ``Estimator.forecast`` gives for every run."""
    found = np.empty((2, *u.shape[:2], len(filters[0][1].dynamics.both)))
    for runs, finished in filters:
        found[:, runs] = finished.forecast(u[runs])
    return found


def filter_all(
    dynamics: Dynamics, readings: Array, u: Array, codes: Array, smooth: bool
) -> tuple[Array, Filters]:
    """What ``_filter`` finds for every run, and the filters."""
    # Under a linear model, runs that miss the same readings share one covariance.
    alike: dict[bytes | int, list[int]] = {}
    for run, missing in enumerate(np.isnan(readings)):
        alike.setdefault(missing.tobytes() if isinstance(dynamics, Linear) else run, []).append(run)
    found = np.empty((5, *readings.shape))
    filters = []
    waiting = list(alike.values())
    while waiting:
        runs = waiting.pop()
        running = Estimator(dynamics, codes[runs], smooth)
        found[:, runs] = _filter(running, readings[runs], u[runs])
        filters.append((runs, running))
        if len(runs) > 1:  # a run that sets a reading aside is done again, alone
            waiting.extend([run] for run in runs if found[-1, run].any())
    return found, filters


def _filter(running: Estimator, readings: Array, u: Array) -> Array:
    """A stack of the estimate, its deviation, the innovation, its spread and what was wild."""
    found = np.empty((5, *readings.shape))
    exact = np.empty(readings.shape)
    for k in range(readings.shape[1]):
        if k:
            running.hold(u[:, k - 1])
            running.advance()
        if running.model.has_feedthrough:
            running.hold(u[:, k])
        running.update(readings[:, k])
        found[:, :, k] = *running.read(), running.innovation, running.spread, running.wild
        exact[:, k] = running.measured[0]
    for k, smoothed in enumerate(running.kalman.smoothed(), 1):
        found[:2, :, -k] = running.unscaled(smoothed[0], smoothed[1], exact[:, -k])
    running.kalman.tape = None
    return found
