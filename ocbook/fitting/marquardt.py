"""The method of Levenberg and Marquardt, and a very small network fitted very precisely by it.

The network is a rate: z ← z + network(z, held) / substeps, that many times. Gauss-Newton steps
reach errors that gradient descent does not, at a cost that grows as the weights' number squared.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy

from ocbook._base import Array

Layers = list[Array]  # each holds its weights, then its biases as a last row
Tape = list[list[Array]]
STEPS, PATIENCE = 60, 15
MOST_DAMPING = 1e4
BENDS = 3  # of a step: they cost little beside J, and cut a network's final error a thousandfold
SHARPEST = 0.5  # a bend longer than this share of its step has left the valley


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


Normal = tuple[Array | Bordered, Callable[[Array], Array]]  # JᵀJ, and the map from r to Jᵀr


def marquardt(
    weights: Array,
    attempt: Callable[[Array], tuple[Array, Any]],
    normal: Callable[[Any], Normal],
    prior: Array | float = 1.0,
    steps: int = STEPS,
    patience: int = PATIENCE,
    bends: int = 0,
    damping: float = 1e-2,
) -> Iterator[tuple[Array, float]]:
    """The weights given and then ever better ones, each with its mean squared misfit.

    Args:
        attempt: From weights to the misfits r (target less model, flat) and a tape of the work.
        normal: From that tape to the normal equations of J, the model's derivative.
        prior: The precision of a Gaussian prior about zero, for all weights or for each. The
            present misfit is taken as the noise.
        patience: The iteration ends once this many steps gain less than a tenth, as at noise.
        bends: How often the misfit at a step's end is solved for again, with the J of its start.
            A network's misfit has long curved valleys, where a straight step must be short.
        damping: Of the first step. Weights that are nearly right need less, or patience runs out.
    """
    (misfit, tape), errors = attempt(weights), []
    while damping < MOST_DAMPING:
        errors.append(error := _mean_square(misfit))
        yield weights, error
        stalled = len(errors) > patience and error > 0.9 * errors[-patience]
        if stalled or len(errors) > steps or not np.isfinite(error):
            return
        (curvature, pull), count = normal(tape), len(misfit)
        decay = np.full(len(weights), prior * error / count)
        slope = pull(misfit) / count - decay * weights
        while damping < MOST_DAMPING:
            solve = _solver(curvature, count * (damping + decay))
            step = count * solve(slope)
            misfit, tape = attempt(trial := weights + step)
            for _ in range(bends):
                if not np.isfinite(_mean_square(misfit)):
                    break
                held_back = decay * trial + damping * (trial - weights)
                bend = solve(pull(misfit) - count * held_back)
                if np.linalg.norm(bend) >= SHARPEST * np.linalg.norm(step):
                    break
                misfit, tape = attempt(trial := trial + bend)
            if _mean_square(misfit) + decay @ trial**2 < error + decay @ weights**2:
                weights, damping = trial, max(damping / 3, 1e-13 * curvature.trace() / count)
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


def random_layers(sizes: list[int], generator: np.random.Generator) -> Layers:
    """A network with layers of these sizes, from its inputs to its outputs, that says little."""
    first = [generator.normal(0, (rows + 1) ** -0.5, (rows + 1, n)) for rows, n in pairwise(sizes)]
    first[-1] *= 0.1
    return first


def descend(
    start: Array, held: Array, target: Array, first: Layers, substeps: int, **options: Any
) -> list[tuple[Layers, float]]:
    """Ever better layers for carrying ``start`` to ``target``, each with its mean squared error.

    NaN targets are skipped, and the options are ``marquardt``'s.
    """
    known = ~np.isnan(target)

    def attempt(weights: Array) -> tuple[Array, Any]:
        end, tape = advance(layers := shaped(weights, first), start, held, substeps)
        return (target - end)[known], (layers, tape)

    def normal(tape: tuple[Layers, Tape]) -> Normal:
        return normal_equations(jacobian(*tape)[1][known])

    found = marquardt(np.concatenate(first, axis=None), attempt, normal, **options)
    return [(shaped(weights, first), error) for weights, error in found]


def shaped(weights: Array, like: Layers) -> Layers:
    """Flat weights as layers of these shapes."""
    parts = np.split(weights, np.cumsum([layer.size for layer in like]))
    return [part.reshape(layer.shape) for part, layer in zip(parts, like, strict=False)]


def advance(layers: Layers, z: Array, held: Array, substeps: int) -> tuple[Array, Tape]:
    """Where z ends, and for each substep the input of each layer."""
    ones, tape = np.ones((len(z), 1)), []
    for _ in range(substeps):
        inputs = [np.hstack([z, held, ones])]
        for layer in layers[:-1]:
            inputs.append(np.hstack([np.tanh(inputs[-1] @ layer), ones]))
        z = z + inputs[-1] @ layers[-1] / substeps
        tape.append(inputs)
    return z, tape


def jacobian(layers: Layers, tape: Tape, of_weights: bool = True) -> tuple[Array, Array]:
    """The derivatives of each end by (z, held) and by the weights: (samples, entries of z, ...)."""
    (count, width), n = tape[0][0].shape, layers[-1].shape[1]
    by_start = np.tile(np.eye(n, width - 1), (count, 1, 1))
    by_output: list[list[Array]] = [[] for _ in layers]
    for inputs in reversed(tape):
        back = by_start[..., :n] / len(tape)
        for depth in reversed(range(len(layers))):
            by_output[depth].insert(0, back)
            back = (back.reshape(count * n, -1) @ layers[depth][:-1].T).reshape(count, n, -1)
            if depth:
                back *= 1 - inputs[depth][:, None, :-1] ** 2
        by_start = by_start + back
    if not of_weights:
        return by_start, by_start[..., :0]
    # A weight acts in every substep, and the product sums over them.
    blocks = [
        np.stack(inputs, axis=-1)[:, None] @ np.stack(backs, axis=2)
        for inputs, backs in zip(zip(*tape, strict=True), by_output, strict=True)
    ]
    return by_start, np.concatenate([block.reshape(count, n, -1) for block in blocks], axis=-1)
