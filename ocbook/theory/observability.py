"""What delayed outputs reveal of ψ: Theorem 6, Remark 7 and Corollary 8."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook._base import Array, require_count
from ocbook.data.trajectories import Trajectories
from ocbook.theory.evidence import LOOSEST, Evidence, Koopman, rms, worst
from ocbook.theory.subspace import Subspace
from ocbook.theory.verdicts import Check, Claim

HORIZON = 30
NO_GAP = "no clear gap separates what is seen from the fit's error"


def observable_subspace_from_data(model: Koopman, data: Trajectories) -> Subspace:
    """The observable subspace of a fitted model, at the accuracy that it has on ``data``.

    A direction of ψ counts if it moves the next 30 outputs by more than the error of their
    forecast. The answer does not depend on units, and dependent rows of ψ count once.

    >>> train, _, test = oc.systems.FiniteClosure().simulate(60).split()
    >>> model = oc.fit_direct(train, oc.Polynomial(3))
    >>> observable_subspace_from_data(model, test).eigenvalues.round(6)
    array([ 0.81 ,  0.729, -0.72 ])
    """
    evidence = Evidence(model, data)
    if evidence.lacks():
        raise ValueError("model and data have no outputs in common. Give both with outputs.")
    seen = seen_by(evidence)
    W_o = model.W_h @ evidence.unwhiten @ seen.basis.T
    return Subspace(**{**vars(seen), "basis": seen.basis @ evidence.whiten, "W_o": W_o})


def seen_by(evidence: Evidence, *sensors: bool) -> Subspace:
    """What the outputs (False) or the states (True) reveal, in the evidence's coordinates."""
    blocks, errors = [], []
    growth = np.abs(np.linalg.eigvals(evidence.K)).max(initial=1)
    for states in sensors or (False,):
        rows, error = evidence.sensor(states), np.ones(len(evidence.sensor(states)))
        for step, values in enumerate(evidence.readings(HORIZON, states)):
            measured = rms(values - evidence.now @ rows.T)
            error = np.where(np.isnan(measured), error, measured)
            blocks.append(rows / growth**step)
            errors.append(np.linalg.norm(error) / growth**step)
            rows = rows @ evidence.K
    # By Weyl's inequality, errors cannot raise a singular value by more than their own size.
    _, singular, directions = np.linalg.svd(np.vstack(blocks), full_matrices=False)
    tolerance = max(float(np.linalg.norm(errors)), evidence.floor * singular[0])
    basis = directions[: np.sum(singular > tolerance)]
    K_o = basis @ evidence.K @ basis.T
    margin = singular[: len(basis)].min(initial=np.inf)
    leak = np.linalg.norm(basis @ evidence.K - K_o @ basis)
    decided = bool(
        margin > 2 * tolerance
        and tolerance <= LOOSEST * np.sqrt(len(blocks)) * min(1, HORIZON * evidence.motion + 1e-4)
        and leak <= max(0.1 * evidence.motion, evidence.floor)
        and not evidence.scarce()
    )
    ranks: list[int] = []
    while (last := max(ranks, default=0)) < len(basis):
        count = len(ranks) + 1
        level = max(np.linalg.norm(errors[:count]), evidence.floor * singular[0])
        rank = np.linalg.matrix_rank(np.vstack(blocks[:count]) @ basis.T, tol=level)
        ranks.append(max(int(rank), last + 1))
    return Subspace(basis, K_o, evidence.W @ basis.T, tuple(ranks), margin, tolerance, decided)


def check_observable_decomposition(model: Koopman, data: Trajectories) -> Check:
    """Theorem 6, first part: ψ_o alone forecasts the measured outputs, as y[k] = W_o K_oᵏ ψ_o.

    >>> system = oc.systems.FiniteClosure()
    >>> check_observable_decomposition(system, system.simulate(20)).note
    'n_o = 3 of 5'
    """
    claim = Claim("The observable part alone forecasts the outputs", "Theorem 6, (16)")
    evidence = Evidence(model, data)
    if reason := evidence.lacks():
        return claim.unmet(reason)
    seen = seen_by(evidence)
    errors = _forecast_errors(evidence, seen, HORIZON)
    residual, error = (worst(part[:, np.isfinite(part).any(axis=0)]) for part in errors)
    note = f"n_o = {seen.dimension} of {len(evidence.K)}"
    return evidence.judge(claim, residual, error, note, NO_GAP * (not seen.decided))


