"""Known systems that the fitting functions must recover, and what must not change the answer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ocbook as oc
from ocbook.core.fitting.least_squares import Regression

CLOSURE = oc.systems.FiniteClosure()
TRAIN, _, TEST = CLOSURE.simulate(60).split()
MEMS, _, MEMS_TEST = oc.systems.Mems.printed().simulate(90, steps=15).split()
EXACT = [lambda x: x[:, 0] ** 2, lambda x: x[:, 0] * x[:, 1], lambda x: x[:, 0] ** 3]
QUICK = {"progress": False}
DICTIONARIES = [
    oc.Polynomial(3),
    oc.Radial(8),
    oc.Custom(EXACT),
    oc.Compressed(5, centres=40),
    oc.Neural(4, width=12, steps=25),
]


def kind(dictionary):
    return type(dictionary).__name__


def linear_runs(A, B=None, runs=12, steps=20, seed=0):
    """x⁺ = A x + B u, with the sum of the states as the output."""
    generator, A = np.random.default_rng(seed), np.array(A, dtype=float)
    B = np.zeros((len(A), 0)) if B is None else np.array(B)
    u = generator.normal(1, 2, (runs, steps + 1, B.shape[1]))
    x = [generator.normal(size=(runs, len(A)))]
    for k in range(steps):
        x.append(x[-1] @ A.T + u[:, k] @ B.T)
    states = np.stack(x, axis=1)
    return oc.Trajectories(states, states.sum(axis=2), inputs=u if B.size else None)


def rescaled(data, scale, shift=0):
    states = [x * scale + shift for x in data.states]
    return replace(data, states=states, outputs=[1e-7 * y for y in data.outputs])


def worst_score(model, data):
    return np.nanmin(oc.score(model, data).to_frame())


def test_chunked_least_squares_equals_one_solve():
    X, Y = np.random.default_rng(0).normal(3, 1, (2, 50, 4))
    regression, used = Regression(), np.arange(50) % 7 > 1
    for rows in np.split(np.arange(50), [2, 2, 31]):
        regression.add(X[rows], np.where(used[rows, None], Y[rows], np.nan), used[rows])
    expected = np.linalg.lstsq(np.c_[X, np.ones(50)][used], Y[used])[0]
    assert np.allclose(regression.solve().T, expected)


def test_the_exact_dictionary_gives_the_exact_operator():
    sequential = oc.fit_sequential(TRAIN, *(oc.Custom([function]) for function in EXACT))
    for model in (oc.fit_direct(TRAIN, oc.Custom(EXACT)), sequential):
        assert np.allclose(model.K[:5], np.c_[CLOSURE.K, np.zeros(5)], atol=1e-9)
        assert np.allclose(model.W_h, np.c_[CLOSURE.W_h, 0], atol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), ([1e-9, 1e6], 0), (1, [1e4, -1e4])])
def test_cubics_find_the_five_eigenvalues_in_any_units(scale, shift):
    found = oc.fit_direct(rescaled(TRAIN, scale, shift), oc.Polynomial(3)).eigenvalues
    assert np.abs(found[:, None] - CLOSURE.eigenvalues).min(axis=0).max() < 1e-8


@pytest.mark.parametrize("dictionary", DICTIONARIES, ids=kind)
def test_every_dictionary_works_in_every_fit(dictionary):
    linear = oc.score(oc.fit_dynamics(MEMS), MEMS_TEST).one_step
    sequential = oc.fit_sequential(MEMS, dictionary, dictionary, dictionary, **QUICK)
    x0 = MEMS_TEST.states[0][0]
    for model in (fit(MEMS, dictionary, **QUICK) for fit in (oc.fit_direct, oc.fit_dynamics)):
        assert oc.score(model, MEMS_TEST).one_step > linear
        assert model.K[-1].tolist() == [0] * (model.size - 1) + [1]
        assert model.lift(x0)[[0, 1, -1]].tolist() == [*x0, 1]
        assert model.predict(x0, 3).states.dtype == np.float64
    first, second = (stage.size - 1 for stage in sequential.stages[:2])
    assert not sequential.K[:first, first:-1].any()
    assert not sequential.W_h[:, second:-1].any()
    assert np.allclose(sequential.predict(x0, 9).states, sequential.stages[0].predict(x0, 9).states)
    assert oc.score(sequential, MEMS_TEST).output > 0.99


@pytest.mark.parametrize("dictionary", DICTIONARIES[:2] + DICTIONARIES[3:], ids=kind)
def test_units_and_a_constant_channel_do_not_spoil_a_fit(dictionary):
    def awkward(data):
        states = [np.c_[x * [1e-9, 1e6], np.full(len(x), 0.1)] for x in data.states]
        return oc.Trajectories(states, [1e6 * y for y in data.outputs], data.dt)

    model = oc.fit_direct(awkward(MEMS), dictionary, **QUICK)
    assert oc.score(model, awkward(MEMS_TEST)).n_step > 0.9
    assert model.predict([1e-9, 1e6, 0.1], 20).states[:, 2] == pytest.approx(0.1, abs=1e-12)


@pytest.mark.parametrize(
    "A", [np.diag([-0.9, 0, 0.5]), np.eye(3) / 2, [[0.8, 1], [0, 0.8]], np.diag([1.05, 0.3])]
)
def test_negative_zero_repeated_and_growing_modes_are_recovered(A):
    for model in (oc.fit_dynamics(linear_runs(A)), oc.fit_direct(linear_runs(A))):
        assert np.allclose(model.K[:-1, :-1], A, atol=1e-9)


def test_a_linear_system_with_inputs_is_recovered():
    A, B = [[0.9, 0.2], [-0.3, 0.7]], [[1, 0], [0.5, -2]]
    model = oc.fit_direct(linear_runs(A, B))
    assert np.allclose(np.c_[model.K, model.B][:2], np.c_[A, [0, 0], B], atol=1e-10)


@pytest.mark.parametrize("dictionary", DICTIONARIES[3:], ids=kind)
def test_learned_dictionaries_follow_inputs_through_blocks(dictionary):
    A, B = [[0.9, 0.2], [-0.3, 0.7]], [[1, 0], [0.5, -2]]
    model = oc.fit_direct(linear_runs(A, B), dictionary, delays=3, stride=2, **QUICK)
    assert worst_score(model, linear_runs(A, B, seed=1)) > 1 - 1e-6


@settings(max_examples=12)
@given(st.integers(1, 4), st.integers(1, 4), st.integers(1, 9))
def test_delays_forecast_every_sample_and_output(delays, stride, steps):
    data = linear_runs([[0.9, 0.2], [-0.3, 0.7]], [[1], [0.5]])
    model = oc.fit_direct(data, oc.Polynomial(1), delays=delays, stride=min(stride, delays))
    x, y, u = data.states[0], data.outputs[0], data.inputs[0]
    span = slice(delays - 1, delays + steps)
    forecast = model.predict(x[:delays].squeeze(), steps, u[span])
    assert np.allclose(forecast.states, x[span])
    assert np.allclose(forecast.outputs, y[span])


def test_the_order_of_runs_does_not_matter():
    forward, backward = (oc.fit_direct(runs, oc.Polynomial(4)) for runs in (MEMS, MEMS[::-1]))
    assert np.allclose(forward.K, backward.K, atol=1e-7)


@pytest.mark.parametrize("dictionary", [DICTIONARIES[0], *DICTIONARIES[3:]], ids=kind)
def test_each_sensor_may_miss_its_own_readings(dictionary):
    def two_sensors(data, missing):
        outputs = [np.c_[y, x[:, 1]] for x, y in zip(data.states, data.outputs, strict=True)]
        unread = np.random.default_rng(0).random(np.shape(outputs)) < missing
        return oc.Trajectories(data.states, np.where(unread, np.nan, outputs), data.dt)

    train, test = two_sensors(MEMS, 0.8), two_sensors(MEMS_TEST, 0)
    assert oc.score(oc.fit_direct(train, dictionary, **QUICK), test).output > 0.98
    stages = oc.Polynomial(2), dictionary, dictionary
    assert oc.score(oc.fit_sequential(train, *stages, **QUICK), test).output > 0.98


def test_a_fifth_of_the_readings_is_enough_for_the_printed_mems():
    train, _, test = oc.systems.Mems.printed().simulate().split()
    fifth = np.arange(31)[:, None] % 5 == 0
    slow = replace(train, outputs=[np.where(fifth, y, np.nan) for y in train.outputs])
    assert oc.score(oc.fit_direct(slow, oc.Compressed(29)), test).output > 0.995


def test_a_slow_sensor_works_with_blocks():
    data = linear_runs([[0.9, 0.2], [-0.3, 0.7]])
    slow = replace(
        data, outputs=[np.where(np.arange(21) % 2, np.nan, y[:, 0]) for y in data.outputs]
    )
    assert worst_score(oc.fit_direct(slow, oc.Polynomial(1), delays=2, stride=2), data) > 1 - 1e-9


def test_wide_data_is_fitted_through_its_few_directions():
    generator = np.random.default_rng(0)
    loadings = generator.normal(size=(3, 300))

    def wide(seed):
        hidden = linear_runs(np.diag([0.95, 0.8, -0.7]), steps=11, seed=seed)
        states = [x @ loadings for x in hidden.states]
        return oc.Trajectories(states, hidden.outputs)

    model = oc.fit_direct(wide(0).with_noise(0.1), oc.Polynomial(1))
    assert model.K.shape == (301, 301)
    assert worst_score(model, wide(1)) > 0.99


def test_the_default_stops_at_an_exact_closure():
    assert worst_score(oc.fit_direct(TRAIN), TEST) > 1 - 1e-12


def test_one_long_run_is_enough():
    clock = oc.systems.Clock(steps=700)
    model = oc.fit_direct(clock.simulate(initial=[10, 30]), oc.Compressed(12))
    assert oc.score(model, clock.simulate(initial=[20, 50], steps=120).between(40)).n_step > 0.9


def test_learned_stages_need_validation_readings():
    with pytest.raises(ValueError, match="no output readings"):
        oc.fit_sequential(TRAIN, validation=TEST.without_outputs())


def test_an_input_that_never_varies_is_reported():
    data = linear_runs([[0.5]])
    with pytest.warns(UserWarning, match="'u1' never varies.*unidentifiable"):
        model = oc.fit_dynamics(replace(data, inputs=np.full((12, 21, 1), 0.1), input_names=None))
    assert not model.B.any()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TRAIN.pieces([(0, 0, 20), (1, 0, 3)]), {"delays": 4}, r"states\[1\]\) has 3 .*at_least"),
        (TRAIN.between(0, 4), {"delays": 4}, "No training run has the 5 samples"),
        (TRAIN, {"delays": 2, "stride": 3}, "would skip samples"),
        (TRAIN[0], {"dictionary": oc.Polynomial(6)}, "28 rows, but .* only 20 pairs"),
        (TRAIN, {"dictionary": oc.Polynomial(60), "delays": 9}, "too many for memory"),
        (TRAIN, {"dictionary": oc.Radial(10**9)}, "too many for memory"),
        (replace(TRAIN, outputs=np.full((20, 21), np.nan)), {}, "'y1' has no reading"),
        (TRAIN, {"stable": "no"}, "stable must be True, False or None"),
        (TRAIN, {"dictionary": oc.Neural(1), "device": "abacus"}, "'abacus' cannot be used"),
        (TRAIN, {"validation": MEMS}, "validation has dt = 0.5"),
    ],
)
def test_impossible_fits_are_explained(data, options, message):
    with pytest.raises(ValueError, match=message):
        oc.fit_direct(data, **options)
