import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from ocbook.systems import Clock, FiniteClosure, Mems

POINTS = np.random.default_rng(0).uniform(-1, 1, (20, 2))


@given(st.floats(0.3, 0.9), st.floats(-1, 1), st.floats(-0.9, 0), st.floats(-1, 1))
def test_the_exact_operator_and_eigenfunctions_follow_the_parameters(a, b, d, g):
    system = FiniteClosure(a=a, b=b, d=d, g=g)
    later = system.step(POINTS)
    assert np.allclose(system.lift(later), system.lift(POINTS) @ system.K.T)
    assert np.allclose(system.output(POINTS), system.lift(POINTS) @ system.W_h.T)
    values = system.eigenfunctions(POINTS)
    assert np.allclose(system.eigenfunctions(later), values * system.eigenvalues)


def test_example_15_gives_its_known_outputs():
    outputs = FiniteClosure().simulate(initial=[1, 2], steps=4).outputs[0]
    assert outputs.ravel() == pytest.approx([2, -2.61, 0.99711, -1.38458241, 0.49176997911])


def test_an_undamped_resonator_keeps_its_energy():
    x, v = Mems(c=0, m=2).simulate(1).states[0].T
    energy = v**2 + x**2 / 2 + x**4 / 2
    assert np.ptp(energy) < 1e-8


def test_a_steady_force_bends_the_spring_to_its_balance():
    run = Mems(c=2).simulate(1, steps=60, inputs=np.full((1, 61, 1), 3.0))
    assert run.states[0][-1] == pytest.approx([1, 0], abs=1e-8)
    assert run.outputs[0][-1] == pytest.approx(-5 / 4)


def test_the_printed_clock_settles():
    assert Clock.printed().simulate(1).states[0][-1] == pytest.approx([0.1362, 0.1313], abs=1e-4)


def test_the_other_clock_has_a_period_of_17_seconds():
    clock = Clock()

    def rising(_, x):
        return x[1] - 30

    rising.direction = 1
    path = scipy.integrate.solve_ivp(
        lambda _, x: clock.rhs(x), (0, 80), [5, 5], events=rising, rtol=1e-8
    )
    assert np.diff(path.t_events[0])[-1] == pytest.approx(17.04, abs=0.005)
