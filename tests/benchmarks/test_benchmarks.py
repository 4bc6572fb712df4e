import json
from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc
from benchmarks import record
from benchmarks.methods import as_peer


def test_a_short_run_leaves_the_record_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "ROOT", tmp_path)
    monkeypatch.setattr(record, "SCRATCH", tmp_path / "scratch")
    record.record("part", [{"size": np.int64(3), "score": -np.inf}], short=False, method="")
    record.record("part", [{"size": 1}], short=True, method="")
    assert record.recorded("part") == [{"size": 3, "score": None}]
    assert record.recorded("part", short=True) == [{"size": 1}]


def test_a_peer_with_the_true_map_scores_one():
    system = oc.systems.FiniteClosure()
    train, _, test = system.simulate(12).split()
    known = np.vstack(train.states)
    mean, deviation = known.mean(axis=0), known.std(axis=0)

    def forecast(x0, steps):
        runs = system.simulate(initial=x0 * deviation + mean, steps=steps)
        return (np.array(runs.states) - mean) / deviation, np.array(runs.outputs)

    peer = as_peer(train, 2, forecast)
    assert list(vars(oc.score(peer, test)).values()) == pytest.approx([1] * 4)
    blind = replace(peer, forecast=lambda *given: tuple(0 * part for part in forecast(*given)))
    assert oc.score(blind, test).n_step == pytest.approx(0)


@pytest.mark.parametrize("path", sorted(record.ROOT.glob("benchmarks/results/*.json")))
def test_every_record_is_of_a_full_run(path):
    text = path.read_text(encoding="utf-8")
    results = json.loads(text)
    assert results["command"] == f"python -m benchmarks {path.stem}"
    assert results["hardware"] and results["versions"]["numpy"] and results["rows"]
    assert str(record.ROOT) not in text
