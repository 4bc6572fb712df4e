"""Nonlinear state-space models, which forecast like a Koopman model but have no K."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ocbook._base import Array, summary_table
from ocbook.dictionaries import Network
from ocbook.dictionaries.scaling import soft_exp, soft_log
from ocbook.models.forecaster import Forecaster

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateSpaceModel(Forecaster):
    """s[k+1] = f(s[k], u[k]) and y[k] = h(s[k]) + D u[k], which ``fit_state_space`` returns.

    The state s is a window as in ``Model``'s ψ, in the user's units, followed by any hidden states.

    >>> halving = oc.Trajectories([start * 0.5 ** np.arange(9) for start in range(1, 11)])
    >>> oc.fit_state_space(halving).predict([4], steps=2).states.round(2).ravel()
    array([4., 2., 1.])
    """

    def lifted(self, windows: Array) -> Array:
        """s for each row of flat windows, unchecked."""
        return windows

    @abstractmethod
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

    @abstractmethod
    def readout(self, s: Array, u: Array) -> Array:
        """h(s) + D u, for one s and one u to a row."""

    def rollout(self, windows: Array, inputs: Array) -> tuple[Array, Array]:
        """Apply f again and again."""
        n = len(self.state_names)
        x, y = (np.empty((*inputs.shape[:2], size)) for size in (n, len(self.output_names)))
        with np.errstate(over="ignore", invalid="ignore"):
            s = self.lifted(windows)
            for k in range(inputs.shape[1]):
                s = self.step(s, inputs[:, k - 1]) if k else s
                x[:, k], y[:, k] = s[:, :n], self.readout(s, inputs[:, k])
        return y.copy() if self.stand_in and self.has_feedthrough else x, y


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkModel(StateSpaceModel):
    """One network for f and h, where the whole state is measured.

    Attributes:
        network: Maps (z, u) to the standardised change in z, then the standardised outputs.
        substeps: How many such changes make one sample interval.
        knees: The network sees z = knee · asinh(x / knee), or x itself if there are no knees.
    """

    network: Network
    substeps: int = 1
    knees: Array | None = None

    def step(self, s: Array, u: Array) -> Array:
        """f(s, u), for one s and one u to a row."""
        z = soft_log(s, self.knees)
        for _ in range(self.substeps):
            z = z + self.network(np.hstack([z, u]))[:, : z.shape[1]] * self.state_channels.scale
        return soft_exp(z, self.knees)

    def readout(self, s: Array, u: Array) -> Array:
        """h(s). The network is given the mean input, so that there is no feedthrough."""
        typical = np.broadcast_to(self.input_channels.mean, u.shape)
        y = self.network(np.hstack([soft_log(s, self.knees), typical]))[:, s.shape[1] :]
        return y * self.output_channels.scale + self.output_channels.mean

    def to_frame(self) -> pd.DataFrame:
        """A summary of the model."""
        return summary_table({**self._summary(), "hidden layers": len(self.network.weights) - 1})
