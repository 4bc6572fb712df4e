"""The training runs in the coordinates of a law."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.observer import Observer
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.simulator.stretches import Stretches
from ocbook.core.base import Array
from ocbook.core.data.channels import Channels
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.fitting.samples import Samples

OVERLAP = 2  # stretches that share a sample, where the record is short


@dataclass(frozen=True, eq=False)
class Record:
    """Standardised samples, end to end.

    Attributes:
        samples: The runs, with windows of one sample, and a first guess of any feedthrough.
        held: Whether each sample's readings are held out of a fit.
    """

    samples: Samples
    held: Array

    @classmethod
    def of(cls, samples: Samples) -> Record:
        """With nothing held out."""
        return cls(samples, np.zeros(len(samples.windows.x), bool))

    @property
    def windows(self) -> Windows:
        """Where each sample lies in its run."""
        return self.samples.windows

    @property
    def outputs_only(self) -> bool:
        """Whether the states are only read through the outputs that stand in for them."""
        return bool(self.samples.labels["outputs_only"])

    @property
    def channels(self) -> Channels:
        """What standardises the states."""
        return self.samples.outputs if self.outputs_only else self.samples.states

    @cached_property
    def D(self) -> Array:
        """The guess of the feedthrough, standardised."""
        y, u = self.samples.outputs, self.samples.inputs
        D = np.zeros((len(y), len(u))) if self.windows.D is None else self.windows.D
        return D * u.scale / y.scale[:, None]

    @property
    def instant(self) -> Array:
        """How far each output moves with the inputs at once."""
        return np.linalg.norm(self.D, axis=1)

    @cached_property
    def v(self) -> Array:
        """The inputs."""
        return self.samples.inputs.standardise(self.windows.u)

    @cached_property
    def x(self) -> Array:
        """The states, with guesses where they were not read, and less any feedthrough."""
        if self.outputs_only:
            return self.channels.standardise(self.windows.x) - self.v @ self.D.T
        return self.channels.standardise(self.windows.x)

    @cached_property
    def codes(self) -> Array:
        """The conditions."""
        return self.v[:, :0] if self.windows.codes is None else self.windows.codes

    @cached_property
    def readings(self) -> Array:
        """The states as they were measured, unless the outputs stand in, and then the outputs."""
        y = self.samples.outputs.standardise(self.windows.y)
        x = self.samples.states.standardise(self.windows.measured)
        return y if self.outputs_only else np.hstack([x, y])

    def starts(self, horizon: int, most: int, history: int, seed: int = 0) -> Array:
        """At most this many rows, for stretches that cover the runs and seldom overhang them.

        Each has ``history`` samples up to it. A stretch that begins in a gap would be wasted.
        """
        windows = replace(self.windows, delays=history)
        rows = windows.origins
        spacing = max(horizon // OVERLAP, len(windows.x) // most, 1)
        age = windows.age(rows)
        inside = (age == 0) | (windows.remaining[rows] + spacing > horizon)
        rows = rows[inside & (age % spacing == 0)]
        read = windows.read.take(windows.read.searchsorted(rows), mode="clip")
        later = (read > rows) & (read - rows < windows.remaining[rows])
        return np.sort(at_random(np.unique(np.where(later, read, rows)), most, seed))

    def stretches(self, starts: Array, horizon: int, held: bool = False) -> Stretches:
        """So many steps from each of these rows, with the held-out readings or the rest."""
        rows = self.windows.ahead(starts, horizon).T
        targets = self.readings[rows]
        ended = np.arange(horizon + 1)[:, None] > self.windows.remaining[starts]
        targets[ended | (self.held[rows] != held)] = np.nan
        return Stretches(rows, self.v[rows], targets)

    def window(self, rows: Array, delays: int) -> Array:
        """z at these rows, for a law whose state is a window."""
        before = rows[:, None] - np.arange(delays)
        parts = self.x[before], self.v[before[:, 1:]], self.codes[rows]
        return np.hstack([part.reshape(len(rows), -1) for part in parts])

    def belief(
        self, law: Law, observer: Observer, rows: Array, history: int
    ) -> tuple[Array, Array]:
        """What the observer makes of so many samples up to each row, or as many as its run has."""
        lags = np.arange(history)[::-1]
        before = rows[:, None] - np.minimum(lags, self.windows.position[rows, None])
        x, v = self.x[before], self.v[before]
        if self.outputs_only:
            x += v @ (self.D - law.sensor.outer[:, law.size : len(law.scale)]).T
        x[np.isnan(self.windows.measured[before])] = np.nan
        x[lags > self.windows.position[rows, None]] = np.nan
        return observer.belief(law, x, v, self.codes[rows], self.outputs_only)

    def model(self, law: Law, observer: Observer | None, delays: int) -> StateSpaceModel:
        """The law as a model that starts from so many samples."""
        model = StateSpaceModel(law=law, observer=observer, **self.samples.labels)
        model = replace(model, delays=delays, past=delays - 1 if self.v.size else 0)
        if not self.outputs_only:
            return model
        # A model's state is y − D u, where the fit's was y − D (u − its mean).
        offsets = np.tile(model.D @ self.samples.inputs.mean, 1 if observer else delays)
        mean = law.mean - np.pad(offsets, (0, len(law.mean) - len(offsets)))
        return replace(model, law=replace(law, mean=mean))
