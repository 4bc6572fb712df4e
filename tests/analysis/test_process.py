from pathlib import Path

import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ocbook as oc
from ocbook.applied.control.frequency import frequency_response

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


def coloured_record(seed, scale=1.0):
    generator = np.random.default_rng(seed)
    u = np.repeat(generator.uniform(-1, 1, 50), 6)
    noise = lfilter([0.03], [1, -0.7], generator.normal(size=300))
    return oc.Trajectories(None, scale * (lfilter([0, 0.6], [1, -0.8], u) + noise), inputs=u)


def test_standard_errors_match_the_scatter_under_correlated_noise():
    found = []
    for seed in range(30):
        model = oc.fit_direct(coloured_record(seed), delays=2, automatic=False)
        row, response = oc.process_summary(model).table.iloc[0], frequency_response(model)
        k = response.frequencies.searchsorted(0.2)
        true = 0.6 / (np.exp(1j * response.frequencies[k]) - 0.8)
        miss = np.log(response.values[k].item() / true)
        errors = row["gain"] - 3, row["time constant"] + 1 / np.log(0.8), miss.real, miss.imag
        bode = response.gain_std[k].item(), response.phase_std[k].item()
        found.append([errors, (row["gain std"], row["time constant std"], *bode)])
    true, stated = np.sqrt(np.mean(np.square(found), axis=0))
    assert_allclose(np.log(stated / true), 0, atol=0.5)


def test_errors_follow_the_units_and_survive_a_file(tmp_path):
    fits = [oc.fit_direct(coloured_record(0, c), delays=2, automatic=False) for c in (1, 1e6)]
    oc.save(fits[1], tmp_path / "model")
    plain, scaled = (oc.process_summary(m).table for m in (fits[0], oc.load(tmp_path / "model")))
    assert_allclose(scaled["gain std"], 1e6 * plain["gain std"], rtol=1e-4)
    assert_allclose(scaled["time constant std"], plain["time constant std"], rtol=1e-4)


def test_a_model_from_an_older_file_says_that_it_has_no_errors():
    model = oc.load(Path(__file__).parents[1] / "storage/version3/feedthrough.safetensors")
    summary = oc.process_summary(model)
    assert summary.table["gain std"].isna().all() and "older file" in repr(summary)
    with pytest.warns(UserWarning, match="no bands"):
        oc.plots.bode(model)


@pytest.fixture(scope="module")
def hardening():
    """x⁺ = 0.9 x − 0.1 x³ + 0.2 u, which rests where u = (x + x³) / 2."""
    u = np.repeat(np.random.default_rng(0).uniform(-2, 2, 60), 5)
    x = [0.0]
    for push in u[:-1]:
        x.append(0.9 * x[-1] - 0.1 * x[-1] ** 3 + 0.2 * push)
    return oc.fit_state_space(oc.Trajectories(x, inputs=u), oc.Polynomial(3), progress=False)


def test_the_step_is_stated_and_so_is_its_effect(hardening):
    summary = oc.process_summary(hardening, {"u1": 0}, step={"u1": 1})
    assert summary.table[["step", "gain"]].values[0] == pytest.approx([1, 1], rel=1e-3)
    assert "u1 = 0" in summary.notes[0] and "How x1 answers u1 depends" in summary.notes[1]
    assert summary.other_steps["gain"].min() < 0.5
    for step in ({"u1": 0}, {"u2": 1}, 2):
        with pytest.raises(ValueError, match="step is"):
            oc.process_summary(hardening, step=step)


@pytest.mark.parametrize("about", [[1], {"x1": 1}, {"u1": 1}, {"x1": 1, "u1": 1}])
def test_about_means_the_same_in_the_summary_and_the_export(hardening, about):
    summary = oc.process_summary(hardening, about, step={"u1": 1e-3})
    assert_allclose([*summary.rest, summary.table["gain"].item()], [1, 1, 0.5], rtol=2e-3)
    for point in (about, summary.rest):
        with pytest.warns(UserWarning, match="unlike the model"):
            assert oc.to_control(hardening, point).dcgain() == pytest.approx(0.5, rel=2e-3)
    with pytest.raises(ValueError, match="no equilibrium"):
        oc.process_summary(hardening, {"x1": 1, "u1": 0})


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_a_linear_law_has_one_answer():
    x = lfilter([0, 0.5], [1, -0.5], U[:300])
    model = oc.fit_state_space(oc.Trajectories(x, inputs=U[:300]), LINEAR, progress=False)
    assert not any("depends" in note for note in oc.process_summary(model).notes)
    assert oc.to_control(model, {"u1": 1}).dcgain() == pytest.approx(1, rel=1e-3)
