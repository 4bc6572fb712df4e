"""Choose a flow for measured states: one fitted to single steps, or one shot through the readings.

A flow's forecasts may start from a guess, but they are scored on real readings alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook._base import Array
from ocbook.choosing.comparison import GOOD_ENOUGH, Errors, select
from ocbook.choosing.judge import Judge
from ocbook.choosing.task import Task
from ocbook.estimation.noise import state_variance
from ocbook.fitting.annealing import DETERMINED, affordable_rows, stages
from ocbook.fitting.flow import (
    ENOUGH_READ,
    as_model,
    between_readings,
    flows,
    is_read,
    is_small,
    knees_of,
    without_window,
)
from ocbook.fitting.marquardt import BENDS, STEPS
from ocbook.fitting.paths import LEAST_DEVIATION, Paths
from ocbook.fitting.samples import TYPICAL, Samples
from ocbook.models.choices import Choices
from ocbook.models.forecaster import Forecaster
from ocbook.models.state_space import StateSpaceModel

TEACHING_STEPS = 36  # of Marquardt's, after which a flow is far more precise than its futures
BEHIND = 10  # times the other's error, at which an attempt is given up after a round
MOST_UNKNOWNS = 10**6  # beyond this, cleaning every run would take minutes
AT_NOISE = 1.2  # an error this many times the noise's variance leaves nothing to gain
KNEE = 0.3  # noise hides how near zero a state comes, so the knee lies inside it


@dataclass(frozen=True, eq=False)
class Simulator:
    """A flow, and how it validates.

    Attributes:
        judge: With paths, its forecasts begin at the starts that the flow reveals in each run.
        noise: The error that a perfect model would have in each state and output.
    """

    model: StateSpaceModel
    judge: Judge
    noise: Array
    paths: Paths | None = None

    @cached_property
    def errors(self) -> Errors:
        """The flow's own."""
        return self.judge.compared(self.model)

    @property
    def floor(self) -> Array:
        """The noise of each channel that was read, less any that these forecasts disprove."""
        return np.minimum(self.noise[self.errors.counts.any(axis=0)], self.errors.by_channel)

    def is_at_noise(self, errors: Errors, least: float = LEAST_DEVIATION**2) -> bool:
        """Whether these errors are the noise's, or ``least``, in the mean over channels."""
        floor = np.maximum(self.floor, least)
        ratios = np.maximum(errors.by_channel / floor, 1)
        return bool(np.log(ratios).mean() < np.log(AT_NOISE))

    def share(self, rival: Errors) -> float:
        """How much it leaves of the rival's errors beyond the noise. Each channel counts alike."""
        theirs = np.nan_to_num(rival.by_channel)
        weights = 1 / (theirs + GOOD_ENOUGH)
        removable = weights @ np.maximum(theirs - self.floor, 0)
        return float(weights @ (self.errors.by_channel - self.floor) / (removable + 1e-300))

    def reason(self, rival: Errors) -> str:
        """The evidence, for the record."""
        how = "fitted to single steps" if self.paths is None else "shot through the readings"
        noise = np.exp(np.log(self.floor + 1e-300).mean())
        return (
            f"A small nonlinear model, {how}, had a validation error of {float(self.errors):.3g} "
            f"against {float(rival):.3g}; noise accounts for {noise:.3g}"
        )


def obstacle(task: Task) -> str:
    """Why no flow suits these runs, if that is so."""
    windows = task.everything.windows
    if task.validation is None:
        return "No runs could be held out"
    if not is_small(task.everything):
        return "There are too many channels"
    if windows.past or (windows.stand_in and (windows.delays > 1 or np.any(windows.D))):
        return "One sample does not hold the whole state"
    return ""


