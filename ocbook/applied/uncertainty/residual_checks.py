"""Whether what a model leaves unexplained is white, and unrelated to the inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy

from ocbook.core.analysis.scores import forecasts, windows_to_score
from ocbook.core.base import Array, Result, require_count
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows, chunks
from ocbook.core.linalg import unexplained
from ocbook.core.models.forecaster import Forecaster

if TYPE_CHECKING:
    import pandas as pd

FALSE_ALARMS = 0.01  # the share of right models that fail the check, over all their channels
MOST_ROWS = 2048  # tested in a channel: more would fail a model for a share that harms nobody
EXACT = 1e-7  # in deviations: smaller residuals are rounding


@dataclass(frozen=True, eq=False, repr=False)
class ResidualCheck(Result):
    """What is left in a model's residuals. It shows as a table, with a row per channel.

    The table gives the share of the residuals' variance that their own past predicts, the share
    of the rest that past inputs predict, and for each the most that chance would give.

    Attributes:
        lags: In units of time, (lags,).
        autocorrelation: Of each channel's residual with its earlier values, (channels, lags).
        input_correlation: Of that residual with each earlier input, (channels, inputs, lags).
        chance: The size that 99 % of such correlations stay below in white noise, (channels,).
        input_names, time_unit: The model's.
    """

    lags: Array
    autocorrelation: Array
    input_correlation: Array
    chance: Array
    table: pd.DataFrame
    input_names: tuple[str, ...]
    time_unit: str

    @property
    def holds(self) -> bool:
        """Whether every channel's residuals are white and unrelated to the inputs."""
        return bool(self.table[["white", "unrelated to inputs"]].all(axis=None))

    def to_frame(self) -> pd.DataFrame:
        """Both tests for each channel."""
        return self.table.copy()


def check_residuals(model: Forecaster, runs: Trajectories, *, lags: int = 20) -> ResidualCheck:
    """Test whether the residuals can be predicted, from their own past or from past inputs.

    A right model's one-step errors are white if noise disturbs the plant, and its errors over
    whole runs are white if noise is in the sensor. Each channel is tested on the whiter of the two.
    Both tests are F-tests of a regression, and a right model fails about once in a hundred.

    Residuals that follow the inputs show missing dynamics or a nonlinearity. Those that follow
    only their own past may be no more than correlated noise.

    Args:
        model: A Koopman or state-space model.
        runs: Runs that the fit has not seen make the stricter test.
        lags: How many samples to look back. Short records get fewer.

    >>> from scipy.signal import lfilter
    >>> u, noise = np.random.default_rng(0).normal(size=(2, 300))
    >>> y = lfilter([0, 1], [1, -1.5, 0.7], u + 0.1 * noise)  # two states
    >>> record = oc.Trajectories(None, y, inputs=u)
    >>> fits = [oc.fit_direct(record, delays=delays, automatic=False) for delays in (1, 2)]
    >>> [oc.check_residuals(model, record).holds for model in fits]
    [False, True]
    """
    import pandas as pd

    windows = windows_to_score(model, runs)
    require_count("lags", lags)
    per_regressor = len(windows.origins) // (5 * (1 + len(model.input_names)))
    lags = max(min(lags, per_regressor, windows.remaining[windows.firsts].max() // 2), 1)
    residuals = {
        "one step": _residuals(model, windows, windows.origins, 1),
        "whole run": _residuals(model, windows, windows.firsts, None),
    }
    names = (*model.state_names, *model.output_names)
    read = np.sum(~np.isnan(residuals["one step"]), axis=0)
    channels = {name: j for j, name in enumerate(names) if read[j]}
    level = FALSE_ALARMS / (len(channels) * (2 if model.input_names else 1))
    u = model.input_channels.standardise(windows.u)

    def whiter(j: int) -> tuple[dict[str, object], Array, Array, float]:
        tested = {
            kind: _tested(errors[:, j], u, windows.position, lags, level)
            for kind, errors in residuals.items()
        }
        kind = min(tested, key=lambda kind: tested[kind][0]["from own past"])
        return {"errors of": kind, **tested[kind][0]}, *tested[kind][1:]

    rows, own, driven, chance = zip(*map(whiter, channels.values()), strict=True)
    return ResidualCheck(
        model.dt * np.arange(1, lags + 1),
        np.array(own),
        np.array(driven),
        np.array(chance),
        pd.DataFrame(rows, pd.Index(channels, name="channel")),
        model.input_names,
        model.time_unit,
    )


def _residuals(model: Forecaster, windows: Windows, starts: Array, horizon: int | None) -> Array:
    """Readings less their forecasts, in deviations, (samples, n + p). NaN where there are none."""
    channels = model.state_channels.joined(model.output_channels)
    readings = np.full((len(windows.x), len(channels)), np.nan)
    known = np.hstack([windows.measured, windows.y])[:, : len(channels)]
    readings[:, : known.shape[1]] = known
    found = np.full(readings.shape, np.nan)
    for some in chunks(starts, 512):
        for rows, x, y in forecasts(model, windows, some, horizon):
            forecast = np.nan_to_num(np.dstack([x, y]), nan=np.inf).clip(-1e100, 1e100)
            found[rows] = (readings[rows] - forecast) / channels.scale
    return found


def _tested(
    errors: Array, u: Array, position: Array, lags: int, level: float
) -> tuple[dict[str, float], Array, Array, float]:
    """One channel's row of the table, its two kinds of correlation, and their size by chance."""
    rows = at_random(np.flatnonzero(~np.isnan(errors)), MOST_ROWS)
    errors = np.nan_to_num(errors - errors[rows].mean())
    if errors[rows].std() < EXACT:
        errors = 0 * errors
    back = np.arange(1, lags + 1)
    in_run = position[rows, None] >= back
    earlier = (rows[:, None] - back).clip(0)
    now = errors[rows]
    own = errors[earlier] * in_run
    inputs = (u[earlier] * in_run[..., None]).swapaxes(1, 2).reshape(len(rows), -1)
    known = np.column_stack([own, np.ones(len(rows))])
    own_share, own_limit = _share(now, own, known[:, -1:], level)
    input_share, input_limit = _share(now, inputs, known, level)
    row = {
        "white": own_share <= own_limit,
        "from own past": own_share,
        "own past, by chance": own_limit,
        "unrelated to inputs": input_share <= input_limit,
        "from inputs": input_share,
        "inputs, by chance": input_limit,
    }
    driven = _correlation(now, inputs).reshape(-1, lags)
    return row, _correlation(now, own), driven, 2.58 / np.sqrt(len(rows))


def _share(target: Array, new: Array, known: Array, level: float) -> tuple[float, float]:
    """The share of what ``known`` leaves that ``new`` explains, and its limit for white noise."""
    before = np.sum(unexplained(target, known) ** 2)
    after = np.sum(unexplained(target, np.hstack([known, new])) ** 2)
    spare = len(target) - known.shape[1] - new.shape[1]
    if not new.size or spare < 1 or before <= EXACT**2 * np.sum(target**2):
        return 0.0, 1.0
    return 1 - after / before, scipy.special.betaincinv(new.shape[1] / 2, spare / 2, 1 - level)


def _correlation(target: Array, others: Array) -> Array:
    others = others - others.mean(axis=0)
    return target @ others / (np.linalg.norm(target) * np.linalg.norm(others, axis=0) + 1e-300)
