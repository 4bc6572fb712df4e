"""Choose what a fit takes for the states, where they are sparse or noisy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook.choosing.comparison import GOOD_ENOUGH, Errors, select
from ocbook.choosing.gaps import measured_stretches, with_states
from ocbook.choosing.simulator import Simulator, shoot
from ocbook.choosing.stage import affordable, fit_dictionary, is_learned
from ocbook.choosing.task import Task
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.dictionaries import Compressed, Dictionary
from ocbook.fitting.flow import without_window
from ocbook.models.choices import Choice
from ocbook.models.koopman import Model


def with_gaps_settled(task: Task, dictionaries: Sequence[Dictionary | None]) -> Task:
    """Keep the guessed states, cut them out, or, for a given dictionary, improve them."""
    windows, held = task.everything.windows, task.holding_out()
    span, everywhere = windows.delays + windows.stride, len(held.samples.windows.pairs)
    found = {"filled": _rival(held, dictionaries)}
    real = replace(held.samples.windows, x=held.samples.windows.measured)
    # With no other sensor, cutting wastes nothing, and a guess deep in a gap is worth little.
    blind = windows.stand_in or not task.train.output_names
    in_gaps = blind and measured_stretches(task.train) is not task.train
    least = task.everything.width if in_gaps else everywhere / 4
    if len(real.pairs) >= least and everywhere > 4 * task.everything.width:
        found["left out"] = _rival(_cut(held, span), dictionaries)
    candidates = reversed(found.items()) if in_gaps else found.items()
    best = select("gaps in the states", candidates, held.judge, held.judge.evidence, 0.5)
    task = replace(task, choices=task.choices + (best.choice,) * (len(found) > 1))
    if best.choice.outcome == "left out":
        return _cut(task, span)
    if None in dictionaries or best.error <= GOOD_ENOUGH:
        return task
    with threadpool_limits(1, "blas"):
        shot = shoot(held, held.judge, best.value)
    return task if shot is None else cleaned(task, shot, shot.judge.compared(best.value))


def _cut(task: Task, span: int) -> Task:
    measured = replace(task.train, states=task.train.readings or task.train.states)
    return replace(task.on(measured.complete(span), task.validation), doubts=None)


def _rival(task: Task, dictionaries: Sequence[Dictionary | None]) -> Model:
    """The best of the models that cost little."""
    polynomials, room = affordable(task.samples)
    given = [each for each in dictionaries if each is not None and not is_learned(each)]
    given = [each for each in given if each.size(task.samples.seen_width) <= room]
    cheap = [*polynomials, *given, *([Compressed(room)] if room > 0 else [])]
    fits = ((repr(each), fit_dictionary(task, each).matrices) for each in cheap)
    return task.everything.model(task.best("", fits, task.judge).value)


def cleaned(task: Task, shot: Simulator, rival: Errors) -> Task:
    """The task with every run's states replaced by its path, if the flow beat its rival."""
    paths, better = shot.paths, shot.errors.beats(rival)
    outcome = "paths of a fitted flow" if better else "not cleaned"
    task = replace(task, choices=(*task.choices, Choice("states", outcome, shot.reason(rival))))
    if paths is None or not better:
        return task

    def clean(runs: Trajectories) -> Trajectories:
        samples = without_window(task.samples_of(runs))
        rows, x = samples.windows.rows, samples.windows.x.copy()
        x[rows] = paths.through(samples, rows).x
        return with_states(runs, x, samples.windows.framing)

    task = task.on(clean(task.train), task.validation and clean(task.validation))
    all_read = shot.errors.counts.any(axis=0).all()
    if task.doubts is None or not (all_read and _is_checked(task.everything.windows)):
        return task
    return replace(task, doubts=np.minimum(task.doubts, shot.errors.by_channel[: len(task.doubts)]))


def _is_checked(windows: Windows) -> bool:
    """Whether most stages of a run have a reading in some run. Elsewhere a flow can do anything."""
    return 2 * len(np.unique(windows.position[windows.read])) > windows.position.max()
