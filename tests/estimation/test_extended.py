from dataclasses import fields, replace

import numpy as np
import pytest

import ocbook as oc
from ocbook.applied.simulator.law import Law
from ocbook.applied.simulator.terms import Terms
from ocbook.applied.uncertainty import dynamics, extended, filtering
from ocbook.applied.uncertainty.covariances import measure_uncertainty
from ocbook.core.models.forecaster import Forecaster

MEMS = oc.systems.Mems(dt=0.25)


class Change:
    """The true resonator's change in one sample, as two observables of (x, u)."""

    def __len__(self):
        return 2

    def __call__(self, both):
        both = both.clip(-10, 10)  # a belief may run away
        s, u = both[:, :2], both[:, 2:]
        for _ in range(4):
            s = s + MEMS.dt / 4 * MEMS.rhs(s + MEMS.dt / 8 * MEMS.rhs(s, u), u)
        return s - both[:, :2]


def with_law(linear, rate, sensor):
    """A model with the channels of ``linear``, whose sensor gives y in the user's units."""
    y = linear.output_channels
    outer = (sensor.outer - y.mean * np.eye(1, sensor.outer.shape[1], 3)) / y.scale
    law = Law(rate, replace(sensor, outer=outer), np.zeros(3), np.ones(3))
    shared = {field.name: getattr(linear, field.name) for field in fields(Forecaster)}
    return oc.StateSpaceModel(law=law, **shared)


def runs(count, seed):
    u = np.random.default_rng(seed).uniform(-1, 1, (count, 31, 1))
    return MEMS.simulate(count, seed=seed, inputs=u)


@pytest.fixture(scope="module")
def model():
    train = runs(50, 0)
    linear = oc.fit_direct(train, oc.Polynomial(1), automatic=False)
    # The true equations, so that only the filter and the export are tested.
    rate = Terms(np.eye(2, 6, 4), (), (Change(),), np.eye(3, 4))
    voltage = oc.Custom(lambda x: MEMS.output(x)[:, 0]).build(np.eye(2))
    sensor = Terms(np.eye(1, 5, 4), (), (voltage,), np.eye(2, 4))
    model = with_law(linear, rate, sensor)
    return replace(model, uncertainty=measure_uncertainty(model, train, None))


def test_a_precise_nonlinear_model_finds_the_state_with_honest_intervals(model):
    test = runs(8, 1)
    noisy, noise = test.with_noise(0.05), 0.05 * np.std(test.outputs)
    filtered, smoothed = (oc.estimate_state(model, noisy, noise=noise, smooth=s) for s in (0, 1))
    for found in (filtered, smoothed):
        errors = np.abs(found.states - test.states)
        assert errors[:, 15:].mean() < 0.04 and np.mean(errors <= 1.96 * found.std) > 0.88
    online = oc.Filter(model, noise=noise)
    for k in range(31):
        online.update(noisy.outputs[3][k])
        np.testing.assert_allclose(online.state, filtered.states[3, k], atol=1e-8)
        online.advance(test.inputs[3][k])


@pytest.mark.parametrize("smooth", [False, True])
def test_on_a_linear_plant_the_extended_filter_is_the_linear_one(oscillator, smooth, monkeypatch):
    monkeypatch.setattr(extended.Extended, "beliefs", dynamics.Dynamics.beliefs)  # not split
    data = oscillator.runs(11, 40, sensor=0.05, driven=True)
    linear = oc.fit_direct(data[:10], oc.Polynomial(1), automatic=False)
    rate = np.insert(linear.K[:2] - np.eye(2, 3), [2], linear.B[:2], axis=1)
    model = with_law(linear, Terms(rate), Terms(np.insert(linear.W_h, 2, 0, axis=1)))
    found, expected = (oc.estimate_state(m, data[10:], smooth=smooth) for m in (model, linear))
    np.testing.assert_allclose(found.states, expected.states, atol=1e-7)
    np.testing.assert_allclose(found.std, expected.std, atol=1e-7)


