"""Train on finely sampled runs in coarse steps, and come back to the samples' own interval.

Over a very short step, least squares leaves whatever ψ cannot resolve undamped, and it rings on.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from ocbook.core.fitting.samples import Matrices, Samples

STEADY = 0.25  # the share of an input's variance that averaging over a coarse step may lose


def thinned(samples: Samples) -> tuple[Samples, int]:
    """Each run dealt into interleaved runs that advance in coarse steps, and how many those are.

    No sample is lost. A window of several samples, or a restless input, allows no coarse step.
    """
    windows = samples.windows
    coarse_step = samples.coarse_step
    fixed = samples.fixed
    if coarse_step == 1 or windows.delays > 1:
        return samples, 1
    rows = windows.rows
    ages = windows.age(windows.rows)
    following = (windows.u[rows + windows.remaining[rows].clip(max=k)] for k in range(coarse_step))
    u = sum(following) / coarse_step
    restless = np.var(u, axis=0) < (1 - STEADY) * windows.u[rows].var(axis=0)
    if restless.any():
        return samples, 1
    # By run, and then by place within a coarse step.
    order = np.lexsort((ages % coarse_step, rows - ages))
    rows = rows[order]
    codes = windows.codes
    windows = replace(
        windows,
        x=windows.states(rows)[:, : len(samples.states)],
        y=windows.outputs(rows),
        u=np.asarray(u)[order],
        position=ages[order] // coarse_step,
        remaining=windows.remaining[rows] // coarse_step,
        codes=None if codes is None else codes[rows],
        D=None,
        skipped=0,
    )
    fixed = _over(fixed, coarse_step) if len(fixed.K) else fixed
    return replace(samples, windows=windows, fixed=fixed), coarse_step


def per_sample(samples: Samples, matrices: Matrices, coarse_step: int) -> Matrices:
    """Matrices for one sample, from those for a coarse step."""
    root = _over(matrices, 1 / coarse_step)
    return samples.matrices(root.features, root.K[:-1], root.W_h, root.B[:-1])


def _over(matrices: Matrices, steps: float) -> Matrices:
    """The same rows of K and B for this many steps, or this share of one, with the input held."""
    rows, size = matrices.K.shape
    m = matrices.B.shape[1]
    step = np.eye(size + m)
    step[:rows] = np.hstack([matrices.K, matrices.B])
    if not np.isfinite(step).all():
        return matrices
    # The shift keeps an eigenvalue of exactly zero, which has no logarithm, out of the way.
    step = scipy.linalg.fractional_matrix_power(step + 1e-14 * np.eye(size + m), steps).real
    return replace(matrices, K=step[:rows, :size], B=step[:rows, size:])
