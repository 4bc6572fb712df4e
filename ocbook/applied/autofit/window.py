"""Choose the delay window with linear models, and notice one that is too short."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ocbook.applied.autofit.comparison import GOOD_ENOUGH, Errors
from ocbook.applied.autofit.cross_validation import Trial, best_trial
from ocbook.applied.autofit.gaps import completed, measured_stretches
from ocbook.applied.autofit.inputs import with_feedthrough
from ocbook.applied.autofit.linear_checks import linear_fit, with_reach
from ocbook.applied.autofit.scorer import Scorer
from ocbook.applied.autofit.screening import screened
from ocbook.applied.autofit.setup import Setup
from ocbook.core.base import require_count
from ocbook.core.data.matching import matched, require_trajectories
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.fitting.samples import TYPICAL
from ocbook.core.models.choices import Choice, Choices
from ocbook.core.models.forecaster import Forecaster

Fitted = TypeVar("Fitted", bound=Forecaster)
LADDER = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96)
WIDEST = 200  # entries of a chosen window
PAIRS_PER_ENTRY = 5
FAR_BETTER = 0.25  # the share of a model's error at which a longer window is worth a warning


def windowed(
    train: Trajectories,
    validation: Trajectories | None,
    delays: Any,
    stride: int,
    log: Any = False,
    start: int | None = None,
    **options: Any,
) -> Setup:
    """The setup for this window, or for the best one. The options are the fields of ``Setup``."""
    require_trajectories("train", train)
    require_count("stride", stride)
    if delays is None:
        delays = "auto" if train.outputs_only else 1
    choices: tuple[Choice, ...] = ()
    automatic = options.get("automatic", True)
    if automatic:
        if validation is not None:
            validation = matched(validation, train, "validation", "train")
        train, validation, choices = screened(train, validation)
    preprocessing = Preprocessing.of(train, log, start)
    choices += tuple(_treatments(preprocessing))
    if automatic:
        train, validation, filling, options["imputation_errors"] = completed(
            train, validation, preprocessing
        )
        choices += filling
    elif not train.is_complete:
        train = train.complete(stride + (delays if isinstance(delays, int) else 1))
    options["free_window"] = isinstance(delays, str) and delays == "auto"
    if options["free_window"]:
        measured = measured_stretches(train)
        ladder = _ladder(measured, validation, stride, start)
        delays = stride
        choice = Choice("window", f"delays={stride}", "No longer one would fit")
        if len(ladder) > 1:
            found, choice, _ = _best_window(measured, validation, ladder, stride, preprocessing)
            delays = found.folds[0].everything.windows.delays
        choices += (choice,)
        train, validation = long_enough(delays, train, validation)
    setup = _setup(train, validation, delays, stride, preprocessing)
    if start is not None and start < delays - 1:
        raise ValueError(
            f"start={start} leaves {start + 1} samples for a window of {delays}. Use a later "
            "start, or a shorter window and stride."
        )
    return replace(setup, choices=choices, **options)


def _treatments(preprocessing: Preprocessing) -> Iterator[Choice]:
    for name, knee in preprocessing.logs.items():
        if knee:
            outcome = f"logarithmic above {knee:.3g}, linear below"
            yield Choice(f"scale of {name}", outcome, "Some readings are zero or negative")
    for each in preprocessing.conditions:
        if each.knee is not None:
            outcome = "logarithmic"
            if each.knee:
                outcome += f" above {each.knee:.3g}, linear below"
            yield Choice(f"scale of {each.name}", outcome, "Its values span a wide range")


def report_short_window(
    setup: Setup, train: Trajectories, model: Fitted, always: bool = False
) -> Fitted:
    """Warn if a linear model with a longer window forecasts far better.

    Without inputs, a window can also make up for a poor dictionary. So it is then tried only
    ``always``, which is for a dictionary that the fit itself chose.
    """
    if setup.free_window or not (setup.automatic and (always or model.input_names)):
        return model
    train = _sample(train)
    validation = None if setup.held_out else setup.validation and _sample(setup.validation)
    longer = [
        delays
        for delays in _ladder(train, validation, 1, model.preprocessing.start or None)
        if delays > model.delays
    ]
    if not longer or not GOOD_ENOUGH / 10 < setup.training_scorer(model) < np.inf:
        return model
    found, _, scorers = _best_window(train, validation, longer, 1, model.preprocessing)
    scorers = [replace(scorer, with_next_step=False) for scorer in scorers]
    ours = Errors.joined([scorer.compared(model) for scorer in scorers])
    theirs = found.errors(scorers)
    if float(theirs) > FAR_BETTER * float(ours) or not theirs.beats(ours):
        return model
    reason = (
        f"a linear model with {found.name} has an error of {float(theirs):.3g}, where this one "
        f"has {float(ours):.3g}"
    )
    warnings.warn(
        f"A window of {model.delays} sample(s) looks too short for this system: {reason}. Dead "
        'time or a state that is not measured would do that. Fit with delays="auto".',
        stacklevel=3,
    )
    return replace(model, choices=Choices((*model.choices, Choice("window", "too short", reason))))


def _sample(runs: Trajectories) -> Trajectories:
    """The first few thousand samples, which are enough to show a large gain."""
    before = np.cumsum(runs.lengths) - runs.lengths
    return runs[before < TYPICAL].between(0, TYPICAL)


def _setup(
    train: Trajectories,
    validation: Trajectories | None,
    delays: int,
    stride: int,
    preprocessing: Preprocessing,
) -> Setup:
    setup = Setup.of(train, validation, delays, stride, preprocessing)
    past = delays - 1 if train.input_names else 0
    windows = replace(setup.everything.windows, past=past)
    return replace(setup, everything=replace(setup.everything, windows=windows))


def _ladder(
    train: Trajectories, validation: Trajectories | None, stride: int, start: int | None
) -> list[int]:
    """Windows that leave most of a typical run to forecast, and that the samples can support."""
    typical = typical_length(train, validation)
    pairs = np.maximum(np.array(train.lengths) - 1 - (start or 0), 0).sum()
    entries = min(WIDEST, pairs // PAIRS_PER_ENTRY)
    longest = typical // 3 if start is None else start + 1
    most = min(longest, entries // (len(train.state_names) + len(train.input_names)))
    return [stride, *(delays for delays in LADDER if stride < delays <= most)]


def typical_length(train: Trajectories, validation: Trajectories | None) -> float:
    """The length of the run that a typical sample is in, in whichever set has the shorter."""
    parts = (runs.lengths for runs in (train, validation) if runs is not None)
    return min(np.median(np.repeat(lengths, lengths)) for lengths in parts)


def long_enough(
    delays: int, train: Trajectories, validation: Trajectories | None
) -> tuple[Trajectories, Trajectories | None]:
    """Both sets without the runs that are shorter than this window."""
    return train.at_least(delays), validation and validation.at_least(delays)


def scorer_of_models(
    train: Trajectories, validation: Trajectories, delays: int, preprocessing: Preprocessing
) -> Scorer:
    """The scorer of finished models whose windows hold up to ``delays`` samples."""
    train, filled, _, _ = completed(train, validation, preprocessing)
    ladder = _ladder(train, filled, 1, preprocessing.start or None)
    setup = _reaching(train, None, [each for each in ladder if each <= delays], 1, preprocessing)
    windows = Windows.of((filled or validation).at_least(delays), delays, 1, preprocessing)
    slowest = setup.everything.windows.time_scales.max()
    return Scorer.of(windows, "validation", slowest).within(setup.reach)


def _reaching(
    train: Trajectories,
    validation: Trajectories | None,
    ladder: list[int],
    stride: int,
    preprocessing: Preprocessing,
) -> Setup:
    """The setup for the longest of these windows, knowing how far ahead it can be judged."""
    train, validation = long_enough(ladder[-1], train, validation)
    setup = _setup(train, validation, ladder[-1], stride, preprocessing)
    # Feedthrough left in the errors would pass for feedback. A short window tells them apart best.
    few = ladder[1] if len(ladder) > 1 else ladder[0]
    short = _setup(setup.train, None, few, stride, preprocessing).everything
    if np.any(with_feedthrough(short)[0].windows.D):
        setup = replace(setup, everything=with_feedthrough(setup.everything)[0])
    return with_reach(setup)


def _best_window(
    train: Trajectories,
    validation: Trajectories | None,
    ladder: list[int],
    stride: int,
    preprocessing: Preprocessing,
) -> tuple[Trial, Choice, list[Scorer]]:
    """The best linear model of these windows, all forecasting the samples after the longest."""
    longest = _reaching(train, validation, ladder, stride, preprocessing)
    # Far ahead, every window forecasts a disturbed system by its mean. The next step tells more.
    scorers = [replace(fold.scorer, with_next_step=True) for fold in longest.folds]

    def trial(delays: int) -> Trial:
        samples = longest.everything
        past = delays - 1 if train.input_names else 0
        windows = replace(samples.windows, delays=delays, past=past, D=None)
        samples, _ = with_feedthrough(replace(samples, windows=windows))
        folds = [replace(fold, everything=samples, stable=False) for fold in longest.folds]
        return Trial(f"delays={delays}", folds, linear_fit)

    winner, choice = best_trial("window", map(trial, ladder), scorers)
    return winner, choice, scorers
