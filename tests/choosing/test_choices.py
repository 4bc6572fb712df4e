"""Plants whose truth is known, on which an automatic choice could go wrong in silence."""

import gc
import warnings
import weakref
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from scipy.signal import lfilter

import ocbook as oc

LINEAR = oc.Polynomial(1)


def radii(model):
    return np.sort(np.abs(np.linalg.eigvals(model.K[:-1, :-1])))[::-1]


def decided(model):
    return {choice.decision: choice.outcome for choice in model.choices}


def regulated(A, B, dither=1.0, disturbance=0.0, seed=0):
    """x⁺ = A x + B u under the best linear feedback, plus a random signal."""
    A, B, generator = np.array(A, float), np.array(B, float), np.random.default_rng(seed)
    P = scipy.linalg.solve_discrete_are(A, B, np.eye(len(A)), np.eye(B.shape[1]))
    gain = np.linalg.solve(B.T @ P @ B + np.eye(B.shape[1]), B.T @ P @ A)
    x, u = [generator.normal(size=(5, len(A)))], []
    for _ in range(400):
        u.append(-x[-1] @ gain.T + dither * generator.normal(size=(5, B.shape[1])))
        x.append(x[-1] @ A.T + u[-1] @ B.T + disturbance * generator.normal(size=x[0].shape))
    return oc.Trajectories(np.stack(x[:-1], axis=1), inputs=np.stack(u, axis=1))


@pytest.mark.parametrize("dictionary", [LINEAR, oc.Compressed(4, centres=30)], ids=repr)
def test_every_unstable_pole_under_feedback_is_kept(dictionary):
    A, B = [[1.1, 0.1, 0], [0, 1.02, 0.1], [0, 0, 0.5]], [[1, 0], [0, 0.3], [1, 1]]
    model = oc.fit_dynamics(regulated(A, B).with_noise(0.02), dictionary)
    assert radii(model)[:2] == pytest.approx([1.1, 1.02], abs=0.005)
    assert list(decided(model).values()).count("kept") == 2


@pytest.mark.parametrize("seed", range(3))
def test_disturbances_under_feedback_do_not_hide_an_unstable_pole(seed):
    model = oc.fit_dynamics(regulated([[1.1]], [[1]], disturbance=1, seed=seed))
    assert model.K[0, 0] == pytest.approx(1.1, abs=0.04)


def test_an_integrator_under_feedback_keeps_its_memory():
    for seed in range(6):
        data = regulated([[1]], [[0.1]], disturbance=0.01, seed=seed).with_noise(0.02, seed=seed)
        assert oc.fit_dynamics(data).K[0, 0] == pytest.approx(1, abs=0.003)


def test_one_growing_state_among_many_keeps_its_growth():
    generator = np.random.default_rng(0)
    x = generator.uniform(0.5, 1.5, (12, 1, 9)) * np.r_[1.02, [0.8] * 8] ** np.arange(30)[:, None]
    model = oc.fit_dynamics(oc.Trajectories(x + 0.03 * generator.normal(size=x.shape)))
    assert radii(model)[0] == pytest.approx(1.02, abs=0.004)


def test_a_false_oscillation_that_nothing_needs_is_damped_and_not_left_on_the_circle():
    from ocbook.applied.autofit.growth import stabilised
    from ocbook.applied.autofit.setup import Fit, Setup
    from ocbook.core.fitting.samples import Matrices

    u = np.random.default_rng(0).normal(size=600)
    setup = Setup.of(oc.Trajectories(lfilter([0, 1], [1, -0.9], u), inputs=u), None)
    features = (oc.Polynomial(3).build(setup.everything.typical),)
    K = scipy.linalg.block_diag(0.9, 1.00001 * np.array([[0.8, 0.6], [-0.6, 0.8]]), 1)
    B = np.eye(4, 1) / setup.everything.states.scale
    found = stabilised(setup, Fit(Matrices(features, K, np.empty((0, 4)), B))).matrices.K
    assert found[0, 0] == pytest.approx(0.9)
    assert np.abs(np.linalg.eigvals(found[:-1, :-1])).max() < 0.95


def test_false_growth_does_not_explode_a_forecast_of_a_bounded_plant(heaters):
    grew = 0
    for data in map(heaters, range(6)):
        with warnings.catch_warnings(action="ignore"):
            plain, model = (
                oc.fit_dynamics(data, oc.Polynomial(3), stable=s) for s in (False, None)
            )
        grew += radii(plain)[0] > 1
        ringing = model.eigenvalues[model.eigenvalues.imag > 0]
        assert radii(model)[0] < 1 and np.abs(ringing).max() < np.exp(-1 / (4 * 600))
    assert grew


@pytest.mark.parametrize(("channels", "delays"), [(2, 1), (1, 6)])
def test_one_noisy_ring_down_keeps_its_damping(channels, delays):
    ring = np.exp((-0.005 + 0.1j) * np.arange(1500))
    data = oc.Trajectories(np.c_[ring.real, ring.imag][:, :channels]).with_noise(0.1)
    model, textbook = (oc.fit_dynamics(data, delays=delays, automatic=a) for a in (True, False))
    assert -np.log(radii(model)[0]) == pytest.approx(0.005, rel=0.15)
    assert "corrected by instruments" in decided(model).values()
    assert -np.log(radii(textbook)[0]) > 0.012 and not textbook.choices


