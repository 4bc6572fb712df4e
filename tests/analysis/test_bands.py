from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc

LINEAR = oc.Polynomial(1)


def test_widths_match_gaussian_theory(oscillator):
    model = oc.fit_direct(oscillator.runs(driven=True), LINEAR)
    validation = oscillator.runs(1500, 11, seed=1, process=0.1, driven=True)
    bands = oc.forecast_bands(model, validation)
    # A is 0.95 times a rotation, so each step adds its variance to both states alike.
    deviation = 0.1 * np.sqrt((1 - 0.95 ** (2 * np.arange(11))) / (1 - 0.95**2))
    for widths in (*bands.states.T, *bands.outputs.T):
        np.testing.assert_allclose(widths, 1.645 * deviation, rtol=0.08, atol=1e-9)


def test_the_width_allows_for_one_more_run():
    model = oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1]))
    validation = oc.Trajectories(np.arange(1, 20)[:, None, None] * [[0], [1]])
    # Split conformal prediction takes the errors of rank 0.9 · 20 and 0.5 · 20.
    assert 18 <= oc.forecast_bands(model, validation).states[1, 0] <= 19
    assert 10 <= oc.forecast_bands(model, validation, 0.5).states[1, 0] <= 10.5


def test_widths_follow_an_error_that_grows_with_the_start():
    def runs(seed):
        rng = np.random.default_rng(seed)
        factors = 1 + 0.02 * rng.normal(size=(600, 4, 1))
        return oc.Trajectories(rng.uniform(0, 10, (600, 1, 1)) * factors.cumprod(axis=1))

    model, starts = oc.fit_dynamics(runs(0)), np.array([[1.0], [3], [9]])
    lower, upper = oc.forecast_bands(model, runs(1)).around(model.predict(starts, 1))
    half = (upper.states - lower.states)[:, 1] / 2
    np.testing.assert_allclose(half, 1.645 * 0.02 * starts, rtol=0.3)


def test_bands_narrow_as_a_run_dies_down(mems):
    train, validation, test = mems
    bands = oc.forecast_bands(oc.fit_direct(train, oc.Polynomial(3)), validation)
    for start in (0, 5, 20):
        assert bands.coverage(test.between(start)) == pytest.approx(0.9, abs=0.05)


def test_bands_bridge_horizons_at_which_no_state_was_read(oscillator):
    model = oc.fit_direct(oscillator.runs(100, process=0.1), LINEAR)
    validation, test = (oscillator.runs(200, 14, seed=seed, process=0.1) for seed in (1, 2))
    x = np.where(np.arange(14)[:, None] % 5, np.nan, validation.states)
    bands = oc.forecast_bands(model, replace(validation, states=x))
    deviation = 0.1 * np.sqrt((1 - 0.95 ** (2 * np.arange(1, 14))) / (1 - 0.95**2))
    ratio = bands.states[1:] / (1.645 * deviation[:, None])
    assert ratio.min() > 0.85 and ratio.max() < 3 and 0.88 < bands.coverage(test) < 0.99


def test_bands_between_readings_include_the_error_of_guessed_states(oscillator):
    model = oc.fit_direct(oscillator.runs(100), LINEAR)
    doubtful = oc.fit_direct(oscillator.runs(100, process=0.1), LINEAR).uncertainty
    validation = oscillator.runs(20, 11, seed=1)
    x = np.where(np.arange(11)[:, None] % 5, np.nan, validation.states)
    bands = oc.forecast_bands(replace(model, uncertainty=doubtful), replace(validation, states=x))
    np.testing.assert_allclose(bands.states[:, 0], 0.1645 * (np.arange(11) % 5 > 0), atol=0.025)


@pytest.mark.parametrize(("delays", "stride"), [(1, 1), (3, 2)])
def test_bands_keep_their_promise_on_new_runs(mems, in_other_units, delays, stride):
    train, validation, test = map(in_other_units, mems)
    model = oc.fit_direct(train, oc.Polynomial(2), delays=delays, stride=stride)
    bands = oc.forecast_bands(model, validation)
    assert bands.coverage(test) == pytest.approx(0.9, abs=0.05)
    x = np.array(test.states)
    lower, upper = bands.around(model.predict(x[:, :delays].squeeze(), 31 - delays))
    inside = (lower.states[:, 1:] <= x[:, delays:]) & (x[:, delays:] <= upper.states[:, 1:])
    assert inside.mean() == pytest.approx(0.9, abs=0.05)


