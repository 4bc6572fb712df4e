"""dlkoopman's trajectory predictor: an encoder, a linear step and a nonlinear decoder."""

from __future__ import annotations

import numpy as np
import torch
from dlkoopman.config import Config
from dlkoopman.traj_pred import TrajPred, TrajPredDataHandler
from dlkoopman.utils import set_seed

from benchmarks.methods import Peer, as_peer, standardised
from ocbook import Trajectories
from ocbook.core.base import Array


def fit(
    train: Trajectories,
    validation: Trajectories,
    seed: int,
    *,
    size: int,
    hidden: list[int],
    epochs: int,
    batch: int,
    rate: float,
    decoder_weight: float,
) -> Peer:
    """Train with a learning rate that falls twice, since a constant one ends on a noisy iterate.

    It is given no validation runs: it keeps its last iterate anyway, and they would cost it time.
    """
    set_seed(seed)
    config = Config(use_cuda=False, torch_compile_backend=None)
    data = TrajPredDataHandler(standardised(train), cfg=config)
    predictor = TrajPred(data, size, hidden)
    for share, slower in ((0.6, 1), (0.25, 4), (0.15, 20)):
        predictor.train_net(
            round(share * epochs),
            batch,
            lr=rate / slower,
            decoder_loss_weight=decoder_weight,
            clip_grad_norm=1.0,
        )

    # predict_new does the same, but only for whole runs, and it logs every forecast.
    @torch.no_grad()
    def forecast(x0: Array, steps: int) -> tuple[Array, Array]:
        latent = [predictor.ae.encoder(torch.tensor(x0, dtype=config.RTYPE) / data.Xscale)]
        for _ in range(steps):
            latent.append(predictor.Knet(latent[-1]))
        states = predictor.ae.decoder(torch.stack(latent, dim=1)) * data.Xscale
        return states.double().numpy(), np.empty((len(x0), steps + 1, 0))

    return as_peer(train.without_outputs(), size, forecast)