def test_without_automatic_choices_the_fit_is_the_pseudoinverse():
    data = regulated([[1.1]], [[1]]).with_noise(0.3)
    x, u = np.array(data.states), np.array(data.inputs)
    regressors = np.c_[x[:, :-1].ravel(), np.ones(5 * 399), u[:, :-1].ravel()]
    model = oc.fit_direct(data, automatic=False)
    assert np.r_[model.K[0], model.B[0]] == pytest.approx(
        np.linalg.pinv(regressors) @ x[:, 1:].ravel()
    )


@pytest.mark.parametrize(("states", "rank"), [(30, 30), (200, 30)])
def test_clean_wide_data_loses_no_direction(states, rank):
    generator = np.random.default_rng(0)
    mixing = generator.normal(size=(rank, states))
    hidden = generator.normal(size=(60, 1, rank)) * np.linspace(0.5, 1, rank) ** np.c_[:3]
    data = oc.Trajectories(hidden @ mixing, state_names=range(states))
    model = oc.fit_dynamics(data[:45])
    assert oc.score(model, data[45:]).n_step > 1 - 1e-9 and "wide data" in decided(model)


def test_the_result_does_not_depend_on_which_runs_were_held_out():
    generator = np.random.default_rng(0)
    data = oc.Trajectories([lfilter([1], [1, -a], generator.normal(size=30)) for a in (0.5, 0.9)])
    short = data.between(0, 8)
    found = [oc.fit_direct(short, seed=seed).K for seed in range(4)]
    assert np.allclose(found, oc.fit_dynamics(short).K)
    exact = oc.systems.FiniteClosure().simulate(10).with_noise(1e-4)
    models = [oc.fit_direct(exact, seed=seed, progress=False) for seed in range(3)]
    assert np.allclose([model.K for model in models], oc.fit_direct(exact, oc.Polynomial(3)).K)


@pytest.mark.parametrize("dictionary", [oc.Compressed(2, 9), oc.Neural(2, steps=5)], ids=repr)
def test_a_learned_dictionary_learns_from_the_held_out_run_too(dictionary):
    generator = np.random.default_rng(0)
    data = oc.Trajectories([lfilter([1], [1, -a], generator.normal(size=900)) for a in (0.5, 0.8)])
    for seed in range(4):
        model = oc.fit_dynamics(data, dictionary, seed=seed, progress=False)
        slope = model.predict([[1], [-1]], 1).states[:, 1, 0] @ [0.5, -0.5]
        assert 0.58 < slope < 0.74  # either run alone gives 0.5 or 0.8


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data,
        lambda data: data.with_noise(0.02),
        lambda data: replace(data, inputs=np.round(data.inputs, 2)),
    ],
    ids=["exact", "noisy", "rounded"],
)
def test_an_input_that_only_follows_the_state_is_named(spoil):
    data = regulated([[0.9, 0.1], [0, 0.8]], [[0], [1]], dither=0, disturbance=0.1)
    with pytest.warns(UserWarning, match="'u1' only follows the state"):
        assert decided(oc.fit_dynamics(spoil(data)))["effect of u1"] == "unknown"


def test_an_input_that_only_jitters_is_named_and_a_faint_clean_one_is_not():
    generator = np.random.default_rng(0)
    u = 5 + 1e-6 * generator.normal(size=500)
    x = lfilter([0, 1], [1, -0.9], u - 5 + generator.normal(size=500))
    with pytest.warns(UserWarning, match="'u1' moves too little"):
        oc.fit_dynamics(oc.Trajectories(x, inputs=u))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        faint = oc.fit_dynamics(regulated([[1.1, 0.1], [0, 0.8]], [[0], [1]], dither=1e-3))
    assert faint.B[:2, 0] == pytest.approx([0, 1], abs=1e-8)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("system", oc.systems.EXAMPLES.values(), ids=oc.systems.EXAMPLES)
def test_the_books_systems_raise_no_warning(system):
    force = np.random.default_rng(0).normal(size=(30, system.steps + 1, 1))
    for inputs in (None, force) if system.input_names else (None,):
        for dictionary in LINEAR, oc.Polynomial(3), oc.Compressed(8):
            assert oc.fit_direct(system.simulate(30, inputs=inputs), dictionary).size > 2


def test_a_search_finds_the_order_of_one_long_noisy_record():
    for seed in range(4):
        kicks = np.random.default_rng(seed).normal(size=6000)
        train, validation, _ = oc.Trajectories(lfilter([1], [1, -1.9, 0.97], kicks)).split()
        grid = [{"dictionary": LINEAR, "delays": delays} for delays in (1, 2)]
        assert oc.search(train, validation, grid, seeds=1, progress=False).model.delays == 2


def test_the_sequential_defaults_follow_the_number_of_outputs(monkeypatch):
    monkeypatch.setattr("ocbook.applied.learned.tuned.STEPS", 1)
    x = np.array(oc.systems.FiniteClosure().simulate(20).states)
    model = oc.fit_sequential(oc.Trajectories(x, np.dstack([x**2, x**3])), LINEAR, progress=False)
    assert [len(phi) for phi in model.features] == [0, 4, 15]


def test_a_model_keeps_no_training_runs():
    data = oc.systems.Mems().simulate(20)
    model, kept = oc.fit_direct(data, LINEAR), weakref.ref(data)
    del data
    gc.collect()
    assert kept() is None and model.uncertainty is not None


def test_noisy_wide_data_keeps_only_its_few_directions():
    from benchmarks.scale import wide_runs

    for seed in (11, 12):
        model = oc.fit_direct(wide_runs(400, 20, seed), LINEAR)
        assert decided(model)["wide data"] == "4 principal components"
