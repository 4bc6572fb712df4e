"""Estimate A(μ), B(μ) and W_h(μ) at the training values, in whitened coordinates.

Regressing dψ/dt on ψ leaves unstable modes in most dictionaries that do not close, and the
logarithm of a fitted K jumps between branches as μ changes. So regressions give only a start,
which is then adjusted to forecast well.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy

from ocbook.applied.autofit.comparison import select
from ocbook.applied.scheduling.loss import (
    HORIZON,
    MOST_SAMPLES,
    ForecastLoss,
    Pairs,
    WhiteCoordinates,
    stride_of,
)
from ocbook.core.base import Array
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.choices import Choice
from ocbook.parametric.dependence import as_given
from ocbook.parametric.koopman import without_growth

SHORT = 3  # strides ahead; short forecasts come first, to find the phase
SCHEDULE = {SHORT: 80, HORIZON: 140}  # iterations; the long horizon alone erred up to 1.7 × more
RIDGE = 300  # towards the pooled regression; without it, four noisy runs a value gave r² < 0
SMOOTHING = 0.2  # of the smoothest start, along μ; that start cut errors by 12 to 57 %
ROUGHNESS = 1e-5  # the share of a step that need not be smooth in μ


def fit_generators(
    points: Array,
    lift: WhiteCoordinates,
    train: Sequence[Trajectories],
    derivatives: Sequence[Array | None],
    validation: Sequence[Trajectories | None],
) -> tuple[Array, bool, list[Choice]]:
    """Each value's matrix from w to whitened dψ/dt and standardised y, and whether runs grow."""
    readouts = _readouts(points, lift, train)
    losses = []
    checks = []
    for data, slopes, check, readout in zip(train, derivatives, validation, readouts, strict=True):
        used = data.at_least(2)
        if check is None:
            held = np.arange(len(used)) % 5 == 2
            used, check = (used[~held], used[held]) if held.any() else (used, data)
        stride = min(stride_of(data), max(used.lengths) - 1, max(check.lengths) - 1)
        losses.append(ForecastLoss(lift, Pairs(lift, data, slopes), used, readout, stride))
        checks.append(ForecastLoss(lift, Pairs(lift, check, None), check, readout, stride))
    # Values are compared by rank, so that doses on a log scale count as evenly spaced.
    order = np.transpose([np.unique(mu, return_inverse=True)[1] for mu in points.T])
    order = order / np.maximum(order.max(axis=0), 1)
    kernel = np.exp(-scipy.spatial.distance.cdist(order, order, "sqeuclidean")) / len(points)
    start, first = _start(losses, kernel, lift.rank)
    candidates = ("removed", _neutral(start)), ("kept", start)
    error = partial(_error, losses)
    growth = select("growth", candidates, error, "Training error", margin=1 / 2, enough=0)
    grows = growth.value is start
    iterates = _adjusted(growth.value, losses, kernel, grows)
    steps = max(s.stride * (len(s.true) - 1) for s in losses)
    evidence = f"Error over {steps} samples of the validation runs"
    found = select("adjustment", iterates, partial(_error, checks), evidence, enough=0)
    choices = [first, growth.choice, found.choice]
    return np.concatenate([found.value, readouts], axis=1), grows, choices


def _neutral(rates: Array) -> Array:
    return np.array([without_growth(matrix) for matrix in rates])


def _loss(rates: Array, losses: list[ForecastLoss], horizon: int = HORIZON) -> tuple[float, Array]:
    """The logarithm of the forecast error over all values, and its gradient."""
    with np.errstate(all="ignore"):
        parts = [s.loss(matrix, horizon) for s, matrix in zip(losses, rates, strict=True)]
    if not (total := sum(error for error, _ in parts) + 1e-24) < 1e100:
        return np.log(1e100), np.zeros_like(rates)
    return np.log(total), np.array([gradient for _, gradient in parts]) / total


def _error(losses: list[ForecastLoss], rates: Array, horizon: int = HORIZON) -> float:
    return float(np.exp(_loss(rates, losses, horizon)[0]))


