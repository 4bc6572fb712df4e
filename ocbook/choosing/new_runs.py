"""Runs that were never recorded, from starts like the known ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ocbook._base import Array
from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries.scaling import soft_exp, soft_log
from ocbook.fitting.batches import HORIZON
from ocbook.fitting.samples import Samples
from ocbook.models.koopman import Model
from ocbook.models.state_space import StateSpaceModel

VALIDATION_RUNS = 200
NEAR, MOST_FAR = 0.25, 0.05  # deviations from the readings, and the share of states further off
SPREAD = 0.35  # of the way between two known starts, by which a new one differs from a third


def extended(
    runs: Trajectories,
    count: int,
    simulator: StateSpaceModel,
    samples: Samples,
    generator: np.random.Generator,
) -> Trajectories:
    """These runs and ``count`` new ones, each with the length and inputs of a known run."""
    known = samples.windows
    starts, u, steps = _new_starts(samples, count, simulator.law.knees, generator)
    x, y = simulator.rollout(starts, u)
    y[..., untested(samples)] = np.nan  # the filling of gaps extrapolates more soberly
    # The simulator is not to be believed far from the samples.
    outside = np.abs(x - x.clip(known.x.min(axis=0), known.x.max(axis=0)))
    kept = np.flatnonzero((outside <= samples.states.scale).all(axis=(1, 2)))
    states, outputs, inputs = (
        (*old, *(new[run, : steps[run] + 1] for run in kept))
        for old, new in ((runs.states, x), (runs.outputs, y), (runs.inputs, u))
    )
    unnamed: dict[str, Any] = {"run_names": None, "start_times": None}
    unnamed["readings"] = runs.readings and (*runs.readings, *states[len(runs) :])
    return replace(runs, states=states, outputs=outputs, inputs=inputs, **unnamed)


def untested(samples: Samples) -> Array:
    """For each output, whether many states lie well beyond all those at which it was read."""
    z = samples.states.standardise(samples.windows.x)
    read = (z[~np.isnan(y)] for y in samples.windows.y.T)
    beyond = (np.abs(z - z.clip(each.min(axis=0), each.max(axis=0))) for each in read)
    return np.array([np.mean(far.max(axis=1) > NEAR) > MOST_FAR for far in beyond], bool)


def _new_starts(
    samples: Samples, count: int, knees: Array | None, generator: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Starts like the known ones, each with the inputs and the number of steps of a known run."""
    known = samples.windows
    parents, one, other = generator.choice(known.firsts, (3, count))
    z = [soft_log(known.x[rows], knees) for rows in (parents, one, other)]
    starts = soft_exp(z[0] + SPREAD * (z[1] - z[2]), knees)
    # New starts reach a little beyond the known ones, but never beyond all the samples.
    low, high = known.x[known.firsts].min(axis=0), known.x[known.firsts].max(axis=0)
    margin = 2 * (high - low) / len(known.firsts)
    starts = starts.clip(low - margin, high + margin).clip(known.x.min(axis=0), known.x.max(axis=0))
    steps = np.minimum(known.remaining[parents], HORIZON * samples.leap)
    return starts, known.u[known.ahead(parents, steps.max(initial=0))], steps


def drift(model: Model, samples: Samples, generator: np.random.Generator) -> float:
    """How far forecasts from new starts differ, in variances, if ψ is lifted again at each step.

    A few validation runs seldom start at the edge of the others, where a dictionary fails first.
    This needs no truth, so it can try many starts.
    """
    starts, u, _ = _new_starts(samples, VALIDATION_RUNS, None, generator)
    once, again = (model.rollout(starts, u[:, :HORIZON], relift)[0] for relift in (False, True))
    with np.errstate(over="ignore", invalid="ignore"):
        return float(np.mean(((once - again) / samples.states.scale) ** 2))
