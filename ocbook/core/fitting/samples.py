"""What an estimator is given, and what it returns. Both are in standardised coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.data.channels import Channels
from ocbook.core.data.preprocessing import Preprocessing
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Features
from ocbook.core.models.koopman import Model, without

TYPICAL = 4096  # windows that stand for all of them, where the cost must not grow with the data
STEPS_PER_TIME_SCALE = 3  # finer than this, successive samples repeat one another


@dataclass(frozen=True, eq=False)
class Matrices:
    """ψ⁺ = K ψ + B u and y = W_h ψ for ψ = (z, past u, conditions, φ, 1). Only φ is unscaled."""

    features: tuple[Features, ...]
    K: Array
    W_h: Array
    B: Array


NOTHING = Matrices((), np.empty((0, 1)), np.empty((0, 1)), np.empty((0, 0)))


@dataclass(frozen=True, eq=False)
class Samples:
    """The windows to fit, and how to standardise them.

    Attributes:
        basis: For wide data, orthonormal columns that reduce each standardised sample.
        fixed: Observables that ψ already has, and the leading rows of K, B and W_h that an
            earlier stage settled. Those rows read nothing that is added.
    """

    windows: Windows
    states: Channels
    outputs: Channels
    inputs: Channels
    dt: float
    time_unit: str
    basis: Array | None = None
    fixed: Matrices = NOTHING

    @classmethod
    def of(
        cls,
        data: Trajectories,
        delays: int = 1,
        stride: int = 1,
        preprocessing: Preprocessing | None = None,
    ) -> Samples:
        """These runs, standardised by their own means and deviations."""
        windows = Windows.of(data, delays, stride, preprocessing)
        return cls(
            replace(windows, outputs_only=data.outputs_only),
            Channels.of([windows.x], data.state_names),
            Channels.of([windows.y], data.output_names),
            Channels.of(data.inputs, data.input_names),
            data.dt,
            data.time_unit,
        )

    @property
    def state_width(self) -> int:
        """Entries of z for one sample."""
        return len(self.states) if self.basis is None else self.basis.shape[1]

    @property
    def width(self) -> int:
        """Entries of ψ before anything is added, without the constant."""
        return self.condition_rows.stop + sum(map(len, self.fixed.features))

    @property
    def past_rows(self) -> slice:
        """Where ψ holds the past inputs."""
        first = self.windows.delays * self.state_width
        return slice(first, first + self.windows.past * len(self.inputs))

    @property
    def condition_rows(self) -> slice:
        """Where ψ holds the conditions."""
        return slice(
            self.past_rows.stop, self.past_rows.stop + len(self.windows.preprocessing.rows)
        )

    @property
    def seen_width(self) -> int:
        """How many entries of a window the observables are functions of."""
        return self.windows.delays * len(self.states) + len(self.windows.preprocessing.rows)

    @property
    def _past_entries(self) -> slice:
        first = self.windows.delays * len(self.states)
        return slice(first, first + self.windows.past * len(self.inputs))

    @property
    def fits_readout_alone(self) -> bool:
        """Whether new observables serve only to read y, since the states' rows are fixed."""
        return len(self.fixed.K) > 0 and len(self.fixed.W_h) == 0

    @cached_property
    def coarse_step(self) -> int:
        """The estimators' unit of time, in applications of K: 1, unless the sampling is fine."""
        quickest = self.windows.time_scales.min() / self.windows.stride
        return max(1, int(quickest / STEPS_PER_TIME_SCALE))

    @cached_property
    def typical(self) -> Array:
        """A bounded selection of windows in the user's units, with some from the runs' starts."""
        windows = self.windows
        if len(windows.rows) <= TYPICAL:
            return windows.states(windows.rows)
        anywhere = at_random(windows.rows, TYPICAL)
        starts = at_random(windows.firsts, TYPICAL // 16)
        return windows.states(np.union1d(anywhere, starts))

    def z(self, windows: Array) -> Array:
        """Standardised, and if need be reduced, states for (..., samples · n) windows."""
        samples = self.states.standardise(windows.reshape(-1, len(self.states)))
        reduced = samples if self.basis is None else samples @ self.basis
        count = windows.shape[-1] // len(self.states)
        return reduced.reshape(*windows.shape[:-1], count * self.state_width)

    def seen(self, windows: Array) -> Array:
        """The part of each window that observables are functions of."""
        return without(windows, self._past_entries)

    def y(self, rows: Array) -> Array:
        """The standardised outputs of these windows."""
        return self.outputs.repeated(self.windows.stride).standardise(self.windows.outputs(rows))

    def u(self, rows: Array) -> Array:
        """The standardised inputs that follow these windows."""
        return self.inputs.repeated(self.windows.stride).standardise(self.windows.inputs(rows))

    def psi(self, windows: Array, features: tuple[Features, ...]) -> Array:
        """(z, past u, conditions, φ, 1) for each row of windows in the user's units."""
        x, past, codes = np.split(windows, [self._past_entries.start, self._past_entries.stop], 1)
        past = self.inputs.repeated(self.windows.past).standardise(past)
        observables = (phi(self.seen(windows)) for phi in features)
        return np.hstack([self.z(x), past, codes, *observables, np.ones((len(x), 1))])

    def matrices(self, features: tuple[Features, ...], K: Array, W_h: Array, B: Array) -> Matrices:
        """Complete the rows of (z, φ) with the constant's row, and put the fixed rows in place."""
        size = K.shape[1]
        m = B.shape[1]
        K = np.vstack([K, np.eye(1, size, size - 1)])
        B = np.vstack([B, np.zeros(m)])

        # Past inputs only move along: the newest are this step's, and the rest were there before.
        past = np.arange(size)[self.past_rows]
        older = past[m:]
        K[past] = 0
        K[older, older - m] = 1
        B[past] = np.eye(len(past), m)

        held = self.condition_rows
        K[held] = np.eye(held.stop - held.start, size, held.start)
        B[held] = 0

        fixed = self.fixed
        if len(fixed.K):
            K[: len(fixed.K)] = widen(fixed.K, size)
            B[: len(fixed.K)] = fixed.B
        if len(fixed.W_h):
            W_h = widen(fixed.W_h, size)
        return Matrices(features, K, W_h, B)

    def model(self, matrices: Matrices) -> Model:
        """The same matrices in the user's units."""
        to_user, from_user = self._change_of_units(len(matrices.K))
        y = self.outputs.repeated(self.windows.stride)
        u = self.inputs.repeated(self.windows.stride)
        K = to_user @ matrices.K @ from_user
        B = to_user @ matrices.B / u.scale
        W_h = y.scale[:, None] * matrices.W_h @ from_user
        # The means of u and y go into the constant's column.
        K[:, -1] -= B @ u.mean
        W_h[:, -1] += y.mean
        p, m = len(self.outputs), len(self.inputs)
        D = np.zeros((p, m)) if self.windows.D is None else self.windows.D[:p]
        return Model(K=K, W_h=W_h, B=B, D=D, features=matrices.features, **self.labels)

    def _change_of_units(self, size: int) -> tuple[Array, Array]:
        """The matrices that take a standardised ψ of this size to the user's, and back."""
        x = self.states.repeated(self.windows.delays)
        per_sample = np.eye(len(self.states)) if self.basis is None else self.basis
        basis = np.kron(np.eye(self.windows.delays), per_sample)
        if self.windows.past:
            past = self.inputs.repeated(self.windows.past)
            x = x.joined(past)
            basis = scipy.linalg.block_diag(basis, np.eye(len(past)))
        full, reduced = basis.shape
        # What follows the window in ψ is copied as it is.
        to_user = np.eye(size + full - reduced, size, reduced - full)
        from_user = to_user.T.copy()
        to_user[:full, :reduced] = x.scale[:, None] * basis
        to_user[:full, -1] = x.mean
        from_user[:reduced, :full] = basis.T / x.scale
        from_user[:reduced, -1] = -(x.mean / x.scale) @ basis
        return to_user, from_user

    @property
    def labels(self) -> dict[str, Any]:
        """The fields that every kind of model takes from its data."""
        return {
            "state_channels": self.states,
            "output_channels": self.outputs,
            "input_channels": self.inputs,
            "dt": self.dt,
            "time_unit": self.time_unit,
            "delays": self.windows.delays,
            "stride": self.windows.stride,
            "preprocessing": self.windows.preprocessing,
            "past": self.windows.past,
            "outputs_only": self.windows.outputs_only and len(self.outputs) > 0,
        }


def widen(rows: Array, size: int) -> Array:
    """Insert zero columns before the constant's, up to ``size`` columns."""
    return np.insert(rows, [-1] * (size - rows.shape[1]), 0.0, axis=1)
