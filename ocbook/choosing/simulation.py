"""Let the default fit learn from a small nonlinear model of the measured runs.

Every pair of samples teaches the one-step map, but only the start of a run teaches what follows
from far off the attractor, and a hundred starts leave wide gaps. A precise map can fill them.
"""

from __future__ import annotations

from dataclasses import replace

from threadpoolctl import threadpool_limits

from ocbook.choosing.cleaning import cleaned
from ocbook.choosing.comparison import best_iterate
from ocbook.choosing.judge import Judge
from ocbook.choosing.new_runs import VALIDATION_RUNS, extended, untested
from ocbook.choosing.simulator import best_simulator
from ocbook.choosing.task import Fit, Task
from ocbook.fitting.batches import draw_pairs
from ocbook.fitting.futures import fit_futures
from ocbook.fitting.samples import TYPICAL
from ocbook.models.choices import Choice, Choices
from ocbook.models.koopman import Model
from ocbook.models.state_space import StateSpaceModel

ENOUGH_RUNS = 1000
# The share of its rival's error beyond the noise that a simulator may leave. With more, a network
# would do as well without it, and could do no better with it.
TRUSTED = 0.3


def with_simulator(task: Task, judge: Judge, rival: Model) -> tuple[Task, Judge]:
    """The task with cleaned and simulated runs, if a simulator earns that by beating a rival.

    The judge that comes back starts its forecasts from the cleaned states, and has simulated runs
    too, since a few real ones seldom start at the edge, where a dictionary fails first.
    """
    if (found := best_simulator(task, judge, rival)) is None:
        return task, judge
    theirs = found.judge.compared(rival)
    trusted = found.errors.beats(theirs) and found.share(theirs) <= TRUSTED
    if found.paths is not None:
        task = cleaned(task, found, theirs)
    judge = found.judge if found.errors.beats(theirs) else judge
    if not trusted:
        choice = Choice("simulated runs", "none added", found.reason(theirs))
        return replace(task, choices=(*task.choices, choice)), judge

    samples, generator = task.samples, task.generator()
    count = max(ENOUGH_RUNS - len(task.train), 0)
    more = extended(samples, count, found.model, samples, generator)
    held = replace(samples, windows=judge.windows)
    checks = extended(held, VALIDATION_RUNS, found.model, samples, generator)
    added = len(more.windows.firsts) - len(samples.windows.firsts)
    choice = Choice("simulated runs", f"{added or 'none'} added", found.reason(theirs))
    task = replace(task, choices=(*task.choices, choice))
    task = replace(task, simulator=found.model, simulated=(more, checks))
    return task, task.judge


def sums_over_futures(task: Task, count: int) -> Fit | str:
    """At most ``count`` of them, or why there are none."""
    samples = task.samples
    if task.simulator is None:
        return "No small nonlinear model forecast far better than the leader"
    if len(samples.inputs):
        return "Inputs leave the future open"
    if samples.windows.stride > 1:
        return "They advance by one sample at a time"
    if untested(task.everything).any():
        return "An output was not read wherever the states go"
    rows = draw_pairs(samples, TYPICAL // 2, task.generator())
    bounded = not task.grows if task.stable is None else task.stable
    with threadpool_limits(1, "blas"):
        matrices = fit_futures(samples, task.simulator.law, rows, count, bounded)
    return "They run away, or take too long to simulate" if matrices is None else Fit(matrices)


def small_network(task: Task) -> StateSpaceModel:
    """The flow that validates best, with the record of how it was fitted."""
    found = best_simulator(task, task.judge)
    assert found is not None
    if found.paths is None:
        return found.model
    choice = Choice("states", "paths of a fitted flow", "The readings are noisy or sparse")
    return replace(found.model, choices=Choices((choice,)))


def best_model(task: Task, iterates: list[tuple[int, float, StateSpaceModel]]) -> StateSpaceModel:
    """The iterate that validates best, with the history of them all."""
    found, history = best_iterate(iterates, task.judge, task.judge.evidence)
    return replace(found.value, history=history, choices=Choices((found.choice,)))
