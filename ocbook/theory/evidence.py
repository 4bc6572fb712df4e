"""A model and measured runs, in coordinates where errors can be compared."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ocbook._base import Array
from ocbook.data.channels import mean_and_scale
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.model import Model, lift_windows
from ocbook.systems import FiniteClosure
from ocbook.theory.representation import Representation, evaluate, require_size
from ocbook.theory.verdicts import Check, Claim

Koopman = Model | Representation | FiniteClosure

ROUNDING = 1e-9
LOOSEST = 0.01  # a fit with a larger relative error can refute a statement but not confirm it
SAFETY = 3  # thresholds are this multiple of the fit's error
MOST_SAMPLES = 4000
MOST_ROWS = 1000


def worst(errors: Array) -> float:
    """The largest root mean square of a column, skipping NaN. NaN if a column has no value."""
    return float(np.max(rms(errors), initial=0))


def rms(errors: Array) -> Array:
    """Each column's root mean square, skipping NaN."""
    counts = np.isfinite(errors).sum(axis=0)
    return np.sqrt(np.nansum(np.abs(errors) ** 2, axis=0) / np.where(counts, counts, np.nan))


def spread(errors: Array) -> float:
    """The largest root mean square of any unit combination of the columns."""
    return float(np.linalg.norm(errors, 2) / np.sqrt(len(errors))) if errors.size else 0.0


