"""Time derivatives from the samples of one run."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ocbook.core.base import Array, require_count
from ocbook.core.data.subsets import evenly
from ocbook.core.data.windows import chunks
from ocbook.parametric.checks import LAYOUT, as_real, as_times

DEGREE = 4
WINDOWS = (7, 9, 13, 19, 27, 39, 55, 79, 113, 161, 229, 327, 467)
MOST_TRIAL_SAMPLES = 1000


def differentiate(states: ArrayLike, t: ArrayLike, order: int = 4) -> Array:
    """Finite differences on an even or uneven grid, with an error that falls as dt ** order.

    Each is the slope of the polynomial through ``order + 1`` neighbouring samples, centred except
    near the ends. The states must be smooth and free of noise.

    Args:
        states: (r, k), or (k,).
        t: The sample times, (k,), or the interval between them.

    Returns:
        The derivatives, shaped like ``states``: (r, k), or (k,).

    >>> oc.parametric.differentiate([0, 1, 9, 16], [0, 1, 3, 4], order=2).round(9) + 0
    array([0., 2., 6., 8.])
    """
    require_count("order", order)
    q, times = _run(states, t, order + 1)
    here = np.arange(len(times))
    first = np.clip(here - order // 2, 0, len(times) - order - 1)
    others = [first + j + (first + j >= here) for j in range(order)]
    gaps = [times[other] - times for other in others]
    slopes = np.zeros_like(q)
    for other, gap in zip(others, gaps, strict=True):
        weight = np.prod([rest / (rest - gap) for rest in gaps if rest is not gap], axis=0)
        slopes += weight / gap * (q[..., other] - q)
    return slopes


def smooth(states: ArrayLike, t: ArrayLike) -> tuple[Array, Array]:
    """Smoothed states and their derivatives, for samples with independent noise.

    A quartic is fitted around each sample. Each channel uses the window, of 7 to 467 samples,
    that best predicts a sample left out.

    Args:
        states: (r, k), or (k,).
        t: The sample times, (k,), or the interval between them.

    Returns:
        The states and their derivatives, each (r, k), or (k,).

    >>> t = np.linspace(0, 6, 400)
    >>> noisy = np.sin(t) + np.random.default_rng(0).normal(0, 0.01, 400)
    >>> bool(np.std(oc.parametric.smooth(noisy, t)[1] - np.cos(t)) < 0.02)
    True
    """
    q, times = _run(states, t, WINDOWS[0])
    samples = np.atleast_2d(q).T
    here = np.arange(len(times))
    windows = np.unique(np.minimum(WINDOWS, len(times)))
    trial = here[evenly(here, MOST_TRIAL_SAMPLES)]
    errors = []
    for window in windows:
        values, _, leverage = _local_fits(samples, times, trial, window)
        # Generalised cross-validation: the fits at the ends would dominate the exact version.
        errors.append(((values - samples[trial]) ** 2).mean(axis=0) / (1 - leverage.mean()) ** 2)
    best = windows[np.argmin(errors, axis=0)]
    result = np.empty((2, *samples.shape))
    for window in np.unique(best):
        chosen = best == window
        result[:, :, chosen] = _local_fits(samples[:, chosen], times, here, window)[:2]
    return result[0].T.reshape(q.shape), result[1].T.reshape(q.shape)


def _local_fits(samples: Array, times: Array, centres: Array, window: int) -> tuple[Array, ...]:
    """Each centre's fitted value and slope, and the weight of its own sample in that value."""
    parts = []
    for rows in chunks(centres, window * (4 * DEGREE + samples.shape[1])):
        first = np.clip(rows - window // 2, 0, len(times) - window)
        near = first[:, None] + np.arange(window)
        gaps = times[near] - times[rows, None]
        reach = np.abs(gaps).max(axis=1, keepdims=True)
        Q, R = np.linalg.qr(np.polynomial.polynomial.polyvander(gaps / reach, DEGREE))
        weights = np.linalg.inv(R)[:, :2] @ Q.swapaxes(1, 2)
        value, slope = (weights @ (samples[near] - samples[rows, None])).swapaxes(0, 1)
        own = weights[np.arange(len(rows)), 0, rows - first]
        parts.append((samples[rows] + value, slope / reach, own))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _run(states: ArrayLike, t: ArrayLike, least: int) -> tuple[Array, Array]:
    q = np.atleast_1d(as_real("states", states))
    given = as_real("t", t)
    times = as_times("t", given if given.ndim else given * np.arange(q.shape[-1]))
    if q.ndim > 2 or q.shape[-1] != len(times) or len(times) < least:
        raise ValueError(
            f"states has shape {q.shape} and t has {len(times)} times. This estimate takes one run "
            f"of at least {least} samples, with one time each. {LAYOUT}"
        )
    return q, times
