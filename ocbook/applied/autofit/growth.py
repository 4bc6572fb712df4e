"""Keep the growth that is real, and damp the growth that is not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ocbook.applied.autofit.comparison import EXACT
from ocbook.applied.autofit.inputs import is_closed_loop
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.autofit.step_errors import StepErrors
from ocbook.applied.simulator.stability import around_conditions, keeping_modes, least_change
from ocbook.core.base import Array
from ocbook.core.fitting.samples import Matrices
from ocbook.core.models.choices import Choice

ROUNDING = 1e-9
ALIKE = 1e-6  # magnitudes this close share their fate
# Removing true growth multiplies an error by 7 or more, and removing false growth by about 1. A
# nearly exact model needs every mode, so the loss must also matter, or be overwhelming.
NEEDED = 2
MATTERS = 1e-3
OVERWHELMING = 1e4
LIFETIMES = (2, 16)  # tried for a mode whose growth is false, in time scales of the slowest state


def stabilised(setup: Setup, fit: Fit) -> Fit:
    """Apply the ``stable`` option of the fitting functions."""
    if setup.stable is False or not (setup.stable or setup.automatic):
        return fit
    limit = 1 - ROUNDING if setup.stable else 1 + ROUNDING
    # In a driven plant, an oscillation that far outlasts the runs is as suspect as one that grows.
    windows = setup.everything.windows
    lasting = np.exp(-windows.stride / (4 * windows.remaining.max())) if windows.u.size else limit
    values = _growing(setup, fit.matrices, lasting if setup.stable is None else limit)
    growing = np.abs(values) > limit
    ringing = values[~growing & (values.imag != 0)]
    if not (growing.any() or len(ringing)):
        return fit
    return Growth(setup, fit.matrices).settled(fit, values[growing], list(ringing))


def growth_time(setup: Setup, matrices: Matrices) -> float:
    """The samples in which the fastest mode grows by e, or infinity unless it really grows."""
    values = _growing(setup, matrices, 1 + ROUNDING)
    if not len(values):
        return np.inf
    real, _, _ = Growth(replace(setup, stable=None), matrices).tested(matrices, values[0])
    return e_folding(setup, np.abs(values)) if real else np.inf


def _growing(setup: Setup, matrices: Matrices, limit: float) -> Array:
    """One eigenvalue of the free rows for each magnitude above the limit, the largest first."""
    values = np.linalg.eigvals(matrices.K[_free(setup, matrices)])
    values = values[np.argsort(-np.abs(values))]
    sizes = np.abs(values)
    distinct = np.diff(sizes, prepend=np.inf) < -ALIKE
    return values[distinct & (sizes > limit)]


def _free(setup: Setup, matrices: Matrices) -> tuple[Array, ...]:
    """The block of K without an earlier stage's rows, the conditions' or the constant's."""
    rows = np.delete(np.arange(len(matrices.K) - 1), setup.everything.condition_rows)
    free = rows[rows >= len(setup.everything.fixed.K)]
    return np.ix_(free, free)


def e_folding(setup: Setup, sizes: Array | list[float]) -> float:
    """Samples in which the largest of these magnitudes grows by e. Errors grow as fast."""
    largest = np.max(sizes, initial=0)
    return setup.everything.windows.stride / np.log(largest) if largest > 1 + ROUNDING else np.inf


