import numpy as np
import pytest
import scipy.signal

import ocbook as oc

LINEAR = oc.Polynomial(1)


def linear_runs(A, drift=0.0, samples=12, dt=1.0):
    x = [np.random.default_rng(0).normal(size=(20, len(A)))]
    for _ in range(samples - 1):
        x.append(x[-1] @ np.transpose(A) + drift)
    return oc.Trajectories(np.stack(x, axis=1), dt=dt)


def expansion(found, x0, steps):
    terms = found.eigenvalues ** np.arange(steps + 1)[:, None] * found.eigenfunctions(x0)
    return terms @ found.modes, terms @ found.output_modes


def test_residuals_pick_out_the_exact_eigenpairs():
    system = oc.systems.FiniteClosure()
    train, _, test = system.simulate(90, seed=7).split()
    found = oc.spectrum(oc.fit_direct(train, oc.Polynomial(3)), test)
    true = found.residuals < 1e-9
    assert found.residuals[~true].min() > 1e-5
    np.testing.assert_allclose(
        np.sort(found.eigenvalues[true]), np.sort([1, *system.eigenvalues]), atol=1e-8
    )
    x = np.vstack(test.states)
    for value, exact in zip(system.eigenvalues, system.eigenfunctions(x).T, strict=True):
        ours = found.eigenfunctions(x)[:, np.abs(found.eigenvalues - value).argmin()]
        cosine = abs(ours @ exact) / np.linalg.norm(ours) / np.linalg.norm(exact)
        assert cosine == pytest.approx(1, abs=1e-9)


def test_a_wrong_eigenvalue_has_its_error_as_residual():
    model = oc.fit_dynamics(linear_runs([[0.9]]))
    assert oc.spectrum(model, linear_runs([[0.8]])).residuals == pytest.approx([0, 0.1])
    assert np.isnan(oc.spectrum(model).residuals).all()


def test_modes_add_up_to_the_forecast_in_any_units(mems, in_other_units):
    plain = oc.spectrum(oc.fit_direct(mems[0], oc.Polynomial(3)), mems[2])
    train, test = in_other_units(mems[0]), in_other_units(mems[2])
    model = oc.fit_direct(train, oc.Polynomial(3))
    found, forecast = oc.spectrum(model, test), model.predict(test.states[0][0], 10)
    states, outputs = expansion(found, test.states[0][0], 10)
    np.testing.assert_allclose(states, forecast.states, rtol=1e-7)
    np.testing.assert_allclose(outputs, forecast.outputs, rtol=1e-7)
    np.testing.assert_allclose(found.residuals, plain.residuals, atol=1e-8)
    np.testing.assert_allclose(found.modes / [1e-9, 1e6], plain.modes, atol=1e-7)


@pytest.mark.parametrize(("delays", "stride"), [(1, 1), (3, 1), (4, 2), (6, 6), (9, 9)])
def test_rates_and_periods_are_in_time_units_whatever_the_stride(oscillator, delays, stride):
    data = oscillator.runs(driven=delays == 1)
    found = oc.spectrum(oc.fit_direct(data, LINEAR, delays=delays, stride=stride), data)
    np.testing.assert_allclose(found.rates[1:3], np.log(0.95) / 0.5)
    np.testing.assert_allclose(found.periods[1:3], 2 * np.pi * 0.5 / 0.6)
    assert found.residuals[:3].max() < 1e-9


def test_negative_and_zero_eigenvalues_are_marked():
    data = linear_runs(np.diag([0.9, -0.5, 0]), dt=2.0)
    found = oc.spectrum(oc.fit_dynamics(data))
    assert found.notes == ("constant", "", "alternating", "zero")
    assert found.rates == pytest.approx([0, np.log(0.9) / 2, np.log(0.5) / 2, -np.inf])
    assert found.periods == pytest.approx([np.inf, np.inf, 4, np.inf])
    blocks = oc.spectrum(oc.fit_dynamics(data, delays=2, stride=2))
    assert (blocks.eigenvalues[2], blocks.periods[2]) == pytest.approx((0.25, 4))


@pytest.mark.parametrize("diagonal", [[0.5, 0.5, 0.5], [1, 1, 0.5], [0, 0, 0.7]])
def test_repeated_eigenvalues_still_decompose(diagonal):
    data = linear_runs(np.diag(diagonal), drift=np.array([0, 0, 1.0]))
    found = oc.spectrum(oc.fit_dynamics(data), data)
    np.testing.assert_allclose(
        expansion(found, data.states[0][0], 11)[0], data.states[0], atol=1e-9
    )
    assert found.residuals.max() < 1e-9


