import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ocbook as oc
from ocbook.applied.simulator.stability import keeping_modes, least_change

TIME = np.arange(40)
GROWING = oc.Trajectories([start * 1.05**TIME for start in (1, 2, 3, 1.5, 2.5)])


def magnitudes(K):
    return np.abs(np.linalg.eigvals(K[:-1, :-1]))


def spectral_radius(K):
    return magnitudes(K).max()


@given(st.integers(0, 1000), st.sampled_from([keeping_modes, least_change]))
def test_only_chosen_eigenvalues_move_and_the_step_from_the_mean_stays(seed, move):
    generator = np.random.default_rng(seed)
    K = np.vstack([generator.normal(0, 0.6, (4, 5)), np.eye(5)[-1]])
    psi = np.c_[generator.normal(1, 2, (30, 4)), np.ones(30)]
    moved = move(K, psi, lambda sizes: np.minimum(sizes, 1), 0)
    assert np.sort(magnitudes(moved)) == pytest.approx(np.minimum(np.sort(magnitudes(K)), 1))
    assert moved @ psi.mean(axis=0) == pytest.approx(K @ psi.mean(axis=0))


@pytest.mark.parametrize(
    "dictionary",
    [oc.Polynomial(1), oc.Polynomial(3), oc.Radial(5), oc.Compressed(2), oc.Neural(2, steps=10)],
    ids=repr,
)
def test_growth_is_fitted_unless_stability_is_demanded(dictionary):
    assert oc.score(oc.fit_dynamics(GROWING, dictionary, progress=False), GROWING).n_step > 0.9999
    stable = oc.fit_dynamics(GROWING, dictionary, stable=True, progress=False)
    assert np.abs(np.linalg.eigvals(stable.K)).max() <= 1


def test_stability_holds_for_a_repeated_eigenvalue_on_the_circle():
    parabolas = [np.c_[a + b * TIME + TIME**2, b + 2 * TIME] for a, b in ((0, 1), (2, 5), (7, -3))]
    model = oc.fit_dynamics(oc.Trajectories(parabolas), stable=True)
    assert np.abs(np.linalg.eigvals(model.K)).max() <= 1


def test_a_noisy_ramp_keeps_its_slope():
    ramps = oc.Trajectories([start + TIME + 0.002 * TIME**2 for start in (0, 1, 2)]).with_noise(
        1e-3
    )
    assert oc.score(oc.fit_dynamics(ramps), ramps).n_step > 0.99


def test_the_default_does_not_let_periodic_data_explode():
    # The record starts at a trough of the amplitude and ends at a crest, which looks like growth.
    t = np.arange(111)
    wobbling = (1 - 0.1 * np.cos(np.pi * t / 10)) * np.exp(0.5j * t)
    train = oc.Trajectories(np.c_[wobbling.real, wobbling.imag])
    assert spectral_radius(oc.fit_dynamics(train, automatic=False).K) > 1.001
    assert np.abs(oc.fit_dynamics(train).predict([1, 0], 5000).states).max() < 1.2


def test_a_stable_sequential_fit_keeps_its_zero_blocks():
    data = oc.Trajectories(GROWING.states, [x**2 for x in GROWING.states])
    model = oc.fit_sequential(data, *map(oc.Polynomial, (1, 2, 3)), stable=True)
    assert np.abs(model.eigenvalues).max() <= 1
    assert not model.K[0, 1:-1].any()


def test_runs_that_drift_ever_more_slowly_keep_their_drift_and_stay_bounded():
    # Higher runs climb faster, which a linear fit explains by an eigenvalue above 1.
    runs = oc.Trajectories(
        [a + (1 + a / 2000) * TIME * (1 - TIME / 200) for a in range(0, 300, 30)]
    )
    plain, default = oc.fit_dynamics(runs, stable=False), oc.fit_dynamics(runs)
    assert spectral_radius(plain.K) > 1 > spectral_radius(default.K)
    rise = default.predict([150], 39).states[-1, 0] - 150
    assert rise == pytest.approx(runs.states[5][-1, 0] - 150, rel=0.25)
