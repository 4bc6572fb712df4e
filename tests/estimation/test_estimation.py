from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg

import ocbook as oc

LINEAR = oc.Polynomial(1)
WINDOWS = [(1, 1), (3, 1), (3, 2), (4, 4)]


def coverage(estimate, data):
    return np.mean(np.abs(estimate.states - data.states) <= 1.96 * estimate.std)


def error(estimate, data):
    return np.sqrt(np.mean((estimate.states - data.states) ** 2))


@pytest.fixture(scope="module")
def cubic(mems):
    return oc.fit_direct(mems[0], oc.Polynomial(3), validation=mems[1])


@pytest.mark.parametrize(("trained", "noise"), [(0.3, None), (0.3, 0.3), (0, 0.3), (0.1, 0.6)])
def test_deviations_settle_at_the_riccati_solution(oscillator, trained, noise):
    model = oc.fit_direct(oscillator.runs(200, process=0.1, sensor=trained), LINEAR)
    sensor, C = noise or trained, oscillator.C
    test = oscillator.runs(200, seed=1, process=0.1, sensor=sensor)
    estimate = oc.estimate_state(model, test, noise=noise)
    P = scipy.linalg.solve_discrete_are(oscillator.A.T, C.T, 0.01 * np.eye(2), sensor**2)
    P -= P @ C.T @ C @ P / (C @ P @ C.T + sensor**2)
    np.testing.assert_allclose(estimate.std[:, -1].mean(axis=0), np.sqrt(np.diag(P)), rtol=0.12)
    assert coverage(estimate, test) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(("delays", "stride"), WINDOWS)
@pytest.mark.parametrize("samples", [16, 17, 18, 19])
def test_an_exact_driven_system_is_recovered_and_forecast(oscillator, delays, stride, samples):
    model = oc.fit_direct(oscillator.runs(driven=True), LINEAR, delays=delays, stride=stride)
    test = oscillator.runs(3, seed=1, driven=True)
    x, u = np.array(test.states), np.array(test.inputs)
    estimate = oc.estimate_state(model, test.between(0, samples))
    np.testing.assert_allclose(estimate.states[:, 8:], x[:, 8:samples], atol=1e-6)
    for steps in (0, 1, 9):
        forecast = estimate.predict(steps, u[:, samples - 1 : samples - 1 + steps])
        ahead = np.s_[:, samples - 1 : samples + steps]
        np.testing.assert_allclose(forecast.states, x[ahead], atol=1e-6)
        np.testing.assert_allclose(forecast.outputs, np.array(test.outputs)[ahead], atol=1e-6)


@pytest.mark.parametrize(("delays", "stride"), WINDOWS)
def test_the_filter_uses_every_reading_so_far_and_no_later_one(mems, delays, stride):
    model = oc.fit_direct(mems[0], oc.Polynomial(2), delays=delays, stride=stride)
    y = mems[2].outputs[0][:10]
    plain = oc.estimate_state(model, y, noise=0.1).states
    for k in range(10):
        changed = oc.estimate_state(model, y + np.eye(10)[k, :, None], noise=0.1).states
        np.testing.assert_array_equal(changed[:k], plain[:k])
        assert np.abs(changed[k] - plain[k]).max() > 1e-3


@pytest.mark.parametrize("start", [0, 8])
def test_a_nonlinear_state_is_read_and_smoothing_helps(mems, cubic, start):
    test = mems[2].between(start)
    noisy = test.with_noise(0.05)
    noise = 0.05 * np.std(test.outputs)
    filtered = oc.estimate_state(cubic, noisy, noise=noise)
    smoothed = oc.estimate_state(cubic, noisy, noise=noise, smooth=True)
    assert error(smoothed, test) < 0.8 * error(filtered, test) < 0.45 * np.std(test.states)
    assert min(coverage(filtered, test), coverage(smoothed, test)) > 0.92
    np.testing.assert_allclose(smoothed.states[:, -1], filtered.states[:, -1])


def test_intervals_allow_for_errors_that_persist(oscillator):
    def biased(seed):
        rng = np.random.default_rng(seed)
        push, offset = 0.05 * rng.normal(size=(2, 150, 1))
        x = [rng.normal(size=(150, 1))]
        for _ in range(29):
            x.append(0.9 * x[-1] + push)
        x = np.stack(x, axis=1)
        return oc.Trajectories(x, x + 5 * offset[:, None])

    model = oc.fit_direct(biased(0), LINEAR, validation=biased(1))
    assert coverage(oc.estimate_state(model, biased(2)), biased(2)) > 0.9


