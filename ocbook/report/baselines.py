"""The forecasts that an expert would try without a model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ocbook._base import Array
from ocbook.data.channels import Channels
from ocbook.data.subsets import at_random
from ocbook.data.trajectories import Trajectories
from ocbook.data.windows import Windows
from ocbook.models.forecaster import Forecaster

MEAN, HOLD = "the training mean", "holding the last value"
OWN, CURVE, SHIFTED = "its own mean so far", "the mean curve", "the shifted mean curve"
NEAREST = "the nearest training curves"
# These bound the cost, and nothing else: runs to look up, and samples to look back on.
MOST_RUNS, MEMORY, COMPARED = 500, 2000, 100


def readings(windows: Windows) -> Array:
    """The states and then the outputs, one row per sample."""
    return np.hstack([windows.measured, windows.y])


def channels_of(model: Forecaster) -> Channels:
    """The columns of ``readings``, as the model met them in training."""
    return model.state_channels.joined(model.output_channels)


def simple_forecasts(
    model: Forecaster,
    train: Trajectories,
    test: Trajectories,
    windows: Windows,
    starts: Array,
    horizon: int,
) -> dict[str, dict[str, Array]]:
    """Each simple baseline's forecasts of the rows after ``starts``, under each of its recipes."""
    channels, (trained, tested) = channels_of(model), clock(train, test)
    known = channels.standardise(readings(Windows.of(train, framing=model.framing)))
    values = channels.standardise(readings(windows))
    times, moment = np.unique(tested, return_inverse=True)
    average = pd.DataFrame(known).groupby(trained).mean()
    curve = _at(times, average.index.to_numpy(), average.to_numpy(), np.zeros_like(known[:1]))

    owner = np.repeat(pd.factorize(pd.Series(train.run_names))[0], train.lengths)
    looked_up = at_random(np.unique(owner), np.clip(2 * 10**7 // curve.size, 1, MOST_RUNS))
    runs = np.array([_at(times, trained[owner == r], known[owner == r], curve) for r in looked_up])
    codes, own_codes = (
        np.repeat(model.framing.codes(part.conditions, len(part)), part.lengths, axis=0)
        for part in (train, test)
    )
    codes = codes[np.unique(owner, return_index=True)[1][looked_up]]

    found: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for row in starts:
        past = np.arange(row - min(windows.position[row], MEMORY), row + 1)
        span = moment[past[0] : row + 1 + min(horizon, windows.remaining[row])]
        unlike = np.abs(codes - own_codes[row]).sum(axis=1).round(9)
        guesses = _guesses(values[past], curve[span], runs, span, unlike)
        for method, recipe, guess in guesses:
            found[method, recipe].append(guess[len(past) :])
    settings: dict[str, dict[str, Array]] = defaultdict(dict)
    for (method, recipe), parts in found.items():
        settings[method][recipe] = np.concatenate(parts) * channels.scale + channels.mean
    return settings


def _guesses(
    past: Array, curve: Array, runs: Array, span: Array, unlike: Array
) -> Iterator[tuple[str, str, Array]]:
    """Standardised curves over the ``span`` of one run, which know only its ``past`` readings.

    Each comes with its baseline's name, and a recipe for making it by hand.
    """

    def shifted(guess: Array, latest: float) -> Array:
        misses = (past - guess[: len(past)])[::-1]
        used = ~np.isnan(misses) & (np.cumsum(~np.isnan(misses), axis=0) <= latest)
        return guess + np.sum(misses, axis=0, where=used) / np.maximum(used.sum(axis=0), 1)

    average = "average the recorded curves at each time"
    yield MEAN, "average all the recorded readings", 0 * curve
    yield HOLD, "repeat its last reading", shifted(0 * curve, 1)
    yield OWN, "average its readings so far", shifted(0 * curve, np.inf)
    yield CURVE, average, curve
    if len(runs) < 2:
        return
    yield from ((SHIFTED, average + _shift(n), shifted(curve, n)) for n in (1, 4, 16, np.inf))
    recent = slice(max(len(past) - COMPARED, 0), len(past))
    distance = np.nansum((runs[:, span[recent]] - past[recent]) ** 2, axis=(1, 2))
    orders = {
        "readings so far": np.argsort(distance),
        "conditions (and then readings)": np.lexsort([distance, unlike]),
    }
    for likeness, order in orders.items():
        for count, take in (1, "copy the recorded curve"), (4, "average the 4 recorded curves"):
            recipe = f"{take} whose {likeness} are most like its own"
            near = runs[order[:count, None], span].mean(axis=0)
            yield from ((NEAREST, recipe + _shift(n), shifted(near, n)) for n in (0, 1, 8))


def _shift(latest: float) -> str:
    words = {1: "its last reading", np.inf: "its readings so far, on average"}
    target = words.get(latest, f"its last {latest} readings, on average")
    return f", and move the result up or down to match {target}" if latest else ""


def _at(times: Array, known: Array, values: Array, otherwise: Array) -> Array:
    """Each column's readings, joined by straight lines, and ``otherwise`` outside their span."""
    found = np.full((len(times), values.shape[1]), np.nan)
    for j, read in enumerate(~np.isnan(values.T)):
        if read.any():
            found[:, j] = np.interp(times, known[read], values[read, j], np.nan, np.nan)
    return np.where(np.isnan(found), otherwise, found)


def clock(train: Trajectories, test: Trajectories) -> list[Array]:
    """For the samples of both, the steps since their run began."""
    origins: dict[str, float] = {}
    for data in (train, test):
        for name, start in zip(data.run_names, data.start_times, strict=True):
            origins[name] = min(start, origins.get(name, start))
    # Runs recorded side by side share a clock. Runs recorded in turn each count from their start.
    if np.ptp(list(origins.values())) < train.dt * max(train.lengths) / 2:
        origins = dict.fromkeys(origins, float(np.median(list(origins.values()))))
    since = (
        np.concatenate([data.time(run) - origins[name] for run, name in enumerate(data.run_names)])
        for data in (train, test)
    )
    return [np.floor(times / train.dt + 0.5).astype(int) for times in since]
