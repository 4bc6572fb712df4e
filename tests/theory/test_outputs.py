import numpy as np
import pytest

from ocbook import theory

A = [[0.5, 1], [0, 0.25]]
C = [[1, 0], [0, 1], [1, 1]]
LOW_RANK = [[0.5, 1, 0], [0, 0.25, 0], [1, 1, 0.1]], np.pad(C, ((0, 0), (0, 1)))


@pytest.mark.parametrize(("W", "rank"), [(C, 2), ([[1, 1], [2, 2], [0, 0]], 1)])
def test_outputs_span_rank_many_observables(linear, W, rank):
    check = theory.check_output_span(*linear(A, W))
    assert check and check.note == f"they span {rank} of 2"
    assert bool(theory.check_reconstruction(*linear(A, W), delays=1)) == (rank == 2)


def test_full_rank_does_not_make_outputs_independent():
    def lift(x):
        return x * [1, 2]

    data = theory.simulate(lambda x: x / 2, lift, np.linspace(-1, 1, 9)[:, None])
    check = theory.check_output_span(theory.Representation(np.eye(2) / 2, np.eye(2), lift), data)
    assert check.verdict == "hypothesis not met"


def test_known_output_dynamics(system):
    np.testing.assert_allclose(
        theory.output_dynamics(A, [[1, 1], [0, 2]])[0], [[0.5, 0.375], [0, 0.25]], atol=1e-14
    )
    dynamics, leakage = theory.output_dynamics(*LOW_RANK)
    np.testing.assert_allclose(12 * dynamics, [[0, 6, 6], [-1, 2, 1], [-1, 8, 7]], atol=1e-13)
    np.testing.assert_allclose(leakage, 0, atol=1e-14)
    dynamics, leakage = theory.output_dynamics(system.K, system.W_h)
    assert (dynamics.item(), np.sum(leakage**2)) == pytest.approx((-0.72, 0.7857))


def test_low_rank_does_not_decide_whether_outputs_close(linear, system, runs):
    assert theory.check_output_dynamics(*linear(A, C)).verdict == "holds"
    assert theory.check_output_dynamics(*linear(*LOW_RANK)).verdict == "holds"
    assert theory.check_output_dynamics(system, runs).verdict == "fails"


def test_the_inclusion_is_strict_only_for_some_sensors(sensed):
    assert theory.check_outputs_in_state_span(*sensed([0, 0, 1, 0, 0])).verdict == "holds"
    assert theory.check_outputs_in_state_span(*sensed([0, 0, 0, 1, 0])).verdict == "fails"


def test_state_span_needs_the_state():
    data = theory.simulate(lambda x: x / 2, np.square, np.linspace(-1, 1, 9)[:, None])
    square = theory.Representation([[0.25]], [[1]], np.square)
    assert theory.check_outputs_in_state_span(square, data).verdict == "hypothesis not met"
