"""The covariances that a fit leaves behind for state estimation."""

from __future__ import annotations

import numpy as np

from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.model import Model, Uncertainty, lift_windows

MOST_SAMPLES = 4000


def measure_uncertainty(
    model: Model, train: Trajectories, validation: Trajectories | None
) -> Uncertainty:
    """The spread of ψ and of the model's residuals."""
    windows = Windows.of(train, model.delays, model.stride)
    rows = windows.pairs[:: -(-len(windows.pairs) // MOST_SAMPLES)]
    now = lift_windows(model.features, windows.states(rows))
    later = lift_windows(model.features, windows.states(rows + model.stride))
    residual = later - now @ model.K.T - windows.inputs(rows) @ model.B.T
    misfit = windows.outputs(rows) - now @ model.W_h.T
    return Uncertainty(
        now.mean(axis=0),
        np.cov(now.T),
        residual.T @ residual / len(rows),
        np.nanmean(misfit**2, axis=0),
    )
