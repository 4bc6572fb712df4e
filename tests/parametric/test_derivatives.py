import numpy as np
import opinf
import pytest

import ocbook as oc
from ocbook.parametric import differentiate, smooth

A = np.array([[-0.2, 1], [-1, -0.2]])


def spiral(t):
    return np.exp(-0.2 * t) * np.array([np.sin(t), np.cos(t)])


@pytest.mark.parametrize("order", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_errors_of_derivatives_and_operators_fall_at_the_order(order, jitter):
    errors = []
    for count in (60, 120):
        t = (np.arange(count + 1) + jitter * (np.arange(count + 1) % 3)) * 4 / count
        q, slopes = spiral(t), differentiate(spiral(t), t, order)
        found = oc.ParametricContinuousModel("A").fit([0], [q], [slopes]).evaluate(0).A
        errors.append([np.abs(slopes - A @ q).max(), np.abs(found - A).max()])
    of_derivatives, of_operators = np.log2(np.divide(*errors))
    assert of_derivatives == pytest.approx(order, abs=0.3)
    assert of_operators > order - 0.3  # errors of opposite signs may cancel in the regression


@pytest.mark.parametrize("order", [2, 4, 6])
def test_even_grids_agree_with_opinf(order):
    t = np.linspace(0, 3, 12)
    expected = opinf.ddt.UniformFiniteDifferencer(t, f"ord{order}").estimate(spiral(t))[1]
    np.testing.assert_allclose(differentiate(spiral(t), t[1], order), expected, 0, 1e-12)


def test_integers_and_tiny_uneven_steps_are_exact():
    counts = np.arange(8, 0, -1, dtype=np.uint8)
    np.testing.assert_allclose(differentiate(counts, 2), -0.5)
    np.testing.assert_allclose(smooth(counts, 2)[1], -0.5)
    steps = np.array([0, 1, 3, 7, 8])
    np.testing.assert_allclose(differentiate(steps**2, steps * 1e-9) * 1e-9, 2 * steps, 0, 1e-12)


def test_runs_on_different_grids_give_one_rate():
    grids = [np.arange(50) * 0.02, np.arange(50) * 0.04, np.linspace(0, 1, 50) ** 2]
    runs = [np.exp(-2 * t) for t in grids]
    model = oc.ParametricContinuousModel("A").fit(
        [0, 1, 2], runs, [*map(differentiate, runs, grids)]
    )
    np.testing.assert_allclose([model.evaluate(mu).A[0, 0] for mu in range(3)], -2, 1e-4)


@pytest.mark.parametrize("even", [True, False])
def test_smoothing_suits_each_channel_in_any_units(even):
    generator = np.random.default_rng(0)
    t = np.linspace(0, 10, 500) if even else np.sort(generator.uniform(0, 10, 500))
    clean, slopes = np.array([np.sin(t), np.sin(8 * t)]), np.array([np.cos(t), 8 * np.cos(8 * t)])
    noisy = clean + generator.normal(0, [[0.05], [0.001]], clean.shape)
    states, found = smooth(noisy, t)
    assert np.std(states[0] - clean[0]) < 0.015
    assert (
        np.std(found - slopes, axis=1).max() < 0.1 < np.std(differentiate(noisy, t) - slopes) / 10
    )
    units = np.array([[1e-9], [1e6]])
    np.testing.assert_allclose(smooth(noisy * units, t * 1e-9)[1] * 1e-9 / units, found, 0, 1e-6)


@pytest.mark.parametrize(
    ("states", "t", "message"),
    [
        (np.ones(4), 1, "at least 5"),
        (np.ones((9, 2)), np.arange(9), r"\(9, 2\).*9 times"),
        (np.ones(5), [0, 1, 1, 2, 3], "increasing"),
        (np.ones(5), -1, "increasing"),
    ],
)
def test_bad_runs_are_named(states, t, message):
    with pytest.raises(ValueError, match=message):
        differentiate(states, t)
