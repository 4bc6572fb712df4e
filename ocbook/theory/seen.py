"""The observable subspace of a model, by rank decisions that follow its errors on the runs."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.data.subsets import evenly
from ocbook.core.data.trajectories import Trajectories
from ocbook.theory.evidence import HORIZON, LOOSEST, SAFETY, Evidence, rms, spread
from ocbook.theory.subspace import Subspace
from ocbook.theory.windows import Koopman

FAINT = 1e-3  # of a reading's deviation; more would pass real modes off as noise, less reject noise
MOST_LEFTOVERS = 500  # samples, which bounds the memory


class Response(NamedTuple):
    """How one later reading depends on z.

    Attributes:
        slopes, noise: The regression of the reading on z, and its standard error.
        error: That of the model's own forecast of the reading.
        explained, leftover: The reading's two parts under that regression, at some samples.
    """

    slopes: Array
    noise: float
    error: float
    explained: Array
    leftover: Array


def observable_subspace_from_data(model: Koopman, data: Trajectories) -> Subspace:
    """The observable subspace of a fitted model, at the accuracy that it has on ``data``.

    A direction of ψ counts if up to 30 later readings, spaced in the system's own time, depend
    on it by more than the fit's error and any noise can explain. Units do not matter, dependent
    rows of ψ count once, and the observables ψ_o are orthonormal on the data.

    The answer is decided only if the model forecasts those outputs to about 1 %, K keeps the
    subspace to itself, and whatever was left out looks like noise and moves the readings by less
    than 0.1 % of their deviation. No data can rule out a mode that is as faint as that noise.

    >>> train, _, test = oc.systems.FiniteClosure().simulate(60).split()
    >>> model = oc.fit_direct(train, oc.Polynomial(3))
    >>> oc.theory.observable_subspace_from_data(model, test).eigenvalues.round(6)
    array([ 0.81 ,  0.729, -0.72 ])
    """
    evidence = Evidence(model, data)
    if not len(evidence.W):
        raise ValueError("model and data have no outputs in common. Give both with outputs.")
    seen = seen_by(evidence)
    W_o = model.W_h @ evidence.unwhiten @ seen.basis.T
    return replace(seen, basis=seen.basis @ evidence.whiten, W_o=W_o)


def seen_by(evidence: Evidence, outputs: bool = True, states: bool = False) -> Subspace:
    """What the outputs, the states and the constant, or all of them reveal of z."""
    responses = []
    for of_states, wanted in ((False, outputs), (True, states)):
        if wanted:
            if of_states not in evidence.responses:
                evidence.responses[of_states] = _responses(evidence, states=of_states)
            responses += evidence.responses[of_states]
    blocks = [each.slopes for each in responses]
    noise = [each.noise for each in responses]
    stack = evidence.with_constant(np.vstack(blocks)) if states else np.vstack(blocks)
    combinations, singular, directions = np.linalg.svd(stack, full_matrices=False)
    rounding = evidence.floor * np.sqrt(len(stack))
    # By Weyl's inequality, errors cannot raise a singular value by more than their own size.
    tolerance = max(float(np.linalg.norm(noise)), rounding)
    basis = directions[singular > tolerance]
    dropped = (rounding < singular) & (singular <= tolerance)
    K_o = basis @ evidence.K @ basis.T
    margin = singular[: len(basis)].min(initial=np.inf)
    # A cut through a smooth decay of singular values leaves a subspace that K leads out of.
    leak = np.linalg.norm(basis @ evidence.K - K_o @ basis)
    angle_error = spread(evidence.step_errors() @ basis.T) + float(np.linalg.norm(noise)) / margin
    explained = min(SAFETY * angle_error, 10 * evidence.loosest)
    allowed = min(LOOSEST, HORIZON * evidence.lag * evidence.loosest)
    reasons = {
        evidence.scarce: bool(evidence.scarce),
        "the model forecasts too poorly": not max(each.error for each in responses) <= allowed,
        "the weakest mode is close to the errors": margin <= 2 * tolerance,
        "the errors could hide a faint mode": (singular[dropped] > FAINT).any(),
        "the readings hold a mode fainter than the fit's error": _follows_z(
            responses, combinations[: sum(map(len, blocks)), dropped]
        ),
        "K leads out of the subspace": leak > max(explained, evidence.floor * (1 + 0.01 / margin)),
    }
    doubt = next((reason for reason, applies in reasons.items() if applies), "")
    ranks = _ranks([block @ basis.T for block in blocks], noise, rounding)
    return Subspace(basis, K_o, evidence.W @ basis.T, ranks, margin, tolerance, doubt)


def _follows_z(responses: list[Response], combinations: Array) -> bool:
    """Whether z explains most of any of these combinations of readings, as it cannot of noise.

    An imperfect dictionary raises the tolerance, but cancels out of a combination that isolates
    a faint mode.
    """
    explained = np.hstack([each.explained for each in responses]) @ combinations
    leftover = np.hstack([each.leftover for each in responses]) @ combinations
    return bool((explained.std(axis=0) > leftover.std(axis=0)).any())


def _ranks(blocks: list[Array], noise: list[float], rounding: float) -> tuple[int, ...]:
    """The rank of the first one, two, … responses, which rises until it is full."""
    ranks = [0]
    while ranks[-1] < blocks[0].shape[1]:
        count = len(ranks)
        level = max(float(np.linalg.norm(noise[:count])), rounding)
        rank = np.linalg.matrix_rank(np.vstack(blocks[:count]), tol=level)
        ranks.append(max(int(rank), ranks[-1] + 1))
    return tuple(ranks[1:])


def _responses(evidence: Evidence, states: bool) -> list[Response]:
    """Rⱼ = (W Kʲ + Cⱼᵀ) / ρʲ for j = 0, 1, … lags: how reading j depends on z.

    W Kʲ is the model's answer, and Cⱼ regresses what that misses on z. Using the same samples for
    every j keeps the rank of the true responses, however imperfect the dictionary. Dividing by any
    growth ρ keeps the late readings from swamping the early ones.
    """
    K = np.linalg.matrix_power(evidence.K, evidence.lag)
    growth = np.abs(np.linalg.eigvals(K)).max(initial=1)
    last, lasting = _reach(evidence)
    z = evidence.now[lasting]
    inverse = scipy.linalg.pinv(z, rtol=1e-12)
    rows = evidence.E if states else evidence.W
    error = np.ones(len(rows))
    responses = []
    some = evenly(z, MOST_LEFTOVERS)
    for j, readings in enumerate(evidence.readings(HORIZON, states)):
        misses = readings - evidence.now @ rows.T
        error = np.where(np.isnan(misses).all(axis=0), error, rms(misses))  # or the latest known
        known = np.where(j <= last, misses[lasting], np.nan)
        slopes, noise, leftover = _corrected(rows, known, error, z, inverse)
        parts = slopes, noise, error.max(), z[some] @ slopes.T, leftover[some]
        responses.append(Response(*(part / growth**j for part in parts)))
        # Only an exact model can be trusted further than the runs go.
        if j + 1 > last and not all(each.error <= evidence.floor for each in responses):
            break
        rows = rows @ K
    return responses


def _reach(evidence: Evidence) -> tuple[float, Array]:
    """The lags for which half the samples' runs go on, and which samples those are."""
    ahead = evidence.windows.remaining[evidence.rows] // (evidence.windows.stride * evidence.lag)
    last = min(np.median(ahead), HORIZON - 1)
    return last, ahead >= last


def _corrected(
    rows: Array, misses: Array, error: Array, z: Array, inverse: Array
) -> tuple[Array, float, Array]:
    """rows + Cᵀ for the regression C = z⁺ misses, the standard error of that sum, and what is left.

    With s = ‖z⁺‖ and a share m of the readings missing, for which the model stands in, a row's
    standard error is s · rms(misses − z C) + m · error. Each row is weighted by s / (s + m).
    """
    s = min(float(np.linalg.norm(inverse)), 1) or 1
    unusable = np.isnan(misses) | (s == 1)  # with s ≥ 1, the regression would add error
    m = unusable.mean(axis=0)
    misses = np.where(unusable, 0, misses)
    C = inverse @ misses
    weight = s / (s + m)
    leftover = weight * (misses - z @ C)
    noise = s * rms(leftover) + weight * m * error
    return weight[:, None] * (rows + C.T), float(np.linalg.norm(noise)), leftover
