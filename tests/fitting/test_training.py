import random

import numpy as np
import pytest
import torch

import ocbook as oc
from ocbook.applied.learned import tuned
from ocbook.core.fitting import paper

TRAIN, VALIDATION, TEST = oc.systems.FiniteClosure().simulate(90).split()
TINY = oc.Neural(2, width=8, steps=10)


def test_three_neural_observables_find_the_finite_closure():
    model = oc.fit_direct(TRAIN, oc.Neural(3, steps=500), validation=VALIDATION, progress=False)
    found = np.sort(model.eigenvalues.real)
    assert found == pytest.approx([-0.8, -0.72, 0.729, 0.81, 0.9, 1], abs=0.005)
    assert oc.forecast_error(model, VALIDATION) == pytest.approx(model.history.validation.min())
    assert oc.score(model, TEST).n_step_output > 0.9999


def test_a_seed_repeats_exactly_and_global_random_state_is_left_alone():
    def global_state():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()  # noqa: NPY002

    before = global_state()
    first, again, other = (oc.fit_direct(TRAIN, TINY, seed=s, progress=False) for s in (1, 1, 2))
    assert np.array_equal(first.K, again.K)
    assert not np.array_equal(first.K, other.K)
    assert global_state() == before


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_mode_that_torch_is_in_changes_nothing(mode):
    def fits():
        paper = oc.Neural(2, width=8, steps=10, recipe="paper")
        models = [oc.fit_direct(TRAIN, each, progress=False) for each in (TINY, paper)]
        models.append(oc.fit_state_space(TRAIN, steps=6, progress=False))
        return [model.predict([6, 7], 3).states for model in models]

    with mode():
        inside = fits()
    assert np.array_equal(inside, fits())


def test_progress_is_shown_unless_switched_off(capsys):
    oc.fit_direct(TRAIN, TINY)
    assert "Training" in capsys.readouterr().err
    oc.fit_direct(TRAIN, TINY, progress=False)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("module", "recipe"), [(tuned, "tuned"), (paper, "paper")])
def test_training_that_blows_up_still_returns_finite_weights(monkeypatch, module, recipe):
    monkeypatch.setattr(module, "LEARNING_RATE", 1e30)
    model = oc.fit_direct(TRAIN, oc.Neural(2, recipe=recipe, steps=30), progress=False)
    assert all(np.isfinite(array).all() for array in (model.K, *model.features[0].weights))
    assert np.isfinite(oc.score(model, TEST).one_step)


def test_the_papers_recipe_improves_on_linear_dmd():
    dictionary = oc.Neural(3, layers=2, width=8, recipe="paper", steps=300)
    linear = oc.score(oc.fit_direct(TRAIN, oc.Polynomial(1)), TEST)
    for model in (
        oc.fit_direct(TRAIN, dictionary, progress=False),
        oc.fit_sequential(TRAIN, dictionary, dictionary, dictionary, progress=False),
    ):
        scores = oc.score(model, TEST)
        assert 1 - scores.output < (1 - linear.output) / 2
        assert scores.one_step > linear.one_step


def test_the_state_space_baseline_follows_inputs():
    def driven(seed):
        force = np.random.default_rng(seed).normal(size=(30, 11, 1))
        return oc.systems.Mems.printed().simulate(30, seed=seed, steps=10, inputs=force)

    scores = oc.score(oc.fit_state_space(driven(0), steps=300, progress=False), driven(1))
    assert min(scores.n_step, scores.output) > 0.98


@pytest.mark.parametrize("driven", [False, True])
def test_ten_times_finer_samples_give_as_good_a_forecast(driven):
    def runs(seed, step):
        force = np.repeat(np.random.default_rng(seed).normal(0, 0.2, (40, 21, 1)), 10, axis=1)
        system = oc.systems.Mems(dt=0.05, steps=200, k3=0.5)
        data = system.simulate(40, seed=seed, inputs=force[:, :201] if driven else None)
        x, y, u = (np.array(part)[:, ::step] for part in (data.states, data.outputs, data.inputs))
        return oc.Trajectories(x, y, 0.05 * step, inputs=u)

    errors = []
    for step in (10, 1):
        model = oc.fit_direct(runs(0, step), oc.Neural(6, steps=100), progress=False)
        errors.append(oc.forecast_error(model, runs(1, step)))
    assert "trained on steps of" in model.choices.to_frame().index
    assert errors[1] < 1.5 * errors[0]


def test_a_sequential_fit_of_fine_samples_keeps_its_blocks():
    data = oc.systems.Mems(dt=0.05, steps=100, k3=0).simulate(20)
    model = oc.fit_sequential(data, oc.Polynomial(1), *[oc.Neural(2, steps=60)] * 2, progress=False)
    assert np.allclose(model.K[:2, :2], model.stages[0].K[:2, :2]) and not model.K[:2, 2:-1].any()
    assert oc.score(model, data).n_step_output > 0.9
