"""Fits from states that are sparse or noisy, judged against the states that were hidden."""

import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy

import ocbook as oc
from benchmarks.other_systems import Equations
from ocbook.applied.autofit import simulator
from ocbook.applied.autofit.comparison import Errors
from ocbook.applied.autofit.gaps import report_few_readings
from ocbook.applied.autofit.setup import Setup
from ocbook.applied.autofit.simulation import with_simulator
from ocbook.applied.simulator.annealing import annealed
from ocbook.applied.simulator.flow import as_model, between_readings, flows
from ocbook.applied.simulator.paths import Paths
from ocbook.core.fitting.estimators import regressed
from ocbook.core.fitting.samples import Samples

MEMS = oc.systems.Mems(low=(-1, -1), high=(1, 1), steps=20)
RUNS, TEST = MEMS.simulate(30, seed=7), MEMS.simulate(40, seed=8)
TRUE = np.array(RUNS.states)
SAMPLE = np.arange(21)[:, None]


def keeping(runs, kept):
    return replace(runs, states=np.where(kept, runs.states, np.nan))


def outcomes(model):
    return {choice.decision: choice.outcome for choice in model.choices}


@pytest.mark.parametrize(
    "kept",
    [
        SAMPLE % 5 == 0,
        (SAMPLE + np.array([0, 2])) % 4 == 0,
        np.random.default_rng(0).random(TRUE.shape) < 0.3,
        (np.arange(30) < 8)[:, None, None],
    ],
    ids=["regular", "never together", "at random", "runs with the sensor alone"],
)
def test_the_sensor_fills_any_pattern_in_any_units(kept):
    sparse = keeping(RUNS, kept)
    filled = np.array(oc.fill_states(sparse).states)
    assert np.std(filled - TRUE) < 0.1 * TRUE.std()
    assert (filled == TRUE)[np.broadcast_to(kept, TRUE.shape)].all()
    other = replace(
        sparse, states=1e3 * np.array(sparse.states), outputs=np.array(RUNS.outputs) / 7
    )
    np.testing.assert_allclose(oc.fill_states(other).states, 1e3 * filled, atol=1)


def test_a_slow_state_is_interpolated_where_the_sensor_cannot_know_its_level():
    generator = np.random.default_rng(0)
    growth = 1 / (1 + np.exp(generator.uniform(3, 7, (20, 1)) - np.arange(61) / 6))
    x = growth * generator.uniform(1, 3, (20, 1)) + generator.normal(size=(20, 1))
    data = oc.Trajectories(np.where(np.arange(61) % 20, np.nan, x)[..., None], growth[..., None])
    by_time = [np.interp(np.arange(61), np.arange(0, 61, 20), run[::20]) for run in x]
    assert np.std(np.squeeze(oc.fill_states(data).states) - x) < 0.5 * np.std(by_time - x)


def test_readings_taken_once_a_cycle_are_not_mistaken_for_a_smooth_state():
    phase = np.random.default_rng(0).uniform(0, 6, (30, 1)) + 2 * np.pi * np.arange(41) / 10
    runs = oc.Trajectories(np.cos(phase)[..., None], np.sin(phase)[..., None])
    sparse = keeping(runs, np.arange(41)[:, None] % 10 == 0).with_noise(0.02)
    assert np.std(np.subtract(oc.fill_states(sparse).states, runs.states)) < 0.1


def test_an_unlucky_trial_of_the_sensor_does_not_hand_an_oscillation_to_the_curve():
    runs = oc.systems.Mems().simulate(100, seed=4)
    sparse = keeping(runs.with_noise(0.05, seed=4), np.arange(31)[:, None] % 10 == 0)
    assert np.std(np.subtract(Setup.of(sparse, None).train.states, runs.states)) < 0.4


def test_a_fit_from_every_fifth_state_forecasts_and_says_how():
    model = oc.fit_direct(keeping(RUNS, SAMPLE % 5 == 0), oc.Compressed(15))
    assert oc.score(model, TEST).n_step > 0.99
    assert outcomes(model)["480 missed readings of velocity"] == "from the sensors"


def test_shooting_cleans_noisy_states_and_finds_each_channels_noise():
    generator = np.random.default_rng(0)
    noise = np.array([0.03, 0.1])
    noisy = TRUE + noise * TRUE.std(axis=(0, 1)) * generator.standard_normal(TRUE.shape)
    samples = Samples.of(replace(RUNS.without_outputs(), states=noisy))
    *_, paths = annealed(samples, None, generator)
    assert np.std(paths.x.reshape(TRUE.shape) - TRUE) < 0.4 * np.std(noisy - TRUE)
    assert paths.deviations[:2] == pytest.approx(noise, rel=0.25)


