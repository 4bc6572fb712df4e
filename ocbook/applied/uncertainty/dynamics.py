"""A model as the filter sees it: a step and a readout of z, with their slopes and their noise."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.applied.simulator.state_space import StateSpaceModel, Stepping
from ocbook.applied.uncertainty.arguments import as_deviation
from ocbook.applied.uncertainty.units import log_slopes
from ocbook.core.analysis.coordinates import Standardised
from ocbook.core.base import Array
from ocbook.core.models.covariances import Covariances
from ocbook.core.models.koopman import Model

FINEST = 1e-9  # no reading is taken to be more exact than this, in deviations
PRECISE = 0.2  # the variance of noise that is not worth filtering, over that of a step's error
# A function near each belief: its mean, its slope, and a root of what the slope leaves out, if any.
Local = tuple[Array, Array, Array | None]


class Dynamics(ABC):
    """What both kinds of model share. z is (ψ − mean) / scale, in the columns of ``basis``.

    Attributes:
        both: The channels of (x, y), side by side. ``readout`` gives them standardised.
        sensors, sensed: The channels that a user reads as y, and their place in (x, y). They are
            the states if there are no outputs, or if only outputs were measured.
        means, roots: Each belief about z at the start of a record.
        pushes: Multiples of ``process_root``, (age groups, beliefs, 1, 1).
        deviations: Of a reading, (age groups, lags in a window, beliefs, 1, channels).
        extra: The variance of each channel's noise, less what it was in the fit.
        exact: Which channels are states whose readings are taken as they come.
        lifts: Whether a window of exact readings gives the whole of z.
        first_code: The row of ψ at which the conditions begin.
        kept_noise: The variance of the noise that those readings still have.
    """

    basis: Array
    B: Array

    def __init__(
        self, model: Stepping, noise: ArrayLike | None, state_noise: ArrayLike | None
    ) -> None:
        if (known := model.uncertainty) is None:
            raise ValueError("model has no covariances, so it cannot be filtered. Fit it again.")
        observed = isinstance(model, StateSpaceModel) and model.observer is not None
        if observed:  # its state holds no window, and this filter takes the observer's place
            preprocessing = replace(model.preprocessing, start=model.start + 1 - model.delays)
            model = replace(model, delays=1, past=0, preprocessing=preprocessing)
            known = replace(known, early_readout=known.early_readout[:0], early_variance=np.ones(0))
        self.model = model
        self.known = known
        self.n = len(model.state_names)
        self.both = model.state_channels.joined(model.output_channels)
        direct = model.outputs_only or not model.output_names
        self.sensors = model.state_channels if direct else model.output_channels
        self.sensed = slice(self.n) if direct else slice(self.n, None)
        # An observer gives estimates of the outputs, and leaves their noise as its misfit.
        self._denoises = observed and model.outputs_only
        self.lifts = not observed
        self.first_code = len(model.window_names) - len(model.preprocessing.rows)
        if isinstance(model, StateSpaceModel):
            self.first_code = model.law.size - len(model.preprocessing.rows)
        self._set_readouts(*self._linear_parts())
        self.means, self.roots = self.beliefs()
        self._set_noise(noise, state_noise)
        self.process_root = np.asarray(np.linalg.qr(known.process_root @ self.basis, mode="r"))

    def beliefs(self) -> tuple[Array, Array]:
        """Means and roots of z: a record begins as the training runs did, or anywhere along one."""
        known = self.known
        roots = known.start_root, known.prior_root
        rank = max(map(len, roots))
        padded = np.stack([np.pad(root, [(0, rank - len(root)), (0, 0)]) for root in roots])
        return np.outer([1, 0], known.start_mean) @ self.basis, padded @ self.basis

    @abstractmethod
    def step(self, z: Array, root: Array, u: Array) -> Local:
        """The next z."""

    def readout(self, z: Array, root: Array, u: Array, lag: int) -> Local:
        """(x, y) for the window's sample at this lag, whose input is u."""
        return z @ self.rows[lag].T + (u @ self.D.T + self.offsets[lag]), self.rows[lag], None

    def from_window(self, x: Array, u: Array, codes: Array) -> Array:
        """z for whole windows of states and of inputs, each (batch, delays, ·), newest first."""
        own = x - u @ self.D[: self.n].T * self.both.scale[: self.n]
        parts = own.reshape(len(x), -1), u[:, 1 : 1 + self.model.past].reshape(len(x), -1), codes
        psi = self.model.lifted(np.hstack(parts))[:, : len(self.basis)]
        return (psi - self.known.mean) / self.known.scale @ self.basis

    def lifted(self, z: Array) -> Array:
        """ψ for each row of z."""
        psi = self.known.mean + self.known.scale * (z @ self.basis.T)
        return np.column_stack([psi, np.ones(len(z))]) if isinstance(self.model, Model) else psi

    def for_user(self, values: Array, std: Array) -> tuple[Array, Array]:
        """(x, y) and its deviation, with any logarithms undone."""
        if not self.model.preprocessing.logs:
            return values, std
        values = self.model.preprocessing.unlogged(values, self.both.names)
        return values, std * log_slopes(self.model, values, self.both.names)

    @abstractmethod
    def _linear_parts(self) -> tuple[Array, Array]:
        """Set the basis. Return the standardised W_h on ((ψ − mean) / scale, 1), and D."""

    def _set_noise(self, noise: ArrayLike | None, state_noise: ArrayLike | None) -> None:
        model = self.model
        known = self.known
        n = self.n
        d = self.model.delays
        by_age = np.ones((1, 1 + len(model.output_names))) if known.by_age is None else known.by_age
        # Only the first half of the beliefs know the record's age.
        aged = np.arange(len(self.means)) < len(self.means) / 2
        multiples = np.where(aged[:, None, None], by_age[:, None, None], 1)
        self.pushes = np.sqrt(multiples[..., :1])
        of_outputs = np.append(known.output_variance, known.early_variance).reshape(d, 1, 1, -1)
        of_outputs = of_outputs * multiples[:, None, ..., 1:]
        trained = np.zeros(n) if known.state_variance is None else known.state_variance
        # Where a step errs far more than a reading, lifting the reading beats filtering it.
        of_steps = np.sum(known.process_root[:, :n] ** 2, axis=0)
        of_states = np.where(trained < PRECISE * of_steps, 0, trained)
        self.kept_noise = np.zeros(len(self.both))
        if state_noise is None and (noise is None or self.sensed != slice(n)):
            self.kept_noise[:n] = trained - of_states
        if state_noise is not None:
            of_states = as_deviation("state_noise", state_noise, model, model.state_channels) ** 2
        self.extra = np.append(of_states - trained, np.zeros(len(model.output_names)))
        of_states = of_states + (of_outputs if self._denoises else np.zeros(n))
        of_states = np.broadcast_to(of_states, (*of_outputs.shape[:-1], n))
        variance = np.concatenate([of_states, of_outputs], axis=-1)
        if noise is not None:  # this sensor's noise replaces that of the training data
            rest = np.maximum(variance - np.append(of_states[0, 0, -1], known.sensor_variance), 0)
            own = as_deviation("noise", noise, model, self.sensors) ** 2
            variance[..., self.sensed] = rest[..., self.sensed] + own
            self.extra[self.sensed] = own - np.append(trained, known.sensor_variance)[self.sensed]
        self.exact = (variance[0, 0, -1, 0] < FINEST**2) & (np.arange(len(self.both)) < n)
        self.unseen = np.zeros(len(self.both))
        self.unseen[:n] = 0 if known.unseen_variance is None else known.unseen_variance
        self.deviations = np.maximum(np.sqrt(variance + self.unseen), FINEST)

    def _set_readouts(self, W_h: Array, D: Array) -> None:
        model = self.model
        known = self.known
        x = model.state_channels.repeated(model.delays)
        x_rows = self.basis[: len(x)] * (known.scale[: len(x)] / x.scale)[:, None]
        x_map = np.column_stack([x_rows, x.standardise(known.mean[: len(x)])])
        y_map = np.vstack([W_h, known.early_readout])
        y_map = np.column_stack([y_map[:, :-1] @ self.basis, y_map[:, -1]])
        y_map = x_map if model.outputs_only else y_map
        maps = np.hstack(
            [part.reshape(model.delays, -1, x_map.shape[1]) for part in (x_map, y_map)]
        )
        self.rows = maps[..., :-1].copy()
        self.offsets = maps[..., -1]
        x_direct = D if model.outputs_only else np.zeros((self.n, D.shape[1]))
        self.D = np.vstack([x_direct, D]) / self.both.scale[:, None]


class Linear(Dynamics):
    """z⁺ = A z + B u + drift."""

    model: Model

    def step(self, z: Array, root: Array, u: Array) -> Local:
        """The next z."""
        return z @ self.A.T + (u @ self.B.T + self.drift), self.A, None

    def _linear_parts(self) -> tuple[Array, Array]:
        z = Standardised.of(self.model)
        self.basis = basis = _reachable(z, self.known)
        self.A = basis.T @ z.A @ basis
        self.B = basis.T @ z.B
        self.drift = z.drift @ basis
        return np.column_stack([z.C, z.offset]), self.model.D


def _reachable(z: Standardised, known: Covariances) -> Array:
    """Orthonormal columns to filter in. With fewer samples than states, they are far fewer."""
    seen = np.vstack([known.prior_root, known.process_root])
    if len(seen) >= len(z.A):
        return np.eye(len(z.A))
    spanning = np.vstack([seen, known.prior_root @ z.A.T, known.prior_root @ z.A, z.B.T, z.drift])
    lengths = np.linalg.norm(spanning, axis=1)
    return scipy.linalg.orth(spanning.T / np.where(lengths > 0, lengths, 1), rcond=1e-10)
