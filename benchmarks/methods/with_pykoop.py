"""pykoop's E-DMD, with polynomials or radial functions."""

from __future__ import annotations

from functools import cache

import numpy as np
import pykoop
from sklearn.cluster import KMeans

from benchmarks.methods import Peer, as_peer, standardised
from ocbook import Trajectories
from ocbook.core.base import Array

pykoop.set_config(skip_validation=True)  # its documented fastest mode


def episodes(runs: Array) -> Array:
    """(runs, samples, n) as pykoop's table, whose first column numbers the runs."""
    numbers = np.repeat(np.arange(len(runs)), runs.shape[1])
    return np.column_stack([numbers, np.concatenate(runs)])


def pipeline(lifting: pykoop.KoopmanLiftingFn, alpha: float = 0) -> pykoop.KoopmanPipeline:
    """E-DMD on ψ = (x, φ(x), 1)."""
    steps = [("observables", lifting), ("constant", pykoop.ConstantLiftingFn())]
    return pykoop.KoopmanPipeline(steps, pykoop.Edmd(alpha))


def fit(
    train: Trajectories,
    validation: Trajectories,
    seed: int,
    *,
    degree: int = 0,
    size: int = 0,
    kernel: str = "thin_plate",
    centres: str = "latin hypercube",
    shape: float = 1,
    alpha: float = 0,
    relift: bool = False,
) -> Peer:
    """Polynomials of ``degree``, or else radial functions that fill ψ up to ``size`` rows.

    With ``relift``, each forecast state is lifted again. That is pykoop's default, and it makes
    the model nonlinear.
    """
    runs = standardised(train)
    n = runs.shape[2]
    if degree:
        lifting = pykoop.PolynomialLiftingFn(degree)
    else:
        count = size - n - 1
        placed = {
            "latin hypercube": pykoop.QmcCenters(count, symmetric_range=False, random_state=seed),
            "gaussian": pykoop.GaussianRandomCenters(count, random_state=seed),
            "k-means": pykoop.ClusterCenters(KMeans(count, n_init=1, random_state=seed)),
        }
        lifting = pykoop.RbfLiftingFn(kernel, placed[centres], shape)
    fitted = pipeline(lifting, alpha).fit(episodes(runs), n_inputs=0, episode_feature=True)
    K = fitted.regressor_.coef_.T

    def lift(x: Array) -> Array:
        return fitted.lift_state(x, episode_feature=False)

    # pykoop has no output equation. This is the regression that a user would add, left untimed.
    @cache
    def readout() -> Array:
        return np.linalg.lstsq(lift(np.concatenate(runs)), np.concatenate(train.outputs))[0]

    # predict_trajectory gives these states too, one run and one step at a time.
    def forecast(x0: Array, steps: int) -> tuple[Array, Array]:
        psi = [lift(x0)]
        for _ in range(steps):
            later = psi[-1] @ K.T
            psi.append(lift(np.clip(later[:, :n], -1e6, 1e6)) if relift else later)
        lifted = np.stack(psi, axis=1)
        return lifted[..., :n], lifted @ readout()

    return as_peer(train, len(K), forecast)
