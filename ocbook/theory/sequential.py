"""From a direct solution to the sequential form: Proposition 12 and Theorem 13."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook._base import Array, summary_table
from ocbook.data.trajectories import Trajectories
from ocbook.theory.evidence import SAFETY, Evidence, Koopman, spread, worst
from ocbook.theory.observability import NO_GAP, seen_by
from ocbook.theory.representation import Map, Representation, as_matrix, evaluate
from ocbook.theory.subspace import unit_rows
from ocbook.theory.verdicts import Check, Claim

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class SequentialForm(Representation):
    """A model in the basis (x, φ_x, φ_y, φ_xy) of equation (21), and then 1 if ψ ended with it.

    The blocks that should vanish are left as computed. Inputs are left out.

    Attributes:
        transform: S, with the new ψ = S times the old.
        sizes: How many observables φ_x, φ_y and φ_xy each hold.
        unused: How many independent observables neither the states nor the outputs need.
        decided: Whether the evidence for these sizes was clear.
    """

    transform: Array
    sizes: tuple[int, int, int]
    unused: int
    decided: bool

    def to_frame(self) -> pd.DataFrame:
        """The size of each block."""
        blocks = dict(zip(("φ_x", "φ_y", "φ_xy"), self.sizes, strict=True))
        return summary_table({**blocks, "unused": self.unused, "decided": self.decided})


def sequential_form(model: Koopman, data: Trajectories) -> SequentialForm:
    """Theorem 13: sort ψ into what the states need, what the outputs add, and what closes those.

    ψ must start with x. The new observables are orthonormal on ``data``, which also sets the
    tolerance, as in ``observable_subspace_from_data``.

    >>> system = oc.systems.FiniteClosure()
    >>> sequential_form(system, system.simulate(20)).sizes
    (1, 1, 1)
    """
    evidence = Evidence(model, data)
    if reason := evidence.lacks(outputs=False, states=True):
        raise ValueError(f"model has no sequential form: {reason}. Put the states first.")
    (_, *blocks), decided = _blocks(evidence)
    rows, n = np.eye(len(model.K)), len(evidence.x_scale)
    S = np.vstack(
        [rows[:n], np.vstack(blocks) @ evidence.whiten, rows[len(rows) - len(evidence.constant) :]]
    )
    new = S @ evidence.unwhiten
    inverse = scipy.linalg.pinv(unit_rows(new), rtol=evidence.floor / 10)
    inverse /= np.where(new.any(axis=1), np.linalg.norm(new, axis=1), 1)
    return SequentialForm(
        new @ evidence.K @ inverse,
        model.W_h @ evidence.unwhiten @ inverse,
        lambda x: model.lift(x) @ S.T,
        S,
        (len(blocks[0]), len(blocks[1]), len(blocks[2])),
        len(evidence.K) - len(np.vstack([_, *blocks])),
        decided,
    )


def check_sequential_form(model: Koopman, data: Trajectories) -> Check:
    """Theorem 13: with the blocks of (21) set to zero, all three stages of (20) fit the runs.

    >>> system = oc.systems.FiniteClosure()
    >>> check_sequential_form(system, system.simulate(20)).note
    'blocks (1, 1, 1), 0 unused'
    """
    claim, evidence = (
        Claim("The model has the sequential form", "Theorem 13"),
        Evidence(model, data),
    )
    if reason := evidence.lacks(outputs=False, states=True):
        return claim.unmet(reason)
    blocks, decided = _blocks(evidence)
    first, second, third = (np.vstack(blocks[:stop]) for stop in (2, 3, 4))
    later, y = evidence.later - evidence.u @ evidence.B.T, next(evidence.readings(1))
    stages = [
        *(spread((later - evidence.now @ Q.T @ Q @ evidence.K.T) @ Q.T) for Q in (first, third)),
        worst(y - evidence.now @ second.T @ second @ evidence.W.T),
    ]
    error = np.maximum(spread(evidence.step_errors() @ third.T), evidence.output_error())
    note = f"blocks {tuple(map(len, blocks[1:]))}, {len(evidence.K) - len(third)} unused"
    return evidence.judge(claim, np.max(stages), error, note, NO_GAP * (not decided))


def check_coordinates(functions: Map, point: ArrayLike) -> Check:
    """Proposition 12: these functions are among the coordinates of some chart about ``point``.

    ``functions`` takes (samples, n) to (samples, k). Linear functions along the null space of its
    Jacobian complete the chart, and the residual is the norm of that chart's inverse Jacobian.

    >>> check_coordinates(lambda x: x[:, 0] * x[:, 1], [1, 2]).verdict
    'holds'
    """
    x = as_matrix("point", point).ravel()
    moves = np.diag(np.where(x, np.abs(x), 1))

    def change(step: float) -> Array:
        return (evaluate("functions", functions, x + step * moves) - centre).T / step

    centre = evaluate("functions", functions, x[None])
    # Each slope is compared with the change further out, so that a flat point shows as flat.
    size = np.linalg.norm(np.hstack([change(1e-2), change(-1e-2)]), axis=1, keepdims=True)
    jacobian = (change(1e-6) + change(-1e-6)) / np.where(size, size, 1)
    weakest = np.linalg.svd(jacobian, compute_uv=False)[-1] * (len(jacobian) <= len(x))
    note = f"the Jacobian has rank {np.linalg.matrix_rank(jacobian, 1e-6)} of {len(jacobian)}"
    claim = Claim("The functions extend to coordinates", "Proposition 12")
    return claim.judge(1 / weakest if weakest else np.inf, 1e6, note)


def _blocks(evidence: Evidence) -> tuple[list[Array], bool]:
    """Orthonormal rows for (x, 1), φ_x, φ_y and φ_xy, and whether their counts are clear."""
    known = unit_rows(np.vstack([evidence.sensor(states=True), evidence.constant]))
    blocks = [scipy.linalg.orth(known.T, evidence.floor).T]
    states, both = seen_by(evidence, True), seen_by(evidence, True, False)
    decided = states.decided and both.decided
    blur = np.fmax(states.tolerance / states.margin, SAFETY * evidence.output_error())
    for rows, level in (
        (states.basis, states.tolerance / states.margin),
        (evidence.W, blur),
        (both.basis, both.tolerance / both.margin),
    ):
        done, level = np.vstack(blocks), max(level, evidence.floor)
        _, singular, new = np.linalg.svd(rows - rows @ done.T @ done, full_matrices=False)
        blocks.append(new[singular > level])
        decided &= not ((singular > level) & (singular < 2 * level)).any()
    return blocks, bool(decided)
