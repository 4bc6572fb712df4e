import sys
from dataclasses import replace

import control
import numpy as np
import pytest
from scipy.signal import lfilter

import ocbook as oc


@pytest.mark.parametrize(("delays", "stride"), [(1, 1), (3, 1), (3, 2)])
def test_simulation_equals_predict(delays, stride):
    u = np.random.default_rng(0).uniform(-1, 1, (20, 31, 1))
    data = oc.systems.Mems().simulate(20, inputs=u)
    model = oc.fit_direct(data, oc.Radial(8), delays=delays, stride=stride)
    x0, system = data.states[0][:delays].squeeze(), oc.to_control(model)
    forecast = model.predict_from(data[0], steps=12)
    forecast = replace(forecast, states=forecast.states[0], outputs=forecast.outputs[0])
    blocks = u[0, delays - 1 :][: 12 + stride].reshape(-1, stride)[:, ::-1].T
    response = control.forced_response(
        system, inputs=blocks, initial_state=model.lift(x0, u[0, :delays])
    )
    np.testing.assert_allclose(response.time, forecast.time[::stride])
    np.testing.assert_allclose(
        response.outputs["velocity"], forecast.states[::stride, 1], atol=1e-9
    )
    np.testing.assert_allclose(
        response.outputs["voltage"], forecast.outputs[::stride, 0], atol=1e-9
    )
    assert system.input_labels == ["force[k+1]", "force"][-stride:]


def test_a_linear_system_keeps_its_frequency_response(oscillator):
    system = oc.to_control(oc.fit_direct(oscillator.runs(driven=True), oc.Polynomial(1)))
    truth = control.ss(oscillator.A, oscillator.B, oscillator.C, 0, 0.5)
    assert system["y1", "u1"](np.exp(0.4j)) == pytest.approx(truth(np.exp(0.4j)), abs=1e-8)


def test_awkward_names_and_a_lone_state(oscillator):
    data = replace(oscillator.runs(), state_names=("OD 0.6", "1"), output_names=("1",))
    system = oc.to_control(oc.fit_direct(data, oc.Polynomial(1)))
    assert system.state_labels == system.output_labels == ["OD 0_6", "1", "1'"]
    lone = oc.to_control(oc.fit_dynamics(oc.Trajectories([8, 4, 2, 1])))
    assert control.initial_response(lone, 2, [4, 1]).outputs.ravel() == pytest.approx([4, 2, 1])


def test_deviations_from_an_operating_point_suit_the_design_tools(oscillator):
    A, B, C = oscillator.A, oscillator.B, oscillator.C
    x = np.linalg.solve(np.eye(2) - A, oscillator.drift + 0.4 * B[:, 0])
    model = oc.fit_direct(oscillator.runs(driven=True), oc.Polynomial(1))
    system, truth = oc.to_control(model, about=x), control.ss(A, B, C, 0, 0.5)
    assert system.operating_point.inputs == pytest.approx([0.4])
    assert system.operating_point.outputs == pytest.approx([*x, x[0] + 3])
    ours = system["y1", "u1"]
    assert ours.dcgain() == pytest.approx(truth.dcgain())
    assert control.step_info(ours) == pytest.approx(control.step_info(truth), rel=1e-6)
    assert control.margin(ours) == pytest.approx(control.margin(truth), rel=1e-5)
    gains = (control.dlqr(each, np.eye(2), 1)[0] for each in (system, truth))
    np.testing.assert_allclose(*gains, atol=1e-8)


@pytest.mark.parametrize("finer", [1, 20])
def test_a_point_that_moves_is_refused_however_fine_the_sampling(finer):
    mems = oc.systems.Mems(dt=0.5 / finer, steps=20 * finer)
    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, (20, 21, 1)), finer, axis=1)
    model = oc.fit_direct(mems.simulate(20, inputs=u[:, : mems.steps + 1]), oc.Polynomial(3))
    held = oc.to_control(model, about=[0.5, 0]).operating_point.inputs
    assert held == pytest.approx([0.75], abs=0.15)
    with pytest.raises(ValueError, match="no equilibrium: at best, '.*' changes by"):
        oc.to_control(model, about=[0, 0.5])
    with pytest.raises(ValueError, match="each of: displacement, velocity"):
        oc.to_control(model, about=[0])


@pytest.mark.parametrize("outputs_only", [False, True])
@pytest.mark.parametrize("stride", [1, 3])
def test_feedthrough_and_past_inputs_are_exported(oscillator, outputs_only, stride):
    data = oscillator.runs(driven=True)
    y, u = np.array(data.outputs) + 2 * np.array(data.inputs), np.array(data.inputs)
    data = oc.Trajectories(None if outputs_only else data.states, y, inputs=u)
    model = oc.fit_direct(data, oc.Polynomial(1), delays=3, stride=stride)
    start = model.lift(data.states[0][:3], u[0, :3])
    blocks = u[0, 2:26].reshape(-1, stride)[:, ::-1].T
    found = control.forced_response(
        oc.to_control(model), inputs=blocks, initial_state=start, squeeze=False
    )
    np.testing.assert_allclose(
        found.outputs[-stride:][::-1].T.ravel(), y[0, 3 - stride :, 0][:24], atol=1e-7
    )


def test_an_unstable_rest_is_found_from_its_inputs():
    u = np.random.default_rng(0).normal(size=(20, 10, 1))
    runs = oc.Trajectories(lfilter([0, 1], [1, -1.25], u, axis=1), inputs=u)
    system = oc.to_control(oc.fit_direct(runs, automatic=False), {"u1": 0.5})
    assert system.operating_point.states == pytest.approx([-2], rel=1e-4)


def test_a_missing_package_is_named(oscillator, monkeypatch):
    monkeypatch.setitem(sys.modules, "control", None)
    with pytest.raises(ModuleNotFoundError, match="pip install control"):
        oc.to_control(oc.fit_dynamics(oscillator.runs()))
