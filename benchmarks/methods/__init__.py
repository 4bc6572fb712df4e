"""One module per package, with ``fit(train, validation, seed, **settings)``.

Each returns something that ``oc.score`` accepts, so that one piece of code scores them all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.channels import Channels
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.forecaster import Forecaster


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Peer(Forecaster):
    """Another package's model, fitted to standardised states.

    Attributes:
        forecast: From (batch, n) standardised states and a number of steps, to standardised
            states (batch, steps + 1, n) and outputs (batch, steps + 1, p), where p may be 0.
    """

    size: int
    forecast: Callable[[Array, int], tuple[Array, Array]]

    def rollout(self, windows: Array, inputs: Array) -> tuple[Array, Array]:
        """Forecast in the user's units."""
        channels = self.state_channels
        with np.errstate(over="ignore", invalid="ignore"):
            states, outputs = self.forecast(channels.standardise(windows), inputs.shape[1] - 1)
            return states * channels.scale + channels.mean, outputs


def standardised(train: Trajectories, data: Trajectories | None = None) -> Array:
    """The states of ``data``, or of ``train``, as (runs, samples, n) training deviations."""
    return Channels.of(train.states, train.state_names).standardise(
        np.array((data or train).states)
    )


def as_peer(
    train: Trajectories, size: int, forecast: Callable[[Array, int], tuple[Array, Array]]
) -> Peer:
    """Label a forecast function with the channels of its training runs."""
    return Peer(
        size=size,
        forecast=forecast,
        dt=train.dt,
        state_channels=Channels.of(train.states, train.state_names),
        output_channels=Channels.of(train.outputs, train.output_names),
        input_channels=Channels.of(train.inputs, train.input_names),
    )
