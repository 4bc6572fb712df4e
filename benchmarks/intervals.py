"""How often 95 % intervals hold the truth, over repeated records, and what they cost."""

from __future__ import annotations

import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.signal import lfilter

import ocbook as oc
from benchmarks.estimation import SENSOR_NOISE, estimate
from benchmarks.record import Row, record
from ocbook.applied.control.frequency import frequency_response
from ocbook.applied.uncertainty.jackknife import with_weight_errors
from ocbook.core.base import Array

# Poles, gain and samples of dead time. The first pole is the slowest.
PLANTS = {
    "one lag": ([0.92], 0.5, 0),
    "two lags": ([0.94, 0.7], 3.0, 0),
    "dead time": ([0.85], -2.0, 2),
    "resonance": (0.9 * np.exp([0.35j, -0.35j]), 1.0, 0),
    "three lags": ([0.88, 0.6, 0.4], 10.0, 0),
}
RECORDS = {"white": (400, 0.0), "correlated": (400, 0.8), "short": (120, 0.0)}
KINDS = {
    "Koopman": partial(oc.fit_direct, dictionary=oc.Polynomial(1)),
    "state space": partial(oc.fit_state_space, progress=False),
}
REPEATS = {"Koopman": 40, "state space": 10}
# The eigenvalue, runs, samples, and the deviation of the disturbance.
ROTATIONS = {
    "ringing down": (0.96 * np.exp(0.25j), 8, 60, 0.0),
    "disturbed": (0.96 * np.exp(0.5j), 1, 500, 1.0),
}
CORRELATIONS = (0.0, 0.5, 0.8)
ROTATION_NOISE = 0.15
ROTATION_REPEATS = 200
HELD = 8  # samples for which an input keeps its level
METHOD = (
    "Five linear plants, driven by uniform levels that are held for 8 samples. The sensor's noise "
    "is 5 % of the output's deviation: white on 400 samples, with a correlation of 0.8 between "
    "successive samples on 400, or white on 120. Each record has its own inputs and noise, and "
    "gets the default fit: fit_direct with Polynomial(1), or fit_state_space. Coverage is the "
    "share of intervals of ± 1.96 standard errors that hold the truth. The Bode plot's counts gain "
    "and phase from 0.01 to 0.5 rad per sample, and the rate is the slowest pole's. The filter's "
    "is for 300 fresh runs of the printed MEMS with Neural(6). Times are the best of three. "
    "The rotations have both states measured, with 15 % noise, and get fit_dynamics with no "
    "window. One rings down in 8 runs of 60 samples, and one is disturbed for 500 samples."
)


def main(short: bool) -> None:
    """Measure everything, or a small sample of it."""
    rows: list[Row] = []
    with warnings.catch_warnings(action="ignore"):
        cases = list(product(KINDS, PLANTS, RECORDS))
        for kind, plant, noise in cases[:1] if short else cases:
            repeats = 2 if short else REPEATS[kind]
            trials = [held(kind, plant, noise, seed) for seed in range(repeats)]
            shares = {key: np.mean([each[key] for each in trials]) for key in trials[0]}
            labels = {"model": kind, "plant": plant, "record": noise, "repeats": repeats}
            rows.append({"task": "coverage", **labels, **shares})
        for plant, correlation in product(ROTATIONS, CORRELATIONS):
            repeats = 2 if short else ROTATION_REPEATS
            misses = [rotation_misses(plant, correlation, seed) for seed in range(repeats)]
            rate, period = np.mean(np.abs(misses) <= 1.96, axis=0)
            labels = {"plant": plant, "correlation": correlation, "repeats": repeats}
            rows.append({"task": "rotation", **labels, "rate": rate, "period": period})
        if not short:
            rows += [{"task": "filter", "seed": s, "coverage": filtered(s)} for s in range(5)]
        rows += timings((400,) if short else (1000, 10_000))
    record("intervals", rows, short=short, method=METHOD)


def transfer_function(plant: str) -> tuple[Array, Array]:
    """The numerator and the denominator, in powers of the delay."""
    poles, gain, dead = PLANTS[plant]
    denominator = np.poly(poles).real
    return np.append(np.zeros(1 + dead), gain * denominator.sum()), denominator


