"""Choose a flow for measured states: one fitted to single steps, or one by multiple shooting.

A flow's forecasts may start from a guess, but they are scored on real readings alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook.applied.autofit.comparison import GOOD_ENOUGH, Errors, select
from ocbook.applied.autofit.scorer import Scorer
from ocbook.applied.autofit.setup import Setup
from ocbook.applied.simulator.annealing import DETERMINED, affordable_rows, annealed
from ocbook.applied.simulator.flow import (
    ENOUGH_READ,
    as_model,
    between_readings,
    flows,
    is_read,
    is_small,
    knees_of,
    without_window,
)
from ocbook.applied.simulator.marquardt import ACCELERATIONS, STEPS
from ocbook.applied.simulator.paths import LEAST_DEVIATION, Paths
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.uncertainty.noise import state_variance
from ocbook.core.base import Array
from ocbook.core.fitting.samples import TYPICAL, Samples
from ocbook.core.models.choices import Choices
from ocbook.core.models.forecaster import Forecaster

TEACHING_STEPS = 36  # of Marquardt's, after which a flow is far more precise than its futures
BEHIND = 10  # times the other's error, at which an attempt is given up after a round
MOST_UNKNOWNS = 10**6  # beyond this, cleaning every run would take minutes
AT_NOISE = 1.2  # an error this many times the noise's variance leaves nothing to gain
KNEE = 0.3  # noise hides how near zero a state comes, so the knee lies inside it


@dataclass(frozen=True, eq=False)
class Simulator:
    """A flow, and how it validates.

    Attributes:
        scorer: With paths, its forecasts begin at the starts that the flow reveals in each run.
        noise: The error that a perfect model would have in each state and output.
    """

    model: StateSpaceModel
    scorer: Scorer
    noise: Array
    paths: Paths | None = None

    @cached_property
    def errors(self) -> Errors:
        """The flow's own."""
        return self.scorer.compared(self.model)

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


def obstacle(setup: Setup) -> str:
    """Why no flow suits these runs, if that is so."""
    windows = setup.everything.windows
    if setup.validation is None:
        return "No runs could be held out"
    if not is_small(setup.everything):
        return "There are too many channels"
    if windows.past or (windows.outputs_only and (windows.delays > 1 or np.any(windows.D))):
        return "One sample does not hold the whole state"
    return ""


