from dataclasses import replace

import numpy as np
import pytest
import sympy

import ocbook as oc
from ocbook import theory

K, W_h = [[0.5, 0], [0.25, 0.25]], [[1, 1]]


def test_the_signs_by_substitution():
    s = sympy.Symbol("s")
    x = (s - 1) / 2
    new_K, new_W = theory.affine_transform(K, W_h, 2, 1, 3, 5)
    psi = sympy.Matrix([s, x + x**2, 1])
    truth = sympy.Matrix([x + 1, x / 2 + x**2 / 4, 1, 3 * (2 * x + x**2) + 5])
    exact = sympy.Matrix(np.vstack([new_K, new_W])).applyfunc(sympy.Rational)
    assert sympy.expand(exact * psi - truth).is_zero_matrix


def test_the_printed_signs_fail():
    def lift(s):
        return np.hstack([s, (s - 1) / 2 + (s - 1) ** 2 / 4, np.ones_like(s)])

    data = theory.simulate(
        lambda s: (s + 1) / 2,
        lambda s: 3 * (s - 1 + (s - 1) ** 2 / 4) + 5,
        np.linspace(-1, 3, 9)[:, None],
    )
    new_K, new_W = theory.affine_transform(K, W_h, 2, 1, 3, 5)
    assert (
        theory.check_representation(theory.Representation(new_K, new_W, lift), data).verdict
        == "holds"
    )
    printed_K = [[0.5, 0, 0.5], [0.125, 0.25, 0.125], [0, 0, 1]]
    for printed in ((printed_K, new_W), (new_K, [[1.5, 3, 6.5]])):
        check = theory.check_representation(theory.Representation(*printed, lift), data)
        assert check.verdict == "fails"


def test_it_agrees_with_fitting_the_transformed_runs():
    data = oc.systems.Mems().simulate(20, seed=100)
    P, b, Q, c = np.array([[2, 1], [0, -3]]), np.array([5, -1]), [[0.1]], [7]
    moved = replace(
        data, states=[x @ P.T + b for x in data.states], outputs=[0.1 * y + 7 for y in data.outputs]
    )
    before, after = (oc.fit_direct(runs, oc.Polynomial(1)) for runs in (data, moved))
    new_K, new_W = theory.affine_transform(before.K, before.W_h, P, b, Q, c)
    np.testing.assert_allclose(
        np.vstack([new_K, new_W]), np.vstack([after.K, after.W_h]), atol=1e-10
    )


def test_a_conserved_observable_is_not_taken_for_the_constant():
    conserved = np.diag([0.5, 1])
    assert len(theory.affine_transform(conserved, W_h, np.eye(2), [1, 1], 1, 0)[0]) == 3
    assert len(theory.affine_transform(conserved, W_h, 1, 1, 1, 0, constant=False)[0]) == 3


def test_extreme_scales_are_not_singular(system):
    new_K, _ = theory.affine_transform(system.K, system.W_h, np.diag([1e-9, 1e9]), [0, 0], 1, 0)
    assert new_K[1, 0] == pytest.approx(-0.4e18)


def test_standardising(system, runs):
    assert theory.check_standardising(system, runs).verdict == "holds"
    other = oc.systems.FiniteClosure(a=0.8)
    assert theory.check_standardising(other, runs).verdict == "hypothesis not met"


@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (([[1, 2], [2, 4]], [0, 0], 1, 0), "P is singular"),
        ((1, 0, 0, 0), "Q is singular"),
        ((np.eye(2), [0], 1, 0), "b has 1 entries"),
        ((np.eye(3), np.zeros(3), 1, 0), "a row per state"),
        ((1, 0, np.eye(2), [0, 0]), "a row per output"),
        ((1, 0, 1, np.nan), r"c\[0, 0\] is nan"),
    ],
)
def test_bad_maps_are_named(maps, message):
    with pytest.raises(ValueError, match=message):
        theory.affine_transform(K, W_h, *maps)
