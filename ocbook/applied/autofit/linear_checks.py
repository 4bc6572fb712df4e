"""What a linear model, which costs almost nothing, can settle before any dictionary is fitted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ocbook.applied.autofit.checks import added_by
from ocbook.applied.autofit.cleaning import with_gaps_settled
from ocbook.applied.autofit.comparison import SMALL_GAIN, select
from ocbook.applied.autofit.dictionary_fits import is_learned
from ocbook.applied.autofit.growth import growth_time
from ocbook.applied.autofit.inputs import with_feedthrough
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.autofit.step_errors import StepErrors
from ocbook.core.data.subsets import evenly
from ocbook.core.dictionaries import Dictionary
from ocbook.core.fitting.estimators import regressed
from ocbook.core.fitting.samples import TYPICAL
from ocbook.core.models.choices import Choice

WIDE = 20  # states, above which few samples may be better spent on fewer directions
PAIRS_PER_ENTRY = 4
MORE_COMPONENTS = 0.8  # the share of the error that more of them must get below


def with_linear_checks(setup: Setup, dictionaries: Sequence[Dictionary | None]) -> Setup:
    """The setup for these dictionaries: with feedthrough, a reduction and a reach, as needed."""
    samples = setup.everything
    learned = any(map(is_learned, dictionaries))
    added = sum(added_by(samples, each) for each in dictionaries if each is not None)
    few = len(samples.windows.pairs) < PAIRS_PER_ENTRY * samples.width
    if not setup.automatic:
        return setup
    if not few:
        samples, notes = with_feedthrough(samples)
        setup = replace(setup, everything=samples, choices=setup.choices + notes)
    if samples.windows.past and not (setup.free_window or np.any(samples.windows.D)):
        setup = _past_inputs_if_needed(setup)
    if len(samples.states) > WIDE and few:
        held = _reduced(setup.holding_out(), added)
        setup = replace(setup, everything=held.everything, choices=held.choices)
    if learned or setup.imputation_errors is not None:
        setup = with_reach(setup)
    if setup.imputation_errors is not None:
        setup = with_gaps_settled(setup, dictionaries)
    return setup


def with_reach(setup: Setup) -> Setup:
    """Limit how far ahead candidates are judged, where a wrong one would win further on."""
    samples = setup.everything
    matrices = regressed(samples)
    time = growth_time(setup, matrices)
    reach, why = 2 * time, "The runs grow, and so do a right model's errors"
    if StepErrors(samples, matrices).is_fed_back():
        reach, why = samples.windows.stride, "The inputs answer noise or disturbances"
    choices = setup.choices
    if reach < np.inf:
        choices += (Choice("judged over", f"{reach:.0f} samples at most", why),)
    return replace(setup, reach=reach, grows=time < np.inf, choices=choices)


def linear_fit(fold: Setup) -> Fit:
    """Least squares with no observables, on the runs that a fold is fitted to."""
    return Fit(regressed(fold.samples))


def _past_inputs_if_needed(setup: Setup) -> Setup:
    """Leave past inputs out of the window unless they help, since a forecast then needs them."""
    samples = setup.everything
    bare = replace(samples, windows=replace(samples.windows, past=0))
    if len(samples.windows.pairs) < PAIRS_PER_ENTRY * samples.width:
        return replace(
            setup,
            everything=bare,
            choices=(*setup.choices, Choice("past inputs", "left out", "Too few samples")),
        )
    scorer = setup.training_scorer.within(with_reach(setup).reach)
    found = select(
        "past inputs",
        [("left out", bare), ("in the window", samples)],
        lambda each: scorer(each.model(regressed(each))),
        scorer.evidence,
        margin=1 - SMALL_GAIN,
    )
    return replace(setup, everything=found.value, choices=(*setup.choices, found.choice))


def _reduced(setup: Setup, added: int) -> Setup:
    """Reduce the states to a few principal components, if those validate better than all."""

    def error(trial: Setup) -> float:
        return float(trial.errors(regressed(trial.samples)))

    samples = setup.everything
    windows = setup.samples.windows
    scorer = setup.scorer
    added += len(windows.preprocessing.rows)
    readings = np.sum(~np.isnan(windows.y), axis=0).min(initial=len(windows.x))
    room = min(len(windows.pairs) - windows.stride * len(samples.inputs), readings) - added - 1
    # More components leave fewer samples for a dictionary, so they must win clearly.
    reductions = _reductions(setup, room)
    found = select("wide data", reductions, error, scorer.evidence, margin=MORE_COMPONENTS)
    if samples.width <= room:
        candidates = ("not reduced", setup), (found.choice.outcome, found.value)
        found = select("wide data", candidates, error, scorer.evidence)
    return replace(found.value, choices=(*setup.choices, found.choice))


def _reductions(setup: Setup, room: int) -> Iterator[tuple[str, Setup]]:
    samples = setup.everything
    windows = setup.samples.windows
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
        yield f"{rank} principal components", replace(setup, everything=reduced)
