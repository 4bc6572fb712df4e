"""The noise in measured states, from the errors of two successive steps.

Noise e leaves the error r = e⁺ − J e, where J is the slope of a step. So it undoes itself:
E[r⁺ rᵀ] = −J R, for noise of covariance R. A disturbance does not, and a misfit persists.
"""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.applied.simulator.state_space import Stepping
from ocbook.applied.uncertainty.residuals import ENOUGH, STANDARD_ERRORS
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Radial
from ocbook.core.linalg import unexplained

SLIGHT = 1e-3  # in deviations: less noise than this biases K by a millionth
PER_KERNEL = 24  # errors to each function that absorbs misfit: fewer would absorb noise too


def without_misfit(errors: Array, windows: Array) -> Array:
    """The errors less what a smooth function of their windows explains."""
    kernels = Radial(len(windows) // PER_KERNEL + 1).build(windows)
    rest = unexplained(errors, np.column_stack([kernels(windows), np.ones(len(windows))]))
    return rest / (1 - 1 / PER_KERNEL)  # the kernels took some noise by chance


def state_variance(model: Stepping, windows: Windows, most: int) -> Array:
    """The variance of each standardised state's noise, as ``most`` windows show it, (n,)."""
    channels = model.state_channels
    n = len(channels)
    rows = at_random(windows.pairs, most)
    rows = rows[windows.is_pair(rows + model.stride)]
    rows = rows + model.stride * np.arange(3)[:, None]
    rows = rows[:, ~np.isnan(windows.measured[rows]).any(axis=(0, 2))]
    if rows.shape[1] < ENOUGH + 2 * len(model.window_names):
        return np.zeros(n)

    now = windows.states(rows[:2].ravel())
    inputs = windows.inputs(rows[:2].ravel())
    predicted = channels.standardise(model.step(model.lifted(now), inputs)[:, :n])
    errors = channels.standardise(windows.states(rows[1:].ravel())[:, :n]) - predicted
    errors = without_misfit(errors, now)
    first, second = np.split(errors, 2)
    now[:, : model.delays * n] /= np.tile(channels.scale, model.delays)
    regressors = np.hstack([now, inputs])
    slopes = np.linalg.lstsq(regressors - regressors.mean(axis=0), predicted, rcond=1e-10)[0]
    J = slopes[: model.delays * n].reshape(model.delays, n, n).transpose(0, 2, 1)

    # Noise is everywhere and a misfit is large in a few places, hence the median and the signs.
    typical = np.median(np.abs(errors), axis=0) / scipy.special.ndtri(0.75)
    ceiling = typical**2 / (1 + np.einsum("lii,lii->i", J, J))
    undone = -first * (second @ J[0])
    evidence = np.sign(undone).sum(axis=0) / np.sqrt(len(undone))
    if model.delays > 1:  # least squares on a window whitens the errors, which hides the sign
        variance = np.where(evidence > -STANDARD_ERRORS, ceiling, 0)
    else:
        shown = undone.mean(axis=0) / np.sum(J[0] ** 2, axis=0).clip(SLIGHT)
        variance = np.where(evidence > STANDARD_ERRORS, shown.clip(0, ceiling), 0)
    return np.where(variance > SLIGHT**2, variance, 0)
