"""The modal decomposition of a model, and how far each eigenvalue can be trusted."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.analysis.coordinates import Standardised, lacking_errors
from ocbook.core.analysis.eigenvectors import EQUAL, eigenvectors, normalised, with_constant
from ocbook.core.analysis.scores import windows_to_score
from ocbook.core.base import Array, Result
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import chunks
from ocbook.core.linalg import slowest_first
from ocbook.core.models.koopman import Model

if TYPE_CHECKING:
    import pandas as pd

UNEVEN = 0.3  # the share of a mode that may differ from a steady turn, for its period to be known


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Result):
    """x[k] = Σⱼ modes[j] λⱼᵏ φⱼ(x[0]), where k counts applications of K.

    Entries are ordered by falling magnitude of λ.

    Attributes:
        eigenvalues: λ, (size,).
        rates: Growth per unit of time, negative for decay, and −inf for λ = 0.
        periods: In units of time, and inf for a mode that does not oscillate.
        rate_std, period_std: Their standard errors, which allow for correlated noise and for
            most of the bias that it leaves, but not for too small a dictionary. NaN if unknown.
        modes, output_modes: What each eigenfunction adds to x and to y, (size, n) and (size, p).
            A defective eigenvalue has no such term, and its row is NaN.
        coefficients: φⱼ(x) = coefficients[j] · ψ(x), of unit mean square on the training data.
        residuals: ‖φ(x[k+1]) − λ φ(x[k])‖ / ‖φ(x[k])‖ on the data given, after removing the
            inputs' effect. NaN without data, or where φ vanishes on it.
        notes: ``"constant"`` (the 1, or a condition), ``"redundant"`` (φ vanishes on the training
            data), ``"defective"``, ``"zero"``, ``"alternating"`` (the sign flips every sample),
            ``"ambiguous"`` (the stride hides the period, so ``period_std`` is infinite) or ``""``.
    """

    eigenvalues: Array
    rates: Array
    periods: Array
    rate_std: Array
    period_std: Array
    modes: Array
    output_modes: Array
    coefficients: Array
    residuals: Array
    notes: tuple[str, ...]
    model: Model

    def eigenfunctions(
        self, x: ArrayLike, inputs: ArrayLike | None = None, *, conditions: Any = None
    ) -> Array:
        """The value of each eigenfunction.

        Args:
            x: States, (..., n). With delays, (..., delays, n), oldest first.
            inputs: Those at the same samples, (..., delays, m), if the window holds any.
            conditions: Such as ``{"dose": 5}``.

        Returns:
            Complex values, (..., size).
        """
        return self.model.lift(x, inputs, conditions=conditions) @ self.coefficients.T

    def to_frame(self) -> pd.DataFrame:
        """One row per eigenvalue."""
        import pandas as pd

        unit = self.model.time_unit
        return pd.DataFrame(
            {
                "eigenvalue": self.eigenvalues,
                "magnitude": np.abs(self.eigenvalues),
                f"rate (1/{unit})" if unit else "rate": self.rates,
                "rate ±": self.rate_std,
                f"period ({unit})" if unit else "period": self.periods,
                "period ±": self.period_std,
                "residual": self.residuals,
                "note": self.notes,
            }
        )

    def _footnotes(self) -> tuple[str, ...]:
        return lacking_errors(self.model)


def spectrum(model: Model, data: Trajectories | None = None) -> Spectrum:
    """The eigenvalues, modes and eigenfunctions of K: the paper's decomposition (10).

    Given held-out ``data``, each eigenpair also gets its residual, as in residual DMD. A true
    eigenpair of the system has a residual of zero, and an artefact of the dictionary does not.
    With a stride, the phase between a mode's successive samples resolves periods that λ alone
    would alias.

    >>> train, _, test = oc.systems.FiniteClosure().simulate(60).split()
    >>> found = oc.spectrum(oc.fit_direct(train, oc.Polynomial(3)), test)
    >>> found.eigenvalues[found.residuals < 1e-6].real.round(6).tolist()
    [1.0, 0.9, 0.81, -0.8, 0.729, -0.72]
    >>> (found.eigenfunctions([2, 3]) @ found.modes).real.round(6)  # the sum above, at k = 0
    array([2., 3.])
    """
    z = Standardised.of(model)
    n, p = len(model.state_names), len(model.output_names)
    values, left, right = with_constant(z, *eigenvectors(z.A))
    left, right, redundant = normalised(model, z, left, right)
    values[np.abs(values) < EQUAL] = 0
    angles, uneven = _angles_per_sample(model, z, values, right)
    angles[redundant | (values == 0)] = 0
    marks = {
        "constant": ~np.delete(left, model.constant_rows, axis=1).any(axis=1),
        "redundant": redundant,
        "defective": np.isnan(right[:, 0]),
        "zero": values == 0,
        "ambiguous": uneven,
        "alternating": np.isclose(angles, np.pi, rtol=EQUAL),
    }
    notes = np.select(list(marks.values()), list(marks), "")
    order = slowest_first(values)
    coefficients, shapes = z.in_psi(left[order], right[order])
    values, notes, angles = (each[order] for each in (values, notes, angles))
    _warn_if_ambiguous(model, values, angles, notes == "ambiguous")
    span = model.dt * model.stride
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = np.log(np.abs(values)) / span
        periods = 2 * np.pi * model.dt / angles
        # The real part of δ log λ changes the rate, and the imaginary part the frequency.
        errors = _eigenvalue_errors(model, coefficients, shapes) / (values * span)
        rate_std = np.linalg.norm(errors.real, axis=0)
        frequency_std = np.linalg.norm(errors.imag, axis=0) / (2 * np.pi)
        period_std = np.where(values.imag != 0, frequency_std * periods**2, 0 * rate_std)
    return Spectrum(
        values,
        rates,
        periods,
        rate_std,
        np.where(notes == "ambiguous", np.inf, period_std),
        shapes[:, :n],
        shapes @ model.W_h[:p].T,
        coefficients,
        np.full(model.size, np.nan) if data is None else _residuals(model, coefficients, data),
        tuple(notes.tolist()),
        model,
    )


def _warn_if_ambiguous(model: Model, values: Array, angles: Array, ambiguous: Array) -> None:
    """Warn if the stride hides the period of the slowest oscillation, and that one lasts."""
    turning = (angles > 0) | ambiguous
    slowest = turning.argmax()
    if ambiguous[slowest] and abs(values[slowest]) > 0.5:
        warnings.warn(
            f"stride={model.stride} makes the period of the eigenvalue {values[slowest]:.4g} "
            "ambiguous: modes that turn at different speeds share it. Fit with another stride.",
            stacklevel=3,
        )


def _eigenvalue_errors(model: Model, coefficients: Array, shapes: Array) -> Array:
    """δλ = c δK v for each row δK of the weights' root, (rows, size)."""
    root = model.uncertainty.weight_root if model.uncertainty else None
    if root is None:
        return np.full((1, model.size), complex(np.nan, np.nan))
    rows = model.fitted_rows
    changes = root.reshape(len(root), len(rows) + len(model.W_h), -1)[:, : len(rows), : model.size]
    return np.sum(coefficients[:, rows] @ changes * shapes, axis=2)