def test_defective_eigenvalues_have_no_mode():
    data = linear_runs([[0.8, 1, 0], [0, 0.8, 0], [0, 0, 0.3]])
    found = oc.spectrum(oc.fit_dynamics(data), data)
    assert found.notes == ("constant", "defective", "defective", "")
    assert np.isnan(found.modes[1:3]).all() and np.isfinite(found.modes[[0, 3]]).all()
    assert found.residuals.max() < 1e-6
    assert "defective" in oc.spectrum(oc.fit_dynamics(linear_runs([[1.0]], drift=0.5))).notes


def test_copied_and_constant_channels_are_redundant(oscillator):
    x = np.array(oscillator.runs().states)
    data = oc.Trajectories(np.concatenate([x, 2 * x[..., :1], 0 * x[..., :1] + 7.1], axis=-1))
    found = oc.spectrum(oc.fit_dynamics(data), data)
    assert found.notes == ("constant", "", "", "redundant", "redundant")
    assert np.isnan(found.residuals[3:]).all()
    np.testing.assert_allclose(
        expansion(found, data.states[0][0], 29)[0], data.states[0], atol=1e-9
    )


def test_refusals(oscillator):
    model = oc.fit_direct(oscillator.runs(), LINEAR)
    with pytest.raises(TypeError, match="Koopman model"):
        oc.spectrum(model.K)
    with pytest.raises(ValueError, match="longer runs"):
        oc.spectrum(model, oscillator.runs().between(0, 1))


def test_standard_errors_match_the_scatter_between_experiments(oscillator):
    def experiment(seed):
        x = np.array(oscillator.runs(10, 60, seed=seed, process=0.3).states)
        kicks = np.random.default_rng([seed, 1]).normal(size=(10, 60, 1))
        data = oc.Trajectories(
            np.dstack([x, scipy.signal.lfilter([1], [1, -0.6], kicks, 1)]), dt=0.5
        )
        found = oc.spectrum(oc.fit_dynamics(data, stable=False))
        return [*found.rates[2:], found.periods[2]], [*found.rate_std[2:], found.period_std[2]]

    values, stated = np.moveaxis([experiment(seed) for seed in range(60)], 1, 0)
    assert stated.mean(axis=0) == pytest.approx(values.std(axis=0), rel=0.3)


def test_standard_errors_allow_for_the_bias_of_correlated_sensor_noise():
    pole = 0.97 * np.exp(0.3j)

    def misses(seed):
        generator = np.random.default_rng(seed)
        turning = (generator.normal(size=(10, 1, 2)) @ [1, 1j]) * pole ** np.arange(60)
        x = np.dstack([turning.real, turning.imag])
        noise = scipy.signal.lfilter([0.6], [1, -0.8], generator.normal(size=(10, 90, 2)), 1)
        found = oc.spectrum(oc.fit_dynamics(oc.Trajectories(x + 0.1 * x.std() * noise[:, 30:])))
        rate = (found.rates[1] - np.log(0.97)) / found.rate_std[1]
        period = (found.periods[1] - 2 * np.pi / 0.3) / found.period_std[1]
        return rate, period

    sizes = np.abs([misses(seed) for seed in range(60)])
    assert np.all(np.mean(sizes <= 1.96, axis=0) >= 0.88)
    assert np.all(np.mean(sizes**2, axis=0) > 0.25), "at most twice too wide"


@pytest.mark.parametrize("stride", [4, 8])
def test_a_stride_that_hides_a_period_is_reported(stride):
    t = np.arange(200)
    data = oc.Trajectories([0.995**t * np.cos(np.pi * t / 4 + phase) for phase in (0, 1, 2)])
    with pytest.warns(UserWarning, match=f"stride={stride} makes the period"):
        found = oc.spectrum(oc.fit_dynamics(data, delays=stride, stride=stride))
    assert found.notes[1:3] == ("ambiguous",) * 2 and np.isinf(found.period_std[1:3]).all()


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_ambiguous_harmonics_neither_warn_nor_hide_the_fundamental():
    model = oc.fit_direct(oc.systems.Clock().simulate(30), oc.Radial(9), delays=6, stride=6)
    found = oc.spectrum(model)
    assert "ambiguous" in found.notes and np.abs(found.periods - 17.04).min() < 0.2
