"""Factor conjugacy, pulled-back eigenfunctions and the modal decomposition: (7), (8), (10)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.data.matching import require_complete
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.theory.checking import model_check
from ocbook.theory.evidence import ROUNDING, Evidence, rms, spread, worst
from ocbook.theory.representation import Map, evaluate
from ocbook.theory.verdicts import Check, Finding, compare, unmet


def check_conjugacy(H: Map, G: Map, data: Trajectories, tolerance: float = ROUNDING) -> Check:
    """z = H(x) follows z[k+1] = G(z[k]) along the runs, so that H∘f = G∘H.

    Args:
        H, G: From (samples, n) and from (samples, k), both to (samples, k).
        tolerance: Relative to each entry of z.

    >>> data = oc.systems.FiniteClosure().simulate(5)
    >>> oc.theory.check_conjugacy(lambda x: x[:, :1], lambda z: 0.9 * z, data).verdict
    'holds'
    """
    now, later = _pairs(H, data)
    residual = _relative(later - evaluate("G", G, now, now.shape[1]), now)
    return Check("H maps the runs to runs of G", "Section 3.3", *compare(residual, tolerance))


def check_pullback(
    phi: Map, eigenvalue: complex, H: Map, G: Map, data: Trajectories, tolerance: float = ROUNDING
) -> Check:
    """Equation (7): if φ is an eigenfunction of G, then φ∘H is one of the system behind the runs.

    H must be a conjugacy, and φ∘H must not vanish. For (8), check again with the inverse of H.

    Args:
        phi, eigenvalue: φ, from (samples, k) to (samples,), and its eigenvalue under G.
        H, G: From (samples, n) and from (samples, k), both to (samples, k).

    >>> data = oc.systems.FiniteClosure().simulate(5)
    >>> H, G = (lambda x: x[:, :1]), (lambda z: 0.9 * z)
    >>> oc.theory.check_pullback(np.square, 0.81, H, G, data).verdict
    'holds'
    """
    now, later = (evaluate("phi", phi, z, 1) for z in _pairs(H, data))
    if not check_conjugacy(H, G, data, tolerance):
        finding = unmet("H does not map the runs to runs of G")
    elif not now.any():
        finding = unmet("φ∘H is zero on every run")
    else:
        finding = compare(_relative(later - eigenvalue * now, now), tolerance)
    return Check("φ∘H is an eigenfunction", "(7), (8)", *finding)


@model_check("Every mode of K is a mode of the system", "(10)")
def check_modes(evidence: Evidence) -> Finding:
    """Equation (10): each of K's eigenfunctions obeys φ(x[k+1]) = λ φ(x[k]) on the runs.

    Where K is defective or nearly so, a cluster of eigenvalues is tested together, with its
    Schur block in place of λ. ``oc.spectrum`` lists the modes one by one.

    >>> system = oc.systems.FiniteClosure(d=0.81)
    >>> oc.theory.check_modes(system, system.simulate(20)).note
    '5 of 5 eigenvalues belong to the system; 4 are tested in clusters'
    """
    blocks = next(b for b in _groupings(evidence.K) if np.linalg.cond(np.vstack(b)) < 1e6)
    errors = evidence.step_errors()
    sizes = np.array([len(rows) for rows in blocks])
    residuals = np.array([spread(errors @ rows.T) for rows in blocks])
    true = sizes[residuals <= evidence.loosest].sum()
    note = f"{true} of {sizes.sum()} eigenvalues belong to the system"
    if joint := sizes[sizes > 1].sum():
        note += f"; {joint} are tested in clusters"
    return compare(residuals.max(), evidence.loosest, note, evidence.scarce)


def _groupings(K: Array) -> Iterator[list[Array]]:
    """Orthonormal rows for each cluster's left invariant subspace, for ever wider clusters."""
    T, Z = scipy.linalg.schur(K.T, output="complex")
    distances = np.abs(np.diag(T)[:, None] - np.diag(T))
    for radius in (1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, np.inf):
        count, labels = scipy.sparse.csgraph.connected_components(distances <= radius)
        ordered = (scipy.linalg.lapack.ztrsen(labels == j, T, Z, job="N") for j in range(count))
        yield [V[:, :size].T.copy() for _, V, _, size, *_ in ordered]


def _pairs(H: Map, data: Trajectories) -> tuple[Array, Array]:
    require_complete("data", data)
    windows = Windows.of(data)
    z = evaluate("H", H, windows.x)
    return z[windows.pairs], z[windows.pairs + 1]


def _relative(errors: Array, values: Array) -> float:
    return worst(errors / np.where(values.any(axis=0), rms(values), 1))
