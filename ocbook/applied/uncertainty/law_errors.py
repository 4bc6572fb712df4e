"""How well a law's weights are known: the jackknife by frequency, on the slopes of its errors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.applied.simulator.law_fit import LawFit
from ocbook.applied.simulator.shooting import MOST_ENTRIES, Shooting
from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.uncertainty.jackknife import (
    DRAWS,
    MOST_ROWS,
    bias,
    by_frequency,
    jackknife,
    pieces,
)
from ocbook.core.base import Array
from ocbook.core.data.subsets import evenly
from ocbook.core.data.windows import Windows

MOST_WEIGHTS = 1024  # of a network, beyond which its errors would take as long as its fit


def forecast_root(fit: LawFit, horizon: int) -> Array | None:
    """The root for the model of a law that was fitted to forecasts of this horizon."""
    windows = replace(fit.record.windows, delays=1 if fit.observer else fit.history)
    every = windows.origins[windows.age(windows.origins) % (horizon + 1) == 0]
    entries = len(fit.variance) * (fit.count + fit.law.size)
    samples = min(2 * MOST_ROWS, MOST_ENTRIES // (4 * entries))
    starts = every[evenly(every, samples // horizon + 1)]
    share = len(starts) / len(every)
    with np.errstate(all="ignore"):
        try:
            problem = Shooting(fit, fit.record.stretches(starts, horizon))
            series = _less_first_states(problem)
        except ValueError:  # the observer or a user's observable went beyond the numbers
            return None
    if not (fit.count and np.isfinite(series).all()):
        return None
    slopes, errors = np.split(by_frequency(series), [-1], axis=2)
    variance = fit.variance.min()
    prior = share * variance * problem.prior[0] / problem.width[problem.free] ** 2
    draws = jackknife(slopes, errors, prior, variance)[:, 0]
    root = np.zeros((DRAWS + 1, len(problem.width)))
    root[:, problem.free] = np.vstack([draws, bias(slopes, errors, 1, prior)]) * np.sqrt(share)
    # The model's law may have more weights than the fit's, for its dead time.
    moved = (replace(fit, law=fit.law.with_weights(fit.law.weights + row)) for row in root)
    return np.array([each.model.law.weights for each in moved]) - fit.model.law.weights


def followed_noise(fit: LawFit) -> Array | float:
    """The variance that a law's states owe to the noise in its record: each weight takes one share.

    No residual shows it, and it is nearly all the error of a filter that trusts its law.
    """
    if fit.observer is None:
        return 0.0
    return fit.observer.noise * fit.count / np.sum(~np.isnan(fit.record.readings))


def _less_first_states(problem: Shooting) -> Array:
    """The slopes by the weights and then the errors, less what each stretch's start explains.

    The stretches follow one another: (samples, readings, weights + 1).
    """
    fit = problem.fit
    stretches = problem.stretches
    e = fit.law.simulate(fit.found_at(stretches.rows[0], problem.first), stretches.v)
    errors = np.where(problem.read, stretches.misfits(fit.law, e) * problem.emphasis, 0)
    by_weights, by_first = np.split(problem.slopes(fit.law, e)[:, : len(e)], [fit.count], axis=3)
    both = np.concatenate([by_weights, errors.swapaxes(0, 1)[..., None]], axis=3)
    flat = both.reshape(len(both), -1, fit.count + 1)
    by_first = by_first.reshape(len(both), -1, fit.law.size) @ problem.root
    across = by_first.swapaxes(1, 2)
    prior = fit.variance.min() * fit.memory * np.eye(by_first.shape[2])
    flat = flat - by_first @ np.linalg.solve(across @ by_first + prior, across @ flat)
    return flat.reshape(both.shape)[problem.read.any(axis=2).T]


def step_root(model: StateSpaceModel, windows: Windows) -> Array | None:
    """The root for a network of measured states, from the errors of single steps."""
    law = model.law
    windows = model.view(windows)
    if len(law.weights) > MOST_WEIGHTS or not len(windows.pairs):
        return None
    rows = pieces(windows.pairs, MOST_ROWS)
    z, later = (law.encode(windows.states(at)) for at in (rows, rows + 1))
    v = law.drive(windows.u[rows])
    stepped, _, by_rate = law.step_slopes(z, v, of_weights=True)
    read, _, by_sensor = law.read_slopes(z, v, of_weights=True)
    parts = [
        _regression_root(by_rate, (later - stepped)[:, : law.moved]),
        _regression_root(by_sensor, model.output_channels.standardise(windows.y[rows]) - read),
    ]
    return np.hstack(parts) * np.sqrt(len(rows) / len(windows.pairs))


def _regression_root(slopes: Array, errors: Array) -> Array:
    """For standardised weights, which are taken to be of about unit size."""
    if not (read := np.isfinite(errors)[..., None]).any():
        return np.zeros((DRAWS, slopes.shape[2]))
    variance = np.nanmean(errors**2)
    slopes, errors = (by_frequency(np.where(read, a, 0)) for a in (slopes, errors[..., None]))
    return jackknife(slopes, errors, variance, variance)[:, 0]
