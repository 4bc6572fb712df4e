"""Find wild readings: those that nothing around them leads up to, explains or answers.

A running median picks suspects, at little cost. Each is then predicted from the samples on either
side, of its own channel and of others. A true spike leaves a trace in those, and a fault does not.
"""

from __future__ import annotations

import numpy as np
import scipy

from ocbook.core.base import Array
from ocbook.core.data.channels import mean_and_scale
from ocbook.core.data.subsets import at_random
from ocbook.core.fitting.samples import TYPICAL

IN_A_ROW = 3  # wild readings at most: a longer excursion is taken for a plateau
ORDINARY = 3  # steps from the running median, or deviations from a prediction
WILD = 10  # deviations from its prediction: fewer would catch the tails of real noise
FINEST = 1e-2  # the least deviation of a prediction, in those of its channel
FIRST = 16  # of the furthest suspects: if these are true, the rest are not worth the time
APART = 20  # ranges of the other readings, beyond which a repeated value is an error code


def error_codes(x: Array, position: Array) -> Array:
    """Which readings repeat one value far from all the others, as a logger's −999 does."""
    for code in np.fmin.reduce(x), np.fmax.reduce(x):
        at = x == code
        if 1 < at.sum() < len(x) / 4 and position[at].any():
            others = x[~at & ~np.isnan(x)]
            if others.size and 0 < APART * np.ptp(others) < np.abs(others - code).min():
                return at
    return np.zeros(len(x), dtype=bool)


def suspects(x: Array, position: Array) -> Array:
    """Each reading's distance from the running median, if it is large and abrupt, or else 0."""
    found = np.zeros(len(x))
    read = np.flatnonzero(~np.isnan(x))
    values = x[read]
    steps = np.abs(np.diff(values))
    moves = np.sort(at_random(steps[steps > 0], TYPICAL))
    if not len(moves):
        return found
    median = scipy.ndimage.median_filter(values, 2 * IN_A_ROW + 1, mode="mirror")
    distance = np.abs(values - median)
    far = np.flatnonzero(distance > ORDINARY * moves[3 * len(moves) // 4])
    around = _stretches(values[:, None], read - position[read], far)[..., 0]
    nearby = np.sort(np.abs(np.diff(around)))
    usual = nearby[np.arange(len(far)), np.sum(nearby >= 0, axis=1) // 3]
    smooth = np.fmax.reduce(nearby, axis=1) < ORDINARY * usual
    alone = np.isnan(nearby[:, IN_A_ROW])  # too short a run to show what is smooth
    found[read[far]] = np.where(alone | ~smooth, distance[far], 0)
    return found


def wild(x: Array, distance: Array, others: Array, position: Array) -> Array:
    """Which of the suspect readings of x are wild.

    Args:
        distance: What ``suspects`` gives.
        others: Other channels, (samples, count), with NaN for their own suspects.
        position: How many samples of its run precede each.
    """
    read = np.flatnonzero(~np.isnan(x))
    run = read - position[read]
    table = np.column_stack([np.where(distance, np.nan, x), others]).take(read, axis=0)
    places = np.flatnonzero(distance[read])
    found = np.zeros(len(x), dtype=bool)
    if len(places) > FIRST:
        furthest = places[distance[read[places]].argsort()[-FIRST:]]
        miss, trace = _misses(x[read[furthest]], furthest, table, run)
        if np.all(miss < WILD * trace**2):
            return found

    miss, trace = _misses(x[read[places]], places, table, run)
    at = position[read[places]]
    trace[at == 0] *= ORDINARY  # a run can start anywhere, and nothing leads up to its start
    true = (miss < WILD * trace**2) | _in_many_runs(at, position)
    # A spike that rises or decays over several suspects is true from its foot upwards.
    adjacent = (np.diff(places) == 1) & (at[1:] > 0)
    for _ in range(IN_A_ROW):
        foot = np.where(true & (miss > ORDINARY), miss, 0)
        true[1:] |= adjacent & (miss[1:] < WILD * foot[:-1])
        true[:-1] |= adjacent & (miss[:-1] < WILD * foot[1:])
    # What is less than twice a true excursion is one too, and so on up a heavy tail.
    largest = miss[true].max(initial=WILD / 2)
    for size in np.sort(miss):
        if largest < size < 2 * largest:
            largest = size
    found[read[places]] = miss > largest
    return found


def _in_many_runs(at: Array, position: Array) -> Array:
    """Whether other runs do the same at that sample, as after a stimulus or a quick start."""
    alike = np.bincount(at)[at]
    return alike > np.maximum(np.bincount(position)[at] / 4, 1)


def _misses(values: Array, places: Array, table: Array, run: Array) -> tuple[Array, Array]:
    """How many deviations each value lies from its prediction, and how odd its surroundings are.

    Stretches of the table are taken as Gaussian, so that any part of one predicts the rest.
    """
    some = at_random(np.arange(len(table)), TYPICAL // 4)
    unread = np.isnan(table[some]).mean(axis=0)
    table = table[:, unread <= max(unread[0], 1 / 4)]
    mean, scale = mean_and_scale(table[some])
    covariance = _covariance((_stretches(table, run, some) - mean) / scale)
    stretches = ((_stretches(table, run, places) - mean) / scale).reshape(len(places), -1)
    values = (values - mean[0]) / scale[0]
    own = (IN_A_ROW + 1) * table.shape[1]

    alike: dict[bytes, list[int]] = {}
    for index, unknown in enumerate(np.isnan(stretches)):
        alike.setdefault(unknown.tobytes(), []).append(index)
    miss, trace = np.empty((2, len(places)))
    for members in alike.values():
        known = ~np.isnan(stretches[members[0]])
        precision = np.linalg.inv(covariance[known][:, known])
        weighted = stretches[members][:, known] @ precision
        shared = covariance[own, known]
        deviation = np.sqrt(covariance[own, own] - shared @ precision @ shared)
        miss[members] = np.abs(values[members] - weighted @ shared) / deviation
        neighbours = np.abs(weighted) / np.sqrt(np.diag(precision))  # their own misses
        trace[members] = neighbours.max(axis=1, initial=ORDINARY) / ORDINARY
    return miss, trace


def _stretches(table: Array, run: Array, places: Array) -> Array:
    """The rows around each place, with NaN beyond its run: (places, lags, channels)."""
    rows = places[:, None] + np.arange(-IN_A_ROW - 1, IN_A_ROW + 2)
    inside = rows.clip(0, len(table) - 1)
    same_run = (rows == inside) & (run[inside] == run[places, None])
    stretches = table.take(inside, axis=0)
    stretches[~same_run] = np.nan
    return stretches


def _covariance(stretches: Array) -> Array:
    """That of the complete stretches. The fewer they are, the nearer it is to the identity."""
    flat = stretches.reshape(len(stretches), -1)
    flat = flat[~np.isnan(flat).any(axis=1)]
    count = max(len(flat), 1)
    size = flat.shape[1]
    ridge = min(FINEST**2 + (size / count) ** 3, 1)
    return flat.T @ flat / count + ridge * np.eye(size)
