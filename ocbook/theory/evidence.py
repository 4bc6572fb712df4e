"""A model and measured runs, in coordinates where errors can be compared."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import chunks
from ocbook.core.models.koopman import Model
from ocbook.theory.representation import evaluate, unit_rows
from ocbook.theory.verdicts import Finding, compare, unmet
from ocbook.theory.whitening import Whitening
from ocbook.theory.windows import Koopman, windows_of, without_repeats

ROUNDING = 1e-9
LOOSEST = 0.01  # a fit with a larger relative error can refute a statement but not confirm it
SAFETY = 3  # thresholds are this multiple of the fit's error
HORIZON = 30  # readings, a lag apart; more reveal slower modes, and let the fit's error grow
NEAR = 0.03  # deviations; samples nearer than this to each other count as one
NO_GAP = "no clear gap separates what is seen from the fit's error"


def rms(errors: Array) -> Array:
    """Each column's root mean square, skipping NaN."""
    counts = np.isfinite(errors).sum(axis=0)
    return np.sqrt(np.nansum(np.abs(errors) ** 2, axis=0) / np.where(counts, counts, np.nan))


def worst(errors: Array) -> float:
    """The largest root mean square of a column. NaN if a column has no value."""
    return float(np.max(rms(errors), initial=0))


def spread(errors: Array) -> float:
    """The largest root mean square of any unit combination of the columns."""
    return float(np.linalg.norm(errors, 2) / np.sqrt(len(errors))) if errors.size else 0.0


