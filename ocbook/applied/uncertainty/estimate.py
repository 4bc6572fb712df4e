"""Read the state from the sensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.alarms import warn_of_faults, warn_of_wild
from ocbook.applied.uncertainty.arguments import as_record
from ocbook.applied.uncertainty.dynamics import Dynamics
from ocbook.applied.uncertainty.extended import dynamics_of
from ocbook.applied.uncertainty.records import EstimatedStart, Filters, filter_all, forecasts
from ocbook.core.base import Array, Result
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.results import Forecast
from ocbook.core.models.signature import MOST_FORECAST_VALUES

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """Estimated samples. A batch of runs adds a leading axis.

    Attributes:
        time: Time since the first reading, (samples,).
        states, std: The estimate of x and its standard deviation, (samples, n).
        outputs: The estimate of y without the sensor's noise, (samples, p).
        lifted: The estimate of ψ for the window that holds the last sample, (size,).
        innovations, innovation_std: Each reading less what was expected of it, and the standard
            deviation that this should have, (samples, p). Under ``log`` they are of the logarithm.
        set_aside: Which readings were wild, and so left unused, (samples, p).
        faulty: Which were made after their sensor was found not to fit the model, (samples, p).
    """

    time: Array
    states: Array
    std: Array
    outputs: Array
    lifted: Array
    innovations: Array
    innovation_std: Array
    set_aside: Array
    faulty: Array
    model: Stepping
    _filters: Filters
    _read: Array

    def predict(self, steps: int, inputs: ArrayLike | None = None) -> Forecast:
        """Forecast from the last estimate of all of ψ, which knows more than that of x.

        ``Bands.around`` allows for the error of the estimate.

        Args:
            steps: Samples to forecast.
            inputs: (steps + 1, m) or (batch, steps + 1, m), from the last sample estimated on.
        """
        model = self.model
        n = len(self.model.state_names)
        u = model.as_inputs(inputs, len(np.atleast_2d(self.lifted)), steps)
        model.input_channels.warn_if_far("Input", u)
        values, std = forecasts(self._filters, u)
        values = values[0] if self.lifted.ndim == 1 else values
        origin = EstimatedStart(self._filters[0][1].dynamics, self._read, std)
        return model.as_forecast(values[..., :n], values[..., n:], origin)

    def to_frame(self) -> pd.DataFrame:
        """One row per sample, with each state and its standard deviation."""
        names = self.model.state_names
        deviations = tuple(f"std of {name}" for name in names)
        return Forecast(self.time, self.states, self.std, names, deviations).to_frame()


def estimate_state(
    model: Stepping,
    outputs: ArrayLike | Trajectories,
    *,
    noise: ArrayLike | None = None,
    inputs: ArrayLike | None = None,
    states: ArrayLike | None = None,
    state_noise: ArrayLike | None = None,
    smooth: bool = False,
    conditions: Any = None,
) -> Estimate:
    """Estimate the state from the sensor with a Kalman filter, extended for a state-space model.

    The prior and the model's errors were measured by the fit, so the record should resemble a
    training run, or any stretch of one. For a model fitted with ``start``, give whole runs: their
    estimates are NaN before the window at that sample. Each estimate uses only the readings up to
    its own sample. A ``SensorWarning`` lists wild readings, which are set aside, and names a sensor
    that no longer fits the model.

    Args:
        outputs: (samples, p), or (batch, samples, p), with NaN for a missed reading. From
            ``Trajectories`` of equal length, the outputs and inputs are used but not the states.
            For a model with no outputs, give the states that were read, and NaN for the others.
        noise: The sensor's standard deviation in the output's units, one number or one per
            output, (p,). By default the sensor is as noisy as it was in the fit. Under ``log``,
            give the noise at a typical level: it is a share.
        inputs: (samples, m), or one such array per run. Without feedthrough, the last row may be
            left out.
        states: Occasional measurements of x, (samples, n), with NaN wherever there is none.
        state_noise: The standard deviation of measured states: one number, or (n,). By default
            it is what the training runs showed. With 0 they are taken as exact.
        smooth: Use later readings as well.
        conditions: Such as ``{"dose": 5}``. ``Trajectories`` bring their own.

    >>> x = np.array(oc.systems.Mems(k3=0).simulate(10).states)  # a linear oscillator
    >>> model = oc.fit_direct(oc.Trajectories(x, x[..., :1]), oc.Polynomial(1))
    >>> truth = model.predict([1, -0.5], steps=5)
    >>> estimate = oc.estimate_state(model, truth.outputs[:4], smooth=True)
    >>> estimate.states[0].round(6)
    array([ 1. , -0.5])
    >>> np.allclose(estimate.predict(steps=2).states, truth.states[3:])
    True
    """
    dynamics = dynamics_of(model, noise, state_noise)
    if isinstance(outputs, Trajectories):
        outputs = model.matched(outputs)
        conditions = outputs.conditions if conditions is None else conditions
        if inputs is None and model.input_names:
            inputs = outputs.inputs
        outputs = outputs.outputs if model.output_names else outputs.states
    y = as_record("outputs", outputs, dynamics.sensors)
    single = y.ndim == 2
    y = y.reshape(-1, *y.shape[-2:])
    batch, samples, _ = y.shape
    n = dynamics.n
    sensed = dynamics.sensed
    _require_size(dynamics, batch, samples, smooth)
    readings = np.full((batch, samples, len(dynamics.both)), np.nan)
    readings[..., sensed] = y
    if states is not None:
        given = as_record("states", states, model.state_channels)
        if given.shape[:-1] not in ((samples,), (batch, samples)):
            raise ValueError(
                f"states has shape {given.shape}, but outputs has {batch} run(s) of {samples} "
                "samples. Give one row per output row, with NaN where nothing was measured."
            )
        np.copyto(readings[..., :n], given, where=~np.isnan(given))
    u = model.as_inputs(inputs, batch, samples - 1)
    model.input_channels.warn_if_far("Input", u)
    if (early := model.start + 1 - model.delays) >= samples:
        raise ValueError(
            f"outputs has {samples} samples, but this model, fitted with start={model.start}, "
            f"knows nothing before sample {early}. Give each run from its first sample on."
        )
    codes = model.preprocessing.codes(conditions, batch)
    found, filters = filter_all(dynamics, readings[:, early:], u[:, early:], codes, smooth)
    found = np.pad(found, [(0, 0), (0, 0), (early, 0), (0, 0)], constant_values=np.nan)
    lifted = np.empty((batch, filters[0][1].lifted().shape[1]))
    for runs, finished in filters:
        lifted[runs] = finished.lifted()
    faulty = _raise_alarms(filters, found[-1] > 0, dynamics.both.names)
    values, std, innovation, spread, wild = found[:, 0] if single else found
    values, std = dynamics.for_user(values, std)
    return Estimate(
        model.dt * np.arange(samples),
        values[..., :n],
        std[..., :n],
        values[..., n:],
        lifted[0] if single else lifted,
        innovation[..., sensed],
        spread[..., sensed],
        wild[..., sensed] > 0,
        (faulty[0] if single else faulty)[..., sensed],
        model,
        filters,
        ~np.isnan(readings[:, early:]),
    )


def _raise_alarms(filters: Filters, wild: Array, names: tuple[str, ...]) -> Array:
    """Warn of wild readings and of faults, and mark the readings from each fault on."""
    of_run = [f" of run {run}" if len(wild) > 1 else "" for run in range(len(wild))]
    warn_of_wild([(names[j], k, of_run[run]) for run, k, j in np.argwhere(wild)], stacklevel=4)
    watches = {  # a run that was done again keeps its later watch
        (run, j): watch
        for runs, finished in filters
        for j, each in finished.watches.items()
        for run, watch in zip(runs, each, strict=True)
    }
    faults = sorted(key for key in watches if watches[key].fault)
    faulty = np.zeros_like(wild)
    for run, j in faults:
        faulty[run, watches[run, j].since :, j] = True
    warn_of_faults([(watches[run, j], of_run[run]) for run, j in faults], stacklevel=4)
    return faulty


def _require_size(dynamics: Dynamics, batch: int, samples: int, smooth: bool) -> None:
    known = dynamics.known
    channels = len(dynamics.both)
    rank = min(len(known.mean), len(known.prior_root) + len(known.process_root))
    values = samples * (12 * batch * channels + 2 * smooth * rank * (rank + channels + batch))
    if values > MOST_FORECAST_VALUES:
        otherwise = ", or do not smooth" if smooth else ""
        raise ValueError(
            f"This estimate would hold {values:,} values; the limit is {MOST_FORECAST_VALUES:,}. "
            f"Give a shorter record or fewer runs at a time{otherwise}."
        )
