"""The default fit on states that are sparse, noisy or both."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

import ocbook as oc
from benchmarks.environments import call
from benchmarks.other_systems import OTHERS
from benchmarks.record import Row, record
from benchmarks.trial import timed

EXAMPLES = ("MEMS, light damping", "clock, oscillating")
CASES = ((10, 0.0), (10, 0.05), (1, 0.05))  # samples from one state to the next, and the noise
SPACINGS = (1, 3, 10, 30)  # of the states: clean and noisy with the sensor, and clean without
PLATE_SPACINGS = (10, 15, 30, 45)
METHOD = (
    "fit_direct(train) with no options, scored on 100 other runs, clean and complete. States are "
    "kept at samples 0, every, 2·every, …, and the noise is a share of each channel's deviation. "
    "The other systems have the accuracy benchmark's numbers of runs. On the plates, the error is "
    "the root mean square of fill_states on the hidden log readings before read 90. Times are CPU "
    "seconds on one thread, and the peak memory is that of the process, over all its fits so far."
)


def thinned(runs: oc.Trajectories, every: int, sensor: bool = True) -> oc.Trajectories:
    """The runs with their states kept at samples 0, every, 2·every, …"""
    states = [np.where(np.arange(len(x))[:, None] % every, np.nan, x) for x in runs.states]
    return replace(runs if sensor else runs.without_outputs(), states=tuple(states))


def trial(system: str, runs: int, every: int, noise: float, sensor: bool, seed: int) -> Row:
    """One fit, its score, and whether it warned of its guesses."""
    equations = OTHERS[system][0] if system in OTHERS else oc.systems.EXAMPLES[system]
    train = thinned(equations.simulate(runs, seed=seed).with_noise(noise, seed=seed), every, sensor)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The (other )?readings|Forecasts miss")
        model, seconds = timed(lambda: oc.fit_direct(train, progress=False))
    outcomes = {choice.decision: choice.outcome for choice in model.choices}
    return {
        "measurements": int(np.sum(~np.isnan(train.states)[..., 0])),
        "n_step": round(oc.score(model, equations.simulate(100, seed=1000 + seed)).n_step, 10),
        "shot": outcomes.get("states") == "paths of a fitted flow",
        "warned": bool({"not bridged", "not confirmed"} & set(outcomes.values())),
        "seconds": seconds,
    }


def jobs() -> Iterator[Row]:
    """The examples over five seeds, then the accuracy page's other systems."""
    clean = [(every, 0.0) for every in SPACINGS]
    noisy = [(every, 0.05) for every in SPACINGS]
    settings = [
        *product(EXAMPLES, dict.fromkeys([*CASES, *clean, *noisy]), [True], range(5)),
        *product(EXAMPLES, clean, [False], [0]),
        *product(OTHERS, CASES, [True], [0]),
    ]
    for name, (every, noise), sensor, seed in settings:
        row = {"system": name, "runs": OTHERS[name][1] if name in OTHERS else 100}
        yield row | {"every": every, "noise": noise, "sensor": sensor, "seed": seed}


def guessed(runs: oc.Trajectories, every: int, sensor: bool) -> oc.Trajectories:
    """The runs with their states thinned and then guessed, however poorly."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The other readings say too little")
        return oc.fill_states(thinned(runs, every, sensor))


def plates(spacings: tuple[int, ...]) -> Iterator[Row]:
    """Recover the hidden reads of each plate from its own remaining ones."""
    for name in ("140916", "140930"):
        plate = oc.load_plate(name).between(0, 91)
        for every in spacings:
            for sensor in (True, False):
                filled = guessed(plate, every, sensor)
                misses = np.subtract(filled.states, plate.states)[:, np.arange(91) % every > 0]
                row = {"system": f"plate {name}", "every": every, "sensor": sensor}
                error = round(np.sqrt(np.mean(misses**2)), 5)
                yield row | {"measurements": len(plate) * (90 // every + 1), "error": error}


def main(short: bool) -> None:
    """Record one row per fit."""
    asked = (
        [next(jobs()) | {"system": "logistic growth", "runs": 8, "noise": 0.05}]
        if short
        else list(jobs())
    )
    rows = call("ocbook", "sparse:trial", asked)
    rows += plates((30,) if short else PLATE_SPACINGS)
    record("sparse", rows, short=short, method=METHOD)
