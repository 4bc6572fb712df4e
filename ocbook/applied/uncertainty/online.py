"""Read the state from the sensor as the readings arrive."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.alarms import warn_of_faults, warn_of_wild
from ocbook.applied.uncertainty.arguments import as_row
from ocbook.applied.uncertainty.extended import dynamics_of
from ocbook.applied.uncertainty.filtering import Estimator
from ocbook.core.base import Array


class Filter:
    """The filter of ``estimate_state``, one sample at a time, in memory that does not grow.

    At each sample call ``update`` with the readings, use the estimate, and call ``advance`` with
    the input that you apply. The options and warnings are those of ``estimate_state``, but each
    warning is given only once for a channel.

    >>> x = np.array(oc.systems.Mems(k3=0).simulate(10).states)  # a linear oscillator
    >>> model = oc.fit_direct(oc.Trajectories(x, x[..., :1]), oc.Polynomial(1))
    >>> online = oc.Filter(model)
    >>> for reading in model.predict([1, -0.5], steps=2).outputs:
    ...     online.update(reading)
    ...     online.advance()
    >>> np.allclose(online.state, model.predict([1, -0.5], steps=3).states[-1])
    True
    """

    def __init__(
        self,
        model: Stepping,
        *,
        noise: ArrayLike | None = None,
        state_noise: ArrayLike | None = None,
        conditions: Any = None,
    ) -> None:
        self.model = model
        self._dynamics = dynamics_of(model, noise, state_noise)
        self._filter = Estimator(self._dynamics, model.preprocessing.codes(conditions, 1))
        self._running = [self._filter]
        # No controller can act on a first window that lies partly ahead, so a second steps in.
        if model.delays > model.stride:
            self._running.append(Estimator(self._dynamics, self._filter.codes))
            self._running[1].skip_unread()
        self._told: set[int] = set()
        self._far_u = False
        if early := self._filter.place:
            warnings.warn(
                f"This model was fitted with start={model.start}, so the first update must be a "
                f"run's sample {early} or a later one. To filter earlier ones, fit without start.",
                stacklevel=2,
            )

    def update(
        self, y: ArrayLike | None, u: ArrayLike | None = None, *, states: ArrayLike | None = None
    ) -> None:
        """Take this sample's readings, (p,), and any measured ``states``, (n,). NaN is a miss.

        If the model has no outputs, ``y`` holds states. With feedthrough, a reading depends on the
        input ``u``, (m,), that acted while it was made. By default that is the last one applied, as
        in a loop that reads before it acts, or at first the training mean. To replay a record in
        which each row's input acts on that row's reading, give ``u``.
        """
        running = self._filter
        readings = np.full(running.wild.shape, np.nan)
        if states is not None:
            readings[0, : self._dynamics.n] = as_row("states", states, self.model.state_channels)
        if y is not None:
            readings[0, self._dynamics.sensed] = as_row("y", y, self._dynamics.sensors)
        if u is not None:
            self._hold(u)
        for each in self._running:
            each.update(readings)
        watches = {j: watch for j, (watch,) in running.watches.items()}
        if wild := [j for j in watches if running.wild[0, j] and j not in self._told]:
            self._told.update(wild)
            warn_of_wild([(watches[j].name, running.place, "") for j in wild])
        warn_of_faults([(watch, "") for watch in watches.values() if watch.since == running.place])

    def advance(self, u: ArrayLike | None = None) -> None:
        """Move to the next sample, with the input ``u``, (m,), held until then."""
        if u is not None or self.model.input_names:
            self._hold(u)
        for each in self._running:
            each.advance()
        if self._filter.lag < self.model.stride:
            del self._running[1:]

    @property
    def state(self) -> Array:
        """The estimate of x, (n,)."""
        return self._dynamics.for_user(*self._filter.read())[0][0, : self._dynamics.n]

    @property
    def std(self) -> Array:
        """Its standard deviation, (n,)."""
        return self._dynamics.for_user(*self._filter.read())[1][0, : self._dynamics.n]

    @property
    def lifted(self) -> Array:
        """The estimate of ψ, or of a state-space model's s, (size,).

        With delays, its window ends at the present sample, or with a stride, in its block. Samples
        from before the first update are estimated too.
        """
        return self._running[-1].lifted()[0]

    @property
    def innovation(self) -> Array:
        """The last ``y`` less what was expected, as in ``Estimate.innovations``."""
        return self._filter.innovation[0, self._dynamics.sensed]

    @property
    def set_aside(self) -> Array:
        """Whether each entry of the last ``y`` was wild, and so left unused."""
        return self._filter.wild[0, self._dynamics.sensed]

    def _hold(self, u: ArrayLike | None) -> None:
        channels = self.model.input_channels
        row = as_row("u", u, channels, missing=False)
        self._far_u = self._far_u or channels.warn_if_far("Input", row)
        for each in self._running:
            each.hold(row[None])
