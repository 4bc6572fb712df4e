"""The reference shows every public name, with an example that a reader can run."""

import builtins
import doctest
import inspect
import re
import symtable

import numpy as np
import pytest

from ocbook._base import Immutable
from scripts import generated
from scripts.pages import ROOT, Page

PUBLIC = generated.public_names()


def examples(value):
    return doctest.DocTestParser().get_examples(inspect.cleandoc(value.__doc__ or ""))


def is_only_returned(value):
    """Results are shown by the functions that return them, and warnings are never called."""
    returned = " ".join(
        str(inspect.signature(member).return_annotation)
        for owner in PUBLIC.values()
        for member in [owner, *(member for _, member in inspect.getmembers(owner))]
        if inspect.isfunction(member) and member.__module__.startswith("ocbook")
    )
    if not inspect.isclass(value):
        return False
    is_result = issubclass(value, Immutable) and value.__name__ in returned.split()
    return is_result or issubclass(value, Warning) or inspect.isabstract(value)


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example(name):
    assert inspect.getdoc(PUBLIC[name])
    assert examples(PUBLIC[name]) or is_only_returned(PUBLIC[name])


@pytest.mark.parametrize("name", PUBLIC)
def test_examples_use_only_public_names(name):
    source = "".join(example.source for example in examples(PUBLIC[name]))
    symbols = symtable.symtable(source, name, "exec").get_symbols()
    needed = {s.get_name() for s in symbols if not (s.is_assigned() or s.is_imported())}
    given = {"np", "oc", *vars(builtins), *(public.rpartition(".")[2] for public in PUBLIC)}
    assert not needed - given


def test_the_page_lists_each_namespace():
    page = generated.api()
    for name in ("fit_direct", "theory.observable_subspace", "plots.forecast", "systems.Mems"):
        assert page.count(f":: ocbook.{name}\n") == 1
    assert page.count("ParametricContinuousModel\n") == 1


def test_the_contributors_system_loses_energy():
    text = Page(ROOT, "book/reference/contributing").text
    names = {"__name__": "__main__"}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    data = names["data"]
    energy = np.array(data.outputs)[..., 0] + np.array(data.states)[..., 1] ** 2 / 2
    assert np.all(np.diff(energy) < 0)
