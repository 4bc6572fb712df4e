"""Whether ψ is independent and closed, and whether K and W_h describe the runs."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.data.trajectories import Trajectories
from ocbook.theory.evidence import Evidence, Koopman, spread
from ocbook.theory.verdicts import Check, Claim


def check_independence(model: Koopman, data: Trajectories) -> Check:
    """No row of ψ is a linear combination of the others. The residual counts those that are.

    >>> system = oc.systems.FiniteClosure()
    >>> check_independence(system, system.simulate(20)).note
    'rank 5 of 5'
    """
    evidence = Evidence(model, data)
    rank, size = len(evidence.K), len(model.K)
    claim = Claim("The observables are linearly independent", "Theorem 13, hypothesis")
    doubt = evidence.scarce() * (rank < size)
    return claim.judge(size - rank, 0, f"rank {rank} of {size}", doubt)


def check_closure(model: Koopman, data: Trajectories) -> Check:
    """The span of ψ holds ψ∘f. The residual is the closure sine, ‖(I − P) U‖₂.

    P projects onto the sampled functions ψ(x[k]) and any inputs, and U is an orthonormal basis
    of the ψ(x[k+1]). Neither K nor the scale or mixing of ψ enters. The threshold is rounding
    error, or for a fitted model 1 % of the distance that the state moves in a step.

    >>> system = oc.systems.FiniteClosure()
    >>> check_closure(system, system.simulate(20)).verdict
    'holds'
    """
    evidence = Evidence(model, data)
    u = evidence.u / np.where(evidence.u.any(axis=0), np.abs(evidence.u).max(axis=0), 1)
    now = scipy.linalg.orth(np.hstack([evidence.now, u]), evidence.floor)
    later = scipy.linalg.orth(evidence.later, evidence.floor)
    sine = spread(later - now @ (now.T @ later)) * np.sqrt(len(later))
    claim = Claim("The dictionary is closed", "(18)")
    return claim.judge(sine, evidence.loosest, doubt=evidence.scarce())


def check_representation(model: Koopman, data: Trajectories) -> Check:
    """Equation (2): ψ(x[k+1]) = K ψ(x[k]) + B u[k] and y[k] = W_h ψ(x[k]) on the measured runs.

    The residual is the worst relative error of any combination of observables, or of any
    output. The threshold is that of ``check_closure``.

    >>> system = oc.systems.FiniteClosure()
    >>> check_representation(system, oc.systems.FiniteClosure(g=0).simulate(20)).verdict
    'fails'
    """
    evidence = Evidence(model, data)
    # Whitening cannot see a K that leads out of the span of a dependent ψ.
    stray = model.K @ evidence.unwhiten - evidence.unwhiten @ evidence.K
    dynamics = max(spread(evidence.step_errors()), np.abs(stray.T / evidence.psi_scale).max())
    outputs = np.nan_to_num(evidence.output_error())
    note = f"ψ: {dynamics:.2g}" + f", outputs: {outputs:.2g}" * bool(len(evidence.W))
    claim = Claim("K and W_h describe the runs", "(2)")
    return claim.judge(max(dynamics, outputs), evidence.loosest, note, evidence.scarce())
