"""The output-constrained Koopman model, which every Koopman fit returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, read_only, summary_table
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Features
from ocbook.core.linalg import slowest_first
from ocbook.core.models.forecaster import Forecaster

if TYPE_CHECKING:
    import pandas as pd


def without(windows: Array, entries: slice) -> Array:
    """Each row less these entries."""
    return np.delete(windows, entries, axis=1) if windows[:, entries].shape[1] else windows


def lift_windows(features: tuple[Features, ...], windows: Array, past: slice = slice(0)) -> Array:
    """ψ = (window, φ, 1) for each row of ``windows``, where φ sees all but the ``past`` inputs."""
    observables = (phi(without(windows, past)) for phi in features)
    return np.hstack([windows, *observables, np.ones((len(windows), 1))])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Forecaster):
    """ψ(x[k+1]) = K ψ(x[k]) + B u[k] and y[k] = W_h ψ(x[k]) + D u[k], in the user's units.

    ψ starts with the states, newest sample first, then any past inputs and conditions, and ends
    with the constant 1. With a stride, K advances that many samples, and W_h and B have one block
    per sample, newest first. Outputs that stand in for the states do so less their feedthrough, as
    y − D u. For a channel under ``log``, x or y is the logarithm.

    Attributes:
        K: (size, size). The constant and the conditions have exact rows of the identity.
        W_h: (stride · p, size).
        B: (size, stride · m).
        D: (p, m). Zero unless the data shows that an output answers an input at once.
        features: The fitted observables before the constant, functions of states and conditions.
        uncertainty: The covariances of its errors, for ``estimate_state``.
        stages: For a sequential fit, the model after each of its three stages.
        dt: The time between samples.
        delays, stride: The samples in a window, and the samples that K advances.
        choices: What the fit decided, and why.
        history: The loss and validation error during training, for a neural dictionary.

    >>> model = oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1]))
    >>> model.K.round(6) + 0
    array([[0.5, 0. ],
           [0. , 1. ]])
    """

    K: Array
    W_h: Array
    B: Array
    D: Array
    features: tuple[Features, ...]
    stages: tuple[Model, ...] = ()

    @property
    def size(self) -> int:
        """The number of rows of ψ, which are states, observables and the constant."""
        return len(self.K)

    @property
    def has_feedthrough(self) -> bool:
        """Whether D is not zero."""
        return bool(self.D.any())

    @property
    def constant_rows(self) -> Array:
        """The rows of ψ that never change, which are those of the conditions and the last."""
        return np.append(
            self._past_rows.stop + np.arange(len(self.preprocessing.rows)), self.size - 1
        )

    @property
    def _past_rows(self) -> slice:
        first = self.delays * len(self.state_names)
        return slice(first, first + self.past * len(self.input_names))

    @property
    def fitted_rows(self) -> Array:
        """The rows of ψ that a step must predict. The others are constant, or copy known values."""
        newest = np.arange(self.stride * len(self.state_names))
        observables = np.arange(self._past_rows.stop + len(self.preprocessing.rows), self.size - 1)
        return np.append(newest, observables)

    def shifted(self, change: Array) -> Model:
        """The model with this flat matrix added to the fitted rows of (K, B), then to (W_h, D)."""
        rows = self.fitted_rows
        p, m = self.D.shape
        of_steps, of_outputs = np.vsplit(change.reshape(len(rows) + len(self.W_h), -1), [len(rows)])
        step = np.hstack([self.K, self.B])
        step[rows] += of_steps
        K, B = np.hsplit(step, [self.size])
        W_h = self.W_h + of_outputs[:, : self.size]
        D = self.D + of_outputs[:p, step.shape[1] - m :]
        return replace(self, K=K, B=B, W_h=W_h, D=D)

    @cached_property
    def eigenvalues(self) -> Array:
        """K's eigenvalues by falling magnitude, with an exact 1 for each constant row."""
        held = self.constant_rows
        moving = np.delete(np.delete(self.K, held, axis=0), held, axis=1)
        values = np.append(np.ones(len(held), complex), np.linalg.eigvals(moving))
        return read_only(values[slowest_first(values)])

    @property
    def observable_names(self) -> tuple[str, ...]:
        """A label for each row of ψ."""
        seen = self.window_names[: self._past_rows.start] + self.preprocessing.rows
        return (
            *self.window_names,
            *(name for phi in self.features for name in phi.names(seen)),
            "1",
        )

    def lift(
        self, x: ArrayLike, inputs: ArrayLike | None = None, *, conditions: Any = None
    ) -> Array:
        """ψ(x): from (..., n), or (..., delays, n) oldest first, to (..., size).

        A model whose window holds inputs needs those at the same samples, (..., delays, m).
        ``conditions`` are as in ``predict``.

        Returns:
            (..., size), in the order of ``observable_names``.

        >>> halving = oc.Trajectories(0.5 ** np.arange(9))
        >>> oc.fit_dynamics(halving, oc.Polynomial(2)).lift([3])
        array([3., 9., 1.])
        """
        x = self.as_states(x)
        batch = x.reshape(-1, *x.shape[-2:])
        u = np.tile(self.input_channels.mean, (len(batch), self.delays, 1))
        if inputs is not None or (self.outputs_only and self.has_feedthrough):
            u = self._checked("inputs", inputs, len(batch), self.delays)
        past = None if inputs is None else u[:, self.delays - 1 - self.past : -1]
        windows = self.as_windows(batch, past, u[:, -1], conditions)
        return self.lifted(windows).reshape(*x.shape[:-2], -1)

    def lifted(self, windows: Array) -> Array:
        """ψ for each row of flat windows, unchecked."""
        return lift_windows(self.features, windows, self._past_rows)

    def view(self, windows: Windows) -> Windows:
        """The same samples, with windows of this model's kind."""
        D = self.D if self.has_feedthrough else None
        return replace(super().view(windows), D=D, outputs_only=self.outputs_only)

    def _guessed(self, steady: Array) -> Array:
        """The past inputs that went with such states in the training runs, by regression."""
        known = self.uncertainty
        if known is None:
            return steady
        n = self._past_rows.start
        width = self._past_rows.stop
        slopes = np.linalg.lstsq(known.prior_root[:, :n], known.prior_root[:, n:width], 1e-9)[0]
        z = (steady[:, :n] - known.mean[:n]) / known.scale[:n]
        past = known.mean[n:width] + known.scale[n:width] * (z @ slopes)
        return np.hstack([steady[:, :n], past, steady[:, width:]])

    def step(self, psi: Array, u: Array) -> Array:
        """K ψ + B u, unchecked.

        Args:
            psi, u: (batch, size) and (batch, stride · m).

        Returns:
            The next ψ, (batch, size).

        >>> model = oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1]))
        >>> model.step(model.lift([[6]]), np.empty((1, 0))).round(6)
        array([[3., 1.]])
        """
        return psi @ self.K.T + u @ self.B.T if u.size else psi @ self.K.T

    def rollout(self, windows: Array, inputs: Array, relift: bool = False) -> tuple[Array, Array]:
        """Lift once, then apply K. With ``relift``, lift each window that K gives again."""
        psi = self.lifted(windows)
        batch, samples, m = inputs.shape
        n, p = len(self.state_names), len(self.output_names)
        steps = samples - 1
        stride = self.stride
        blocks = ceil(steps / stride)
        # Inputs past the last step cannot be known, so the last one is held to fill its block.
        held = inputs[:, np.minimum(np.arange(blocks * stride), steps)]
        newest_first = held.reshape(batch, blocks, stride, m)[:, :, ::-1]
        drive = newest_first.reshape(batch, blocks, stride * m)
        states = np.empty((blocks + 1, batch, stride * n))
        outputs = np.empty((blocks + 1, batch, stride * p))
        with np.errstate(over="ignore", invalid="ignore"):
            for block in range(blocks + 1):
                if block:
                    psi = self.step(psi, drive[:, block - 1])
                    psi = self.lifted(psi[:, : windows.shape[1]]) if relift else psi
                states[block] = psi[:, : stride * n]
                outputs[block] = psi @ self.W_h.T

        def in_time_order(values: Array, width: int) -> Array:
            oldest_first = values.reshape(blocks + 1, batch, stride, width)[:, :, ::-1]
            runs = oldest_first.swapaxes(0, 1).reshape(batch, (blocks + 1) * stride, width)
            return runs[:, stride - 1 : stride + steps]  # from the first window's newest sample

        x, y = in_time_order(states, n), in_time_order(outputs, p)
        if not self.has_feedthrough:
            return x, y
        direct = inputs @ self.D.T
        if self.outputs_only:
            x = x + direct
        return x, y + direct

    def to_frame(self) -> pd.DataFrame:
        """A summary of the model."""
        # A constant's 1 says nothing about stability.
        constants = np.flatnonzero(self.eigenvalues == 1)[: len(self.constant_rows)]
        others = np.delete(self.eigenvalues, constants)
        radius = f"{np.abs(others).max():.4f}"
        own = {"size (rows of ψ)": self.size, "largest |eigenvalue|": radius}
        return summary_table({**self._summary(), **own})