@pytest.mark.parametrize("push", [0, 0.05])
def test_paths_end_as_the_flows_own_forecasts_unless_the_runs_are_disturbed(push):
    generator, x = np.random.default_rng(0), TRUE.copy()
    for k in range(20):
        x[:, k + 1] = x[:, k] @ [[0.8, -0.5], [0.5, 0.8]] + generator.normal(0, push, (30, 2))
    samples = Samples.of(oc.Trajectories(x).with_noise(0.02))
    *_, paths = annealed(samples, None, generator)
    cleaned = paths.x.reshape(x.shape)
    apart = np.abs(as_model(paths.law, samples).predict(cleaned[:, 0], 20).states - cleaned).max()
    assert apart > 0.1 if push else apart < 1e-9


def test_eliminating_the_paths_gives_the_step_of_the_whole_problem():
    samples, generator = Samples.of(RUNS[:2]), np.random.default_rng(0)
    *_, flow = flows(samples, None, generator, steps=1)
    paths = Paths.of(flow, samples, samples.windows.rows)
    about, misfits = paths.linearised(of_weights=True), paths.misfits()[0].ravel()
    G = np.array(
        [
            np.pad(scipy.linalg.block_diag(rate, sensor)[[2, 0, 1]], ((2, 0), (0, 0)))
            for sensor, rate in zip(about.by_sensor, about.by_rate, strict=True)
        ]
    ).reshape(len(misfits), -1)
    J = about.J.toarray()
    left = np.eye(len(J)) - J @ np.linalg.solve(J.T @ J + np.eye(J.shape[1]), J.T)
    curvature, pull = about.without_paths()
    np.testing.assert_allclose(curvature, G.T @ left @ G, atol=1e-4)
    np.testing.assert_allclose(pull(misfits), G.T @ left @ misfits, atol=1e-4)


def test_shooting_is_not_trapped_by_poor_first_guesses():
    def rates(v, w):
        return [v - v**3 / 3 - w + 0.5, 0.08 * (v + 0.7 - 0.8 * w)]

    box = {"low": (-2, -0.5), "high": (2, 1.5), "steps": 40, "dt": 1.0}
    neuron = Equations(rates=rates, sensor=lambda v, w: np.tanh(2 * v), **box)
    runs = neuron.simulate(40, seed=10)
    sparse = keeping(runs.with_noise(0.05, seed=10), np.arange(41)[:, None] % 10 == 0)
    samples, truth = Setup.of(sparse, None).everything, np.concatenate(runs.states)
    *_, paths = annealed(samples, None, np.random.default_rng(0))

    def miss(x):
        return np.sqrt(np.mean((x - truth) ** 2 / truth.var(axis=0)))

    assert miss(paths.x) < 0.04 and miss(samples.windows.x) > 0.15
    assert miss(paths.through(samples, paths.rows).x) < 0.04


def test_noise_in_one_channel_does_not_hide_a_simulators_gain_in_another():
    def errors(*by_channel):
        return Errors(np.array([by_channel]), np.ones((1, 2)))

    scorer = SimpleNamespace(compared=lambda model: errors(0.011, 1.0))
    found = simulator.Simulator(None, scorer, noise=np.array([0.01, 1.0]))
    assert found.share(errors(0.02, 1.0)) == pytest.approx(0.1)


def test_sound_guesses_with_poor_forecasts_are_not_passed_in_silence():
    x = np.random.default_rng(0).normal(size=(12, 21, 1))
    runs = oc.Trajectories(x, 2 * x, state_names=["erratic"])
    with pytest.warns(UserWarning, match="guesses for erratic mislead the fit, or"):
        model = oc.fit_direct(keeping(runs, SAMPLE % 3 == 0), progress=False)
    assert outcomes(model)["gaps in erratic"] == "not confirmed"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_flow_that_no_reading_checks_between_the_ends_does_not_silence_the_warning():
    runs = oc.systems.Mems().simulate(50, seed=7).without_outputs()
    with pytest.warns(UserWarning, match="too little about state"):
        model = oc.fit_dynamics(keeping(runs, np.arange(31)[:, None] % 30 == 0), oc.Polynomial(2))
    assert outcomes(model)["states"] == "paths of a fitted flow"


