"""The error of a generator's forecasts, and its gradient. Both are in terms of whitened ψ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Features
from ocbook.core.fitting.samples import Samples
from ocbook.core.models.koopman import lift_windows

MOST_SAMPLES = 20_000  # in any one regression
FORECASTS = 150  # at each value
HORIZON = 40  # strides in each forecast; more follow slow modes better, and take longer
CLOSURE_WEIGHT = 1e-3  # of the one-step error in all of ψ, beside the forecast error


def stride_of(data: Trajectories) -> int:
    """The samples that the quickest state takes to move, or fewer if the runs end too soon."""
    windows = Windows.of(data)
    needed = np.ceil(windows.remaining.max() / HORIZON)
    return int(min(windows.time_scales.min(), needed))


@dataclass(frozen=True, eq=False)
class WhiteCoordinates:
    """w = encode · (ψ, u): whitened ψ, then 1, then the inputs as ``samples`` standardises them."""

    samples: Samples
    features: tuple[Features, ...]
    encode: Array
    decode: Array

    @classmethod
    def of(cls, samples: Samples, features: tuple[Features, ...]) -> WhiteCoordinates:
        """Whiten over these samples, leaving out observables that repeat the others."""
        psi = lift_windows(features, samples.typical)[:, :-1]
        mean, scale = mean_and_scale(psi)
        _, singular, Vt = np.linalg.svd((psi - mean) / scale / len(psi) ** 0.5, full_matrices=False)
        kept = singular > 1e-6
        if not kept.any():
            raise ValueError("No state in train ever changes. Give runs that move.")
        whiten = Vt[kept] / singular[kept, None] / scale
        inputs = samples.inputs
        encode = scipy.linalg.block_diag(whiten, 1, np.diag(1 / inputs.scale))
        encode[:, len(mean)] = np.r_[-whiten @ mean, 1, -inputs.mean / inputs.scale]
        decode = np.pad(scale[:, None] * Vt[kept].T * singular[kept], [(0, 1), (0, 0)])
        return cls(samples, features, encode, decode)

    @property
    def rank(self) -> int:
        """The entries of whitened ψ."""
        return self.decode.shape[1]

    def __call__(self, x: Array, u: Array) -> Array:
        return np.hstack([lift_windows(self.features, x), u]) @ self.encode.T


class Pairs:
    """Successive samples at one parameter value, as a triangular factor that stands in for them.

    Attributes:
        now, change: w, and its change over one sample.
        slopes: dt · dw/dt, if the derivatives are known.
    """

    def __init__(
        self, lift: WhiteCoordinates, data: Trajectories, derivatives: Array | None
    ) -> None:
        windows = Windows.of(data)
        rows = at_random(windows.pairs, MOST_SAMPLES)
        x, u = windows.x[rows], windows.u[rows]
        now = lift(x, u)
        table = [now, lift(windows.x[rows + 1], u) - now]
        if derivatives is not None:  # the chain rule, by differences along the flow
            shift = 1e-5 * data.dt * derivatives[rows]
            table.append((lift(x + shift, u) - lift(x - shift, u)) / 2e-5)
        factor = np.linalg.qr(np.hstack(table), mode="r")
        self.now, self.change, *slopes = np.hsplit(factor, len(table))
        self.slopes = slopes[0] if slopes else None
        self.dt = data.dt
        self.count = len(rows)

    def misfit(self, M: Array, target: Array, read: Array) -> tuple[float, Array]:
        """The mean of ‖read (M w − target)‖² over the pairs, and its gradient in M."""
        now = self.now[: M.shape[1]]  # the factor is zero below
        excess = read @ (M @ now.T - target[: len(now), : len(M)].T)
        return (excess**2).sum() / self.count, 2 * read.T @ excess @ now / self.count


class ForecastLoss:
    """The error of a generator at one value, on its ``pairs``, and stretches of these runs.

    A stretch is forecast from its first sample a stride at a time, which is ``stride`` samples.

    Attributes:
        true: Whitened ψ, 1 and all the inputs of the next stride, as (stride, stretch, entry).
        read: The map from whitened ψ to standardised (x, y). Aiming at W_h ψ(x), not y, keeps a
            sensor that ψ misses from distorting the dynamics.
        shares: The weight of each miss. It is zero past the end of a run.
    """

    def __init__(
        self, lift: WhiteCoordinates, pairs: Pairs, data: Trajectories, readout: Array, stride: int
    ) -> None:
        self.pairs = pairs
        self.stride = stride
        windows = Windows.of(data)
        rank = lift.rank
        most = max(FORECASTS, 3 * rank)
        firsts = at_random(windows.firsts, 2 * most // 3)
        firsts = np.r_[firsts, at_random(windows.pairs, most - len(firsts))]
        left = windows.remaining[firsts] // stride
        rows = firsts + stride * np.minimum(np.arange(min(HORIZON, left.max()) + 1)[:, None], left)
        w = lift(windows.x[rows.ravel()], windows.u[rows.ravel()])
        within = windows.ahead(rows.ravel(), stride - 1)[:, 1:]
        u = lift.samples.inputs.standardise(windows.u[within])
        self.true = np.hstack([w, u.reshape(len(w), -1)]).reshape(*rows.shape, -1)
        states = lift.samples.states
        self.states = lift.decode[: len(states)] / states.scale[:, None]
        self.read = np.vstack([self.states, readout[:, :rank]])
        self.readings = self.true[:, :, :rank] @ self.read.T
        counted = np.diff(rows, axis=0, prepend=rows[:1])[..., None] > 0
        self.shares = counted / counted.sum() / len(self.read)

    def loss(self, rates: Array, strides: int) -> tuple[float, Array]:
        """The forecast error of K = exp(rates · dt) and two small penalties, with its gradient."""
        pairs = self.pairs
        rank, width = rates.shape
        A = np.pad(pairs.dt * rates, [(0, width - rank), (0, 0)])
        K = scipy.linalg.expm(A)[:rank]
        error, by_K = self._forecast_error(K, strides)
        # Rows of ψ that no forecast reads still need to be right, for the spectrum's sake.
        read = np.sqrt(CLOSURE_WEIGHT / rank) * self.stride * np.eye(rank)
        closure, by_closure = pairs.misfit(K - np.eye(rank, width), pairs.change, read)
        by_A = _through_exponential(A, by_K + by_closure)
        if pairs.slopes is not None:  # known derivatives of the states count as one more stride
            read = self.states * self.stride / np.sqrt(self.readings[1:, 0].size)
            misfit, by_misfit = pairs.misfit(A[:rank], pairs.slopes, read)
            error += misfit
            by_A += by_misfit
        return error + closure, pairs.dt * by_A

    def _forecast_error(self, K: Array, strides: int) -> tuple[float, Array]:
        """Σₖ shareₖ ‖read ψₖ − readingₖ‖² for ψₖ₊₁ = L wₖ, and its gradient in K.

        L takes a whole stride. Its columns are what K makes of each entry of ψ and of the 1 by the
        stride's end, and of a pulse of each input at each of its samples.
        """
        rank, width = K.shape
        units = np.zeros((self.stride + 1, width, width))
        units[0] = np.eye(width)
        units[:, rank, rank] = 1
        pulses = np.s_[:0:-1, rank + 1 :]  # the earliest input has acted for longest
        effects = _stepped(K, units)[..., :rank]
        L = np.vstack([effects[-1, : rank + 1], *effects[pulses]]).T

        w = _stepped(L, self.true[: strides + 1].copy())
        miss = w[..., :rank] @ self.read.T - self.readings[: strides + 1]
        weighted = self.shares[: strides + 1] * miss
        by_L = _through_steps(L, w, 2 * weighted @ self.read).T
        by_effects = np.zeros_like(effects)
        by_effects[-1, : rank + 1] = by_L[: rank + 1]
        by_effects[pulses] = by_L[rank + 1 :].reshape(self.stride, -1, rank)
        return (weighted * miss).sum(), _through_steps(K, units, by_effects)


def _stepped(K: Array, w: Array) -> Array:
    """(step, row, entry) values of w, with each ψ after the first replaced by ψₖ₊₁ = K wₖ."""
    for k in range(1, len(w)):
        np.matmul(w[k - 1], K.T, out=w[k, :, : len(K)])
    return w


def _through_steps(K: Array, w: Array, by_psi: Array) -> Array:
    """A gradient in each of those ψₖ, as one in K. Each adds that in ψₖ₊₁, carried back."""
    for k in range(len(w) - 2, 0, -1):
        by_psi[k] += by_psi[k + 1] @ K[:, : len(K)]
    return np.tensordot(by_psi[1:], w[:-1], ([0, 1], [0, 1]))


def _through_exponential(A: Array, by_K: Array) -> Array:
    """A gradient in the top rows of exp(A), as one in those of A: the Fréchet derivative at Aᵀ."""
    padded = np.pad(by_K, [(0, len(A) - len(by_K)), (0, 0)])
    by_A = scipy.linalg.expm_frechet(A.T, padded, compute_expm=False, check_finite=False)
    return by_A[: len(by_K)]
