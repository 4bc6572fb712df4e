"""What every example system can do: step, measure and simulate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array, require_count
from ocbook.core.data.labels import by_name, numbered
from ocbook.core.data.trajectories import Trajectories


@dataclass(frozen=True, kw_only=True)
class System(ABC):
    """A sampled system x[k+1] = f(x[k]), y[k] = h(x[k]).

    Attributes:
        low, high: Corners of the box that initial states are drawn from.
        steps: Steps per run.
        dt: The time between samples.

    >>> system = oc.systems.FiniteClosure()
    >>> run = system.simulate(initial=[[1, 2]], steps=1)
    >>> run.outputs[0][1], system.output(system.step(np.array([1.0, 2.0])))
    (array([-2.61]), array([-2.61]))
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    steps: int
    dt: float

    state_names: ClassVar[tuple[str, ...] | None] = None
    output_names: ClassVar[tuple[str, ...] | None] = None
    input_names: ClassVar[tuple[str, ...]] = ()
    time_unit: ClassVar[str] = ""

    @abstractmethod
    def step(self, x: Array, u: Array | None = None) -> Array:
        """The map f.

        Args:
            x, u: The state, (..., n), and any input, (..., m).

        Returns:
            The next state, (..., n).
        """

    @abstractmethod
    def output(self, x: Array) -> Array:
        """The map h.

        Args:
            x: The state, (..., n).

        Returns:
            The outputs, (..., p).
        """

    def simulate(
        self,
        runs: int = 300,
        *,
        seed: int = 0,
        steps: int | None = None,
        initial: ArrayLike | None = None,
        inputs: ArrayLike | None = None,
    ) -> Trajectories:
        """Runs from random initial states, or from given ones. Pandas is read by its labels.

        Args:
            runs, steps: How many runs, and steps in each. By default the system's ``steps``.
            initial: The first state of each run, (runs, n).
            inputs: (runs, steps + 1, m). Each row is held for one sample.
        """
        steps = self.steps if steps is None else steps
        require_count("runs", runs)
        require_count("steps", steps)
        if initial is None:
            initial = np.random.default_rng(seed).uniform(
                self.low, self.high, (runs, len(self.low))
            )
        initial = by_name("initial", initial, self.state_names or numbered("x", len(self.low)))
        inputs = by_name("inputs", inputs, self.input_names)
        states = [np.atleast_2d(np.asarray(initial, dtype=float))]
        if states[0].shape[1:] != (len(self.low),):
            raise ValueError(f"initial has shape {states[0].shape}. Give (runs, {len(self.low)}).")
        u = None if inputs is None else np.atleast_3d(np.asarray(inputs, dtype=float))
        expected = (len(states[0]), steps + 1, len(self.input_names))
        if u is not None and u.shape != expected:
            raise ValueError(f"inputs has shape {u.shape}. Give (runs, samples, m) = {expected}.")
        for k in range(steps):
            states.append(self.step(states[-1], None if u is None else u[:, k]))
        x = np.stack(states, axis=1)
        return Trajectories(
            x,
            self.output(x),
            self.dt,
            inputs=u,
            state_names=self.state_names,
            output_names=self.output_names,
            input_names=None if u is None else self.input_names,
            time_unit=self.time_unit,
        )


class ContinuousSystem(System):
    """A system whose step integrates dx/dt = rhs(x, u) for one sample interval.

    >>> spring = oc.systems.Mems(c=0, k3=0, dt=np.pi)
    >>> spring.rhs(np.array([1.0, 0.0])), spring.step(np.array([1.0, 0.0])).round(6) + 0
    (array([ 0., -1.]), array([-1.,  0.]))
    """

    @abstractmethod
    def rhs(self, x: Array, u: Array | None = None) -> Array:
        """The differential equation.

        Args:
            x, u: The state, (..., n), and any input, (..., m).

        Returns:
            dx/dt, (..., n).
        """

    def step(self, x: Array, u: Array | None = None) -> Array:
        """The state one sample later, with ``u`` held."""
        x = np.asarray(x, dtype=float)
        solution = scipy.integrate.solve_ivp(
            lambda _, flat: self.rhs(flat.reshape(x.shape), u).ravel(),
            (0, self.dt),
            x.ravel(),
            method="DOP853",
            rtol=1e-10,
            atol=1e-12,
        )
        if not solution.success:
            raise ValueError(f"{self} cannot be integrated from these states: {solution.message}")
        return solution.y[:, -1].reshape(x.shape)
