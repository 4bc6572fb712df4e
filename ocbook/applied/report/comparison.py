"""A model's forecasts of the test runs, beside those of the baselines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ocbook.applied.report.planning import ENOUGH_RUNS
from ocbook.applied.report.wording import r2_text
from ocbook.applied.uncertainty.baselines import MEAN, baseline_forecasts, channels_of, readings_of
from ocbook.applied.uncertainty.curves import clock
from ocbook.core.analysis.scores import forecasts, windows_to_score
from ocbook.core.base import Array, Result
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.forecaster import DIVERGED, Forecaster

MODEL = "the model"
DMD = "linear DMD"
ARX = "linear ARX"
CLEARLY = 0.95  # a root-mean-square error below this share of another is clearly less
ROUNDING = 1e-14  # squared errors below this, in training variances, are all equally good
MOST_FORECASTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Every method's forecasts of the same samples, one row each, with states before outputs.

    Attributes:
        linear: The label of the linear baseline. The others are called simple.
        values: All the test runs end to end, as logarithms where the model takes those.
        starts: The row of ``values`` that each forecast begins from.
        rows, predicted: The rows that were forecast, and what each method made of them.
        stretch, ahead: Which forecast a row belongs to, and how many steps into it.
        trial: Which independent piece of evidence it belongs to.
        recipes: How to make each simple baseline's forecast by hand.
    """

    model: Forecaster
    linear: str
    test: Trajectories
    values: Array
    starts: Array
    rows: Array
    predicted: dict[str, Array]
    stretch: Array
    ahead: Array
    trial: Array
    recipes: dict[str, str]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The channels."""
        return channels_of(self.model).names

    @property
    def scale(self) -> Array:
        """Their deviations in training."""
        return channels_of(self.model).scale

    @property
    def trials(self) -> int:
        """How many independent forecasts there are."""
        return int(self.trial.max()) + 1

    @property
    def simple(self) -> list[str]:
        """The baselines that need no model."""
        return [method for method in self.predicted if method not in (MODEL, self.linear)]

    @cached_property
    def groups(self) -> dict[str, Array]:
        """The columns of the states and of the outputs: each once, if it has anything to score."""
        telling = np.nansum(self.squares(MEAN), axis=0) > 1e-20
        telling &= ~pd.Index(self.names).duplicated("last" if self.model.outputs_only else "first")
        is_state = np.arange(len(self.names)) < len(self.model.state_names)
        masks = {"states": telling & is_state, "outputs": telling & ~is_state}
        return {group: np.flatnonzero(mask) for group, mask in masks.items() if mask.any()}

    def squares(self, method: str) -> Array:
        """Squared errors in training variances, NaN where there was no reading."""
        return squares(self.predicted[method], self.values[self.rows], self.scale)

    def in_user_units(self, values: Array) -> Array:
        """Such rows with any logarithm undone."""
        return self.model.preprocessing.unlogged(values, self.names)

    def place(self, stretch: int) -> tuple[int, int]:
        """The run and the sample that a forecast begins from."""
        edges = np.cumsum([0, *self.test.lengths])
        run = int(np.searchsorted(edges, self.starts[stretch], "right")) - 1
        return run, int(self.starts[stretch] - edges[run])

    def to_frame(self) -> pd.DataFrame:
        """Each method's n-step r² for the states and for the outputs."""
        return self._r2(self.groups)

    def by_channel(self) -> pd.DataFrame:
        """Each channel's n-step r², with a column per method."""
        return self._r2({self.names[j]: [j] for js in self.groups.values() for j in js}).T

    def centred_r2(self, method: str) -> float:
        """The lesser of its r² for the states and for the outputs, about the test's own mean."""
        truth = np.ma.masked_invalid(self.values[self.rows] / self.scale)
        spread = (truth.anom(axis=0) ** 2).sum(axis=0).filled(0)
        errors = np.nansum(self.squares(method), axis=0)
        return min(
            1 - errors[js].sum() / (spread[js].sum() + ROUNDING) for js in self.groups.values()
        )

    def _shown(self) -> pd.DataFrame:
        return self.to_frame().map(r2_text).rename(columns="r² of the {}".format)

    def _r2(self, parts: dict[str, Array] | dict[str, list[int]]) -> pd.DataFrame:
        sums = {method: np.nansum(self.squares(method), axis=0) for method in self.predicted}
        methods = [method for method in sums if method != MEAN]
        columns = {
            part: [1 - sums[method][js].sum() / sums[MEAN][js].sum() for method in methods]
            for part, js in parts.items()
        }
        return pd.DataFrame(columns, methods)


def compare(
    model: Forecaster,
    linear: tuple[str, Forecaster],
    train: Trajectories,
    test: Trajectories,
    horizon: int,
    sets: dict[str, object],
) -> Comparison:
    """Forecast ``test`` by every method, from the same starts. Replicates share a key in ``sets``.

    A baseline with a setting gets the one that does best here, which only counts against the model.
    """
    widest = max(model, linear[1], key=lambda each: each.delays)
    test = model.matched(test).at_least(min(widest.delays, max(test.lengths)))
    windows = windows_to_score(widest, test)
    starts = forecast_starts(windows, horizon)
    rows, own = forecast_rows(model, windows, starts, horizon)
    values = readings_of(windows)
    scale = channels_of(model).scale
    baselines = baseline_forecasts(model, train, test, windows, starts, horizon)
    errors = {key: np.nansum(squares(each, values[rows], scale)) for key, each in baselines.items()}
    recipes = dict(pd.Series(errors).groupby(level=0, sort=False).idxmin().tolist())
    predicted = {MODEL: own} | {method: baselines[method, recipes[method]] for method in recipes}
    label, linear_model = linear
    predicted[label] = forecast_rows(linear_model, windows, starts, horizon)[1]

    keys, distinct = pd.factorize(pd.Series([sets[name] for name in test.run_names]))
    trial = np.repeat(keys, test.lengths)[starts]
    if len(distinct) < ENOUGH_RUNS:
        trial += len(distinct) * (clock(train, test)[1][starts] // horizon)
    stretch = np.searchsorted(starts, rows) - 1
    trial = pd.factorize(trial)[0][stretch]
    ahead = rows - starts[stretch]
    return Comparison(
        model, label, test, values, starts, rows, predicted, stretch, ahead, trial, recipes
    )


def squares(predicted: Array, truth: Array, scale: Array) -> Array:
    """Squared errors in units of ``scale``, capped for a forecast that diverged."""
    with np.errstate(over="ignore"):
        errors = (np.nan_to_num(predicted, nan=np.inf) - truth) / scale
    return np.clip(errors, -DIVERGED, DIVERGED) ** 2


def forecast_starts(windows: Windows, horizon: int) -> Array:
    """Each run's first window, and then the first after each forecast ends."""
    origins = windows.origins
    starts = []
    next_one = 0
    while next_one < len(origins):
        starts.append(row := origins[next_one])
        next_one = int(np.searchsorted(origins, row + min(horizon, windows.remaining[row])))
    return np.sort(at_random(np.array(starts), MOST_FORECASTS))


def forecast_rows(
    model: Forecaster, windows: Windows, starts: Array, horizon: int
) -> tuple[Array, Array]:
    """The rows that are forecast, in order, and the model's states and outputs for them."""
    parts = list(forecasts(model, model.view(windows), starts, horizon))
    rows = np.concatenate([rows.ravel() for rows, _, _ in parts])
    values = np.vstack([np.concatenate(np.dstack([x, y])) for _, x, y in parts])
    return np.sort(rows), values[np.argsort(rows)]
