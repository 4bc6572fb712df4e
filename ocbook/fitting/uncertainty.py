"""The covariances that a fit leaves behind for state estimation."""

from __future__ import annotations

import numpy as np

from ocbook._base import Array
from ocbook.data.channels import mean_and_scale
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.model import Model, Uncertainty, lift_windows

MOST_SAMPLES = 2000


def measure_uncertainty(
    model: Model, train: Trajectories, validation: Trajectories | None
) -> Uncertainty:
    """The spread of ψ and of the model's residuals."""
    windows = Windows.of(train, model.delays, model.stride)
    rows = windows.pairs[:: -(-len(windows.pairs) // MOST_SAMPLES)]
    now = lift_windows(model.features, windows.states(rows))
    later = lift_windows(model.features, windows.states(rows + model.stride))
    mean, scale = mean_and_scale(now[:, :-1])
    residual = later - now @ model.K.T - windows.inputs(rows) @ model.B.T
    misfit = (windows.outputs(rows) - now @ model.W_h.T) / np.tile(
        model.output_channels.scale, model.stride
    )
    return Uncertainty(
        mean,
        scale,
        _root((now[:, :-1] - mean) / scale),
        _root(residual[:, :-1] / scale),
        np.nansum(misfit**2, axis=0) / len(rows),
    )


def _root(samples: Array) -> Array:
    return np.linalg.qr(samples, mode="r") / np.sqrt(len(samples))
