from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy

import ocbook as oc
from ocbook import theory
from ocbook.theory.evidence import Evidence
from ocbook.theory.seen import _responses


def verdicts(model, data):
    return {check.source: check.verdict for check in theory.check_model(model, data)}


def linear_runs(A, C, starts, dt, steps):
    K = scipy.linalg.expm(np.array(A) * dt)
    return theory.simulate(lambda x: x @ K.T, lambda x: x @ np.transpose(C), starts, steps)


@pytest.mark.parametrize("jitter", [0, 1e-9, 1e-5, 1e-3])
def test_copies_of_a_short_run_prove_nothing(jitter):
    system = oc.systems.Mems()
    model = oc.fit_direct(system.simulate(30), oc.Polynomial(3))
    starts = 1 + jitter * np.random.default_rng(0).normal(size=(30, 2))
    found = verdicts(model, system.simulate(initial=starts, steps=6))
    assert found["(18)"] == found["(2)"] == found["(10)"] == found["Theorem 13"] == "undecided"


def test_copies_change_no_number(system):
    data = system.simulate(10).with_noise(1e-3)
    model = oc.fit_direct(data, oc.Polynomial(3))
    once, often = (
        theory.observable_subspace_from_data(model, data[[*range(10)] * n]) for n in (1, 9)
    )
    assert often.tolerance == pytest.approx(once.tolerance, rel=1e-3)


@pytest.mark.parametrize("error", [1e-8, 1e-6, 1e-4])
def test_noise_does_not_hide_a_conserved_total(error):
    A, starts = (
        [[-1, 0.2, 0], [1, -0.7, 0], [0, 0.5, 0]],
        np.random.default_rng(0).dirichlet([1] * 3, 20),
    )
    data = linear_runs(A, [[0, 1, 0]], starts, 0.5, 8).with_noise(error)
    model = oc.fit_direct(data, oc.Polynomial(1))
    independence = theory.check_independence(model, data)
    assert (independence.verdict, independence.note) == ("fails", "rank 3 of 4")
    assert theory.check_closure(model, data).verdict == "holds"


@pytest.mark.parametrize("finer", [1, 10, 100])
def test_finer_samples_reveal_the_same_modes(finer):
    A = scipy.linalg.block_diag([[-0.1, 1], [-1, -0.1]], -0.2, -0.6, -0.4)
    starts = np.random.default_rng(0).normal(size=(20, 5))
    data = linear_runs(A, [[1, 0, 1, 1, 0]], starts, 0.5 / finer, 30 * finer).with_noise(1e-5)
    model = oc.fit_direct(data, oc.Polynomial(1))
    found = theory.observable_subspace_from_data(model, data)
    rates = np.log(found.eigenvalues) * finer / 0.5
    np.testing.assert_allclose(rates, [-0.1 + 1j, -0.1 - 1j, -0.2, -0.6], atol=0.01)
    assert found.decided and found.delays == 4
    checks = [theory.check_delay_conjugacy(model, data, delays) for delays in (3, 4)]
    assert [check.verdict for check in checks] == ["fails", "holds"]


def test_readings_are_a_time_scale_apart_and_lack_the_inputs_however_fine_the_samples():
    u = np.random.default_rng(0).normal(size=(3, 9001))
    x = scipy.signal.lfilter([0, 0.001], [1, -0.999], u) + np.outer(
        [-1, 1, 2], 0.999 ** np.arange(9001)
    )
    data = oc.Trajectories(x[..., None], 2 * x[..., None], inputs=u[..., None])
    evidence = Evidence(oc.fit_direct(data, oc.Polynomial(1)), data)
    assert evidence.lag == 300
    first, *_, last = evidence.readings(3)
    read = ~np.isnan(last)
    np.testing.assert_allclose(last[read], 0.999**600 * first[read], atol=1e-9)


def test_a_response_is_the_regression_of_a_later_reading_on_whitened_psi():
    data = oc.systems.Mems().simulate(40)
    evidence = Evidence(oc.fit_direct(data, oc.Polynomial(2), stable=True), data)
    z = np.vstack([evidence.now, evidence.later])
    np.testing.assert_allclose(z.T @ z / len(z), np.eye(6), atol=1e-9)
    y, lasting = np.concatenate(data.outputs), evidence.rows % 31 <= 14  # 16 steps or more remain
    for j, (response, *_) in enumerate(_responses(evidence, states=False)):
        readings = y[evidence.rows[lasting] + j] / y.std()
        slopes = np.linalg.lstsq(evidence.now[lasting], readings, rcond=None)[0]
        np.testing.assert_allclose(response, slopes.T, atol=1e-7)
    assert j == 15


def test_labels_are_read(system, runs):
    swapped = replace(runs, states=np.flip(runs.states, 2), state_names=["x2", "x1"])
    for model in (system, oc.fit_direct(runs, oc.Polynomial(3))):
        assert verdicts(model, swapped) == verdicts(model, runs)
    start = pd.Series({"velocity": 2, "displacement": 1})
    assert oc.systems.Mems().simulate(initial=start, steps=1).states[0][0].tolist() == [1, 2]
