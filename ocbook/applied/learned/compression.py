"""Compress a large radial model to the few observables that its forecasts depend on.

The rows that read x and y off ψ, times K⁰ … Kᵀ, form an observability matrix. Once ψ is
whitened, its leading singular directions are the functions that explain most of the future.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import scipy

from ocbook.applied.simulator.batches import HORIZON
from ocbook.core.base import Array
from ocbook.core.dictionaries.radial import Kernels
from ocbook.core.fitting.least_squares import Chunk, paired_up, solve
from ocbook.core.fitting.samples import Matrices, Samples

TINY = 1e-12


def compress(
    samples: Samples, kernels: Kernels, rows: Array, count: int, ridges: Iterable[float]
) -> Iterator[Matrices]:
    """For each ridge on the large model, the small one with ``count`` mixtures of the kernels."""
    windows = samples.windows.states(rows)
    known = samples.psi(windows, samples.fixed.features)[:, :-1]
    values = kernels(samples.seen(windows))
    mean = values.mean(axis=0)
    kept = samples.width
    scale = (values - mean).std() or 1.0  # one for all, so that the ridge favours smooth functions
    large = paired_up(samples, np.hstack([known, (values - mean) / scale]), rows)
    gram, step, reading = _moments(large)
    for ridge in ridges:
        # With gram = L Lᵀ, the large model in whitened coordinates needs no further solve.
        penalty = np.diag(np.where(np.arange(len(gram)) < kept, TINY, ridge))
        L = scipy.linalg.cholesky(gram + penalty, lower=True)
        whiten = scipy.linalg.lapack.dtrtri(L, lower=True)[0]
        free_states = L[len(samples.fixed.K) : samples.windows.stride * samples.state_width]
        readout = np.vstack([free_states, reading @ whiten.T])
        seen = observability(samples, readout, whiten @ step @ whiten.T)[:, kept:]
        _, rising = np.linalg.eigh(seen.T @ seen)
        directions = rising[:, ::-1][:, :count]
        weights = whiten[kept:, kept:].T @ directions / scale
        mixtures = replace(kernels, mixing=np.vstack([weights, -mean @ weights]))
        small = paired_up(samples, np.hstack([known, (values - mean) @ weights]), rows)
        yield solve(samples, (*samples.fixed.features, mixtures), [small])


def _moments(chunk: Chunk) -> tuple[Array, Array, Array]:
    """The means of ψ ψᵀ, ψ⁺ ψᵀ and y ψᵀ, less what the constant and the inputs explain."""
    now, later, u, y = (values[chunk.paired] for values in chunk[:4])
    others = scipy.linalg.orth(np.column_stack([u, np.ones(len(u))]))
    now = now - others @ (others.T @ now)
    return now.T @ now / len(now), later.T @ now / len(now), y.T @ now / len(now)


def observability(samples: Samples, readout: Array, K: Array) -> Array:
    """The readout after 0, 1, 2, … coarse steps, for the length of a run."""
    windows = samples.windows
    K = np.linalg.matrix_power(K, samples.coarse_step)
    coarse_steps = windows.remaining[windows.firsts].max() // (windows.stride * samples.coarse_step)
    # Where only the output is wanted, its future merely fills the places that are left.
    emphasis = 1e3 if samples.fits_readout_alone else 1
    blocks = [emphasis * readout]
    limit = 2 * np.linalg.norm(readout)
    for _ in range(min(coarse_steps, HORIZON)):
        readout = readout @ K
        # A large K often has spurious unstable modes, which must not drown the rest.
        readout /= max(1, np.linalg.norm(readout) / (limit or 1))
        blocks.append(readout)
    return np.vstack(blocks)
