"""Fit a model automatically, and compare it with baselines on test runs."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from ocbook.applied.autofit.screening import screened
from ocbook.applied.report import planning
from ocbook.core.base import Result, require_count
from ocbook.core.data.matching import matched, require_trajectories
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.choices import Choices
from ocbook.core.models.forecaster import Forecaster

if TYPE_CHECKING:
    import pandas as pd

    from ocbook.applied.report.comparison import Comparison

LEAST_PAIRS = 12
MOST_CHANNELS = 5000
MOST_VALUES = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """A chosen model and how it fares on test runs. It shows as a table of n-step r².

    Attributes:
        model: Fitted to ``train`` and chosen on ``validation``. With a separate test recording,
            it is then fitted again to both.
        data: All the runs, less any faulty readings and conditions that were set aside.
        verdict: A headline and a few paragraphs, in plain words. The last says what to do next.
        useful_horizon: How far ahead the model beats the simple baselines, in the data's time
            units. It is 0 unless the verdict is to use the model.
        notes: What else a reader must know, such as channels that could not be scored.
        candidates: What the fit tried and chose, with the validation errors: its ``choices``.
        horizon: The most steps that any scored forecast ran.
        comparison: The forecasts of the model and the baselines.
        left_out: The r² of the baselines that stay near interpolation when each dose is left out
            in turn. ``None`` if no verdict rests on that.

    >>> found = oc.assess(oc.systems.FiniteClosure().simulate(40), progress=False)
    >>> found.model.size, found.horizon
    (10, 20)
    """

    model: Forecaster
    data: Trajectories
    train: Trajectories
    validation: Trajectories
    test: Trajectories
    verdict: tuple[str, ...]
    useful_horizon: float
    left_out: pd.DataFrame | None
    notes: tuple[str, ...]
    candidates: pd.DataFrame
    horizon: int
    comparison: Comparison
    _refit: Callable[[], Forecaster] | None

    def to_frame(self) -> pd.DataFrame:
        """The n-step r² of the model and of each baseline."""
        return self.comparison.to_frame()

    def _shown(self) -> pd.DataFrame:
        return self.comparison._shown()

    def refitted(self) -> Forecaster:
        """The model fitted again to all of ``data``: the one that the command saves.

        A network is kept, and only the matrices are solved again. If the result is worse than
        ``model``, that is returned instead. The last of the result's ``choices`` says which.

        >>> found = oc.assess(oc.systems.FiniteClosure().simulate(40), progress=False)
        >>> found.refitted().choices.to_frame()["outcome"].iloc[-1]
        'fitted again'
        """
        return self._refit() if self._refit else self.model


def assess(
    data: Trajectories,
    *,
    test: Trajectories | None = None,
    horizon: int | None = None,
    start: int | None = None,
    rest: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Assessment:
    """What ``ocbook report`` does: split the runs, fit a model and compare it with baselines.

    Half the runs train the default ``fit_direct``, or ``fit_state_space`` for a driven record, and
    a quarter guide its choices. On the last quarter, the model forecasts the same samples as the
    baselines, such as the last value, the mean curve and the nearest runs. Replicates stay
    together.

    Args:
        data: All the runs. One or two runs are cut in time.
        test: Another recording to judge on. The model is then fitted to all of ``data``.
        horizon: Steps to forecast before starting afresh from the data. By default it covers
            three of the slowest time constant, and whole runs of up to 500 steps if there are many.
        start: The sample of each run that forecasts begin from. By default, once the runs differ.
        rest: A known resting point, as in ``fit_direct``.
        seed: Fixes the split and the fits.
        progress: Print a line to standard error as the fit starts.

    >>> oc.assess(oc.systems.FiniteClosure().simulate(40), progress=False).verdict[0]
    'Use this model: it beats every baseline.'
    """
    # These import pandas, which is slow.
    from ocbook.applied.report import fits
    from ocbook.applied.report.comparison import ARX, DMD, compare
    from ocbook.applied.report.notes import caveats
    from ocbook.applied.report.scales import chosen_scale
    from ocbook.applied.report.verdict import verdict

    require_assessable(data)
    require_count("seed", seed, least=0)
    require_count("horizon", 1 if horizon is None else horizon)
    second = test and matched(test, data, "test", "data").at_least(2)
    with warnings.catch_warnings(record=True, action="always") as faults:
        given, second, screening = screened(data, second)  # no method is scored on a wild reading
    data, (train, validation, test) = planning.divided(given, second, seed)
    start = planning.first_start(train, validation, test, start)
    asked = {"start": start, "rest": rest, "seed": seed}
    options = {"progress": False} | {name: value for name, value in asked.items() if value}
    options, scale = chosen_scale(train, validation, test, options)
    if progress:
        print("Trying the candidates of the automatic fit", file=sys.stderr, flush=True)
    windowed = fits.linear_with_window(train, validation, test, options)
    model, caught = fits.automatic(train, validation, options, windowed)
    model = replace(model, choices=Choices((*screening, *scale, *model.choices)))
    is_arx = data.input_names or data.outputs_only
    linear: Forecaster = windowed
    if not is_arx and windowed.delays > 1:
        linear = fits.linear(train, options)
    refit = partial(fits.refitted, train=train, data=data, options=options)
    known = train
    if second:  # It is new to all of the data, so it can judge the model that is saved.
        model = refit(model)
        linear = refit(linear)
        known = data.at_least(2)
    with warnings.catch_warnings(action="ignore"):  # a forecast that strays shows in its score
        sets = planning.sets_of(data, known, test)
        slowest = planning.slowest_time(model, known)
        horizon = horizon or planning.default_horizon(test, len(set(sets.values())), slowest)
        comparison = compare(model, (ARX if is_arx else DMD, linear), known, test, horizon, sets)
        found = verdict(comparison, known, None if second else data)
    return Assessment(
        model,
        data,
        train,
        validation,
        test,
        *found,
        caveats(given, known, comparison, slowest, faults + caught),
        model.choices.to_frame(),
        int(comparison.ahead.max()),
        comparison,
        None if second else partial(refit, model),
    )


def require_assessable(data: Trajectories) -> None:
    """Refuse data too small to split three ways, or too large for a report."""
    require_trajectories("data", data)
    channels = len({*data.state_names, *data.output_names, *data.input_names})
    samples = sum(data.lengths)
    if channels > MOST_CHANNELS or samples * channels > MOST_VALUES:
        raise ValueError(
            f"The data has {samples:,} samples of {channels:,} channels; a report's limits are "
            f"{MOST_CHANNELS:,} channels and {MOST_VALUES:,} values. Use fewer runs or channels."
        )
    if samples - len(data) < LEAST_PAIRS:
        raise ValueError(
            f"The data has {samples - len(data)} pairs of successive samples. It takes at least "
            f"{LEAST_PAIRS} to fit, choose and test a model. Give more runs or longer ones."
        )
