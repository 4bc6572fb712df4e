"""The recursion for the Jacobian, and the model in the user's units, against plain simulation."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ocbook as oc
from ocbook.applied.autofit import law_folds
from ocbook.applied.simulator.enlarging import mean_of, with_units
from ocbook.applied.simulator.guesses import Form, on_window, with_hidden_states
from ocbook.applied.simulator.record import Record
from ocbook.applied.simulator.shooting import Shooting, refined
from ocbook.applied.simulator.subspace import PastProjection
from ocbook.core.fitting.samples import Samples

STARTS, STEPS = np.array([5, 20]), 30
REST = np.array([31.0, 28]), np.array([29.0, 33])


@pytest.fixture(params=["dictionary", "linear", "units"])
def fit(request):
    """Two states, an output with feedthrough and gaps, two inputs and a resting point."""
    generator = np.random.default_rng(0)
    x, y, u = (30 + 5 * generator.normal(size=(200, width)) for width in (2, 1, 2))
    y[::7] = np.nan
    samples = Samples.of(oc.Trajectories(x, y, inputs=u))
    windows = replace(samples.windows, D=np.array([[0.3, -0.2]]))
    record = Record.of(replace(samples, windows=windows))
    form = Form(4, (samples.states.standardise(REST[0]), samples.inputs.standardise(REST[1])))
    if request.param == "dictionary":
        return on_window(record, oc.Polynomial(2), 2, form)
    fit = with_hidden_states(PastProjection.of(record, 4), 2, replace(form, damped=True))
    if request.param == "linear":
        return fit
    fit = with_units(fit, 4, generator)
    weights = fit.law.weights + 0.05 * generator.normal(size=len(fit.law.weights))
    return replace(fit, law=fit.at_rest(fit.law.with_weights(weights)))


def test_the_normal_equations_are_those_of_the_misfits(fit):
    problem = Shooting(fit, fit.record.stretches(STARTS, STEPS))
    weights = (fit.law.weights - problem.centre)[problem.free] / problem.width[problem.free]
    unknowns = np.append(weights, np.zeros(problem.root[:, 0].size))
    misfits, simulation = problem.attempt(unknowns)
    nudges = 1e-7 * np.eye(len(unknowns))
    above, below = ([problem.attempt(unknowns + d)[0] for d in each] for each in (nudges, -nudges))
    J = np.subtract(below, above).T / 2e-7
    curvature, pull = problem.normal(simulation)
    count = len(weights)
    assert_allclose(pull(misfits), J.T @ misfits, rtol=1e-4, atol=1e-4)
    assert_allclose(curvature.shared, J[:, :count].T @ J[:, :count], rtol=1e-4, atol=1e-3)
    assert_allclose(np.vstack(curvature.cross), J[:, count:].T @ J[:, :count], atol=1e-3)


def test_the_model_in_the_users_units_forecasts_as_the_law_was_fitted(fit):
    model, stretches = fit.model, fit.record.stretches(STARTS, STEPS)
    windows = model.view(fit.record.windows)
    x, y = model.rollout(windows.states(STARTS), windows.u[stretches.rows.T])
    made = np.dstack([model.state_channels.standardise(x), model.output_channels.standardise(y)])
    e = fit.law.simulate(fit.belief(STARTS)[0], stretches.v)
    assert_allclose(stretches.targets - made.swapaxes(0, 1), stretches.misfits(fit.law, e))


def test_any_weights_leave_the_resting_point_at_rest(fit):
    s, u = fit.law.decode(fit.rest[None, : fit.law.size]), REST[1][None]
    assert_allclose(s[0, :2], REST[0])
    assert_allclose(fit.model.step(s, u), s, atol=1e-9)


@pytest.fixture
def shot():
    """A linear law with two hidden states, after shooting on a third-order plant."""
    generator = np.random.default_rng(0)
    u = generator.normal(size=3000)
    y = lfilter([0, 1, 0.5], np.poly([0.9, 0.6, -0.3]), u) + 0.1 * generator.normal(size=3000)
    record = Record.of(Samples.of(oc.Trajectories(None, y, inputs=u)))
    return refined(with_hidden_states(PastProjection.of(record, 8), 2, Form(8)), STEPS, 600, 2)


def test_new_units_start_from_the_same_forecasts_in_white_coordinates(shot):
    larger = with_units(shot, 4, np.random.default_rng(0))
    windows = shot.model.view(shot.record.windows)
    given = windows.states(STARTS + 8), windows.u[windows.ahead(STARTS + 8, STEPS)]
    assert_allclose(larger.model.rollout(*given)[1], shot.model.rollout(*given)[1], atol=1e-6)
    assert_allclose(larger.observer.spread[1:], np.eye(3)[1:], atol=0.01)


def test_a_last_refinement_that_spoils_the_long_forecasts_is_dropped(shot, monkeypatch):
    def spoiled(fit, horizon, samples, rounds):
        weights = fit.law.weights * (1.05 if samples == law_folds.FINAL else 1)
        return replace(fit, law=fit.law.with_weights(weights))

    monkeypatch.setattr(law_folds, "refined", spoiled)
    folds = law_folds.LawFolds(shot.record, None, 8)
    kept = folds.refitted(folds.candidate("linear", [shot, shot], None))
    assert_allclose(kept.law.weights, shot.law.weights)


def test_the_mean_of_laws_steps_and_reads_as_their_mean():
    generator = np.random.default_rng(0)
    runs = oc.systems.Mems().simulate(5)
    linear = on_window(Record.of(Samples.of(runs)), oc.Polynomial(1), 1, Form(1))
    fits = []
    for _ in range(3):
        law = (fit := with_units(linear, 4, generator)).law
        fits.append(replace(fit, law=law.with_weights(generator.normal(size=len(law.weights)))))
    mean, z, v = mean_of(fits), generator.normal(size=(6, 2)), np.empty((6, 0))
    assert_allclose(mean.law.step(z, v), np.mean([fit.law.step(z, v) for fit in fits], axis=0))
    assert_allclose(mean.law.read(z, v), np.mean([fit.law.read(z, v) for fit in fits], axis=0))
    assert len(mean.deviations) == len(mean.centre.weights) == len(mean.law.weights)