def _angles_per_sample(
    model: Model, z: Standardised, values: Array, right: Array
) -> tuple[Array, Array]:
    """θ = (arg λ + 2π j) / stride, from 0 to π, with the j nearest to the turn within a window.

    The second result marks modes whose samples do not follow one another by that angle.
    """
    angles = np.angle(values)
    ambiguous = np.zeros(len(values), dtype=bool)
    if model.stride > 1:
        n = len(model.state_names)
        scale = np.tile(model.state_channels.scale, model.delays)
        window = np.nan_to_num(right[:, : len(scale)]) * z.scale[: len(scale)] / scale
        newer, older = window[:, :-n], window[:, n:]
        observed = np.angle(np.sum(newer * older.conj(), axis=1))
        turns = np.round((observed * model.stride - angles) / (2 * np.pi))
        angles = (angles + 2 * np.pi * turns) / model.stride
        per_sample = np.abs(values) ** (1 / model.stride) * np.exp(1j * angles)
        uneven = np.linalg.norm(newer - per_sample[:, None] * older, axis=1)
        # The next possible angle is 2π / stride away.
        allowed = UNEVEN * np.sin(np.pi / model.stride) * np.linalg.norm(newer, axis=1)
        ambiguous[1:] = uneven[1:] > allowed[1:]
        angles[0] = 0
    angles = np.minimum(np.abs(angles), 2 * np.pi - np.abs(angles))
    return np.where(angles < EQUAL, 0, angles), ambiguous


def _residuals(model: Model, coefficients: Array, data: Trajectories) -> Array:
    """‖c · (ψ⁺ − K ψ − B u)‖ / ‖c · ψ‖ for each eigenfunction c · ψ, as c K = λ c."""
    windows = windows_to_score(model, data, model.stride)
    error, size, rounding = np.zeros((3, model.size))
    for rows in chunks(windows.pairs, 8 * model.size):
        psi = model.lifted(windows.states(rows))
        later = model.lifted(windows.states(rows + model.stride))
        missed = later - model.step(psi, windows.inputs(rows))
        now = psi @ coefficients.T
        error += np.sum(np.abs(missed @ coefficients.T) ** 2, axis=0)
        size += np.sum(np.abs(now) ** 2, axis=0)
        rounding += np.abs(coefficients) ** 2 @ np.sum(psi**2, axis=0)
    return np.sqrt(error / np.where(size > 1e-26 * rounding, size, np.nan))