class Growth:
    """The evidence on the growing modes of one fit, and the magnitudes found to be real so far."""

    def __init__(self, setup: Setup, matrices: Matrices) -> None:
        self.setup = setup
        self.samples = setup.everything
        self.matrices = matrices
        self.psi = self.samples.psi(self.samples.typical, matrices.features)
        self.real: list[float] = []

    @cached_property
    def residuals(self) -> StepErrors:
        """Those of the matrices as they were fitted."""
        return StepErrors(self.samples, self.matrices)

    def settled(self, fit: Fit, values: Array, false: list[complex]) -> Fit:
        """Mirror each false eigenvalue inside the unit circle, fastest first. Then damp each."""
        for value in values:
            size = float(abs(value))
            real, reason, mirrored = self.tested(fit.matrices, value)
            choice = Choice(f"growth by {size:.6g} a step", "kept" if real else "removed", reason)
            fit = fit.then(fit.matrices if real else mirrored, choice)
            if real:
                self.real.append(size)
            else:
                false.append(value)
        scorer = self.setup.training_scorer.within(e_folding(self.setup, self.real))
        for value in false:
            candidates = [*self._damped(fit.matrices, value), ("left just inside", fit.matrices)]
            found = self.setup.best(f"decay in place of {abs(value):.6g}", candidates, scorer)
            fit = fit.then(found.value, found.choice)
        return fit.then(self._guaranteed(fit.matrices)) if self.setup.stable else fit

    def tested(self, fitted: Matrices, value: complex) -> tuple[bool, str, Matrices]:
        """Whether this growth is real, why, and the matrices without it.

        Forecasts with and without it are compared over the time in which it multiplies by e.
        Under disturbances no forecast can tell, and the eigenvalue's standard error decides. Growth
        that saturates passes both tests, so it must also explain the whole training runs. Only a
        plant that feedback holds up is spared that, since it has no bounded forecast.
        """
        size = float(abs(value))
        scorer = self.setup.training_scorer.within(e_folding(self.setup, [size, *self.real]))
        mirrored = self.setup.best("", self._moved(fitted, size, 1), scorer, clearly=False).value
        if self.setup.stable:
            return False, "stable=True", mirrored
        models = self.samples.model(fitted), self.samples.model(mirrored)
        kept, lost = map(scorer.compared, models)
        reason = f"{scorer.evidence}: {float(kept):.3g} with it; {float(lost):.3g} without"
        needed = lost.by_channel > NEEDED * kept.by_channel + MATTERS
        needed |= lost.by_channel > OVERWHELMING * kept.by_channel + EXACT
        real = bool(needed.any()) and float(lost) > float(kept)
        if not real and (len(self.samples.inputs) or kept.beats(lost)):
            certainty = (size - 1) / self.residuals.standard_error(size)
            real = certainty > (1 if self.residuals.is_fed_back() else 4)
            reason += f". It stands {certainty:.1f} standard errors clear of 1"
        if real and not is_closed_loop(self.samples):
            kept, lost = map(self.setup.whole_runs.compared, models)
            real = not lost.beats(kept)
            reason += f". Over whole runs: {float(kept):.3g} with it; {float(lost):.3g} without"
        return real, reason, mirrored

    def _damped(self, matrices: Matrices, value: complex) -> Iterator[tuple[str, Matrices]]:
        """Quicker decays. Near the unit circle a mode rings on, as only a true cycle should."""
        windows = self.samples.windows
        now = min(abs(value), 1 / abs(value), 1 - ROUNDING)
        # Noise and feedback flatter decay, which must not cost an integrator its memory.
        least = 0 if value.imag else abs(value) - 3 * self.residuals.standard_error(abs(value))
        for lifetime in np.multiply(LIFETIMES, windows.time_scales.max()):
            radius = np.exp(-windows.stride / lifetime)
            if least < radius < now:
                _, damped = next(self._moved(matrices, now, radius))
                yield f"damped to {radius:.4f}", damped

    def _moved(
        self, matrices: Matrices, size: float, most: float
    ) -> Iterator[tuple[str, Matrices]]:
        """Both ways to bring eigenvalues of this magnitude inside the circle, and within most."""

        def target(found: Array) -> Array:
            inside = np.minimum(1 / np.maximum(found, 1), min(most, 1 - ROUNDING))
            return np.where(np.abs(found - size) <= ALIKE, inside, found)

        fixed = len(self.samples.fixed.K)
        conditions = self.samples.condition_rows
        for way, move in ("same modes", keeping_modes), ("least change", least_change):
            K = around_conditions(move, matrices.K, self.psi, target, fixed, conditions)
            # Eigenvectors that are nearly parallel cannot carry the first way out.
            found = np.abs(np.linalg.eigvals(K[_free(self.setup, matrices)]))
            if move is least_change or (np.abs(found - min(1 / size, most)) < ALIKE).any():
                yield way, replace(matrices, K=K)

    def _guaranteed(self, matrices: Matrices) -> Matrices:
        """Rounding can split a repeated eigenvalue, so check the K that the user will get."""
        K = matrices.K.copy()
        for margin in 10.0 ** np.arange(-8, 0):
            radius = np.abs(self.samples.model(replace(matrices, K=K)).eigenvalues).max()
            if radius <= 1:
                break
            K[_free(self.setup, matrices)] *= (1 - margin) / radius
        return replace(matrices, K=K)