def test_units_do_not_matter(mems, cubic, in_other_units):
    model = oc.fit_direct(
        in_other_units(mems[0]), oc.Polynomial(3), validation=in_other_units(mems[1])
    )
    y = mems[2].outputs[0]
    plain = oc.estimate_state(cubic, y, noise=0.1, smooth=True)
    scaled = oc.estimate_state(model, y * 1e-7, noise=1e-8, smooth=True)
    np.testing.assert_allclose(scaled.states / [1e-9, 1e6], plain.states, atol=1e-7)
    np.testing.assert_allclose(scaled.std / [1e-9, 1e6], plain.std, rtol=1e-6)


def test_missed_readings_are_skipped_run_by_run(mems, cubic):
    y = np.array(mems[2].outputs[:3])
    y[1, 10:] = np.nan
    batch, before = oc.estimate_state(cubic, y), oc.estimate_state(cubic, y[1, :10, 0])
    np.testing.assert_allclose(batch.states[1, 9:], before.predict(21).states, atol=1e-9)
    np.testing.assert_allclose(batch.states[2], oc.estimate_state(cubic, y[2]).states)
    assert (batch.std[1, 12] > batch.std[0, 12]).all()


@pytest.mark.parametrize(("delays", "stride"), WINDOWS)
def test_a_measured_start_and_no_reading_give_the_forecast(mems, delays, stride):
    model = oc.fit_direct(mems[0], oc.Polynomial(2), delays=delays, stride=stride)
    states = np.full((20, 2), np.nan)
    states[:delays] = mems[2].states[0][:delays]
    estimate = oc.estimate_state(model, np.full(20, np.nan), states=states)
    forecast = model.predict(states[:delays].squeeze(), 20 - delays)
    np.testing.assert_allclose(estimate.states[delays - 1 :], forecast.states, atol=1e-5)
    assert not estimate.std[:delays].any() and estimate.std[delays:].min() > 0


def test_one_noisy_state_measurement_is_weighed(mems, cubic):
    states = np.full((31, 2), np.nan)
    states[4, 1] = mems[2].states[0][4, 1]
    plain = oc.estimate_state(cubic, mems[2].outputs[0])
    helped = oc.estimate_state(cubic, mems[2].outputs[0], states=states, state_noise=0.01)
    assert helped.std[4, 1] == pytest.approx(0.01, rel=0.02)
    assert helped.states[4, 1] == pytest.approx(states[4, 1], abs=0.01)
    np.testing.assert_array_equal(helped.states[:4], plain.states[:4])


def test_constant_and_copied_channels_and_sparse_training_readings(oscillator):
    data = oscillator.runs()
    x, y = np.array(data.states), np.array(data.outputs)
    x = np.concatenate([x, x[..., :1], 0 * y + 5], axis=-1)
    sparse = np.where(np.random.default_rng(0).random(y.shape) < 0.012, y, np.nan)
    model = oc.fit_direct(oc.Trajectories(x, np.concatenate([0 * y + 2, sparse], -1)), LINEAR)
    estimate = oc.estimate_state(model, np.hstack([0 * y[0] + 2, y[0]]), smooth=True)
    np.testing.assert_allclose(estimate.states, x[0], atol=1e-6)
    assert estimate.std.max() < 1e-6


def test_more_states_than_samples():
    rng = np.random.default_rng(0)
    hidden = np.cos(0.4 * np.arange(90)[:, None] + [0, 1.5])
    x = hidden @ rng.normal(size=(2, 200)) + 0.05 * rng.normal(size=(90, 200))
    data = oc.Trajectories(x, hidden[:, 0], state_names=[f"gene {i}" for i in range(200)])
    model, test = oc.fit_direct(data.between(0, 60), LINEAR), data.between(60)
    estimate = oc.estimate_state(model, test, smooth=True)
    assert error(estimate, test) < 0.07 and coverage(estimate, test) > 0.9