def test_one_long_run_with_sparse_readings(oscillator):
    model = oc.fit_direct(oscillator.runs(), LINEAR)
    validation = oscillator.runs(1, 4000, seed=1, process=0.1)
    y = np.where(np.arange(4000)[:, None] % 3, np.nan, validation.outputs[0])
    bands = oc.forecast_bands(model, replace(validation, outputs=y), steps=20)
    assert np.isfinite(bands.outputs).all()
    test = oscillator.runs(300, seed=2, process=0.1)
    assert bands.coverage(test) == pytest.approx(0.9, abs=0.04)


def test_what_cannot_be_calibrated_is_infinite_or_refused(oscillator):
    model = oc.fit_direct(oscillator.runs(), LINEAR)
    bands = oc.forecast_bands(model, oscillator.runs(20, 5).without_outputs(), steps=6)
    assert np.isinf(bands.states[5:]).all() and np.isinf(bands.outputs).all()
    with pytest.raises(ValueError, match="bands reach 6"):
        bands.around(model.predict([0, 0], 7))
    with pytest.raises(ValueError, match="level"):
        oc.forecast_bands(model, oscillator.runs(), 90)
    with pytest.raises(ValueError, match="limit"):
        oc.forecast_bands(model, oscillator.runs(), steps=10**9)


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_bands_name_the_starts_from_which_only_the_time_would_tell_the_error(seed):
    def bursts(seed):  # quiet until sample 20, so that errors come at a time and not at a horizon
        kicks = np.random.default_rng(seed).normal(size=(150, 40, 1))
        return oc.Trajectories(kicks * np.where(np.arange(40) < 20, 0.01, 1)[:, None])

    model, validation, test = oc.fit_dynamics(bursts(seed)), bursts(seed + 1), bursts(seed + 2)
    with pytest.warns(UserWarning, match=r"From samples 1[5-9] to (1[7-9]|20) .* hold only [67]"):
        bands = oc.forecast_bands(model, validation)
    assert min(bands.coverage(test.between(start)) for start in (0, 7, 11, 25)) > 0.85
    cut = oc.forecast_bands(model, validation.between(19))
    assert cut.coverage(test.between(19)) == pytest.approx(0.9, abs=0.03)


def test_a_forecast_from_an_estimate_gets_wider_bands(oscillator):
    noisy = {"process": 0.05, "sensor": 0.5}
    model = oc.fit_direct(oscillator.runs(200, **noisy), LINEAR)
    bands = oc.forecast_bands(model, oscillator.runs(400, seed=1, **noisy))
    test = oscillator.runs(400, seed=2, **noisy)
    lower, upper = bands.around(oc.estimate_state(model, test.between(0, 4)).predict(8))
    x = np.array(test.states)[:, 3:12]
    inside = (lower.states <= x) & (x <= upper.states)
    assert inside.mean(axis=(0, 2)) == pytest.approx(0.9, abs=0.05)


def test_bands_follow_each_forecasts_own_error():
    system = oc.systems.Mems.printed()  # its runs settle into one swing, and so do their errors
    train, validation, test = (system.simulate(150, seed=seed) for seed in (20, 21, 22))
    model = oc.fit_direct(train, oc.Compressed(29), validation=validation)
    bands, forecast = oc.forecast_bands(model, validation), model.predict_from(test)
    lower, upper = bands.around(forecast)
    held = ((lower.states <= test.states) & (test.states <= upper.states)).mean(axis=(1, 2))
    assert held.mean() == pytest.approx(0.9, abs=0.04) and held.std() < 0.14
    alone = bands.around(model.predict(test.states[3][0], steps=1))[1]
    np.testing.assert_allclose(alone.states, upper.states[3, :2])


def test_a_users_observable_is_not_asked_about_forecast_states():
    def root(x):
        asked.append(x)
        return np.sqrt(x[:, 0])

    asked, data = [], oc.Trajectories(np.arange(1, 21)[:, None, None] * 0.7 ** np.c_[:9] + 1)
    model = oc.fit_dynamics(data, oc.Custom(root))
    asked.clear()
    oc.forecast_bands(model, data).around(model.predict([21], 5))
    assert np.isin(np.vstack(asked), data.states).all()


