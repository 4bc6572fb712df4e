import numpy as np
import pytest

import ocbook as oc
from ocbook import theory


@pytest.mark.parametrize("seed", range(5))
def test_a_mixed_dictionary_is_sorted_into_blocks(system, runs, seed):
    T = np.eye(5)
    T[2:] = np.random.default_rng(seed).normal(size=(3, 5))
    inverse = np.linalg.inv(T)
    mixed = theory.Representation(
        T @ system.K @ inverse, system.W_h @ inverse, lambda x: system.lift(x) @ T.T
    )
    form = theory.sequential_form(mixed, runs)
    assert (form.sizes, form.unused, form.decided) == ((1, 1, 1), 0, True)
    np.testing.assert_allclose([*form.K[:3, 3:].ravel(), form.W_h[0, 4]], 0, atol=1e-9)
    np.testing.assert_allclose(np.sort(np.linalg.eigvals(form.K[:3, :3])), [-0.8, 0.81, 0.9])
    np.testing.assert_allclose(np.sort(np.linalg.eigvals(form.K[3:, 3:])), [-0.72, 0.729])
    assert theory.check_representation(form, runs).verdict == "holds"
    assert theory.check_sequential_form(mixed, runs).verdict == "holds"


@pytest.mark.parametrize(
    ("W_h", "sizes", "unused"), [([0, 0, 1, 0, 0], (1, 0, 0), 2), ([0, 0, 0, 0, 1], (1, 1, 0), 1)]
)
def test_the_sensor_decides_the_blocks(sensed, W_h, sizes, unused):
    form = theory.sequential_form(*sensed(W_h))
    assert (form.sizes, form.unused) == (sizes, unused)


def test_an_open_dictionary_may_hold_a_closed_one(runs):
    form = theory.sequential_form(oc.fit_direct(runs, oc.Polynomial(3)), runs)
    assert (form.sizes, form.unused) == ((1, 1, 1), 4)
    assert theory.check_representation(form, runs).verdict == "holds"


def test_a_repeated_state_counts_once():
    data = theory.simulate(lambda x: x / 2, lambda x: x, np.linspace(-1, 1, 9)[:, None])
    twice = theory.Representation([[0, 0.5], [0, 0.5]], [1, 0], lambda x: np.hstack([x, x]))
    assert theory.sequential_form(twice, data).sizes == (0, 0, 0)


def test_nothing_follows_for_an_inexact_fit(system, runs):
    assert not theory.check_sequential_form(oc.fit_direct(runs, oc.Polynomial(2)), runs)
    backwards = theory.Representation(
        system.K[::-1, ::-1], system.W_h[:, ::-1], lambda x: system.lift(x)[:, ::-1]
    )
    assert theory.check_sequential_form(backwards, runs).verdict == "hypothesis not met"
    with pytest.raises(ValueError, match="start with x"):
        theory.sequential_form(backwards, runs)


def test_independent_differentials_give_coordinates(system):
    assert theory.check_coordinates(system.output, [1, 2]).verdict == "holds"
    assert theory.check_coordinates(lambda x: x * [1e-9, 1e6], [1e-9, 1e6]).verdict == "holds"
    for functions, point in (
        (system.output, [0, 0]),
        (lambda x: x[:, :1] ** [1, 2], [1, 2]),
        (lambda x: x[:, 0] ** 3, [0, 1]),
        (system.lift, [1, 2]),
    ):
        assert theory.check_coordinates(functions, point).verdict == "fails"