def simulated(plant: str, samples: int, correlation: float, seed: int) -> oc.Trajectories:
    """One record of the plant's input and its noisy output."""
    generator = np.random.default_rng([seed, list(PLANTS).index(plant), samples])
    u = np.repeat(generator.uniform(-1, 1, samples // HELD), HELD)
    y = lfilter(*transfer_function(plant), u)
    white = generator.normal(size=2 * samples)
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white)[samples:]
    return oc.Trajectories(None, y + SENSOR_NOISE * y.std() * noise, inputs=u)


def held(kind: str, plant: str, noise: str, seed: int) -> dict[str, float]:
    """Whether each interval of one fit holds the truth. A missing interval does not."""
    model = KINDS[kind](simulated(plant, *RECORDS[noise], seed))
    poles, gain, dead = PLANTS[plant]
    numerator, denominator = transfer_function(plant)
    rise = lfilter(numerator, denominator, np.ones(100)) / gain
    rise = rise[: np.argmax(rise > 0.7) + 1]
    constant = np.interp(1 - 1 / np.e, rise, np.arange(len(rise))) - dead
    row = oc.process_summary(model, steps=4000).table.iloc[0]
    response = frequency_response(model)
    band = (response.frequencies > 0.01) & (response.frequencies < 0.5)
    delay = np.exp(-1j * response.frequencies[band])
    true = np.polyval(numerator[::-1], delay) / np.polyval(denominator[::-1], delay)
    miss = np.log(response.values[band, 0, 0] / true)
    errors = {
        "gain": (row["gain"] - gain, row["gain std"]),
        "time constant": (row["time constant"] - constant, row["time constant std"]),
        "Bode plot": (
            np.stack([miss.real, miss.imag]),
            np.stack([response.gain_std[band, 0, 0], response.phase_std[band, 0, 0]]),
        ),
    }
    if isinstance(model, oc.Model):
        found = oc.spectrum(model)
        j = 1 + np.abs(found.eigenvalues[1:] - poles[0]).argmin()
        errors["rate"] = found.rates[j] - np.log(abs(poles[0])), found.rate_std[j]
    return {name: np.mean(np.abs(error) <= 1.96 * std) for name, (error, std) in errors.items()}


def rotation_misses(plant: str, correlation: float, seed: int) -> tuple[float, float]:
    """How many standard errors the rate and the period are out, on one noisy record."""
    pole, runs, samples, disturbance = ROTATIONS[plant]
    generator = np.random.default_rng([seed, runs, samples])
    kicks = generator.normal(size=(runs, samples, 2)) @ [1, 1j]
    kicks[:, 1:] *= disturbance
    turning = lfilter([1], [1, -pole], kicks)
    x = np.dstack([turning.real, turning.imag])
    white = generator.normal(size=(runs, 2 * samples, 2))
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], white, axis=1)[:, samples:]
    found = oc.spectrum(oc.fit_dynamics(oc.Trajectories(x + ROTATION_NOISE * x.std() * noise)))
    j = np.abs(found.eigenvalues - pole).argmin()
    rate = (found.rates[j] - np.log(abs(pole))) / found.rate_std[j]
    period = (found.periods[j] - 2 * np.pi / np.angle(pole)) / found.period_std[j]
    return rate, period


def filtered(seed: int) -> float:
    """The coverage of the filter's intervals, for a small dictionary with large errors."""
    system = oc.systems.EXAMPLES["MEMS, printed"]
    train, validation, _ = system.simulate(300, seed=seed).split(seed=seed)
    model = oc.fit_direct(train, oc.Neural(6), validation=validation, seed=seed, progress=False)
    return estimate(model, system.simulate(300, seed=100 + seed), SENSOR_NOISE, seed)[1]


def timings(lengths: tuple[int, ...]) -> Iterator[Row]:
    """The processor time of each call, for records of these lengths."""
    import matplotlib.pyplot as plt

    for samples in lengths:
        runs = simulated("two lags", samples, 0.0, 0)
        model = KINDS["Koopman"](runs)
        calls: dict[str, Callable[[], object]] = {
            "fit_direct": partial(KINDS["Koopman"], runs),
            "its standard errors": partial(with_weight_errors, model, model.windows(runs)),
            "process_summary": partial(oc.process_summary, model),
            "check_residuals": partial(oc.check_residuals, model, runs),
            "to_control": partial(oc.to_control, model, {"u1": 0}),
            "plots.bode": partial(oc.plots.bode, model),
        }
        for name, call in calls.items():
            seconds = min(timeit.repeat(call, timer=time.process_time, repeat=3, number=1))
            yield {"task": "time", "call": name, "samples": samples, "seconds": seconds}
        plt.close("all")
