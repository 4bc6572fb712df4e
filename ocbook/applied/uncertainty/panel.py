"""Which few channels to measure, so that together they recover the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ocbook.applied.uncertainty.baselines import channels_of
from ocbook.applied.uncertainty.horizon import MOST_STARTS, forecasts_and_truth
from ocbook.core.analysis.coordinates import Standardised
from ocbook.core.analysis.scores import windows_to_score
from ocbook.core.base import Array, Result, require_count
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.koopman import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class SensorPanel(Result):
    """A few channels that together recover the states.

    Attributes:
        names: The channels, in the order in which they were chosen.
        recovery: The r² of all the states, from each channel and those before it, (count,).
        gain: What each channel adds to that, (count,). The first adds to what the conditions tell.
    """

    names: tuple[str, ...]
    recovery: Array
    gain: Array

    def to_frame(self) -> pd.DataFrame:
        """One row per channel, in order."""
        import pandas as pd

        return pd.DataFrame({"adds": self.gain, "r² so far": self.recovery}, list(self.names))


def choose_sensors(model: Model, runs: Trajectories, count: int) -> SensorPanel:
    """Choose ``count`` of the outputs, or else of the states, that best recover all the states.

    Each is the channel that removes most of the variance that those before it leave, so a copy of
    one that is chosen adds little. A channel's reading k steps on is taken as c Kᵏ ψ plus noise,
    where ψ varies as it did in training, and the noise is the error of that channel's forecasts
    of ``runs``. Its readings over about one time scale of the states all count. The conditions
    are taken as known. The r² is measured on ``runs``, where 0 is no better than the training mean.

    Args:
        runs: Held-out runs, in which the states were measured.
        count: How many channels to choose.

    >>> hidden = np.random.default_rng(0).normal(size=(40, 1, 2)) * 0.9 ** np.arange(9)[:, None]
    >>> genes = oc.Trajectories(hidden[..., [0, 0, 0, 1]], state_names=["a1", "a2", "a3", "b"])
    >>> train, test = genes.with_noise(0.01).split((1, 1))
    >>> panel = oc.choose_sensors(oc.fit_direct(train, oc.Polynomial(1)), test, 2)
    >>> panel.names[1], panel.recovery[1].round(2)
    ('b', np.float64(1.0))
    """
    law = Standardised.of(model)
    require_count("count", count)
    names = model.output_names or model.state_names
    if count > len(names):
        raise ValueError(f"count is {count}, but there are {len(names)} channels. Ask for fewer.")
    windows = windows_to_score(model, runs, model.stride)
    span = min(np.median(windows.time_scales), windows.remaining[windows.rows].max() / 2)
    steps = max(int(span) // model.stride, 1)
    span = steps * model.stride
    starts = at_random(windows.rows[windows.remaining[windows.rows] >= span], MOST_STARTS)
    forecast, truth = map(
        channels_of(model).standardise, forecasts_and_truth(model, windows, starts, span)
    )
    sensors = slice(-len(names), None)
    misses = np.ma.masked_invalid(forecast - truth)[:, 1:, sensors]
    if not misses.count():
        raise ValueError("runs has no readings of the model's outputs. Give runs that have them.")
    noise = np.sqrt(np.ma.filled((misses**2).mean(axis=(0, 1)), np.inf) + 1e-9)

    effects, expected = _responses(model, law, windows, starts, steps)
    times = [step for step in range(steps + 1) if step.bit_count() <= 1]  # 0, 1, 2, 4, …
    surprises = truth[:, :: model.stride] - expected
    n = len(model.state_names)
    on_states = effects[:, 0, :n]
    on_sensors = effects[:, times, sensors] / noise
    readings = surprises[:, times, sensors] / noise
    chosen = _greedy(np.moveaxis(on_sensors, 2, 0), on_states, count)

    def recovery(panel: list[int]) -> float:
        estimates = _causes(on_sensors[..., panel], readings[..., panel]) @ on_states
        error = np.nansum((estimates - surprises[:, 0, :n]) ** 2)
        return 1 - error / np.nansum(truth[:, 0, :n] ** 2)

    r2 = np.array([recovery(chosen[:size]) for size in range(count + 1)])
    return SensorPanel(tuple(names[j] for j in chosen), r2[1:], np.diff(r2))


def _responses(
    model: Model, law: Standardised, windows: Windows, starts: Array, steps: int
) -> tuple[Array, Array]:
    """The standardised channels over these steps, as (causes or starts, steps + 1, n + p).

    The first is the effect of each white cause of the training spread of ψ. The second is what
    the conditions and inputs alone lead one to expect.
    """
    assert model.uncertainty is not None
    n, p = len(model.state_names), len(model.output_names)
    held = model.constant_rows[:-1]
    spread = model.uncertainty.prior_root
    slopes = np.linalg.lstsq(spread[:, held], spread, rcond=1e-9)[0]
    spread = (spread - spread[:, held] @ slopes) * law.scale
    spread = np.pad(spread, [(0, 0), (0, 1)])  # the constant does not vary
    codes = (windows.states(starts)[:, held] - law.mean[held]) / law.scale[held]
    mean = law.mean + codes @ slopes * law.scale
    mean = np.pad(mean, [(0, 0), (0, 1)], constant_values=1)
    effects = []
    expected = []
    for step in range(steps + 1):
        rows = starts + step * model.stride
        outputs = mean @ model.W_h[:p].T + windows.u[rows] @ model.D.T
        expected.append(np.hstack([mean[:, :n], outputs]))
        effects.append(np.hstack([spread[:, :n], spread @ model.W_h[:p].T]))
        if step < steps:
            mean = model.step(mean, windows.inputs(rows))
            spread = spread @ model.K.T
    channels = channels_of(model)
    return np.stack(effects, 1) / channels.scale, channels.standardise(np.stack(expected, 1))


def _greedy(loadings: Array, states: Array, count: int) -> list[int]:
    """The sensors in order, if readings are zᵀ loadings[j] + e and the states zᵀ states.

    z and e are white. After each choice, both are rescaled so that what is left of z is white.
    """
    chosen: list[int] = []
    variance = states @ states.T
    for _ in range(count):
        transposed = loadings.swapaxes(1, 2)
        of_readings = transposed @ loadings + np.eye(loadings.shape[2])
        shared = np.tensordot(transposed, variance, 1) @ loadings
        removed = np.trace(np.linalg.solve(of_readings, shared), axis1=1, axis2=2)
        removed[chosen] = -np.inf
        chosen.append(int(np.argmax(removed)))
        directions, sizes, _ = np.linalg.svd(loadings[chosen[-1]], full_matrices=False)
        lost = directions * (1 - 1 / np.hypot(sizes, 1))
        shrink = np.eye(len(variance)) - lost @ directions.T
        loadings = loadings - lost @ (directions.T @ loadings)
        variance = shrink @ variance @ shrink
    return chosen


def _causes(effects: Array, readings: Array) -> Array:
    """The mean of white z given each row of readings = zᵀ effects + white noise, less any NaN."""
    effects = effects.reshape(len(effects), -1)
    readings = readings.reshape(len(readings), -1)
    read = ~np.isnan(readings)
    covariance = effects.T @ effects * read[:, None] * read[..., None] + np.eye(read.shape[1])
    return np.linalg.solve(covariance, np.nan_to_num(readings)[..., None])[..., 0] @ effects.T
