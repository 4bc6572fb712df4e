"""Which observables the outputs span, and when they have dynamics of their own."""

from __future__ import annotations

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array
from ocbook.theory.checking import model_check
from ocbook.theory.evidence import Evidence, worst
from ocbook.theory.representation import as_operators, unit_rows
from ocbook.theory.seen import seen_by
from ocbook.theory.verdicts import Finding, unmet


def output_dynamics(K: ArrayLike, W_h: ArrayLike) -> tuple[Array, Array]:
    """A and L in y[k+1] = A y[k] + L ψ(x[k]), equation (15).

    For independent observables, the outputs have linear dynamics of their own exactly when L = 0.

    Args:
        K, W_h: (size, size) and (p, size).

    Returns:
        A = W_h K W_h⁺, (p, p), and the leakage L = W_h K − A W_h, (p, size).

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.output_dynamics(system.K, system.W_h)[1].round(9) + 0
    array([[ 0.  ,  0.  , -0.36,  0.  , -0.81]])
    """
    K, W_h = as_operators(K, W_h)
    A = W_h @ K @ scipy.linalg.pinv(W_h)
    return A, W_h @ K - A @ W_h


@model_check(
    "The outputs span as many observables as their rank", "Theorem 1, Remark 2", needs_outputs=True
)
def check_output_span(evidence: Evidence) -> Finding:
    """Theorem 1 and Remark 2: the outputs span exactly rank W_h independent observables.

    With W_h = U Σ Vᵀ, the observables Vᵀψ are compared with Σ⁻¹ Uᵀ y from the measured y.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_output_span(system, system.simulate(20)).note
    'they span 1 of 5'
    """
    U, singular, Vt = np.linalg.svd(evidence.W, full_matrices=False)
    rank = np.sum(singular > evidence.floor * singular[0])
    model = evidence.model
    plain = unit_rows(model.W_h[evidence.measured] * evidence.psi_scale)
    if len(evidence.K) < len(model.K) and np.linalg.matrix_rank(plain, evidence.floor) > rank:
        return unmet(f"ψ is dependent, and the outputs have rank {rank}")
    residual = evidence.misfit(evidence.y @ U[:, :rank] / singular[:rank], Vt[:rank])
    error = evidence.output_error * np.sqrt(len(U)) / singular[:rank].min(initial=1)
    return evidence.compare(residual, error, f"they span {rank} of {len(evidence.K)}")


@model_check(
    "The outputs have linear dynamics of their own", "(15), Corollaries 3, 4, 9", needs_outputs=True
)
def check_output_dynamics(evidence: Evidence) -> Finding:
    """Corollaries 3, 4 and 9: the measured outputs obey y[k+1] = W_h K W_h⁺ y[k].

    The residual is the leakage term of (15), in deviations of the output.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_output_dynamics(system, system.simulate(20)).verdict
    'fails'
    """
    Y, stack = evidence.delayed(2)
    now, later = np.hsplit(Y, 2)
    ahead = stack[len(evidence.W) :]
    error = evidence.misfit(Y, stack)
    A = ahead @ scipy.linalg.pinv(evidence.W, atol=np.fmax(error, evidence.floor))
    return evidence.compare(worst(later - now @ A.T), error)


@model_check(
    "The states' observables span the outputs", "Corollary 5", needs_outputs=True, needs_x=True
)
def check_outputs_in_state_span(evidence: Evidence) -> Finding:
    """Corollary 5: the observables that forecast the states already span the outputs.

    Where this fails, the outputs constrain the dictionary, and the corollary's inclusion is
    strict. ψ must start with x. The residual is the part of y outside that span.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_outputs_in_state_span(system, system.simulate(20)).verdict
    'fails'
    """
    states = seen_by(evidence, outputs=False, states=True)
    residual = evidence.misfit(evidence.y, evidence.W @ states.basis.T @ states.basis)
    angle_error = states.tolerance / states.margin if evidence.fitted else 0
    return evidence.compare(
        residual, np.maximum(evidence.output_error, angle_error), clear=states.decided
    )
