"""The tuned recipe's loss: the error of whole forecasts, with K solved by least squares inside it.

Here the constant comes first in ψ. Whitening is then triangular, so it leaves the constant's row
of K and the zero blocks of fixed rows as they are.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ocbook.applied.simulator.batches import Batch
from ocbook.core.base import Array
from ocbook.core.fitting.samples import Matrices, Samples, widen
from ocbook.core.fitting.training import TrainableNetwork, as_array

TINY = 1e-11
READOUT_WEIGHT = 0.3  # without it, y read from the true state errs a hundred times more
RESIDUAL_WEIGHT = 0.02  # keeps every row of ψ closed: a fifth less error on measured plates
GROWTH_WEIGHT = 0.1  # a third less error on a limit cycle, where false growth is tempting


class _Moments(torch.autograd.Function):
    """ZᵀZ / len(Z), whose gradient takes one large product instead of two."""

    @staticmethod
    def forward(ctx: Any, Z: Tensor) -> Tensor:
        ctx.save_for_backward(Z)
        return Z.T @ Z / len(Z)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (Z,) = ctx.saved_tensors
        return Z @ ((gradient + gradient.T) / len(Z))


class White(NamedTuple):
    """The linear model for the current network, on w = whiten · ψ, where ψ = L w.

    ``residual`` and ``misread`` are its mean squared errors in the next w and in y.
    """

    L: Tensor
    whiten: Tensor
    K: Tensor
    B: Tensor
    W_h: Tensor
    residual: Tensor
    misread: Tensor


class Objective:
    """The loss on one batch.

    Args:
        correction: Added to the least-squares (K, B), which noise in x biases towards decay.
        bounded: Whether growth far beyond the horizon is penalised.
        correction_rate: What the correction is multiplied by, and so how fast it learns.
    """

    def __init__(
        self,
        samples: Samples,
        batch: Batch,
        network: TrainableNetwork,
        correction: Tensor,
        bounded: bool,
        correction_rate: float,
    ) -> None:
        self.samples = samples
        self.network = network
        self.correction = correction
        self.bounded = bounded
        self.correction_rate = correction_rate
        self.fixed = samples.fixed
        self.scaled = network.tensor(network.scaling(samples.seen(batch.windows)))
        self.known = self._tensor(np.roll(samples.psi(batch.windows, self.fixed.features), 1, 1))
        self.now = self._tensor(batch.now)
        self.later = self._tensor(batch.later)
        self.starts = self._tensor(batch.starts)
        self.u = self._tensor(batch.u)
        self.y = self._tensor(batch.y)
        self.identity = self._tensor(np.eye(correction.shape[1]))
        self.future_u = network.tensor(batch.future_u)
        self.root_weight = network.tensor(np.sqrt(batch.weight)).flatten(1)
        self.future = network.tensor(batch.future).flatten(1) * self.root_weight

    def __call__(self) -> Tensor:
        psi = self._lift()
        white = self._solve(psi)
        if self.samples.fits_readout_alone:
            return torch.log(white.misread + TINY)
        forecast, far = self._forecast(psi, white)
        error = torch.nn.functional.mse_loss(
            forecast * self.root_weight, self.future, reduction="sum"
        )
        residual = RESIDUAL_WEIGHT * white.residual
        loss = torch.log(error + READOUT_WEIGHT * white.misread + residual + TINY)
        return loss + GROWTH_WEIGHT * growth(far) if self.bounded else loss

    def matrices(self) -> Matrices:
        """The current model."""
        white = self._solve(self._lift())
        K = np.roll(as_array(white.L @ white.K @ white.whiten), -1, axis=1)
        W_h = np.roll(as_array(white.W_h @ white.whiten), -1, 1)
        B = as_array(white.L @ white.B)
        features = (*self.fixed.features, self.network.frozen())
        return self.samples.matrices(features, K[1:], W_h, B[1:])

    def _lift(self) -> Tensor:
        return torch.cat([self.known, self.network(self.scaled).double()], dim=1)

    def _solve(self, psi: Tensor) -> White:
        """Regress w⁺ on (w, u) and y on w. With white regressors, each is one product."""
        size = psi.shape[1]
        width = len(self.identity)
        pairs = [psi.index_select(0, self.now), self.u, psi.index_select(0, self.later), self.y]
        moments = _Moments.apply(torch.cat(pairs, dim=1))
        L, joint = self._whitening(moments[:width, :width])
        L = L[:size, :size]
        whiten = joint[:size, :size]
        cross = moments[width:, :width] @ joint.T
        targets = moments[width:, width:]
        step = (whiten @ cross[:size])[1:]
        W_h = cross[size:, :size]
        correction = self._sparing_conditions(self._correction(joint, size), L, whiten)

        # By Pythagoras, an error is the target's mean square less that of its fit.
        spread = (whiten @ targets[:size, :size] * whiten).sum(dim=1)[1:]
        unexplained = spread - step.square().sum(dim=1) + correction.square().sum(dim=1)
        residual = unexplained[len(self.fixed.K) :].mean().abs()
        misread = (targets.diagonal()[size:].sum() - W_h.square().sum()).abs() / max(len(W_h), 1)

        K, B = self._with_fixed_rows((step + correction) @ joint, L, whiten)
        if len(self.fixed.W_h):
            W_h = self._constant_first(self.fixed.W_h, size) @ L
        return White(L, whiten, K, B, W_h, residual, misread)

    def _whitening(self, gram: Tensor) -> tuple[Tensor, Tensor]:
        """L and L⁻¹ for gram = L Lᵀ. A factor that fails gives an iterate that validates badly."""
        L = torch.linalg.cholesky_ex(gram + TINY * self.identity)[0]
        return L, torch.linalg.solve_triangular(L, self.identity, upper=False)

    def _correction(self, joint: Tensor, size: int) -> Tensor:
        """The correction, except on rows of ψ that repeat others and so whiten to zero."""
        alive = TINY * joint.detach().square().sum(dim=1) < 0.5
        free = alive[1:size].clone()
        free[self.samples.past_rows] = False
        return self.correction_rate * self.correction * (free[:, None] & alive)

    def _sparing_conditions(self, correction: Tensor, L: Tensor, whiten: Tensor) -> Tensor:
        """The correction less what it does to the conditions, which whitening mixes with z."""
        held = self.samples.condition_rows
        if held.start == held.stop:
            return correction
        return correction - whiten[1:, 1:][:, held] @ (L[1:, 1:][held] @ correction)

    def _with_fixed_rows(self, free: Tensor, L: Tensor, whiten: Tensor) -> tuple[Tensor, Tensor]:
        """K and B on (w, u), from the rows of w⁺ on (ψ, u), the constant's and the fixed ones."""
        size = len(L)
        count = len(self.fixed.K)
        given = self.identity[:1]
        if count:
            rows = [self._constant_first(self.fixed.K, size), self._tensor(self.fixed.B)]
            given = torch.cat([given, torch.cat(rows, dim=1)])
        step = torch.cat([whiten[: count + 1, : count + 1] @ given, free[count:]])
        return step[:, :size] @ L, step[:, size:]

    def _forecast(self, psi: Tensor, white: White) -> tuple[Tensor, Tensor]:
        """C Kᵏ w + Σⱼ C Kᵏ⁻ʲ B uⱼ for each step k, and a power of K at least that far ahead."""
        steps = self.future_u.shape[1]
        channels = self.future.shape[1] // steps
        C = torch.cat([white.L[1 : 1 + channels - len(white.W_h)], white.W_h])
        readouts, far = _times_powers(C, white.K, steps)
        first = psi.index_select(0, self.starts) @ (white.K @ white.whiten).T
        forecast = first.float() @ readouts.float().T
        if white.B.shape[1]:
            impulse = (readouts @ white.B).float().reshape(steps, channels, -1)
            forecast = forecast + _convolve(impulse, self.future_u).flatten(1)
        return forecast, far

    def _constant_first(self, rows: Array, size: int) -> Tensor:
        return self._tensor(np.roll(widen(rows, size), 1, axis=1))

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, device=self.network.device)


def growth(M: Tensor) -> Tensor:
    """log ‖M⁸‖ / ‖M⁴‖ where that is positive, found without overflow."""
    norm = M.norm()
    fourth = torch.linalg.matrix_power(M / norm, 4)
    ratio = (fourth @ fourth).norm() / fourth.norm()
    return torch.relu(torch.log(ratio) + 4 * torch.log(norm))


def _times_powers(rows: Tensor, M: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """rows · M⁰, …, rows · M^(count − 1) stacked, by doubling, and the last power reached."""
    stack = rows
    while len(stack) < count * len(rows):
        stack = torch.cat([stack, stack @ M])
        M = M @ M
    return stack[: count * len(rows)], M


def _convolve(impulse: Tensor, u: Tensor) -> Tensor:
    """The response of (lags, channels, inputs) to (starts, steps, inputs), by Fourier transform."""
    steps = len(impulse)
    spectra = torch.fft.rfft(impulse, 2 * steps, 0), torch.fft.rfft(u, 2 * steps, 1)
    return torch.fft.irfft(torch.einsum("fcm,sfm->sfc", *spectra), 2 * steps, 1)[:, :steps]
