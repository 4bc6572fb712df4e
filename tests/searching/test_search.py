import itertools

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import ocbook as oc
from ocbook.applied.searching import running

DEGREES = [oc.Polynomial(1), oc.Polynomial(3), oc.Polynomial(2)]


@pytest.fixture(scope="module")
def runs():
    return oc.systems.FiniteClosure().simulate(30).split()[:2]


@pytest.fixture
def fitted(monkeypatch):
    """The dictionary and seed of every fit that a search makes."""
    calls = []

    def counted(train, dictionary=None, **options):
        calls.append((dictionary, options["seed"]))
        return oc.fit_direct(train, dictionary, **options)

    monkeypatch.setattr(running, "fit_direct", counted)
    return calls


def search(runs, candidates, **options):
    return oc.search(*runs, candidates, **{"seeds": 1, "progress": False} | options)


def test_the_dictionary_that_closes_wins(runs):
    found = search(runs, DEGREES, seeds=2)
    assert found.labels == ("Polynomial(3)", "Polynomial(2)", "Polynomial(1)")
    assert found.sizes == (10, 6, 3)
    assert found.errors[0].max() < 1e-12 < found.errors[1].min()
    assert found.model.size == 10
    assert list(found.to_frame().index) == list(found.labels)


def test_ranking_is_by_median_and_the_model_is_the_winners_best_seed(runs, monkeypatch):
    by_degree = {d: oc.fit_direct(runs[0], oc.Polynomial(d)) for d in (1, 2, 3)}
    plans = {"lucky": (3, 1, 1), "steady": (1, 2, 2)}
    monkeypatch.setattr(
        running, "fit_direct", lambda _, plan, seed, **options: by_degree[plans[plan][seed]]
    )
    found = search(runs, {name: {"plan": name} for name in plans}, seeds=3)
    assert found.labels == ("steady", "lucky")
    assert found.model is by_degree[2]


def test_delays_compete_on_the_same_samples():
    train, validation, _ = oc.systems.Mems().simulate(60).without_outputs().split()
    candidates = [{"dictionary": oc.Polynomial(1), "delays": d} for d in (1, 4)]
    found = search((train, validation), candidates)
    x = np.array(validation.states)
    for delays, label in (1, "Polynomial(1), delays=1"), (4, "Polynomial(1), delays=4"):
        model = oc.fit_direct(train, oc.Polynomial(1), delays=delays)
        forecast = model.predict(x[:, 4 - delays : 4].squeeze(), 27).states
        error = np.mean(((forecast[:, 1:] - x[:, 4:]) / np.vstack(train.states).std(axis=0)) ** 2)
        assert found.errors[found.labels.index(label), 0] == pytest.approx(error)


def test_failed_candidates_are_rows_with_reasons(runs, tmp_path):
    candidates = {
        "long": {"dictionary": oc.Polynomial(1), "delays": 500},
        "misspelt": {"dleays": 2},
        "broken": oc.Custom([lambda x: 1 / 0]),
        "sound": oc.Polynomial(1),
    }
    table = search(runs, candidates, folder=tmp_path).to_frame()
    assert list(table.index) == ["sound", "long", "misspelt", "broken"]
    assert table.failure["sound"] == "" and np.isinf(table.error[1:]).all()
    assert "delays=500" in table.failure["long"]
    assert "dleays" in table.failure["misspelt"]
    assert "ZeroDivisionError" in table.failure["broken"]
    with pytest.raises(ValueError, match="(?s)Every candidate failed.*ZeroDivisionError"):
        search(runs, [candidates["broken"]])


def test_a_candidate_that_fails_only_on_validation_runs_is_a_row_too():
    decay = 0.9 ** np.arange(9)
    runs = oc.Trajectories([decay, 2 * decay]), oc.Trajectories(-decay)
    positive = oc.Custom(lambda x: np.where(x[:, 0] > 0, x[:, 0] ** 2, np.nan))
    found = search(runs, {"positive": positive, "linear": oc.Polynomial(1)})
    assert found.labels == ("linear", "positive") and "not finite" in found.failures[1]


def test_labels_show_only_what_was_chosen(runs):
    stages = dict.fromkeys(("state", "output", "closure"), oc.Radial(1))
    found = search(runs, [oc.Compressed(2, centres=10), stages])
    assert set(found.labels) == {
        "Compressed(2, centres=10)",
        "state=Radial(1), output=Radial(1), closure=Radial(1)",
    }
    assert found.failures == ("", "")


def test_an_interrupted_search_fits_only_what_is_left(runs, fitted, tmp_path, monkeypatch):
    counted = running.fit_direct

    def interrupted(*arguments, **options):
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return counted(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "fit_direct", interrupted)
        search(runs, DEGREES, seeds=2, folder=tmp_path)
    resumed = search(runs, DEGREES, seeds=2, folder=tmp_path)
    assert fitted == [(dictionary, seed) for dictionary in DEGREES for seed in (0, 1)]
    fresh = search(runs, DEGREES, seeds=2)
    np.testing.assert_array_equal(resumed.errors, fresh.errors)
    np.testing.assert_array_equal(resumed.model.K, fresh.model.K)


