"""The method of Levenberg and Marquardt.

Gauss-Newton steps reach errors that gradient descent does not, at a cost that grows as the square
of the number of weights.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from ocbook.core.base import Array

STEPS = 60
PATIENCE = 15
MOST_DAMPING = 1e4
ACCELERATIONS = (
    3  # of a step: they cost little beside J, and cut a network's final error a thousandfold
)
SHARPEST = 0.5  # an acceleration longer than this share of its step has left the valley


class Bordered(NamedTuple):
    """JᵀJ where the shared unknowns are followed by groups that no misfit joins to one another.

    Attributes:
        shared, own, cross: (shared, shared), (groups, size, size) and (groups, size, shared).
    """

    shared: Array
    own: Array
    cross: Array

    def trace(self) -> float:
        """That of the shared part."""
        return float(self.shared.trace())


Pull = Callable[[Array], Array]  # from r to Jᵀr
Normal = tuple[Array, Pull]  # with JᵀJ


def marquardt(
    weights: Array,
    attempt: Callable[[Array], tuple[Array, Any]],
    normal: Callable[[Any], tuple[Array | Bordered, Pull]],
    prior: Array | float = 1.0,
    steps: int = STEPS,
    patience: int = PATIENCE,
    accelerations: int = 0,
    damping: float = 1e-2,
    gain: float = 0.9,
) -> Iterator[tuple[Array, float]]:
    """The weights given and then ever better ones, each with its mean squared misfit.

    Args:
        attempt: From weights to the misfits r (target less model, flat) and a tape of the work.
        normal: From that tape to the normal equations of J, the model's derivative.
        prior: The precision of a Gaussian prior about zero, for all weights or for each. The
            present misfit is taken as the noise.
        patience, gain: The iteration ends once so many steps leave this share of the error.
        accelerations: How often the misfit at a step's end is solved for again, with the same J.
            A network's misfit has long curved valleys, where a straight step must be short.
        damping: Of the first step. Weights that are nearly right need less, or patience runs out.
    """
    misfit, tape = attempt(weights)
    errors = []
    while damping < MOST_DAMPING:
        errors.append(error := _mean_square(misfit))
        yield weights, error
        stalled = len(errors) > patience and error > gain * errors[-patience]
        if stalled or len(errors) > steps or not np.isfinite(error):
            return
        curvature, pull = normal(tape)
        count = len(misfit)
        decay = np.full(len(weights), prior * error / count)
        slope = pull(misfit) / count - decay * weights
        while damping < MOST_DAMPING:
            solve = _solver(curvature, count * (damping + decay))
            step = count * solve(slope)
            misfit, tape = attempt(trial := weights + step)
            for _ in range(accelerations):
                if not np.isfinite(_mean_square(misfit)):
                    break
                held_back = decay * trial + damping * (trial - weights)
                acceleration = solve(pull(misfit) - count * held_back)
                if np.linalg.norm(acceleration) >= SHARPEST * np.linalg.norm(step):
                    break
                misfit, tape = attempt(trial := trial + acceleration)
            if _mean_square(misfit) + decay @ trial**2 < error + decay @ weights**2:
                weights = trial
                damping = max(damping / 3, 1e-13 * curvature.trace() / count)
                break
            damping *= 3


def normal_equations(J: Array) -> Normal:
    """For a dense J."""
    return J.T @ J, J.T.dot


def _mean_square(misfit: Array) -> float:
    with np.errstate(over="ignore"):
        return float(np.mean(misfit**2))


def _solver(curvature: Array | Bordered, diagonal: Array) -> Callable[[Array], Array]:
    """From a slope to its step. None is taken where rounding or overflow spoils the curvature."""
    try:
        if isinstance(curvature, Bordered):
            return _eliminating(curvature, diagonal)
        factor = scipy.linalg.cho_factor(curvature + np.diag(diagonal), overwrite_a=True)
    except ValueError:  # which includes LinAlgError
        return np.zeros_like
    return lambda slope: scipy.linalg.cho_solve(factor, slope, check_finite=False)


def _eliminating(curvature: Bordered, diagonal: Array) -> Callable[[Array], Array]:
    """The same by a Schur complement, at a cost that grows only linearly with the groups."""
    groups, size, shared = curvature.cross.shape
    own = curvature.own + diagonal[shared:].reshape(groups, size, 1) * np.eye(size)
    whiten = np.linalg.inv(np.linalg.cholesky(own))
    cross = (whiten @ curvature.cross).reshape(groups * size, shared)
    solve_shared = _solver(curvature.shared - cross.T @ cross, diagonal[:shared])

    def solve(slope: Array) -> Array:
        whitened = (whiten @ slope[shared:].reshape(groups, size, 1)).ravel()
        step = solve_shared(slope[:shared] - whitened @ cross)
        return np.append(step, (whitened - cross @ step).reshape(groups, 1, size) @ whiten)

    return solve
