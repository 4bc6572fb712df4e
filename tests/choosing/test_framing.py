"""Conditions, logarithms and a start, on cultures whose logarithms follow a known linear law."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ocbook as oc
from ocbook.core.data.logarithms import exponential, logarithm

DOSES = (0, 1, 10, 100, 1e3, 1e4)
STRAINS = {"wild": 0.0, "fast": 0.3, "slow": -0.2}
LINEAR = oc.Polynomial(1)


def culture(first, strain, dose, reads=12):
    """OD and GFP. Their logarithms relax to levels that the strain and the log of the dose set."""
    z = [np.log(first)]
    for _ in range(reads - 1):
        od, gfp = z[-1]
        z.append([0.8 * od + STRAINS[strain], 0.6 * gfp + 0.2 * od + 0.1 * np.arcsinh(dose)])
    return np.exp(z)


def plate(doses=DOSES, seed=0, reads=12):
    wells = [(strain, dose) for strain in STRAINS for dose in doses for _ in range(2)]
    firsts = np.random.default_rng(seed).uniform(0.01, 0.5, (len(wells), 2))
    x = np.array([culture(first, *well, reads) for first, well in zip(firsts, wells, strict=True)])
    conditions = dict(zip(("strain", "dose"), zip(*wells, strict=True), strict=True))
    names = {"state_names": ["OD", "GFP"], "output_names": ["OD"]}
    return oc.Trajectories(x, x[..., :1], conditions=conditions, **names)


@pytest.fixture(scope="module")
def model():
    return oc.fit_direct(plate(), log=True)


def test_an_unseen_dose_is_forecast_in_the_users_units(model):
    ahead = model.predict([0.1, 0.2], 11, conditions={"strain": "slow", "dose": 3})
    assert ahead.states == pytest.approx(culture([0.1, 0.2], "slow", 3))
    assert ahead.outputs[:, 0] == pytest.approx(ahead.states[:, 0])
    assert list(ahead.to_frame()) == ["OD", "GFP"]
    new = plate((0.2, 5000), seed=1)
    assert model.predict_from(new, 4).states == pytest.approx(np.array(new.states)[:, 4:])
    assert oc.score(model, new).n_step == pytest.approx(1)
    assert list(oc.error_by_horizon(model, new)) == ["OD", "GFP"]
    drawn = oc.plots.forecast(model, new).axes[1].lines[1].get_ydata()
    assert drawn == pytest.approx(new.states[0][:, 1])


def test_rows_are_named(model):
    names = "log OD", "log GFP", "strain = slow", "strain = wild", "log dose", "1"
    assert model.observable_names == names
    assert model.eigenvalues.real == pytest.approx([1, 1, 1, 1, 0.8, 0.6])


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"strain": "new", "dose": 1}, "'new', but training saw only fast, slow, wild"),
        ({"strain": "wild", "dose": "high"}, "'high', but training saw only numbers"),
        ({"strain": "wild"}, "dose is missing"),
        (None, "strain, dose is missing"),
    ],
)
def test_unknown_conditions_are_refused(model, conditions, message):
    with pytest.raises(ValueError, match=message):
        model.predict([0.1, 0.2], 3, conditions=conditions)


def test_a_dose_beyond_the_range_gets_a_warning(model):
    with pytest.warns(oc.ExtrapolationWarning, match="from 0 to 10000"):
        model.predict([0.1, 0.2], 3, conditions={"strain": "wild", "dose": 1e5})


@pytest.mark.filterwarnings("ignore:A window of")
@pytest.mark.parametrize(
    "options",
    [
        {"dictionary": LINEAR, "delays": 4, "stride": 2},
        {"dictionary": oc.Polynomial(2), "stable": True},
        {"dictionary": oc.Compressed(3), "delays": 2},
        {"dictionary": oc.Neural(2, steps=30)},
        {"dictionary": oc.Neural(2, recipe="paper", steps=30)},
        {"state": oc.Radial(4), "output": LINEAR, "closure": oc.Radial(3), "stable": True},
    ],
    ids=str,
)
def test_the_rows_of_conditions_are_exactly_constant(options):
    runs = plate()
    inputs = np.random.default_rng(0).normal(size=(len(runs), 12, 1))
    noise = np.random.default_rng(1).lognormal(0, 0.01, (len(runs), 12, 2))
    states = runs.states * noise * np.exp(0.05 * np.roll(inputs, 2, axis=1))
    runs = replace(runs, states=states, inputs=inputs, input_names=None)
    fit = oc.fit_sequential if "state" in options else oc.fit_direct
    fitted = fit(runs, log=True, progress=False, **options)
    rows = fitted.constant_rows
    assert len(rows) == 4 and (fitted.K[rows] == np.eye(fitted.size)[rows]).all()
    assert not fitted.B[rows].any() and oc.score(fitted, runs).n_step > 0.9


def test_stabilising_keeps_each_conditions_own_slope():
    slopes = np.repeat([-1.0, 0.5, 2.0], 3)
    x = 1.001 ** np.arange(10) * np.arange(9)[:, None] + slopes[:, None] * np.arange(10)
    runs = oc.Trajectories(x[..., None], conditions={"slope": slopes})
    fitted = oc.fit_direct(runs, LINEAR, stable=True)
    assert np.abs(fitted.eigenvalues).max() <= 1
    assert fitted.predict_from(runs).states[..., 0] == pytest.approx(x, abs=0.1)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3))
def test_the_logarithm_with_a_knee_matches_its_closed_form_and_is_invertible(x, knee):
    z = logarithm(np.array(x), knee)
    root = (Decimal(x) ** 2 + Decimal(knee) ** 2).sqrt()
    assert z == pytest.approx(float(((Decimal(x) + root) / 2).ln()), abs=1e-7)
    assert exponential(z, knee) == pytest.approx(x, rel=1e-13, abs=1e-9)


def test_readings_below_a_blank_are_kept_and_their_treatment_is_stated():
    runs = plate()
    blanked = replace(runs, states=np.array(runs.states) - [0, 0.05])
    fitted = oc.fit_direct(blanked, oc.Polynomial(2), log=True)
    assert "linear below" in fitted.choices.to_frame().outcome["scale of GFP"]
    first = fitted.predict_from(blanked).states[:, 0]
    assert first.min() < 0 and first == pytest.approx(np.array(blanked.states)[:, 0])


def test_a_reading_with_no_logarithm_is_refused_by_its_run(model):
    runs = plate()
    x = np.array(runs.states)
    x[7, 2, 1] = 0
    spoiled = replace(runs, states=x, run_names=[f"A{well}" for well in range(len(x))])
    with pytest.raises(ValueError, match="Run 'A7' has GFP = 0 at sample 2"):
        oc.score(model, spoiled)
    with pytest.raises(ValueError, match="Run 'A7' has GFP = 0 at sample 2"):
        model.predict_from(spoiled, 2)
    assert np.isfinite(model.predict_from(spoiled, 1).states).all()
    with pytest.raises(ValueError, match="log is 'RFP'"):
        oc.fit_direct(runs, log="RFP")


def test_what_precedes_the_start_cannot_spoil_the_fit():
    runs, new = plate(reads=16), plate(seed=1, reads=16)
    x = np.array(runs.states)
    x[:, :4] = np.random.default_rng(0).uniform(0.01, 1, x[:, :4].shape)
    x[::2, 6, 0] = np.nan  # which cuts those runs in two
    fitted = oc.fit_direct(replace(runs, states=x), LINEAR, delays="auto", log=True, start=4)
    assert fitted.predict_from(new).states == pytest.approx(np.array(new.states)[:, 4:])
    assert len(oc.error_by_horizon(fitted, new)) == 11
    with pytest.warns(UserWarning, match="start=4"):
        fitted.predict_from(new, 2)
    with pytest.raises(ValueError, match="start=1 leaves 2 samples"):
        oc.fit_direct(runs, delays=3, start=1)
    with pytest.raises(ValueError, match="an earlier start"):
        oc.fit_direct(runs, start=15)


def test_a_search_and_a_model_file_keep_the_framing(tmp_path):
    train, validation = plate().split((3, 1))
    square = oc.Custom([lambda x: x[:, -1] ** 2])
    candidates = [{"dictionary": each, "log": True, "start": 2} for each in (LINEAR, square)]
    found = oc.search(train, validation, candidates, seeds=1, folder=tmp_path, progress=False)
    assert found.errors.max() < 1e-12
    oc.save(fitted := oc.fit_direct(train, **candidates[0]), tmp_path / "model")
    ahead = oc.load(tmp_path / "model").predict_from(validation)
    assert (ahead.states == fitted.predict_from(validation).states).all()
    with pytest.raises(ValueError, match="differ in log"):
        oc.search(train, validation, [*candidates, LINEAR])


def test_learned_observables_get_the_window_and_the_samples_that_suit_them():
    # Logistic growth is Markov, but a linear model needs a window to follow it.
    hours, firsts = np.arange(40) / 5, np.random.default_rng(0).lognormal(-4, 0.5, (40, 1))
    x = 1 / (1 + (1 / firsts - 1) * np.exp(-hours))
    x = (x * np.random.default_rng(1).lognormal(0, 0.001, x.shape))[..., None]
    options = {"delays": "auto", "log": True, "start": 12}
    linear = oc.fit_direct(oc.Trajectories(x), LINEAR, **options)
    fitted = oc.fit_direct(oc.Trajectories(x), oc.Compressed(8, centres=20), **options)
    assert fitted.delays < linear.delays and fitted.start == 12
    # What happens before the start is learned from only where it does no harm.
    x[:, :12] = x[:, :12][::-1, ::-1]
    fitted = oc.fit_direct(oc.Trajectories(x), oc.Compressed(8, centres=20), log=True, start=12)
    assert fitted.choices.to_frame().outcome["learned from"] == "sample 12"


def test_theory_and_eigenfunctions_take_conditions_as_part_of_the_state(model):
    new = plate((0.5, 30, 500), seed=1, reads=40)
    assert oc.theory.check_model(model, new).to_frame().verdict["(2)"] == "holds"
    found, setting = oc.spectrum(model, new), {"strain": "slow", "dose": 30}
    phi = found.eigenfunctions(culture([0.1, 0.2], **setting), conditions=setting)
    assert phi[1:] == pytest.approx(found.eigenvalues * phi[:-1])
    assert len(oc.plots.eigenfunctions(found, new).axes) == 4  # two maps and their colour bars


def test_overflowed_readings_are_bridged_with_the_conditions():
    runs, new = plate(reads=16), plate((0.5, 30, 500), seed=1, reads=16)
    x = np.array(runs.states)
    x[::3, 9, 0] = np.nan
    holed = replace(runs, states=x, outputs=x[..., :1])
    fitted = oc.fit_direct(holed, oc.Compressed(2, centres=10), log=True, start=3)
    assert fitted.predict_from(new).states == pytest.approx(np.array(new.states)[:, 3:], rel=0.05)
