"""From a direct solution to the sequential form: Proposition 12 and Theorem 13."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array, summary_table
from ocbook.core.data.trajectories import Trajectories
from ocbook.theory.checking import model_check
from ocbook.theory.evidence import SAFETY, Evidence, spread
from ocbook.theory.representation import Map, Representation, as_matrix, evaluate
from ocbook.theory.seen import seen_by
from ocbook.theory.verdicts import Check, Finding, compare
from ocbook.theory.windows import Koopman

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
        """The size of each block, and whether the evidence was clear."""
        purposes = "for the states", "for the outputs", "for closure"
        blocks = dict(zip(purposes, self.sizes, strict=True))
        evidence = "clear" if self.decided else "undecided"
        return summary_table({**blocks, "unused": self.unused, "evidence": evidence})


def sequential_form(model: Koopman, data: Trajectories) -> SequentialForm:
    """Theorem 13: sort ψ into what the states need, what the outputs add, and what closes those.

    ψ must start with x. The new observables are orthonormal on ``data``, which also sets the
    tolerance, as in ``observable_subspace_from_data``.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.sequential_form(system, system.simulate(20)).sizes
    (1, 1, 1)
    """
    evidence = Evidence(model, data)
    if not evidence.starts_with_x:
        raise ValueError("model's ψ does not start with x. Put the states first.")
    blocks, decided = _blocks(evidence)
    added = np.vstack(blocks[1:])
    n = len(evidence.x_scale)
    identity = np.eye(len(model.K))
    constant = identity[len(identity) - len(evidence.constant) :]
    S = np.vstack([identity[:n], added @ evidence.whiten, constant])
    # S is inverted through its standardised form, C S, which is well conditioned.
    C = np.diag(np.append(1 / evidence.x_scale, np.ones(len(S) - n)))
    C[:n, -1] -= (evidence.E @ evidence.constant.T).sum(axis=1)
    new = np.vstack([evidence.unwhiten[:n], added, evidence.constant])
    inverse = scipy.linalg.pinv(C @ new, rtol=evidence.floor) @ C
    return SequentialForm(
        K=new @ evidence.K @ inverse,
        W_h=model.W_h @ evidence.unwhiten @ inverse,
        lift=lambda x, **conditions: model.lift(x, **conditions) @ S.T,
        transform=S,
        sizes=(len(blocks[1]), len(blocks[2]), len(blocks[3])),
        unused=len(evidence.K) - len(np.vstack(blocks)),
        decided=decided,
    )


@model_check("The model has the sequential form", "Theorem 13", needs_x=True)
def check_sequential_form(evidence: Evidence) -> Finding:
    """Theorem 13: with the blocks of (21) set to zero, stages 1 and 2 of (20) still fit the runs.

    Stage 3 has no zero block. The verdict is undecided unless K keeps all the blocks closed.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_sequential_form(system, system.simulate(20)).note
    'the stages add 1, 1 and 1 observables, and leave 0 unused'
    """
    blocks, decided = _blocks(evidence)
    first, second, third = (np.vstack(blocks[:stop]) for stop in (2, 3, 4))
    later = evidence.later - evidence.driven
    residual = np.maximum(
        spread((later - evidence.now @ first.T @ first @ evidence.K.T) @ first.T),
        evidence.misfit(evidence.y, evidence.W @ second.T @ second),
    )
    error = np.maximum(spread(evidence.step_errors() @ first.T), evidence.output_error)
    added = "{}, {} and {}".format(*map(len, blocks[1:]))
    note = f"the stages add {added} observables, and leave {len(evidence.K) - len(third)} unused"
    return evidence.compare(residual, error, note, decided)


def check_coordinates(functions: Map, point: ArrayLike) -> Check:
    """Proposition 12: these functions are among the coordinates of some chart about ``point``.

    Linear functions along the null space of their Jacobian complete the chart, and the residual
    is the norm of that chart's inverse Jacobian.

    Args:
        functions: From (samples, n) to (samples, k).
        point: (n,).

    >>> oc.theory.check_coordinates(lambda x: x[:, 0] * x[:, 1], [1, 2]).verdict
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
    weakest = scipy.linalg.svdvals(jacobian)[-1] if len(jacobian) <= len(x) else 0
    note = f"the Jacobian has rank {np.linalg.matrix_rank(jacobian, 1e-6)} of {len(jacobian)}"
    finding = compare(1 / weakest if weakest else np.inf, 1e6, note)
    return Check("The functions extend to coordinates", "Proposition 12", *finding)


def _blocks(evidence: Evidence) -> tuple[list[Array], bool]:
    """Orthonormal rows for (x, 1), φ_x, φ_y and φ_xy, and whether their counts are clear."""
    known = evidence.with_constant(evidence.E)
    blocks = [scipy.linalg.orth(known.T, evidence.floor).T]
    states = seen_by(evidence, outputs=False, states=True)
    both = seen_by(evidence, states=True) if len(evidence.W) else states
    angle_error = np.fmax(states.tolerance / states.margin, SAFETY * evidence.output_error)
    added = scipy.linalg.svdvals(evidence.W - evidence.W @ states.basis.T @ states.basis)
    with_outputs = states.dimension + np.sum(added > angle_error)
    for rows, total in (
        (states.basis, states.dimension),
        (evidence.W, with_outputs),
        (both.basis, both.dimension),
    ):
        done = np.vstack(blocks)
        rest = scipy.linalg.null_space(done).T
        new = np.linalg.svd(rows @ rest.T, full_matrices=False).Vh @ rest
        blocks.append(new[: max(total - len(done), 0)])
    clear = (
        with_outputs <= both.dimension
        and not ((added > angle_error) & (added < 2 * angle_error)).any()
    )
    return blocks, bool(states.decided and both.decided and clear)
