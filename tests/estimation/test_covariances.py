import numpy as np
import pytest

import ocbook as oc
from ocbook.applied.uncertainty import covariances

LINEAR = oc.Polynomial(1)


def noisy(seed, process, runs=400, samples=40, sensor=0.2):
    """x⁺ = x / 2 + noise of deviation ``process``, from starts around 5."""
    rng = np.random.default_rng(seed)
    x = [5 + rng.normal(size=(runs, 1))]
    for _ in range(samples - 1):
        x.append(x[-1] / 2 + process * rng.normal(size=(runs, 1)))
    x = np.stack(x, axis=1)
    return oc.Trajectories(x, x + sensor * rng.normal(size=x.shape))


def process_deviations(known):
    return np.abs(known.process_root[:, 0]) * known.scale[0]


def test_known_noises_are_measured():
    model = oc.fit_direct(noisy(0, 0.3), LINEAR)
    known, y_scale = model.uncertainty, model.output_channels.scale
    assert process_deviations(known) == pytest.approx(0.3, rel=0.2)
    assert known.mean + known.scale * known.start_mean == pytest.approx(5, abs=0.15)
    assert np.sqrt(known.output_variance) * y_scale == pytest.approx(0.2, rel=0.2)
    assert np.sqrt(known.sensor_variance) * y_scale == pytest.approx(0.2, rel=0.2)


@pytest.mark.filterwarnings("ignore::ocbook.SensorWarning")
@pytest.mark.parametrize("finer", [1, 10])
def test_intervals_hold_however_finely_the_runs_are_sampled(finer):
    system = oc.systems.Mems(dt=0.5 / finer, steps=30 * finer)
    train, validation, test = system.simulate(150, seed=7).split()
    model = oc.fit_direct(train, oc.Polynomial(3), validation=validation)
    found = oc.estimate_state(model, test)
    assert np.mean(np.abs(found.states - test.states) <= 1.96 * found.std) > 0.9


def test_residuals_come_from_validation_runs_when_there_are_enough():
    train, validation = noisy(0, 0.1), noisy(1, 0.3)
    held_out = oc.fit_direct(train, LINEAR, validation=validation).uncertainty
    scant = oc.fit_direct(train, LINEAR, validation=validation[0].between(0, 4)).uncertainty
    assert process_deviations(held_out) == pytest.approx(0.3, rel=0.2)
    assert process_deviations(scant) == pytest.approx(0.1, rel=0.2)


def test_a_smooth_misfit_is_not_taken_for_sensor_noise():
    known = oc.fit_direct(oc.systems.Mems().simulate(50), LINEAR).uncertainty
    assert known.sensor_variance[0] < 0.01 * known.output_variance[0]


def test_the_work_is_bounded_on_large_data():
    lifted = []
    square = oc.Custom(lambda x: lifted.append(len(x)) or x[:, 0] ** 2)
    model = oc.fit_direct(noisy(0, 0.1, runs=20), square)
    lifted.clear()
    covariances.measure_uncertainty(model, noisy(0, 0.1, 500, 1100), None)
    assert 0 < sum(lifted) < 8000


def test_errors_that_die_down_are_followed_by_age():
    kicks = np.where(np.arange(40) < 3, 2, 0.1)

    def runs(seed):
        rng = np.random.default_rng(seed)
        x = [20 + rng.normal(size=(200, 1))]
        for kick in kicks[:-1]:
            x.append(0.9 * x[-1] + kick * rng.normal(size=(200, 1)))
        x = np.stack(x, axis=1)
        return oc.Trajectories(x, x + 0.5 * rng.normal(size=x.shape))

    variance, best = 1, []  # the textbook filter that knows each step's noise
    for kick in kicks:
        best.append(1 / (1 / variance + 1 / 0.25))
        variance = 0.81 * best[-1] + kick**2
    found = oc.estimate_state(oc.fit_direct(runs(0), LINEAR, validation=runs(1)), runs(2))
    assert np.mean((found.states - runs(2).states)[:, 15:] ** 2) < 1.25 * np.mean(best[15:])
    np.testing.assert_allclose(found.std.mean(axis=(0, 2)), np.sqrt(best), rtol=0.2)


def test_one_run_says_nothing_about_age():
    assert oc.fit_direct(noisy(0, 0.3, 1, 500), LINEAR).uncertainty.by_age == pytest.approx(1)


def test_one_odd_run_among_many_says_little_about_age():
    runs = noisy(0, 0.3, 30, 16, sensor=0.05)
    y = np.array(runs.outputs)
    y[0, 8:] += 3
    model = oc.fit_direct(oc.Trajectories(runs.states, y), LINEAR)
    multiples = model.uncertainty.by_age[:, 1]
    assert multiples.max() < 4 * multiples.min()  # the late mean square is about 60 times the early
