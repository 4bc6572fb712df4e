from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ocbook as oc
from ocbook.applied.autofit.inputs import with_feedthrough
from ocbook.applied.autofit.setup import Setup
from ocbook.applied.autofit.simulation import small_network, with_simulator
from ocbook.applied.simulator import marquardt
from ocbook.core.fitting.estimators import regressed

MEMS = oc.systems.Mems.printed(steps=10)


def task_of(train, delays=1):
    return Setup.of(train, None, delays).holding_out()


def driven(seed, runs=30):
    force = np.random.default_rng(seed).normal(size=(runs, 11, 1))
    return MEMS.simulate(runs, seed=seed, inputs=force)


def linear_model(setup):
    return setup.everything.model(regressed(setup.samples))


def simulated(setup):
    return with_simulator(setup, setup.scorer, linear_model(setup))[0]


def test_bent_steps_follow_a_curved_valley_that_straight_ones_crawl_along():
    def attempt(w):
        return np.array([100 * (w[0] ** 2 - w[1]), 1 - w[0]]), w

    def normal(w):
        return marquardt.normal_equations(np.array([[-200 * w[0], 100], [1, 0]]))

    def steps_to_the_bottom(accelerations):
        found = marquardt.marquardt(
            np.array([-1.0, 1]), attempt, normal, 0, 200, 200, accelerations
        )
        return next(k for k, (w, _) in enumerate(found) if np.abs(w - 1).max() < 1e-6)

    assert steps_to_the_bottom(marquardt.ACCELERATIONS) < steps_to_the_bottom(0) / 2


def test_the_baseline_keeps_the_clocks_time():
    train, _, test = oc.systems.Clock().simulate(150, seed=100).split()
    baseline = oc.fit_state_space(train, validation=train[:10], progress=False)
    assert baseline.law.knees is not None and oc.score(baseline, test).n_step > 0.999


def test_a_map_that_flips_sign_falls_to_the_larger_network():
    train, _, test = oc.systems.FiniteClosure(steps=8).simulate(60).split()
    assert oc.score(oc.fit_state_space(train, progress=False), test).n_step > 0.99


def test_units_a_constant_state_and_missed_readings_do_no_harm():
    def awkward(data):
        states = [np.c_[x * [1e-9, 1e6] + [0, 1e8], np.full(len(x), -3)] for x in data.states]
        outputs = [np.c_[y, np.where(np.arange(len(y)) % 3, np.nan, y[:, 0])] for y in data.outputs]
        return oc.Trajectories(states, outputs, data.dt, inputs=data.inputs)

    model = small_network(task_of(awkward(driven(0))))
    scores = oc.score(model, awkward(driven(1)))
    assert min(vars(scores).values()) > 0.995


def test_runs_are_not_held_out_if_only_they_read_the_output():
    data = MEMS.simulate(10)
    held = task_of(data).validation.run_names
    outputs = [
        y if run in held else y * np.nan
        for run, y in zip(data.run_names, data.outputs, strict=True)
    ]
    assert set(held) <= set(task_of(replace(data, outputs=outputs)).train.run_names)


def test_simulated_runs_follow_the_system_and_leave_the_measured_ones():
    setup = task_of(driven(0))
    more, checks = (each.windows for each in simulated(setup).simulated)
    known = len(setup.samples.windows.x)
    assert len(more.x) > 10 * known and len(checks.firsts) > len(setup.validation)
    assert_allclose(more.x[:known], setup.samples.windows.x)
    x, y, u = (each[known:].reshape(-1, 11, each.shape[1]) for each in (more.x, more.y, more.u))
    true = MEMS.simulate(initial=x[:, 0], inputs=u)
    for ours, theirs in ((x, true.states), (y, true.outputs)):
        assert np.mean(np.subtract(ours, theirs) ** 2) < 1e-4 * np.var(theirs)


def test_a_sensor_read_only_at_the_end_is_not_learned_from_invented_readings():
    system = oc.systems.Mems()
    data = system.simulate(100, seed=100)
    y = np.array(data.outputs)
    y[:, :-3] = np.nan
    setup = task_of(replace(data, outputs=y))
    setup = simulated(setup)
    filled = setup.filled[0].windows
    true = system.output(filled.x)
    assert len(setup.samples.windows.firsts) > len(data)
    assert np.mean((filled.y - true) ** 2) < 0.05 * true.var()


def test_any_option_of_the_larger_network_asks_for_it():
    assert oc.fit_state_space(driven(0), steps=3, progress=False).law.substeps == 1
    with pytest.raises(ValueError, match="device='nonsense'"):
        oc.fit_state_space(driven(0), steps=3, device="nonsense")


def test_nothing_is_simulated_from_noise():
    setup = task_of(oc.Trajectories(np.random.default_rng(0).normal(size=(10, 20, 2))))
    assert simulated(setup).simulated is None


def test_a_state_of_pure_noise_takes_no_precision_from_the_others():
    def with_noise_state(runs):
        noise = np.random.default_rng(len(runs)).normal(size=(len(runs), 11, 1))
        return oc.Trajectories(np.dstack([runs.states, noise]))

    model = small_network(task_of(with_noise_state(MEMS.simulate(40))))
    test = with_noise_state(MEMS.simulate(20, seed=1))
    misses = (model.predict_from(test).states - test.states)[..., :2]
    assert np.mean(misses**2) < 1e-4


def test_a_flow_finds_the_feedthrough_of_a_nonlinear_sensor():
    runs = driven(0)
    y = np.array(runs.states)[..., :1] ** 2 + 2 * np.array(runs.inputs)
    setup = Setup.of(replace(runs, outputs=y), None)
    setup = replace(setup, everything=with_feedthrough(setup.everything)[0])
    assert small_network(setup.holding_out()).D.item() == pytest.approx(2, rel=1e-3)