@pytest.mark.parametrize("stagger", [0, 1])
def test_runs_in_step_need_readings_at_more_than_a_few_times(stagger):
    runs = oc.systems.Clock().simulate(30, seed=21).with_noise(0.05)
    times = np.arange(101)[:, None] + stagger * np.arange(30)[:, None, None]
    setup = Setup.of(keeping(runs, times % 30 == 0), None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        report_few_readings(setup.everything, setup.imputation_errors)
    assert ["too few" in str(each.message) for each in caught] == ([] if stagger else [True])


def test_a_search_judges_runs_whose_states_are_never_read_together():
    train, validation = keeping(RUNS, (SAMPLE + np.array([0, 1])) % 2 == 0).split((2, 1))
    candidates = [{"dictionary": oc.Polynomial(degree), "delays": 2} for degree in (1, 3)]
    found = oc.search(train, validation, candidates, seeds=1, progress=False)
    assert found.model.size > 5 and oc.score(found.model, TEST).n_step > 0.95


def test_one_reading_a_run_and_no_sensor_is_refused():
    with pytest.raises(ValueError, match="No training run has two readings"):
        oc.fit_dynamics(keeping(RUNS, SAMPLE == 0))


def test_guesses_are_never_scored():
    setup = Setup.of(keeping(RUNS, SAMPLE % 5 == 0), None).holding_out()
    model = oc.fit_dynamics(RUNS)
    held = RUNS[[int(name) for name in setup.validation.run_names]]
    spoilt = np.where(SAMPLE % 5, 99, setup.validation.states)
    scorer = setup.on(setup.train, replace(setup.validation, states=spoilt)).scorer
    scorer = replace(scorer, horizon=20)
    assert scorer.compared(model).mean == pytest.approx(
        oc.forecast_error(model, keeping(held, SAMPLE % 5 == 0))
    )


def test_a_few_blanks_leave_an_exact_model_exact():
    runs = oc.systems.FiniteClosure().simulate(30)
    model = oc.fit_direct(keeping(runs, np.random.default_rng(0).random((30, 21, 2)) > 0.05))
    assert oc.score(model, runs).n_step == pytest.approx(1, abs=1e-10)


def test_a_state_that_the_sensor_cannot_see_is_named_and_its_intervals_widen():
    x = np.random.default_rng(0).normal(size=(20, 21, 2)) * [0.1, 1]
    x[..., 0] = np.cumsum(x[..., 0], axis=1)
    runs = oc.Trajectories(x, x[..., :1], state_names=["seen", "unseen"])
    with pytest.warns(UserWarning, match="too little about state 'unseen'") as caught:
        model = oc.fit_direct(keeping(runs, SAMPLE % 5 == 0), oc.Polynomial(1), delays=2)
    assert len(caught) == 1 and outcomes(model)["gaps in unseen"] == "not bridged"
    assert oc.estimate_state(model, x[0, :, :1]).std[5:, 1].min() > 0.8


def test_outputs_that_stand_in_for_states_may_miss_readings():
    phases = np.random.default_rng(0).uniform(0, 6, (8, 1))
    y = (0.99 ** np.arange(80) * np.sin(phases + 0.4 * np.arange(80)))[..., None]
    missed = np.random.default_rng(1).random(y.shape) < 0.05
    model = oc.fit_direct(oc.Trajectories(None, np.where(missed, np.nan, y)))
    assert oc.score(model, oc.Trajectories(None, y)).n_step > 0.999


def test_sparse_validation_runs_logarithms_and_conditions_go_together():
    rates = np.linspace(0.02, 0.1, 24)
    x = np.exp(rates[:, None] * np.arange(21) + np.sin(np.arange(24))[:, None])[..., None]
    runs = oc.Trajectories(x, 3 * x, conditions={"rate": rates})
    train, validation = keeping(runs, SAMPLE % 4 == 0).split((2, 1))
    model = oc.fit_direct(train, oc.Polynomial(1), validation=validation, log=True)
    assert oc.score(model, runs).n_step > 0.999


def test_a_few_guessed_states_do_not_spoil_the_fit_to_all_the_others():
    runs, test = oc.systems.Mems().simulate(60, seed=11), oc.systems.Mems().simulate(40, seed=12)
    kept = np.random.default_rng(0).random((60, 31, 1)) < 0.9
    setup = Setup.of(keeping(runs, kept), None).holding_out()
    trial, _ = with_simulator(setup, setup.scorer, setup.everything.model(regressed(setup.samples)))
    assert 1 - oc.score(trial.simulator, test.between(1)).n_step < 1e-6


def test_a_flow_is_refitted_between_clean_readings_far_more_closely_than_shooting_can():
    generator = np.random.default_rng(0)
    samples = Setup.of(keeping(RUNS, SAMPLE % 4 == 0), None).everything
    rough = [*annealed(samples, None, generator)][-1].law
    sharp = between_readings(rough, samples, generator)
    before, after = (oc.score(as_model(flow, samples), RUNS) for flow in (rough, sharp))
    assert 1 - after.n_step < (1 - before.n_step) / 10
    assert 1 - after.output < (1 - before.output) / 10
    never_together = keeping(RUNS, (SAMPLE + np.array([0, 1])) % 2 == 0)
    assert between_readings(rough, Setup.of(never_together, None).everything, generator) is None


def test_noise_that_few_readings_overstate_does_not_end_the_shooting():
    kept = np.random.default_rng(0).random((100, 31, 1)) < 0.1
    kept[:, 0] = True
    runs = keeping(oc.systems.Mems().simulate(100, seed=12), kept)
    model = oc.fit_direct(runs, progress=False)
    assert oc.score(model, oc.systems.Mems().simulate(40, seed=13)).n_step > 0.9999


def test_clean_readings_that_shooting_takes_for_noisy_are_still_fitted_closely():
    system = oc.systems.EXAMPLES["MEMS, light damping"]
    runs = system.simulate(100, seed=3)
    kept = np.arange(runs.lengths[0])[:, None] % 10 == 0
    model = oc.fit_direct(keeping(runs, kept), progress=False)
    assert oc.score(model, system.simulate(40, seed=13)).n_step > 0.9999
