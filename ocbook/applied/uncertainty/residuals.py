"""How large a model's errors are, in the terms of a Kalman filter.

They are not the steady white noise that it assumes. They may keep their sign for many steps, so
they are enlarged to the white noise that would do the same harm. They are often largest early in
a run, so they are measured by age too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.kalman import triangular
from ocbook.applied.uncertainty.origins import age_groups
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.models.koopman import Model

NEIGHBOURS = 256  # windows that show the sensor's noise: the work grows with their square
ENOUGH = 20  # residuals that a variance needs
STANDARD_ERRORS = 2.5  # within which an age is taken for average: fewer follow chance
MAD_TO_DEVIATION = 1.4826


class ErrorSizes(NamedTuple):
    """These fields of ``Covariances``, but with the process error in the units of ψ."""

    process_root: Array
    output_variance: Array
    sensor_variance: Array
    by_age: Array

    @classmethod
    def of(cls, model: Stepping, windows: Windows, steps: int, most: int) -> ErrorSizes:
        """Follow ψ⁺ − K ψ − B u and y − W_h ψ at ``most`` windows, in stretches of ``steps``."""
        stretches = _stretches(windows, steps, most)
        rows = stretches.ravel()
        n = len(model.state_names)
        psi = model.lifted(windows.states(rows))
        ages = _Ages.of(windows, rows)
        paired = (np.diff(rows) == model.stride) & (windows.remaining[rows[:-1]] >= model.stride)
        now = np.flatnonzero(paired)
        missed = varying(model, psi[now + 1] - model.step(psi[now], windows.inputs(rows[now])))
        in_states = np.full((len(rows), n), np.nan)
        in_states[now] = missed[:, :n]
        _, lasting, of_states = _sizes(in_states, ages, len(stretches))
        process_root = triangular(missed) * np.sqrt(lasting.max() / len(missed))
        of_steps = of_states.mean(axis=1, keepdims=True)
        if not (p := len(model.output_names)):
            return cls(process_root, np.empty(0), np.empty(0), of_steps)
        misfit = _output_errors(model, windows, rows, psi)
        variance, lasting, of_outputs = _sizes(misfit, ages, len(stretches))
        noise = _sensor_variance(model.state_channels.standardise(psi[:, :n]), misfit[:, :p])
        return cls(
            process_root, variance * lasting, noise, np.hstack([of_steps, of_outputs[:, :p]])
        )


def varying(model: Stepping, psi: Array) -> Array:
    """ψ without a Koopman model's constant."""
    return psi[:, :-1] if isinstance(model, Model) else psi


def enough(windows: Windows, rows: Array) -> Array:
    """Whether these windows hold enough steps, and then enough readings of each output."""
    return _evidence(windows, rows).sum(axis=0) >= ENOUGH


def persistence(errors: Array) -> Array:
    """1 + 2 (ρ₁ + ρ₂ + …), summing each channel's autocorrelation for as long as it beats chance.

    ``errors`` is (stretches, steps, channels). White noise gives 1, and a constant gives the steps.
    """
    steps = errors.shape[1]
    series = errors.transpose(2, 0, 1).copy()
    power = np.sum(np.abs(np.fft.rfft(series, 2 * steps)) ** 2, axis=1)
    covariance = np.fft.irfft(power)[:, :steps].T
    chance = 2 * covariance[0] / np.sqrt(max(errors[..., 0].size, ENOUGH**2))
    positive = np.sum(covariance * np.logical_and.accumulate(covariance > chance), axis=0)
    return np.maximum(2 * positive / np.where(positive > 0, covariance[0], 1) - 1, 1)


def _evidence(windows: Windows, rows: Array) -> Array:
    followed = windows.remaining[rows, None] >= windows.stride
    return np.concatenate([followed, ~np.isnan(windows.y[rows])], axis=-1)


