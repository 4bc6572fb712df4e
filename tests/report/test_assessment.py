import contextlib
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import ocbook as oc
from ocbook.applied.report import doses, fits, planning, views
from ocbook.applied.report.comparison import ARX, DMD, MODEL, compare
from ocbook.applied.report.notes import finding, gap_notes
from ocbook.applied.report.wording import condition_kinds, duration, figures, r2_text
from ocbook.applied.uncertainty.baselines import BETWEEN, CURVE, HOLD, OWN, SHIFTED, SHIFTED_BETWEEN

LINEAR = oc.Polynomial(1)


@pytest.fixture
def assess(monkeypatch):
    """The report's steps, with quadratics in place of the slow default dictionary and shooting."""

    def quadratic(train, dictionary=None, **options):
        pairs = sum(train.lengths) - len(train)
        degree = 2 if pairs > 100 and not train.input_names else 1
        return oc.fit_direct(train, dictionary or oc.Polynomial(degree), **options)

    monkeypatch.setattr(fits, "fit_direct", quadratic)
    monkeypatch.setattr(fits, "fit_state_space", quadratic)
    return lambda data, **options: oc.assess(data, progress=False, **options)


def compared(model, linear, train, test, horizon):
    sets = {name: name for name in test.run_names}
    return compare(model, (DMD, linear), train, test, horizon, sets)


def growth(doses, replicates=2, seed=0):
    """Logistic growth from a small seed to a yield that the dose sets, with noise of 2 %."""
    random, doses = np.random.default_rng(seed), np.repeat(doses, replicates)
    rise = 1 + np.exp(random.normal(5, 0.5, (len(doses), 1)) - np.arange(40) / 4)
    x = (1 + doses[:, None]) / rise * random.lognormal(0, 0.02, rise.shape)
    names = [f"{'ABCDEFGH'[well // 12]}{well % 12 + 1}" for well in range(len(doses))]
    return oc.Trajectories(x[..., None], conditions={"dose": doses}, run_names=names)


def rotation(runs, samples=20, noise=0.0, seed=0):
    start = np.random.default_rng(seed).normal(size=(runs, 2)) @ [1, 1j]
    z = start[:, None] * (0.99 * np.exp(0.5j)) ** np.arange(samples)
    return oc.Trajectories(np.dstack([z.real, z.imag])).with_noise(noise)


@pytest.mark.parametrize("shape", [(1, 20), (1, 200), (2, 30), (3, 20), (6, 8), (40, 2), (40, 30)])
def test_noise_is_never_recommended(assess, shape):
    for seed in range(3):
        x, y = np.split(np.random.default_rng(seed).normal(size=(*shape, 3)), [2], axis=2)
        found = assess(oc.Trajectories(x, y))
        assert "Use " not in " ".join(found.verdict) and found.useful_horizon == 0