def test_changed_data_or_settings_are_fitted_again(runs, fitted, tmp_path):
    train, validation = runs
    linear = oc.Polynomial(1)
    variants = [
        (train, validation, linear),
        (train.with_noise(1e-9), validation, linear),
        (train, validation[:5], linear),
        (train, validation, {"dictionary": linear, "stable": False}),
        (train, validation, oc.Custom([lambda x: x[:, 0] ** 2])),
        (train, validation, oc.Custom([lambda x: x[:, 0] ** 3])),
    ]
    for _ in range(2):
        for *data, candidate in variants:
            search(data, [candidate], folder=tmp_path)
        assert len(fitted) == len(variants)


def test_a_damaged_file_is_fitted_again(runs, fitted, tmp_path):
    search(runs, DEGREES[:1], folder=tmp_path)
    for count, path in enumerate(sorted(tmp_path.iterdir()), start=2):
        path.write_bytes(path.read_bytes()[:5])
        search(runs, DEGREES[:1], folder=tmp_path)
        assert len(fitted) == count


@pytest.mark.parametrize("candidate", [oc.Neural(1), None])
def test_a_fit_has_one_thread_and_gives_the_others_back(runs, monkeypatch, candidate):
    import scipy.linalg  # noqa: F401  (only a loaded library can be given two threads)
    import torch

    # Some packages bring a library that is built for one thread and cannot have two.
    with threadpool_limits(2):
        fixed = {pool["filepath"] for pool in threadpool_info() if pool["num_threads"] == 1}

    def threads():
        pools = (pool for pool in threadpool_info() if pool["filepath"] not in fixed)
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in pools)}

    def watched(train, dictionary, **options):
        seen.update(threads())
        return oc.fit_direct(train, oc.Polynomial(1))

    seen, before = set(), torch.get_num_threads()
    monkeypatch.setattr(running, "fit_direct", watched)
    with threadpool_limits(2):
        torch.set_num_threads(2)
        search(runs, [candidate])
        after = threads()
        torch.set_num_threads(before)
    assert (seen, after) == ({1}, {2})


def test_local_workers_give_the_serial_result(runs):
    candidates = [*DEGREES, oc.Custom([lambda x: x[:, 0] ** 2])]
    serial, spread = search(runs, candidates), search(runs, candidates, workers=2)
    assert spread.labels == serial.labels
    np.testing.assert_allclose(spread.errors, serial.errors, atol=1e-12)
    assert not spread.model.K.flags.writeable


def test_the_same_call_spreads_over_a_dask_cluster(runs, tmp_path):
    distributed = pytest.importorskip("distributed")
    serial = search(runs, DEGREES, seeds=4)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        spread = search(runs, [*DEGREES, oc.Polynomial(90)], seeds=4, folder=tmp_path)
        worked = client.run(lambda: "ocbook.applied.searching.running" in __import__("sys").modules)
    assert list(worked.values()) == [True, True]
    assert spread.labels[:3] == serial.labels and "4186 rows" in spread.failures[3]
    np.testing.assert_allclose(spread.errors[:3], serial.errors, atol=1e-12)
    assert len(list(tmp_path.glob("*.json"))) == 12


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        ([], {}, "0 candidates"),
        (oc.Polynomial(2), {}, "Give a list"),
        ([{"seed": 1}], {}, "'seed'"),
        (DEGREES, {"seeds": 0}, "seeds"),
        (DEGREES, {"seeds": 10**6}, "more than 10,000 fits"),
        (DEGREES, {"workers": 0}, "workers"),
    ],
)
def test_bad_requests_are_refused(runs, candidates, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        search(runs, candidates, **options)


def test_the_display_is_narrow_and_gives_the_reason_for_a_failure(runs):
    found = oc.search(*runs, [oc.Polynomial(1), oc.Polynomial(50)], seeds=1, progress=False)
    page = found._repr_html_()
    assert page.count("<td>") == 8 and "failed" in page and "rows" in page
    assert not any(word in page for word in ("NaN", "NA&gt;", ">inf", "ValueError"))


def test_too_many_candidates_or_too_wide_a_network_is_refused_unbuilt():
    train, validation, _ = oc.systems.FiniteClosure().simulate(9).split()
    with pytest.raises(ValueError, match="more than 10,000 fits"):
        oc.search(train, validation, map(oc.Polynomial, itertools.count(1)))
    with pytest.raises(ValueError, match="width=100000 .* at most"):
        oc.Neural(3, width=100_000)