def best_simulator(task: Task, judge: Judge, rival: Forecaster | None = None) -> Simulator | None:
    """The flow fitted to single steps, or where noise or guesses hamper that, a shot one.

    There is none if too few steps were read and shooting would add nothing to ``rival``, or if a
    window already serves to average the noise.
    """
    import scipy.linalg  # noqa: F401  (a library's threads can be limited only once it is loaded)

    windows = without_window(task.samples).windows
    # numpy and scipy each have their own threads, which at this size only hinder one another.
    with threadpool_limits(1, "blas"):
        if rival is not None and is_read(windows, windows.pairs, 1).mean() < ENOUGH_READ:
            return shoot(task, judge, rival)
        found = stepwise(task, judge, STEPS if rival is None else TEACHING_STEPS)
        if found.errors.by_channel[: len(task.samples.states)].max() <= GOOD_ENOUGH:
            return found
        if task.doubts is None:
            if not state_variance(found.model, windows, TYPICAL // 4).any():
                return found
            # Windows of paths would lack the noise that real ones have, and a fit would amplify it.
            if task.samples.windows.delays > 1 and rival is not None:
                return None
        shot = shoot(task, judge, rival or found.model)
    return found if shot is None or shot.judge.compared(found.model).beats(shot.errors) else shot


def stepwise(task: Task, judge: Judge, steps: int) -> Simulator:
    """The flow that validates best, in plain or logarithmic coordinates, over three rounds."""
    samples = without_window(task.samples)
    coordinates: dict[str, Array | None] = {"plain": None}
    if (knees := _knees(samples)) is not None:
        coordinates["logarithmic"] = knees
    running = {
        name: flows(samples, each, task.generator(), steps=steps, bends=BENDS)
        for name, each in coordinates.items()
    }
    tried: dict[str, tuple[float, StateSpaceModel]] = {}
    for _ in range(3):
        for name, laws in running.items():
            for law in [*islice(laws, steps // 3 + 1)][-1:]:
                model = as_model(law, samples)
                latest = judge(model), model
                tried[name] = min(latest, tried.get(name, latest), key=lambda each: each[0])
        least = min(error for error, _ in tried.values())
        running = {name: running[name] for name in running if tried[name][0] <= BEHIND * least}
    found = select("coordinates", tried.items(), lambda each: each[0], judge.evidence)
    model = replace(found.value[1], choices=Choices((found.choice,)))
    # What it misses in a single step is the most that can be noise.
    single = judge.within(1).compared(model)
    return Simulator(model, judge, single.squares.sum(axis=0) / single.counts.sum(axis=0).clip(1))


def shoot(task: Task, judge: Judge, rival: Forecaster) -> Simulator | None:
    """The shot flow that validates best, unless none suits or ``rival`` is at the noise already."""
    samples, windows = without_window(task.samples), task.everything.windows
    if obstacle(task) or windows.stand_in or windows.x.size > MOST_UNKNOWNS or task.reach < np.inf:
        return None
    knees, generator = _knees(samples, KNEE), task.generator()
    attempts: list[Array | None] = [None] if knees is None else [knees, None]
    # Poor guesses can trap an attempt, and so can noise near zero, which logarithms magnify.
    if task.doubts is not None or knees is not None:
        attempts.append(knees)
    shots: list[Simulator] = []
    for coordinates in attempts:
        losses = 0
        for paths in stages(samples, coordinates, generator):
            shots.append(shot := _validated(paths, judge))
            theirs = shot.judge.compared(rival)
            if shot.is_at_noise(theirs):
                return None
            losses = losses + 1 if float(theirs) < float(shot.errors) else 0
            if losses == 2 or BEHIND * float(theirs) < float(shot.errors):
                break
        best = min(shots, key=lambda shot: float(shot.errors))
        if best.is_at_noise(best.errors, GOOD_ENOUGH):
            break
    return _sharpened(best, judge, generator)


def _knees(samples: Samples, share: float = 1.0) -> Array | None:
    """None for runs that are in logarithms already."""
    if set(samples.states.names) <= set(samples.windows.framing.logs):
        return None
    return knees_of(samples.typical[:, : len(samples.states)], share)


def _sharpened(shot: Simulator, judge: Judge, generator: np.random.Generator) -> Simulator:
    """Where the states are read free of noise, the flow refitted from each reading to the next."""
    paths = shot.paths
    if paths is None or shot.floor[: paths.law.moved].max() > DETERMINED**2:
        return shot
    if (law := between_readings(paths.law, paths.samples, generator)) is None:
        return shot
    # It fits the readings far more closely, so only a clear loss speaks against it.
    sharp = _validated(replace(paths, law=law), judge)
    return sharp if float(sharp.errors) < 2 * float(shot.errors) + DETERMINED**2 else shot


def _validated(paths: Paths, judge: Judge) -> Simulator:
    """The flow of these paths, with the starts that it reveals in the validation runs."""
    checks = without_window(replace(paths.samples, windows=judge.windows))
    rows, x = affordable_rows(checks), judge.windows.x.copy()
    x[rows] = paths.through(checks, rows).x
    revealed = replace(judge, windows=replace(judge.windows, x=x, readings=judge.windows.measured))
    noise = paths.deviations[: -paths.law.moved] ** 2
    return Simulator(as_model(paths.law, paths.samples), revealed, noise, paths)
