"""State estimates, coverage, inputs, residuals and sensor fusion, over five seeds."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import ocbook as oc
from benchmarks.record import Row, record
from ocbook.core.dictionaries import Dictionary
from ocbook.systems import EXAMPLES, System

SENSOR_NOISE = 0.05
SETTLING = 5  # samples before the estimate is scored
LATER = 10  # the sample at which a later forecast starts
PLATE_DELAYS, PLATE_READ = 11, 30
OBSERVABLES = {
    "finite closure": 3,
    "MEMS, printed": 6,
    "MEMS, light damping": 6,
    "clock, oscillating": 9,
}
METHOD = (
    "Test runs of simulate(300, seed=s).split(seed=s) for s = 0 to 4. Estimates use the default "
    "fit, outputs with 5 % noise and no state; r² starts at the sixth sample. Bands are "
    "calibrated on the validation runs. Fresh runs are 1,000 more, and a later start or an "
    "estimate is at the eleventh sample of a run. A false alarm is any warning from a "
    "run's estimate or forecast. Forces are uniform "
    "and held for 1 s. Fusion compares fit_direct with outputs regressed on a dictionary of the "
    "same size fitted to states alone, as 1 − r². Plates are fitted on 140916 with 11 delays and "
    "tested on 140930, forecasting from read 30."
)

Figures = dict[str, float]


def main(short: bool) -> None:
    """Measure everything, or a small sample of it."""
    rows: list[Row] = []
    for labels, trial in trials(short):
        results = [trial(seed) for seed in range(1 if short else 5)]
        for measure in results[0]:
            values = np.array([result[measure] for result in results])
            spread = {"median": np.median(values), "worst": worst(measure, values)}
            rows.append({**labels, "measure": measure, **spread})
    record("estimation", rows, short=short, method=METHOD)


def worst(measure: str, values: np.ndarray) -> float:
    """The value farthest from what the measure should be."""
    ideals = {"state r²": 1, "95 % intervals": 0.95, "90 % bands": 0.9, "least spurious": 1e9}
    return values[np.abs(values - ideals.get(measure.partition(",")[0], 0)).argmax()]


def trials(short: bool) -> Iterator[tuple[Row, Callable[[int], Figures]]]:
    """Each experiment's labels, and the function of the seed that runs it."""

    def labels(task: str, system: str, setting: str) -> Row:
        return {"task": task, "system": system, "setting": setting}

    names = ["MEMS, printed"] if short else list(OBSERVABLES)
    for name in names if short else EXAMPLES:
        yield labels("estimate", name, "default"), partial(estimation, EXAMPLES[name])
    yield labels("residuals", "finite closure", "Polynomial(3)"), residuals
    yield labels("inputs", "linear", "Polynomial(1)"), linear_recovery
    for name in (name for name in names if "MEMS" in name):
        for force in (0.5, 1, 2):
            yield labels("inputs", name, f"±{force}"), partial(driven, EXAMPLES[name], force)
    for name in names if short else [*names, "plates"]:
        count = OBSERVABLES.get(name, 6)
        dictionaries: dict[str, Dictionary] = {f"Compressed({count})": oc.Compressed(count)}
        if not short:
            dictionaries[f"Neural({count}, steps=300)"] = oc.Neural(count, steps=300)
            dictionaries["Compressed(29)"] = oc.Compressed(29)
        for setting, dictionary in dictionaries.items():
            yield labels("fusion", name, setting), partial(fusion, name, dictionary)


def estimate(
    model: oc.Model, test: oc.Trajectories, level: float, seed: int
) -> tuple[float, float]:
    """The r² of the states estimated from the output, and the coverage of the 95 % intervals."""
    noise = level * np.std(test.outputs) if level else None
    with warnings.catch_warnings(action="ignore", category=oc.SensorWarning):
        found = oc.estimate_state(model, test.with_noise(level, seed=seed), noise=noise)
    errors, channels = found.states - test.states, model.state_channels
    spread = np.sum(channels.standardise(np.array(test.states))[:, SETTLING:] ** 2)
    r2 = 1 - np.sum((errors / channels.scale)[:, SETTLING:] ** 2) / spread
    return r2, np.mean(np.abs(errors) <= 1.96 * found.std)


def false_alarms(model: oc.Model, runs: oc.Trajectories, seed: int) -> float:
    """The share of these runs that raise an alarm, in their estimate or their forecast."""
    noisy, noise = runs.with_noise(SENSOR_NOISE, seed=seed), SENSOR_NOISE * np.std(runs.outputs)
    with warnings.catch_warnings(action="ignore", category=oc.SensorWarning):
        found = oc.estimate_state(model, noisy, noise=noise)
    alarmed = (found.set_aside | found.faulty).any(axis=(1, 2))
    for run, x in enumerate(runs.states):
        with warnings.catch_warnings(record=True, action="always") as told:
            model.predict(x[0], steps=0)
        alarmed[run] |= bool(told)
    return alarmed.mean()


