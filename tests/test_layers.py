"""The core stands alone, and imports run one way."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ocbook as oc

CORE = ["base", "linalg", "data", "dictionaries", "models", "fitting", "analysis"]
APPLIED = ["simulator", "learned", "uncertainty", "autofit", "scheduling", "control", "tables"]
LAYERS = [
    *(f"core.{name}" for name in CORE),
    *("systems", "theory", "parametric"),
    *(f"applied.{name}" for name in [*APPLIED, "storage", "searching"]),
    *("plots", "applied.report"),
]
ROOT = Path(oc.__file__).parent


def imports():
    """For each module of the library, those that it imports."""
    files = {".".join(f.relative_to(ROOT).with_suffix("").parts): f for f in ROOT.rglob("*.py")}
    found = {}
    for module, file in files.items():
        nodes = [n for n in ast.walk(ast.parse(file.read_bytes())) if isinstance(n, ast.ImportFrom)]
        names = [f"{node.module}.{alias.name}" for node in nodes for alias in node.names]
        ours = [name.removeprefix("ocbook.") for name in names if name.startswith("ocbook.")]
        whole = {name for name in ours if name in files or f"{name}.__init__" in files}
        found[module] = {name if name in whole else name.rpartition(".")[0] for name in ours}
    return found


def layer(module):
    return next((j for j, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")), None)


def test_imports_run_one_way():
    graph = imports()
    inner = {module: used for module, used in graph.items() if layer(module) is not None}
    assert set(graph) - set(inner) == {"__init__", "__main__", "core.__init__", "applied.__init__"}
    assert not [(a, b) for a, used in inner.items() for b in used if layer(b) > layer(a)]
    graphlib.TopologicalSorter(graph).prepare()  # which refuses a cycle


WITHOUT_APPLIED = """
import sys

sys.modules["ocbook.applied"] = None
import numpy as np
import ocbook as oc

exact = oc.systems.FiniteClosure().simulate(30)
model = oc.core.direct(exact, oc.Polynomial(3))
assert oc.core.score(model, exact).n_step > 1 - 1e-9
assert oc.theory.check_closure(model, exact).verdict == "fails"  # x₂² leads out of the cubics
assert oc.theory.check_closure(oc.systems.FiniteClosure(), exact).verdict == "holds"
assert len(oc.theory.check_model(model, exact).to_frame()) > 5
found = oc.core.spectrum(model).eigenvalues
assert np.abs(found[:, None] - oc.systems.FiniteClosure().eigenvalues).min(axis=0).max() < 1e-8

resonator = oc.systems.EXAMPLES["MEMS, printed"].simulate(30)
network = oc.Neural(3, recipe="paper", steps=50)
model = oc.core.sequential(resonator, [oc.Polynomial(3), network, oc.Polynomial(1)])
assert oc.core.score(model, resonator).n_step > 0.9 and not model.K[:9, 9:12].any()

clock = oc.systems.EXAMPLES["clock, printed"].simulate(30)
assert oc.core.score(oc.core.direct(clock, oc.Radial(20), delays=2), clock).n_step > 0.9

states = np.random.default_rng(0).normal(size=(2, 20))
law = oc.ParametricContinuousModel("A").fit([1, 2], [states] * 2, [-states, -2 * states])
assert np.allclose(law.rhs(0, 2, [1, 0]), [-2, 0])
"""


def test_the_papers_examples_and_the_checks_need_no_applied_package():
    done = subprocess.run([sys.executable, "-c", WITHOUT_APPLIED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "dictionary", [oc.Radial(5), oc.Neural(2, recipe="paper", steps=5)], ids=repr
)
def test_without_automatic_choices_the_matrices_are_the_cores(dictionary):
    force = np.random.default_rng(0).normal(size=(10, 31, 1))
    runs, stages = oc.systems.Mems().simulate(10, inputs=force), [dictionary] * 3
    options = {"delays": 2, "seed": 3}
    plain = {"automatic": False, "progress": False, **options}
    for ours, cores in (
        (oc.fit_direct(runs, dictionary, **plain), oc.core.direct(runs, dictionary, **options)),
        (oc.fit_sequential(runs, *stages, **plain), oc.core.sequential(runs, stages, **options)),
    ):
        for name in ("K", "B", "W_h"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(cores, name))


def test_every_decision_has_a_row_on_its_page():
    rows = (ROOT.parent / "book/reference/choices.md").read_text(encoding="utf-8")
    rows = " ".join(re.findall(r"(?m)^\| ([^|]+)", rows))
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.rglob("*.py"))
    decisions = re.findall(r'\b(?:Choice|select|best|best_trial)\(\s*f?"([a-z][a-z -]+)', source)
    assert len(decisions) > 25
    assert not {name for name in decisions if re.sub(r" (of|by|from|in) $", "", name) not in rows}
