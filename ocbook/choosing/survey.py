"""What a linear model, which costs almost nothing, can settle before any dictionary is fitted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ocbook.choosing.checks import added_by
from ocbook.choosing.cleaning import with_gaps_settled
from ocbook.choosing.comparison import SMALL_GAIN, select
from ocbook.choosing.growth import growth_time
from ocbook.choosing.inputs import with_feedthrough
from ocbook.choosing.residuals import Residuals
from ocbook.choosing.stage import is_learned
from ocbook.choosing.task import Fit, Task
from ocbook.data.subsets import evenly
from ocbook.dictionaries import Dictionary
from ocbook.fitting.least_squares import lifted, solve
from ocbook.fitting.samples import TYPICAL, Matrices, Samples
from ocbook.models.choices import Choice

WIDE = 20  # states, above which few samples may be better spent on fewer directions
PAIRS_PER_ENTRY = 4
MORE_COMPONENTS = 0.8  # the share of the error that more of them must get below


def surveyed(task: Task, dictionaries: Sequence[Dictionary | None]) -> Task:
    """The task for these dictionaries: with feedthrough, a reduction and a reach, as needed."""
    samples, learned = task.everything, any(map(is_learned, dictionaries))
    added = sum(added_by(samples, each) for each in dictionaries if each is not None)
    few = len(samples.windows.pairs) < PAIRS_PER_ENTRY * samples.width
    if not task.automatic:
        return task
    if not few:
        samples, notes = with_feedthrough(samples)
        task = replace(task, everything=samples, choices=task.choices + notes)
    if samples.windows.past and not (task.free_window or np.any(samples.windows.D)):
        task = _past_inputs_if_needed(task)
    if len(samples.states) > WIDE and few:
        held = _reduced(task.holding_out(), added)
        task = replace(task, everything=held.everything, choices=held.choices)
    if learned or task.doubts is not None:
        task = with_reach(task)
    if task.doubts is not None:
        task = with_gaps_settled(task, dictionaries)
    return task


def with_reach(task: Task) -> Task:
    """Limit how far ahead candidates are judged, where a wrong one would win further on."""
    samples = task.everything
    matrices = linear(samples)
    time = growth_time(task, matrices)
    reach, why = 2 * time, "The runs grow, and so do a right model's errors"
    if Residuals(samples, matrices).is_fed_back():
        reach, why = samples.windows.stride, "The inputs answer noise or disturbances"
    limited = (Choice("judged over", f"{reach:.0f} samples at most", why),) * bool(reach < np.inf)
    return replace(task, reach=reach, grows=time < np.inf, choices=task.choices + limited)


def linear(samples: Samples) -> Matrices:
    """Plain least squares with no observables."""
    return solve(samples, (), lifted(samples, (), samples.windows.rows))


def linear_fit(fold: Task) -> Fit:
    """The same, on the runs that a fold is fitted to."""
    return Fit(linear(fold.samples))


def _past_inputs_if_needed(task: Task) -> Task:
    """Leave past inputs out of the window unless they help, since a forecast then needs them."""
    samples = task.everything
    bare = replace(samples, windows=replace(samples.windows, past=0))
    if len(samples.windows.pairs) < PAIRS_PER_ENTRY * samples.width:
        return replace(
            task,
            everything=bare,
            choices=(*task.choices, Choice("past inputs", "left out", "Too few samples")),
        )
    judge = task.inspector.within(with_reach(task).reach)
    found = select(
        "past inputs",
        [("left out", bare), ("in the window", samples)],
        lambda each: judge(each.model(linear(each))),
        judge.evidence,
        1 - SMALL_GAIN,
    )
    return replace(task, everything=found.value, choices=(*task.choices, found.choice))


def _reduced(task: Task, added: int) -> Task:
    """The task in few principal components of the states, if those validate better than all."""

    def error(trial: Task) -> float:
        return float(trial.errors(linear(trial.samples)))

    samples, windows, judge = task.everything, task.samples.windows, task.judge
    added += len(windows.framing.rows)
    readings = np.sum(~np.isnan(windows.y), axis=0).min(initial=len(windows.x))
    room = min(len(windows.pairs) - windows.stride * len(samples.inputs), readings) - added - 1
    # More components leave fewer samples for a dictionary, so they must win clearly.
    found = select("wide data", _reductions(task, room), error, judge.evidence, MORE_COMPONENTS)
    if samples.width <= room:
        candidates = ("not reduced", task), (found.choice.outcome, found.value)
        found = select("wide data", candidates, error, judge.evidence)
    return replace(found.value, choices=(*task.choices, found.choice))


def _reductions(task: Task, room: int) -> Iterator[tuple[str, Task]]:
    samples, windows = task.everything, task.samples.windows
    standard = samples.states.standardise(samples.windows.x[evenly(samples.windows.x, TYPICAL)])
    _, singular, directions = np.linalg.svd(standard, full_matrices=False)
    # The hard threshold of Gavish and Donoho (2014), for an unknown noise level.
    factor = np.polyval([0.56, -0.95, 1.82, 1.43], min(standard.shape) / max(standard.shape))
    above_noise = np.sum(singular > factor * np.median(singular))
    ranks = [len(singular), len(windows.pairs) // (PAIRS_PER_ENTRY * windows.delays), above_noise]
    most = min(
        np.sum(singular > 1e-10 * singular[0]), room // windows.delays, len(samples.states) - 1
    )
    for rank in np.unique(np.clip(ranks, 1, max(most, 1))):
        reduced = replace(samples, basis=directions[:rank].T)
        yield f"{rank} principal components", replace(task, everything=reduced)
