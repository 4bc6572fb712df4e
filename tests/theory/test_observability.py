from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc
from ocbook import theory

SEEN = [0.81, 0.729, -0.72]


@pytest.mark.parametrize(
    ("W_h", "ranks"),
    [
        ([0, 0, 0, 1, 0], (1, 2, 3)),
        ([0, 1, 0, 1, 0], (1, 2, 3, 4, 5)),
        ([[0, 1, 0, 0, 0], [0, 0, 0, 1, 0]], (2, 4, 5)),
    ],
)
def test_fewest_delays(sensed, W_h, ranks):
    model, data = sensed(W_h)
    assert theory.observable_subspace(model.K, W_h).ranks == ranks
    assert theory.observable_subspace_from_data(model, data).ranks == ranks
    assert theory.check_observable_decomposition(model, data).verdict == "holds"
    assert theory.check_delay_conjugacy(model, data).verdict == "holds"
    assert theory.check_delay_conjugacy(model, data, len(ranks) + 2).verdict == "holds"
    assert theory.check_delay_conjugacy(model, data, len(ranks) - 1).verdict == "fails"
    expected = "holds" if ranks[-1] == 5 else "hypothesis not met"
    assert theory.check_reconstruction(model, data).verdict == expected
    assert not theory.check_reconstruction(model, data, len(ranks) - 1)


def test_the_recurrence_of_the_output(system, runs):
    found = theory.observable_subspace_from_data(system, runs)
    np.testing.assert_allclose(np.poly(found.K_o), [1, -0.819, -0.51759, 0.4251528])
    np.testing.assert_allclose(found.basis[:, :2], 0, atol=1e-10)
    np.testing.assert_allclose(found.W_o @ found.basis, system.W_h, atol=1e-10)


@pytest.mark.parametrize("degree", [3, 4])
def test_closed_form_fits_from_matrices_and_from_data(runs, degree):
    model = oc.fit_direct(runs, oc.Polynomial(degree))
    for found in (
        theory.observable_subspace(model.K, model.W_h),
        theory.observable_subspace_from_data(model, runs),
    ):
        np.testing.assert_allclose(found.eigenvalues, SEEN, atol=1e-7)


def test_units_do_not_matter(runs):
    scaled = replace(
        runs,
        states=[x * [1e-9, 1e6] for x in runs.states],
        outputs=[1e-9 * y for y in runs.outputs],
    )
    model = oc.fit_direct(scaled, oc.Polynomial(3))
    found = theory.observable_subspace_from_data(model, scaled)
    np.testing.assert_allclose(found.eigenvalues, SEEN, atol=1e-7)
    assert found.decided and theory.sequential_form(model, scaled).sizes == (1, 1, 1)


@pytest.mark.parametrize("shift", [50, 1e7])
def test_a_shifted_output_also_sees_the_constant(runs, shift):
    data = replace(
        runs, states=[x + shift for x in runs.states], outputs=[y + shift for y in runs.outputs]
    )
    model = oc.fit_direct(data, oc.Polynomial(3))
    found = theory.observable_subspace_from_data(model, data)
    np.testing.assert_allclose(found.eigenvalues, [1, *SEEN], atol=1e-4)
    assert theory.sequential_form(model, data).sizes == (1, 1, 1)
    assert theory.check_sequential_form(model, data).verdict == "holds"


@pytest.mark.parametrize("dictionary", [oc.Compressed(3), oc.Neural(3)])
def test_learned_models_of_example_15(system, dictionary):
    train, _, test = system.simulate(300, seed=100).split()
    model = oc.fit_direct(train, dictionary, progress=False)
    found = theory.observable_subspace_from_data(model, test)
    np.testing.assert_allclose(found.eigenvalues, SEEN, atol=0.01)
    assert theory.sequential_form(model, test).sizes == (1, 1, 1)
    assert theory.check_output_dynamics(model, test).verdict == "fails"


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-5, 1e-4])
@pytest.mark.parametrize("offset", [0, 50])
def test_every_check_counts_the_same_dimensions(system, noise, offset):
    """Example 15's sensor sees three modes, and with an offset the constant too."""
    data = system.simulate(100, seed=100).with_noise(noise)
    train, test = replace(data, outputs=[y + offset for y in data.outputs]).split((1, 1))
    model = oc.fit_direct(train, oc.Polynomial(3), automatic=False)
    checks = theory.check_model(model, test)
    revealed = "4 of 10 dimensions" if offset else "3 of 10 dimensions"
    assert revealed in checks["Theorem 6, (16)"].note
    assert revealed in checks["Corollary 8"].note
    assert ("constant is known" in checks["Corollary 8"].note) == (offset == 0)


