"""Nonlinear state-space models, which forecast like a Koopman model but have no K."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.observer import FixedGain, Observer
from ocbook.core.base import Array, summary_table
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.forecaster import Forecaster
from ocbook.core.models.koopman import Model
from ocbook.core.models.results import Forecast

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateSpaceModel(Forecaster):
    """s[k+1] = f(s[k], u[k]) and y[k] = h(s[k]) + D u[k], which ``fit_state_space`` returns.

    The state s is in the user's units. It holds the measured states, then any hidden states, then
    the conditions. With a dictionary and delays, it is a window as in ``Model``'s ψ.

    Attributes:
        law: f and h, in standardised coordinates.
        observer: Finds s from any number of samples, if s is not just the window.

    >>> halving = oc.Trajectories([start * 0.5 ** np.arange(9) for start in range(1, 11)])
    >>> oc.fit_state_space(halving).predict([4], steps=2).states.round(2).ravel()
    array([4., 2., 1.])
    """

    law: Law
    observer: Observer | FixedGain | None = None

    @property
    def hidden(self) -> int:
        """How many states nothing measures."""
        return self.law.moved - len(self.state_names)

    @property
    def D(self) -> Array:
        """The feedthrough, (p, m). Where there is any, the sensor's units may add to it."""
        law = self.law
        standard = law.sensor.outer[:, law.size : len(law.scale)]
        return self.output_channels.scale[:, None] * standard / law.scale[law.size :]

    @property
    def has_feedthrough(self) -> bool:
        """Whether D is not zero."""
        return bool(self.D.any())

    def shifted(self, change: Array) -> StateSpaceModel:
        """The model with this added to the law's weights."""
        return replace(self, law=self.law.with_weights(self.law.weights + change))

    def view(self, windows: Windows) -> Windows:
        """The same samples, with windows of this model's kind."""
        D = self.D if self.has_feedthrough else None
        return replace(super().view(windows), D=D, outputs_only=self.outputs_only)

    def predict(
        self,
        x0: ArrayLike,
        steps: int,
        inputs: ArrayLike | None = None,
        *,
        past_inputs: ArrayLike | None = None,
        conditions: Any = None,
    ) -> Forecast:
        """As ``Model.predict``. With an observer, ``x0`` may hold any number of samples.

        Args:
            x0: (n,) or (batch, n). With delays, (samples, n) or (batch, samples, n), oldest first.
            steps, conditions: As for ``Model.predict``.
            inputs: (steps + 1, m) or (batch, steps + 1, m), starting at the last sample given.
            past_inputs: The (samples − 1, m) rows that precede ``inputs``, oldest first.

        >>> model = oc.fit_state_space(oc.Trajectories(None, np.cos(np.arange(60) / 2)))
        >>> model.predict(np.cos([-1, -0.5, 0]), steps=1).outputs.round(3).ravel()
        array([1.   , 0.878])
        """
        model = self
        shape = np.shape(x0)
        if self.observer and shape:
            one_sample = len(shape) == 1 and len(self.state_names) > 1
            model = self._remembering(1 if one_sample else shape[-2:][0])
            x0 = np.squeeze(x0, -2) if len(shape) > 1 and model.delays == 1 else x0
        options = {"past_inputs": past_inputs, "conditions": conditions}
        return Forecaster.predict(model, x0, steps, inputs, **options)

    def predict_from(
        self, runs: Trajectories, start: int | None = None, steps: int | None = None
    ) -> Forecast:
        """As ``Model.predict_from``. With an observer, any ``start`` will do, and gaps too.

        Args:
            start, steps: The last sample whose states are used, and the samples to forecast.

        >>> wave = oc.Trajectories(None, np.cos(np.arange(60) / 2))
        >>> forecast = oc.fit_state_space(wave).predict_from(wave, start=2)
        >>> np.allclose(forecast.outputs[0], wave.outputs[0][2:], atol=1e-4)
        True
        """
        short = self.observer and isinstance(start, int | np.integer) and start < self.delays
        model = self._remembering(int(start or 0) + 1) if short else self
        return Forecaster.predict_from(model, runs, start, steps)

    def _remembering(self, samples: int) -> StateSpaceModel:
        samples = max(samples, 1)
        if samples == self.delays:
            return self
        return replace(self, delays=samples, past=(samples - 1) * bool(self.input_names))

    def _lacking(self, missing: Array) -> Array:
        return missing & missing.all(axis=1, keepdims=True) if self.observer else missing

    def lifted(self, windows: Array, present: Array | None = None) -> Array:
        """s for each row of flat windows, unchecked. The ``present`` inputs default to the last."""
        if self.observer is None:
            return windows
        law = self.law
        count = len(windows)
        n = len(self.state_names)
        m = len(self.input_names)
        x, u, codes = np.hsplit(windows, np.cumsum([self.delays * n, self.past * m]))
        x = law.encode(x.reshape(count, self.delays, n)[:, ::-1])
        if present is None:
            present = u[:, :m] if self.past else np.tile(self.input_channels.mean, (count, 1))
        v = law.drive(np.hstack([present, u]).reshape(count, self.delays, m)[:, ::-1])
        with np.errstate(over="ignore", invalid="ignore"):
            return law.decode(self.observer.state(law, x, v, codes, self.outputs_only))

    def step(self, s: Array, u: Array) -> Array:
        """f(s, u), unchecked.

        Args:
            s, u: (batch, size) and (batch, m).

        Returns:
            The next s, (batch, size).

        >>> model = oc.fit_state_space(oc.Trajectories(0.5 ** np.arange(30)), oc.Polynomial(1))
        >>> model.step(np.array([[6.0]]), np.empty((1, 0))).round(6)
        array([[3.]])
        """
        return self.law.decode(self.law.step(self.law.encode(s), self.law.drive(u)))

    def readout(self, s: Array, u: Array) -> Array:
        """h(s) + D u, for one s and one u to a row."""
        y = self.law.read(self.law.encode(s), self.law.drive(u))
        return y * self.output_channels.scale + self.output_channels.mean

    def rollout(self, windows: Array, inputs: Array) -> tuple[Array, Array]:
        """Apply f again and again."""
        law = self.law
        outputs = self.output_channels
        with np.errstate(over="ignore", invalid="ignore"):
            first = law.encode(self.lifted(windows, inputs[:, 0]))
            e = law.simulate(first, law.drive(inputs.swapaxes(0, 1)))
            x = law.decode(e[..., : law.size])[..., : len(self.state_names)]
            y = law.sensor(e.reshape(-1, e.shape[2])).reshape(*e.shape[:2], len(outputs))
            y = y * outputs.scale + outputs.mean
        return (y.copy() if self.outputs_only else x).swapaxes(0, 1), y.swapaxes(0, 1)

    def to_frame(self) -> pd.DataFrame:
        """A summary of the model."""
        sizes = {
            "hidden states": self.hidden,
            "observables": sum(map(len, self.law.rate.features)),
            "network units": sum(map(len, self.law.rate.layers)),
        }
        return summary_table({**self._summary(), **{name: n for name, n in sizes.items() if n}})


Stepping = Model | StateSpaceModel  # what has ``lifted`` and ``step``