@pytest.mark.filterwarnings("ignore::ocbook.SensorWarning")
@pytest.mark.parametrize(("runs", "samples", "n"), [(4, 12, 300), (3, 400, 40), (10, 20, 60)])
def test_intervals_hold_with_more_states_than_runs(runs, samples, n):
    rng, time = np.random.default_rng(1), np.linspace(0, 1, samples)[:, None]
    x = np.exp(-3 * time) * rng.normal(size=n) + 0.5 * rng.normal(size=(runs + 8, 1, n))
    x += 0.2 * rng.normal(size=x.shape)
    data = oc.Trajectories(x, x[..., :3], state_names=range(n))
    estimate = oc.estimate_state(oc.fit_direct(data[:runs], LINEAR), data[runs:])
    assert coverage(estimate, data[runs:]) > 0.9 and estimate.std.mean() < 1.1


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("outputs_only", [False, True])
@pytest.mark.parametrize(("delays", "stride"), [(4, 1), (4, 3)])
def test_feedthrough_and_dead_time_are_honoured(oscillator, outputs_only, delays, stride):
    def runs(seed):
        data = oscillator.runs(seed=seed, driven=True)
        x, y = np.array(data.states)[:, :-1], np.array(data.outputs)[:, :-1]
        u = np.array(data.inputs)[:, 1:]  # it takes a sample to arrive
        return oc.Trajectories(None if outputs_only else x, y + 2 * u, inputs=u)

    model, test = oc.fit_direct(runs(0), LINEAR, delays=delays, stride=stride), runs(1)
    x, y, u = map(np.array, (test.states, test.outputs, test.inputs))
    gappy = np.where(np.arange(20)[:, None] == 15, np.nan, y[:, :20])
    estimate = oc.estimate_state(model, gappy, inputs=u[:, :20])
    np.testing.assert_allclose(estimate.states[:, 2:], x[:, 2:20], atol=1e-4)
    np.testing.assert_allclose(estimate.outputs, y[:, :20], atol=1e-4)
    np.testing.assert_allclose(estimate.predict(9, u[:, 19:]).outputs, y[:, 19:], atol=1e-4)
    online = oc.Filter(model)
    for k in range(20):
        online.update(gappy[0, k], u[0, k])
        np.testing.assert_allclose(online.state, estimate.states[0, k], atol=1e-8)
        online.advance(u[0, k])
    loop = oc.Filter(model)  # which reads before it acts, so that it sees the last input
    for k, last in enumerate([model.input_channels.mean, *u[0, :19]]):
        loop.update(gappy[0, k] + 2 * (last - u[0, k]))
        loop.advance(u[0, k])
    np.testing.assert_allclose(loop.lifted, online.lifted, atol=1e-6)


def test_some_states_are_estimated_from_others(oscillator):
    model = oc.fit_dynamics(oscillator.runs(200, process=0.1))
    test = oscillator.runs(100, seed=1, process=0.1)
    estimate = oc.estimate_state(model, np.array(test.states) * [1, np.nan])
    np.testing.assert_allclose(estimate.states[..., 0], np.array(test.states)[..., 0])
    P = scipy.linalg.solve_discrete_are(oscillator.A.T, oscillator.C.T, 0.01 * np.eye(2), 0)
    assert estimate.std[0, -1, 1] ** 2 == pytest.approx(P[1, 1] - P[0, 1] ** 2 / P[0, 0], rel=0.2)
    assert coverage(estimate, test) > 0.95


def test_the_table_labels_states_and_deviations(mems, cubic):
    estimate = oc.estimate_state(cubic, mems[2].outputs[0])
    assert estimate.to_frame().loc[1.0, "std of velocity"] == estimate.std[2, 1]


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (np.ones((1, 9)), {}, "outputs has shape"),
        ([1, np.inf], {}, "sample 1 of channel 'voltage'"),
        ([np.ones((3, 1)), np.ones((4, 1))], {}, "equal length"),
        (np.ones(5) * 1j, {}, "outputs must be.*complex"),
        (np.ones(5), {"noise": "low"}, "noise must be"),
        (np.ones(5), {"noise": -1}, "noise is -1"),
        (np.ones(5), {"state_noise": [1, 2, 3]}, "state_noise"),
        (np.ones(5), {"states": np.ones((4, 2))}, "one row per output row"),
        (np.ones(5), {"inputs": np.ones(5)}, "inputs are: none"),
        (np.ones(2_000_000), {"smooth": True}, "limit"),
    ],
)
def test_bad_arguments_are_refused(cubic, outputs, options, message):
    with pytest.raises(ValueError, match=message):
        oc.estimate_state(cubic, outputs, **options)


def test_unsuitable_models_are_refused(cubic):
    with pytest.raises(ValueError, match="no covariances"):
        oc.estimate_state(replace(cubic, uncertainty=None), np.ones(5))
    with pytest.raises(ValueError, match="overflows"):
        oc.estimate_state(replace(cubic, K=1e3 * cubic.K), np.full(200, np.nan))


def test_none_in_place_of_a_row_is_a_missed_reading():
    x = np.random.default_rng(0).normal(size=(6, 1, 2)) * [0.9, 0.5] ** np.arange(9)[:, None]
    model = oc.fit_direct(oc.Trajectories(x, x.sum(2, keepdims=True)), oc.Polynomial(1))
    found = oc.estimate_state(model, [None, [2.0], None, [1.0]])
    expected = oc.estimate_state(model, [np.nan, 2.0, np.nan, 1.0])
    np.testing.assert_array_equal(found.states, expected.states)
