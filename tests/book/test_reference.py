"""The reference shows every public name, with an example that a reader can run."""

import builtins
import doctest
import inspect
import re
import symtable

import numpy as np
import pytest

from scripts import api, entries
from scripts.hints import described
from scripts.pages import ROOT, Page, contents
from scripts.public import is_result, makers, members, public_names

PUBLIC = public_names()
SHAPE = re.compile(r"\([^()]*,[^()]*\)|\bper\b|\bshape\b|\b(rows?|columns?)\b")


def examples(value):
    return doctest.DocTestParser().get_examples(inspect.cleandoc(value.__doc__ or ""))


def source(*values):
    return "".join(example.source for value in values for example in examples(value))


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example(name):
    value = PUBLIC[name]
    assert inspect.getdoc(value)
    never_called = inspect.isabstract(value) or name.endswith("Warning")
    assert examples(value) or never_called or is_result(value)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_method_is_called_in_an_example(name):
    """In its own, or one of its class, a subclass or a function that returns it."""
    value = PUBLIC[name]
    methods = {key: m for key, m in members(PUBLIC[name]).items() if callable(m)}
    if methods:
        kin = [v for v in PUBLIC.values() if inspect.isclass(v) and issubclass(v, value)]
        sources = [PUBLIC[maker] for maker in makers(value) if maker in PUBLIC]
        shown = source(*methods.values(), *kin, *sources)
        assert [key for key in methods if f".{key}(" not in shown] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_examples_run_when_copied(name):
    for value in [PUBLIC[name], *filter(callable, members(PUBLIC[name]).values())]:
        symbols = symtable.symtable(source(value), name, "exec").get_symbols()
        needed = {s.get_name() for s in symbols if not (s.is_assigned() or s.is_imported())}
        assert needed <= {"np", "oc", *vars(builtins)}


def unexplained(value):
    """The parameters, and the result, of which its entry says too little."""
    docstring = entries.Docstring.of(value)
    for parameter in entries.parameters(value):
        said, kind = entries.about(value, parameter), described(parameter.annotation, value)
        is_named = re.search(rf"\b{parameter.name}\b", docstring.prose)
        # A link explains itself, and a system's constants are those of its equations.
        is_plain = ":py:obj:" in kind or (kind == "float" and "systems" in value.__module__)
        if not (said or is_named or is_plain):
            yield parameter.name
        elif "array" in kind and not SHAPE.search(said or docstring.prose):
            yield f"the shape of {parameter.name}"
    if not inspect.isclass(value):
        kind = entries.returned(value)
        if re.search("^$|array|DataFrame", kind) and not docstring.returns:
            yield "the result"
        elif "array" in kind and not SHAPE.search(docstring.returns):
            yield "the shape of the result"


@pytest.mark.parametrize("name", PUBLIC)
def test_every_entry_gives_its_parameters_result_and_shapes(name):
    called = {name: PUBLIC[name]} | {k: m for k, m in members(PUBLIC[name]).items() if callable(m)}
    assert [(key, gap) for key, value in called.items() for gap in unexplained(value)] == []


def test_an_entry_joins_the_docstring_to_the_annotations():
    def fit(x: "np.ndarray", a: int, b: int = 2, *, seed: int | None = 0) -> "Scores":  # noqa: F821
        """Fit it.

        Args:
            x: The samples,
                (time, n).
            a, b: Two counts.

        >>> 1
        1
        """

    lines = [line.strip() for line in entries.entry("fit", fit).splitlines() if line.strip()]
    assert lines == [
        ".. py:function:: fit(x, a, b=2, *, seed=0)",
        "Fit it.",
        ":Parameters:",
        "- **x** (array) – The samples, (time, n).",
        "- **a, b** (int) – Two counts.",
        "- **seed** (int or None) – Fixes every random choice.",
        ":Returns:",
        ":py:obj:`Scores <ocbook.Scores>` – It has"
        " ``one_step``, ``n_step``, ``output``, ``n_step_output``.",
        ">>> 1",
        "1",
    ]


def test_every_source_is_cited():
    keys = Page(ROOT, "book/reference/bibliography").labels
    text = "".join(page.text for page in contents(ROOT))
    assert set(re.findall(r"bibliography\.md#(\w+)", text)) == keys


def test_the_page_lists_each_namespace():
    page = api.api()
    for name in ("fit_direct", "theory.observable_subspace", "plots.forecast", "systems.Mems"):
        assert page.count(f":: ocbook.{name}(") == 1
    assert page.count("class:: ocbook.ParametricContinuousModel(") == 1
    assert page.index(":: ocbook.score(") < page.index(":: ocbook.Scores\n")
    assert "Returned by :py:obj:`forecast_bands <ocbook.forecast_bands>`." in page


def test_the_contributors_system_loses_energy():
    text = Page(ROOT, "book/reference/contributing").text
    names = {"__name__": "__main__"}
    exec(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[2], names)
    data = names["data"]
    energy = np.array(data.outputs)[..., 0] + np.array(data.states)[..., 1] ** 2 / 2
    assert np.all(np.diff(energy) < 0)


def test_the_contributors_candidate_competes_and_is_recorded():
    text = Page(ROOT, "book/reference/contributing").text
    names = {"__name__": "__main__"}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[:2]), names)
    model, oc = names["model"], names["oc"]
    assert model.choices.to_frame().outcome["candidate quintic"] == "took the lead"
    assert oc.score(model, oc.systems.Mems().simulate(30, seed=1)).n_step > 0.5
