"""What a quick nonlinear model can settle, before a dictionary is learned."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ocbook.applied.autofit.comparison import DECISIVE
from ocbook.applied.autofit.cross_validation import Trial, best_trial
from ocbook.applied.autofit.dictionary_fits import affordable, fit_dictionary
from ocbook.applied.autofit.setup import Setup
from ocbook.core.dictionaries import Compressed
from ocbook.core.models.choices import revised

LEAD = 0.25  # time scales before the start: enough for slow runs, too little to crowd the rest out
CENTRES = 100  # a third of the usual, for a quarter of the time


def with_dictionary_window(setup: Setup, asked: Compressed | None = None) -> Setup:
    """The setup with the window and the earliest samples that suit learned observables.

    A linear model wants a long window in place of the observables that it lacks, and with them
    that only adds noise. And a slow run is, at the start, where others were a little earlier.
    """
    windows = setup.everything.windows
    _, room = affordable(setup.holding_out().samples)
    if room < 1:
        return setup
    quick = asked or Compressed(room, CENTRES)
    if setup.free_window and not windows.outputs_only and windows.delays > windows.stride:
        between = round((windows.stride * windows.delays) ** 0.5)
        candidates = {
            f"delays={delays}": {"delays": delays, "past": min(windows.past, delays - 1)}
            for delays in sorted({windows.stride, between, windows.delays})
        }
        setup = _best(setup, quick, "window", candidates)
    windows = setup.everything.windows
    lead = min(int(LEAD * windows.time_scales.max()), windows.start + 1 - windows.delays)
    if not lead:
        return setup
    candidates = {f"sample {windows.start - early}": {"lead": early} for early in (lead, 0)}
    return _best(setup, quick, "learned from", candidates)


def _best(
    setup: Setup, quick: Compressed, decision: str, changes: dict[str, dict[str, Any]]
) -> Setup:
    """The setup with the first of these changes to its windows, unless another wins decisively.

    The quick model only resembles those that follow, so a narrow gain says little about them.
    """
    samples = setup.everything
    scorers = [fold.scorer for fold in setup.folds]
    trials = []
    for label, change in changes.items():
        changed = replace(samples, windows=replace(samples.windows, **change))
        folds = [replace(fold, everything=changed) for fold in setup.folds]
        trials.append(Trial(label, folds, partial(fit_dictionary, dictionary=quick)))
    winner, choice = best_trial(decision, trials, scorers, DECISIVE)
    return replace(
        setup, everything=winner.folds[0].everything, choices=revised(setup.choices, choice)
    )
