import json
import re
from pathlib import Path
from statistics import median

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
