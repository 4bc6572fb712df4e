"""Average the forecasts of several linear models, and keep the result as small as one of them.

Side by side they are one large linear model, whose readout is the mean of theirs. Balanced
truncation keeps the few combinations of its rows that both vary and show in later forecasts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import scipy

from ocbook.applied.learned.compression import observability
from ocbook.applied.simulator.batches import HORIZON
from ocbook.core.base import Array
from ocbook.core.dictionaries.neural import Network
from ocbook.core.fitting.least_squares import Chunk, solve
from ocbook.core.fitting.samples import Matrices, Samples
from ocbook.core.linalg import unexplained

AGES = 24  # at which each forecast is sampled, most of them early


def averaged(samples: Samples, members: Sequence[Matrices], starts: Array) -> Matrices:
    """The mean model of networks that share a scaling, as precise as can be from these rows."""
    size = len(members[0].K)
    known = samples.width
    K = scipy.linalg.block_diag(*(member.K for member in members))
    B = np.vstack([member.B for member in members])
    W_h = np.hstack([member.W_h for member in members]) / len(members)
    mean = np.tile(np.eye(known, size), len(members)) / len(members)
    windows = samples.windows.states(starts)
    first = np.hstack([samples.psi(windows, member.features) for member in members])
    now, u = _forecasts(samples, K, B, first, starts)

    newest = mean[: samples.windows.stride * samples.state_width]
    futures = observability(samples, np.vstack([newest, W_h]), K)
    seen = np.asarray(np.linalg.qr(futures, mode="r"))
    beyond_states = unexplained(now, np.column_stack([now @ mean.T, np.ones(len(now))]))
    _, sizes, directions = np.linalg.svd(beyond_states @ seen.T, full_matrices=False)
    kept = np.flatnonzero(sizes > 1e-8 * sizes[0])[: size - known - 1]
    mixing = directions[kept] @ seen / sizes[kept, None] * np.sqrt(len(now))

    # At a lift every member holds the same states, so what the mixtures take of those can go.
    by_member = mixing.reshape(len(kept), len(members), size)
    reduced = np.vstack([mean, mixing - by_member[..., :known].sum(axis=1) @ mean])
    networks = [cast(Network, member.features[-1]) for member in members]
    network = _mixed(networks, by_member[..., known:])
    later = now @ K.T + u @ B.T
    pairs = Chunk(now @ reduced.T, later @ reduced.T, u, now @ W_h.T, np.ones(len(now), bool))
    return solve(samples, (network,), [pairs])


def _forecasts(samples: Samples, K: Array, B: Array, psi: Array, rows: Array) -> tuple[Array, ...]:
    """ψ and the inputs at some ages of the forecasts from these rows."""
    windows = samples.windows
    steps = min(windows.remaining[rows].max() // windows.stride, HORIZON * samples.coarse_step)
    ages = np.floor(np.linspace(0, 1, AGES) ** 2 * steps)
    found = []
    for age in range(steps + 1):
        u = samples.u(rows)
        if age in ages:
            found.append(np.hstack([psi, u]))
        psi = psi @ K.T + u @ B.T
        rows = np.where(windows.is_pair(rows + windows.stride), rows + windows.stride, rows)
    return tuple(np.hsplit(np.vstack(found), [len(K)]))


def _mixed(networks: Sequence[Network], mixing: Array) -> Network:
    """One network for mixtures of (each one's outputs, 1), given as (mixtures, networks, rows)."""
    layers = list(zip(*(network.weights for network in networks), strict=True))
    weights = [np.hstack(layers[0]), *(scipy.linalg.block_diag(*layer) for layer in layers[1:])]
    biases = [np.hstack(layer) for layer in zip(*(each.biases for each in networks), strict=True)]
    slopes = mixing[..., :-1].reshape(len(mixing), -1).T
    weights[-1] = weights[-1] @ slopes
    biases[-1] = biases[-1] @ slopes + mixing[..., -1].sum(axis=1)
    return replace(networks[0], weights=tuple(weights), biases=tuple(biases))
