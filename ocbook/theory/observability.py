"""What delayed outputs reveal of ψ: Theorem 6, Remark 7 and Corollary 8."""

from __future__ import annotations

from itertools import chain

import numpy as np
import scipy

from ocbook._base import Array, require_count
from ocbook.data.trajectories import Trajectories
from ocbook.theory.evidence import LOOSEST, MOST_ROWS, SAFETY, Evidence, Koopman, rms, spread, worst
from ocbook.theory.representation import require_size
from ocbook.theory.subspace import Subspace
from ocbook.theory.verdicts import Check, Claim

HORIZON = 30
NO_GAP = "no clear gap separates what is seen from the fit's error"


def observable_subspace_from_data(model: Koopman, data: Trajectories) -> Subspace:
    """The observable subspace of a fitted model, at the accuracy that it has on ``data``.

    A direction of ψ counts if up to 30 later readings depend on it by more than the fit's error
    and any noise can explain. The answer is undecided unless the model forecasts those
    outputs to about 1 % and K keeps the subspace to itself. Units do not matter, dependent rows
    of ψ count once, and the observables ψ_o are orthonormal on the data.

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


def seen_by(evidence: Evidence, outputs: bool = True, states: bool = False) -> Subspace:
    """What the outputs, or the states and the constant, reveal in the evidence's coordinates."""
    responses = [_response(evidence, kind) for kind in [False] * outputs + [True] * states]
    blocks, noise, errors = ([*chain(*parts)] for parts in zip(*responses, strict=True))
    stack = evidence.with_constant(np.vstack(blocks)) if states else np.vstack(blocks)
    _, singular, directions = np.linalg.svd(stack, full_matrices=False)
    rounding = evidence.floor * np.sqrt(len(stack))
    # By Weyl's inequality, errors cannot raise a singular value by more than their own size.
    tolerance = max(float(np.linalg.norm(noise)), rounding)
    basis = directions[: np.sum(singular > tolerance)]
    K_o = basis @ evidence.K @ basis.T
    margin = singular[: len(basis)].min(initial=np.inf)
    # A cut through a smooth decay of singular values leaves a subspace that K leads out of.
    leak = np.linalg.norm(basis @ evidence.K - K_o @ basis)
    blur = spread(evidence.step_errors() @ basis.T) + float(np.linalg.norm(noise)) / margin
    explained = min(SAFETY * blur, 10 * evidence.loosest)
    decided = bool(
        margin > 2 * tolerance
        and max(errors) <= min(LOOSEST, HORIZON * evidence.loosest)
        and leak <= max(explained, evidence.floor * (1 + 0.01 / margin))
        and not evidence.scarce()
    )
    ranks: list[int] = []
    while (last := max(ranks, default=0)) < len(basis):
        count = len(ranks) + 1
        level = max(np.linalg.norm(noise[:count]), rounding)
        rank = np.linalg.matrix_rank(np.vstack(blocks[:count]) @ basis.T, tol=level)
        ranks.append(max(int(rank), last + 1))
    return Subspace(basis, K_o, evidence.W @ basis.T, tuple(ranks), margin, tolerance, decided)


def _response(evidence: Evidence, states: bool) -> tuple[list[Array], list[float], list[float]]:
    """For each step ahead: how the readings depend on z, its uncertainty, and the model's error.

    The model's W Kʲ is corrected by regressing its errors on z. Using the same samples at every
    step keeps the rank of the true responses, however imperfect the dictionary.
    """
    ahead = evidence.windows.remaining[evidence.rows] // evidence.windows.stride
    last = min(np.median(ahead), HORIZON - 1)
    early = evidence.now[ahead >= last]
    solver = scipy.linalg.pinv(early, rtol=1e-12)
    doubt = min(float(np.linalg.norm(solver)), 1) or 1  # the standard error per unit of residual
    growth = np.abs(np.linalg.eigvals(evidence.K)).max(initial=1)
    rows = evidence.sensor(states)
    blocks, noise, error = [], [], np.ones(len(rows))
    errors: list[float] = []
    for step, values in enumerate(evidence.readings(HORIZON, states)):
        if step > last and max(errors) > evidence.floor:
            break  # only an exact model can be trusted further than the runs go
        misses = values - evidence.now @ rows.T
        measured = rms(misses)
        error = np.where(np.isnan(measured), error, measured)
        used = np.where(step <= last and doubt < 1, misses[ahead >= last], np.nan)
        missing, used = np.isnan(used).mean(axis=0), np.nan_to_num(used)
        correction = solver @ used
        # Where readings are missing, the model stands in for them and counts for less.
        weight = doubt / (doubt + missing) / growth**step
        blocks.append(weight[:, None] * (rows + correction.T))
        uncertainty = doubt * rms(used - early @ correction) + missing * error
        noise.append(float(np.linalg.norm(weight * uncertainty)))
        errors.append(error.max() / growth**step)
        rows = rows @ evidence.K
    return blocks, noise, errors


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
    residual, error = np.nan_to_num(_forecast_errors(evidence, seen, HORIZON)).max(axis=0)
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
    error = _forecast_errors(evidence, seen, delays + 1)[:, 1].max()
    note = f"{delays} reading(s) used, {seen.delays} needed"
    return evidence.judge(claim, residual, error, note, NO_GAP * (not seen.decided))


def check_reconstruction(model: Koopman, data: Trajectories, delays: int | None = None) -> Check:
    """Corollary 8: if O has full column rank, then ψ = O⁺ Y for the measured stack Y.

    With ``delays=1`` this is the first part of Theorem 1, ψ = W_h⁺ y. A constant at the end of
    ψ is known without being measured.

    >>> system = oc.systems.FiniteClosure()
    >>> check_reconstruction(system, system.simulate(20)).note
    '3 reading(s) reveal 3 of 5 unknowns'
    """
    source = "Theorem 1, part 1" if delays == 1 else "Corollary 8"
    claim = Claim("One reading determines ψ" if delays == 1 else "The outputs determine ψ", source)
    evidence = Evidence(model, data)
    if reason := evidence.lacks():
        return claim.unmet(reason)
    seen, size = seen_by(evidence), len(evidence.K)
    delays = _delays(delays, seen)
    error = _forecast_errors(evidence, seen, delays)[:, 1].max()
    stack = np.vstack([observability_matrix(evidence.K, evidence.W, delays), evidence.constant])
    singular = np.linalg.svd(stack, compute_uv=False)
    rank = np.sum(singular > np.fmax(error, evidence.floor))
    if rank < size:
        if (seen.decided and not np.isnan(error)) or (delays == 1 and len(stack) < size):
            known = len(evidence.constant)
            return claim.unmet(
                f"{delays} reading(s) reveal {rank - known} of {size - known} unknowns"
            )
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
    require_size("delays", delays, MOST_ROWS, "Give no more than ψ has rows.")
    return delays


def _forecast_errors(evidence: Evidence, seen: Subspace, count: int) -> Array:
    """A row per step and output: the error of the observable part, and of the whole model."""
    part, whole, errors = seen.W_o, evidence.W, []
    for y in evidence.readings(count):
        errors.append([rms(y - evidence.now @ rows.T) for rows in (part @ seen.basis, whole)])
        part, whole = part @ seen.K_o, whole @ evidence.K
    return np.hstack(errors).T
