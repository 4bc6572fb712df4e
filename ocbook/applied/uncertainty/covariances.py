"""The covariances that a fit leaves behind for state estimation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.kalman import triangular
from ocbook.applied.uncertainty.noise import state_variance
from ocbook.applied.uncertainty.residuals import ErrorSizes, enough, persistence, varying
from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.covariances import Covariances
from ocbook.core.models.koopman import Model

SAMPLES = 512  # the unit of every budget: more give steadier covariances, and a slower fit
MEMORY = 16  # time scales over which a residual's sign is followed: more give wider intervals
MOST_STEPS = 256  # caps that span, and so the work, on finely sampled runs
MANY_STATES = 8  # fewer are spanned by the motion within a run or two


def measure_uncertainty(
    model: Stepping,
    train: Trajectories | Windows,
    validation: Trajectories | None,
    starts: Windows | None = None,
) -> Covariances:
    """The spread of ψ on the training runs, and of the residuals on the validation runs.

    Runs begin as those of ``starts`` do, if given. A hundred starts understate the spread of thirty
    observables, which shows once a precise model has no process noise to hide it.
    """
    held = seen = train if isinstance(train, Windows) else model.windows(train, model.stride)
    if validation is not None:
        held = model.windows(validation, model.stride)
        ours, theirs = (enough(each, each.rows) for each in (seen, held))
        held = held if theirs[0] and theirs.sum() >= ours.sum() else seen
    steps = int(np.clip(MEMORY * np.median(seen.time_scales) / model.stride, 1, MOST_STEPS))
    # A fit that holds runs out is slow anyway, and its errors tend to be rare and large.
    errors = ErrorSizes.of(model, held, steps, SAMPLES * (2 if held is seen else 20))

    size = errors.process_root.shape[1] + 1
    rows = at_random(seen.rows, SAMPLES + size)
    both = np.append(rows, at_random(seen.firsts, SAMPLES))
    more = [] if starts is None else [starts.states(at_random(starts.firsts, 2 * SAMPLES))]
    psi = varying(model, model.lifted(np.vstack([seen.states(both), *more])))
    mean, scale = mean_and_scale(psi[: len(rows)])
    z = (psi - mean) / scale
    prior_root = triangular(z[: len(rows)]) / np.sqrt(len(rows))
    process_root = errors.process_root / scale
    unseen = _unseen_variance(model, seen, rows, process_root)
    # The few runs that a fit has seen flatter it. The cap keeps many states from counting twice.
    independent = max(len(seen.firsts), len(seen.pairs) / steps)
    optimism = 1 + min(size / independent, 3) if held is seen else 1
    reads_states = isinstance(model, Model) or not model.outputs_only  # an observer has its own
    return Covariances(
        mean,
        scale,
        prior_root,
        *_start(z[len(rows) :], prior_root),
        process_root * np.sqrt(optimism),
        errors.output_variance * optimism + unseen.mean() * steps,  # offsets persist in sensors too
        errors.sensor_variance,
        *_early_readout(model, seen, both, z[: len(both)]),
        unseen,
        errors.by_age,
        state_variance(model, seen, 2 * SAMPLES) if reads_states else None,
    )


def _start(starts: Array, prior_root: Array) -> tuple[Array, Array]:
    """The mean and root of the runs' first z, and of one imaginary start drawn from anywhere.

    The imaginary one keeps a few real ones from looking certain, and fades once they outnumber z.
    """
    weight = min(starts.shape[1] / len(starts), 1)
    count = len(starts) + weight**2
    mean = starts.sum(axis=0) / count
    spread = np.vstack([starts - mean, weight * prior_root, weight * mean])
    return mean, triangular(spread) / np.sqrt(count)


def _unseen_variance(model: Stepping, windows: Windows, rows: Array, process_root: Array) -> Array:
    """How much further each state lies off the span of other runs than those runs do themselves.

    Each quarter of the runs is left out in turn. The span is that of motion above the noise.
    """
    if (n := len(model.state_names)) < max(MANY_STATES, len(windows.firsts)) or len(rows) < 4:
        return np.zeros(n)
    rows = np.sort(rows)
    run = rows - windows.position[rows]
    order = np.unique(run, return_inverse=True)[1] if np.ptp(run) else np.arange(len(rows))
    fold = 4 * order // (order[-1] + 1)
    excess = np.zeros(n)
    x = model.state_channels.standardise(windows.x[rows])
    noise = np.sum(process_root[:, :n] ** 2) / n
    for out in (fold == index for index in np.unique(fold)):
        centred = x - x[~out].mean(axis=0)
        _, sizes, directions = np.linalg.svd(centred[~out], full_matrices=False)
        # White noise alone would reach √noise · (√samples + √n).
        span = directions[sizes > np.sqrt(noise) * (np.sqrt(np.sum(~out)) + np.sqrt(n)) + 1e-9]
        off = (centred - centred @ span.T @ span) ** 2
        excess += out.mean() * (off[out].mean(axis=0) - off[~out].mean(axis=0))
    return np.maximum(excess + excess.mean(), 0) / 2  # so few runs tell little of any one state


def _early_readout(model: Stepping, windows: Windows, rows: Array, z: Array) -> tuple[Array, Array]:
    """Regress the outputs that W_h does not read, those of a window's older samples, on (z, 1)."""
    if model.delays == model.stride:
        return np.zeros((0, z.shape[1] + 1)), np.ones(0)
    shape = len(rows), model.delays, len(model.output_names)
    older = replace(windows, stride=model.delays).outputs(rows).reshape(shape)[:, model.stride :]
    y = model.output_channels.standardise(older).reshape(len(rows), -1)
    size = z.shape[1] + 1
    complete = ~np.isnan(y).any(axis=1)
    if not y.size or complete.sum() < 3 * size:
        return np.zeros((y.shape[1], size)), np.ones(y.shape[1])
    regressors = np.column_stack([z, np.ones(len(z))])[complete]
    readout = np.linalg.lstsq(regressors, y[complete], rcond=1e-10)[0]
    misfit = (y[complete] - regressors @ readout).reshape(-1, *older.shape[1:])
    variance = (np.mean(misfit**2, axis=0) * persistence(misfit)).ravel()
    return readout.T, variance / (1 - size / len(misfit)) ** 2
