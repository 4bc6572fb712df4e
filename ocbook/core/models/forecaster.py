"""Forecasts, as every kind of model makes them."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, listed, require_count
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.choices import Choices
from ocbook.core.models.covariances import Covariances
from ocbook.core.models.results import DivergenceWarning, Forecast, History
from ocbook.core.models.signature import Signature

DIVERGED = 1e9  # training deviations from the training mean


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecaster(Signature, ABC):
    """Anything that ``score`` accepts.

    Attributes:
        dt: The time between samples.
        delays: Samples in a window.
        stride: Samples that one step of the model advances.
        past: Earlier samples of the inputs that a window holds.
        outputs_only: Whether the outputs stand in for states that were not measured.
        state_channels, output_channels, input_channels: Names, training means and deviations.
        preprocessing: The channels in logarithms, the conditions' codes, and the start.
            Means, deviations, windows and ``rollout`` are in those logarithms.
        uncertainty: The covariances of its errors, for ``estimate_state``.
        choices: What the fit decided, and why.
        history: The course of gradient training, if there was any.
    """

    uncertainty: Covariances | None = None
    history: History | None = None
    choices: Choices = Choices()

    def predict(
        self,
        x0: ArrayLike,
        steps: int,
        inputs: ArrayLike | None = None,
        *,
        past_inputs: ArrayLike | None = None,
        conditions: Any = None,
    ) -> Forecast:
        """Forecast ``steps`` samples from ``x0`` alone. For recorded runs, use ``predict_from``.

        Args:
            x0: (n,), or (batch, n). With delays, (delays, n) or (batch, delays, n), oldest first.
                Here and in the inputs, a pandas row or table is read by its labels.
            steps: Samples to forecast, whatever the stride.
            inputs: (steps + 1, m) or (batch, steps + 1, m), starting at the last sample given.
                The last row acts only through feedthrough, and can otherwise be left out.
            past_inputs: The rows that precede ``inputs``, oldest first: (``model.past``, m).
            conditions: Such as ``{"dose": 5}``, with one value for all or one per forecast.

        >>> model = oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1]))
        >>> model.predict([6], steps=2).states.round(6).ravel()
        array([6. , 3. , 1.5])
        """
        x = self.as_states(x0)
        if x.ndim > 3:
            raise ValueError(f"x0 has shape {np.shape(x0)}. Give one batch axis at most.")
        batch = x.reshape(-1, *x.shape[-2:])
        u = self.as_inputs(inputs, len(batch), steps)
        self._warn_if_far(batch, u)
        windows = self.as_windows(batch, past_inputs, u[:, 0], conditions)
        states, outputs = self.rollout(windows, u)
        if x.ndim < 3:  # no batch was given
            states, outputs = states[0], outputs[0]
        return self.as_forecast(states, outputs, (windows, u))

    def predict_from(
        self, runs: Trajectories, start: int | None = None, steps: int | None = None
    ) -> Forecast:
        """Forecast each run from its window at ``start``, under its own inputs and conditions.

        The result has a leading run axis, and its row 0 is sample ``start``.

        Args:
            start: The last sample whose states are used. By default ``model.start``.
            steps: Samples to forecast. By default up to the end of the shortest run.

        >>> runs = oc.Trajectories([8, 4, 2, 1])
        >>> oc.fit_dynamics(runs).predict_from(runs, start=1).states.round(6).ravel()
        array([4., 2., 1.])
        """
        runs = self.matched(runs)
        start = self.start if start is None else start
        require_count(f"With a window of {self.delays} samples, start", start, self.delays - 1)
        shortest = int(np.argmin(runs.lengths))
        length = runs.lengths[shortest]
        steps = max(length - 1 - start, 0) if steps is None else steps
        self._require_size(len(runs), steps)
        needed = start + 1 + (steps if self.input_names else 0)
        if needed > length:
            raise ValueError(
                f"Run {runs.run_names[shortest]!r} has {length} samples, but the window at sample "
                f"{start} and any inputs for {steps} steps take {needed}. Give an earlier start or "
                "fewer steps, or leave short runs out with at_least."
            )
        if start < self.preprocessing.start:
            warnings.warn(
                f"This model was fitted with start={self.preprocessing.start}, and has not "
                f"learned what runs do before that. Fit with start={start} to forecast from there.",
                stacklevel=2,
            )
        windows = self.windows(self._as_known(runs, start, needed))
        rows = np.flatnonzero(windows.position == start)
        missing = self._lacking(np.isnan(windows.x[rows[:, None] - np.arange(self.delays)]))
        if missing.any():
            run, lag, state = np.argwhere(missing)[0]
            raise ValueError(
                f"Run {runs.run_names[run]!r} lacks {self.state_names[state]!r} at sample "
                f"{start - lag}, which a forecast from sample {start} needs. Give a start where "
                "the states were measured, or get them from the sensor with estimate_state."
            )
        u = windows.u[windows.ahead(rows, steps)]
        self._warn_if_far(windows.x[rows], u)
        first = windows.states(rows)
        states, outputs = self.rollout(first, u)
        return self.as_forecast(states, outputs, (first, u))

    def _lacking(self, missing: Array) -> Array:
        """Those of the (run, lag, state) missing readings that a forecast cannot do without."""
        return missing

    def _warn_if_far(self, x: Array, u: Array) -> None:
        self.state_channels.warn_if_far(
            "The start of", x, self.preprocessing.unlogged, stacklevel=4
        )
        self.input_channels.warn_if_far("Input", u, stacklevel=4)

    def _as_known(self, runs: Trajectories, start: int, stop: int) -> Trajectories:
        """The runs with only the window's readings, so that no other can lack a logarithm."""
        if not self.preprocessing.logs:
            return runs
        states = np.array(runs.between(0, stop).states)
        states[:, : start + 1 - self.delays] = states[:, start + 1 :] = np.nan
        return replace(runs.between(0, stop).without_outputs(), states=tuple(states))

    @abstractmethod
    def rollout(self, windows: Array, inputs: Array) -> tuple[Array, Array]:
        """States and outputs from flat windows and (batch, steps + 1, m) inputs, unchecked."""

    def as_forecast(self, states: Array, outputs: Array, origin: object) -> Forecast:
        """The result of a rollout in the user's units, with a warning if it diverged."""
        reach = np.abs(self.state_channels.mean) + DIVERGED * self.state_channels.scale
        sane = np.abs(states) < reach
        states = self.preprocessing.unlogged(states, self.state_names)
        outputs = self.preprocessing.unlogged(outputs, self.output_names)
        sane &= np.isfinite(states)
        if not sane.all():
            step = np.argwhere(~sane)[:, -2].min()
            warnings.warn(
                f"The forecast diverges at step {step}. Start nearer to the training data, or "
                "fit a Koopman model with stable=True.",
                DivergenceWarning,
                stacklevel=3,
            )
        time = self.dt * np.arange(states.shape[-2])
        return Forecast(time, states, outputs, self.state_names, self.output_names, self, origin)

    def _summary(self) -> dict[str, object]:
        """The rows that every model shows, less those that say nothing about this one."""
        named = {
            "outputs": self.output_names,
            "inputs": self.input_names,
            "conditions": tuple(each.name for each in self.preprocessing.conditions),
            "logarithms of": tuple(self.preprocessing.logs),
        }
        rows: dict[str, object] = {
            "states": "not measured" if self.outputs_only else listed(self.state_names),
            **{label: listed(names) for label, names in named.items() if names},
            "time between samples": f"{self.dt:g} {self.time_unit}".strip(),
        }
        if self.delays > 1:
            rows["remembers"] = f"the last {self.delays} samples"
        if self.stride > 1:
            rows["one step advances"] = f"{self.stride} samples"
        if self.preprocessing.start > 0:
            rows["forecasts from"] = f"sample {self.start}"
        return rows
