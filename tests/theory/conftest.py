import numpy as np
import pytest

import ocbook as oc


@pytest.fixture(scope="session")
def system():
    return oc.systems.FiniteClosure()


@pytest.fixture(scope="session")
def grid():
    return np.stack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 2), axis=-1).reshape(-1, 2)


@pytest.fixture(scope="session")
def runs(system):
    return system.simulate(30, seed=100)


@pytest.fixture(scope="session")
def sensed(system, grid):
    """Example 15's dynamics with another sensor, W_h · ψ: the representation and its runs."""

    def build(W_h):
        W_h = np.atleast_2d(W_h)
        data = oc.theory.simulate(system.step, lambda x: system.lift(x) @ W_h.T, grid, 8)
        return oc.theory.Representation(system.K, W_h, system.lift), data

    return build


@pytest.fixture(scope="session")
def linear():
    """x[k+1] = A x[k] and y = C x: the representation with ψ = x, and its runs."""

    def build(A, C):
        A, C = np.array(A, dtype=float), np.array(C, dtype=float)
        starts = np.random.default_rng(0).normal(size=(20, len(A)))
        data = oc.theory.simulate(lambda x: x @ A.T, lambda x: x @ C.T, starts, 8)
        return oc.theory.Representation(A, C, lambda x: x), data

    return build
