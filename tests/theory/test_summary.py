import inspect
from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc
from ocbook import theory

CLOSED = oc.Custom([lambda x: x[:, 0] ** 2, lambda x: x[:, 0] * x[:, 1], lambda x: x[:, 0] ** 3])
OWN_DYNAMICS, INDEPENDENT = "(15), Corollaries 3, 4, 9", "Theorem 13, hypothesis"
EXAMPLE_15 = {OWN_DYNAMICS: "fails", "Corollary 5": "fails", "Corollary 8": "hypothesis not met"}


def exceptions(model, data):
    """The verdicts other than "holds"."""
    return {c.source: c.verdict for c in theory.check_model(model, data) if not c}


def test_exact_and_fitted_models_get_the_same_verdicts(system, runs):
    assert exceptions(system, runs) == exceptions(oc.fit_direct(runs, CLOSED), runs) == EXAMPLE_15


def test_missed_readings(runs):
    generator = np.random.default_rng(0)
    gaps = [np.where(generator.random(y.shape) < 0.3, np.nan, y) for y in runs.outputs]
    data = replace(runs, outputs=gaps)
    assert exceptions(oc.fit_direct(data, CLOSED), data) == EXAMPLE_15


def test_alternate_readings_leave_output_dynamics_open(runs):
    gaps = [np.where(np.arange(len(y))[:, None] % 2, np.nan, y) for y in runs.outputs]
    data = replace(runs, outputs=gaps)
    found = exceptions(oc.fit_direct(data, CLOSED), data)
    assert found[OWN_DYNAMICS] == found["Theorem 6, (17)"] == "undecided"


def test_no_outputs(runs):
    model = oc.fit_dynamics(runs, CLOSED)
    found = exceptions(model, runs)
    assert len(found) == 6 and set(found.values()) == {"hypothesis not met"}
    assert exceptions(oc.fit_direct(runs, CLOSED), runs.without_outputs()) == found


def test_constant_and_repeated_channels(runs):
    data = oc.Trajectories(
        [np.column_stack([x, np.full(len(x), 7.0)]) for x in runs.states],
        [np.column_stack([y, -2 * y, np.zeros(len(y))]) for y in runs.outputs],
    )
    assert exceptions(oc.fit_direct(data, CLOSED), data) == {**EXAMPLE_15, INDEPENDENT: "fails"}


def test_delay_windows_are_dependent_but_closed(runs):
    found = exceptions(oc.fit_direct(runs, CLOSED, delays=2), runs)
    assert found == {**EXAMPLE_15, INDEPENDENT: "fails"}


@pytest.mark.parametrize(("delays", "stride"), [(1, 1), (2, 2)])
def test_the_response_to_inputs_is_set_aside(delays, stride):
    u = np.random.default_rng(0).normal(size=(10, 31, 1))
    data = oc.systems.Mems(k3=0).simulate(10, inputs=u)
    data = replace(data, outputs=[x[:, :1] for x in data.states])
    model = oc.fit_direct(data, oc.Polynomial(1), delays=delays, stride=stride)
    checks = theory.check_model(model, data)
    assert (
        checks["(2)"] and checks["(18)"] and checks["Theorem 6, (17)"] and checks["Proposition 14"]
    )
    assert checks[OWN_DYNAMICS].verdict == "fails"


@pytest.mark.parametrize(("dt", "steps"), [(0.5, 10), (0.001, 10), (0.05, 100)])
@pytest.mark.parametrize("degree", [1, 3, 5])
def test_an_inexact_fit_confirms_nothing_false(dt, steps, degree):
    """The resonator has no closed dictionary, however little it moves between samples."""
    data = oc.systems.Mems(dt=dt, steps=steps).simulate(60, seed=100)
    checks = theory.check_model(oc.fit_direct(data, oc.Polynomial(degree)), data)
    assert {c.source for c in checks if c} <= {
        INDEPENDENT,
        "Theorem 1, Remark 2",
        "Proposition 14",
    }


def test_the_table_shows_every_check(system, runs):
    checks = theory.check_model(system, runs)
    verdicts = checks.to_frame().verdict
    assert verdicts[verdicts != "holds"].to_dict() == EXAMPLE_15 and not checks
    assert (
        "hypothesis not met" in repr(checks) and "reveal 3 of 5 dimensions" in checks._repr_html_()
    )


def test_cases_can_be_labelled(system, runs):
    checks = theory.Checks({d: theory.check_delay_conjugacy(system, runs, int(d)) for d in "23"})
    assert checks.to_frame().verdict.to_dict() == {"2": "fails", "3": "holds"} and checks["3"]
    assert "<li><b>&lt;i&gt;: holds</b>" in theory.Checks({"<i>": checks["3"]})._repr_html_()


def test_a_check_shows_the_arguments_that_it_takes(system, runs):
    check = theory.check_delay_conjugacy
    assert list(inspect.signature(check).parameters) == ["model", "data", "delays"]
    assert check(data=runs, model=system, delays=2).verdict == "fails"


def test_mismatches_are_named(system, runs):
    with pytest.raises(KeyError, match="Corollary 8"):
        theory.check_model(system, runs)["Corollary 7"]
    with pytest.raises(TypeError, match="Trajectories"):
        theory.check_model(system, runs.states)
    with pytest.raises(ValueError, match="W_h has 2 rows"):
        theory.check_model(theory.Representation(system.K, np.ones((2, 5)), system.lift), runs)
    with pytest.raises(ValueError, match="lift returned shape"):
        theory.check_model(theory.Representation(system.K, system.W_h, np.square), runs)
    with pytest.raises(ValueError, match="longer runs"):
        theory.check_model(system, runs.between(0, 1))