@pytest.mark.filterwarnings("ignore::ocbook.ExtrapolationWarning", "ignore::ocbook.SensorWarning")
def test_a_plain_law_is_followed_below_zero_though_its_runs_stayed_above():
    def decays(starts, u):
        x = u + (starts - u) * 0.8 ** np.arange(30)
        return oc.Trajectories(x[..., None], 2 * x[..., None], inputs=(u + 0 * x)[..., None])

    train = decays(*np.random.default_rng(0).uniform(1, 20, (2, 8, 1)))
    model = oc.fit_state_space(train, oc.Polynomial(1))
    found = oc.estimate_state(model, decays(np.ones((1, 1)), -5.0))
    assert found.states[0, -1, 0] == pytest.approx(-5, abs=0.05)


def test_beliefs_that_agree_are_merged_without_changing_the_estimate(model, monkeypatch):
    u = np.random.default_rng(4).uniform(-1, 1, (1, 81, 1))
    run = replace(MEMS, steps=80).simulate(1, seed=4, inputs=u).with_noise(0.05)
    merged = oc.estimate_state(model, run, noise=0.05 * np.std(run.outputs))
    monkeypatch.setattr(filtering, "SETTLING", 100)
    apart = oc.estimate_state(model, run, noise=0.05 * np.std(run.outputs))
    assert 0 < np.abs((merged.states - apart.states) / apart.std).max() < 0.5


def test_the_export_is_the_linearisation_at_the_point(model):
    system = oc.to_control(model, about=[0.5, 0])
    assert system.operating_point.inputs == pytest.approx([0.5 + 2 * 0.5**3])
    assert system["displacement", "force"].dcgain() == pytest.approx(1 / (1 + 6 * 0.5**2))
    with pytest.raises(ValueError, match="Give about"):
        oc.to_control(model)
    with pytest.raises(ValueError, match="no equilibrium"):
        oc.to_control(model, about=[0, 0.5])


@pytest.mark.filterwarnings("error::ocbook.SensorWarning")
def test_hidden_states_bridge_a_gap_and_are_exported(oscillator):
    data = oscillator.runs(3, 150, sensor=0.02, driven=True)
    y, u = np.array(data.outputs), np.array(data.inputs)
    train = oc.Trajectories(None, y[:2], inputs=u[:2])
    model = oc.fit_state_space(train, hidden=1, delays=8, progress=False)
    gappy = np.where(np.arange(150)[:, None] // 10 == 9, np.nan, y[2])
    found = oc.estimate_state(model, gappy, inputs=u[2])
    assert np.abs(found.outputs - y[2])[90:100].max() < 0.15
    A, B, C = oscillator.A, oscillator.B, oscillator.C
    gain = C @ np.linalg.solve(np.eye(2) - A, B)
    assert oc.to_control(model, about=[3.5]).dcgain() == pytest.approx(gain.item(), rel=0.05)


@pytest.mark.filterwarnings("error::ocbook.SensorWarning")
def test_the_clock_is_kept_between_its_pulses():
    train, test = oc.systems.Clock().simulate(75, seed=10).split((4, 1))
    model, test = oc.fit_state_space(train, progress=False), test.between(0, 60)
    found = oc.estimate_state(model, test.with_noise(0.05), noise=0.05 * np.std(train.outputs))
    errors = (found.states - test.states) / model.state_channels.scale
    assert np.mean(errors[:, 5:] ** 2, axis=(1, 2)).max() < 0.06


def test_bands_hold_for_a_forecast_from_its_estimate(model):
    test, bands = runs(30, 2), oc.forecast_bands(model, runs(12, 3).between(0, 9))
    heard, noise = test.with_noise(0.05).between(0, 6), 0.05 * np.std(test.outputs)
    later = test.between(5, 9)
    forecast = oc.estimate_state(model, heard, noise=noise).predict(3, later.inputs)
    lower, upper = bands.around(forecast)
    assert 0.85 < np.mean((lower.states <= later.states) & (later.states <= upper.states)) < 0.99
