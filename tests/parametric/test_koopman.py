from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy

import ocbook as oc
from ocbook.applied.scheduling.loss import ForecastLoss, Pairs, WhiteCoordinates
from ocbook.core.fitting.samples import Samples
from ocbook.parametric.koopman import without_growth

SQUARE = oc.Custom([lambda x: x[:, 0] ** 2])


def generator(mu):
    """dx₁/dt = μ x₁ and dx₂/dt = x₁² − x₂ + 1 + μ u close on (x₁, x₂, x₁², 1, u)."""
    return np.array([[mu, 0, 0, 0, 0], [0, -1, 1, 1, mu], [0, 0, 2 * mu, 0, 0], [0] * 5, [0] * 5])


def closed(mu, dt=0.5, seed=0, runs=6, units=(1, 1)):
    random, step = np.random.default_rng(seed), scipy.linalg.expm(generator(mu) * dt)
    w = np.ones((runs, 9, 5))
    w[:, 0, :2], w[:, :, 4] = random.uniform(-2, 2, (runs, 2)), random.normal(3, 1, (runs, 9))
    w[:, 0, 2] = w[:, 0, 0] ** 2
    for k in range(8):
        w[:, k + 1, :4] = w[:, k] @ step[:4].T
    y = 5 + mu * w[..., 2:3]
    return oc.Trajectories(w[..., :2] * units, y * units[0], dt, inputs=w[..., 4:] * units[1])


@pytest.mark.parametrize("values", [(-0.8, -0.2, -0.4), (0.3, -0.8, -0.4)])
def test_a_closed_dictionary_is_exact_at_any_value_and_step(values):
    train = [
        closed(mu, dt, i) for i, (mu, dt) in enumerate(zip(values, (0.5, 1, 0.1), strict=True))
    ]
    family = oc.fit_parametric(values, train, SQUARE)
    assert family.grows == (max(values) > 0)
    mu = max(values) - 0.1
    model, step = family.evaluate(mu, 0.3), scipy.linalg.expm(0.3 * generator(mu))
    np.testing.assert_allclose(family.generator(mu), generator(mu)[:4, :4], 0, 1e-8)
    np.testing.assert_allclose(np.hstack([model.K, model.B]), step[:4], 0, 1e-8)
    np.testing.assert_allclose(model.W_h, [[0, 0, mu, 5]], 0, 1e-8)
    assert type(model) is oc.Model and model.dt == 0.3 and model.K[-1].tolist() == [0, 0, 0, 1]
    with pytest.raises(ValueError, match="extrapolate"):
        family.evaluate(0.5)
    np.testing.assert_allclose(family.generator(0.5, extrapolate=True)[0, 0], 0.5)


def test_units_constant_channels_missed_readings_and_ragged_runs_work():
    def awkward(mu, seed):
        data, lengths = closed(mu, seed=seed, units=(1e-9, 1e6)), (9, 5, 1, 9, 7, 2)
        x = [np.column_stack([run, np.full(9, 7)]) for run in data.states]
        y = [np.where(np.arange(9)[:, None] % 2, np.nan, run) for run in data.outputs]
        x, y, u = ([*map(lambda run, n: run[:n], runs, lengths)] for runs in (x, y, data.inputs))
        return oc.Trajectories(x, y, 0.5, inputs=u)

    family = oc.fit_parametric([-0.8, -0.2], [awkward(-0.8, 0), awkward(-0.2, 1)], SQUARE)
    assert min(vars(oc.score(family.evaluate(-0.4), awkward(-0.4, 2))).values()) > 1 - 1e-10


def test_two_parameters_work_and_a_missed_sensor_leaves_the_dynamics_exact():
    points = [(1, 0.2), (3, 0.2), (1, 1), (3, 1)]
    train = [oc.systems.Mems(k1=k1, c=c, k3=0, steps=8).simulate(4) for k1, c in points]
    A = oc.fit_parametric(points, train, oc.Polynomial(1)).generator((1.5, 0.7))
    np.testing.assert_allclose(A, [[0, 1, 0], [-1.5, -0.7, 0], [0, 0, 0]], 0, 1e-7)


def test_replicates_are_pooled_in_any_order():
    low, high = (closed(mu, seed=i).with_noise(0.05) for i, mu in enumerate((-0.8, -0.2)))
    whole = oc.fit_parametric([-0.8, -0.2], [low, high], SQUARE)
    parts = oc.fit_parametric([-0.2, -0.8, -0.2], [high[4:], low, high[:4]], SQUARE)
    np.testing.assert_allclose(parts.generator(-0.5), whole.generator(-0.5), 0, 1e-12)


def test_the_state_is_estimated_between_training_values():
    def runs(k1, seed):
        x = np.array(oc.systems.Mems(k1=k1, k3=0, steps=12).simulate(8, seed=seed).states)
        return oc.Trajectories(x, x[..., :1], 0.5)

    train, checks = ([runs(k1, seed).with_noise(0.01) for k1 in (1, 3)] for seed in (0, 1))
    family = oc.fit_parametric([1, 3], train, oc.Polynomial(1), validation=checks)
    truth = runs(2, 2)
    found = oc.estimate_state(family.evaluate(2), truth.outputs[0]).states
    np.testing.assert_allclose(found[3:], truth.states[0][3:], 0, 0.05)


