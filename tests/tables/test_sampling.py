import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ocbook.applied.tables.tables import read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
K = np.arange(400)


def read(t, x, y=None, u=None, **options):
    roles = {"outputs": None if y is None else "y", "inputs": None if u is None else "u"}
    table = pd.DataFrame({"t": t, "x": x, "y": y, "u": u})
    return read_table(table, time="t", states="x", **roles, **options)


@pytest.mark.parametrize("dt", [0.0105, 0.0125, 0.015, 0.018, 0.025, 1 / 30])
@pytest.mark.parametrize("form", ["{:.2f}", "{:.3g}"])
def test_rounded_times_give_the_true_interval(dt, form):
    k = K[K * dt < 9.9]
    data = read([form.format(t) for t in dt * k], np.cos(k / 10))
    assert data.lengths == (len(k),)
    assert data.dt == pytest.approx(dt, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 100])
def test_rounding_is_found_in_any_unit(unit):
    data = read(unit * np.round(1.25 * K), np.cos(K / 10))
    assert data.dt == pytest.approx(1.25 * unit, rel=1e-3)


def test_rounded_timestamps_with_a_pause():
    k = np.r_[:200, 230:400]
    stamps = (pd.Timestamp("2024") + pd.to_timedelta(1.4 * k, "s")).strftime("%F %T")
    data = read(stamps, np.cos(k / 10), time_unit="min")
    assert data.lengths == (200, 170)
    assert data.dt == pytest.approx(1.4 / 60, rel=1e-3)


def test_the_states_tell_rounding_from_samples_missed_in_a_pattern():
    t = K[K % 5 != 4]
    data = read(t, np.cos(t / 10))
    assert (data.dt, set(data.lengths)) == (1, {4})
    thrice_weekly = K[np.isin(K % 7, [0, 2, 4])]
    with pytest.raises(ValueError, match="uneven"):
        read(thrice_weekly, np.cos(thrice_weekly / 20))
    with pytest.warns(UserWarning, match="seem to have been rounded"):
        assert len(read(t, np.random.default_rng(0).normal(size=len(t)))) == 1


def test_noise_with_missed_samples_is_not_taken_for_rounding():
    random = np.random.default_rng(0)
    for count in (3, 10, 80):
        t = np.delete(K, random.choice(K, count))
        assert read(t, random.normal(size=len(t))).dt == 1


def test_rounding_that_hides_a_missed_sample_is_named():
    k = np.delete(K, [100, 200, 300])
    with pytest.raises(ValueError, match="rounded"):
        read(np.round(0.0125 * k, 2), np.cos(k / 10))


@pytest.mark.parametrize("dt", [2, 3.7, 10])
def test_resampling_filters_out_what_would_alias_and_delays_nothing(dt):
    t = np.arange(3000)
    signal = np.sin(t / 50) + np.sin(2 * np.pi * 0.7 * t / dt)
    data = read(t, signal, y=signal, resample=dt)
    for found in (data.states[0], data.outputs[0]):
        assert_allclose(found.ravel()[10:-10], np.sin(data.time() / 50)[10:-10], atol=0.02)


def test_resampling_leaves_slow_motion_exact():
    assert_allclose(read(K, 0.98**K, resample=5).states[0].ravel(), 0.98 ** K[::5])


def test_a_pulse_between_grid_points_keeps_its_area():
    data = read(K[:13], K[:13], u=8.0 * (K[:13] == 5), resample=4)
    assert_array_equal(data.inputs[0].ravel(), [0, 2, 0, 0])


def test_an_input_logged_a_moment_late_in_its_own_rows_is_on_time():
    u, blank = np.random.default_rng(0).normal(size=400), np.full(400, np.nan)
    data = read(np.r_[K, K + 0.03], np.r_[K, blank], u=np.r_[blank, u], resample=1)
    assert_array_equal(data.inputs[0].ravel(), u)


@pytest.mark.parametrize("dt", [0.5, 1, 3])
def test_resampling_keeps_each_reading_of_a_sparse_channel_once(dt):
    t = K + np.random.default_rng(0).uniform(0, 0.6, 400)
    slow = np.where(K % 21 == 0, t, np.nan)
    data = read(t, slow, y=slow, resample=dt)
    assert len(data) == 1
    assert np.isfinite(data.outputs[0]).sum() == 20
    assert_array_equal(data.states, data.outputs)
    assert np.nanmax(np.abs(data.states[0].ravel() - data.time())) < 1e-9
