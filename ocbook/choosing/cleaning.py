"""Choose what a fit takes for the states, where they are sparse or noisy.

A candidate's forecasts may start from a guess, but they are scored on real readings alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook._base import Array
from ocbook.choosing.gaps import with_states
from ocbook.choosing.judge import select
from ocbook.choosing.stage import affordable, fit_dictionary, is_learned
from ocbook.choosing.task import GOOD_ENOUGH, Task
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.dictionaries import Compressed, Dictionary
from ocbook.fitting.annealing import DETERMINED, affordable_rows, stages
from ocbook.fitting.flow import as_model, between_readings, is_small, knees_of
from ocbook.fitting.paths import Paths
from ocbook.models.choices import Choice
from ocbook.models.forecaster import Forecaster
from ocbook.models.koopman import Model

MOST_UNKNOWNS = 10**6  # beyond this, cleaning every run would take minutes
AT_NOISE = 1.3  # an error this many times the noise's variance leaves nothing to gain
# The same while plain coordinates are untried. In logarithms a flow can misplace the starts near
# zero, and validation hardly shows it, since the flow reveals those starts itself.
AT_NOISE_IN_LOGS = 1.1
DECISIVE = 0.005  # a share of the rival's error beyond the noise, which ends the attempts
KNEE = 0.3  # noise hides how near zero a state comes, so the knee lies inside it


class Shot(NamedTuple):
    """Fitted paths, with validation errors from the starts that they reveal.

    Attributes:
        errors: Of their flow, by channel.
        rival: Of the model to be beaten.
        noise: Of a perfect model.
    """

    paths: Paths
    errors: Array
    rival: float
    noise: float

    @property
    def floor(self) -> float:
        """The noise, which few readings can overstate, but which no forecast can beat."""
        return min(self.noise, float(self.errors.mean()))

    @property
    def share(self) -> float:
        """The flow's error over the rival's, both less the noise as far as it is certain."""
        floor = min(self.floor, self.rival / AT_NOISE)
        return float((self.errors.mean() - floor) / (self.rival - floor + 1e-300))

    @property
    def reason(self) -> str:
        """The evidence, for the record."""
        return (
            f"A small nonlinear model, shot through the readings, had a validation error of "
            f"{self.errors.mean():.3g}, not {self.rival:.3g}; noise accounts for {self.noise:.3g}"
        )


def with_gaps_settled(task: Task, dictionaries: Sequence[Dictionary | None]) -> Task:
    """Keep the guessed states, cut them out, or, for a given dictionary, improve them."""
    windows, held = task.everything.windows, task.holding_out()
    span, everywhere = windows.delays + windows.stride, len(held.samples.windows.pairs)
    found = {"filled": _rival(held, dictionaries)}
    real = replace(held.samples.windows, x=held.samples.windows.measured)
    # Outputs that stand in for the states have no other sensor that cutting would waste.
    least = task.everything.width if windows.stand_in else everywhere / 4
    if len(real.pairs) >= least and everywhere > 4 * task.everything.width:
        found["left out"] = _rival(_cut(held, span), dictionaries)
    best = select("gaps in the states", found.items(), held.judge, held.judge.evidence, 0.5)
    task = replace(task, choices=task.choices + (best.choice,) * (len(found) > 1))
    if best.choice.outcome == "left out":
        return _cut(task, span)
    if None in dictionaries or best.error <= GOOD_ENOUGH:
        return task
    return cleaned(task, shoot(held, best.value))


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


def shoot(task: Task, rival: Forecaster) -> Shot | None:
    """The paths whose flow forecasts best, if the task suits the small network."""
    samples, windows = task.samples, task.everything.windows
    suits = windows.delays == 1 and not (windows.stand_in or windows.framing.rows)
    if task.validation is None or not (suits and is_small(samples)):
        return None
    if windows.x.size > MOST_UNKNOWNS or np.any(windows.D) or task.reach < np.inf:
        return None
    shots: list[Shot] = []
    knees, generator = knees_of(samples.typical, KNEE), task.generator()
    with threadpool_limits(1, "blas"):
        for attempt, coordinates in enumerate((knees, None, knees)[: 2 if knees is None else 3]):
            for number, paths in enumerate(stages(samples, coordinates, generator)):
                shots.append(shot := _judged(task, rival, paths))
                if shot.rival < min(AT_NOISE, 1 / task.judge.margin) * shot.floor:
                    return None
                if number and all(each.errors.mean() > each.rival for each in shots[-2:]):
                    break
            best = min(shots, key=lambda shot: shot.errors.mean())
            enough = AT_NOISE if attempt or knees is None else AT_NOISE_IN_LOGS
            if best.share < DECISIVE or best.errors.mean() < enough * shot.noise:
                break
        return _sharpened(task, rival, best, generator)


def _sharpened(task: Task, rival: Forecaster, shot: Shot, generator: np.random.Generator) -> Shot:
    """Where the readings are free of noise, the flow refitted from each to the next."""
    if shot.floor > DETERMINED**2:
        return shot
    flow = between_readings(shot.paths.law, task.samples, generator)
    if flow is None:
        return shot
    # It fits the readings far more closely, so only a clear loss speaks against it.
    sharp = _judged(task, rival, replace(shot.paths, law=flow))
    return sharp if sharp.errors.mean() < 2 * shot.errors.mean() + DETERMINED**2 else shot


def _judged(task: Task, rival: Forecaster, paths: Paths) -> Shot:
    """Forecasts of the validation readings, from the starts that this flow reveals in them."""
    checks = replace(task.samples, windows=task.judge.windows)
    rows, x = affordable_rows(checks), checks.windows.x.copy()
    x[rows] = paths.through(checks, rows).x
    judge = replace(
        task.judge, windows=replace(checks.windows, x=x, readings=checks.windows.measured)
    )
    noise = np.mean(paths.deviations[: -len(checks.states)] ** 2)
    return Shot(paths, judge.errors(as_model(paths.law, task.samples)), judge(rival), float(noise))


def cleaned(task: Task, shot: Shot | None) -> Task:
    """The task with every run's states replaced by its path, if the flow beat its rival."""
    if shot is None:
        return task
    better = shot.errors.mean() < task.judge.margin * shot.rival
    choice = Choice("states", "paths of a fitted flow" if better else "not cleaned", shot.reason)
    task = replace(task, choices=(*task.choices, choice))
    if not better:
        return task

    def clean(runs: Trajectories) -> Trajectories:
        samples = task.samples_of(runs)
        x = shot.paths.through(samples, np.arange(len(samples.windows.x))).x
        return with_states(runs, x, samples.windows.framing)

    task = task.on(clean(task.train), task.validation and clean(task.validation))
    if task.doubts is None or len(shot.errors) < len(shot.paths.deviations) - len(task.doubts):
        return task
    if not _is_checked(task.everything.windows):
        return task
    return replace(task, doubts=np.minimum(task.doubts, shot.errors[: len(task.doubts)]))


def _is_checked(windows: Windows) -> bool:
    """Whether most stages of a run have a reading in some run. Elsewhere a flow can do anything."""
    return 2 * len(np.unique(windows.position[windows.read])) > windows.position.max()
