"""Nonlinear state-space models, which forecast like a Koopman model but have no K."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ocbook._base import Array, summary_table
from ocbook.data.windows import Windows
from ocbook.dictionaries import Network
from ocbook.dictionaries.law import Law
from ocbook.dictionaries.scaling import soft_exp, soft_log
from ocbook.models.forecaster import Forecaster
from ocbook.models.observer import FixedGain, Observer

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
        """The feedthrough, (p, m). Nothing else in the sensor reads the inputs."""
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
        return replace(super().view(windows), D=D, stand_in=self.stand_in)

    def lifted(self, windows: Array) -> Array:
        """s for each row of flat windows, unchecked."""
        if self.observer is None:
            return windows
        law, count, n = self.law, len(windows), len(self.state_names)
        x, u, codes = np.hsplit(windows, np.cumsum([self.delays * n, self.past * len(self.D.T)]))
        x = x.reshape(count, self.delays, n)[:, ::-1]
        u = u.reshape(count, self.delays - 1, len(self.input_names))[:, ::-1]
        x = law.encode(np.pad(x, ((0, 0), (0, 0), (0, law.size - n))))[..., :n]
        with np.errstate(over="ignore", invalid="ignore"):
            return law.decode(self.observer.state(law, x, law.drive(u), codes))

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
        law, outputs = self.law, self.output_channels
        with np.errstate(over="ignore", invalid="ignore"):
            e = law.simulate(law.encode(self.lifted(windows)), law.drive(inputs.swapaxes(0, 1)))
            x = law.decode(e[..., : law.size])[..., : len(self.state_names)]
            y = law.sensor(e.reshape(-1, e.shape[2])).reshape(*e.shape[:2], len(outputs))
            y = y * outputs.scale + outputs.mean
        return (y.copy() if self.stand_in else x).swapaxes(0, 1), y.swapaxes(0, 1)

    def to_frame(self) -> pd.DataFrame:
        """A summary of the model."""
        sizes = {
            "hidden states": self.hidden,
            "observables": sum(map(len, self.law.rate.features)),
            "network units": sum(map(len, self.law.rate.layers)),
        }
        return summary_table({**self._summary(), **{name: n for name, n in sizes.items() if n}})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EarlierModel(StateSpaceModel):
    """A model that steps by itself, with no law."""

    law: ClassVar[None] = None  # type: ignore[assignment, misc]
    observer: ClassVar[None] = None  # type: ignore[misc]

    @property
    def has_feedthrough(self) -> bool:
        """Whether D is not zero."""
        return False

    def view(self, windows: Windows) -> Windows:
        """The same samples, with windows of this model's kind."""
        return Forecaster.view(self, windows)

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
class NetworkModel(EarlierModel):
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