def _stretches(windows: Windows, steps: int, most: int) -> Array:
    """Some stretches of successive windows. Fewer than 16 cannot show whether an error persists."""
    chain = np.concatenate([windows.rows[k :: windows.stride] for k in range(windows.stride)])
    count = -(-len(chain) // (steps + 1))
    every = chain[: len(chain) - len(chain) % count].reshape(count, -1)
    some = every[np.sort(at_random(np.arange(count), max(most // every.shape[1], 16)))]
    if len(some) == count or enough(windows, some.ravel()).all():
        return some
    # Stretches with readings come first, so that a seldom-read output is measured too.
    every = np.random.default_rng(0).permutation(every)
    lacking = np.sum(~_evidence(windows, every).any(axis=1), axis=1)
    return every[np.argsort(lacking, kind="stable")[: len(some)]]


def _output_errors(model: Stepping, windows: Windows, rows: Array, psi: Array) -> Array:
    if isinstance(model, Model):
        misfit = windows.outputs(rows) - psi @ model.W_h.T
    else:
        misfit = windows.y[rows] - model.readout(psi, windows.u[rows])
    return misfit / np.tile(model.output_channels.scale, model.stride)


class _Ages(NamedTuple):
    """Which rows are in each age group, (groups, rows), and how many runs those come from."""

    members: Array
    runs: Array

    @classmethod
    def of(cls, windows: Windows, rows: Array) -> _Ages:
        groups = age_groups(windows.age(rows) // windows.stride)
        members = groups == np.arange(groups.max() + 1)[:, None]
        pairs = np.unique((rows - windows.position[rows]) * len(members) + groups)
        return cls(1.0 * members, np.bincount(pairs % len(members))[:, None])


def _sizes(errors: Array, ages: _Ages, stretches: int) -> tuple[Array, Array, Array]:
    """Each column's mean square, its persistence, and each age group's multiple of the first."""
    read = ~np.isnan(errors)
    errors = np.where(read, errors, 0)
    squares, counts = ages.members @ errors**2, ages.members @ read
    variance = np.where(counts.any(axis=0), squares.sum(axis=0), 1) / counts.sum(axis=0).clip(1)
    average = counts * variance
    multiples = np.divide(squares, average, out=np.ones(average.shape), where=average > 0)
    # What only one run shows may be its own doing, and not its age's.
    multiples += (1 - multiples) / np.minimum(ages.runs, counts).clip(1)
    along = errors.reshape(stretches, -1, errors.shape[1])
    multiples = _beyond_chance(multiples, np.sum(along**2, axis=1))
    # The small errors of a run near rest last longest, and the large early ones would hide that.
    levelled = errors / np.sqrt(ages.members.T @ multiples + 1e-300)
    return variance, persistence(levelled.reshape(along.shape)), multiples


def _beyond_chance(multiples: Array, totals: Array) -> Array:
    """Shrink log(multiple) by James and Stein's rule, given each stretch's summed squares.

    Where a stretch or two hold most of the error, its course over time is theirs alone.
    """
    shares = totals / totals.sum(axis=0).clip(1e-300)
    chance = STANDARD_ERRORS**2 * np.sum(shares**2, axis=0)
    logs = np.log(multiples)
    return multiples ** np.maximum(1 - chance / (logs**2 + 1e-300), 0)


def _sensor_variance(x: Array, misfit: Array) -> Array:
    """The part of each misfit that is noise: it differs even between neighbouring states."""
    chosen = at_random(np.arange(len(x)), NEIGHBOURS)
    x = x[chosen]
    misfit = misfit[chosen]
    distances = -2 * x @ x.T
    distances += np.sum(x**2, axis=1)
    np.fill_diagonal(distances, np.inf)
    gaps = np.abs(misfit - misfit[distances.argmin(axis=1)])
    typical = [np.median(gap[gap >= 0]) if (gap >= 0).sum() >= ENOUGH else 0 for gap in gaps.T]
    return (MAD_TO_DEVIATION * np.array(typical, dtype=float)) ** 2 / 2
