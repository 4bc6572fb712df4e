import pickle

import numpy as np
import pytest

import ocbook as oc

LINEAR = oc.Polynomial(1)
NOISY = {"process": 0.05, "sensor": 0.1, "driven": True}


@pytest.fixture(scope="module")
def model(oscillator):
    return oc.fit_direct(oscillator.runs(100, **NOISY), LINEAR)


@pytest.fixture(scope="module")
def record(oscillator):
    return oscillator.runs(1, 200, seed=1, **NOISY)


@pytest.mark.filterwarnings("ignore::ocbook.SensorWarning", "ignore:A window of")
@pytest.mark.parametrize(("delays", "stride"), [(1, 1), (3, 1), (3, 2), (4, 4)])
def test_online_equals_a_batch(oscillator, delays, stride):
    model = oc.fit_direct(oscillator.runs(**NOISY), oc.Polynomial(2), delays=delays, stride=stride)
    test = oscillator.runs(3, seed=1, **NOISY)
    y, u, x = np.array(test.outputs), np.array(test.inputs), np.full((3, 30, 2), np.nan)
    y[:, 5], y[1, 9], x[:, 16:20] = np.nan, -999, np.array(test.states)[:, 16:20]
    batch = oc.estimate_state(model, y, inputs=u, states=x, noise=0.1)
    for run in range(3):
        online = oc.Filter(model, noise=0.1)
        for k in range(30):
            if k:
                online.advance(u[run, k - 1])
            online.update(y[run, k], states=x[run, k])
            np.testing.assert_allclose(online.state, batch.states[run, k], atol=1e-8)
            np.testing.assert_allclose(online.std, batch.std[run, k], atol=1e-8)
            np.testing.assert_allclose(online.innovation, batch.innovations[run, k], atol=1e-8)
            assert online.set_aside == batch.set_aside[run, k] == ((run, k) == (1, 9))


@pytest.mark.filterwarnings("ignore:A window of")
@pytest.mark.parametrize("outputs_only", [False, True])
def test_the_lifted_estimate_is_of_the_present_from_the_first_sample(
    oscillator, record, outputs_only
):
    runs = oscillator.runs(60, **NOISY)
    runs = oc.Trajectories(None, runs.outputs, inputs=runs.inputs) if outputs_only else runs
    online = oc.Filter(oc.fit_direct(runs, LINEAR, delays=8), noise=0.1)
    for y, u in zip(record.outputs[0][:12], record.inputs[0], strict=False):
        online.update(y)
        assert online.model.W_h @ online.lifted == pytest.approx(y, abs=0.4)
        online.advance(u)


def test_memory_does_not_grow(model, record):
    online, sizes = oc.Filter(model), []
    for y, u in zip(record.outputs[0], record.inputs[0], strict=True):
        online.update(y)
        online.advance(u)
        sizes.append(len(pickle.dumps(online)))
    assert sizes[-1] - sizes[10] < 50


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_ordinary_runs_raise_no_alarm_and_have_unit_innovations(oscillator, model):
    found = oc.estimate_state(model, oscillator.runs(200, 100, seed=2, **NOISY))
    assert np.std(found.innovations / found.innovation_std) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("value", [-999, 9.9e37, 20])
@pytest.mark.parametrize("samples", [[0], [50], [50, 51, 52, 53, 54], [20, 199]])
def test_wild_readings_count_as_missed(model, record, value, samples):
    y, gappy, u = record.outputs[0].copy(), record.outputs[0].copy(), record.inputs[0]
    y[samples], gappy[samples] = value, np.nan
    with pytest.warns(oc.SensorWarning) as told:
        found = oc.estimate_state(model, y, inputs=u, smooth=True)
    assert f"'y1' at sample {samples[0]}" in str(told[0].message)
    assert np.flatnonzero(found.set_aside).tolist() == samples
    wanted = oc.estimate_state(model, gappy, inputs=u, smooth=True)
    np.testing.assert_allclose(found.states, wanted.states)


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (lambda y, k: 1000 * y, "units"),
        (lambda y, k: y / 1000, "units"),
        (lambda y, k: y + (k > 100), "too high"),
        (lambda y, k: y - k / 100, "too low"),
        (lambda y, k: y[np.minimum(k, 100)], "stuck"),
        (lambda y, k: y + 0.5 * (-1) ** k, "noise"),
    ],
)
def test_a_sensor_that_no_longer_fits_is_named_once(model, record, fault, told):
    y, u = fault(record.outputs[0][:, 0], np.arange(200)), record.inputs[0]
    with pytest.warns(oc.SensorWarning) as caught:
        found = oc.estimate_state(model, y, inputs=u)
        online = oc.Filter(model)
        for k in range(200):
            online.update(y[k])
            online.advance(u[k])
    batch, live = (str(w.message) for w in caught if "no longer fits" in str(w.message))
    assert told in batch and batch == live and f"sample {found.faulty.argmax()}," in batch


