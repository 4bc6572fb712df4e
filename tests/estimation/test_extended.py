from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

import ocbook as oc
from ocbook.estimation.covariances import measure_uncertainty

MEMS = oc.systems.Mems(dt=0.25)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Equations(oc.StateSpaceModel):
    """The true resonator, so that only the filter and the export are tested."""

    def step(self, s, u):
        for _ in range(4):
            s = s + self.dt / 4 * MEMS.rhs(s + self.dt / 8 * MEMS.rhs(s, u), u)
        return s

    def readout(self, s, u):
        return MEMS.output(s)


def runs(count, seed):
    u = np.random.default_rng(seed).uniform(-1, 1, (count, 31, 1))
    return MEMS.simulate(count, seed=seed, inputs=u)


@pytest.fixture(scope="module")
def model():
    train = runs(50, 0)
    linear = oc.fit_direct(train, oc.Polynomial(1), automatic=False)
    model = Equations(**{field.name: getattr(linear, field.name) for field in fields(Equations)})
    return replace(model, uncertainty=measure_uncertainty(model, train, None))


def test_a_precise_nonlinear_model_finds_the_state_with_honest_intervals(model):
    test = runs(20, 1)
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
