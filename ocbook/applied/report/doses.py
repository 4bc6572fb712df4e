"""Which baseline will do at a dose that was not recorded: leave each dose out in turn."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ocbook.applied.report.comparison import CLEARLY, Comparison, forecast_starts
from ocbook.applied.report.planning import doses_of, settings
from ocbook.applied.uncertainty.baselines import (
    BETWEEN,
    MEAN,
    NEAREST,
    baseline_forecasts,
    readings_of,
)
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories

MOST_LEFT_OUT = 16  # settings of the conditions: more cost time, and change little
AS_READ = "as read"  # with no logarithms, since a good ratio can hide a poor difference


def left_out_errors(comparison: Comparison, data: Trajectories) -> pd.DataFrame:
    """Each recipe's squared error (rows) at each setting that has a lower and a higher dose.

    The settings are the columns, for the states, for the outputs, and for all ``AS_READ``.
    """
    model = comparison.model
    horizon = int(comparison.ahead.max())
    data = data.at_least(model.delays)
    doses = np.transpose([data.conditions[name] for name in doses_of(data)])
    is_inner = ((doses.min(axis=0) < doses) & (doses < doses.max(axis=0))).any(axis=1)
    setting = pd.factorize(pd.Series(settings(data)))[0]
    spread = mean_and_scale(comparison.in_user_units(comparison.values))[1]
    errors = {}
    for left_out in at_random(np.unique(setting[is_inner]), MOST_LEFT_OUT):
        known, test = data[setting != left_out], data[setting == left_out]
        windows = model.windows(test)
        if not len(windows.origins):
            continue
        starts = forecast_starts(windows, horizon)
        lengths = np.minimum(windows.remaining[starts], horizon)
        rows = np.concatenate(
            [start + 1 + np.arange(n) for start, n in zip(starts, lengths, strict=True)]
        )
        forecasts = baseline_forecasts(model, known, test, windows, starts, horizon)
        own = np.array([*forecasts.values()])
        truth = readings_of(windows)[rows]
        misses = (own - truth) / comparison.scale
        parts = {group: misses[..., columns] for group, columns in comparison.groups.items()}
        parts[AS_READ] = (comparison.in_user_units(own) - comparison.in_user_units(truth)) / spread
        for part, values in parts.items():
            errors[part, left_out] = pd.Series(np.nansum(values**2, axis=(1, 2)), forecasts)
    return pd.DataFrame(errors)


def left_out_scores(errors: pd.DataFrame) -> pd.DataFrame:
    """The r² of each baseline's best recipe that is never clearly worse than interpolating."""
    # Copying a similar curve is right only while no new dose does something that it did not.
    errors = errors.drop(NEAREST, level=0, errors="ignore")
    safe = errors[(CLEARLY**2 * errors <= errors.loc[BETWEEN].iloc[0]).all(axis=1)]
    totals = safe.T.groupby(level=0, sort=False).sum().T
    scores = 1 - totals / errors.loc[MEAN].iloc[0].groupby(level=0, sort=False).sum()
    scores = scores[list(totals)].drop(columns=AS_READ)
    return scores.loc[scores.min(axis=1).groupby(level=0, sort=False).idxmax()]
