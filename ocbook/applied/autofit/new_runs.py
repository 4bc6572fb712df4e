"""Runs that were never recorded, from starts like the known ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ocbook.applied.simulator.batches import HORIZON
from ocbook.applied.simulator.flow import without_window
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.core.base import Array
from ocbook.core.data.logarithms import soft_exp, soft_log
from ocbook.core.data.windows import Windows
from ocbook.core.fitting.samples import Samples
from ocbook.core.models.koopman import Model

VALIDATION_RUNS = 200
FEWEST_STARTS = 8  # with fewer runs, later samples serve as starts too
NEAR = 0.25  # deviations from the readings
MOST_FAR = 0.05  # the share of states that may lie further off
SPREAD = 0.35  # of the way between two known starts, by which a new one differs from a third


def extended(
    runs: Samples,
    count: int,
    simulator: StateSpaceModel,
    samples: Samples,
    generator: np.random.Generator,
) -> Samples:
    """These runs and ``count`` new ones, each with the length, inputs and conditions of a known."""
    known = without_window(samples).windows
    old = runs.windows
    starts, rows = _new_starts(known, samples.coarse_step, count, simulator.law.knees, generator)
    x, y = simulator.rollout(starts, known.u[rows])
    y[..., untested(samples)] = np.nan  # the filling of gaps extrapolates more soberly
    position = np.broadcast_to(np.arange(rows.shape[1]), rows.shape)
    remaining = (rows[:, -1:] - rows[:, :1]) - position
    # The simulator is not to be believed far from the samples.
    outside = np.abs(x - x.clip(known.x.min(axis=0), known.x.max(axis=0)))
    believable = (outside <= samples.states.scale).all(axis=(1, 2))
    kept = (remaining >= 0) & believable[:, None]
    new = {"x": x, "y": y, "u": known.u[rows], "position": position, "remaining": remaining}
    if known.codes is not None:
        new["codes"] = known.codes[rows]
    if old.readings is not None:
        new["readings"] = x
    both: dict[str, Any] = {
        name: np.concatenate([getattr(old, name), values[kept]]) for name, values in new.items()
    }
    skipped = np.broadcast_to(old.skipped, old.position.shape)
    both["skipped"] = np.pad(skipped, (0, kept.sum()))
    return replace(runs, windows=replace(old, **both))


def untested(samples: Samples) -> Array:
    """For each output, whether many states lie well beyond all those at which it was read."""
    z = samples.states.standardise(samples.windows.x)
    read = (z[~np.isnan(y)] for y in samples.windows.y.T)
    beyond = (np.abs(z - z.clip(each.min(axis=0), each.max(axis=0))) for each in read)
    return np.array([np.mean(far.max(axis=1) > NEAR) > MOST_FAR for far in beyond], bool)


def _new_starts(
    known: Windows,
    coarse_step: int,
    count: int,
    knees: Array | None,
    generator: np.random.Generator,
) -> tuple[Array, Array]:
    """Windows like the runs' first, and for each the rows of a run whose inputs it is to follow."""
    later = generator.choice(known.pairs, max(FEWEST_STARTS - len(known.firsts), 0))
    origins = np.append(known.firsts, later)
    windows = known.states(origins)
    width = known.delays * known.x.shape[1]
    parents, one, other = generator.choice(len(origins), (3, count))
    x = windows[:, :width]
    starts = windows[parents]
    z = soft_log(x, knees)
    moved = soft_exp(z[parents] + SPREAD * (z[one] - z[other]), knees)
    # New starts reach a little beyond the known ones, but never beyond all the samples.
    margin = 2 * np.ptp(x, axis=0) / len(x)
    moved = moved.clip(x.min(axis=0) - margin, x.max(axis=0) + margin)
    limits = np.tile([known.x.min(axis=0), known.x.max(axis=0)], known.delays)
    starts[:, :width] = moved.clip(*limits)
    steps = min(known.remaining[origins].max(), HORIZON * coarse_step)
    return starts, known.ahead(origins[parents], steps)


def drift(model: Model, samples: Samples, generator: np.random.Generator) -> float:
    """How far forecasts from new starts differ, in variances, if ψ is lifted again at each step.

    A few validation runs seldom start at the edge of the others, where a dictionary fails first.
    This needs no truth, so it can try many starts.
    """
    windows = model.view(samples.windows)
    starts, rows = _new_starts(windows, 1, VALIDATION_RUNS, None, generator)
    once, again = (model.rollout(starts, windows.u[rows], relift)[0] for relift in (False, True))
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.mean(((once - again) / samples.states.scale) ** 2))
