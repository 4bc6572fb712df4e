"""The state-space model that shooting fits: a linear step, plus observables or a few tanh units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from ocbook._base import Array, summary_table
from ocbook.data.windows import Windows
from ocbook.dictionaries import Features
from ocbook.models.state_space import EarlierModel

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RecurrentModel(EarlierModel):
    """(x, hidden)⁺ = F ψ and y = H ψ + D u, for ψ = (e, φ(x), tanh(V e)) and e = (s, u, 1).

    ψ is lifted again at every step, and the rest of the window moves along. H reads it at the
    mean input. Outputs that stand in for the states do so as y − D u, and H then has no rows.

    Attributes:
        features, seen: The observables φ, and how many leading entries of s they are functions of.
        gain: If there is one, s is found by running the model along the window, and adding
            gain · (measured x − x) to (x, hidden) after each step.
    """

    F: Array
    H: Array
    V: Array
    D: Array = field(default=None)  # type: ignore[assignment]
    features: tuple[Features, ...]
    seen: int
    gain: Array | None

    @property
    def hidden(self) -> int:
        """How many states nothing measures."""
        return len(self.F) - len(self.state_names)

    @property
    def has_feedthrough(self) -> bool:
        """Whether D is not zero."""
        return bool(self.D.any())

    def view(self, windows: Windows) -> Windows:
        """The same samples, with windows of this model's kind."""
        D = self.D if self.has_feedthrough else None
        return replace(super().view(windows), D=D, stand_in=self.stand_in)

    def lifted(self, windows: Array) -> Array:
        """s for each flat window. The observer starts as if the oldest sample had lasted."""
        if self.gain is None:
            return windows
        n, m, count = len(self.state_names), len(self.input_names), len(windows)
        x = windows[:, : self.delays * n].reshape(count, self.delays, n)[:, ::-1]
        u = windows[:, self.delays * n :].reshape(count, self.delays - 1, m)[:, ::-1]
        held = np.tile(x[:, 0], self.delays), np.tile(u[:, 0], self.past)
        s = np.hstack([*held, np.zeros((count, self.hidden))])
        corrected = np.r_[:n, windows.shape[1] : s.shape[1]]
        for k in range(1, self.delays):
            s = self.step(s, u[:, k - 1])
            s[:, corrected] += (x[:, k] - s[:, :n]) @ self.gain.T
        return s

    def step(self, s: Array, u: Array) -> Array:
        """f(s, u), for one s and one u to a row."""
        n, new = len(self.state_names), self._psi(s, u) @ self.F.T
        first, count = self.delays * n, self.past * u.shape[1]
        past = np.concatenate([u, s[:, first:]], axis=1)[:, :count]
        return np.concatenate([new[:, :n], s[:, : first - n], past, new[:, n:]], axis=1)

    def readout(self, s: Array, u: Array) -> Array:
        """h(s) + D u, for one s and one u to a row."""
        if not len(self.H):
            return s[:, : len(self.D)] + u @ self.D.T
        return self._psi(s, 0 * u + self.input_channels.mean) @ self.H.T + u @ self.D.T

    def _psi(self, s: Array, u: Array) -> Array:
        e = np.concatenate([s, u, np.ones((len(s), 1))], axis=1)
        observables = (phi(s[:, : self.seen]) for phi in self.features)
        return np.concatenate([e, *observables, np.tanh(e @ self.V.T)], axis=1)

    def to_frame(self) -> pd.DataFrame:
        """A summary of the model."""
        sizes = {
            "hidden states": self.hidden,
            "observables": sum(map(len, self.features)),
            "network units": len(self.V),
        }
        return summary_table({**self._summary(), **{name: n for name, n in sizes.items() if n}})
