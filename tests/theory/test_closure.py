from dataclasses import replace

import numpy as np
import pytest
import sympy

from ocbook import theory


def test_example_15_closes_for_all_parameters(system):
    a, b, d, g, x1, x2 = sympy.symbols("a b d g x1 x2")
    psi = sympy.Matrix([x1, x2, x1**2, x1 * x2, x1**3])
    after = psi.subs({x1: a * x1, x2: b * x1 + d * x2 + g * x1**2}, simultaneous=True)
    K = sympy.Matrix([[sympy.Poly(row, x1, x2).coeff_monomial(m) for m in psi] for row in after])
    assert sympy.expand(after - K * psi).is_zero_matrix
    exact = K.subs({a: system.a, b: system.b, d: system.d, g: system.g})
    np.testing.assert_allclose(np.array(exact, dtype=float), system.K)


def test_exact_operator_holds(system, runs):
    for check in (theory.check_independence, theory.check_closure, theory.check_representation):
        assert check(system, runs).verdict == "holds"


def test_a_wrong_entry_fails_although_the_dictionary_closes(system, runs):
    K = system.K
    K[3, 4] += 1e-5
    for wrong in (
        theory.Representation(K, system.W_h, system.lift),
        theory.Representation(system.K, 1.0001 * system.W_h, system.lift),
    ):
        assert theory.check_representation(wrong, runs).verdict == "fails"
        assert theory.check_closure(wrong, runs).verdict == "holds"
        assert theory.check_observable_decomposition(wrong, runs).verdict != "holds"


@pytest.mark.parametrize("epsilon", [1, 1e-4, 1e-100])
def test_a_shrunken_dictionary_cannot_pass(system, grid, epsilon):
    scales = np.array([1, 1, epsilon, epsilon])
    shrunken = theory.Representation(
        np.eye(4), np.ones(4), lambda x: system.lift(x)[:, :4] * scales
    )
    check = theory.check_closure(shrunken, system.simulate(initial=grid, steps=1))
    assert check.verdict == "fails"
    assert check.residual == pytest.approx(0.430747, abs=1e-6)


def test_closure_sine_ignores_mixing(system, grid):
    mixing = np.random.default_rng(0).normal(size=(4, 4))
    mixed = theory.Representation(np.eye(4), np.ones(4), lambda x: system.lift(x)[:, :4] @ mixing)
    check = theory.check_closure(mixed, system.simulate(initial=grid, steps=1))
    assert check.residual == pytest.approx(0.430747, abs=1e-6)


def test_dependent_observables():
    data = theory.simulate(lambda x: x / 2, None, np.linspace(-1, 1, 9)[:, None])
    twice = theory.Representation([[0, 0.5], [0, 0.5]], [1, 0], lambda x: np.hstack([x, x]))
    assert theory.check_independence(twice, data).verdict == "fails"
    assert theory.check_representation(twice, data).verdict == "holds"
    lopsided = theory.Representation([[0.6, 0], [0, 0.4]], [1, 0], twice.lift)
    assert theory.check_representation(lopsided, data).verdict == "fails"


def test_few_samples_prove_nothing(system):
    data = system.simulate(4, steps=1)
    four = theory.Representation(np.eye(4), np.ones(4), lambda x: system.lift(x)[:, :4])
    assert theory.check_closure(four, data).verdict == "undecided"


def test_an_output_read_only_at_the_end_of_each_run_is_checked(system, runs):
    ends = [np.vstack([np.nan * y[:-1], y[-1:]]) for y in runs.outputs]
    data = replace(runs, outputs=ends)
    assert theory.check_representation(system, data).verdict == "holds"
    wrong = theory.Representation(system.K, 2 * system.W_h, system.lift)
    assert theory.check_representation(wrong, data).verdict == "fails"
