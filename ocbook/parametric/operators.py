"""A polynomial differential equation at one parameter value, and its solutions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from math import comb
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Result
from ocbook.core.data.labels import Names
from ocbook.core.models.forecaster import DIVERGED
from ocbook.core.models.results import DivergenceWarning
from ocbook.parametric.checks import as_real, as_run, as_times

if TYPE_CHECKING:
    import pandas as pd

Input = Callable[[float], ArrayLike] | ArrayLike | None
Drive = Callable[[float], Array]  # the input, checked, by the time since some origin

IMPLICIT = ("LSODA", "BDF", "Radau")
EXPLICIT = ("DOP853", "RK45", "RK23")
INPUT_PROBES = 20_000
MOST_STEPS = 100_000  # between two output times


def widths(kinds: str, r: int, m: int) -> tuple[int, ...]:
    """The number of columns of each operator, for r states and m inputs."""
    table = {"c": 1, "A": r, "H": comb(r + 1, 2), "G": comb(r + 2, 3), "B": m, "N": m * r}
    return tuple(table[kind] for kind in kinds)


def factors(kinds: str, r: int, m: int) -> Array:
    """Each term as a product of three entries of (q, u, 1), by index: (3, terms)."""
    states, inputs = range(r), range(r, r + m)
    one = r + m
    table: dict[str, Iterable[tuple[int, int, int]]] = {
        "c": [(one, one, one)],
        "A": ((i, one, one) for i in states),
        "H": ((i, j, one) for i in states for j in range(i + 1)),
        "G": ((i, j, k) for i in states for j in range(i + 1) for k in range(j + 1)),
        "B": ((a, one, one) for a in inputs),
        "N": ((a, i, one) for a in inputs for i in states),
    }
    return np.array([term for kind in kinds for term in table[kind]]).T


@dataclass(frozen=True, eq=False, repr=False)
class Operators(Result):
    """dq/dt = c + A q + H q⁽²⁾ + G q⁽³⁾ + B u + N (u ⊗ q).

    q⁽²⁾ lists qᵢqⱼ for i ≥ j, and q⁽³⁾ lists qᵢqⱼqₖ for i ≥ j ≥ k, with the last index fastest.
    Each operator in ``kinds`` is an attribute of that name; ``c`` has shape (r,).

    Attributes:
        matrix: The operators side by side, in the order of ``kinds``, (r, terms).
        input_count: m.
        state_scale: Each state's largest training magnitude, (r,). It sets absolute tolerances.
        state_names, input_names: The training runs' labels, by which pandas arguments are read.

    >>> decay = oc.parametric.Operators("cA", np.array([[1.0, -1.0]]), 0, np.ones(1))
    >>> decay.predict([0], [0, np.log(2)]).round(8)
    array([[0. , 0.5]])
    >>> decay.rhs(0, [3]), decay.jacobian(0, [3])
    (array([-2.]), array([[-1.]]))
    """

    kinds: str
    matrix: Array
    input_count: int
    state_scale: Array
    state_names: Names = ()
    input_names: Names = ()

    def __getattr__(self, kind: str) -> Array:
        if len(kind) != 1 or kind not in self.kinds:
            raise AttributeError(f"These operators have no {kind!r}.")
        edges = np.cumsum(widths(self.kinds, len(self.matrix), self.input_count))
        block = np.split(self.matrix, edges, axis=1)[self.kinds.index(kind)]
        return block[:, 0] if kind == "c" else block

    def rhs(self, t: float, state: ArrayLike, input_func: Input = None) -> Array:
        """dq/dt at time ``t``. The input is a function of time, or its value.

        Args:
            state: (r,).

        Returns:
            (r,).
        """
        return self._rhs(self._drive(input_func, t), 0, self._state("state", state))

    def jacobian(self, t: float, state: ArrayLike, input_func: Input = None) -> Array:
        """The derivative of ``rhs`` with respect to the state, at time ``t``.

        Args:
            state: (r,).

        Returns:
            (r, r).
        """
        return self._jacobian(self._drive(input_func, t), 0, self._state("state", state))

    def predict(
        self,
        state0: ArrayLike,
        t: ArrayLike,
        input_func: Input = None,
        *,
        method: str = "LSODA",
        rtol: float = 1e-10,
        atol: ArrayLike | None = None,
    ) -> Array:
        """Integrate from ``state0``.

        Args:
            state0, t: The state at ``t[0]``, (r,), and increasing times, (k,).
            input_func: A function of time, or (m, k) values, each held until the next. A
                pulse is found if it covers one of ``t`` or 1/20,000 of the whole interval.
            method: A method of ``scipy.integrate.solve_ivp``. The default adapts to stiffness.
            rtol, atol: The tolerances. ``atol`` is a number or (r,), and defaults to rtol / 100
                of each state's scale.

        Returns:
            The states at those times, (r, k). After a blow-up they are NaN, with a warning.
        """
        if method not in IMPLICIT + EXPLICIT:
            raise ValueError(f"method is {method!r}. Choose one of {IMPLICIT + EXPLICIT}.")
        state = self._state("state0", state0)
        times = as_times("t", t)
        reach = DIVERGED * (self.state_scale + np.abs(state))
        atol = rtol / 100 * self.state_scale if atol is None else atol
        states = np.full((len(state), len(times)), np.nan)
        states[:, 0] = state
        filled = 1
        steps = 0
        for start, stop, drive in self._intervals(times, input_func):
            # Each interval counts time from 0. On the user's clock, rounding could swamp a step.
            due = times[filled : times.searchsorted(stop, side="right")] - start
            options = {"jac": partial(self._jacobian, drive)} if method in IMPLICIT else {}
            stepper = getattr(scipy.integrate, method)(
                partial(self._rhs, drive), 0, state, stop - start, rtol=rtol, atol=atol, **options
            )
            while stepper.status == "running":
                with np.errstate(over="ignore", invalid="ignore"):
                    stepper.step()
                state = stepper.y
                steps += 1
                stalled = stepper.status == "failed" or steps > MOST_STEPS
                if stalled or not (np.abs(state) < reach).all():
                    fate = "blows up, or is too fast to follow," if stalled else "blows up"
                    warnings.warn(
                        f"The solution {fate} at t = "
                        f"{start + stepper.t:.6g}, so later states are NaN. Regularise the fit, "
                        "or start nearer to the training data.",
                        DivergenceWarning,
                        stacklevel=2,
                    )
                    return states
                if passed := int(due.searchsorted(stepper.t, side="right")):
                    states[:, filled : filled + passed] = stepper.dense_output()(due[:passed])
                    due = due[passed:]
                    filled += passed
                    steps = 0
        return states

    def to_frame(self) -> pd.DataFrame:
        """One row per state's equation and one column per term."""
        import pandas as pd

        r, m = len(self.matrix), self.input_count
        names = [f"q{i + 1}" for i in range(r)] + [f"u{a + 1}" for a in range(m)] + [""]
        terms = [" ".join(names[i] for i in term).strip() or "1" for term in self._factors.T]
        return pd.DataFrame(self.matrix, [f"d{name}/dt" for name in names[:r]], terms)

    def _shown(self) -> pd.DataFrame:
        return self.to_frame().T.map("{:z.4g}".format)  # terms far outnumber states

    @cached_property
    def _factors(self) -> Array:
        return factors(self.kinds, len(self.matrix), self.input_count)

    def _rhs(self, drive: Drive, t: float, state: Array) -> Array:
        a, b, c = np.concatenate([state, drive(t), [1]])[self._factors]
        return self.matrix @ (a * b * c)

    def _jacobian(self, drive: Drive, t: float, state: Array) -> Array:
        values = np.concatenate([state, drive(t), [1]])
        a, b, c = values[self._factors]
        slopes = np.zeros((len(a), len(values)))
        np.add.at(slopes, (np.arange(len(a)), self._factors), [b * c, a * c, a * b])
        return self.matrix @ slopes[:, : len(state)]

    def _state(self, name: str, values: ArrayLike) -> Array:
        state = np.atleast_1d(as_real(name, values, self.state_names))
        if state.shape != self.state_scale.shape:
            raise ValueError(f"{name} has shape {state.shape}. Give {self.state_scale.shape}.")
        return state

    def _drive(self, given: Input, origin: float) -> Drive:
        """The input as a function of the time since ``origin``, checked there."""
        value = np.empty(0) if given is None else given(origin) if callable(given) else given
        u = np.atleast_1d(as_real("input_func", value, self.input_names))
        if u.shape != (self.input_count,):
            raise ValueError(
                f"input_func gives {u.size} value(s) at a time, but the model has "
                f"{self.input_count} input(s). Give that many."
            )
        if not callable(given):
            return lambda _: u
        if hasattr(value, "iloc"):
            return lambda t: as_real("input_func", given(origin + t), self.input_names)
        return lambda t: np.atleast_1d(given(origin + t))

    def _intervals(self, times: Array, given: Input) -> Iterable[tuple[float, float, Drive]]:
        """Intervals on which the input is constant or monotonic, so that none hides a pulse."""
        if given is None or callable(given):
            drive = self._drive(given, times[0])
            edges = np.unique(times[[0, -1]])
            if given is not None and len(times) > 1:
                counts = np.ceil(np.diff(times) / np.ptp(times) * INPUT_PROBES)
                probes = np.interp(np.arange(counts.sum() + 1), np.r_[0, counts.cumsum()], times)
                u = as_real("input_func", [drive(probe - times[0]) for probe in probes])
                turns = np.diff(np.sign(np.diff(u, axis=0)), axis=0).any(axis=1)
                edges = np.union1d(edges, probes[1:-1][turns])
            return ((start, stop, self._drive(given, start)) for start, stop in pairwise(edges))
        u = np.atleast_2d(as_run("input_func", given, self.input_names))
        if u.shape != (shape := (self.input_count, len(times))):
            raise ValueError(f"input_func has shape {u.shape}. Give (m, len(t)) = {shape}.")
        edges = np.unique(np.r_[0, np.flatnonzero(np.diff(u).any(axis=0)) + 1, len(times) - 1])
        return ((times[a], times[b], self._drive(u[:, a], 0)) for a, b in pairwise(edges))
