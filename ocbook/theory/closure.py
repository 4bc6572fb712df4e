"""Whether ψ is independent and closed, and whether K and W_h describe the runs."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.theory.checking import model_check
from ocbook.theory.evidence import LOOSEST, Evidence, spread, worst
from ocbook.theory.representation import unit_rows
from ocbook.theory.verdicts import Finding, compare


@model_check("The observables are linearly independent", "Theorem 13, hypothesis")
def check_independence(evidence: Evidence) -> Finding:
    """No row of ψ is a linear combination of the others. The residual counts those that are.

    A combination that varies no more than the states' rounding and noise counts as zero.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_independence(system, system.simulate(20)).note
    'rank 5 of 5'
    """
    rank = len(evidence.K)
    size = len(evidence.model.K)
    noisy = "the states' errors are too large to tell" if evidence.noise > LOOSEST else ""
    doubt = evidence.scarce or noisy
    return compare(size - rank, 0, f"rank {rank} of {size}", doubt if rank < size else "")


@model_check("ψ is closed", "(18)")
def check_closure(evidence: Evidence) -> Finding:
    """The span of ψ holds ψ∘f. The residual is the closure sine, ‖(I − P) U‖₂.

    P projects onto the sampled functions ψ(x[k]) and any inputs, and U is an orthonormal basis
    of the ψ(x[k+1]). Neither K nor the scale or mixing of ψ enters. The threshold is rounding
    error, or for a fitted model 1 % of the distance that the state moves in a step.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_closure(system, system.simulate(20)).verdict
    'holds'
    """
    u = unit_rows(evidence.u.T).T * np.sqrt(len(evidence.u))
    now = scipy.linalg.orth(np.hstack([evidence.now, u]), evidence.floor)
    later = scipy.linalg.orth(evidence.later, evidence.floor)
    sine = spread(later - now @ (now.T @ later)) * np.sqrt(len(later))
    return compare(sine, evidence.loosest, doubt=evidence.scarce)


@model_check("The matrices describe the runs", "(2)")
def check_representation(evidence: Evidence) -> Finding:
    """Equation (2): ψ(x[k+1]) = K ψ(x[k]) + B u[k] and y[k] = W_h ψ(x[k]) on the measured runs.

    The residual is the worst relative error of any combination of observables, or of any
    output. The threshold is that of ``check_closure``.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_representation(system, oc.systems.FiniteClosure(g=0).simulate(20)).verdict
    'fails'
    """
    # Whitening cannot see a K that leads out of the span of a dependent ψ.
    stray = evidence.model.K @ evidence.unwhiten - evidence.unwhiten @ evidence.K
    dynamics = max(spread(evidence.step_errors()), np.abs(stray.T / evidence.psi_scale).max())
    # Every reading counts here, those at the end of a run too.
    y = np.vstack([evidence.y, evidence.outputs(evidence.rows + evidence.windows.stride)])
    outputs = worst(y - np.vstack([evidence.now, evidence.later]) @ evidence.W.T)
    note = f"{dynamics:.2g} in ψ"
    if len(evidence.W):
        note += f" and {outputs:.2g} in the outputs"
    return compare(np.maximum(dynamics, outputs), evidence.loosest, note, evidence.scarce)
