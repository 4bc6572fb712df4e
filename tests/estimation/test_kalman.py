import numpy as np
import pytest
import scipy.linalg
import scipy.stats

from ocbook.applied.uncertainty.kalman import Kalman


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_filter_and_smoother_equal_conditioning_the_joint_gaussian(seed, smooth):
    rng = np.random.default_rng(seed)
    size, steps, sensors = 4, 5, rng.integers(1, 6)
    A, C = rng.normal(size=(size, size)) / 2, rng.normal(size=(sensors, size))
    prior, noise = (rng.normal(size=(rng.integers(1, 5), size)) for _ in range(2))
    start, deviations = rng.normal(size=size), rng.uniform(0.1, 1, sensors)
    y = rng.normal(size=(steps, sensors))

    powers = [np.linalg.matrix_power(A, k) for k in range(steps)]
    carry = np.block([[powers[k - j] * (j <= k) for j in range(steps)] for k in range(steps)])
    sources = scipy.linalg.block_diag(prior.T @ prior, *[noise.T @ noise] * (steps - 1))
    mean, covariance = carry[:, :size] @ start, carry @ sources @ carry.T
    H = np.kron(np.eye(steps), C)
    S = H @ covariance @ H.T + np.diag(np.tile(deviations**2, steps))
    gain = covariance @ H.T @ np.linalg.inv(S)
    means = (mean + gain @ (y.ravel() - H @ mean)).reshape(steps, size)
    variances = np.diag(covariance - gain @ H @ covariance).reshape(steps, size)

    kalman = Kalman(start[None, None], prior[None], np.zeros((1, 1, 1)), [] if smooth else None)
    for k in range(steps):
        if k:
            kalman.advance(A, kalman.mean @ A.T, np.linalg.qr(noise, mode="r")[None])
        for row, value, deviation in zip(C, y[k], deviations, strict=True):
            kalman.measure(row, value - kalman.mean @ row[:, None], deviation)
        filtered = kalman.read(kalman.mean, np.eye(size))
    np.testing.assert_allclose(np.vstack(filtered), [means[-1], variances[-1]], atol=1e-9)
    for k, smoothed in zip(reversed(range(steps * smooth)), kalman.smoothed(), strict=True):
        np.testing.assert_allclose(np.vstack(smoothed), [means[k], variances[k]], atol=1e-9)
    likelihood = scipy.stats.multivariate_normal(H @ mean, S).logpdf(y.ravel())
    assert kalman.evidence.item() - y.size * np.log(2 * np.pi) / 2 == pytest.approx(likelihood)
