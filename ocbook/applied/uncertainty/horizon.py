"""How far ahead a model is worth more than no model."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial, wraps

import numpy as np

from ocbook.applied.uncertainty.baselines import channels_of, simple_forecasts
from ocbook.core.analysis import scores
from ocbook.core.analysis.scores import Scores, windows_to_score
from ocbook.core.base import Array, require_count
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.forecaster import DIVERGED, Forecaster
from ocbook.core.models.signature import MOST_FORECAST_VALUES

MARGIN = 0.9  # of a baseline's squared error: a model that only ties with it is of no use
FEWEST_STARTS, MOST_STARTS = 32, 200  # more give a steadier horizon, more slowly


def useful_horizon(model: Forecaster, data: Trajectories, *, steps: int = 2000) -> float:
    """How far ahead the model beats the best simple forecast of ``data``, in its time units.

    The simple forecasts are the last value, the training mean, the other runs' mean at the same
    sample, and that curve shifted to meet the last value. Forecasts begin where the runs do, and
    along them too if they are few. The answer is at most a run's length, or ``steps`` samples.

    >>> waves = oc.Trajectories([np.sin(np.arange(30) + phase) for phase in range(9)], dt=0.5)
    >>> oc.useful_horizon(oc.fit_dynamics(waves, delays=2), waves)
    14.0
    """
    require_count("steps", steps)
    windows = windows_to_score(model, data)
    starts = at_random(windows.firsts, MOST_STARTS)
    starts = np.union1d(starts, at_random(windows.origins, max(FEWEST_STARTS - len(starts), 0)))
    steps = min(steps, windows.remaining[starts].max())
    channels = channels_of(model)
    forecast, truth = map(channels.standardise, forecasts_and_truth(model, windows, starts, steps))
    values = channels.standardise(measured(model, windows))
    curve = _mean_of_other_runs(values, windows.position, windows.ahead(starts, steps))

    def errors(guess: Array) -> Array:
        return np.nansum(np.clip(guess - truth, -DIVERGED, DIVERGED) ** 2, axis=(0, 2))[1:]

    baselines = (errors(guess) for *_, guess in simple_forecasts(truth[:, :1], curve))
    return model.dt * useful_steps(errors(forecast), baselines)


def useful_steps(own: Array, baselines: Iterable[Array]) -> int:
    """The steps over which the model gains most on a baseline, for the baseline that ends it first.

    Each array holds squared errors at 1, 2, … steps ahead. Summing the gains keeps a moment's loss,
    as to the last value after one period, from ending the horizon.
    """
    gains = (np.append(0, MARGIN * other - own).cumsum() for other in baselines)
    return min(int(np.argmax(gain)) for gain in gains)


def _mean_of_other_runs(values: Array, position: Array, rows: Array) -> Array:
    """At these rows, the mean of the other runs' values at the same position, or else zero."""
    parts = np.stack([np.nan_to_num(values), ~np.isnan(values)], axis=1)
    totals = np.zeros((position.max() + 1, *parts.shape[1:]))
    np.add.at(totals, position, parts)
    others = totals[position[rows]] - parts[rows]
    return others[..., 0, :] / np.maximum(others[..., 1, :], 1)


def measured(model: Forecaster, windows: Windows) -> Array:
    """Every sample's states and the model's outputs, side by side. NaN where there is none."""
    missing = np.full((len(windows.x), len(model.output_names)), np.nan)
    return np.hstack([windows.x, windows.y if windows.y.shape == missing.shape else missing])


def forecasts_and_truth(
    model: Forecaster, windows: Windows, starts: Array, steps: int
) -> tuple[Array, Array]:
    """Each is (starts, steps + 1, n + p). The truth is NaN where there is none."""
    n, p = len(model.state_names), len(model.output_names)
    if (values := 6 * len(starts) * (steps + 1) * (n + p)) > MOST_FORECAST_VALUES:
        raise ValueError(
            f"These forecasts would need {values:,} values; the limit is {MOST_FORECAST_VALUES:,}. "
            "Give a smaller steps, or fewer runs."
        )
    rows = windows.ahead(starts, steps)
    forecast = np.concatenate(model.rollout(windows.states(starts), windows.u[rows]), -1)
    truth = measured(model, windows)[rows]
    truth[np.arange(steps + 1) > windows.remaining[starts, None]] = np.nan
    return np.where(np.isfinite(forecast), forecast, np.inf), truth


@wraps(scores.score)
def score(model: Forecaster, data: Trajectories, *, centred: bool = False) -> Scores:
    """The four scores, which can also give their ``useful_horizon``."""
    found = scores.score(model, data, centred=centred)
    object.__setattr__(found, "_horizon", cache(partial(useful_horizon, model, data)))
    return found
