"""Take the paths of ``paths.py`` from the first guesses to the readings, in a few passes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ocbook.applied.simulator.flow import flows
from ocbook.applied.simulator.marquardt import ACCELERATIONS
from ocbook.applied.simulator.paths import Paths
from ocbook.core.base import Array
from ocbook.core.fitting.samples import Samples

FIRST_STEPS = 6  # of Marquardt's on the guesses: with more, the flow learns their errors
ROUNDS = 4  # in each pass
STEPS = 3  # of Marquardt's in each round
# Until the last pass, a reading beside a gap counts for up to this many samples. With more, or on
# dense readings, the flow would follow their noise.
MOST_WEIGHT = 2
# Entries of the paths that the weights are fitted to, if a coarse step is one sample.
UNKNOWNS = 12_000
DETERMINED = 0.003  # deviations of a state: steps that miss by less show no random disturbance
LOST = 10  # deviations between a forecast and its path, from which no step finds the way back
FEWEST_STEPS = 50  # of a run: shorter paths can hide a wrong period in their starts


def annealed(
    samples: Samples, knees: Array | None, generator: np.random.Generator
) -> Iterator[Paths]:
    """One attempt from random weights. It ends on exact forecasts, if they can fit the readings."""
    *_, law = flows(samples, knees, generator, steps=FIRST_STEPS)
    paths = Paths.of(law, samples, affordable_rows(samples)).settled()
    measured = np.mean(~np.isnan(samples.windows.measured), axis=0)
    early = 1 / np.sqrt(np.maximum(measured, 1 / MOST_WEIGHT))
    # While the paths are loose, a thorough search finds unstable flows, which follow the noise.
    for accelerations in 0, ACCELERATIONS:
        yield (paths := _rounds(paths, ROUNDS, generator, early, accelerations))
    # However small the misfits of the steps, a flow can learn to hang its timing on them.
    exact = replace(paths, exact=True).forecasts()
    misses = paths.deviations[-len(samples.states) :]
    if misses.max() < DETERMINED and np.abs(exact.z - paths.z).max() < LOST:
        yield _rounds(exact.settled(), ROUNDS // 2, generator)
    else:
        yield _rounds(paths, ROUNDS, generator)


def _rounds(
    paths: Paths,
    count: int,
    generator: np.random.Generator,
    anchor: Array | float = 1.0,
    accelerations: int = ACCELERATIONS,
) -> Paths:
    """Each estimates the deviations, then the weights."""
    for _ in range(count):
        paths = paths.reweighted(generator, anchor).refitted(STEPS, accelerations)
    return paths.reweighted(generator)


def affordable_rows(samples: Samples) -> Array:
    """The first samples of as many runs as the budget allows."""
    windows = samples.windows
    most = min(samples.coarse_step, 3) * UNKNOWNS // len(samples.states)
    length = max(most // len(windows.firsts), FEWEST_STEPS * samples.coarse_step)
    return windows.rows[windows.age(windows.rows) < length][:most]
