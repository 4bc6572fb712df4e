"""Fit a recurrent law to whole forecasts, by Gauss-Newton steps on a batch of stretches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ocbook._base import Array
from ocbook.data.subsets import at_random
from ocbook.data.windows import Windows
from ocbook.fitting.marquardt import Normal, marquardt, normal_equations
from ocbook.fitting.recurrence import Recurrence, Weights
from ocbook.models.recurrent import RecurrentModel

MOST_ENTRIES = 2**24  # of the derivatives that one step holds
REGRESSED = 2**15  # windows for the first guess
OVERLAP = 4  # stretches that share a sample, where the record is short
LINEAR_PRIOR, UNIT_PRIOR = 0.01, 1.0  # precisions, for changes over one time scale
PATIENCE = 8


class Stretches:
    """Standardised samples from the oldest that an observer reads, as (time, stretch, channel).

    Attributes:
        warm: The steps along the window, which are corrected and not judged.
        rows: The row of each sample in the runs.
        z, v: The first state, and the drive throughout.
        targets: The states, then any outputs. NaN where there is nothing to fit.
    """

    def __init__(self, law: Recurrence, runs: Windows, starts: Array, steps: int) -> None:
        samples, m = law.samples, max(len(law.samples.inputs), 1)
        own = replace(runs, delays=law.lags, past=0, D=samples.windows.D)
        self.warm = samples.windows.delays - law.lags
        self.rows = rows = runs.ahead(starts - self.warm, self.warm + steps).T
        x = samples.z(replace(own, delays=1).states(rows))
        y = samples.outputs.standardise(own.outputs(rows))[..., : 0 if runs.stand_in else None]
        self.targets = np.dstack([x, y])
        self.targets[np.arange(len(rows))[:, None] > runs.remaining[rows[0]]] = np.nan
        self.z = np.pad(samples.z(own.states(rows[0])), ((0, 0), (0, law.hidden)))
        oldest = starts[:, None] - samples.windows.delays + 1
        lagged = np.maximum(rows[..., None] - law.drive // m, oldest)
        mean, scale = samples.inputs.mean[law.drive % m], samples.inputs.scale[law.drive % m]
        u = (runs.u[lagged, law.drive % m] - mean) / scale
        self.v = np.dstack([u, np.ones(rows.shape)])


class Path(NamedTuple):
    """A simulation: its weights, e at each sample, and what the observer missed at each step."""

    weights: Weights
    e: Array
    missed: Array


def simulate(law: Recurrence, weights: Weights, stretches: Stretches) -> Path:
    """z⁺ = shift · z + F (ψ − ψ at rest), plus gain · (measured x − x) along the window."""
    (F, _, V, gain), z, n = weights, stretches.z, len(law.samples.states)
    e = np.dstack([np.empty((len(stretches.v), *z.shape)), stretches.v])
    missed = np.empty((stretches.warm, len(z), n))
    at_rest = F @ law.psi(law.resting, V).sum(axis=0)
    for k, now in enumerate(e):
        now[:, : z.shape[1]] = z
        z = z @ law.shift.T
        z[:, : len(F)] += law.psi(now, V) @ F.T - at_rest
        if k < stretches.warm:
            missed[k] = stretches.targets[k + 1, :, :n] - z[:, :n]
            z += missed[k] @ gain.T
    return Path(weights, e, missed)


def sensitivities(law: Recurrence, path: Path, basis: Array) -> Array:
    """The derivatives of the states and outputs by the weights: (time, stretch, channel, weight).

    Those of z obey S⁺ = (shift + ∂Fψ/∂z) S + ∂Fψ/∂weights. F and H move along ``basis``.
    """
    (F, H, V, gain), e, missed = path
    n, shape, flat = len(law.samples.states), e.shape[:2], e.reshape(-1, e.shape[2])
    ends = np.cumsum([0, len(F) * len(basis), len(H) * len(basis), V.size, gain.size])

    def direct(e: Array, rows: Array, part: int) -> tuple[Array, Array]:
        psi, by_z, by_V = law.slopes(e, rows, V)
        by_weights = np.zeros((len(e), len(rows), ends[-1]))
        along = psi @ basis.T
        for row, first in enumerate(range(ends[part], ends[part + 1], len(basis))):
            by_weights[:, row, first : first + len(basis)] = along
        by_weights[..., ends[2] : ends[3]] = by_V
        return by_z, by_weights

    by_z, by_weights = (each.reshape(*shape, *each.shape[1:]) for each in direct(flat, F, 0))
    if law.rest:
        by_weights -= direct(law.resting, F, 0)[1]
    found = np.zeros((*shape, n + len(H), ends[-1]))
    if len(H):
        parts = direct(flat * law.without_input, H, 1)
        read, found[:, :, n:] = (each.reshape(*shape, *each.shape[1:]) for each in parts)
    S = np.zeros((shape[1], len(law.shift), ends[-1]))
    for k in range(shape[0]):
        found[k, :, :n] = S[:, :n]
        if len(H):
            found[k, :, n:] += read[k] @ S
        change = by_z[k] @ S + by_weights[k]
        S = np.concatenate([S[:, : len(F)] + change, S[:, : -len(F)]], axis=1)
        if k < len(missed):
            S -= gain @ S[:, :n]
            for row in range(len(F)):
                S[:, row, ends[3] + row * n : ends[3] + (row + 1) * n] += missed[k]
    return found


@dataclass(frozen=True, eq=False)
class Shot:
    """A law with weights, of which F and H are ``origin`` plus a mix of the rows of ``basis``.

    Attributes:
        runs, held: What it is fitted to, and whether each sample's readings are held out.
        prior: The precision of each free weight about zero.
        error: The mean squared error of the forecasts that were fitted last, if any were.
    """

    law: Recurrence
    runs: Windows
    held: Array
    origin: Weights
    basis: Array
    free: Array
    prior: Array
    error: float | None = None

    def weights(self, free: Array) -> Weights:
        """The matrices for these free weights."""
        F, H, V, gain = self.origin
        mixes, inner, gains = np.split(free, len(free) - gain.size - np.array([V.size, 0]))
        rows = np.vstack([F, H]) + mixes.reshape(-1, len(self.basis)) @ self.basis
        return Weights(
            rows[: len(F)], rows[len(F) :], inner.reshape(V.shape), gains.reshape(gain.shape)
        )

    @cached_property
    def model(self) -> RecurrentModel:
        """The model in the user's units."""
        return self.law.model(self.weights(self.free))

    def refined(self, horizon: int, samples: int, steps: int) -> Shot:
        """After at most ``steps`` steps on forecasts of ``horizon``, about ``samples`` in all."""
        law, n = self.law, len(self.law.samples.states)
        runs = replace(self.runs, delays=law.samples.windows.delays)
        rows = 2 * law.moved + 2 * len(self.origin.H)
        samples = min(samples, MOST_ENTRIES // (rows * len(self.free)))
        starts = _starts(runs, horizon, samples // (horizon + runs.delays - law.lags + 1) + 1)
        stretches = Stretches(law, runs, starts, horizon)
        known = ~np.isnan(stretches.targets) & ~self.held[stretches.rows, None]
        known[..., :n] &= ~np.isnan(runs.measured[stretches.rows])  # a guess is no target
        known[: stretches.warm] = known[stretches.warm, :, :n] = False
        if not known.any():
            return replace(self, error=np.inf)

        def attempt(free: Array) -> tuple[Array, Path | None]:
            weights = self.weights(free)
            try:
                path = simulate(law, weights, stretches)
                flat = path.e.reshape(-1, path.e.shape[2]) * law.without_input
                y = law.psi(flat, weights.V) @ weights.H.T if len(weights.H) else flat[:, :0]
            except ValueError:  # a user's observable is not finite where the forecast went
                return np.array([np.inf]), None
            made = np.hstack([flat[:, :n], y]).reshape(known.shape)
            return (stretches.targets - made)[known], path

        def normal(path: Path) -> Normal:
            return normal_equations(sensitivities(law, path, self.basis)[known])

        # Misfits within a time scale, or in stretches that overlap, are not independent evidence.
        repeats = max(1, known[..., 0].sum() / len(runs.pairs)) * _time_scale(law)
        with np.errstate(over="ignore", invalid="ignore"):
            *_, last = marquardt(self.free, attempt, normal, repeats * self.prior, steps, PATIENCE)
        return replace(self, free=last[0], error=np.nan_to_num(last[1], nan=np.inf, posinf=np.inf))


def _starts(runs: Windows, horizon: int, most: int) -> Array:
    """At most this many windows, spread along the runs."""
    spacing = max(horizon // OVERLAP, len(runs.pairs) // most, 1)
    return at_random(runs.pairs[runs.age(runs.pairs) % spacing == 0], most)


def _time_scale(law: Recurrence) -> float:
    return float(law.samples.windows.time_scales.min())


def regressed(law: Recurrence, runs: Windows, held: Array) -> Shot:
    """Least squares on single steps from measured windows. Free weights are whitened."""
    runs = replace(runs, delays=law.lags)
    pairs = Stretches(law, runs, at_random(runs.pairs[~held[runs.pairs + 1]], REGRESSED), 1)
    e, n = np.hstack([pairs.z, pairs.v[0]]), law.moved
    V = np.empty((0, e.shape[1]))
    psi = law.psi(e, V)
    sizes = np.sqrt(np.mean(psi**2, axis=0)) + 1e-300
    _, singular, directions = np.linalg.svd(np.linalg.qr(psi / sizes, "r"), full_matrices=False)
    kept = singular > 1e-10 * singular[0]
    basis = directions[kept] / singular[kept, None] / sizes * np.sqrt(len(psi))
    change = pairs.targets[1, :, :n] - pairs.z[:, :n]
    F = _solved((psi - law.psi(law.resting, V).sum(axis=0)) @ basis.T, change)
    outputs = pairs.targets[0, :, n:]
    H = _solved(law.psi(e * law.without_input, V) @ basis.T, outputs) if outputs.size else F[:0]
    free = np.zeros(F.size + H.size)
    origin = Weights(F @ basis, H @ basis, V, np.empty((0, n)))
    return Shot(law, runs, held, origin, basis / _time_scale(law), free, free + UNIT_PRIOR)


def guessed(law: Recurrence, runs: Windows, held: Array, generator: np.random.Generator) -> Shot:
    """A linear law whose hidden states are random lags of the rest, with x regressed on them."""
    runs, time = replace(runs, delays=law.samples.windows.delays), _time_scale(law)
    pairs = Stretches(law, runs, at_random(runs.pairs[~held[runs.pairs + 1]], REGRESSED // 16), 1)
    n, width = len(law.samples.states), law.moved + len(law.drive) + 1
    F = generator.normal(size=(law.moved, width)) / np.sqrt(width - law.hidden)
    F[:, n : law.moved], F[:, -1] = -np.eye(law.moved, law.hidden, -n), 0
    acting = law.acting(width)
    F *= acting / (1 + time * generator.uniform(0, 1, (law.moved, 1)) ** 2)
    V, gain = np.empty((0, width)), np.eye(law.moved, n)
    e = simulate(law, Weights(F, V, V, gain), pairs).e[-2]
    F[:n] = _solved((e - law.resting.sum(axis=0)) * acting, pairs.targets[-1, :, :n] - e[:, :n])
    H = _solved(e * law.without_input, pairs.targets[-2, :, n:])
    free = np.concatenate([F * time, H * time, gain], axis=None)
    origin = Weights(0 * F, 0 * H, V, gain)
    return Shot(
        law, runs, held, origin, np.diag(acting) / time, free, np.full(len(free), LINEAR_PRIOR)
    )


def with_units(shot: Shot, units: int, generator: np.random.Generator) -> Shot:
    """A linear law from ``guessed``, with random tanh units that have no effect as yet."""
    (F, H, _, gain), time = shot.weights(shot.free), _time_scale(shot.law)
    V = generator.normal(size=(units, F.shape[1])) / np.sqrt(F.shape[1] - 1)
    V *= shot.law.acting(F.shape[1])
    V[:, -1] = generator.normal(size=units)
    rows = np.pad(np.vstack([F, H]) * time, ((0, 0), (0, units)))
    of_rows = np.where(np.indices(rows.shape)[1] < F.shape[1], LINEAR_PRIOR, UNIT_PRIOR)
    prior = np.concatenate([of_rows, 0 * V + UNIT_PRIOR, 0 * gain + LINEAR_PRIOR], axis=None)
    origin = Weights(0 * rows[: len(F)], 0 * rows[len(F) :], V, gain)
    free = np.concatenate([rows, V, gain], axis=None)
    return Shot(
        shot.law,
        shot.runs,
        shot.held,
        origin,
        np.diag(shot.law.acting(rows.shape[1])) / time,
        free,
        prior,
    )


def _solved(regressors: Array, targets: Array) -> Array:
    """Least squares for each column of targets, on the rows where it was read."""
    columns = zip(targets.T, ~np.isnan(targets.T), strict=True)
    rows = [np.linalg.lstsq(regressors[read], y[read], 1e-10)[0] for y, read in columns]
    return np.reshape(rows, (-1, regressors.shape[1]))
