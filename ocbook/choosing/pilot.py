"""What a quick nonlinear model can settle, before a dictionary is learned."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ocbook.choosing.comparison import DECISIVE
from ocbook.choosing.cross_validation import Trial, best_trial
from ocbook.choosing.stage import affordable, fit_dictionary
from ocbook.choosing.task import Task
from ocbook.dictionaries import Compressed

LEAD = 0.25  # time scales before the start: enough for slow runs, too little to crowd the rest out
CENTRES = 100  # a third of the usual, for a quarter of the time


def piloted(task: Task, asked: Compressed | None = None) -> Task:
    """The task with the window and the earliest samples that suit learned observables.

    A linear model wants a long window in place of the observables that it lacks, and with them
    that only adds noise. And a slow run is, at the start, where others were a little earlier.
    """
    windows = task.everything.windows
    _, room = affordable(task.holding_out().samples)
    if room < 1:
        return task
    quick = asked or Compressed(room, CENTRES)
    if task.free_window and not windows.stand_in and windows.delays > windows.stride:
        between = round((windows.stride * windows.delays) ** 0.5)
        candidates = {
            f"delays={delays}": {"delays": delays, "past": min(windows.past, delays - 1)}
            for delays in sorted({windows.stride, between, windows.delays})
        }
        task = _best(task, quick, "window", candidates)
    windows = task.everything.windows
    lead = min(int(LEAD * windows.time_scales.max()), windows.start + 1 - windows.delays)
    if not lead:
        return task
    candidates = {f"sample {windows.start - early}": {"lead": early} for early in (lead, 0)}
    return _best(task, quick, "learned from", candidates)


def _best(task: Task, quick: Compressed, decision: str, changes: dict[str, dict[str, Any]]) -> Task:
    """The task with the first of these changes to its windows, unless another wins decisively.

    The quick model only resembles those that follow, so a narrow gain says little about them.
    """
    samples = task.everything
    judges = [fold.judge for fold in task.folds]
    trials = {}
    for label, change in changes.items():
        changed = replace(samples, windows=replace(samples.windows, **change))
        folds = [replace(fold, everything=changed) for fold in task.folds]
        trials[Trial(label, folds, partial(fit_dictionary, dictionary=quick))] = changed
    winner, choice = best_trial(decision, trials, judges, DECISIVE)
    others = (each for each in task.choices if each.decision != decision)
    return replace(task, everything=trials[winner], choices=(*others, choice))
