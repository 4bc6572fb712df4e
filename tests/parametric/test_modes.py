"""Reduced models of snapshots, and the choice of a ridge without validation runs."""

import numpy as np
import pandas as pd
import pytest
import scipy

import ocbook as oc
from ocbook.parametric import choose_solver, differentiate

Inferred = oc.ParametricContinuousModel
GRID, TIMES = np.linspace(0, np.pi, 62)[1:-1], np.linspace(0, 1, 81)
WAVES = np.array([1, 2, 3])
SINES = np.sin(np.outer(GRID, WAVES))


def heat(diffusivity, amplitudes=(1, 0.1, 0.01)):
    """The exact solution of the heat equation from three sines, and its derivative."""
    rates = -diffusivity * WAVES[:, None] ** 2
    q = np.array(amplitudes)[:, None] * np.exp(rates * TIMES)
    return SINES @ q, SINES @ (rates * q)


def heat_model(modes):
    return Inferred("A", modes=modes).fit([0.1, 0.5], *zip(heat(0.1), heat(0.5), strict=True))


def test_snapshots_come_back_whole_at_a_new_value_and_start(tmp_path):
    oc.save(heat_model(3), tmp_path / "heat.safetensors")
    model = oc.load(tmp_path / "heat.safetensors")
    x, dx = heat(0.3, (-1, 2, 1))
    assert model.modes == 3 and model.evaluate(0.3).A.shape == (3, 3)
    np.testing.assert_allclose(model.predict(0.3, x[:, 0], TIMES), x, atol=1e-6)
    np.testing.assert_allclose(model.rhs(0, 0.3, x[:, 5]), dx[:, 5], atol=1e-6)
    np.testing.assert_allclose(model.jacobian(0, 0.3, x[:, 0]) @ x, dx, atol=1e-6)


def test_a_share_of_the_energy_takes_the_fewest_modes_and_says_what_is_lost():
    snapshots = np.hstack([heat(0.1)[0], heat(0.5)[0]])
    squares = scipy.linalg.eigvalsh(snapshots @ snapshots.T)[::-1]
    first = squares[0] / squares.sum()
    assert heat_model(first - 1e-9).basis.vectors.shape == (60, 1)
    assert heat_model(first + 1e-9).basis.vectors.shape == (60, 2)
    errors = heat_model(1).basis.errors
    assert errors.min() < np.sqrt(1 - first) < errors.max()


def test_a_start_that_the_modes_cannot_hold_is_named():
    with pytest.warns(oc.ExtrapolationWarning, match="miss 71% of state0"):
        heat_model(3).predict(0.3, np.sin(GRID) + np.sin(7 * GRID), TIMES)


def test_labelled_snapshots_are_matched_by_name():
    names = [f"cell {i}" for i in range(60)]
    x, dx = (pd.DataFrame(each, names) for each in heat(0.3))
    model = Inferred("A", modes=3).fit([0.3], [x], [dx])
    np.testing.assert_allclose(model.predict(0.3, x[0][::-1], TIMES), x, atol=1e-6)


@pytest.mark.parametrize("modes", [0, 1.0, 2.5, True, "ten", 4])
def test_impossible_modes_are_refused(modes):
    with pytest.raises(ValueError, match="modes is"):
        heat_model(modes)


def burgers(viscosity):
    def rate(_, q):
        p = np.concatenate([[0], q, [0]])
        return viscosity * np.diff(p, 2) / GRID[0] ** 2 - q * (p[2:] - p[:-2]) / (2 * GRID[0])

    start = 2 * np.sin(GRID) + np.sin(2 * GRID)
    return scipy.integrate.solve_ivp(rate, (0, 1), start, "LSODA", TIMES, rtol=1e-8, atol=1e-10).y


@pytest.mark.parametrize("modes", [6, 10])
def test_leaving_values_out_gives_a_ridge_that_holds_between_them(modes):
    values = np.linspace(0.1, 0.5, 5)
    snapshots = [burgers(each) for each in values]
    train = values, snapshots, [differentiate(x, TIMES) for x in snapshots]
    ridges = 10.0 ** np.arange(-5, 2)
    model = choose_solver(Inferred("AH", modes=modes), ridges, train, times=TIMES).model
    for viscosity in (0.13, 0.25, 0.46):
        truth = burgers(viscosity)
        miss = model.predict(viscosity, truth[:, 0], TIMES) - truth
        assert np.linalg.norm(miss) < 0.01 * np.linalg.norm(truth)


def test_a_solver_that_blows_up_between_the_values_is_passed_over():
    """dq/dt = h q² with h ≤ 0 at each value, but a spline through those rises above 0."""
    values, h = [0, 1, 2, 3], [-40, -0.1, -0.1, -40]
    q = [1 / (1 - each * TIMES) for each in h]
    train = values, q, [each * run**2 for each, run in zip(h, q, strict=True)]
    choice = choose_solver(Inferred("H"), [0, 30], train, (values, q, [TIMES] * 4))
    assert choice.errors[0] == np.inf and choice.model.solver == 30
