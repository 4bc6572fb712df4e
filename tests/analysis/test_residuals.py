import numpy as np
import pytest
from scipy.signal import lfilter

import ocbook as oc

U = np.repeat(np.random.default_rng(0).uniform(-1, 1, 80), 5)
PLANT = [0, 0.12, 0.08], [1, -1.5, 0.6]
CLEAN = lfilter(*PLANT, U)


def record(y):
    return oc.Trajectories(None, y, inputs=U)


@pytest.fixture(scope="module")
def exact():
    return oc.fit_direct(record(CLEAN), delays=2, automatic=False)


def noises(count):
    return 0.02 * np.random.default_rng(1).normal(size=(count, len(U)))


def test_the_true_model_passes_under_disturbances(exact):
    checks = [
        oc.check_residuals(exact, record(CLEAN + lfilter([1], PLANT[1], e))) for e in noises(20)
    ]
    assert sum(check.holds for check in checks) >= 18
    assert oc.check_residuals(exact, record(CLEAN)).holds


def test_the_true_model_passes_under_sensor_noise_with_missed_readings(exact):
    noise = noises(10)
    noise[:, :2] = 0
    noise[:, 50::37] = np.nan
    checks = [oc.check_residuals(exact, record(CLEAN + e)) for e in noise]
    assert sum(check.holds for check in checks) >= 9
    assert checks[0].table["errors of"].item() == "whole run"


def test_correlated_noise_is_not_blamed_on_the_input(exact):
    kicks = lfilter([1], [1, -0.7], noises(1)[0])
    check = oc.check_residuals(exact, record(CLEAN + lfilter([1], PLANT[1], kicks)))
    assert check.table[["white", "unrelated to inputs"]].values.tolist() == [[False, True]]
    drawn = [np.corrcoef(kicks[lag:], kicks[:-lag])[0, 1] for lag in (1, 2)]
    assert check.autocorrelation[0, :2] == pytest.approx(drawn, abs=0.02)


def test_a_missed_path_from_the_input_shows_at_its_lag(exact):
    u, noise = np.random.default_rng(2).normal(size=(2, 400))
    y = lfilter(*PLANT, u) + 0.02 * lfilter([1], PLANT[1], noise + np.roll(u, 7))
    check = oc.check_residuals(exact, oc.Trajectories(None, y, inputs=u))
    assert not check.table["unrelated to inputs"].item()
    assert check.lags[check.input_correlation[0, 0].argmax()] == 7
    assert len(oc.plots.residuals(check).axes) == 1