class Evidence:
    """Samples of z = whiten · ψ, whose entries are orthonormal on the data, one per row.

    Dependent rows of ψ drop out, outputs are in deviations, and the response to inputs is
    subtracted. So no check depends on units or on how ψ was mixed.

    Attributes:
        K, W, B: The model in these coordinates.
        now, later: z before and after one application of K.
        constant: The function 1 as a row of coefficients if ψ ends with it, else no rows.
        floor, loosest: The least threshold, and the greatest at which a statement may hold.
    """

    def __init__(self, model: Koopman, data: Trajectories) -> None:
        if not (isinstance(model, Koopman) and isinstance(data, Trajectories)):
            raise TypeError(
                "Give a Koopman Model or Representation, then Trajectories; got "
                f"{type(model).__name__} and {type(data).__name__}."
            )
        require_size("The size of ψ", len(model.K), MOST_ROWS, "Fit a smaller dictionary.")
        self.model, self.fitted = model, isinstance(model, Model)
        self.windows = windows = _windows(model, data)
        self.rows = windows.pairs
        if len(self.rows) > MOST_SAMPLES:
            self.rows = np.random.default_rng(0).choice(self.rows, MOST_SAMPLES, replace=False)
        x = windows.states(np.append(self.rows, self.rows + windows.stride))
        self.psi = psi = self.lift(x)
        self.state_inclusive = np.array_equal(psi[:, : x.shape[1]], x)

        # Where ψ has a constant, centring the rest keeps large offsets from swamping them.
        constant = (psi[:, -1] == 1).all()
        mean, self.psi_scale = mean_and_scale(psi)
        centre = np.append(mean[:-1], 0) * constant
        shift = np.outer(centre, np.eye(len(centre))[-1])
        _, singular, Vt = np.linalg.svd((psi - centre) / self.psi_scale, full_matrices=False)
        rank = max(np.sum(singular > 1e-10 * singular[0]), 1)
        sizes = np.maximum(singular[:rank, None], 1e-10) / np.sqrt(len(psi))
        whiten = Vt[:rank] / sizes / self.psi_scale
        unwhiten = (Vt[:rank] * sizes * self.psi_scale).T
        self.whiten, self.unwhiten = whiten - whiten @ shift, unwhiten + shift @ unwhiten
        self.now, self.later = np.split((psi - centre) @ whiten.T, 2)
        self.constant = unwhiten[-1:] if constant else unwhiten[:0]
        self.K = whiten @ ((model.K - shift @ model.K) @ self.unwhiten)

        y = windows.outputs(windows.rows)
        self.measured = np.flatnonzero(np.isfinite(y).any(axis=0) & bool(len(model.W_h)))
        self.y_scale = mean_and_scale(y[:, self.measured])[1]
        self.x_scale = mean_and_scale(x)[1]
        self.W = model.W_h[self.measured] @ self.unwhiten / self.y_scale[:, None]
        self.u = windows.inputs(self.rows)
        self.B = self.whiten @ (model.B if isinstance(model, Model) else np.empty((len(psi.T), 0)))

        # When samples are close in time, even "nothing changes" has a small one-step error.
        self.motion = min(1.0, worst(np.subtract(*np.split(x, 2)) / self.x_scale))
        offset = np.abs(centre / self.psi_scale).max(initial=sizes[0, 0])
        self.floor = max(ROUNDING, 1e-14 * offset / sizes[-1, 0], 1e-14 * np.linalg.norm(self.W))
        self.loosest = max(self.floor, LOOSEST * self.motion * self.fitted)

    def lift(self, x: Array) -> Array:
        if isinstance(self.model, Model):
            return lift_windows(self.model.features, x)
        return evaluate("lift", self.model.lift, x, len(self.model.K))

    def with_constant(self, rows: Array) -> Array:
        """Rows that span these and any constant, without the offsets that hide their rank."""
        return np.vstack([rows - rows @ self.constant.T @ self.constant, self.constant])

    def step_errors(self) -> Array:
        """Each sample's error in z, one step ahead."""
        return self.later - self.now @ self.K.T - self.u @ self.B.T

    def output_error(self) -> float:
        """The error of the worst output, read off the true ψ."""
        return worst(next(self.readings(1)) - self.now @ self.W.T)

    def sensor(self, states: bool = False) -> Array:
        """The matrix that reads the outputs, or else the states, off z."""
        return self.unwhiten[: len(self.x_scale)] / self.x_scale[:, None] if states else self.W

    def readings(self, count: int, states: bool = False) -> Iterator[Array]:
        """What that sensor measured 0 to ``count`` − 1 steps ahead; NaN past a run's end."""
        windows, sensor, forced = self.windows, self.sensor(states), np.zeros_like(self.now)
        for step in range(count):
            inside = windows.remaining[self.rows] >= step * windows.stride
            rows = self.rows + step * windows.stride * inside
            if step and self.B.size:
                forced = forced @ self.K.T + windows.inputs(rows - windows.stride) @ self.B.T
            values = windows.states(rows) if states else windows.outputs(rows)[:, self.measured]
            values = values / (self.x_scale if states else self.y_scale) - forced @ sensor.T
            yield np.where(inside[:, None], values, np.nan)

    def lacks(self, outputs: bool = True, states: bool = False) -> str:
        """Why a statement about outputs, or about the states within ψ, does not apply."""
        if outputs and not len(self.W):
            return "there are no outputs"
        return "ψ does not start with x" * (states and not self.state_inclusive)

    def scarce(self) -> str:
        """Why so few samples prove nothing, if they are so few."""
        few = len(self.now) < 2 * len(self.K)
        return f"too few samples: {len(self.now)}, for {len(self.psi.T)} observables" * few

    def judge(
        self, claim: Claim, residual: float, error: float, note: str = "", doubt: str = ""
    ) -> Check:
        """Judge a residual that the model's ``error`` could explain, if the error is small."""
        threshold = np.maximum(SAFETY * error, self.floor)
        if error > self.loosest and not residual > threshold:
            if not self.fitted:
                return claim.unmet("K and W_h do not describe these runs")
            doubt = "the fit's error is too large to tell"
        return claim.judge(residual, threshold, note, self.scarce() or doubt)


def _windows(model: Koopman, data: Trajectories) -> Windows:
    if isinstance(model, Model):
        model.require_match(data)
        windows = Windows.of(data, model.delays, model.stride)
    elif len(model.W_h) != len(data.output_names) and len(model.W_h) and data.output_names:
        raise ValueError(
            f"W_h has {len(model.W_h)} rows but the data has {len(data.output_names)} outputs. "
            "Give one row per output."
        )
    else:
        windows = Windows.of(data)
        windows = replace(windows, u=windows.u[:, :0])
    if not len(windows.pairs):
        raise ValueError("No run is long enough for one step of K. Give longer runs.")
    return windows
