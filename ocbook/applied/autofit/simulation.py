"""Let the default fit learn from a small nonlinear model of the measured runs.

Every pair of samples teaches the one-step map, but only the start of a run teaches what follows
from far off the attractor, and a hundred starts leave wide gaps. A precise map can fill them.
"""

from __future__ import annotations

from dataclasses import replace

from threadpoolctl import threadpool_limits

from ocbook.applied.autofit.cleaning import cleaned
from ocbook.applied.autofit.comparison import best_iterate
from ocbook.applied.autofit.new_runs import VALIDATION_RUNS, extended, untested
from ocbook.applied.autofit.scorer import Scorer
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.autofit.simulator import best_simulator
from ocbook.applied.learned.futures import fit_futures
from ocbook.applied.simulator.batches import draw_pairs
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.core.fitting.samples import TYPICAL
from ocbook.core.models.choices import Choice, Choices
from ocbook.core.models.koopman import Model

ENOUGH_RUNS = 1000
# The share of its rival's error beyond the noise that a simulator may leave. With more, a network
# would do as well without it, and could do no better with it.
TRUSTED = 0.3


def with_simulator(
    setup: Setup, scorer: Scorer, rival: Model, folds: int = 1
) -> tuple[Setup, Scorer]:
    """The setup with cleaned and simulated runs, if a simulator earns that by beating a rival.

    The scorer that comes back starts its forecasts from the cleaned states, and has simulated runs
    too, since a few real ones seldom start at the edge, where a dictionary fails first.
    """
    if (found := best_simulator(setup, scorer, rival)) is None:
        return setup, scorer
    theirs = found.scorer.compared(rival)
    trusted = found.errors.beats(theirs) and found.share(theirs) <= TRUSTED
    # Cleaning serves this fold alone, and a narrow win is not worth the evidence of the others.
    if trusted or folds == 1 or setup.imputation_errors is not None:
        if found.paths is not None:
            setup = cleaned(setup, found, theirs)
        if found.errors.beats(theirs):
            scorer = found.scorer
    if not trusted:
        choice = Choice("simulated runs", "none added", found.reason(theirs))
        return replace(setup, choices=(*setup.choices, choice)), scorer

    samples = setup.samples
    generator = setup.generator()
    count = max(ENOUGH_RUNS - len(setup.train), 0)
    more = extended(samples, count, found.model, samples, generator)
    held = replace(samples, windows=scorer.windows)
    checks = extended(held, VALIDATION_RUNS, found.model, samples, generator)
    added = len(more.windows.firsts) - len(samples.windows.firsts)
    choice = Choice("simulated runs", f"{added or 'none'} added", found.reason(theirs))
    setup = replace(setup, choices=(*setup.choices, choice))
    setup = replace(setup, simulator=found.model, simulated=(more, checks))
    return setup, setup.scorer


def sums_over_futures(setup: Setup, count: int) -> Fit | str:
    """At most ``count`` of them, or why there are none."""
    samples = setup.samples
    if setup.simulator is None:
        return "No small nonlinear model forecast far better than the leader"
    if len(samples.inputs):
        return "Inputs leave the future open"
    if samples.windows.stride > 1:
        return "They advance by one sample at a time"
    if untested(setup.everything).any():
        return "An output was not read wherever the states go"
    rows = draw_pairs(samples, TYPICAL // 2, setup.generator())
    bounded = not setup.grows if setup.stable is None else setup.stable
    with threadpool_limits(1, "blas"):
        matrices = fit_futures(samples, setup.simulator.law, rows, count, bounded)
    return "They run away, or take too long to simulate" if matrices is None else Fit(matrices)


def small_network(setup: Setup) -> StateSpaceModel:
    """The flow that validates best, with the record of how it was fitted."""
    found = best_simulator(setup, setup.scorer)
    assert found is not None
    if found.paths is None:
        return found.model
    choice = Choice("states", "paths of a fitted flow", "The readings are noisy or sparse")
    return replace(found.model, choices=Choices((choice,)))


def best_model(setup: Setup, iterates: list[tuple[int, float, StateSpaceModel]]) -> StateSpaceModel:
    """The iterate that validates best, with the history of them all."""
    found, history = best_iterate(iterates, setup.scorer, setup.scorer.evidence)
    return replace(found.value, history=history, choices=Choices((found.choice,)))