def test_an_offset_of_half_the_noise_is_noticed_in_time(oscillator, model):
    runs = oscillator.runs(20, 700, seed=3, **NOISY)
    with pytest.warns(oc.SensorWarning, match="too high"):
        found = oc.estimate_state(model, np.array(runs.outputs) + 0.05, inputs=runs.inputs)
    assert found.faulty[:, -1].all()


@pytest.mark.parametrize(("gain", "told"), [(0, "stuck"), (1e-3, "almost nothing")])
def test_a_faint_sensor_is_not_taken_for_a_system_at_rest(mems, gain, told):
    model = oc.fit_direct(mems[0], oc.Polynomial(3))
    with pytest.warns(oc.SensorWarning, match=told):
        found = oc.estimate_state(model, gain * np.array(mems[2].outputs), noise=0.05)
    assert found.faulty[:, -1].all()


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_limit_that_training_reached_is_no_stuck_sensor():
    def tank(seed):
        u, level = np.random.default_rng(seed).uniform(0, 1.5, 60).repeat(20), [5.0]
        for flow in u[:-1]:
            level.append(min(0.9 * level[-1] + flow, 10))
        return oc.Trajectories(None, level, inputs=u)

    assert np.sum(tank(1).outputs[0] == 10) > 50
    oc.estimate_state(oc.fit_direct(tank(0), LINEAR, delays=1), tank(1))


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_long_record_may_hold_a_burst_of_errors(oscillator, model):
    run = oscillator.runs(1, 600, seed=4, **NOISY)
    y = run.outputs[0].copy()
    y[500:514, 0] += 0.4 * (-1) ** np.arange(14)
    oc.estimate_state(model, y, inputs=run.inputs[0])


def test_a_real_jump_is_followed(oscillator, model, record):
    y, u = record.outputs[0] + 0, record.inputs[0]
    kick = np.array([np.linalg.matrix_power(oscillator.A, k) @ [8, 0] for k in range(100)])
    y[100:] += kick[:, :1]
    with pytest.warns(oc.SensorWarning):
        found = oc.estimate_state(model, y, inputs=u)
    assert np.abs(found.states[100:] - record.states[0][100:] - kick)[20:].max() < 0.4


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_coarse_sensor_at_rest_is_not_stuck(oscillator):
    y = oscillator.runs(20, 200, seed=1).outputs
    oc.estimate_state(oc.fit_direct(oscillator.runs(), LINEAR), np.round(y, 1), noise=0.1)


def test_far_starts_and_inputs_are_named_with_their_range(model):
    with pytest.warns(oc.ExtrapolationWarning, match="start of 'x2' is 50, .* range of -"):
        model.predict([[0, 0], [0, 50]], 1, [0])
    with pytest.warns(oc.ExtrapolationWarning, match="Input 'u1' is -30"):
        model.predict([0, 0], 2, [0, -30])
    online = oc.Filter(model)
    with pytest.warns(oc.ExtrapolationWarning, match="Input 'u1' is 30") as told:
        online.advance(30)
        online.advance(30)
    assert len(told) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda online: online.update([1, 2]), "y is .*each of: y1"),
        (lambda online: online.update(np.inf), "y is inf"),
        (lambda online: online.update(1, states=[1]), "states is"),
        (lambda online: online.advance(), "u is None"),
        (lambda online: online.advance(np.nan), "u is nan"),
    ],
)
def test_bad_arguments_are_refused(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(oc.Filter(model))
