"""What delayed outputs reveal of ψ: Theorem 6, Remark 7 and Corollary 8."""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.core.base import require_count
from ocbook.theory.checking import model_check
from ocbook.theory.evidence import HORIZON, NO_GAP, Evidence, rms, worst
from ocbook.theory.representation import MOST_ROWS, require_size
from ocbook.theory.seen import seen_by
from ocbook.theory.subspace import Subspace
from ocbook.theory.verdicts import Finding, compare, unmet


@model_check("The observable part forecasts the outputs", "Theorem 6, (16)", needs_outputs=True)
def check_observable_decomposition(evidence: Evidence) -> Finding:
    """Theorem 6, first part: ψ_o alone forecasts the measured outputs, as y[k] = W_o K_oᵏ ψ_o.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_observable_decomposition(system, system.simulate(20)).note
    'the readings reveal 3 of 5 dimensions'
    """
    seen = seen_by(evidence)
    Y, whole = evidence.delayed(HORIZON)
    part = evidence.stack(seen.K_o, seen.W_o, HORIZON) @ seen.basis
    # NaN is a reading past every run's end.
    residual, error = (
        np.nan_to_num(rms(Y - evidence.now @ rows.T)).max() for rows in (part, whole)
    )
    note = f"the readings reveal {seen.dimension} of {len(evidence.K)} dimensions"
    return evidence.compare(residual, error, note, seen.decided)


@model_check("Delayed outputs have linear dynamics", "Theorem 6, (17)", needs_outputs=True)
def check_delay_conjugacy(evidence: Evidence, delays: int | None = None) -> Finding:
    """Theorem 6 and Remark 7: a stack Y of consecutive outputs obeys Y[k+1] = O K_o O⁺ Y[k].

    O stacks W_o, W_o K_o, …, and Y must also lie in its range.

    Args:
        delays: The readings in Y. By default, the fewest that reveal the observable subspace.

    >>> system = oc.systems.FiniteClosure()
    >>> [oc.theory.check_delay_conjugacy(system, system.simulate(20), d).verdict for d in (2, 3)]
    ['fails', 'holds']
    """
    seen = seen_by(evidence)
    p = len(evidence.W)
    delays = _delays(delays, seen)
    stack = evidence.stack(seen.K_o, seen.W_o, delays)
    inverse = scipy.linalg.pinv(stack, atol=evidence.floor)
    advance = stack @ np.linalg.matrix_power(seen.K_o, evidence.lag) @ inverse
    Y, whole = evidence.delayed(delays + 1)
    now, later = Y[:, :-p], Y[:, p:]
    residual = worst(np.hstack([later - now @ advance.T, now - now @ (stack @ inverse).T]))
    # The recurrence magnifies noise in Y.
    error = evidence.misfit(Y, whole) * np.linalg.norm(advance, axis=1).max(initial=1)
    note = f"{_readings(delays)} used, {seen.delays} needed"
    return evidence.compare(residual, error, note, seen.decided)


@model_check("The outputs determine ψ", "Corollary 8", needs_outputs=True)
def check_reconstruction(evidence: Evidence, delays: int | None = None) -> Finding:
    """Corollary 8: if O has full column rank, then ψ = O⁺ Y for the measured stack Y.

    The rank is that of ``observable_subspace_from_data``. A constant at the end of ψ is known
    without being measured.

    Args:
        delays: The readings in Y, by default as in ``check_delay_conjugacy``. With 1, this is the
            first part of Theorem 1, ψ = W_h⁺ y.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_reconstruction(system, system.simulate(20)).note
    'from 3 readings, 3 of 5 dimensions are revealed'
    """
    seen = seen_by(evidence)
    size = len(evidence.K)
    delays = _delays(delays, seen)
    rank = max(seen.ranks[:delays], default=0)
    note = f"from {_readings(delays)}, {rank} of {size} dimensions are revealed"
    if _constant_is_unseen(evidence, seen, delays, rank):
        rank += 1
        note += ", and the constant is known"
    Y, stack = evidence.delayed(delays)
    Y = np.hstack([Y, evidence.now @ evidence.constant.T])
    stack = np.vstack([stack, evidence.constant])
    error = evidence.misfit(Y, stack)
    if rank == size:
        residual = worst(evidence.now - Y @ np.linalg.pinv(stack).T)
        weakest = np.clip(scipy.linalg.svdvals(stack)[-1], evidence.floor, 1)
        return evidence.compare(residual, error / weakest, note)
    if (seen.decided and not np.isnan(error)) or (delays == 1 and len(stack) < size):
        return unmet(note)
    return compare(np.nan, np.nan, doubt=NO_GAP)


def _constant_is_unseen(evidence: Evidence, seen: Subspace, delays: int, rank: int) -> bool:
    """Whether ψ ends with a constant that lies outside what so many readings reveal."""
    stack = evidence.stack(seen.K_o, seen.W_o, min(delays, max(seen.delays, 1)))
    revealed = np.linalg.svd(stack, full_matrices=False).Vh[:rank] @ seen.basis
    outside = evidence.constant - evidence.constant @ revealed.T @ revealed
    angle_error = max(seen.tolerance / seen.margin, evidence.floor)
    return rank < len(evidence.K) and bool(np.linalg.norm(outside) > angle_error)


def _readings(count: int) -> str:
    return "1 reading" if count == 1 else f"{count} readings"


def _delays(delays: int | None, seen: Subspace) -> int:
    delays = max(seen.delays, 1) if delays is None else delays
    require_count("delays", delays)
    require_size("delays", delays, MOST_ROWS, "Give no more than ψ has rows.")
    return delays