def best_simulator(
    setup: Setup, scorer: Scorer, rival: Forecaster | None = None
) -> Simulator | None:
    """The flow fitted to single steps, or where noise or guesses hamper that, one by shooting.

    There is none if too few steps were read and shooting would add nothing to ``rival``, or if a
    window already serves to average the noise.
    """
    import scipy.linalg  # noqa: F401  (a library's threads can be limited only once it is loaded)

    windows = without_window(setup.samples).windows
    # numpy and scipy each have their own threads, which at this size only hinder one another.
    with threadpool_limits(1, "blas"):
        if rival is not None and is_read(windows, windows.pairs, 1).mean() < ENOUGH_READ:
            return shoot(setup, scorer, rival)
        found = stepwise(setup, scorer, STEPS if rival is None else TEACHING_STEPS)
        if found.errors.by_channel[: len(setup.samples.states)].max() <= GOOD_ENOUGH:
            return found
        if setup.imputation_errors is None:
            if not state_variance(found.model, windows, TYPICAL // 4).any():
                return found
            # Windows of paths would lack the noise that real ones have, and a fit would amplify it.
            if setup.samples.windows.delays > 1 and rival is not None:
                return None
        by_shooting = shoot(setup, scorer, rival or found.model)
    if by_shooting is None or by_shooting.scorer.compared(found.model).beats(by_shooting.errors):
        return found
    return by_shooting


def stepwise(setup: Setup, scorer: Scorer, steps: int) -> Simulator:
    """The flow that validates best, in plain or logarithmic coordinates, over three rounds."""
    samples = without_window(setup.samples)
    coordinates: dict[str, Array | None] = {"plain": None}
    if (knees := _knees(samples)) is not None:
        coordinates["logarithmic"] = knees
    running = {
        name: flows(samples, each, setup.generator(), steps=steps, accelerations=ACCELERATIONS)
        for name, each in coordinates.items()
    }
    tried: dict[str, tuple[float, StateSpaceModel]] = {}
    for _ in range(3):
        for name, laws in running.items():
            for law in [*islice(laws, steps // 3 + 1)][-1:]:
                model = as_model(law, samples)
                latest = scorer(model), model
                tried[name] = min(latest, tried.get(name, latest), key=lambda each: each[0])
        least = min(error for error, _ in tried.values())
        running = {name: running[name] for name in running if tried[name][0] <= BEHIND * least}
    found = select("coordinates", tried.items(), lambda each: each[0], scorer.evidence)
    model = replace(found.value[1], choices=Choices((found.choice,)))
    # What it misses in a single step is the most that can be noise.
    single = scorer.within(1).compared(model)
    return Simulator(model, scorer, single.squares.sum(axis=0) / single.counts.sum(axis=0).clip(1))


def shoot(setup: Setup, scorer: Scorer, rival: Forecaster) -> Simulator | None:
    """The best flow by shooting, unless none suits or ``rival`` is at the noise already."""
    samples = without_window(setup.samples)
    windows = setup.everything.windows
    if (
        obstacle(setup)
        or windows.outputs_only
        or windows.x.size > MOST_UNKNOWNS
        or setup.reach < np.inf
    ):
        return None
    knees = _knees(samples, KNEE)
    generator = setup.generator()
    attempts: list[Array | None] = [None] if knees is None else [knees, None]
    # Poor guesses can trap an attempt, and so can noise near zero, which logarithms magnify.
    if setup.imputation_errors is not None or knees is not None:
        attempts.append(knees)
    tried: list[Simulator] = []
    for coordinates in attempts:
        losses = 0
        for paths in annealed(samples, coordinates, generator):
            flow = _validated(paths, scorer)
            tried.append(flow)
            theirs = flow.scorer.compared(rival)
            if flow.is_at_noise(theirs):
                return None
            losses = losses + 1 if float(theirs) < float(flow.errors) else 0
            if losses == 2 or BEHIND * float(theirs) < float(flow.errors):
                break
        best = min(tried, key=lambda flow: float(flow.errors))
        if best.is_at_noise(best.errors, GOOD_ENOUGH):
            break
    return _sharpened(best, scorer, generator)


def _knees(samples: Samples, share: float = 1.0) -> Array | None:
    """None for runs that are in logarithms already."""
    if set(samples.states.names) <= set(samples.windows.preprocessing.logs):
        return None
    return knees_of(samples.typical[:, : len(samples.states)], share)


def _sharpened(flow: Simulator, scorer: Scorer, generator: np.random.Generator) -> Simulator:
    """Where the states may be free of noise, the flow refitted from each reading to the next."""
    paths = flow.paths
    if paths is None or flow.floor[: paths.law.moved].max() > GOOD_ENOUGH:
        return flow
    if (law := between_readings(paths.law, paths.samples, generator)) is None:
        return flow
    sharp = _validated(replace(paths, law=law), scorer)
    return sharp if float(sharp.errors) < float(flow.errors) + DETERMINED**2 else flow


def _validated(paths: Paths, scorer: Scorer) -> Simulator:
    """The flow of these paths, with the starts that it reveals in the validation runs."""
    checks = without_window(replace(paths.samples, windows=scorer.windows))
    rows = affordable_rows(checks)
    x = scorer.windows.x.copy()
    x[rows] = paths.through(checks, rows).x
    revealed = replace(
        scorer, windows=replace(scorer.windows, x=x, readings=scorer.windows.measured)
    )
    noise = paths.deviations[: -paths.law.moved] ** 2
    return Simulator(as_model(paths.law, paths.samples), revealed, noise, paths)
