"""The half-width of a band for each forecast, from the errors of forecasts that began nearby.

width(x) = hint(x) · size(x) · factor(x), for each horizon and channel. The hint is what a forecast
itself tells of its error. The size is the mean of |error| / hint over the forecasts that began near
x, and the factor makes the bands hold their share of values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product

import numpy as np
import scipy

from ocbook.core.base import Array, Immutable
from ocbook.core.data.windows import chunks

NEIGHBOURS = (np.inf, 64, 16, 4)  # to choose from: fewer follow the start more closely, and noisily
ROUNDS = 12  # of adjusting the factors: more separate similar groups better, and follow chance
SHORTFALL = 0.03  # in one group's coverage: less would widen every band for mere chance
SPREAD = 2  # of a group's log factor from the median: more lets similar groups pull far apart
TINY = 1e-200


@dataclass(frozen=True, eq=False)
class Widths(Immutable):
    """What is kept of the calibration forecasts. Everything is standardised.

    Attributes:
        starts: The state at which each began, (starts, n).
        errors: Its |error| / hint, NaN where unknown, (starts, steps + 1, channels).
        log_factors: Those of its group, (starts, channels).
        neighbours: The rank of nearness over which a start's weight falls by e.
        power: That of the hints.
        held: The share of its readings inside the band that the others give it. NaN without any.
    """

    starts: Array
    errors: Array
    log_factors: Array
    neighbours: float
    power: float
    held: Array

    def at(self, x: Array, hints: Array) -> Array:
        """The widths for (batch, n) starts, as far as their hints go. Infinite if none is known."""
        errors = self.errors[:, : hints.shape[1]]
        widths = np.empty((len(x), *errors.shape[1:]))
        for rows in chunks(np.arange(len(x)), len(self.starts)):
            weights = _weights(_ranks(x[rows], self.starts), self.neighbours)
            widths[rows] = _sizes(weights, errors) * _factors(weights, self.log_factors)
        return widths * hints**self.power


@dataclass(frozen=True)
class Replays:
    """Forecasts whose errors are known. ``starts`` and ``errors`` are as in ``Widths``.

    Attributes:
        read: Which errors are of real readings. The others only help to set the sizes.
        related: Which pairs of forecasts overlap, so that neither may vouch for the other.
        groups, shares: Each start's group, and the share of each group's values to hold.
    """

    starts: Array
    errors: Array
    read: Array
    related: Array
    groups: Array
    shares: Array

    def widths(
        self, hints: Array, powers: Sequence[float], neighbours: Sequence[float] = NEIGHBOURS
    ) -> Widths:
        """Those with the likeliest of these powers of the hints and numbers of neighbours."""
        ranks = _ranks(self.starts, self.starts, self.related)
        weights = lru_cache(1)(partial(_weights, ranks, related=self.related))

        def left_out(count: float, power: float) -> Array:
            return hints**power * _sizes(weights(count), self.errors / hints**power) + TINY

        def surprise(choice: tuple[float, float]) -> float:
            """−log likelihood, if errors fall off as 1 / (1 + error / (4 · size))⁶."""
            sizes = left_out(*choice)[self.read]
            return float(np.sum(np.log(sizes) + 6 * np.log1p(self.errors[self.read] / sizes / 4)))

        count, power = min(product(neighbours, powers), key=surprise)
        ratios = np.where(self.read, self.errors / left_out(count, power), np.nan)
        log_factors = _log_factors(weights(count), ratios, self.groups, self.shares)
        inside = np.sum(ratios <= _factors(weights(count), log_factors), axis=(1, 2))
        readings = self.read.sum(axis=(1, 2))
        held = inside / np.where(readings, readings, np.nan)
        return Widths(self.starts, self.errors / hints**power, log_factors, count, power, held)


def _ranks(x: Array, starts: Array, related: Array | bool = False) -> Array:
    """How many starts are nearer to each x than each start is. Ties share a rank."""
    distances = np.where(related, np.inf, scipy.spatial.distance.cdist(x, starts))
    return np.array([np.sort(row).searchsorted(row) for row in distances])


def _weights(ranks: Array, neighbours: float, related: Array | bool = False) -> Array:
    """exp(−rank / neighbours). Far or related starts count only where no other has an error."""
    return np.where(related, TINY**0.5, np.exp(-np.minimum(ranks / neighbours, 200)))


def _sizes(weights: Array, errors: Array) -> Array:
    known = ~np.isnan(errors)
    total, count = (np.tensordot(weights, each, 1) for each in (np.where(known, errors, 0), known))
    return np.divide(total, count, out=np.full(total.shape, np.inf), where=count > 0)


def _factors(weights: Array, log_factors: Array) -> Array:
    return np.exp(weights @ log_factors / weights.sum(axis=1, keepdims=True))[:, None]


def _log_factors(weights: Array, ratios: Array, groups: Array, shares: Array) -> Array:
    """Factors under which each group's ratios of error to size are held in the right share.

    A new start has no group, so it takes the mean over its neighbours. That blurs the factors,
    and each round corrects what the last left. Groups that cannot be told apart get the widest.
    """

    def lacking(log_factors: Array, shares: Array) -> Array:
        left = ratios / _factors(weights, log_factors)
        return np.log([_quantile(left[groups == j], share) for j, share in enumerate(shares)])

    log_factors = np.zeros(ratios[:, 0].shape)
    for _ in range(ROUNDS):
        log_factors += np.nan_to_num(lacking(log_factors, shares)).clip(-1, 1)[groups]
        middle = np.median(log_factors, axis=0)
        log_factors = log_factors.clip(middle - SPREAD, middle + SPREAD)
    lowered = shares - SHORTFALL * (np.arange(len(shares)) > 0)
    return log_factors + np.nan_to_num(np.fmax.reduce(lacking(log_factors, lowered)))


def _quantile(values: Array, share: float) -> Array:
    """The least value that this share of each channel's do not exceed. NaN if there is none."""
    ordered = np.sort(values.reshape(-1, values.shape[-1]), axis=0)
    ranks = np.ceil(share * np.sum(~np.isnan(ordered), axis=0) - 1e-9).astype(int)
    return np.maximum(ordered[ranks - 1, np.arange(len(ranks))], TINY**0.5)
