"""A linear model straight from a simulator, with no network to train.

A state's simulated future is close to a sum of a few modes. One step on, the amount of each mode
has been multiplied by its eigenvalue, but for the misfit. So the amounts serve as observables.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ocbook.applied.learned.exponentials import Exponentials, fit_exponentials
from ocbook.applied.learned.future_sums import Futures
from ocbook.applied.simulator.batches import HORIZON
from ocbook.applied.simulator.law import Law
from ocbook.core.base import Array
from ocbook.core.fitting.samples import Matrices, Samples

OUTPUT_SHARE = 0.04  # against all states: with more, a spiky output takes the modes for itself
EARLY = 10  # the first steps' extra weight, which cuts their error fourfold
EARLY_STEPS = 2
PRESENT = 100  # a misfit of the start counts this many times, since ψ holds the state itself
# Modes that outnumber the steps fit them in any way, and forecast nothing beyond. So the futures of
# short runs go on, for a share of the weight.
FEWEST_STEPS = 48
BEYOND = 0.1
MARGIN = 3  # deviations beyond the samples, at which a path is held
# If a larger share of the paths get there, the modes would describe a system that levels off.
MOST_RUNAWAYS = 0.05
COSTLIEST_LIFT = 4096  # substeps
REDUNDANT = 1e-6  # deviations: a state this close to a combination of others adds no direction


def fit_futures(
    samples: Samples, law: Law, rows: Array, count: int, bounded: bool
) -> Matrices | None:
    """At most ``count`` observables, fitted to the futures of the states at these rows.

    There are none if those futures run away, or would take too long to simulate at each lift.
    """
    n = len(samples.states)
    p = len(samples.outputs)
    coarse_step = samples.coarse_step
    longest = int(samples.windows.remaining.max())
    span = min(max(longest, FEWEST_STEPS * coarse_step), HORIZON * coarse_step)
    if span * law.substeps > COSTLIEST_LIFT:
        return None
    blank = _unmixed(samples, law, every=-(-span // HORIZON))
    times = np.arange(0, span + 1, blank.every)
    futures = blank.paths(samples.windows.states(rows), len(times))
    outside = np.abs(futures[..., :n] - futures[..., :n].clip(*samples.states.limits))
    if np.mean((outside > 0.99 * MARGIN * samples.states.scale).any(axis=(1, 2))) > MOST_RUNAWAYS:
        return None
    mean = np.pad(samples.states.mean, (0, p))
    scale = np.append(samples.states.scale, np.ones(p))
    futures = (futures - mean) / scale

    interest = np.where(
        times <= longest, 1 + EARLY * np.exp(-times / coarse_step / EARLY_STEPS), BEYOND
    )
    shares = np.repeat([1 / n, OUTPUT_SHARE / max(p, 1)], [n, p])
    weight = np.sqrt(np.outer(interest, shares) / len(times))
    weight[0] *= PRESENT
    free = np.linalg.matrix_rank(np.atleast_2d(np.cov(futures[:, 0, :n].T)), REDUNDANT**2)
    modes = fit_exponentials(futures, weight, free + count, bounded)

    K, W_h, reader, offset = _with_states_first(modes, n, free, 1 / blank.every)
    mixing = reader.T.reshape(*weight.shape, -1) * weight[..., None]
    offset -= (modes.fitted[0] + mean / scale) @ mixing.sum(axis=0)
    features = replace(blank, mixing=mixing / scale[:, None], offset=offset)
    # Older samples of a window only move along, and the conditions act through φ.
    size = samples.width + len(features)
    placed = np.eye(size + 1)[np.r_[:n, samples.width : size + 1]]
    K = placed[:-1, :-1].T @ K @ placed
    K[n : features.window] = np.eye(features.window - n, size + 1)
    return samples.matrices((features,), K, W_h @ placed, np.empty((size, 0)))


def _with_states_first(
    modes: Exponentials, n: int, free: int, steps: float
) -> tuple[Array, Array, Array, Array]:
    """K and W_h on ψ = (z, φ, 1), and φ as a matrix and an offset on what ``modes.reader`` reads.

    The states take the place of ``free`` amounts, and φ is white and uncorrelated with them.
    """
    level, amounts, _ = modes.fitted
    shapes = modes.real(modes.shapes)
    U, sizes, _ = np.linalg.svd(amounts[:, 1:], full_matrices=False)
    spread = U * sizes
    whiten = (U / np.maximum(sizes, 1e-14 * sizes[0])).T
    left, seen, right = np.linalg.svd(shapes[:n] @ spread)
    others = right[free:] @ whiten
    # ψ less its constant is to_psi · amounts + shift, and the amounts are from_psi · ψ.
    to_psi = np.vstack([shapes[:n], others])
    shift = np.append(level[:n], -others @ amounts[:, 0])
    back = spread @ np.hstack([right[:free].T / seen[:free] @ left[:, :free].T, right[free:].T])
    from_psi = np.column_stack([back, amounts[:, 0] - back @ (to_psi @ amounts[:, 0] + shift)])
    K = to_psi @ modes.over(steps) @ from_psi
    W_h = shapes[n:] @ from_psi
    K[:, -1] += shift
    W_h[:, -1] += level[n:]
    return K, W_h, others @ modes.reader, shift[n:]


def _unmixed(samples: Samples, law: Law, every: int) -> Futures:
    """Features that can simulate, but have no weights yet."""
    states = samples.states
    n = law.moved
    ends = states.limits + MARGIN * np.outer([-1, 1], states.scale)
    limits = law.encode(np.pad(ends, ((0, 0), (0, law.size - n))))[:, :n]
    return Futures(law, samples.windows.delays * n, every, limits, np.empty(0), np.empty(0))
