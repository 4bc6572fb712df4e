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


def test_the_width_is_the_conformal_order_statistic():
    model = oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1]))
    validation = oc.Trajectories(np.arange(1, 20)[:, None, None] * [[0], [1]])
    assert oc.forecast_bands(model, validation).states[1] == pytest.approx(18)
    assert oc.forecast_bands(model, validation, 0.5).states[1] == pytest.approx(10)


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