def from_an_estimate(model: oc.Model, bands: oc.Bands, runs: oc.Trajectories, seed: int) -> float:
    """The share of the states inside the bands, forecasting from the noisy outputs so far."""
    noisy, noise = runs.with_noise(SENSOR_NOISE, seed=seed), SENSOR_NOISE * np.std(runs.outputs)
    with warnings.catch_warnings(action="ignore", category=oc.SensorWarning):
        so_far = oc.estimate_state(model, noisy.between(0, LATER + 1), noise=noise)
    x = np.array(runs.states)[:, LATER:]
    lower, upper = bands.around(so_far.predict(x.shape[1] - 1))
    return np.mean((lower.states <= x) & (x <= upper.states))


def estimation(system: System, seed: int) -> Figures:
    """The default model's state estimates and forecast bands."""
    train, validation, test = system.simulate(300, seed=seed).split(seed=seed)
    model = oc.fit_direct(train, validation=validation, seed=seed, progress=False)
    r2, coverage = estimate(model, test, SENSOR_NOISE, seed)
    bands, fresh = oc.forecast_bands(model, validation), system.simulate(1000, seed=100 + seed)
    return {
        "state r²": r2,
        "95 % intervals": coverage,
        "95 % intervals, fresh runs": estimate(model, fresh, SENSOR_NOISE, seed)[1],
        "90 % bands": bands.coverage(test),
        "90 % bands, fresh runs": bands.coverage(fresh),
        "90 % bands, later start": bands.coverage(test.between(LATER)),
        "90 % bands, later start, fresh runs": bands.coverage(fresh.between(LATER)),
        "90 % bands, from an estimate": from_an_estimate(model, bands, test, seed),
        "90 % bands, from an estimate, fresh runs": from_an_estimate(model, bands, fresh, seed),
        "false alarms": false_alarms(model, test, seed),
        "false alarms, fresh runs": false_alarms(model, fresh, seed),
    }


def residuals(seed: int) -> Figures:
    """The gap between the residuals of Example 15's true and spurious eigenvalues."""
    system = oc.systems.FiniteClosure()
    train, _, test = system.simulate(300, seed=seed).split(seed=seed)
    found = oc.spectrum(oc.fit_direct(train, oc.Polynomial(3)), test)
    true = np.abs(found.eigenvalues[:, None] - [1, *system.eigenvalues]).min(axis=1) < 1e-8
    return {
        "largest true": found.residuals[true].max(),
        "least spurious": found.residuals[~true].min(),
    }


def linear_recovery(seed: int) -> Figures:
    """The largest error in the matrices of a random stable system with inputs."""
    generator = np.random.default_rng(seed)
    A, B, C = (generator.normal(size=shape) for shape in ((4, 4), (4, 2), (1, 4)))
    A *= 0.9 / np.abs(np.linalg.eigvals(A)).max()
    u, states = generator.normal(size=(10, 30, 2)), [generator.normal(size=(10, 4))]
    for k in range(29):
        states.append(states[-1] @ A.T + u[:, k] @ B.T)
    x = np.stack(states, axis=1)
    model = oc.fit_direct(oc.Trajectories(x, x @ C.T, inputs=u), oc.Polynomial(1))
    errors = model.K[:4, :4] - A, model.B[:4] - B, model.W_h[:, :4] - C
    return {"largest error": max(np.abs(error).max() for error in errors)}


def driven(system: System, force: float, seed: int) -> Figures:
    """The root-mean-square error of Compressed(29) as a share of linear DMD with control's."""
    levels = np.random.default_rng([seed, 1]).uniform(-force, force, (300, 16, 1))
    data = system.simulate(300, seed=seed, inputs=np.repeat(levels, 2, axis=1)[:, :31])
    train, validation, test = data.split(seed=seed)
    linear, lifted = (
        1 - oc.score(oc.fit_direct(train, each, validation=validation, seed=seed), test).n_step
        for each in (oc.Polynomial(1), oc.Compressed(29))
    )
    return {"error ratio": np.sqrt(lifted / linear)}


def fusion(name: str, dictionary: Dictionary, seed: int) -> Figures:
    """The errors, as 1 − r², with the output shaping the dictionary and regressed on it after."""
    if name == "plates":
        train, validation = oc.load_plate("140916").split((2, 1), seed=seed)
        test, delays, level = oc.load_plate("140930"), PLATE_DELAYS, 0.0
        forecast = test.between(PLATE_READ + 1 - delays)
    else:
        train, validation, test = EXAMPLES[name].simulate(300, seed=seed).split(seed=seed)
        forecast, delays, level = test, 1, SENSOR_NOISE
    options = {"validation": validation, "delays": delays, "seed": seed, "progress": False}
    nothing = oc.Polynomial(1)
    models = {
        "afterwards": oc.fit_sequential(
            train, state=dictionary, output=nothing, closure=nothing, **options
        ),
        "fused": oc.fit_direct(train, dictionary, **options),
    }
    figures = {}
    for way, model in models.items():
        scores = oc.score(model, forecast)
        figures[f"state forecast, {way}"] = 1 - scores.n_step
        figures[f"output forecast, {way}"] = 1 - scores.n_step_output
        figures[f"state estimate, {way}"] = 1 - estimate(model, test, level, seed)[0]
    return figures
