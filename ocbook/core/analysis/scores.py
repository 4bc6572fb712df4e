"""How well a model predicts runs that it has not seen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ocbook.core.base import Array, Result
from ocbook.core.data.channels import Channels
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows, chunks
from ocbook.core.models.forecaster import Forecaster
from ocbook.core.models.results import without_repeats

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Scores(Result):
    """Four values of r². A score is NaN when there is nothing to score, −inf on overflow.

    Attributes:
        one_step: x[k+1] from the true x[k].
        n_step: x[k] for all k ≥ 1 from x[0] alone.
        output: y[k] from the true x[k].
        n_step_output: y[k] for all k ≥ 1 from x[0] alone.
    """

    __slots__ = ("_horizon",)  # a slot stays out of vars(scores)

    one_step: float
    n_step: float
    output: float
    n_step_output: float

    @property
    def useful_horizon(self) -> float:
        """How far ahead the model beats simple forecasts, as in ``oc.useful_horizon``.

        It is computed when first read. A copy or a pickle holds only the four scores.
        """
        horizon = getattr(self, "_horizon", None)
        if horizon is None:
            raise AttributeError("These scores are a copy. Call oc.useful_horizon(model, data).")
        return float(horizon())

    def __getstate__(self) -> dict[str, float]:
        return vars(self)

    def to_series(self) -> pd.Series:
        """The scores in the order above, labelled in words, less those with nothing to score.

        >>> halving = oc.Trajectories([8, 4, 2, 1])
        >>> oc.score(oc.fit_dynamics(halving), halving).to_series().round(6).to_dict()
        {'next state': 1.0, 'state forecast': 1.0}
        """
        import pandas as pd

        labels = ["next state", "state forecast", "present output", "output forecast"]
        return pd.Series(list(vars(self).values()), labels, name="r²").dropna()

    def to_frame(self) -> pd.DataFrame:
        """One row, with a column per attribute."""
        import pandas as pd

        return pd.DataFrame(vars(self), index=["r²"])

    def _shown(self) -> pd.DataFrame:
        return self.to_series().to_frame()


def score(model: Forecaster, data: Trajectories, *, centred: bool = False) -> Scores:
    """r² = 1 − ‖X − X̂‖² / ‖X‖², pooled over runs and channels, skipping missed readings.

    Each channel is first standardised with its training mean and deviation. With ``centred``,
    the denominator is taken about the scored data's own mean instead, as in the usual r².
    A model with delays starts from its first window, or from the ``start`` of its fit, and is
    scored on the samples after it. A channel under ``log`` is scored by its logarithm.
    Where states are missing, that is the first window that lacks none.

    >>> train, _, test = oc.systems.FiniteClosure().simulate(30).split()
    >>> round(oc.score(oc.fit_direct(train, oc.Polynomial(3)), test).n_step, 6)
    1.0
    """
    windows = windows_to_score(model, data)
    states = model.state_channels
    outputs = model.output_channels
    one_step = _Tally(states)
    output = _Tally(outputs)
    n_step = _Tally(states)
    n_step_output = _Tally(outputs)
    for rows in chunks(windows.rows, 512):
        x, y = model.rollout(windows.states(rows), windows.u[windows.ahead(rows, 1)])
        followed = windows.remaining[rows] > 0
        one_step.add(windows.x[rows[followed] + 1], x[followed, 1])
        output.add(windows.y[rows], y[:, 0])
    for rows, x, y in forecasts(model, windows):
        n_step.add(windows.x[rows], x)
        n_step_output.add(windows.y[rows], y)
    return Scores(*(tally.r2(centred) for tally in (one_step, n_step, output, n_step_output)))


def forecast_error(model: Forecaster, data: Trajectories) -> float:
    """The mean squared n-step error per channel, over states and outputs, in training variances.

    >>> halving = oc.Trajectories([8, 4, 2, 1])
    >>> round(oc.forecast_error(oc.fit_dynamics(halving), halving), 9)
    0.0
    """
    windows = windows_to_score(model, data)
    total, count = np.zeros((2, len(model.state_names) + len(model.output_names)))
    for _, squares in squared_errors(model, windows, windows.firsts, windows.remaining.max()):
        with np.errstate(over="ignore"):
            total += np.nansum(squares, axis=(0, 1))
        count += np.sum(~np.isnan(squares), axis=(0, 1))
    return float(np.mean(total[count > 0] / count[count > 0]))


def squared_errors(
    model: Forecaster, windows: Windows, starts: Array, horizon: int
) -> Iterator[tuple[Array, Array]]:
    """Rows, and the squared errors of their states and outputs, forecasting from these windows.

    With a horizon of 0, they are those of the outputs at the starts themselves.
    A missed reading gives NaN.
    """
    for rows, x, y in forecasts(model, model.view(windows), starts, horizon):
        states = windows.measured[rows] if horizon else np.full(x.shape, np.nan)
        x_errors = _errors(states, x, model.state_channels)
        y_errors = _errors(windows.y[rows], y, model.output_channels)
        with np.errstate(over="ignore"):
            squares = np.dstack([x_errors, y_errors]) ** 2
        yield rows, squares


def error_by_horizon(model: Forecaster, data: Trajectories) -> pd.DataFrame:
    """Each channel's root-mean-square forecast error by time ahead, in training deviations.

    Returns:
        A row for each time ahead, and a column for each state and output.

    >>> model = oc.fit_dynamics(oc.Trajectories([1, -1, 1, -1]))
    >>> oc.error_by_horizon(model, oc.Trajectories([1, -1, 3]))["x1"].round(6).tolist()
    [0.0, 2.0]
    """
    import pandas as pd

    windows = windows_to_score(model, data)
    names = [*model.state_names, *model.output_names]
    longest = windows.remaining[windows.firsts].max()
    total, count = np.zeros((2, longest, len(names)))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows, squares in squared_errors(model, windows, windows.firsts, longest):
            total[: rows.shape[1]] += np.nansum(squares, axis=0)
            count[: rows.shape[1]] += (~np.isnan(squares)).sum(axis=0)
        ahead = pd.Index(model.dt * np.arange(1, len(total) + 1), name="time ahead")
        return without_repeats(pd.DataFrame(np.sqrt(total / count), ahead, names))


def forecasts(
    model: Forecaster, windows: Windows, starts: Array | None = None, horizon: int | None = None
) -> Iterator[tuple[Array, Array, Array]]:
    """The rows predicted, their states and their outputs. By default, whole runs are forecast."""
    starts = windows.firsts if starts is None else starts
    lengths = windows.remaining[starts].clip(0, horizon)
    for steps in np.unique(lengths):
        rows = starts[lengths == steps, None] + np.arange(steps + 1)
        x, y = model.rollout(windows.states(rows[:, 0]), windows.u[rows])
        ahead = slice(min(steps, 1), None)
        yield rows[:, ahead], x[:, ahead], y[:, ahead]


def windows_to_score(model: Forecaster, data: Trajectories, stride: int = 1) -> Windows:
    """The windows of runs that suit the model, some of which go on for ``stride`` more samples."""
    if not isinstance(model, Forecaster):
        raise TypeError(f"model is a {type(model).__name__}. Give a fitted model, then the runs.")
    windows = model.windows(data, stride)
    if not len(windows.firsts):
        raise ValueError(
            f"No run has the {model.start + 1 + stride} samples that one step of the model spans, "
            f"with every state measured in the first {model.delays}, so there is nothing to "
            "forecast from. Give longer runs, or measure the states together."
        )
    return windows


def _errors(truth: Array, predicted: Array, channels: Channels) -> Array:
    """In training deviations: NaN for a missed reading, and infinite after an overflow."""
    if truth.shape[-1] != len(channels):  # outputs that only the model or only the data has
        return np.full(predicted.shape, np.nan)
    with np.errstate(over="ignore"):
        return (np.where(np.isfinite(predicted), predicted, np.inf) - truth) / channels.scale


class _Tally:
    """Running sums, per channel, from which r² follows."""

    def __init__(self, channels: Channels) -> None:
        self.channels = channels
        self.count, self.total, self.squares, self.error = np.zeros((4, len(channels)))

    def add(self, truth: Array, predicted: Array) -> None:
        if not truth.size or truth.shape[-1] != len(self.channels):
            return
        axes = tuple(range(truth.ndim - 1))
        standard = self.channels.standardise(truth)
        self.count += (~np.isnan(truth)).sum(axis=axes)
        self.total += np.nansum(standard, axis=axes)
        self.squares += np.nansum(standard**2, axis=axes)
        with np.errstate(over="ignore"):
            self.error += np.nansum(_errors(truth, predicted, self.channels) ** 2, axis=axes)

    def r2(self, centred: bool) -> float:
        spread = self.squares
        if centred:
            spread = spread - self.total**2 / np.maximum(self.count, 1)
        return float(1 - self.error.sum() / spread.sum()) if spread.sum() > 0 else np.nan
