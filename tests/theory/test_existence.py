import numpy as np
import pytest
import sympy

from ocbook import theory


def f(x):
    return x / (2 * (1 + x))


def test_rows_are_taylor_coefficients_about_any_centre():
    def step(x1, x2, lib):
        return lib.sin(x1) + x1 * x2, x2 / (3 - x1)

    centre, u, t = (sympy.Rational(1, 2), -1), sympy.symbols("u1 u2"), sympy.Symbol("t")
    operator = theory.monomial_operator(
        lambda x: np.column_stack(step(*x.T, np)), lambda x: np.exp(x[:, 1]), centre, 3
    )
    x = [c + t * v for c, v in zip(centre, u, strict=True)]
    *moved, output = (
        sympy.Poly(sum(g.diff(t, j).subs(t, 0) / sympy.factorial(j) for j in range(4)).n(), *u)
        for g in (*(g - c for g, c in zip(step(*x, sympy), centre, strict=True)), sympy.exp(x[1]))
    )
    powers = [tuple(map(int, power)) for power in operator.lift.exponents]
    rows = [moved[0] ** i * moved[1] ** j for i, j in powers] + [output]
    expected = [[float(row.coeff_monomial(power)) for power in powers] for row in rows]
    np.testing.assert_allclose(np.vstack([operator.K, operator.W_h]), expected, atol=1e-12)


@pytest.mark.parametrize("start", [0.25, 0.8])
def test_truncation_error_has_its_closed_form(start):
    data = theory.simulate(f, lambda x: x, [[start]], 5)
    for (degree, k), row in theory.truncation_error(
        f, lambda x: x, 0, (2, 4, 8, 16), data
    ).iterrows():
        s = 2 - 2.0 ** (1 - k)
        expected = start / 2**k / (1 + s * start) * (s * start) ** degree
        assert row.to_list() == pytest.approx([expected] * 2, rel=1e-6, abs=1e-13)


@pytest.mark.parametrize(
    ("start", "steps", "verdict"),
    [(0.25, 5, "holds"), (0.8, 1, "holds"), (0.97, 1, "undecided"), (0.8, 2, "fails")],
)
def test_convergence_depends_on_the_horizon(start, steps, verdict):
    data = theory.simulate(f, f, [[start]], steps)
    assert theory.check_truncation(f, lambda x: x, 0, 8, data).verdict == verdict


def test_example_15_is_exact_from_degree_3(system, grid):
    data = system.simulate(initial=grid, steps=4)
    errors = theory.truncation_error(system.step, system.output, [0, 0], (1, 2, 3), data)
    assert errors.state[1, 1] == pytest.approx(0.9) and errors.state[2].max() < 1e-13
    assert errors.output[2, 1] == pytest.approx(0.81) and errors.output[3].max() < 1e-13
    assert not theory.check_closure(
        theory.monomial_operator(system.step, np.sin, [0, 0], 3), data.without_outputs()
    )


@pytest.mark.parametrize("function", [np.abs, np.sqrt, np.real])
def test_functions_without_a_series_are_refused(function):
    with pytest.raises(ValueError, match="no Taylor series"):
        theory.monomial_operator(function, f, [0], 3)


def test_bad_arguments():
    with pytest.raises(ValueError, match="f returned shape"):
        theory.monomial_operator(lambda x: x[:, 0], f, [0, 0], 2)
    with pytest.raises(ValueError, match="limit"):
        theory.monomial_operator(f, f, np.zeros(5), 2)
    with pytest.raises(ValueError, match="whole numbers"):
        theory.check_monomial_products([[0.5]])


def test_products_of_monomials():
    assert (
        theory.check_monomial_products([[1, 0], [0, 1], [2, 0], [1, 1], [0, 2]], up_to=2).verdict
        == "holds"
    )
    assert theory.check_monomial_products([[0, 0]]).verdict == "holds"
    assert theory.check_monomial_products([[1, 0], [0, 1], [2, 0], [0, 2]], up_to=2).residual == 1
    assert theory.check_monomial_products([[1], [2]]).verdict == "fails"
    gap = theory.check_monomial_products([[0, 1], [2, 0], [0, 2], [0, 3]], up_to=3)
    assert gap.note == "x₁² x₂ is missing"
