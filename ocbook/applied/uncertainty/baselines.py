"""The forecasts that an expert would try without a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from ocbook.applied.uncertainty.curves import average, clock, interpolated, joined_up, side_by_side
from ocbook.core.base import Array
from ocbook.core.data.channels import Channels
from ocbook.core.data.subsets import at_random
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.models.forecaster import Forecaster

MEAN = "the training mean"
HOLD = "holding the last value"
OWN = "its own mean so far"
CURVE = "the mean curve"
SHIFTED = "the shifted mean curve"
BETWEEN = "interpolating between conditions"
SHIFTED_BETWEEN = "the shifted interpolation"
NEAREST = "the nearest training curves"
# These bound the cost, and nothing else.
MOST_RUNS = 500  # to look up
MEMORY = 2000  # samples to look back on

Guess = tuple[str, str, Array]  # a baseline's name, how to make it by hand, and its curve


def simple_forecasts(past: Array, curve: Array) -> Iterator[Guess]:
    """The baselines that need only a run's own ``past`` readings and the other runs' mean curve.

    Both are standardised, (..., times, channels), and begin at the same time. The past is shorter.
    """
    yield MEAN, "average all the recorded readings", np.zeros(1)
    yield HOLD, "repeat its last reading", _offset(past, 1)
    yield OWN, "average its readings so far", _offset(past, np.inf)
    recipe = "average the recorded curves at each time"
    yield CURVE, recipe, curve
    yield from _shifted(SHIFTED, recipe, curve, past, (1, 4, 16, np.inf))


def baseline_forecasts(
    model: Forecaster,
    known: Trajectories,
    test: Trajectories,
    windows: Windows,
    starts: Array,
    horizon: int,
) -> dict[tuple[str, str], Array]:
    """By name and recipe, each baseline's forecasts of the rows of ``test`` after ``starts``.

    They look up the ``known`` runs, and are in the model's units, as ``windows`` of ``test`` is.
    """
    channels = channels_of(model)

    def standardised(readings: Array) -> Array:
        return channels.standardise(model.preprocessing.logged(readings, channels.names))

    known_steps, test_steps = clock(known, test)
    times = np.union1d(known_steps, test_steps)
    room = np.clip(2 * 10**7 // (len(times) * len(channels)), 1, MOST_RUNS)
    kept = np.isin(known.run_names, at_random(np.unique(known.run_names), room))
    known_steps = known_steps[np.repeat(kept, known.lengths)]
    known = known[kept]
    firsts, curves = side_by_side(known, known_steps, times)
    curves = curves[..., : len(channels)]
    mean_curve = np.nan_to_num(joined_up(average(standardised(curves), np.ones(len(curves)))))
    curves = joined_up(curves)
    codes = model.preprocessing.codes(known.conditions, len(known))[firsts]

    def completed(readings: Array) -> Array:
        return np.where(np.isnan(readings), mean_curve, standardised(readings))

    @cache
    def between(*code: float) -> Array:
        return completed(interpolated(curves, codes, np.array(code)))

    recorded = completed(curves)
    values = channels.standardise(readings_of(windows))
    own_codes = np.repeat(
        model.preprocessing.codes(test.conditions, len(test)), test.lengths, axis=0
    )
    moments = np.searchsorted(times, test_steps)
    found = defaultdict(list)
    for row in starts:
        first = row - min(windows.position[row], MEMORY)
        past = values[first : row + 1]
        span = moments[first : row + 1 + min(horizon, windows.remaining[row])]
        guesses = list(simple_forecasts(past, mean_curve[span]))
        if codes.size:
            guesses += _interpolations(past, between(*own_codes[row])[span])
        if len(recorded) > 1:
            unlike = np.abs(codes - own_codes[row]).sum(axis=1).round(9)
            guesses += _look_ups(past, recorded, span, unlike)
        for method, recipe, guess in guesses:
            whole = np.broadcast_to(guess, (len(span), len(channels)))
            found[method, recipe].append(whole[len(past) :])
    return {
        key: np.concatenate(parts) * channels.scale + channels.mean for key, parts in found.items()
    }


def _interpolations(past: Array, curve: Array) -> Iterator[Guess]:
    """The recorded curve at a run's own conditions, as it is and shifted."""
    recipe = (
        "average the replicates of its conditions, or else interpolate between the recorded "
        "conditions on either side"
    )
    yield BETWEEN, recipe, curve
    yield from _shifted(SHIFTED_BETWEEN, recipe, curve, past, (1, 8))


def _look_ups(past: Array, recorded: Array, span: Array, unlike: Array) -> Iterator[Guess]:
    """The recorded runs that are most like this one, whose conditions are so ``unlike`` theirs."""
    recent = past[-100:]
    times = span[len(past) - len(recent) : len(past)]
    distance = np.nansum((recorded[:, times] - recent) ** 2, axis=(1, 2))
    orders = {
        "readings so far": np.argsort(distance),
        "conditions (and then readings)": np.lexsort([distance, unlike]),
    }
    for likeness, order in orders.items():
        for count, take in (1, "copy the recorded curve"), (4, "average the 4 recorded curves"):
            recipe = f"{take} whose {likeness} are most like its own"
            curve = recorded[order[:count, None], span].mean(axis=0)
            yield NEAREST, recipe, curve
            yield from _shifted(NEAREST, recipe, curve, past, (1, 8))


def _shifted(
    method: str, recipe: str, curve: Array, past: Array, counts: tuple[float, ...]
) -> Iterator[Guess]:
    """The curve, moved to match each of these numbers of the latest readings."""
    misses = past - curve[..., : past.shape[-2], :]
    words = {1: "its last reading", np.inf: "its readings so far, on average"}
    for count in counts:
        target = words.get(count, f"its last {count} readings, on average")
        moved = f"{recipe}, and move the result up or down to match {target}"
        yield method, moved, curve + _offset(misses, count)


def _offset(values: Array, count: float) -> Array:
    """The mean of each channel's last so many readings, or zero if it has none."""
    newest_first = np.flip(values, axis=-2)
    read = ~np.isnan(newest_first)
    used = read & (np.cumsum(read, axis=-2) <= count)
    total = np.sum(newest_first, axis=-2, where=used, keepdims=True)
    return total / np.maximum(used.sum(axis=-2, keepdims=True), 1)


def readings_of(windows: Windows) -> Array:
    """The states and then the outputs, one row per sample."""
    return np.hstack([windows.measured, windows.y])


def channels_of(model: Forecaster) -> Channels:
    """The columns of ``readings_of``, as the model met them in training."""
    return model.state_channels.joined(model.output_channels)
