import numpy as np
import pytest

import ocbook as oc

TURN = 0.95 * np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])


def disturbed(random):
    x = [random.normal(size=(30, 2))]
    for _ in range(49):
        x.append(x[-1] @ TURN + 0.03 * random.normal(size=(30, 2)))
    return np.stack(x, axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_told_from_disturbance_state_by_state(seed):
    random = np.random.default_rng(seed)
    x = disturbed(random)
    noisy = x + random.normal(0, [0.1, 0], x.shape)
    model = oc.fit_direct(oc.Trajectories(noisy), oc.Polynomial(1))
    found = np.sqrt(model.uncertainty.state_variance) * model.state_channels.scale
    np.testing.assert_allclose(found, [0.1, 0], atol=0.02)


@pytest.mark.parametrize("channels", [1, 2])
def test_the_default_filter_removes_noise_and_admits_the_rest(channels):
    random = np.random.default_rng(0)
    x = disturbed(random)[..., :channels]
    noisy = x + 0.1 * random.normal(size=x.shape)
    model = oc.fit_direct(oc.Trajectories(None, noisy[:25]), oc.Polynomial(1))
    estimate = oc.estimate_state(model, noisy[25:])
    miss = np.sqrt(np.mean((estimate.states - x[25:]) ** 2))
    assert miss < 0.09
    assert miss / 1.5 < estimate.std.mean() < 1.6 * miss
    exact = oc.estimate_state(model, noisy[25:], noise=0)
    np.testing.assert_allclose(exact.states, noisy[25:])
