"""Whether a report fits the readings as they are, or their logarithms."""

from __future__ import annotations

import warnings

import numpy as np

from ocbook.applied.report.comparison import CLEARLY, forecast_rows, forecast_starts, squares
from ocbook.applied.report.fits import Options, linear
from ocbook.applied.report.planning import LONGEST
from ocbook.applied.uncertainty.baselines import channels_of, readings_of
from ocbook.applied.uncertainty.units import logged
from ocbook.core.analysis.scores import windows_to_score
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.logarithms import is_positive_but_for_noise
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.choices import Choice
from ocbook.core.models.koopman import Model

SPAN = 3  # from low to high readings, below which a logarithm changes little


def chosen_scale(
    train: Trajectories, validation: Trajectories, test: Trajectories, options: Options
) -> tuple[Options, tuple[Choice, ...]]:
    """The options, with ``log`` if logarithms help a linear model, and the record of that."""
    if train.input_names or not (names := _spanning(train, validation, test)):
        return options, ()
    with_logs = options | {"log": names}
    models = linear(train, options), linear(train, with_logs)
    plain, logarithmic = (_error_on_both_scales(model, models[1], validation) for model in models)
    reason = f"A linear model's validation error: plain {plain:.3g}; logarithmic {logarithmic:.3g}"
    if logarithmic < CLEARLY * plain:
        return with_logs, (Choice("scale", "logarithmic", reason),)
    return options, (Choice("scale", "plain", reason),)


def _error_on_both_scales(model: Model, logarithmic: Model, runs: Trajectories) -> float:
    """The geometric mean of its errors in the readings and in logarithms, to favour neither."""
    windows = windows_to_score(model, runs)
    names = channels_of(model).names
    rows, forecast = forecast_rows(model, windows, forecast_starts(windows, LONGEST), LONGEST)
    forecast = model.preprocessing.unlogged(forecast, names)
    truth = model.preprocessing.unlogged(readings_of(windows), names)
    floored = np.maximum(forecast, np.nanmin(truth, axis=0))
    scales = (forecast, truth), [logged(logarithmic, each, names) for each in (floored, truth)]
    errors = [np.nanmean(squares(own, true[rows], mean_and_scale(true)[1])) for own, true in scales]
    return float(np.sqrt(np.prod(errors)))


def _spanning(train: Trajectories, *others: Trajectories) -> list[str]:
    """The channels that are positive but for noise, and far larger at some times than at others."""
    own, *rest = (
        np.hstack([np.concatenate(part.states), np.concatenate(part.outputs)])
        for part in (train, *others)
    )
    with warnings.catch_warnings(action="ignore"):  # the fit names a channel with no reading
        least, low, high = np.nanquantile(own, [0, 0.05, 0.95], axis=0)
    # A logarithm fitted to positive readings alone could not take a later one of zero.
    defined = (least <= 0) | ~(np.vstack(rest) <= 0).any(axis=0)
    chosen = defined & is_positive_but_for_noise(least, high) & (high > SPAN * low)
    names = np.array([*train.state_names, *train.output_names])
    return list(dict.fromkeys(names[chosen].tolist()))