def check_delay_conjugacy(model: Koopman, data: Trajectories, delays: int | None = None) -> Check:
    """Theorem 6 and Remark 7: a stack Y of consecutive outputs obeys Y[k+1] = O K_o O⁺ Y[k].

    O stacks W_o, W_o K_o, …, and Y must also lie in its range. ``delays`` is the number of
    readings in Y, by default the fewest that give O full column rank.

    >>> system = oc.systems.FiniteClosure()
    >>> [check_delay_conjugacy(system, system.simulate(20), d).verdict for d in (2, 3)]
    ['fails', 'holds']
    """
    claim = Claim("Delayed outputs have linear dynamics of their own", "Theorem 6, (17)")
    evidence = Evidence(model, data)
    if reason := evidence.lacks():
        return claim.unmet(reason)
    seen, p = seen_by(evidence), len(evidence.W)
    delays = _delays(delays, seen)
    stack = observability_matrix(seen.K_o, seen.W_o, delays)
    inverse = scipy.linalg.pinv(stack, atol=evidence.floor)
    advance, Y = stack @ seen.K_o @ inverse, np.hstack([*evidence.readings(delays + 1)])
    now, later = Y[:, :-p], Y[:, p:]
    residual = worst(np.hstack([later - now @ advance.T, now - now @ (stack @ inverse).T]))
    error = worst(_forecast_errors(evidence, seen, delays + 1)[1])
    note = f"{delays} reading(s) used, {seen.delays} needed"
    return evidence.judge(claim, residual, error, note, NO_GAP * (not seen.decided))


def check_reconstruction(model: Koopman, data: Trajectories, delays: int | None = None) -> Check:
    """Corollary 8: if O has full column rank, then ψ = O⁺ Y for the measured stack Y.

    With ``delays=1`` this is the first part of Theorem 1, ψ = W_h⁺ y. A constant at the end of
    ψ is known without being measured.

    >>> system = oc.systems.FiniteClosure()
    >>> check_reconstruction(system, system.simulate(20)).note
    '3 reading(s) reveal 3 of 5 observables'
    """
    source = "Theorem 1, part 1" if delays == 1 else "Corollary 8"
    claim = Claim("One reading determines ψ" if delays == 1 else "The outputs determine ψ", source)
    evidence = Evidence(model, data)
    if reason := evidence.lacks():
        return claim.unmet(reason)
    seen, size = seen_by(evidence), len(evidence.K)
    delays = _delays(delays, seen)
    error = worst(_forecast_errors(evidence, seen, delays)[1])
    stack = np.vstack([observability_matrix(evidence.K, evidence.W, delays), evidence.constant])
    singular = np.linalg.svd(stack, compute_uv=False)
    rank = np.sum(singular > np.fmax(error, evidence.floor * singular[0]))
    if rank < size:
        if (seen.decided and not np.isnan(error)) or (delays == 1 and len(stack) < size):
            return claim.unmet(f"{delays} reading(s) reveal {rank} of {size} observables")
        return claim.judge(np.nan, np.nan, doubt=NO_GAP)
    Y = np.hstack([*evidence.readings(delays), evidence.now @ evidence.constant.T])
    residual = worst(evidence.now - Y @ np.linalg.pinv(stack).T)
    return evidence.judge(claim, residual, error / min(singular[-1], 1), f"{delays} reading(s)")


def observability_matrix(K: Array, W: Array, delays: int) -> Array:
    """W, W K, … stacked, with a block for each reading."""
    blocks = [W]
    for _ in range(delays - 1):
        blocks.append(blocks[-1] @ K)
    return np.vstack(blocks)


def _delays(delays: int | None, seen: Subspace) -> int:
    delays = max(seen.delays, 1) if delays is None else delays
    require_count("delays", delays)
    return delays


def _forecast_errors(evidence: Evidence, seen: Subspace, delays: int) -> tuple[Array, Array]:
    """The errors in a stack of outputs: of the observable part, and of the whole model."""
    Y = np.hstack([*evidence.readings(delays)])
    part = observability_matrix(seen.K_o, seen.W_o, delays) @ seen.basis
    whole = observability_matrix(evidence.K, evidence.W, delays)
    return Y - evidence.now @ part.T, Y - evidence.now @ whole.T
