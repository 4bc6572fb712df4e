"""Faulty readings, against the fit to the same runs without the fault."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import ocbook as oc
from ocbook.applied.autofit.screening import screened

LINEAR = oc.Polynomial(1)
TURN = 0.96 * np.array([[np.cos(0.4), np.sin(0.4)], [-np.sin(0.4), np.cos(0.4)]])


def spirals(random, runs=40, samples=60):
    x = [random.normal(size=(runs, 2))]
    for _ in range(samples - 1):
        x.append(x[-1] @ TURN)
    return np.stack(x, axis=1)


def plant(random):
    """The noisy output and the input of a resonant plant whose gain is 3."""
    u = np.repeat(random.uniform(-1, 1, 50), 12)
    return lfilter([0, 0.3, 0.3], [1, -1.5, 0.7], u) + 0.02 * random.normal(size=600), u


def gain(model):
    return oc.process_summary(model).to_frame()["gain"].iloc[0]


@pytest.mark.parametrize("seed", range(3))
def test_one_wild_reading_leaves_a_default_fit_about_the_same(seed):
    random = np.random.default_rng(seed)
    train, test = oc.systems.FiniteClosure().simulate(40, seed=seed).split((1, 1))
    noisy = train.with_noise(0.002, seed=seed)
    x = np.array(noisy.states)
    run, sample, state = (random.integers(size) for size in x.shape)
    x[run, sample, state] += random.choice([-1, 1]) * 10 ** random.uniform(1.5, 5) * x.std()

    def error(states):
        data = oc.Trajectories(states, noisy.outputs, state_names=train.state_names)
        return np.sqrt(
            1 - oc.score(oc.fit_direct(data, progress=False), test.without_outputs()).n_step
        )

    with pytest.warns(oc.SensorWarning, match=f"at sample {sample} of run '{run}'"):
        spoilt = error(x)
    assert spoilt < 1.5 * error(noisy.states) + 0.002


@pytest.mark.parametrize("rows", [[0], [599], [80, 81, 82], [40, 200, 201, 450]])
def test_exactly_the_wild_readings_of_a_record_are_set_aside(rows):
    random = np.random.default_rng(0)
    y, u = plant(random)
    y[rows] += random.uniform(10, 50, len(rows))
    with pytest.warns(oc.SensorWarning, match=f"{y[rows[0]]:g} at sample {rows[0]}"):
        runs, _, _ = screened(oc.Trajectories(None, y, inputs=u), None)
    assert np.flatnonzero(np.isnan(runs.outputs[0])).tolist() == rows


@pytest.mark.parametrize("fit", [oc.fit_direct, oc.fit_dynamics, oc.fit_sequential])
def test_outputs_and_validation_runs_are_screened_too(fit):
    x = spirals(np.random.default_rng(0), runs=12, samples=30)
    y = x[..., :1] + x[..., 1:]
    y[2, 9] = 1e4
    x[10, 5:11, 1] = -999
    data = oc.Trajectories(x, y)
    dictionaries = [LINEAR] * (3 if fit is oc.fit_sequential else 1)
    with pytest.warns(oc.SensorWarning, match="-999 at sample 5 of validation run '10'"):
        model = fit(data[:9], *dictionaries, validation=data[9:])
    np.testing.assert_allclose(model.K[:2, :2], TURN.T, atol=1e-6)
    np.testing.assert_allclose(model.W_h[:, :2], 1, atol=1e-6)


def test_the_plain_estimator_takes_every_reading():
    x = np.append(0.9 ** np.arange(50), [500, 0, 0, 0])
    model = oc.fit_direct(oc.Trajectories(x), automatic=False)
    np.testing.assert_allclose(model.K[0], np.polyfit(x[:-1], x[1:], 1))


def true_events(random):
    kicks = 1.0 * (random.random(400) < 0.01)
    noise = 0.003 * random.normal(size=400)
    yield oc.Trajectories(lfilter([1], [1, -0.3], kicks) + noise)
    yield oc.Trajectories(None, kicks + noise, inputs=kicks)
    yield oc.Trajectories(np.repeat([0, 6.1, 2, 0], 100) + noise)
    yield oc.Trajectories(((np.arange(10) == 4) + noise.reshape(40, 10))[..., None])
    yield oc.Trajectories(np.round(oc.systems.Clock().simulate(10).states, 1))
    u = np.repeat(random.uniform(-1, 1, 40), 15)
    level = [0.5]
    for inflow in u[:-1]:
        level.append(np.clip(level[-1] + 0.1 * inflow + 0.01 * random.normal(), 0, 1))
    yield oc.Trajectories(level, inputs=u)


@pytest.mark.parametrize("seed", range(3))
def test_true_spikes_steps_and_plateaus_stay(seed):
    for runs in true_events(np.random.default_rng(seed)):
        assert screened(runs, None)[2] == ()


@pytest.mark.parametrize("seed, limits", [(0, (-2, 2)), (1, (None, 1)), (2, (-1.5, 2.5))])
def test_clipped_readings_do_not_bias_the_gain(seed, limits):
    y, u = plant(np.random.default_rng(seed))
    with pytest.warns(oc.SensorWarning, match=f"{limits[1]} while the system moves on"):
        model = oc.fit_direct(oc.Trajectories(None, y.clip(*limits), inputs=u), LINEAR)
    assert gain(model) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("turn, low", [(360, 0), (360, -180), (2 * np.pi, 0)])
def test_a_wrapped_angle_is_followed(turn, low):
    random = np.random.default_rng(0)
    speed = turn * random.uniform(-0.2, 0.2, (10, 1)) * 0.95 ** np.arange(40)
    angle = np.cumsum(speed, axis=1) - speed + turn * random.random((10, 1))
    x = np.stack([angle % turn + low, speed], axis=-1)
    with pytest.warns(oc.SensorWarning, match="wrapped angle in x1"):
        model = oc.fit_direct(oc.Trajectories(x), LINEAR)
    np.testing.assert_allclose(model.K[:2, :2], [[1, 1], [0, 0.95]], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_lasts_is_not_taken_for_damping(seed):
    random = np.random.default_rng(seed)
    x = spirals(random)
    runs = oc.Trajectories(x + lfilter([0.13], [1, -0.7], random.normal(size=x.shape), axis=1))
    plain, corrected = (
        np.abs(np.linalg.eigvals(oc.fit_direct(runs, LINEAR, automatic=automatic).K[:2, :2]))
        for automatic in (False, True)
    )
    assert plain.max() < 0.94
    np.testing.assert_allclose(corrected, 0.96, atol=0.008)


def test_conditions_that_moved_in_step_are_named():
    x = spirals(np.random.default_rng(0), runs=12, samples=20)
    crossed = {"dose": np.tile([1, 3, 10, 18], 3), "strain": np.repeat(["a", "b", "c"], 4)}
    with warnings.catch_warnings(action="error"):
        oc.fit_direct(oc.Trajectories(x, conditions=crossed), LINEAR)
    in_step = crossed | {"heat": np.tile([20, 35, 36, 37], 3)}
    with pytest.warns(UserWarning, match="conditions dose, heat move in step"):
        oc.fit_direct(oc.Trajectories(x, conditions=in_step), LINEAR)


def test_a_few_missing_samples_raise_no_warning():
    x = lfilter([1], [1, -0.2], np.random.default_rng(0).normal(size=300))
    x[7::40] = np.nan
    with warnings.catch_warnings(action="error"):
        model = oc.fit_direct(oc.Trajectories(x), LINEAR)
    assert model.K[0, 0] == pytest.approx(0.2, abs=0.15)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("decay", [-0.9, -0.5, 0.05])
def test_a_state_that_swings_or_falls_quickly_is_no_wrapped_angle(decay):
    for seed in range(5):
        x = np.random.default_rng(seed).normal(size=(200, 1, 1)) * decay ** np.arange(12)[:, None]
        model = oc.fit_dynamics(oc.Trajectories(x))
        assert model.K[0, 0] == pytest.approx(decay)
