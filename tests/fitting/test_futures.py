"""Sums of modes, and the observables that they make of a simulator's futures."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ocbook as oc
from benchmarks.other_systems import Equations
from ocbook.applied.autofit.setup import Setup
from ocbook.applied.autofit.simulation import sums_over_futures, with_simulator
from ocbook.applied.autofit.window import windowed
from ocbook.applied.learned.exponentials import Exponentials, fit_exponentials
from ocbook.applied.learned.future_sums import Futures
from ocbook.core.fitting.estimators import regressed

MEMS = oc.systems.Mems()
RUNS, TEST = MEMS.simulate(60, seed=21), MEMS.simulate(40, seed=22)
STEPS = np.arange(40)[:, None]


def signals(values, count=60):
    """A level of (3, −1) and these modes, in two channels."""
    real, imaginary = np.random.default_rng(0).normal(size=(2, count + 2, len(values)))
    shapes, amounts = np.split(real + 1j * imaginary * np.iscomplex(values), [2])
    return np.einsum("kj,cj,sj->skc", np.power(values, STEPS), shapes, amounts).real + [3, -1]


def eigenvalues(modes):
    return np.sort_complex(np.linalg.eigvals(modes.over(1)))


def has_futures(runs):
    setup = Setup.of(runs, None).holding_out()
    setup, _ = with_simulator(setup, setup.scorer, setup.everything.model(regressed(setup.samples)))
    assert setup.simulator is not None
    return not isinstance(sums_over_futures(setup, 12), str)


@pytest.fixture(scope="module")
def model():
    return oc.fit_direct(RUNS, progress=False)


def test_the_modes_and_level_of_exact_signals_are_found_with_none_to_spare():
    modes = fit_exponentials(signals([0.7, 0.6 + 0.7j]), np.ones((40, 2)), 10, bounded=True)
    assert_allclose(eigenvalues(modes), [0.6 - 0.7j, 0.6 + 0.7j, 0.7], atol=1e-8)
    assert_allclose(modes.fitted[0], [3, -1], atol=1e-8)
    assert_allclose(np.linalg.matrix_power(modes.over(1 / 4), 4), modes.over(1), atol=1e-12)


@pytest.mark.parametrize("bounded", [False, True])
def test_a_mode_grows_only_where_it_may(bounded):
    modes = fit_exponentials(signals([0.5, 1.02 * np.exp(0.5j)]), np.ones((40, 2)), 3, bounded)
    assert np.abs(eigenvalues(modes)).max() == pytest.approx(1 if bounded else 1.02)


@pytest.mark.parametrize("exact", [False, True])
def test_the_normal_equations_match_finite_differences(exact):
    generator = np.random.default_rng(0)
    paired, weight = np.array([False, True]), generator.uniform(1, 2, (40, 2))
    start, nudge = generator.normal(size=(2, 3, 2, 2)) @ [1, 1j]
    start, nudge = (np.where(paired, each, each.real) for each in (start, 1e-7 * nudge))
    start[0] = -0.3, -0.1 + 0.8j
    data = np.moveaxis(signals([0.7, 0.6 + 0.7j], 5), 0, -1)
    if exact:
        amounts = generator.normal(size=(2, 5, 2)) @ [1, 1j]
        data = (np.exp(STEPS[..., None] * start[0]) * start[1:] @ amounts).real
        data[..., 0], nudge = 0, 1e4 * nudge
    here, there = (Exponentials(data, weight, p[0], p[1:], paired) for p in (start, start + nudge))
    curvature, pull = here.normal()
    change = np.append(nudge.real, nudge.imag)
    predicted = change @ curvature @ change - 2 * pull(here.fitted[2]) @ change
    assert there.error - here.error == pytest.approx(predicted, rel=0.02)


def test_the_default_fit_is_linear_and_nearly_exact_far_beyond_the_runs(model):
    assert isinstance(model.features[0], Futures) and model.size == 32
    long = replace(MEMS, steps=150).simulate(20, seed=23)
    assert min(vars(oc.score(model, long)).values()) > 0.999
    assert oc.score(model, TEST).n_step > 0.9999
    x = TEST.states[0]
    assert_allclose((np.linalg.matrix_power(model.K, 9) @ model.lift(x[0]))[:2], x[9], atol=0.01)


def test_its_slowest_mode_is_that_of_the_linearised_resonator(model):
    true = np.exp(MEMS.dt * np.roots([1, 0.4, 1])[0])
    found = oc.spectrum(model, TEST)
    nearest = np.abs(found.eigenvalues - true).argmin()
    assert abs(found.eigenvalues[nearest] - true) < 0.02 and found.residuals[nearest] < 0.02


def test_a_lift_stays_finite_and_does_not_depend_on_its_batch(model):
    x = np.vstack([*TEST.states, [1e300, -1e300]])
    psi = model.lift(x)
    assert np.isfinite(psi).all()
    assert_allclose(model.lift(x[1100]), psi[1100], atol=1e-8)


def test_units_a_constant_state_and_no_outputs_do_no_harm(tmp_path):
    def awkward(runs):
        states = [np.c_[x * [1e-9, 1e6] + [0, 1e7], np.full(len(x), 3)] for x in runs.states]
        return oc.Trajectories(states, dt=runs.dt)

    oc.save(oc.fit_direct(awkward(RUNS), progress=False), tmp_path / "model")
    assert oc.score(oc.load(tmp_path / "model"), awkward(TEST)).n_step > 0.9999


@pytest.mark.parametrize("options", [{"start": 2}, {"delays": 3}, {"log": ["size"]}])
def test_futures_serve_under_a_start_a_window_a_logarithm_and_a_condition(options, tmp_path):
    def runs(seed):
        generator = np.random.default_rng(seed)
        rate, size = generator.uniform([0.2, 0.05], [0.5, 2], (24, 2)).T[..., None]
        x = 1 / (1 + (1 / size - 1) * np.exp(-rate * np.arange(16)))
        return oc.Trajectories(x[..., None], state_names=["size"], conditions={"r": rate[:, 0]})

    setup = windowed(runs(0), None, **({"delays": 1, "stride": 1} | options)).holding_out()
    setup, _ = with_simulator(setup, setup.scorer, setup.everything.model(regressed(setup.samples)))
    oc.save(setup.everything.model(sums_over_futures(setup, 12).matrices), tmp_path / "model")
    assert oc.score(oc.load(tmp_path / "model"), setup.validation).n_step > 0.9995


def test_bands_hold_their_level(model):
    bands = oc.forecast_bands(model, MEMS.simulate(100, seed=24))
    assert bands.coverage(MEMS.simulate(300, seed=25)) == pytest.approx(0.9, abs=0.05)


def test_short_runs_of_an_oscillator_forecast_its_cycle():
    def rates(x, v):
        return [v, (1 - x**2) * v - x]

    system = Equations(
        rates=rates, sensor=np.multiply, low=(-3, -3), high=(3, 3), steps=12, dt=0.25
    )
    model = oc.fit_direct(system.simulate(100, seed=21), progress=False)
    assert oc.score(model, replace(system, steps=100).simulate(20, seed=22)).n_step > 0.99


def test_a_few_lucky_validation_runs_do_not_end_the_search():
    def rates(a, w):
        return [w, -np.sin(a) - 0.2 * w]

    box = {"low": (-2, -1), "high": (2, 1), "steps": 50, "dt": 0.4}
    pendulum = Equations(rates=rates, sensor=lambda a, w: np.cos(a), **box)
    train, test = pendulum.simulate(30, seed=11), pendulum.simulate(100, seed=12)
    near_rest = pendulum.simulate(initial=np.array(test.states)[:8, 0] / 2)
    lucky = oc.fit_direct(train, oc.Compressed(29), validation=near_rest)
    assert oc.score(lucky, near_rest).n_step > 0.9999 > 0.9995 > oc.score(lucky, test).n_step
    model = oc.fit_direct(train, validation=near_rest, progress=False)
    assert oc.score(model, test).n_step > 0.9999


def test_futures_that_run_away_are_not_fitted_as_a_plateau():
    def rates(a, b):
        return [0.3 * a + np.sin(2 * b), np.tanh(2 * a) - b]

    system = Equations(rates=rates, sensor=np.add, low=(-2, -2), high=(2, 2), steps=20, dt=0.25)
    assert not has_futures(system.simulate(40, seed=21))


@pytest.mark.parametrize(("read", "offered"), [(np.s_[::5], True), (np.s_[-3:], False)])
def test_futures_need_a_sensor_that_was_read_wherever_the_states_go(read, offered):
    y = np.full(np.shape(RUNS.outputs), np.nan)
    y[:, read] = np.array(RUNS.outputs)[:, read]
    assert has_futures(replace(RUNS, outputs=y)) == offered
