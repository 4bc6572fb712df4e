"""Each row of "My fit is poor": a system with its symptom, and the errors before and after."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import ocbook as oc

LINEAR, CUBIC = oc.Polynomial(1), oc.Polynomial(3)
PAGE = Path(__file__).parents[1] / "book/reference/poor-fit.md"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def runs(x, y=None, **more):
    return oc.Trajectories(np.atleast_3d(x), None if y is None else np.atleast_3d(y), **more)


def left(data, score="n_step", dictionary=LINEAR, **options):
    """The share of the variance that a fit to half of the runs leaves in the others."""
    train, test = data.split((1, 1))
    return 1 - getattr(oc.score(oc.fit_direct(train, dictionary, **options), test), score)


def waves(random, step, decay=1.0):
    start = random.normal(size=(40, 2)) @ [1, 1j]
    return np.real(start[:, None] * (decay * np.exp(1j * step)) ** np.arange(60))


def something_missing(random):
    u = random.normal(size=(20, 30, 1))
    x, fast = lfilter([0, 1], [1, -0.3], u, axis=1), runs(waves(random, 1.5))
    yield left(fast, "one_step"), left(fast, "one_step", delays="auto")
    yield left(runs(x), "one_step"), left(runs(x, inputs=u), "one_step")


def hidden_state(random):
    data = runs(waves(random, 0.15)).with_noise(0.001)
    assert left(data, "one_step") < 0.05
    assert left(data, dictionary=oc.Compressed(20)) > 0.5, "More observables are no cure"
    yield left(data), left(data, delays="auto")


def observables_do_not_close(random):
    data = oc.systems.Mems().simulate(200, seed=random.integers(99))
    yield left(data), left(data, dictionary=oc.Compressed(20))


def sensor_is_not_expressed(random):
    x = random.normal(size=(40, 1)) * 0.9 ** np.arange(20)
    yield left(runs(x, x**2), "output"), left(runs(x, x**2), "output", CUBIC)
    x = waves(random, 1)
    lagging = runs(x[:, 1:], x[:, :-1])
    yield left(lagging, "output"), left(lagging, "output", delays=2)


def output_does_not_close(random):
    x = waves(random, 0.5, 0.97)
    x = np.dstack([x[:, 3:], x[:, :-3]])
    data, only = runs(x, x[..., 0] * x[..., 1]), oc.Custom([lambda x: x[..., 0] * x[..., 1]])
    assert left(data, "output", only) < 1e-6
    yield left(data, "n_step_output", only), left(data, "n_step_output", oc.Polynomial(2))


def too_few_runs(random):
    starts = random.normal(size=(160, 1, 2))
    data = runs(starts * np.array([0.9, 0.8]) ** np.arange(12)[:, None]).with_noise(0.01)

    def error(count, dictionary):
        model = oc.fit_direct(data[:count], dictionary, automatic=False)
        return 1 - oc.score(model, data[120:]).n_step

    yield error(4, oc.Polynomial(5)), error(4, LINEAR)
    yield error(4, oc.Polynomial(5)), error(120, oc.Polynomial(5))


def starts_outside_training(random):
    def falls(reach):
        start = random.uniform(-reach, reach, (30, 1))
        return runs(start / np.sqrt(1 + 0.2 * start**2 * np.arange(15)))

    far = falls(3)
    truth = np.array(far.states)
    forecasts = (oc.fit_direct(falls(reach), CUBIC).predict_from(far) for reach in (0.5, 3))
    yield [np.mean((forecast.states - truth) ** 2) for forecast in forecasts]


def sampled_too_slowly(random):
    x = lfilter([1], [1, -0.95], random.normal(size=(20, 2000)))
    yield left(runs(x[:, ::100]), "one_step"), left(runs(x[:, 100:120]), "one_step")


def outputs_ignored(random):
    x = waves(random, 1)
    assert np.isnan(oc.score(oc.fit_dynamics(runs(x, 2 * x)), runs(x, 2 * x)).output)
    yield 1, left(runs(x, 2 * x), "output")


def oscillation_dies(random):
    phase = random.uniform(0, 2 * np.pi, (30, 1)) + 0.3 * np.arange(120)
    data = runs(np.exp(2 * np.dstack([np.sin(phase), np.cos(phase)]))).with_noise(0.02)
    yield left(data, automatic=False), left(data, automatic=False, delays=10, stride=10)


def growing(random):
    return runs(random.uniform(1, 2, (20, 1)) * 1.05 ** np.arange(20)).with_noise(0.001)


def explodes(random):
    models = (oc.fit_direct(growing(random), LINEAR, stable=each) for each in (None, True))
    yield [np.abs(model.predict([1], 300).states).max() for model in models]


def levels_off(random):
    data = growing(random)
    yield left(data, stable=True), left(data, stable=False)


def spans_decades(random):
    x = np.exp(random.uniform(-1, 1, (20, 1)) * 6 * 0.9 ** np.arange(20))
    forecasts = (
        oc.fit_direct(runs(x), LINEAR, log=log).predict_from(runs(x)) for log in (False, True)
    )
    yield [np.mean(np.abs(forecast.states[..., 0] / x - 1)) for forecast in forecasts]


def setting_differs(random):
    dose = random.uniform(1, 2, 30)
    x = np.outer(dose, 1 - 0.8 ** np.arange(20))
    yield left(runs(x)), left(runs(x, conditions={"dose": dose}))
    yield left(runs(x)), left(runs(x), delays=2)


def lag_phase(random):
    x = random.normal(size=(30, 1)) * 0.8 ** np.maximum(np.arange(30) - 15, 0)
    forecasts = (oc.fit_direct(runs(x), LINEAR, start=k).predict_from(runs(x), 15) for k in (0, 15))
    yield [np.mean((forecast.states[..., 0] - x[:, 15:]) ** 2) for forecast in forecasts]


def input_never_varied(random):
    def driven(u):
        return runs(lfilter([0, 1], [1, -0.7], u @ [1, -1.5]), inputs=u)

    apart, new = (driven(random.normal(size=(10, 30, 2))) for _ in range(2))
    together = driven(random.normal(size=(10, 30, 1)) * [1, 1])
    yield [1 - oc.score(oc.fit_direct(each, LINEAR), new).n_step for each in (together, apart)]


def large_inputs(random):
    u, x = np.repeat(random.uniform(-2, 2, 100), 4), [0.0]
    for push in u[:-1]:
        x.append(0.9 * x[-1] - 0.2 * x[-1] ** 3 + 0.3 * push)
    train, test = oc.Trajectories(np.array(x), inputs=u).split((2, 1))
    models = oc.fit_direct(train, LINEAR), oc.fit_state_space(train, CUBIC, progress=False)
    yield [1 - oc.score(model, test).n_step for model in models]


def still_falling(random):
    data = oc.systems.Mems().simulate(100, steps=10, seed=random.integers(99))
    networks = (oc.Neural(6, layers=1, width=12, steps=steps) for steps in (3, 100))
    yield [left(data, dictionary=network, progress=False) for network in networks]


CURES = {
    '"Next state" is poor': something_missing,
    '"Next state" is good': hidden_state,
    "The same, though": observables_do_not_close,
    '"Present output" is poor': sensor_is_not_expressed,
    '"Present output" is good': output_does_not_close,
    "Training scores": too_few_runs,
    "Most runs": starts_outside_training,
    "Every score": sampled_too_slowly,
    "There are no output": outputs_ignored,
    "An oscillation": oscillation_dies,
    "It explodes": explodes,
    "It levels off": levels_off,
    "Large values": spans_decades,
    "Runs that start alike": setting_differs,
    "It is poor from": lag_phase,
    "It ignores": input_never_varied,
    "It follows small": large_inputs,
    "The loss": still_falling,
}
# What the fit does about its warnings is tested with the screening of readings.
TEXT = re.sub(r"(?s)## Read the warnings.*?\n## ", "", PAGE.read_text(encoding="utf-8"))
ROWS = re.findall(r"^\| (?!What)(.+?) \|", TEXT, re.MULTILINE)


@pytest.mark.parametrize("row", ROWS)
def test_the_cure_at_least_halves_the_error(row):
    [cure] = (cure for start, cure in CURES.items() if row.startswith(start))
    for before, after in cure(np.random.default_rng(0)):
        assert before > 0.01 and after < before / 2