class Evidence:
    """Samples of z = whiten · ψ, whose entries are orthonormal on the data, one per row.

    Rows of ψ that are dependent, to within the states' errors, drop out, as do repeated samples.
    Outputs are in deviations, and the response to inputs is subtracted. So no check depends on
    units or on how ψ was mixed.

    Attributes:
        rows: The N windows that are checked.
        x, psi: Those windows and then their successors, (2 N, ·), and the same lifted.
        now, later: z before and after one application of K.
        K, driven: The model for z, which claims that later = now Kᵀ + driven.
        W, E: The matrices that read the measured outputs y, and the states, off z.
        output_error: That of the worst output, read off the true ψ.
        constant: The function 1 as a row of coefficients if ψ ends with it, else no rows.
        noise: A bound on the states' rounding and noise, in deviations.
        floor: The least threshold, which is what rounding can do to z and y.
        responses: Those of the outputs and of the states, once ``seen_by`` has needed them.
    """

    def __init__(self, model: Koopman, data: Trajectories) -> None:
        self.model = model
        self.fitted = isinstance(model, Model)
        self.windows = windows_of(model, data)
        self.rows = without_repeats(self.windows)
        self.B = model.B if isinstance(model, Model) else np.empty((len(model.K), 0))
        self.responses: dict[bool, list[Any]] = {}
        self._lift_samples()
        whitening = self._whiten_samples()
        self._whiten_model(whitening)

    def _lift_samples(self) -> None:
        """ψ(x[k]) and ψ(x[k+1]), with the inputs between them and the outputs at the first."""
        self.x = self.windows.states(np.append(self.rows, self.rows + self.windows.stride))
        self.psi = self._lift(self.x)
        self.u = self.windows.inputs(self.rows)
        self.starts_with_x = np.array_equal(self.psi[:, : self.x.shape[1]], self.x)
        y = self.windows.outputs(self.windows.rows)
        self.measured = np.flatnonzero(np.isfinite(y).any(axis=0) & bool(len(self.model.W_h)))
        self.x_scale = mean_and_scale(self.x)[1]
        self.psi_scale = mean_and_scale(self.psi)[1]
        self.y_scale = mean_and_scale(y[:, self.measured])[1]
        self.y = self.outputs(self.rows)

    def _whiten_samples(self) -> Whitening:
        """z = whiten · ψ, less the directions that ψ(x + error) − ψ(x) swamps.

        The errors have the size ``noise``: the residual of min ‖x[k+1] − M (z[k], u[k])‖. They are
        1 % at most, and point towards other samples so as to stay where ψ is defined.
        """
        whitening = Whitening.of(self.psi)
        count = len(self.rows)
        known = np.hstack([whitening(self.psi[:count]), unit_rows(self.u.T).T])
        later = self.x[count:] / self.x_scale
        self.noise = worst(later - known @ np.linalg.lstsq(known, later)[0])
        others = np.random.default_rng(0).permuted(self.x, axis=0)
        errors = min(self.noise, LOOSEST) * (others - self.x)
        whitening = whitening.above(self._lift(self.x + errors) - self.psi)
        self.now, self.later = np.split(whitening(self.psi), 2)
        return whitening

    def _whiten_model(self, whitening: Whitening) -> None:
        """whiten · K · unwhiten, whiten · B u and W_h · unwhiten."""
        self.whiten, self.unwhiten = whitening.matrices()
        self.K = whitening.operator(self.model.K)
        self.driven = self.u @ self.B.T @ self.whiten.T
        self.W = self.model.W_h[self.measured] @ self.unwhiten / self.y_scale[:, None]
        self.E = self.unwhiten[: len(self.x_scale)] / self.x_scale[: len(self.model.K), None]
        self.output_error = self.misfit(self.y, self.W)
        ends_with_one = (self.psi[:, -1] == 1).all()
        self.constant = whitening.back[-1:] if ends_with_one else whitening.back[:0]
        self.floor = max(ROUNDING, 1e-14 * whitening.amplification, 1e-14 * np.linalg.norm(self.W))

    @cached_property
    def loosest(self) -> float:
        """The greatest threshold at which a statement may hold: 1 % of the motion in a step."""
        motion = min(1.0, worst(np.subtract(*np.split(self.x, 2)) / self.x_scale))
        return max(self.floor, LOOSEST * motion) if self.fitted else self.floor

    @cached_property
    def lag(self) -> int:
        """The steps that the quickest state takes to move, or fewer if the runs end too soon."""
        samples = min(self.windows.time_scales.min(), self.windows.remaining.max() / HORIZON)
        return max(int(samples / self.windows.stride), 1)

    @cached_property
    def scarce(self) -> str:
        """Why the samples prove nothing, or empty if two lie apart for each direction of z."""
        rest = self.x[: len(self.now)] / self.x_scale
        for count in range(2 * len(self.K)):
            if not len(rest):
                return f"too few distinct samples: {count}, for {len(self.model.K)} observables"
            rest = rest[np.abs(rest - rest[0]).max(axis=1) > NEAR]
        return ""

    def with_constant(self, rows: Array) -> Array:
        """Rows that span these and any constant, without the offsets that hide their rank."""
        return np.vstack([rows - rows @ self.constant.T @ self.constant, self.constant])

    def step_errors(self) -> Array:
        """Each sample's error in z, one step ahead."""
        return self.later - self.now @ self.K.T - self.driven

    def misfit(self, readings: Array, rows: Array) -> float:
        """The error of the worst column in the claim that readings = rows · z."""
        return worst(readings - self.now @ rows.T)

    def outputs(self, rows: Array) -> Array:
        """The measured outputs of these windows, in deviations."""
        return self.windows.outputs(rows)[:, self.measured] / self.y_scale

    def readings(self, count: int, states: bool = False) -> Iterator[Array]:
        """``count`` outputs, or else states, a lag apart; NaN past a run's end.

        Each lacks what the inputs have added to ψ since the first, which for a lag of p steps
        grows as f⁺ = Kᵖ f + [B, K B, …, Kᵖ⁻¹ B] · (the lag's inputs, newest first).
        """
        windows = self.windows
        span = self.lag * windows.stride
        sensor = (self.E if states else self.W) @ self.whiten
        K_lag = np.linalg.matrix_power(self.model.K, self.lag)
        pushes = np.hstack([*accumulate([self.B] * self.lag, lambda B, _: self.model.K @ B)])
        forced = np.zeros((len(self.rows), len(K_lag)))
        back = np.arange(0, span, windows.stride)
        for j in range(count):
            inside = windows.remaining[self.rows] >= j * span
            rows = np.where(inside, self.rows + j * span, self.rows)
            if j and self.u.size:
                parts = chunks(rows - windows.stride, pushes.shape[1])
                inputs = (windows.inputs(p[:, None] - back).reshape(len(p), -1) for p in parts)
                forced = forced @ K_lag.T + np.vstack([u @ pushes.T for u in inputs])
            values = windows.states(rows) / self.x_scale if states else self.outputs(rows)
            yield np.where(inside[:, None], values - forced @ sensor.T, np.nan)

    def stack(self, K: Array, W: Array, count: int) -> Array:
        """W, W Kᵖ, W K²ᵖ, … one under another: what gives ``count`` readings in the model."""
        K_lag = np.linalg.matrix_power(K, self.lag)
        return np.vstack([*accumulate([K_lag] * (count - 1), np.matmul, initial=W)])

    def delayed(self, count: int) -> tuple[Array, Array]:
        """``count`` readings side by side as Y, and the O with which the model claims Y = O z."""
        return np.hstack([*self.readings(count)]), self.stack(self.K, self.W, count)

    def compare(self, residual: float, error: float, note: str = "", clear: bool = True) -> Finding:
        """Weigh a residual that the model's ``error`` could explain, if that is small for a lag.

        ``clear`` says whether the ranks behind the residual were decided.
        """
        threshold = np.maximum(SAFETY * error, self.floor)
        doubt = "" if clear else NO_GAP
        allowed = self.loosest
        if self.fitted:
            allowed = max(allowed, min(self.lag * self.loosest, LOOSEST))
        if error > allowed and not residual > threshold:
            if not self.fitted:
                return unmet("the matrices do not describe these runs")
            doubt = "the fit's error is too large to tell"
        return compare(residual, threshold, note, self.scarce or doubt)

    def _lift(self, x: Array) -> Array:
        if isinstance(self.model, Model):
            return self.model.lifted(x)
        return evaluate("lift", self.model.lift, x, len(self.model.K))