@pytest.mark.parametrize("offset", [0, 5])
def test_two_readings_and_the_constant_determine_an_oscillator(offset):
    starts = np.random.default_rng(0).normal(size=(20, 2))
    turn = np.array([[0.8, 0.5], [-0.5, 0.8]])
    data = theory.simulate(lambda x: x @ turn, lambda x: x[:, 0] + offset, starts, 12)
    model = oc.fit_direct(data, oc.Polynomial(1), automatic=False)
    found = [theory.check_reconstruction(model, data, delays).verdict for delays in (1, 2, 3)]
    assert found == ["hypothesis not met", "holds", "holds"]


def test_noise_is_not_taken_for_a_mode(system):
    train, _, test = system.simulate(300, seed=100).with_noise(1e-4).split()
    found = theory.observable_subspace_from_data(oc.fit_direct(train, oc.Polynomial(3)), test)
    np.testing.assert_allclose(found.eigenvalues, SEEN, atol=0.01)
    assert found.decided


@pytest.mark.parametrize("seed", range(4))
def test_few_runs_find_the_faint_mode_or_are_undecided(system, seed):
    train, _, test = system.simulate(60, seed=seed).split(seed=seed)
    learned = oc.fit_direct(train, oc.Compressed(3), seed=seed)
    noisy = oc.fit_direct(train.with_noise(3e-3), oc.Polynomial(3))
    for model, data in (learned, test), (noisy, test.with_noise(3e-3, seed=1)):
        found = theory.observable_subspace_from_data(model, data)
        assert found.dimension == 3 or found.doubt in repr(found) and not found.decided


@pytest.mark.parametrize("weight", [0, 1e-5, 1e-3, 1e-1])
def test_an_imperfect_dictionary_cannot_hide_a_mode_that_the_readings_hold(weight):
    starts = np.random.default_rng(0).normal(size=(40, 4))
    data = theory.simulate(
        lambda x: x * [0.95, 0.6, -0.5, 0.8], lambda x: x @ [1, weight, 1, 0], starts, 12
    )
    bent = replace(data, states=[x + 3e-3 * np.sin(2 * x[:, ::-1]) for x in data.states])
    model = oc.fit_direct(bent[:20], oc.Polynomial(1))
    found = theory.observable_subspace_from_data(model, bent[20:])
    assert found.decided == (weight in (0, 1e-1)) == (found.dimension == 2 + bool(weight))


def test_a_stride_raises_the_eigenvalues_to_its_power(runs):
    model = oc.fit_direct(runs, oc.Polynomial(3), delays=2, stride=2)
    found = theory.observable_subspace_from_data(model, runs)
    np.testing.assert_allclose(found.eigenvalues, np.square(SEEN), atol=1e-6)
    assert found.ranks == (2, 3)


@pytest.mark.parametrize("size", [4, 8, 12, 16, 20])
def test_modes_lost_in_rounding_are_not_declared_hidden(linear, size):
    exact, data = linear(np.diag(np.linspace(0.1, 0.9, size)), np.ones((1, size)))
    for model in (exact, oc.fit_direct(data, oc.Polynomial(1))):
        found = theory.observable_subspace_from_data(model, data)
        assert found.dimension == size or (size > 8 and not found.decided)


def test_a_poor_fit_is_undecided(runs):
    model = oc.fit_direct(runs, oc.Polynomial(1))
    assert not theory.observable_subspace_from_data(model, runs).decided
    assert theory.check_observable_decomposition(model, runs).verdict == "undecided"


def test_outputs_are_required(system, runs):
    with pytest.raises(ValueError, match="no outputs"):
        theory.observable_subspace_from_data(system, runs.without_outputs())
