from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc

TRAIN, _, FULL = oc.systems.Mems().simulate(30, steps=12).split()
TEST = FULL.pieces([(run, 0, 5 + run % 4) for run in range(len(FULL))])


def r2(pairs, training):
    truth, predicted = (np.concatenate(side) for side in zip(*pairs, strict=True))
    mean, deviation = np.concatenate(training).mean(0), np.concatenate(training).std(0)
    error, spread = (truth - predicted) / deviation, (truth - mean) / deviation
    return 1 - np.nansum(error**2) / np.nansum(spread**2)


def test_the_four_scores_follow_their_definitions_with_missed_readings():
    model = oc.fit_direct(TRAIN, oc.Polynomial(2))
    test = replace(TEST, outputs=[np.where(y > 0.5, np.nan, y) for y in TEST.outputs])
    one, many, now, later = [], [], [], []
    for x, y in zip(test.states, test.outputs, strict=True):
        psi = model.lift(x)
        rolled = np.array([np.linalg.matrix_power(model.K, k) @ psi[0] for k in range(1, len(x))])
        one.append((x[1:], psi[:-1] @ model.K[:2].T))
        many.append((x[1:], rolled[:, :2]))
        now.append((y, psi @ model.W_h.T))
        later.append((y[1:], rolled @ model.W_h.T))
    expected = [r2(p, TRAIN.states) for p in (one, many)] + [
        r2(p, TRAIN.outputs) for p in (now, later)
    ]
    assert oc.score(model, test).to_frame().iloc[0].tolist() == pytest.approx(expected)
    labels = ["next state", "state forecast", "present output", "output forecast"]
    assert oc.score(model, test).to_series()[labels].tolist() == pytest.approx(expected)
    assert all(label in repr(oc.score(model, test)) for label in labels)


def test_centring_removes_the_credit_for_an_offset():
    model = oc.fit_dynamics(oc.Trajectories([-1, 0, 1]))
    model = replace(model, K=np.array([[0, 10.0], [0, 1]]))
    data = oc.Trajectories([0, 9, 10, 11])
    assert oc.score(model, data).n_step == pytest.approx(150 / 151)
    assert oc.score(model, data, centred=True).n_step == pytest.approx(0)
    errors = oc.error_by_horizon(model, data)["x1"] * model.state_channels.scale[0]
    assert errors.tolist() == pytest.approx([1, 0, 1])


def test_a_model_without_outputs_has_no_output_score():
    scores = oc.score(oc.fit_dynamics(TRAIN), TEST)
    assert np.isnan([scores.output, scores.n_step_output]).all()
    assert scores.one_step == pytest.approx(
        oc.score(oc.fit_direct(TRAIN, oc.Polynomial(1)), TEST).one_step
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"dt": 1.0}, "dt = 1"), ({"state_names": ["velocity", "heat"]}, "same channels")],
)
def test_data_of_another_kind_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        oc.score(oc.fit_dynamics(TRAIN), replace(TEST, **change))


@pytest.mark.parametrize(
    "scorer", [oc.score, oc.forecast_error, oc.error_by_horizon, oc.forecast_bands]
)
def test_swapped_arguments_and_short_runs_are_named(scorer):
    model = oc.fit_dynamics(TRAIN, delays=3)
    with pytest.raises(TypeError, match="model is a Trajectories"):
        scorer(TEST, model)
    with pytest.raises(ValueError, match="too few for delays=3"):
        scorer(model, TEST.between(0, 2))
    with pytest.raises(ValueError, match="4 samples.*longer runs"):
        scorer(model, TEST.between(0, 3))
