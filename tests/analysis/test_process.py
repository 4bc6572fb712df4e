import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ocbook as oc

LINEAR = oc.Polynomial(1)
U = np.repeat(np.random.default_rng(0).normal(size=300), 5)


def summary_of(b, a, noise=0.0, **options):
    record = oc.Trajectories(None, 20 + lfilter(b, a, U), 0.5, inputs=U).with_noise(noise)
    return oc.process_summary(oc.fit_direct(record, LINEAR), **options)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 0.002), (0.03, 0.1)])
def test_a_first_order_plant_with_dead_time(noise, tolerance):
    pole = np.exp(-0.5 / 8)
    summary = summary_of([0] * 5 + [-3 * (1 - pole)], [1, -pole], noise, about={"u1": 1})
    row = summary.to_frame().loc["u1", "y1"]
    assert (row["response"], row["dead time"]) == ("settles", 2)
    assert_allclose([row["gain"], row["time constant"]], [-3, 8], rtol=tolerance)
    assert_allclose(summary.rest, [1, 17], rtol=tolerance)
    exact = -3 * (1 - np.exp(-np.maximum(summary.time - 2, 0) / 8))
    assert_allclose(summary.responses[0, :, 0], exact, atol=3 * tolerance)


def test_a_spring_agrees_with_python_control():
    plant = control.tf([2], [1, 0.4, 1]).sample(0.5)
    row = summary_of([0, *plant.num[0][0]], plant.den[0][0]).to_frame().iloc[0]
    known = control.step_info(plant)
    found = row[["gain", "overshoot", "settling time", "dead time"]].astype(float)
    assert_allclose(found, [2, known["Overshoot"] / 100, known["SettlingTime"], 0], rtol=1e-3)


def test_an_integrator_has_a_rate_but_no_gain_or_rest():
    summary = summary_of([0, 0, 0.1], [1, -1], about={"u1": 1}, steps=3000)
    row = summary.to_frame().iloc[0]
    assert (row["response"], row["dead time"]) == ("ramps", 0.5)
    assert row["rate"] == pytest.approx(0.2, rel=1e-3)
    assert np.isnan([row["gain"], row["time constant"], summary.rest["y1"]]).all()


@pytest.mark.parametrize(("pole", "kind"), [(1.1, "grows"), (-1, "oscillates")])
def test_a_plant_that_never_settles_has_no_gain(pole, kind):
    u = U[::5].reshape(20, 15, 1)
    runs = oc.Trajectories(lfilter([0, 1], [1, -pole], u, axis=1), inputs=u)
    summary = oc.process_summary(oc.fit_direct(runs, LINEAR, stable=False), steps=3000)
    assert summary.table["response"].item() == kind
    assert np.isnan([summary.table["gain"].item(), summary.rest["x1"]]).all()
    assert np.isfinite(summary.responses).all()


def test_each_input_reaches_its_own_channel():
    u = np.random.default_rng(0).normal(size=(200, 2)) * [1e-3, 1e4]
    x = lfilter([0, 0.5], [1, -0.5], u * [7, 1e-6], axis=0)
    summary = oc.process_summary(oc.fit_direct(oc.Trajectories(x, inputs=u), LINEAR))
    assert_allclose(summary.table["gain"], [7, 0, 0, 1e-6], rtol=1e-6)
    assert len(oc.plots.step_responses(summary).axes) == 2


def test_a_nonlinear_gain_depends_on_where_it_is_taken():
    u = np.random.default_rng(0).uniform(0, 2, (20, 20, 1))
    runs = oc.Trajectories(lfilter([0, 0.5], [1, -0.5], u**2, axis=1), inputs=u)
    model = oc.fit_state_space(runs, progress=False)
    for level in (0.5, 1.4):
        summary = oc.process_summary(model, {"u1": level})
        found = summary.rest["x1"], summary.table["gain"].item()
        assert_allclose(found, [level**2, 2 * level + u.std() / 2], atol=0.05)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no inputs"):
        oc.process_summary(oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1])))
    with pytest.raises(ValueError, match="any of: u1"):
        summary_of([0, 1], [1, -0.5], about={"y2": 0})
