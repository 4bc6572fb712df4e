"""pykoopman's NNDMD: an encoder, a linear step and a linear decoder."""

from __future__ import annotations

import numpy as np
import torch
from pykoopman.regression import NNDMD

from benchmarks.methods import Peer, as_peer, standardised
from ocbook import Trajectories
from ocbook.core.base import Array

SILENT = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def fit(
    train: Trajectories,
    validation: Trajectories,
    seed: int,
    *,
    size: int,
    hidden: list[int],
    epochs: int,
    batch: int,
    look_forward: int,
    lbfgs: bool,
    mode: str | None = None,
) -> Peer:
    """Train on every window of ``look_forward`` steps."""
    torch.manual_seed(seed)
    runs = standardised(train)
    n = runs.shape[2]
    regressor = NNDMD(
        mode=mode,
        dt=train.dt,
        look_forward=look_forward,
        config_encoder=dict(
            input_size=n, hidden_sizes=hidden, output_size=size, activations="tanh"
        ),
        config_decoder=dict(input_size=size, hidden_sizes=[], output_size=n, activations="linear"),
        batch_size=batch,
        lbfgs=lbfgs,
        normalize=False,
        trainer_kwargs={"max_epochs": epochs, "accelerator": "cpu", **SILENT},
    )
    regressor.fit(list(runs))

    def forecast(x0: Array, steps: int) -> tuple[Array, Array]:
        latent = [regressor.phi(x0.T).T.astype(float)]
        for _ in range(steps):
            latent.append(latent[-1] @ regressor.A.T)
        return np.stack(latent, axis=1) @ regressor.C.T, np.empty((len(x0), steps + 1, 0))

    return as_peer(train.without_outputs(), size, forecast)
