"""Bands around a forecast, from the errors that the model made on held-out runs."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, fields, is_dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from ocbook.applied.uncertainty.calibration import Calibration, origin_of, runs_needed
from ocbook.applied.uncertainty.horizon import forecasts_and_truth
from ocbook.applied.uncertainty.units import logged
from ocbook.core.analysis.scores import windows_to_score
from ocbook.core.base import Array, Result, require_count
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.forecaster import Forecaster
from ocbook.core.models.results import Forecast

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_STEPS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Bands(Result):
    """Bands for one model's forecasts. ``around`` fits them to the start of each.

    Attributes:
        level: The share of true values that the bands should hold.
        time: Time ahead, (steps + 1,). Row 0 is the last sample given.
        states, outputs: The half-widths that hold for a start that is not yet known, (steps + 1, n)
            and (steps + 1, p), in the user's units, or of the logarithm under ``log``. They are
            infinite beyond the validation runs' end, and for an output that those never read.
    """

    level: float
    time: Array
    states: Array
    outputs: Array
    model: Forecaster
    _calibration: Calibration

    def around(self, forecast: Forecast) -> tuple[Forecast, Forecast]:
        """The edges for a forecast that this model made, as wide as its start calls for.

        For a forecast from an estimate, the validation runs are estimated in the same way: with its
        noise, length of record and missed readings. The result is kept until one of these changes.

        Returns:
            The lower and the upper edge, each with the shapes of ``forecast``.
        """
        ours = forecast.model is self.model or _numbers(forecast.model) == _numbers(self.model)
        if not ours or forecast.origin is None:
            raise ValueError(
                "forecast was not made by the model that these bands were calibrated for. Call "
                "forecast_bands with its own model."
            )
        if len(forecast.time) > len(self.time):
            raise ValueError(
                f"forecast has {len(forecast.time) - 1} steps, but the bands reach "
                f"{len(self.time) - 1}. Forecast fewer steps, or calibrate further with longer "
                "validation runs."
            )
        names = self.model.state_names + self.model.output_names
        n = self.states.shape[1]
        centre = logged(self.model, np.concatenate([forecast.states, forecast.outputs], -1), names)
        half = self._calibration.half_widths(
            centre.reshape(-1, *centre.shape[-2:]), forecast.origin
        )
        half = half.reshape(centre.shape)
        edges = (self.model.preprocessing.unlogged(centre + sign * half, names) for sign in (-1, 1))
        lower, upper = (
            replace(forecast, states=edge[..., :n], outputs=edge[..., n:]) for edge in edges
        )
        return lower, upper

    def coverage(self, data: Trajectories) -> float:
        """The share of these runs' values inside the bands, forecasting from each run's start."""
        windows = windows_to_score(self.model, data)
        steps = min(len(self.time) - 1, windows.remaining[windows.firsts].max())
        forecast, truth = forecasts_and_truth(self.model, windows, windows.firsts, steps)
        origin = origin_of(windows, windows.firsts, steps)
        inside = np.abs(forecast - truth) <= self._calibration.half_widths(forecast, origin)
        return float(inside[:, 1:].sum() / max(np.sum(~np.isnan(truth[:, 1:])), 1))

    def to_frame(self) -> pd.DataFrame:
        """One row per horizon and one column per channel."""
        names = self.model.state_names, self.model.output_names
        return Forecast(self.time, self.states, self.outputs, *names).to_frame()


def forecast_bands(
    model: Forecaster, validation: Trajectories, level: float = 0.9, *, steps: int | None = None
) -> Bands:
    """Bands that hold ``level`` of each channel's true values, from early starts and late ones.

    The validation runs are forecast from their starts and from later samples. A band's shape is
    the mean error of the forecasts that began nearest to its own start. Where that helps, it also
    follows how far its forecast drifts from one that is lifted again at every step. It is scaled
    until it holds level · (N + 1) / N of the values in N runs, each judged by the others. New runs
    must be drawn as these were. The rule needs level / (1 − level) runs. With fewer you are warned,
    unless there is one run that is long enough for that many.

    Args:
        level: The share of true values to hold.
        steps: The longest horizon. By default the length of the runs, or half of it if they are
            too few, and at most 1,000.

    >>> train, validation, test = oc.systems.Mems().simulate(600).split()
    >>> model = oc.fit_direct(train, oc.Polynomial(3))
    >>> bands = oc.forecast_bands(model, validation)
    >>> round(bands.coverage(test), 1)
    0.9
    >>> lower, upper = bands.around(model.predict([1, 0], steps=10))
    >>> lower.states[0], upper.states[0]  # the start is known exactly
    (array([1., 0.]), array([1., 0.]))
    """
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, but is {level!r}.")
    windows = windows_to_score(model, validation)
    lengths = np.sort(windows.remaining[windows.firsts])
    needed = runs_needed(level)
    if steps is None:
        supported = lengths[-needed] if len(lengths) >= needed else 0
        steps = int(min(max(supported, (lengths[-1] + 1) // 2), DEFAULT_STEPS))
    require_count("steps", steps)
    one_long_run = len(lengths) == 1 and lengths[0] >= needed * steps
    if len(lengths) < needed and not one_long_run:
        warnings.warn(
            f"{100 * level:g} % bands need {needed} validation runs, or one of {needed * steps} "
            f"steps, but there are {len(lengths)}. Forecasts from their later samples stand in, so "
            "the bands may be too narrow for a new run. Give more runs, or a lower level.",
            stacklevel=2,
        )
    calibration = Calibration(model, windows, level, steps, by_age=not one_long_run)
    half = calibration.any_start
    n = len(model.state_names)
    return Bands(
        level, model.dt * np.arange(steps + 1), half[:, :n], half[:, n:], model, calibration
    )


def _numbers(part: object) -> object:
    """Every number in a model, so that one that was saved and loaded equals its original."""
    if is_dataclass(part):
        return [_numbers(getattr(part, field.name)) for field in fields(part)]
    if isinstance(part, tuple):
        return [_numbers(each) for each in part]
    return part.tobytes() if isinstance(part, np.ndarray) else part
