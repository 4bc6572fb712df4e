"""Fit a small nonlinear model of the measured runs, and let the default fit learn from it.

Every pair of samples teaches the one-step map, but only the start of a run teaches what follows
from far off the attractor, and a hundred starts leave wide gaps. A precise map can fill them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook._base import Array
from ocbook.choosing.cleaning import cleaned, shoot
from ocbook.choosing.judge import best_iterate, select
from ocbook.choosing.new_runs import VALIDATION_RUNS, extended, untested
from ocbook.choosing.residuals import SIGNIFICANT, Residuals
from ocbook.choosing.task import GOOD_ENOUGH, Fit, Task
from ocbook.data.framing import Framing
from ocbook.dictionaries import Radial
from ocbook.fitting.batches import draw_pairs, with_successors
from ocbook.fitting.flow import ENOUGH_READ, as_model, flows, is_read, is_small, knees_of
from ocbook.fitting.futures import fit_futures
from ocbook.fitting.least_squares import lifted, solve
from ocbook.fitting.marquardt import BENDS
from ocbook.fitting.samples import TYPICAL, Samples
from ocbook.models.choices import Choice, Choices
from ocbook.models.koopman import Model
from ocbook.models.state_space import StateSpaceModel

FEWEST_RUNS, ENOUGH_RUNS = 8, 1000
# The simulator's validation error, as a share of the error to be beaten. A little noise leaves a
# simulator that is good, but no better than the network would be without it.
TRUSTED = 0.03
TRUSTED_SHOT = 0.3  # the same beyond the noise, for a rival that the noise has harmed too


def may_simulate(task: Task) -> bool:
    """Whether the small network suits these runs, and would have something to add to them."""
    samples, runs = task.samples, len(task.train)
    plain = samples.windows.delays == 1 and samples.windows.framing == Framing()
    wanting = runs < ENOUGH_RUNS or not len(samples.inputs)
    return plain and wanting and runs >= FEWEST_RUNS and is_small(samples)


def with_simulated_runs(task: Task, rival: Model) -> Task:
    """Add simulated runs, if a simulator forecasts held-out runs far better than ``rival``.

    One that is fitted to single steps is tried first. Where noise or guessed states keep it from
    being precise, another is shot through the readings, and cleans the runs too.
    """
    samples = task.samples
    if task.validation is None or not (samples.windows.delays == 1 and is_small(samples)):
        return task
    useful = may_simulate(task)
    read = is_read(samples.windows, samples.windows.pairs, 1).mean()
    if useful and read >= ENOUGH_READ:
        simulator = _stepwise(task)
        ours, theirs = task.judge(simulator), task.judge(rival)
        if ours <= TRUSTED * max(theirs, GOOD_ENOUGH):
            reason = f"A small nonlinear model had a validation error of {ours:.3g}"
            return _simulated(task, simulator, f"{reason}, not {theirs:.3g}")
    if read == 1 and not is_noisy(samples):
        return replace(task, precise=len(task.train) >= ENOUGH_RUNS)
    task = cleaned(task, shot := shoot(task, rival))
    if useful and shot and shot.share <= TRUSTED_SHOT and task.train.readings:
        task = replace(task, unproven=shot.errors.mean() > TRUSTED * shot.rival)
        return _simulated(task, as_model(shot.paths.law, samples), shot.reason)
    return task


def is_noisy(samples: Samples) -> bool:
    """Whether some state's one-step errors undo one another, as they do with noisy readings."""
    features = (
        Radial(min(100, len(samples.typical) // 8 + 1)).build(samples.seen(samples.typical)),
    )
    rows = with_successors(samples, draw_pairs(samples, TYPICAL, np.random.default_rng(0)))
    matrices = solve(samples, features, lifted(samples, features, rows))
    return Residuals(samples, matrices).persistence() < -SIGNIFICANT


def _simulated(task: Task, simulator: StateSpaceModel, reason: str) -> Task:
    train, generator = task.train, task.generator()
    more = extended(train, max(ENOUGH_RUNS - len(train), 0), simulator, task.samples, generator)
    checks = extended(task.validation or train, VALIDATION_RUNS, simulator, task.samples, generator)
    choice = Choice("simulated runs", f"{len(more) - len(train) or 'none'} added", reason)
    task = replace(task, simulator=simulator, simulated=(more, checks))
    return replace(task, precise=True, choices=(*task.choices, choice))


def from_simulator(task: Task, count: int) -> Iterator[tuple[str, Fit]]:
    """Sums over the simulator's futures, unless inputs leave those open or h is in doubt."""
    samples, simulator = task.samples, task.simulator
    if simulator is None or len(samples.inputs) or untested(task.everything).any():
        return
    rows = draw_pairs(samples, TYPICAL, task.generator())
    bounded = not task.grows if task.stable is None else task.stable
    with threadpool_limits(1, "blas"):
        matrices = fit_futures(samples, simulator.law, rows, count, bounded)
    if matrices is not None:
        yield f"{len(matrices.features[0])} sums over simulated futures", Fit(matrices)


def small_network(task: Task) -> StateSpaceModel:
    """The network fitted to single steps, or if states were guessed, shot through the readings."""
    model = _stepwise(task)
    shot = None if task.doubts is None else shoot(task, model)
    if shot is None or shot.errors.mean() >= shot.rival:
        return model
    choice = Choice("states", "paths of a fitted flow", shot.reason)
    return replace(as_model(shot.paths.law, task.samples), choices=Choices((choice,)))


def _stepwise(task: Task) -> StateSpaceModel:
    """The iterate that validates best, in plain or logarithmic coordinates."""
    import scipy.linalg  # noqa: F401  (a library's threads can be limited only once it is loaded)

    def candidates() -> Iterator[tuple[str, StateSpaceModel]]:
        for name, knees in _coordinates(task.samples):
            *_, law = flows(task.samples, knees, task.generator(), bends=BENDS)
            yield name, as_model(law, task.samples)

    # numpy and scipy each have their own threads, which at this size only hinder one another.
    with threadpool_limits(1, "blas"):
        found = select("coordinates", candidates(), task.judge, task.judge.evidence)
    return replace(found.value, choices=Choices((found.choice, *found.value.choices)))


def _coordinates(samples: Samples) -> Iterator[tuple[str, Array | None]]:
    yield "plain", None
    if (knees := knees_of(samples.typical)) is not None:
        yield "logarithmic", knees


def best_model(task: Task, iterates: list[tuple[int, float, StateSpaceModel]]) -> StateSpaceModel:
    """The iterate that validates best, with the history of them all."""
    found, history = best_iterate(iterates, task.judge, task.judge.evidence)
    return replace(found.value, history=history, choices=Choices((found.choice,)))