def _start(losses: list[ForecastLoss], kernel: Array, rank: int) -> tuple[Array, Choice]:
    """The best of a few regressions. The less smooth in μ one is, the more it must win by."""
    pairs = [s.pairs for s in losses]

    def midway(share: float) -> Array:
        return _regress([(s.now + share * s.change, s.change[:, :rank] / s.dt) for s in pairs])

    trapezium = midway(0.5)
    smoother = np.linalg.solve(kernel + SMOOTHING * np.eye(len(kernel)), kernel)
    smoothed = trapezium.mean(0) + np.tensordot(smoother, trapezium - trapezium.mean(0), 1)
    # log K = ∫₀¹ (K − I)(I + s(K − I))⁻¹ ds is exact when ψ closes, and erratic otherwise.
    nodes, weights = np.polynomial.legendre.leggauss(16)
    logarithm = np.tensordot(weights / 2, [midway((node + 1) / 2) for node in nodes], 1)
    starts = {
        "smoothed": (smoothed, 1),
        "trapezium": (trapezium, 10),
        "logarithm": (logarithm, 300),
    }
    if known := [(s.now, s.slopes[:, :rank] / s.dt) for s in pairs if s.slopes is not None]:
        # With exact derivatives, this start makes the final error four times smaller.
        starts["derivatives"] = _regress(known), 10
    found = select(
        "start",
        starts.items(),
        lambda start: _error(losses, start[0], SHORT) * start[1],
        "Error of short forecasts, times a handicap for roughness in μ",
        enough=0,
    )
    return found.value[0], found.choice


def _adjusted(
    start: Array, losses: list[ForecastLoss], kernel: Array, grows: bool
) -> Iterator[tuple[str, Array]]:
    """Lower the forecast error by L-BFGS. These are the start, every tenth iterate and the last."""
    # Steps that are smooth in μ keep the matrices alike enough to interpolate.
    duration = np.mean([s.pairs.dt * s.stride for s in losses])
    root = np.linalg.cholesky(kernel + ROUGHNESS * np.eye(len(kernel))) / duration
    kept: dict[int, Array] = {}
    iteration = 0

    def rates_at(steps: Array) -> Array:
        return start + np.tensordot(root, steps.reshape(start.shape), 1)

    def objective(steps: Array, horizon: int) -> tuple[float, Array]:
        value, gradient = _loss(rates_at(steps), losses, horizon)
        return value, np.tensordot(root.T, gradient, 1).ravel()

    def keep(steps: Array) -> None:
        nonlocal iteration
        if (iteration := iteration + 1) % 10 == 0:
            kept[iteration] = steps

    steps = np.zeros(start.size)
    for horizon, most in SCHEDULE.items():
        steps = kept[iteration] = scipy.optimize.minimize(
            objective,
            steps,
            args=(horizon,),
            method="L-BFGS-B",
            jac=True,
            callback=keep,
            options={"maxiter": most},
        ).x
    yield "none", start
    for number, steps in kept.items():
        yield f"{number} iterations", rates_at(steps) if grows else _neutral(rates_at(steps))


def _readouts(points: Array, lift: WhiteCoordinates, train: Sequence[Trajectories]) -> Array:
    """W_h at each value, one output at a time because each misses its own readings."""
    rank = lift.rank
    readouts = np.zeros((len(points), len(lift.samples.outputs), len(lift.encode)))
    for channel, name in enumerate(lift.samples.outputs.names):
        problems = []
        for point, windows in zip(points, map(Windows.of, train), strict=True):
            rows = at_random(np.flatnonzero(~np.isnan(windows.y[:, channel])), MOST_SAMPLES)
            if not len(rows):
                raise ValueError(
                    f"Output {name!r} has no reading at μ = {as_given(point)}. Leave out that "
                    "output or that value."
                )
            y = lift.samples.outputs.standardise(windows.y[rows])[:, [channel]]
            problems.append((lift(windows.x[rows], windows.u[rows])[:, : rank + 1], y))
        readouts[:, [channel], : rank + 1] = _regress(problems)
    return readouts


def _regress(problems: list[tuple[Array, Array]]) -> Array:
    """One regression per value, held near the pooled one where its own samples say little."""
    width = problems[0][0].shape[1]
    factors = [np.hsplit(np.linalg.qr(np.hstack(pair), mode="r"), [width]) for pair in problems]
    X, Y = map(np.vstack, zip(*factors, strict=True))
    pooled = np.linalg.lstsq(X, Y, rcond=1e-10)[0]
    # The ridge follows the unexplained share of the targets, so an exact fit stays exact.
    unexplained = sum(
        ((y - x @ np.linalg.lstsq(x, y, rcond=1e-10)[0]) ** 2).sum() for x, y in factors
    )
    ridge = RIDGE * unexplained / ((Y**2).sum() or 1) + 1e-16
    solutions = []
    for x, y in factors:
        U, singular, Vt = np.linalg.svd(x, full_matrices=False)
        inverse = Vt.T * (singular / (singular**2 + ridge)) @ U.T
        solutions.append(pooled + inverse @ (y - x @ pooled))
    return np.swapaxes(solutions, 1, 2)
