from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ocbook as oc
from ocbook.choosing.simulation import small_network, with_simulated_runs
from ocbook.choosing.survey import linear
from ocbook.choosing.task import Task
from ocbook.fitting import marquardt

MEMS = oc.systems.Mems.printed(steps=10)


def task_of(train, delays=1):
    return Task.of(train, None, delays).holding_out()


def driven(seed, runs=30):
    force = np.random.default_rng(seed).normal(size=(runs, 11, 1))
    return MEMS.simulate(runs, seed=seed, inputs=force)


def linear_model(task):
    return task.everything.model(linear(task.samples))


def test_bent_steps_follow_a_curved_valley_that_straight_ones_crawl_along():
    def attempt(w):
        return np.array([100 * (w[0] ** 2 - w[1]), 1 - w[0]]), w

    def normal(w):
        return marquardt.normal_equations(np.array([[-200 * w[0], 100], [1, 0]]))

    def steps_to_the_bottom(bends):
        found = marquardt.marquardt(np.array([-1.0, 1]), attempt, normal, 0, 200, 200, bends)
        return next(k for k, (w, _) in enumerate(found) if np.abs(w - 1).max() < 1e-6)

    assert steps_to_the_bottom(marquardt.BENDS) < steps_to_the_bottom(0) / 2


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
    assert len(task_of(replace(data, outputs=outputs)).train) == 10


def test_simulated_runs_follow_the_system_and_leave_the_measured_ones():
    task = task_of(driven(0))
    more, checks = with_simulated_runs(task, linear_model(task)).simulated
    known = len(task.train)
    assert len(more) > 10 * known and len(checks) > len(task.validation)
    assert_allclose(more.states[:known], task.train.states)
    new = more[known:]
    true = MEMS.simulate(initial=np.array(new.states)[:, 0], inputs=np.array(new.inputs))
    for ours, theirs in ((new.states, true.states), (new.outputs, true.outputs)):
        assert np.mean(np.subtract(ours, theirs) ** 2) < 1e-4 * np.var(theirs)


def test_a_sensor_read_only_at_the_end_is_not_learned_from_invented_readings():
    system = oc.systems.Mems()
    data = system.simulate(100, seed=100)
    y = np.array(data.outputs)
    y[:, :-3] = np.nan
    task = task_of(replace(data, outputs=y))
    task = with_simulated_runs(task, linear_model(task))
    filled = task.filled[0].windows
    true = system.output(filled.x)
    assert len(task.simulated[0]) > len(data)
    assert np.mean((filled.y - true) ** 2) < 0.05 * true.var()


def test_any_option_of_the_larger_network_asks_for_it():
    assert oc.fit_state_space(driven(0), steps=3, progress=False).substeps == 1
    with pytest.raises(ValueError, match="device='nonsense'"):
        oc.fit_state_space(driven(0), device="nonsense")


@pytest.mark.parametrize(
    "task",
    [
        task_of(oc.Trajectories(np.random.default_rng(0).normal(size=(10, 20, 2)))),
        task_of(driven(0), delays=2),
        task_of(driven(0, runs=5)),
        Task.of(driven(0), None),
    ],
    ids=["noise", "delays", "few runs", "nothing held out"],
)
def test_nothing_is_simulated_unless_the_simulator_is_shown_to_be_good(task):
    assert with_simulated_runs(task, linear_model(task)).simulated is None
