"""What a model takes, and the checks that turn a user's arguments into that."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Result, listed, require_count
from ocbook.core.data.channels import Channels
from ocbook.core.data.labels import by_name
from ocbook.core.data.matching import matched
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows

MOST_FORECAST_VALUES = 2**28


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Signature(Result):
    """A model's channels, interval and window. ``Forecaster`` describes the fields."""

    state_channels: Channels
    output_channels: Channels
    input_channels: Channels
    dt: float
    time_unit: str = ""
    delays: int = 1
    stride: int = 1
    past: int = 0
    outputs_only: bool = False
    preprocessing: Preprocessing = field(default_factory=Preprocessing)

    @property
    def state_names(self) -> tuple[str, ...]:
        """The states' names."""
        return self.state_channels.names

    @property
    def output_names(self) -> tuple[str, ...]:
        """The outputs' names."""
        return self.output_channels.names

    @property
    def input_names(self) -> tuple[str, ...]:
        """The inputs' names."""
        return self.input_channels.names

    @property
    def start(self) -> int:
        """The sample of a run from which it is forecast and scored, unless another is asked for."""
        return max(self.delays - 1, self.preprocessing.start)

    @property
    def window_names(self) -> tuple[str, ...]:
        """A label for each entry of a flat window."""
        states = [f"log {x}" if x in self.preprocessing.logs else x for x in self.state_names]
        earlier = [f"{x}[k-{lag}]" for lag in range(1, self.delays) for x in states]
        inputs = [f"{u}[k-{lag}]" for lag in range(1, self.past + 1) for u in self.input_names]
        return (*states, *earlier, *inputs, *self.preprocessing.rows)

    @property
    def has_feedthrough(self) -> bool:
        """Whether an output answers an input at once."""
        return False

    def windows(self, data: Trajectories, stride: int = 1) -> Windows:
        """The runs as this model sees them, once their channels are matched to its own."""
        return self.view(Windows.of(self.matched(data), self.delays, stride, self.preprocessing))

    def view(self, windows: Windows) -> Windows:
        """The same samples, with windows of this model's kind."""
        return replace(windows, delays=self.delays, past=self.past, D=None)

    def as_states(self, x: ArrayLike) -> Array:
        """Check states given oldest first. Returns (..., delays, n), in the model's units."""
        x = np.asarray(by_name("the state", x, self.state_names), dtype=float)
        n = len(self.state_names)
        shape = (n,) if self.delays == 1 else (self.delays, n)
        if n == 1 and x.shape == shape[:-1]:
            x = x[..., None]
        if x.shape[-len(shape) :] != shape:
            raise ValueError(
                f"The state has shape {x.shape}, but this model needs {shape}, or a batch of "
                f"those: {self.delays} sample(s) of {listed(self.state_names)}, oldest first."
            )
        if not np.isfinite(x).all():
            name = self.state_names[np.argwhere(~np.isfinite(x))[0, -1]]
            raise ValueError(f"State {name!r} is NaN or infinite. Give a measured value.")
        x = self.preprocessing.logged(x, self.state_names, "The state")
        return x[..., None, :] if self.delays == 1 else x

    def as_windows(
        self, x: Array, past_inputs: ArrayLike | None, present: Array, conditions: Any = None
    ) -> Array:
        """Flat windows from (batch, delays, n) states and the inputs up to their last sample."""
        u = np.repeat(present[:, None], self.delays, axis=1)
        if self.past and past_inputs is None:
            warnings.warn(
                f"This model's window holds the last {self.past} input(s), and none were given, so "
                "they are guessed. Give past_inputs, or use predict_from.",
                stacklevel=3,
            )
        elif self.past and past_inputs is not None:
            u[:, -1 - self.past : -1] = self._checked("past_inputs", past_inputs, len(x), self.past)
        position = np.tile(np.arange(self.delays), len(x))
        codes = np.repeat(self.preprocessing.codes(conditions, len(x)), self.delays, axis=0)
        x, u = (values.reshape(len(position), values.shape[-1]) for values in (x, u))
        runs = Windows(x, x[:, :0], u, position, position[::-1], self.delays, 1, codes=codes)
        windows = self.view(runs)
        flat = windows.states(windows.rows)
        return self._guessed(flat) if self.past and past_inputs is None else flat

    def _guessed(self, steady: Array) -> Array:
        """Windows whose past inputs are not known, given those for a steady input."""
        return steady

    def matched(self, data: Trajectories) -> Trajectories:
        """The runs with their channels in the model's order. Other kinds of run are refused."""
        return matched(data, self, "the data", "the model")

    def as_inputs(self, inputs: ArrayLike | None, batch: int, steps: int) -> Array:
        """Check the size of a forecast, and shape its inputs as (batch, steps + 1, m)."""
        self._require_size(batch, steps)
        needed = self.input_names and (steps or self.has_feedthrough)
        if inputs is None and not needed:
            return np.broadcast_to(
                self.input_channels.mean, (batch, steps + 1, len(self.input_names))
            )
        rows = (steps + 1,) if self.has_feedthrough else (steps + 1, steps)
        u = self._checked("inputs", inputs, batch, *rows)
        if u.shape[1] > steps:
            return u
        last = u[:, -1:] if u.shape[1] else self.input_channels.mean
        spare = np.broadcast_to(last, (batch, 1, u.shape[2]))
        return np.hstack([u, spare])

    def _checked(self, name: str, inputs: ArrayLike | None, batch: int, *rows: int) -> Array:
        """Inputs with one of these numbers of rows, for each forecast of the batch."""
        u = by_name(name, np.nan if inputs is None else inputs, self.input_names)
        u = np.asarray(u, dtype=float)
        m = len(self.input_names)
        u = u[:, None] if u.ndim == 1 else u
        if u.shape[-2:] not in [(count, m) for count in rows] or u.shape[:-2] not in ((), (batch,)):
            given = "none were given" if inputs is None else f"they have shape {u.shape}"
            why = " Its outputs need the last sample's input too." if self.has_feedthrough else ""
            raise ValueError(
                f"This model's inputs are: {listed(self.input_names)}.{why} Give {name} of shape "
                f"({rows[-1]}, {m}), or one such array per forecast; {given}."
            )
        if not np.isfinite(u).all():
            row = np.argwhere(~np.isfinite(u))[0, -2]
            raise ValueError(
                f"{name} is NaN or infinite in row {row}. Give a value for every step."
            )
        return np.broadcast_to(u, (batch, *u.shape[-2:]))

    def _require_size(self, batch: int, steps: int) -> None:
        require_count("steps", steps, least=0)
        channels = len(self.state_names) + len(self.output_names) + len(self.input_names)
        values = batch * (int(steps) + 1) * channels
        if values > MOST_FORECAST_VALUES:
            raise ValueError(
                f"This forecast would hold {values:,} values; the limit is "
                f"{MOST_FORECAST_VALUES:,}. Forecast fewer steps or fewer runs at a time."
            )
