"""The report's calls of the automatic fits, and the fit of their result to all the data."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ocbook.applied.autofit.constraints import resting
from ocbook.applied.autofit.direct import fit_direct
from ocbook.applied.autofit.refitting import moved
from ocbook.applied.autofit.state_space import fit_state_space
from ocbook.applied.report.comparison import ROUNDING
from ocbook.applied.report.planning import ENOUGH_RUNS
from ocbook.core.analysis.scores import forecast_error
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Compressed, Polynomial
from ocbook.core.dictionaries.polynomial import Monomials
from ocbook.core.dictionaries.radial import Kernels
from ocbook.core.fitting.least_squares import lifted, solve
from ocbook.core.fitting.samples import Samples
from ocbook.core.models.choices import Choice, Choices, revised
from ocbook.core.models.forecaster import Forecaster
from ocbook.core.models.koopman import Model

SMALL_ERROR = 2e-3  # in training variances: below it, a window is more burden than gain
Options = dict[str, Any]  # of fit_direct, less those left at their defaults


def linear(train: Trajectories, options: Options, delays: int | Literal["auto"] = 1) -> Model:
    """A linear model, whose warnings nobody needs."""
    with warnings.catch_warnings(action="ignore"):
        return fit_direct(train, Polynomial(1), delays=delays, **options)


def linear_with_window(
    train: Trajectories, validation: Trajectories, test: Trajectories, options: Options
) -> Model:
    """The linear model with the best window, or with none if the samples support none."""
    if sum(train.lengths) < 10 * len(train.state_names):  # too wide for any window
        return linear(train, options)
    model = linear(train, options | {"validation": validation}, "auto")
    whole = (Windows.of(runs, preprocessing=model.preprocessing) for runs in (validation, test))
    if all(len(model.view(windows).firsts) for windows in whole):
        return model
    return linear(train, options)


def automatic(
    train: Trajectories, validation: Trajectories, options: Options, windowed: Model
) -> tuple[Forecaster, list[warnings.WarningMessage]]:
    """The default fit that suits these runs, and its warnings.

    It gets a window if the ``windowed`` linear model forecasts better than it does without one.
    """
    is_record = train.input_names and (train.outputs_only or len(train) < ENOUGH_RUNS)
    is_preprocessed = train.conditions or "start" in options  # which fit_state_space cannot take
    fit: Any = fit_state_space if is_record and not is_preprocessed else fit_direct
    with warnings.catch_warnings(record=True, action="always") as caught:
        # A window costs the user nothing where forecasts start late, or need one anyway.
        if windowed.delays == 1 or not (train.outputs_only or "start" in options):
            model = fit(train, validation=validation, delays=1, **options)
            runs = validation.at_least(windowed.delays)
            error = forecast_error(model, runs.between(windowed.delays - 1))
            if windowed.delays == 1 or error < max(forecast_error(windowed, runs), SMALL_ERROR):
                return model, caught
            caught.clear()
        return fit(train, validation=validation, delays="auto", **options), caught


def refitted(
    scored: Forecaster, train: Trajectories, data: Trajectories, options: Options
) -> Forecaster:
    """A model of ``train`` fitted again to all of ``data``, unless that goes wrong."""
    runs = data.at_least(max(scored.delays, 2))
    allowed = 2  # times its old error: one fitted to single steps may forecast a little worse
    again: Forecaster | None
    with warnings.catch_warnings(action="ignore"):  # they have been given once
        if not isinstance(scored, Model):
            delays: Any = "auto" if scored.delays > 1 or data.outputs_only else 1
            again = fit_state_space(runs, delays=delays, **options)
        elif dictionary := _quick_dictionary(scored):
            again = fit_direct(runs, dictionary, delays=scored.delays, **options)
        else:
            again = solved_again(scored, train, runs, options.get("rest"))
            allowed = 1  # a mere correction must do no harm
    model = scored
    outcome = "left as scored"
    reason = "There are too few complete samples to solve it again, or it would grow faster"
    if again is not None:
        before, after = (
            forecast_error(each, runs.at_least(each.delays)) for each in (scored, again)
        )
        reason = f"Error on all the data: as scored {before:.3g}; fitted again {after:.3g}"
        if after <= allowed * before + ROUNDING:
            model = again
            outcome = "fitted again"
    last = Choice("all the data", outcome, reason)
    return replace(model, choices=Choices((*revised(scored.choices, *model.choices), last)))


def _quick_dictionary(model: Model) -> Polynomial | Compressed | None:
    """The request for observables like this model's, unless those take long to learn."""
    match [phi for phi in model.features if len(phi)]:
        case []:
            return Polynomial(1)
        case [Monomials() as phi]:
            return Polynomial(int(phi.exponents.sum(axis=1).max()))
        case [Kernels() as phi]:
            return Compressed(len(phi))
    return None


def solved_again(
    model: Model, train: Trajectories, data: Trajectories, rest: Mapping[str, float] | None
) -> Model | None:
    """The same observables, with the matrices ``moved`` from ``train`` to all the data."""
    channels = model.state_channels, model.output_channels, model.input_channels
    solutions = []
    for runs in (train, data):
        windows = model.windows(runs.at_least(model.delays))
        if len(windows.pairs) < 2 * model.size:
            return None
        samples = Samples(windows, *channels, model.dt, model.time_unit)
        found = solve(samples, model.features, lifted(samples, model.features, windows.rows))
        solutions.append(samples.model(resting(samples, found, rest) if rest else found))
    again = moved(model, *solutions)
    before, after = (np.abs(each.eigenvalues).max() for each in (model, again))
    return again if after <= before + 1e-9 else None
