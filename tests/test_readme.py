import json
import re
from pathlib import Path
from statistics import geometric_mean, median

import ocbook as oc

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_example_runs_and_forecasts_well(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], names)
    assert oc.score(oc.load("resonator.safetensors"), names["test"]).n_step > 0.99
    assert names["estimate"].states.shape == names["forecast"].states.shape


def test_the_headline_figures_are_the_recorded_ones():
    rows = json.loads((ROOT / "benchmarks/results/accuracy.json").read_bytes())["rows"]
    for system in oc.systems.EXAMPLES:
        found = [r["n_step"] for r in rows if (r["system"], r["model"]) == (system, "default")]
        assert f"| {system} | {median(found):.5f} | {min(found):.5f} |" in README


def test_every_link_leads_to_a_file():
    links = re.findall(r"\]\((.*?)\)", README)
    assert links and all((ROOT / link).is_file() for link in links)


def test_the_measured_figures_are_the_recorded_ones():
    driven, plates = (
        json.loads((ROOT / f"benchmarks/results/{name}.json").read_bytes())["rows"]
        for name in ("driven", "plates")
    )

    def errors(name, model):
        return [row["error"] for row in driven if (row["name"], row["model"]) == (name, model)]

    def shown(ours, baseline):
        return f"| {median(ours):.3g} | {max(ours):.3g} | {baseline:.3g} |"

    names = [row["name"] for row in driven if row["model"] == "ARX"]
    ratios = [median(errors(name, "fit_state_space")) / errors(name, "ARX")[0] for name in names]
    assert f"{geometric_mean(ratios):.2f} times the error" in README
    ahead, behind = sum(r < 0.95 for r in ratios), sum(r > 1.05 for r in ratios)
    level = len(ratios) - ahead - behind
    assert f"on {ahead}, within 5 % on {level} and behind on {behind}." in README
    for name in ("Wiener-Hammerstein", "Silverbox", "tanks", "EMPS"):
        assert shown(errors(name, "fit_state_space"), *errors(name, "ARX")) in README
    look_up, _, *seeds = (row for row in plates if row["task"] == "second plate")
    for channel in ("fluorescence", "OD"):
        assert shown([row[channel] for row in seeds], look_up[channel]) in README
