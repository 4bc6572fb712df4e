"""How well a fit knows its weights, by leaving out one frequency of the record at a time.

Successive errors are correlated, so leaving out one sample would mislead. Their cosine transform
is nearly uncorrelated whatever the colour of the noise, and least squares gives the same weights
on it. Leaving out its row x, whose error is e, changes them by G⁻¹ x e / (1 − xᵀ G⁻¹ x), where G
is the regressors' Gram matrix. The squares of those changes add up to the weights' covariance.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from ocbook._base import Array
from ocbook.data.windows import Windows
from ocbook.models.koopman import Model

DRAWS = 32  # rows of the root: more give steadier standard errors, and a larger file
LEVERAGE = 0.75  # at most: a row that fixes a weight alone leaves no error to go by
MOST_WEIGHTS = 2**14  # beyond which the root would dwarf the model
MOST_ROWS = 4096  # for each input, and as many again: more are slower and hardly steadier
PIECES = 8  # of a record that has more rows than that


def jackknife(slopes: Array, errors: Array) -> Array:
    """A root of the covariance of w in ``errors`` ≈ ``slopes`` · w, for independent rows.

    Args:
        slopes, errors: (rows, weights) and (rows, targets).

    Returns:
        (DRAWS, targets, weights). Each is the sum of some rows' changes, with random signs.
    """
    gram = slopes.T @ slopes
    sizes = np.sqrt(np.diag(gram)) + 1e-100
    inverse = np.linalg.pinv(gram / np.outer(sizes, sizes), 1e-13, hermitian=True)
    influence = slopes @ (inverse / np.outer(sizes, sizes))
    leverage = np.einsum("ij,ij->i", slopes, influence).clip(0, LEVERAGE)
    signs = np.random.default_rng(0).choice([-1, 1], len(slopes))
    left_out = errors * (signs / (1 - leverage))[:, None]
    return np.stack([left_out[k::DRAWS].T @ influence[k::DRAWS] for k in range(DRAWS)])


def by_frequency(series: Array) -> Array:
    """The orthonormal cosine transform along the first axis."""
    return scipy.fft.dct(series, axis=0, norm="ortho")


def with_weight_errors(model: Model, windows: Windows) -> Model:
    """The model with the ``weight_root`` that these training windows give, if they can."""
    m, moving = model.B.shape[1], model.fitted_rows
    targets, columns = len(moving) + len(model.W_h), model.size + m
    if not model.uncertainty or targets * columns > MOST_WEIGHTS or len(windows.pairs) <= columns:
        return model
    rows = _pieces(windows.pairs, MOST_ROWS * (1 + 3 * m))
    both = np.union1d(rows, rows + model.stride)
    psi = model.lifted(windows.states(both))
    now, later = psi[both.searchsorted(rows)], psi[both.searchsorted(rows + model.stride)]
    u = windows.inputs(rows)
    of_steps = (later - model.step(now, u))[:, moving]
    errors = np.hstack([of_steps, windows.outputs(rows) - now @ model.W_h.T])
    # An output that is seldom read has few errors, and each of them weighs more.
    errors = np.nan_to_num(errors) / np.isfinite(errors).mean(axis=0).clip(1e-9)
    regressors = np.hstack([now, u])
    centre = regressors.mean(axis=0)
    centre[model.size - 1] = 0
    root = jackknife(by_frequency(regressors - centre), by_frequency(errors))
    root[..., model.size - 1] -= root @ centre
    root *= np.sqrt(len(rows) / len(windows.pairs))
    return replace(
        model, uncertainty=replace(model.uncertainty, weight_root=root.reshape(DRAWS, -1))
    )


def _pieces(rows: Array, most: int) -> Array:
    """At most this many rows, in a few unbroken pieces that are spread over all of them."""
    if len(rows) <= most:
        return rows
    starts = np.linspace(0, len(rows) - most // PIECES, PIECES).astype(int)
    return rows[starts[:, None] + np.arange(most // PIECES)].ravel()