@pytest.mark.parametrize(("sets", "copies"), [(5, 6), (12, 2), (3, 8)])
def test_replicated_noise_stays_on_one_side_and_is_useless(assess, sets, copies):
    for seed in range(3):
        x = np.repeat(np.random.default_rng(seed).normal(size=(sets, 15, 2)), copies, axis=0)
        found = assess(oc.Trajectories(x).with_noise(0.1), seed=seed)
        parts = found.train, found.validation, found.test
        assert sum(len({int(name) // copies for name in p.run_names}) for p in parts) == sets
        assert found.verdict[0].startswith("This model is useless")


def test_runs_that_merely_resemble_each_other_are_not_replicates():
    x = np.array(oc.systems.Mems().simulate(200).states)
    x[:2] += [[[50]], [[200]]]
    assert len(set(planning.look_alikes(oc.Trajectories(x)))) > 190


def test_a_random_walk_is_no_better_than_holding(assess):
    walks = np.random.default_rng(0).normal(size=(60, 20, 1)) * np.r_[30, [1] * 19][:, None]
    found = assess(oc.Trajectories(walks.cumsum(axis=1)))
    assert found.to_frame().loc[MODEL, "states"] > 0.95
    assert found.verdict[0] == f"No model is needed: {HOLD} will do."


def test_runs_that_are_all_alike_are_no_better_than_the_mean_curve(assess):
    alike = oc.Trajectories([rotation(1).states[0]] * 40).with_noise(0.1)
    assert assess(alike).verdict[0] == f"No model is needed: {CURVE} will do."


def test_offsets_alone_earn_no_praise(assess):
    random = np.random.default_rng(0)
    blank = random.normal(size=(40, 1, 1)) + random.normal(size=(40, 40, 1))
    assert assess(oc.Trajectories(blank)).useful_horizon == 0
    rising = blank + 20 / (1 + np.exp(5 - np.arange(40) / 4))[:, None]
    assert SHIFTED in assess(oc.Trajectories(rising)).verdict[0]


def test_runs_that_start_alike_are_judged_once_they_differ(assess):
    x = np.array(rotation(40, 30).states)
    found = assess(oc.Trajectories(np.hstack([0 * x[:, :6], x])))
    assert found.model.start == 6 and found.to_frame().loc[MODEL, "states"] > 0.999
    assert assess(oc.Trajectories(x), start=9).horizon == 20
    with pytest.raises(ValueError, match="start=29 leaves nothing"):
        assess(oc.Trajectories(x), start=29)


def test_a_linear_system_needs_only_linear_dmd(assess):
    found = assess(rotation(20))
    assert found.verdict[0] == "Use this model: it beats the simple baselines."
    assert "may be linear" in found.verdict[-1]


def test_a_hidden_state_brings_delays(assess):
    found = assess(oc.Trajectories([run[:, 0] for run in rotation(40).states]))
    assert (found.verdict[0], found.model.delays) == ("Use this model: it beats every baseline.", 2)


def test_the_useful_horizon_ends_when_the_disturbances_take_over(assess):
    kicks = np.random.default_rng(0).normal(size=(300, 160))
    z = lfilter([1], [1, -0.9 * np.exp(1j)], kicks)[:, 40:]
    found = assess(oc.Trajectories(np.dstack([z.real, z.imag]), dt=0.5, time_unit="h"))
    # A perfect model explains 0.81ᵏ of the variance k steps ahead, which is a tenth at k = 11.
    assert 4 <= found.useful_horizon <= 7
    assert f"up to {found.useful_horizon:g} h ahead." in found.verdict[1]


def test_wells_with_doses_take_logarithms_and_keep_replicates_together(assess):
    found = assess(growth(np.geomspace(0.1, 30, 20)))
    assert not {*found.train.conditions["dose"]} & {*found.test.conditions["dose"]}
    assert list(found.model.preprocessing.logs) == ["x1"]
    assert found.comparison.trial.max() + 1 == len(found.test) / 2
    assert "well" in found.verdict[-1]
    run, start = found.comparison.place(0)
    own = found.model.predict_from(found.test, start).states[:, 1:]
    misses = own - np.array(found.test.states)[:, start + 1 :]
    typical = views.channel_scores(found.comparison)["typical error"].item()
    assert typical == pytest.approx(np.sqrt(np.mean(misses**2)))


def test_sparse_growth_takes_logarithms_though_a_guess_may_be_negative(assess):
    data = growth(np.geomspace(0.1, 30, 20))
    x = np.array(data.states)
    x[:, 1::3] = x[:, 2::3] = np.nan
    assert list(assess(replace(data, states=x)).model.preprocessing.logs) == ["x1"]


def test_sparse_states_are_judged_on_their_readings(assess):
    x = np.array(rotation(40).states)
    x[:, 5::3] = np.nan
    found = assess(oc.Trajectories(x))
    scored = ~np.isnan(found.comparison.squares(MODEL))
    assert scored.sum() == 10 * 14 * 2 and found.useful_horizon >= 18


def test_a_useless_channel_cannot_hide_among_good_ones(assess):
    x = np.array(rotation(60).states)
    noise = np.random.default_rng(1).normal(size=(2, 60, 20, 1))
    data = oc.Trajectories(np.dstack([x * [1e-9, 1e6], noise[0], 0 * noise[0] + 7]), noise[1])
    found = assess(data)
    assert found.verdict[0] == "Use this model for x1, x2 only."
    assert found.verdict[1].startswith("Use it to forecast x1, x2 up to")
    assert found.verdict[1].endswith("no clear lead for x3.")
    assert "not scored: 'x4'" in " ".join(found.notes)


def test_the_test_runs_play_no_part_in_the_choice(assess):
    data = rotation(20, noise=0.2)
    found = assess(data)
    runs = zip(data.states, data.run_names, strict=True)
    spoilt = replace(data, states=[x**2 if name in found.test.run_names else x for x, name in runs])
    again = assess(spoilt)
    assert_array_equal(again.model.K, found.model.K)
    assert again.candidates.equals(found.candidates)
    assert again.verdict != found.verdict


def test_one_driven_run_is_split_in_time_and_says_so(assess):
    u = np.random.default_rng(0).normal(size=(1, 401, 1))
    found = assess(oc.systems.Mems(k3=0).simulate(1, steps=400, inputs=u), horizon=25)
    assert (found.train.lengths, found.horizon) == ((200,), 25)
    assert found.to_frame().loc[ARX, "states"] == pytest.approx(1)
    assert "only 1 run, the split is in time" in found.notes[0]


def test_heaters_are_judged_over_their_time_constant_on_a_second_record(assess, heaters):
    first, second = (heaters(seed) for seed in (0, 1))
    first, second = (
        oc.Trajectories(None, each.states, inputs=each.inputs) for each in (first, second)
    )
    rest = {"y1": 23, "y2": 23, "u1": 0, "u2": 0}
    found = assess(first, test=second, rest=rest)
    assert found.train.lengths == (450,) and found.horizon > 300
    assert found.refitted() is found.model and "split is in time" not in str(found.notes)
    assert found.verdict[0].startswith("Use this model")
    summary = planning.summary(found.refitted(), first, rest)
    assert_allclose(summary.rest, [0, 0, 23, 23], atol=0.01)
    assert (summary.table["gain"] > 0).all()


def test_the_saved_model_learns_from_all_the_runs(assess):
    data = rotation(20, noise=0.001)
    found = assess(data)
    assert_allclose(found.refitted().K, oc.fit_direct(data, oc.Polynomial(2)).K, atol=1e-8)
    assert not np.allclose(found.refitted().K, found.model.K, atol=1e-7)


def test_a_network_is_trained_once_and_its_matrices_learn_from_all_the_runs(assess, monkeypatch):
    trained = []

    def neural(train, dictionary=None, **options):
        if dictionary:
            return oc.fit_direct(train, dictionary, **options | {"delays": 1})
        trained.append(oc.fit_direct(train, oc.Neural(6, layers=1, width=12, steps=20), **options))
        return trained[-1]

    monkeypatch.setattr(fits, "fit_direct", neural)
    data = oc.systems.Mems.printed().simulate(24, steps=10)
    found = assess(data)
    saved = found.refitted()
    assert len(trained) == 1 and saved.features == found.model.features == trained[0].features
    assert saved.choices.entries[-1].outcome == "fitted again"
    assert oc.forecast_error(saved, data) < oc.forecast_error(found.model, data)


def test_solving_a_least_squares_model_again_gives_least_squares_on_all_the_runs():
    u = np.random.default_rng(0).normal(size=(12, 31, 1))
    data = oc.systems.Mems.printed().simulate(12, inputs=u)
    rest = {"displacement": 0, "velocity": 0, "force": 0}
    half, whole = (oc.fit_direct(runs, LINEAR, automatic=False) for runs in (data[:6], data))
    assert_allclose(fits.solved_again(half, data[:6], data, None).K, whole.K, atol=1e-10)
    pinned = oc.fit_direct(data[:6], LINEAR, rest=rest)
    assert_allclose(fits.solved_again(pinned, data[:6], data, rest).K[:2, 2], 0, atol=1e-10)


@pytest.mark.parametrize("delays", [1, 3])
def test_the_scores_are_those_of_the_library_on_the_same_samples(delays):
    data = oc.systems.Mems().simulate(16, steps=12)
    slow = [np.where(np.arange(13)[:, None] % 3, np.nan, y) for y in data.outputs]
    train, test = replace(data, outputs=slow).split((1, 1))
    linear = oc.fit_direct(train, oc.Polynomial(1))
    model = oc.fit_direct(train, oc.Radial(3), delays=delays)
    table = compared(model, linear, train, test, 100).to_frame()
    for method, fit, runs in ((MODEL, model, test), (DMD, linear, test.between(delays - 1))):
        scores = oc.score(fit, runs)
        assert_allclose(table.loc[method], [scores.n_step, scores.n_step_output])


@pytest.mark.parametrize("starts", [(0, 0, 0), (0, 1000, 5000)])
def test_the_simple_baselines_by_hand(starts):
    x = [[0, 1, 3, 4], [2, 5, 7, 6], [9, 8, 6, 5, 3]]
    y = [[1, np.nan, 3, 5], [3, np.nan, 5, 7], [4, np.nan, np.nan, 2, 1]]
    data = oc.Trajectories(x, y, start_times=starts)
    linear = oc.fit_direct(data[:2], oc.Polynomial(1))
    found = compared(linear, linear, data[:2], data[2], horizon=2)
    assert_allclose(found.predicted[HOLD], [[9, 4], [9, 4], [6, 4], [6, 4]])
    assert_allclose(found.predicted[CURVE], [[3, 3], [5, 4], [5, 6], [3.5, 4]])
    assert_allclose(found.predicted[OWN], [[9, 4], [9, 4], [23 / 3, 4], [23 / 3, 4]])
    assert_allclose(found.predicted[SHIFTED][:2], [[11, 5], [13, 6]])
    misses = found.predicted[MODEL] - np.column_stack([x[2], y[2]])[1:]
    typical = views.channel_scores(found)["typical error"]
    assert_allclose(typical[["x1", "y1"]], np.sqrt(np.nanmean(misses**2, axis=0)))


def test_the_nearest_curve_goes_by_the_conditions():
    plates = [growth(np.arange(8.0), 1, seed) for seed in (0, 0)]
    model = oc.fit_direct(plates[0], LINEAR)
    alike = [replace(each, states=[np.r_[[[1]], x[1:]] for x in each.states]) for each in plates]
    found = compared(model, model, *alike, 100)
    assert_allclose(found.predicted[BETWEEN], found.values[found.rows])


def test_no_forecast_sees_a_later_reading():
    train, test = rotation(20, noise=0.1).split((1, 1))
    model = oc.fit_direct(train, LINEAR, start=5)
    mirrored = replace(test, states=[np.vstack([x[:6], np.nan * x[6:]]) for x in test.states])
    hidden, shown = (compared(model, model, train, runs, 100) for runs in (mirrored, test))
    for method in (MODEL, DMD, HOLD, OWN, CURVE):
        assert_allclose(hidden.predicted[method], shown.predicted[method])
    assert np.isfinite([*hidden.predicted.values()]).all()


def test_times_are_written_as_a_table_has_them():
    assert [duration(93_600, "s"), duration(2.50004, "h")] == ["26:00:00", "2.5 h"]


def run_snippet(found, folder, reading):
    table = pd.concat(
        pd.DataFrame(
            np.hstack([x, u]), columns=[*found.data.state_names, *found.data.input_names]
        ).assign(run=name, **{key: values[run] for key, values in found.data.conditions.items()})
        for run, (name, x, u) in enumerate(
            zip(found.data.run_names, found.data.states, found.data.inputs, strict=True)
        )
    )
    table.to_csv(folder / "runs.csv", index=False)
    oc.save(model := found.refitted(), folder / "m.safetensors")
    reading, names = {"dt": 1.0, "trajectory": "run"} | reading, {}
    with contextlib.chdir(folder):
        exec(views.snippet(model, found, "m.safetensors", "read_table", "runs.csv", reading), names)
    assert np.isfinite(names["forecast"].states).all() and len(names["forecast"].time) > 5
    return names["model"]


def test_the_code_runs_with_conditions_and_with_gaps(assess, tmp_path):
    reading = {"states": ["x1"], "conditions": ["dose"]}
    run_snippet(assess(growth(np.geomspace(0.1, 30, 12))), tmp_path, reading)
    x = np.array(rotation(20).states)
    x[:, ::7] = np.nan
    run_snippet(assess(oc.Trajectories(x)), tmp_path, {"states": ["x1", "x2"]})


def test_a_stiffening_plant_gets_a_state_space_model_and_its_code_runs(
    assess, tmp_path, monkeypatch
):
    cubic = partial(oc.fit_state_space, dictionary=oc.Polynomial(3))
    monkeypatch.setattr(fits, "fit_state_space", cubic)
    u, y = np.repeat(np.random.default_rng(0).uniform(-2, 2, 150), 4), [0.0]
    for push in u[:-1]:
        y.append(0.9 * y[-1] - 0.2 * y[-1] ** 3 + 0.3 * push)
    found = assess(oc.Trajectories(None, np.array(y), inputs=u))
    assert found.verdict[0] == "Use this model: it beats every baseline."
    model = run_snippet(found, tmp_path, {"outputs": ["y1"], "inputs": ["u1"]})
    assert isinstance(model, oc.StateSpaceModel)


def test_too_little_or_too_much_data_is_refused(assess):
    with pytest.raises(ValueError, match="at least 12"):
        assess(rotation(1, samples=8))
    with pytest.raises(ValueError, match="limits are 5,000 channels"):
        assess(oc.Trajectories(np.ones((40, 5001))))


def test_the_advice_says_how_to_forecast_without_a_model(assess):
    found = assess(oc.Trajectories([rotation(1).states[0]] * 40).with_noise(0.1))
    assert "new run, average the recorded curves at each time. In the test" in found.verdict[-1]
    # Runs of one strain share a shape, which only a look-up can know, and differ by an offset.
    shapes = np.random.default_rng(0).normal(size=(3, 12, 1))
    shapes[:, 0] = 0
    strains = {"strain": list("abc")}
    train, test = (oc.Trajectories(shapes + up, conditions=strains) for up in (0, 5))
    model = oc.fit_direct(train, LINEAR, automatic=False)
    comparison = compared(model, model, train, test, 11)
    assert_allclose(comparison.predicted[SHIFTED_BETWEEN], np.vstack(shapes[:, 1:] + 5))
    assert comparison.recipes[SHIFTED_BETWEEN].endswith(
        "move the result up or down to match its last reading"
    )


def test_the_notes_say_what_a_gap_cost_and_how_conditions_were_read():
    times = {"F1": [0, 1, 2, 3, 24], "F2": [0, 1, 2, 3, 24], "F3": [0, 4, 5, 9, 10]}
    rows = [(run, t, 1, f"{run[1]} mM") for run, own in times.items() for t in own]
    table = pd.DataFrame(rows, columns=["flask", "t (h)", "x", "dose"])
    roles = dict(time="t (h)", states="x", trajectory="flask", conditions=["dose", "flask"])
    data = oc.read_table(table, **roles)
    cut, *lone = gap_notes(data)
    assert "1 gap, in 'F3'. The first lasts 4 h, from 5 h." in cut
    assert lone == ["Left out 3 readings with no other one interval before or after, at 0 h, 24 h."]
    assert condition_kinds(data) == [
        "dose (mM) was read as a quantity, from 1 to 3.",
        "flask was read as labels, in no order: F1, F2, F3.",
    ]


def test_the_snippet_prints_the_well_and_the_hours_of_the_plots(assess, monkeypatch, capsys):
    data = replace(growth(range(8)), dt=1800, time_unit="s", start_times=[900] * 16)
    found = assess(data, start=6)
    monkeypatch.setattr(oc, "load", lambda path: found.model)
    monkeypatch.setattr(oc, "read_wells", lambda path: data)
    exec(views.snippet(found.model, found, "model", "read_wells", "plate", {}), {})
    well, _, label, first, *_ = capsys.readouterr().out.splitlines()
    assert (well, label.strip(), first.split()[0]) == ("A1 {'dose': (0.0,)}", "time (h)", "3.25")


def induced(doses, seed=0, effect=20, **labels):
    """A reporter that rises with growth, to a level that saturates with the dose."""
    random, doses = np.random.default_rng(seed), np.array(doses, dtype=float)
    rise = 1 / (1 + np.exp(random.normal(5, 0.2, (len(doses), 1)) - np.arange(30) / 3))
    level = 1 + effect * doses[:, None] / (doses[:, None] + 0.1)
    x = (0.05 + level * rise) * random.lognormal(0, 0.02, rise.shape)
    return oc.Trajectories(x[..., None], conditions={"dose": doses, **labels})


@pytest.mark.parametrize("levels", [[0, 1], [0, 0.1, 1], [0, 0.05, 0.2, 1]])
def test_a_few_doses_are_too_few_to_recommend_a_baseline(assess, levels):
    for seed in range(3):
        found = assess(induced(levels * 3, seed), seed=seed)
        assert "to forecast a new" not in found.verdict[-1]
        assert not found.useful_horizon or "Keep to the recorded values" in found.verdict[0]


@pytest.mark.parametrize(("effect", "unsafe"), [(20, {CURVE, HOLD}), (0, {HOLD})])
def test_leaving_doses_out_shows_whether_they_matter(effect, unsafe):
    data = induced([0, 0.01, 0.03, 0.1, 0.3, 1] * 8, effect=effect)
    model = oc.fit_direct(data, LINEAR, log=True)
    errors = doses.left_out_errors(compared(model, model, data, data, 29), data)
    assert {CURVE, HOLD} - {method for method, _ in doses.left_out_scores(errors).index} == unsafe
    # By hand, for the dose of 0.1: its neighbours are 0.03 and 0.3, on a nearly logarithmic scale.
    x, dose = np.array(data.states), np.array(data.conditions["dose"])
    between = 0.476 * x[dose == 0.03].mean(axis=0) + 0.524 * x[dose == 0.3].mean(axis=0)
    by_hand = np.sum(np.log(x[dose == 0.1] / between)[:, 1:] ** 2) / np.log(x).var()
    assert errors.loc[BETWEEN]["states"].iloc[0, 2] == pytest.approx(by_hand, rel=0.03)


def test_a_test_far_from_the_training_mean_does_not_flatter_holding(assess):
    random = np.random.default_rng(0)
    level = np.repeat([0, 0, 0, 30], 150) + lfilter([1], [1, -0.9], random.normal(size=600))
    found = assess(oc.Trajectories(level), horizon=30)
    assert found.to_frame().loc[HOLD, "states"] > 0.9
    assert not found.verdict[0].startswith("No model")


@pytest.mark.parametrize("labels", [range(24), np.arange(24) // 1.5])
def test_labels_that_training_cannot_all_have_are_set_aside(assess, labels):
    columns = {"sample": [f"s{label}" for label in labels], "strain": ["wt"] * 12 + ["m"] * 12}
    found = assess(induced([0, 0.01, 0.05, 0.1, 0.5, 1] * 4, **columns))
    assert "'sample' was set aside" in found.notes[0]
    assert list(found.data.conditions) == ["dose", "strain"]
    assert np.isfinite(found.refitted().predict_from(found.data).states).all()


def test_a_few_strains_in_tight_replicates_are_all_trained_on(assess):
    x = np.repeat(rotation(3).states, 4, axis=0)
    found = assess(
        oc.Trajectories(x, conditions={"strain": np.repeat(list("abc"), 4)}).with_noise(0.01)
    )
    assert set(found.train.conditions["strain"]) == {"a", "b", "c"}


def test_the_verdict_names_channels_and_the_start_and_quotes_its_table(assess):
    x = np.array(rotation(40, 30).states)
    noise = np.random.default_rng(0).normal(size=(40, 30, 1))
    found = assess(oc.Trajectories(x, noise, 0.5, time_unit="h"), start=4)
    assert found.verdict[0] == "Use this model for x1, x2 only."
    assert f"r² = {r2_text(found.to_frame().loc[MODEL, 'outputs'])}," in found.verdict[2]
    assert found.verdict[3].startswith("The forecasts start at 2 h,")
    assert "“My fit is poor”" in assess(oc.Trajectories(noise)).verdict[-1]


@pytest.mark.parametrize("runs", [1, 2, 3, 4, 9])
def test_no_forecast_is_drawn_twice(runs):
    data = rotation(runs, noise=0.1)
    model = oc.fit_direct(rotation(9), LINEAR)
    ranked = views.ranked_forecasts(compared(model, model, data, data, 100))
    assert len(set(ranked.values())) == len(ranked) == min(runs, 3) and "worst" in ranked


def test_figures_and_warnings_are_written_for_a_reader():
    assert [figures(2.624e-7), figures(-1234.5), figures(-0.0)] == ["2.62 × 10⁻⁷", "−1,230", "0"]
    warning = "Input 'flow_rate' never varied. Fit with delays=3. See oc.score."
    assert finding(warning) == "Input 'flow_rate' never varied."


def test_a_wild_reading_in_the_test_is_named_and_not_scored(assess):
    data = rotation(20, noise=0.01)
    x = np.array(data.states)
    x[int(assess(data).test.run_names[0]), 12, 0] = -999
    found = assess(replace(data, states=x))
    assert found.to_frame().loc[MODEL, "states"] > 0.99
    assert "wild readings of x1" in found.notes[-1] and "automatic=" not in found.notes[-1]


def test_more_than_a_thousand_genes_are_taken(monkeypatch):
    monkeypatch.setattr(
        fits, "fit_direct", lambda train, _=None, **options: oc.fit_direct(train, LINEAR, **options)
    )
    random = np.random.default_rng(0)
    genes = np.array(rotation(16, 8).states) @ random.normal(size=(2, 1100))
    data = oc.Trajectories(genes, state_names=[f"g{j}" for j in range(1100)]).with_noise(0.05)
    assert oc.assess(data, progress=False).to_frame().loc[MODEL, "states"] > 0.95


def test_a_compressed_dictionary_is_learned_again_from_all_the_runs():
    data = oc.systems.Mems().simulate(40, steps=12)
    scored = oc.fit_direct(data[:20], oc.Compressed(6))
    saved = fits.refitted(scored, data[:20], data, {})
    assert_allclose(saved.K, oc.fit_direct(data, oc.Compressed(6)).K)
