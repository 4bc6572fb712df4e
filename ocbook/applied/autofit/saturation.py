"""Tell readings that are stuck at a sensor's limit from a plateau that the system really reaches.

Behind a saturated sensor the system moves on, and the readings after the plateau show where it
went. So a linear model of the free readings is run across each plateau, and tried on those.
"""

from __future__ import annotations

import numpy as np

from ocbook.applied.uncertainty.noise import SLIGHT
from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.subsets import at_random
from ocbook.core.fitting.samples import TYPICAL

LAGS = 4  # of the linear model: more follow slower plants, and need longer free stretches
NEAR = 0.1  # deviations from a limit
CROWDED = 0.1  # the share of the free readings so near, from which the plateau is a true one
LONGEST = 256  # samples of a plateau that are followed, which bounds the work


def limits(x: Array) -> list[float]:
    """The least and the greatest reading, if the channel runs into them and stays."""
    ends = [np.fmin.reduce(x), np.fmax.reduce(x)]
    ends = [end for end in ends if np.sum((x[1:] == end) & (x[:-1] == end)) >= LAGS]
    free = x[~np.isin(x, ends) & ~np.isnan(x)] if ends else x[:0]
    if not len(free):
        return []
    # A system that comes to rest slows down first, so its readings crowd towards the plateau.
    near = max(NEAR * free.std(), 1.5 * np.diff(np.unique(free)).min(initial=np.ptp(free)))
    return [end for end in ends if np.mean(np.abs(free - end) < near) < CROWDED]


def clipped(x: Array, others: Array, position: Array) -> Array:
    """Which readings of x are at a sensor's limit. ``others`` are inputs and other channels."""
    found = np.zeros(len(x), dtype=bool)
    ends = limits(x)
    free = np.where(np.isin(x, ends), np.nan, x)
    others = others[:, np.isnan(others).mean(axis=0) < 1 / 4]
    mean, scale = mean_and_scale(np.column_stack([free, others]))
    table = (np.column_stack([x, others]) - mean) / scale
    whole = np.convolve(np.isnan(free), np.ones(LAGS + 1))[: len(x)] == 0
    rows = at_random(np.flatnonzero(whole & (position >= LAGS)), TYPICAL)
    terms = _terms(table, rows)
    usable = ~np.isnan(terms).any(axis=1)
    if usable.sum() < 2 * terms.shape[1]:
        return found
    terms = terms[usable]
    targets = table[rows[usable], 0]
    weights = np.linalg.lstsq(terms, targets, rcond=1e-8)[0]
    misfit = np.median(np.abs(targets - terms @ weights))

    for end in ends:
        at = x == end
        crossed = _run_across(table, at, position, weights)
        beyond = np.sign(end - mean[0]) * (crossed - table)[at, 0]
        beyond = beyond[np.abs(beyond) > 0]
        if not len(beyond) or np.median(beyond) < SLIGHT:
            continue
        recent = np.convolve(at, np.ones(LAGS + 1))[: len(x)] > 0
        after = np.flatnonzero(recent & ~np.isnan(free) & (position >= LAGS))
        misses = np.array([table[after, 0] - _terms(t, after) @ weights for t in (crossed, table)])
        if_moved, if_stayed = np.sum(misses[:, np.isfinite(misses).all(axis=0)] ** 2, axis=1)
        # A true plateau would be as noisy as the other readings, so noise settles a tie.
        odds = 2 if misfit > SLIGHT else 1 / 2
        if if_moved + SLIGHT**2 < odds * (if_stayed + SLIGHT**2):
            found |= at
    return found


def _terms(table: Array, rows: Array) -> Array:
    """What predicts the first column at these rows: the other columns, the rows before, and 1."""
    window = table[rows[:, None] - np.arange(LAGS + 1)]
    window = window.reshape(len(rows), (LAGS + 1) * table.shape[1])
    return np.column_stack([window[:, 1:], np.ones(len(rows))])


def _run_across(table: Array, at: Array, position: Array, weights: Array) -> Array:
    """The table with a simulation in place of each plateau. Plateaus are crossed side by side."""
    crossed = table.copy()
    rows = np.flatnonzero(at & ~np.roll(at, 1) & (position >= LAGS))
    goes_on = np.append(at[1:] & (position[1:] > 0), False)
    for _ in range(LONGEST):
        predicted = _terms(crossed, rows) @ weights
        crossed[rows, 0] = np.where(np.isnan(predicted), table[rows, 0], predicted)
        if not len(rows := rows[goes_on[rows]] + 1):
            break
    return crossed
