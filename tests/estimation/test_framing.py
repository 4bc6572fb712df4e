"""Estimates, bands, spectra and the export of a model with logarithms and conditions."""

import control
import numpy as np
import pytest

import ocbook as oc


def cultures(seed, runs=120):
    """log x⁺ = 0.7 log x + 0.3 dose + 0.1 u + noise, read by a sensor with 20 % noise."""
    rng = np.random.default_rng(seed)
    dose, u = np.resize([1.0, 2, 3, 4], runs), rng.normal(size=(runs, 20))
    z = [rng.normal(size=runs)]
    for k in range(19):
        z.append(0.7 * z[-1] + 0.3 * dose + 0.1 * u[:, k] + 0.05 * rng.normal(size=runs))
    x = np.exp(np.stack(z, axis=1))[..., None]
    y = x * np.exp(0.2 * rng.normal(size=x.shape))
    return oc.Trajectories(x, y, inputs=u[..., None], conditions={"dose": dose})


@pytest.fixture(scope="module")
def model():
    return oc.fit_direct(cultures(0), oc.Polynomial(2), log=True)


def test_estimates_use_the_conditions_and_come_in_the_users_units(model):
    test = cultures(1)
    found = oc.estimate_state(model, test)
    assert np.mean(np.abs(found.states - test.states) <= 1.96 * found.std) > 0.92
    assert np.std(np.log(found.states / test.states)[:, 10:]) < 0.075
    online = oc.Filter(model, conditions={"dose": 1})
    for k in range(3):
        online.update(test.outputs[0][k])
        np.testing.assert_allclose(
            [online.state, online.std], [found.states[0, k], found.std[0, k]]
        )
        online.advance(test.inputs[0][k])
    with pytest.warns(oc.SensorWarning, match="Set aside"):
        online.update(-999)
    with pytest.raises(ValueError, match="needs the conditions"):
        oc.Filter(model)
    assert oc.sensor_view(model, test).recovery.min() > 0.95


def test_bands_are_factors(model):
    test = cultures(2)
    forecast = model.predict_from(test)
    bands = oc.forecast_bands(model, cultures(1))
    lower, upper = bands.around(forecast)
    np.testing.assert_allclose(lower.states * upper.states, forecast.states**2)
    inside = (lower.states <= test.states) & (test.states <= upper.states)
    assert inside[:, 1:].mean() == pytest.approx(0.9, abs=0.05)
    forecast = oc.estimate_state(model, test.between(0, 6)).predict(14, test.between(5).inputs)
    lower, upper = bands.around(forecast)
    inside = (lower.states <= test.between(5).states) & (test.between(5).states <= upper.states)
    assert inside.mean() == pytest.approx(0.9, abs=0.05)
    with pytest.warns(oc.ExtrapolationWarning, match="is 1e.09, .* range of 0.0"):
        model.predict([1e9], 0, conditions={"dose": 1})


def test_conditions_are_constants_and_leave_the_export(model):
    assert oc.spectrum(model).notes.count("constant") == 2
    system = oc.to_control(model, about=[np.exp(2.2)], conditions={"dose": 2})
    assert system.operating_point.inputs == pytest.approx([0.6], abs=0.1)
    assert system["log x1", "u1"].dcgain() == pytest.approx(1 / 3, rel=0.1)
    control.dlqr(system, np.eye(system.nstates), 1)


def test_readings_before_the_start_are_left_unused():
    late, test = oc.fit_direct(cultures(0), oc.Polynomial(1), log=True, start=8), cultures(1)
    readings = np.array(test.outputs)
    readings[:, :8] *= 100
    found = oc.estimate_state(late, readings, inputs=test.inputs, conditions=test.conditions)
    assert np.isnan(found.states[:, :8]).all() and not found.set_aside[:, :8].any()
    assert np.mean((np.abs(found.states - test.states) <= 1.96 * found.std)[:, 8:]) > 0.92
    assert oc.sensor_view(late, test).recovery.min() > 0.95
    with pytest.raises(ValueError, match="nothing before sample 8"):
        oc.estimate_state(late, test.between(0, 8))
    with pytest.warns(UserWarning, match="sample 8 or a later one"):
        oc.Filter(late, conditions={"dose": 1})