def estimated(bands, heard, truth, inputs=None, **options):
    """Which true states lie within the bands of a forecast from the end of ``heard``."""
    forecast = oc.estimate_state(bands.model, heard, **options).predict(truth.shape[1] - 1, inputs)
    lower, upper = bands.around(forecast)
    return (lower.states <= truth) & (truth <= upper.states)


@pytest.mark.parametrize("doubt", [0.3, 3])
def test_bands_from_an_estimate_hold_though_the_filter_misjudges_its_error(oscillator, doubt):
    noisy = {"process": 0.05, "sensor": 0.3, "driven": True}
    model = oc.fit_direct(oscillator.runs(100, **noisy), LINEAR)
    known = replace(model.uncertainty, process_root=doubt * model.uncertainty.process_root)
    validation, test = (oscillator.runs(200, 20, seed=seed, **noisy) for seed in (1, 2))
    bands = oc.forecast_bands(replace(model, uncertainty=known), validation)
    x, u = np.array(test.states)[:, 11:], np.array(test.inputs)[:, 11:]
    held = estimated(bands, test.between(0, 12), x, u).mean(axis=(0, 2))
    assert held == pytest.approx(0.9, abs=0.06)


@pytest.mark.filterwarnings("ignore::ocbook.SensorWarning")
def test_clean_validation_runs_get_the_noise_of_each_sensor_in_turn():
    system = oc.systems.FiniteClosure()
    train, validation, test = (system.simulate(150, seed=seed) for seed in (20, 21, 22))
    bands = oc.forecast_bands(oc.fit_direct(train, oc.Polynomial(3)), validation)
    for level in (0.02, 0.2):
        heard, noise = test.with_noise(level).between(0, 8), level * np.std(test.outputs)
        held = estimated(bands, heard, np.array(test.states)[:, 7:], noise=noise)
        assert held.mean() == pytest.approx(0.9, abs=0.05)


def test_a_record_may_be_longer_and_more_ragged_than_the_validation_runs(oscillator):
    noisy = {"process": 0.05, "sensor": 0.3}
    model = oc.fit_direct(oscillator.runs(100, **noisy), LINEAR, delays=2)
    bands = oc.forecast_bands(model, oscillator.runs(100, 15, seed=1, **noisy))
    test = oscillator.runs(120, 50, seed=2, **noisy)
    y = np.array(test.outputs)[:, :40]
    y[::2, 36:] = np.nan
    held = estimated(bands, y, np.array(test.states)[:, 39:])
    assert [held[::2].mean(), held[1::2].mean()] == pytest.approx([0.9, 0.9], abs=0.06)


def test_only_the_same_model_is_accepted(oscillator, tmp_path):
    model, other = (oc.fit_direct(oscillator.runs(sensor=s), LINEAR) for s in (0.1, 0.2))
    bands = oc.forecast_bands(model, oscillator.runs(seed=1))
    oc.save(model, tmp_path / "model.safetensors")
    bands.around(oc.load(tmp_path / "model.safetensors").predict([0, 0], 3))
    with pytest.raises(ValueError, match="not made by the model"):
        bands.around(other.predict([0, 0], 3))


@pytest.mark.parametrize(("runs", "level", "needed"), [(4, 0.9, 9), (40, 0.99, 99), (1, 0.8, 4)])
def test_too_few_runs_are_counted(oscillator, runs, level, needed):
    model = oc.fit_direct(oscillator.runs(), LINEAR)
    with pytest.warns(UserWarning, match=f"need {needed} validation runs"):
        oc.forecast_bands(model, oscillator.runs(runs), level)


@pytest.mark.filterwarnings("ignore:90 % bands need")
def test_with_few_runs_calm_later_samples_do_not_narrow_the_bands(mems):
    train, validation, test = mems
    model = oc.fit_direct(train, oc.Polynomial(3))
    covered = [
        oc.forecast_bands(model, validation[k : k + 5]).coverage(test) for k in range(0, 30, 5)
    ]
    assert np.mean(covered) > 0.85