def test_a_dependence_that_swings_is_not_smoothed_away():
    values, t = np.linspace(0, 6, 10), np.arange(12)[:, None]
    train = [
        oc.Trajectories([x * np.exp(-(0.4 + 0.3 * np.sin(2 * mu)) * t) for x in range(-10, 10)])
        for mu in values
    ]
    noisy = [data.with_noise(0.02, seed=i) for i, data in enumerate(train)]
    family = oc.fit_parametric(values, noisy, oc.Polynomial(1))
    rates = [family.generator(mu)[0, 0] for mu in values]
    np.testing.assert_allclose(rates, -0.4 - 0.3 * np.sin(2 * values), 0, 0.03)


@pytest.mark.parametrize("exact", [True, False])
def test_printed_mems_is_forecast_at_the_midpoints(exact):
    values = np.linspace(0.5, 2.5, 9)
    systems = [oc.systems.Mems.printed(k1=k1) for k1 in values]
    data = [system.simulate(60, seed=i) for i, system in enumerate(systems)]
    slopes = [s.rhs(np.array(runs.states)) for s, runs in zip(systems, data, strict=True)][::2]
    family = oc.fit_parametric(
        values[::2], data[::2], oc.Polynomial(7), derivatives=slopes if exact else None
    )
    for k1, test in zip(values[1::2], data[1::2], strict=True):
        assert oc.score(family.evaluate(k1), test).n_step >= 0.999
    fine = replace(systems[3], dt=0.1).simulate(30, seed=9, steps=60)
    assert oc.score(family.evaluate(values[3], 0.1), fine).n_step > (0.999 if exact else 0.995)


def test_a_learned_dictionary_beats_a_linear_one():
    low, test, high = (
        oc.systems.Mems.printed(k1=k, steps=10).simulate(20, seed=k) for k in (1, 2, 3)
    )
    linear, learned = (
        1 - oc.score(oc.fit_parametric([1, 3], [low, high], dictionary).evaluate(2), test).n_step
        for dictionary in (oc.Polynomial(1), oc.Compressed(5, centres=30))
    )
    assert learned < linear / 3


def test_only_growing_modes_are_made_neutral_and_the_equilibrium_stays():
    A = scipy.linalg.block_diag([[0.1, 2], [-2, 0.1]], -1) + np.eye(3, k=2)
    rest = np.array([1.0, 2, 3])
    neutral = without_growth(np.column_stack([A, -A @ rest]))
    values = np.linalg.eigvals(neutral[:, :3])
    np.testing.assert_allclose(values[np.argsort(values.imag)], [-2j, -1, 2j], 0, 1e-12)
    np.testing.assert_allclose(neutral @ [*rest, 1], 0, 0, 1e-12)


def test_tenfold_doses_with_a_zero_and_a_replicate():
    doses, t = np.array([0, 0.01, 0.1, np.float32(0.1), 1, 10, 100]), np.arange(20.0)
    train = [oc.Trajectories(np.exp(-(0.1 + d / (1 + d)) * t / 5), dt=0.2) for d in doses]
    family = oc.fit_parametric(doses, train, oc.Polynomial(1))
    for dose in (0.005, 0.05, 0.5, 5, 50):
        assert family.generator(dose)[0, 0] == pytest.approx(-0.1 - dose / (1 + dose), abs=0.04)
    outcomes = family.evaluate(50).choices.to_frame().outcome
    assert outcomes["interpolator"] == "monotone cubic" and outcomes["growth"] == "removed"
    assert outcomes["replicates"] == "7 sets pooled at 6 values"


def test_finer_samples_of_noisy_runs_forecast_as_well():
    def runs(k1, every, seed):
        x = oc.systems.Mems(k1=k1, k3=0, c=0.1, dt=0.04, steps=300).simulate(5, seed=seed).states
        return oc.Trajectories([run[::every] for run in x], dt=0.04 * every)

    errors = []
    for every in (10, 1):
        train = [runs(k1, every, k1).with_noise(0.1, seed=k1) for k1 in (1, 2)]
        model = oc.fit_parametric([1, 2], train, oc.Polynomial(1)).evaluate(1.5, 0.4)
        errors.append(1 - oc.score(model, runs(1.5, 10, 9)).n_step)
    assert errors[1] < 1.5 * errors[0] < 0.03


