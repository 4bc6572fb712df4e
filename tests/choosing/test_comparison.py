"""The comparison of candidates, and the steadiness that it should give a default fit."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import ocbook as oc
from ocbook.applied.autofit.comparison import Errors
from ocbook.applied.autofit.folds import folded
from ocbook.applied.learned.averaging import averaged

LINEAR = oc.Polynomial(1)


def errors(*channels):
    squares = np.column_stack(channels)
    return Errors(squares, np.ones_like(squares))


def chi_square(seed, blocks=40):
    return np.random.default_rng(seed).chisquare(10, blocks) / 10


@pytest.mark.parametrize("useless", [0, 1, 30])
def test_channels_of_noise_hide_no_gain_and_make_none(useless):
    noise, size = [chi_square(seed) for seed in range(useless)], chi_square(99)
    old = errors(0.01 * size, *noise)
    assert errors(0.007 * size * chi_square(98), *noise).beats(old)
    assert not errors(0.0099 * size, *noise).beats(old)
    assert not old.beats(old)


def test_an_exact_channel_does_not_outvote_a_large_gain_in_another():
    size = chi_square(0)
    assert errors(1e-5 * size, 1e-3 * size).beats(errors(1e-30 * size, 0.1 * size))


def test_the_standard_error_is_the_scatter_of_the_gain():
    pairs = [(errors(chi_square(s)), errors(chi_square(s + 1000))) for s in range(300)]
    gains, stated = np.transpose([new.gain_over(old) for new, old in pairs])
    assert stated.mean() == pytest.approx(gains.std(), rel=0.12)
    assert 0.08 < np.mean([new.beats(old) for new, old in pairs]) < 0.24


def test_a_forecast_that_overflows_loses_to_any_other():
    finite, infinite = errors([5.0, 5.0]), errors([0.0, np.inf])
    assert finite.beats(infinite) and not infinite.beats(finite) and not infinite.beats(infinite)


@pytest.mark.parametrize("lengths", [[50], [20, 30], [10] * 4, [10] * 13])
def test_every_sample_is_held_out_once_and_never_fitted_in_that_fold(lengths):
    numbers = np.split(np.arange(sum(lengths), dtype=float), np.cumsum(lengths)[:-1])
    runs, held = oc.Trajectories([run[:, None] for run in numbers]), []
    for fold in folded(runs, 5, seed=1, history=0):
        fitted, out = (np.concatenate(runs.pieces(part).states).ravel() for part in fold)
        assert sorted([*fitted, *out]) == list(range(sum(lengths)))
        held += list(out)
    assert sorted(held) == list(range(sum(lengths)))


@pytest.mark.parametrize("driven", [False, True])
def test_the_mean_of_networks_forecasts_the_mean_of_their_forecasts(driven):
    from ocbook.applied.autofit.dictionary_fits import fit_dictionary
    from ocbook.applied.autofit.setup import Setup

    force = np.random.default_rng(0).normal(0, 0.3, (20, 31, 1)) if driven else None
    runs = oc.systems.Mems().simulate(20, inputs=force)
    setup = Setup.of(runs, None)
    members = [fit_dictionary(fold, oc.Neural(20, steps=20)).matrices for fold in setup.folds[:3]]
    mean = averaged(setup.everything, members, setup.everything.windows.pairs)
    *each, found = (setup.everything.model(m).predict_from(runs).states for m in (*members, mean))
    assert len(mean.K) == len(members[0].K)
    assert np.std(found - np.mean(each, axis=0)) < 0.3 * np.std(each - np.mean(each, axis=0))


def duffing(count, seed, reach=1.3):
    def rate(_, flat):
        x, v = flat.reshape(2, count)
        return np.r_[v, -x - 0.4 * x**3 - 0.35 * v]

    starts = np.random.default_rng(seed).uniform(-reach, reach, 2 * count)
    paths = solve_ivp(rate, (0, 10), starts, t_eval=np.arange(26) * 0.4, rtol=1e-10, atol=1e-12).y
    return paths.reshape(2, count, -1).transpose(1, 2, 0)


def duffing_error(x, y=None):
    """The root-mean-square error of the two true states, in their deviations."""
    truth = duffing(30, 1, reach=1)
    starts = np.pad(truth[:, 0], ((0, 0), (0, x.shape[2] - 2)))
    model = oc.fit_direct(oc.Trajectories(x, y, 0.4), progress=False)
    return np.sqrt(np.mean((model.predict(starts, 25).states[..., :2] - truth) ** 2)) / truth.std()


@pytest.fixture(scope="module")
def usual():
    return duffing_error(duffing(25, 0)[:24])


NOISE = np.random.default_rng(7).normal(size=(24, 26, 1))
CHANGES = {
    "one more run": lambda x: (x,),
    "rounding": lambda x: (x[:24] * (1 + 1e-13),),
    "a useless state": lambda x: (np.dstack([x[:24], NOISE]),),
    "a useless sensor": lambda x: (x[:24], NOISE),
    "a nearly constant sensor": lambda x: (x[:24], 7 + 1e-9 * NOISE),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_harmless_change_leaves_the_default_error_about_the_same(usual, change):
    # A linear model errs by 0.2, so anything under a thousandth is the same answer.
    assert duffing_error(*CHANGES[change](duffing(25, 0))) < 3 * usual + 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_growth_that_levels_off_is_not_kept(seed):
    generator, hours = np.random.default_rng(seed), np.arange(14)[:, None]
    rising = 1 / (1 + np.exp(generator.uniform(5, 11, (5, 1, 3)) - hours))
    x = rising @ generator.normal(size=(3, 25)) + 0.02 * generator.normal(size=(5, 14, 25))
    runs = oc.Trajectories(x)
    found, free = (oc.fit_direct(runs, LINEAR, stable=stable) for stable in (None, True))
    assert oc.forecast_error(found, runs) < 1.5 * oc.forecast_error(free, runs)


@pytest.mark.parametrize("seed", range(3))
def test_a_chosen_window_finds_the_period_of_a_noisy_cycle(seed):
    generator = np.random.default_rng(seed)
    cycle = lfilter([0.3], [1, -2 * 0.95 * np.cos(np.pi / 6), 0.95**2], generator.normal(size=800))
    runs = oc.Trajectories(cycle + 0.6 * generator.normal(size=800))
    periods = oc.spectrum(oc.fit_direct(runs, LINEAR, delays="auto")).periods
    assert np.abs(periods - 12).min() < 1.2


def test_the_default_says_when_a_window_would_help():
    runs = oc.systems.Mems(k3=0).simulate(8)
    partial = replace(
        runs.without_outputs(), states=np.array(runs.states)[..., :1], state_names="x"
    )
    with pytest.warns(UserWarning, match='delays="auto"'):
        oc.fit_direct(partial.between(0, 12), progress=False)
