"""``fit_state_space`` on driven plants whose equations are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ocbook as oc
from ocbook.applied.control.process import STEP

pytestmark = pytest.mark.filterwarnings("error", "ignore::ocbook.ExtrapolationWarning")
CUBE = oc.Custom({"cube": lambda x: x[:, 0] ** 3})


def duffing(seed, samples=1500, noise=0.0):
    generator = np.random.default_rng(seed)
    u, y = generator.uniform(-1, 1, samples), np.zeros(samples)
    for k in range(2, samples):
        y[k] = 1.2 * y[k - 1] - 0.7 * y[k - 2] - 0.2 * y[k - 1] ** 3 + 0.3 * u[k - 1]
    return oc.Trajectories(None, y + noise * generator.normal(size=samples), inputs=u)


def valve(seed, samples=1200, noise=0.0):
    """A saturating valve, then dead time, then two lags."""
    generator = np.random.default_rng(seed)
    u = generator.uniform(-1, 1, samples // 3).repeat(3)
    y = lfilter([0, 0, 0, 0, 0.3], [1, -1, 0.3], np.tanh(3 * u))
    return oc.Trajectories(None, 20 + y + noise * generator.normal(size=samples), inputs=5 + u)


def error(model, test):
    return np.sqrt(np.mean((model.predict_from(test, 49).states[0] - test.states[0][49:]) ** 2))


@pytest.fixture(scope="module")
def hidden():
    return oc.fit_state_space(valve(0, noise=0.02), hidden=4, rest={"y1": 20, "u1": 5})


def test_the_default_finds_a_cubic_spring_exactly():
    model = oc.fit_state_space(duffing(0))
    assert error(model, duffing(1)) < 1e-8
    assert model.choices.to_frame().outcome["model"].startswith("cubic")


def test_shooting_removes_the_bias_of_noise_and_the_file_keeps_the_functions(tmp_path):
    oc.save(oc.fit_state_space(duffing(0, noise=0.1), CUBE, delays=2), tmp_path / "model")
    model = oc.load(tmp_path / "model", [CUBE])
    after = model.step(np.array([[0.5, 0, 0], [1, 0, 0], [0, 1, 0]]), np.zeros((3, 1)))
    assert_allclose(after[:, 0], [0.575, 1, -0.7], atol=0.04)


def test_hidden_states_follow_dead_time_and_saturation_and_rest_where_told(hidden):
    assert hidden.hidden == 4 and error(hidden, valve(1)) < 0.02
    still = oc.Trajectories(None, np.full(99, 20.0), inputs=np.full(99, 5.0))
    assert_allclose(hidden.predict_from(still).outputs, 20)


def test_the_rest_of_the_library_takes_hidden_states(hidden, tmp_path):
    oc.save(hidden, tmp_path / "model")
    model, test = oc.load(tmp_path / "model"), valve(1, noise=0.02)
    assert oc.score(model, test) == oc.score(hidden, test)
    assert "hidden states" in repr(model)
    bands = oc.forecast_bands(model, valve(2, noise=0.02), steps=50)
    # From 23 independent forecasts, a 90 % band holds 94 % of their errors: 1.88 deviations.
    assert np.median(bands.outputs) == pytest.approx(1.88 * 0.02, rel=0.2)
    forecast = model.predict_from(test).outputs.ravel()
    drawn = [line.get_ydata() for line in oc.plots.forecast(model, test).axes[0].lines]
    assert any(np.array_equal(curve, forecast) for curve in drawn)
    filtered = oc.estimate_state(model, test.outputs[0][:200], inputs=test.inputs[0][:200])
    assert_allclose(filtered.states[60:], valve(1).states[0][60:200], atol=0.08)
    # The lags have a gain of 1, so a step settles at tanh(3 · step).
    step = STEP * model.input_channels.scale[0]
    settled = oc.process_summary(model, {"u1": 5}).responses[0, -1, 0]
    assert settled == pytest.approx(np.tanh(3 * step) / step, rel=0.1)


def test_a_filter_that_trusts_its_law_allows_for_the_noise_that_the_law_followed(hidden):
    test = valve(1, noise=0.02)
    filtered = oc.estimate_state(hidden, test.outputs[0], inputs=test.inputs[0])
    misses = (filtered.states - valve(1).states[0])[50:] / filtered.std[50:]
    assert 0.5 < np.sqrt(np.mean(misses**2)) < 2


def test_ten_minutes_of_two_heaters_get_a_model_that_beats_least_squares(heaters):
    train, test = (
        oc.Trajectories(None, run.states[0][::5], inputs=run.inputs[0][::5])
        for run in map(heaters, (0, 9))
    )
    model = oc.fit_state_space(train)
    assert error(model, test) < min(1, error(oc.fit_direct(train, oc.Polynomial(1)), test))


def test_outputs_with_gaps_and_feedthrough_beside_measured_states(oscillator):
    def sensed(seed):
        runs = oscillator.runs(3, 100, seed=seed, driven=True)
        y = np.array(runs.states)[..., :1] ** 2 + 2 * np.array(runs.inputs)
        y[:, ::4] = np.nan
        return oc.Trajectories(runs.states, y, inputs=runs.inputs)

    scores = oc.score(oc.fit_state_space(sensed(0), oc.Polynomial(2)), sensed(1))
    assert min(vars(scores).values()) > 0.9999


def test_a_dictionary_that_explodes_is_reported():
    with pytest.warns(UserWarning, match="explodes"):
        oc.fit_state_space(valve(0, 150, noise=0.1), oc.Polynomial(5), delays=3)


def test_a_search_ranks_both_kinds_of_model_and_resumes(tmp_path):
    lifted = {"dictionary": oc.Polynomial(3), "delays": 2, "state_space": True}
    for _ in range(2):
        options = {"seeds": 1, "folder": tmp_path, "progress": False}
        found = oc.search(duffing(0, 400), duffing(1, 400), [oc.Polynomial(1), lifted], **options)
        assert isinstance(found.model, oc.StateSpaceModel) and not any(found.failures)
        assert found.errors[0, 0] < 1e-12 < found.errors[1, 0] < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dictionary": oc.Neural(3)}, "lifted again"),
        ({"dictionary": CUBE, "hidden": 1}, "one of them"),
        ({"hidden": -1}, "hidden must be"),
        ({"hidden": 10**6}, "limit is 30"),
        ({"hidden": 2, "delays": 1}, "delays=1"),
        ({"hidden": 2, "width": 8}, "width asks"),
        ({"delays": 500}, "too few for delays=500"),
        ({"dictionary": oc.Polynomial(9), "delays": 20}, "too many for memory"),
        ({"rest": {"y1": 0}}, "each of y1, u1"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        oc.fit_state_space(duffing(0, 100), **options)


def test_a_position_is_forecast_beyond_where_it_has_been():
    def motor(seed, start):
        u = np.random.default_rng(seed).uniform(-1, 1, 60).repeat(4)
        position = start + lfilter([0, 0, 0.1], [1, -1.5, 0.5], np.tanh(3 * u))
        return oc.Trajectories(None, position, inputs=u)

    model = oc.fit_state_space(motor(0, 0).with_noise(0.01), hidden=1)
    near, far = (model.predict_from(motor(1, start)).outputs for start in (0, 100))
    assert_allclose(far - near, 100, atol=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_units_leave_the_linear_law_for_a_sensor_that_saturates(seed):
    def titration(seed):
        u = np.random.default_rng(seed).uniform(-1, 1, 125).repeat(8)
        x = lfilter([0, 0.05, 0.05], [1, -1.5, 0.6], u)
        return oc.Trajectories(None, np.tanh(4 * x) + 0.3 * x, inputs=u)

    model = oc.fit_state_space(titration(5).with_noise(0.03), hidden=2, seed=seed)
    assert error(model, titration(6)) < 0.05  # a linear law has 0.25


def lags(seed, gain=2.0, samples=400):
    """The noisy output and the input of a second-order plant."""
    generator = np.random.default_rng(seed)
    u = generator.uniform(-1, 1, samples // 10).repeat(10)
    y = lfilter(gain * np.array([0, 0.06, 0.04]), [1, -1.5, 0.6], u)
    return y + 0.01 * generator.normal(size=samples), u


def test_a_few_samples_with_a_gap_start_a_forecast_and_the_export_has_the_plants_order():
    (y, u), (later, v) = lags(0), lags(1)
    model = oc.fit_state_space(oc.Trajectories(None, y, inputs=u), hidden=1)
    assert model.delays > 6 and oc.to_control(model, about=[0]).nstates == 2
    given = model.predict(later[100:106], 50, v[105:156], past_inputs=v[100:105])
    assert_allclose(given.outputs[:, 0], later[105:156], atol=0.06)
    gappy = np.where(np.arange(300) == 2, np.nan, later[100:])
    forecast = model.predict_from(oc.Trajectories(None, gappy, inputs=v[100:]), start=5)
    assert_allclose(forecast.outputs[0, :, 0], later[105:], atol=0.06)


def test_drift_leaves_the_gain():
    y, u = lags(2)
    drifting = oc.Trajectories(None, y + np.linspace(0.6, -0.6, len(y)), inputs=u)
    plant = oc.to_control(oc.fit_state_space(drifting, hidden=2), about={"u1": 0})
    assert plant.dcgain() == pytest.approx(2, rel=0.05)


def test_conditions_logarithms_and_a_late_start_give_exact_growth():
    def cultures(doses):
        rates = 0.05 + 0.1 * np.array(doses)
        x = np.exp(np.outer(rates, np.arange(12)) + np.cos(np.arange(len(doses)))[:, None])
        x[:, :2] = 1  # before the start, the runs follow no law
        return oc.Trajectories(x[..., None], conditions={"dose": doses})

    model = oc.fit_state_space(cultures([1.0, 2, 3, 4] * 3), log=True, start=2)
    test = cultures([1.5, 3.5])
    assert_allclose(model.predict_from(test).states, np.array(test.states)[:, 2:], rtol=1e-6)


def carriage(seed, pulse, samples=900):
    """A mass with dry friction that is made to repeat one motion, and is pushed now and then."""
    generator = np.random.default_rng(seed)
    wanted = np.sin(2 * np.pi * np.arange(samples) / 150) ** 3
    pushes = pulse * generator.choice([-1, 0, 0, 1], samples // 3).repeat(3)
    position, speed, force = np.zeros((3, samples + 1))
    for k in range(samples):
        force[k] = 20 * (wanted[k] - position[k]) - 8 * speed[k] + pushes[k]
        speed[k + 1] = 0.9 * speed[k] + 0.05 * (force[k] - 0.5 * np.tanh(3 * speed[k]))
        position[k + 1] = position[k] + 0.05 * speed[k]
    read = position[:-1] + 1e-3 * generator.normal(size=samples)
    return oc.Trajectories(None, read, inputs=force[:-1])


def test_a_repeated_motion_under_feedback_gives_a_law_that_answers_pushes():
    model = oc.fit_state_space(carriage(0, pulse=0), hidden=1)
    assert error(model, carriage(1, pulse=6, samples=300)) < 0.04