def test_derivatives_follow_their_states_when_channels_are_swapped():
    names, systems = ["displacement", "velocity"], [oc.systems.Mems(k1=k, steps=6) for k in (1, 2)]
    train = [system.simulate(3).without_outputs() for system in systems]
    slopes = [s.rhs(np.array(data.states)) for s, data in zip(systems, train, strict=True)]
    swapped = replace(train[1], states=np.flip(train[1].states, 2), state_names=names[::-1])
    tables = [pd.DataFrame(run, columns=names) for run in slopes[1]]
    expected, *others = (
        oc.fit_parametric([1, 2], [train[0], data], SQUARE, derivatives=[slopes[0], given])
        for data, given in [
            (train[1], slopes[1]),
            (swapped, slopes[1][..., ::-1]),
            (swapped, tables),
        ]
    )
    for family in others:
        np.testing.assert_allclose(family.generator(2), expected.generator(2), 0, 1e-6)


def test_the_gradient_of_the_loss_agrees_with_differences():
    data, random = closed(-0.5).with_noise(0.1), np.random.default_rng(0)
    lift = WhiteCoordinates.of(Samples.of(data), (SQUARE.build(data.states[0]),))
    pairs = Pairs(lift, data, random.normal(size=(54, 2)))
    loss = ForecastLoss(lift, pairs, data, random.normal(size=(1, 5)), stride=3).loss
    rates, move = 0.3 * random.normal(size=(2, 3, 5))
    change = (loss(rates + 1e-6 * move, 2)[0] - loss(rates - 1e-6 * move, 2)[0]) / 2e-6
    assert change == pytest.approx((loss(rates, 2)[1] * move).sum(), rel=1e-6)


def test_a_stride_of_several_samples_follows_each_of_their_inputs():
    data = closed(-0.5)
    lift = WhiteCoordinates.of(Samples.of(data), (SQUARE.build(data.states[0]),))
    rates = (lift.encode @ generator(-0.5) @ np.linalg.inv(lift.encode))[:3]
    loss = ForecastLoss(lift, Pairs(lift, data, None), data, np.ones((1, 5)), stride=3).loss
    assert loss(rates, 2)[0] < 1e-20 < 1e-4 < loss(1.1 * rates, 2)[0]


def test_forecasts_are_adjusted_over_the_same_span_however_fine_the_samples():
    for samples in (40, 4000):
        t = np.linspace(0, 4, samples + 1)
        runs = oc.Trajectories([x * np.exp(-t) for x in (1, 2, -1)], dt=t[1])
        choices = oc.fit_parametric([1], [runs], oc.Polynomial(1)).evaluate(1).choices
        assert f"over {samples} samples" in choices.entries[-1].reason


RUNS = closed(-0.5)
UNREAD = replace(RUNS, outputs=[np.nan * y for y in RUNS.outputs])


def test_an_input_that_never_varies_is_reported():
    steady = replace(RUNS, inputs=[np.ones_like(u) for u in RUNS.inputs])
    with pytest.warns(UserWarning, match="'u1' never varies"):
        assert not oc.fit_parametric([1], [steady], SQUARE).evaluate(1).B.round(9).any()


@pytest.mark.parametrize(
    ("values", "train", "options", "message"),
    [
        ([1, 2], RUNS, {}, "train has 1 entries"),
        ([1, 1], [RUNS, closed(-0.5, 1)], {}, r"train\[1\] has dt = 1"),
        ([1, 2], [RUNS, RUNS.without_outputs()], {}, r"train\[1\] has 0 outputs"),
        ([1, 2], [RUNS, RUNS.between(0, 1)], {}, "two samples"),
        ([1], [oc.Trajectories(np.ones(9))], {}, "ever changes"),
        ([1, 2], [RUNS, UNREAD], {}, "no reading at μ = 2"),
        ([1], [RUNS], {"derivatives": [RUNS.outputs]}, r"derivatives\[0\] needs 2"),
        ([1], [RUNS], {"validation": [RUNS, RUNS]}, "validation has 2"),
        ([1], [RUNS], {"dictionary": oc.Polynomial(500)}, "125,751 rows"),
    ],
)
def test_bad_arguments_are_named(values, train, options, message):
    with pytest.raises(ValueError, match=message):
        oc.fit_parametric(values, train, **{"dictionary": SQUARE, **options})


def test_runs_without_states_are_refused():
    runs = oc.Trajectories(None, np.cos(np.arange(50) / 3))
    with pytest.raises(ValueError, match=r"train\[0\] has no measured states"):
        oc.fit_parametric([1, 2], [runs, runs])


@pytest.mark.parametrize("known", [False, True])
def test_a_wild_reading_leaves_the_generator_as_it_is(known):
    systems = [oc.systems.Mems(k1=k1, k3=0) for k1 in (1, 3)]
    x = np.array([system.simulate(9).states for system in systems])
    slopes = [s.rhs(runs) for s, runs in zip(systems, x, strict=True)] if known else None
    x[1, 4, 7, 0] = -999
    train = [oc.Trajectories(runs, dt=0.5) for runs in x]
    with pytest.warns(oc.SensorWarning, match="-999 at sample 7 of run '4 of set 1'"):
        family = oc.fit_parametric([1, 3], train, oc.Polynomial(1), derivatives=slopes)
    np.testing.assert_allclose(family.generator(2)[1, :2], [-2, -0.4], atol=1e-3)
