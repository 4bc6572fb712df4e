"""Impose what is known beforehand on fitted matrices, changing their steps on the data least."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ocbook.core.base import Array, listed
from ocbook.core.data.subsets import at_random
from ocbook.core.data.windows import Windows
from ocbook.core.fitting.samples import TYPICAL, Matrices, Samples


def causal(samples: Samples, matrices: Matrices) -> Matrices:
    """With a stride, keep each input of a block from the states and outputs that precede it.

    What is taken from an input goes to the one before, so a held input keeps its whole effect.
    """
    stride = samples.windows.stride
    n = samples.state_width
    m = len(samples.inputs)
    if stride == 1 or not m:
        return matrices
    psi = samples.psi(samples.typical, matrices.features)
    spread = psi - psi.mean(axis=0)
    rows = np.eye(len(matrices.K))
    kept = np.vstack(
        [rows[: len(samples.fixed.K)], rows[samples.past_rows], rows[samples.condition_rows]]
    )
    B = matrices.B.copy()
    for lag in range(1, stride):
        block = slice((lag - 1) * m, lag * m)
        older = slice(lag * n, samples.past_rows.start)
        C = np.vstack([rows[older], matrices.W_h[lag * len(samples.outputs) :]])
        wanted = np.vstack([C @ B[:, block], np.zeros((len(kept), m))])
        # The change is a combination of samples of ψ, so K treats it as it does the data.
        shares = np.linalg.lstsq(np.vstack([C, kept]) @ spread.T, wanted, 1e-9)[0]
        change = spread.T @ shares
        change[older] = B[older, block]
        change[kept.any(axis=0)] = 0
        B[:, block] -= change
        B[:, lag * m : (lag + 1) * m] += change
    return replace(matrices, B=B)


def resting(
    samples: Samples, matrices: Matrices, rest: Mapping[str, float], by_constant: bool = False
) -> Matrices:
    """Least squares under ψ* = K ψ* + B u*: add the misfit times G⁻¹a / aᵀG⁻¹a, for a = (ψ*, u*).

    G is the regressors' Gram matrix. With ``by_constant``, only K's last column changes.
    """
    windows = samples.windows
    features = matrices.features
    held = replace(samples, windows=_held_at(samples, rest))
    psi = held.psi(held.windows.states(held.windows.firsts), features)[0]
    point = np.append(psi, held.u(held.windows.firsts))
    if by_constant:
        direction = np.zeros(len(point))
        direction[len(psi) - 1] = 1
    else:
        rows = at_random(windows.pairs, TYPICAL)
        regressors = np.hstack([samples.psi(windows.states(rows), features), samples.u(rows)])
        sizes = np.linalg.norm(regressors, axis=0) + 1e-300
        inverse = np.linalg.pinv(regressors / sizes, 1e-9) / sizes[:, None]
        direction = inverse @ (point @ inverse)
    step = np.hstack([matrices.K, matrices.B])
    misfit = psi - step @ point
    step += np.outer(misfit, direction / (direction @ point))
    K, B = np.hsplit(step[:-1], [len(psi)])
    return samples.matrices(features, K, matrices.W_h, B)


def rest_values(samples: Samples, rest: Mapping[str, float]) -> tuple[Array, Array]:
    """The states and inputs of a resting point that is given by name."""
    names = (*samples.states.names, *samples.inputs.names)
    if not hasattr(rest, "keys") or set(rest.keys()) != set(names):
        raise ValueError(f"rest is {rest!r}. Give a dict with a value for each of {listed(names)}.")
    values = np.array([rest[name] for name in names], dtype=float)
    if not np.isfinite(values).all():
        raise ValueError(f"rest is {rest!r}. Give finite numbers.")
    if samples.windows.preprocessing.rows:
        raise ValueError("rest is one point, but it would move with the conditions. Leave one out.")
    values = samples.windows.preprocessing.logged(values, samples.states.names, "rest")
    return values[: len(samples.states)], values[len(samples.states) :]


def _held_at(samples: Samples, rest: Mapping[str, float]) -> Windows:
    """One step of a run that stays at the resting point."""
    position = np.arange(samples.windows.delays + samples.windows.stride)
    x, u = (np.tile(values, (len(position), 1)) for values in rest_values(samples, rest))
    return replace(
        samples.windows,
        x=x,
        y=x[:, :0],
        u=u,
        position=position,
        remaining=position[::-1],
        skipped=0,
    )
