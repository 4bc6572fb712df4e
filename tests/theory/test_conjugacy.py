import numpy as np
import pytest

import ocbook as oc
from ocbook import theory


def first(x):
    return x[:, :1]


def test_conjugacy(system, runs):
    assert theory.check_conjugacy(first, lambda z: 0.9 * z, runs).verdict == "holds"
    assert theory.check_conjugacy(system.output, lambda z: -0.72 * z, runs).verdict == "fails"


def test_the_right_spectrum_is_not_a_conjugacy(linear):
    W = np.array([[1, 1], [0, 2]])
    data = linear([[0.5, 1], [0, 0.25]], W)[1]
    for G, holds in (([[0.5, 0.375], [0, 0.25]], True), ([[0.5, 2.25], [0, 0.25]], False)):
        check = theory.check_conjugacy(lambda x: x @ W.T, lambda z, G=G: z @ np.transpose(G), data)
        assert bool(check) == holds


@pytest.mark.parametrize(
    ("eigenvalue", "rate", "verdict"),
    [(0.81, 0.9, "holds"), (0.9, 0.9, "fails"), (0.64, 0.8, "hypothesis not met")],
)
def test_pullback(runs, eigenvalue, rate, verdict):
    check = theory.check_pullback(np.square, eigenvalue, first, lambda z: rate * z, runs)
    assert check.verdict == verdict


def test_a_vanishing_pullback_is_no_eigenfunction(linear):
    data = linear(np.diag([0.5, 0.3]), [[1, 0]])[1]
    H, g = (lambda x: x * [1, 0]), (lambda z: z * [0.5, 0.7])
    assert theory.check_conjugacy(H, g, data).verdict == "holds"
    assert theory.check_pullback(lambda z: z[:, 1], 0.7, H, g, data).verdict == "hypothesis not met"


def test_complex_eigenfunction(linear):
    data = linear([[0.6, -0.5], [0.5, 0.6]], [[1, 0]])[1]
    assert theory.check_pullback(
        np.square, (0.6 + 0.5j) ** 2, lambda x: x @ [1, 1j], lambda z: (0.6 + 0.5j) * z, data
    )


@pytest.mark.parametrize("d", [-0.8, 0.81, 0.81 + 1e-9, 0.9])
def test_modes_of_defective_and_ordinary_operators(d):
    system = oc.systems.FiniteClosure(d=d)
    data = system.simulate(20)
    check = theory.check_modes(system, data)
    assert check and ("clusters" in check.note) == (d > 0)
    transposed = theory.Representation(system.K.T, system.W_h, system.lift)
    assert theory.check_modes(transposed, data).verdict == "fails"


def test_an_open_dictionary_has_a_spurious_mode(runs):
    check = theory.check_modes(oc.fit_direct(runs, oc.Polynomial(1)), runs)
    assert check.verdict == "fails" and check.note.startswith("2 of 3")
