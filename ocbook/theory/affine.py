"""What shifting and scaling the states and outputs does to a model: Proposition 14."""

from __future__ import annotations

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.theory.checking import model_check
from ocbook.theory.evidence import Evidence, worst
from ocbook.theory.representation import as_matrix, as_operators, unit_rows
from ocbook.theory.verdicts import Finding


def affine_transform(
    K: ArrayLike, W_h: ArrayLike, P: ArrayLike, b: ArrayLike, Q: ArrayLike, c: ArrayLike,
    *, constant: bool | None = None,
) -> tuple[Array, Array]:  # fmt: skip
    """K and W_h for the states P x + b and outputs Q y + c, with ψ = (P x + b, φ(x), 1).

    With S the map from the old ψ to the new, they are S K S⁻¹ and (Q W_h + c · 1) S⁻¹.

    Args:
        K, W_h: (size, size) and (p, size), for a ψ that starts with x.
        P, b, Q, c: (n, n), (n,), (p, p) and (p,). P and Q must be invertible.
        constant: Whether ψ already ends with 1; if not, it gains that row. By default it does
            when K's last row is (0, …, 0, 1) and is not a state's, as in every fitted model.

    Returns:
        The new K, (size, size), and W_h, (p, size), where size now counts the constant.

    >>> K, W_h = oc.theory.affine_transform([[0.5, 0], [0.25, 0.25]], [[1, 1]], 2, 1, 3, 5)
    >>> K[1], W_h
    (array([ 0.125,  0.25 , -0.125]), array([[1.5, 3. , 3.5]]))
    """
    A, W = as_operators(K, W_h)
    P, b = _affine_map("P", P, "b", b)
    Q, c = _affine_map("Q", Q, "c", c)
    n = len(P)
    if constant is None:
        constant = n < len(A) and np.array_equal(A[-1], np.eye(len(A))[-1])
    if n > len(A) - constant or len(Q) != len(W):
        raise ValueError(
            f"P has shape {P.shape} and Q {Q.shape}, but K has {A.shape} and W_h {W.shape}. "
            "Give P a row per state, and Q a row per output."
        )
    if not constant:
        A = scipy.linalg.block_diag(A, 1)
        W = np.pad(W, ((0, 0), (0, 1)))
    S = np.eye(len(A))
    S[:n, :n] = P
    S[:n, -1] = b
    inverse = np.eye(len(A))
    inverse[:n, :n] = np.linalg.inv(P)
    inverse[:n, -1] = -np.linalg.solve(P, b)
    return S @ A @ inverse, (Q @ W + np.outer(c, S[-1])) @ inverse


@model_check("The transformed model fits the standardised runs", "Proposition 14", needs_x=True)
def check_standardising(evidence: Evidence) -> Finding:
    """Proposition 14: ``affine_transform`` gives a model of the standardised runs.

    The residual is that model's worst one-step error, in deviations of a row of ψ or an output.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_standardising(system, system.simulate(20)).verdict
    'holds'
    """
    model = evidence.model
    n = len(evidence.x_scale)
    constant = len(evidence.constant)
    mean, scale = mean_and_scale(evidence.psi)
    P = np.diag(1 / scale[:n])
    b = -mean[:n] / scale[:n]
    Q = np.diag(1 / evidence.y_scale)
    c = -np.nansum(evidence.y, axis=0) / len(evidence.y)
    W_h = model.W_h[evidence.measured]
    K, W_h = affine_transform(model.K, W_h, P, b, Q, c, constant=bool(constant))
    psi = np.pad(evidence.psi, ((0, 0), (0, 1 - constant)), constant_values=1)
    psi[:, :n] = (psi[:, :n] - mean[:n]) / scale[:n]
    now, later = np.split(psi, 2)
    errors = (later - now @ K.T)[:, : len(scale)] / np.append(np.ones(n), scale[n:])
    errors -= evidence.driven @ evidence.unwhiten.T / scale
    residual = worst(np.hstack([errors, evidence.y + c - now @ W_h.T]))
    before = worst(evidence.step_errors() @ evidence.unwhiten.T / scale)
    return evidence.compare(residual, np.maximum(before, evidence.output_error))


def _affine_map(
    name: str, matrix: ArrayLike, shift_name: str, shift: ArrayLike
) -> tuple[Array, Array]:
    matrix = as_matrix(name, matrix)
    shift = as_matrix(shift_name, shift).ravel()
    if matrix.shape != (len(shift),) * 2:
        raise ValueError(
            f"{name} has shape {matrix.shape} and {shift_name} has {len(shift)} entries. "
            f"Give a square {name}, and an entry of {shift_name} for each of its rows."
        )
    rank = np.sum(scipy.linalg.svdvals(unit_rows(unit_rows(matrix).T)) > 1e-14)
    if rank < len(matrix):
        raise ValueError(
            f"{name} is singular: it has rank {rank} of {len(matrix)}. Give an invertible {name}."
        )
    return matrix, shift
