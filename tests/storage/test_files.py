import copy
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline, PchipInterpolator

import ocbook as oc
from ocbook.applied.storage import layout
from ocbook.parametric import Tikhonov, TruncatedSVD

FIXTURES = Path(__file__).with_name("version1")
OWN = {"x²": lambda x: x[:, 0] ** 2, "sine": lambda x: np.sin(x[:, 1])}
THETA = {"A": lambda mu: [1, mu**2]}
FUNCTIONS = {"custom": OWN, "interpolator": PchipInterpolator, "affine-functions": THETA}


def runs(k1=1.0, driven=True):
    u = np.random.default_rng(0).normal(size=(6, 21, 1)) if driven else None
    data = oc.systems.Mems(k1=k1).simulate(6, steps=20, inputs=u)
    return dataclasses.replace(data, state_names=("µ <b>", "$v$"))


def inferred(**options):
    q, dq, u = np.random.default_rng(0).normal(size=(3, 4, 2, 20))
    return oc.ParametricContinuousModel("cAHB", **options).fit([1, 2, 3, 5], q, dq, u)


QUIET = {"progress": False}
NETWORK = {"layers": 1, "width": 3, "steps": 4}
NEURAL = oc.Neural(1, recipe="paper", **NETWORK)
FITS = {
    "linear": lambda: oc.fit_dynamics(runs(driven=False)),
    "polynomial": lambda: oc.fit_direct(runs(), oc.Polynomial(2)),
    "radial": lambda: oc.fit_direct(runs(), oc.Radial(3), delays=3, stride=2),
    "compressed": lambda: oc.fit_direct(runs(), oc.Compressed(2, centres=8), **QUIET),
    "neural": lambda: oc.fit_direct(runs(), NEURAL, **QUIET),
    "custom": lambda: oc.fit_direct(runs(), oc.Custom(OWN)),
    "sequential": lambda: oc.fit_sequential(
        runs(), **dict.fromkeys(["state", "output", "closure"], NEURAL), **QUIET
    ),
    "state-space": lambda: oc.fit_state_space(runs(), **NETWORK, **QUIET),
    "parametric": lambda: oc.fit_parametric([1, 3], [runs(1), runs(3)], oc.Polynomial(1)),
    "interpolated": lambda: inferred(solver=0.1),
    "interpolator": lambda: inferred(solver=TruncatedSVD(7), interpolator=PchipInterpolator),
    "affine": lambda: inferred(solver=Tikhonov(np.ones(10)), affine="A"),
    "affine-functions": lambda: inferred(affine=THETA),
}


def behaviour(model):
    """What a model predicts, as a flat list."""
    if isinstance(model, oc.ParametricContinuousModel):
        return model.rhs(0, 2.4, [0.3, -0.7], lambda t: [1, 2]).tolist()
    model = model.evaluate(2.4) if hasattr(model, "evaluate") else model
    x0 = np.linspace(-0.5, 1, 2 * model.delays).reshape(-1, 2).squeeze()
    forecast = model.predict(x0, 3, np.ones((3, 1)) if model.input_names else None)
    return forecast.to_frame().reset_index().to_numpy().ravel().tolist()


def assert_same(ours, theirs):
    if dataclasses.is_dataclass(ours):
        assert type(ours) is type(theirs)
        for field in dataclasses.fields(ours):
            assert_same(getattr(ours, field.name), getattr(theirs, field.name))
    elif isinstance(ours, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert_array_equal(ours, theirs)


def stored(name):
    with safetensors.safe_open(FIXTURES / f"{name}.safetensors", "numpy") as file:
        names = file.keys()
        return {key: file.get_tensor(key) for key in names}, json.loads(file.metadata()["ocbook"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", FITS)
def test_every_field_and_forecast_comes_back(name, path):
    model = FITS[name]()
    oc.save(model, path)
    loaded = oc.load(path, FUNCTIONS.get(name, ()))
    assert_same(model, loaded)
    assert behaviour(loaded) == behaviour(model)


@pytest.mark.parametrize("name", FITS)
def test_version_1_files_predict_what_they_did_when_written(name):
    model = oc.load(FIXTURES / f"{name}.safetensors", FUNCTIONS.get(name, ()))
    expected = json.loads((FIXTURES / "expected.json").read_bytes())[name]
    assert_allclose(behaviour(model), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["radial", "custom", "sequential", "parametric"])
def test_version_2_files_predict_what_they_did_and_save_again(name, path):
    folder, functions = FIXTURES.with_name("version2"), FUNCTIONS.get(name, ())
    oc.save(oc.load(folder / f"{name}.safetensors", functions), path)
    expected = json.loads((folder / "expected.json").read_bytes())[name]
    assert_allclose(behaviour(oc.load(path, functions)), expected, rtol=1e-9, atol=1e-12)


def waves(model):
    """A run of the model's kind that needs no random numbers."""
    x, u = 2 + np.sin(np.arange(12.0)), np.cos(0.7 * np.arange(12.0))
    dose = {"dose": [3.0]} if model.preprocessing.conditions else None
    return oc.Trajectories(None if model.outputs_only else x, x, inputs=u, conditions=dose)


@pytest.mark.parametrize("name", ["feedthrough", "framed", "hidden"])
def test_version_3_files_predict_what_they_did_when_written(name):
    folder = FIXTURES.with_name("version3")
    model = oc.load(folder / f"{name}.safetensors")
    expected = json.loads((folder / "expected.json").read_bytes())[name]
    assert_allclose(model.predict_from(waves(model), 7).outputs.ravel(), expected, rtol=1e-9)


def test_errors_by_age_come_from_each_version_that_has_them(path):
    old, three, four = (
        oc.load(FIXTURES.with_name(f"version{version}") / f"{name}.safetensors")
        for version, name in ((2, "radial"), (3, "feedthrough"), (4, "aged"))
    )
    variances = safetensors.numpy.load_file(FIXTURES.with_name("version2") / "radial.safetensors")[
        "model.uncertainty.output_variance"
    ]
    assert_allclose(old.uncertainty.by_age[:, 1], variances[:-1, 0] / variances[-1, 0])
    oc.save(three, path)
    assert_same(three, oc.load(path))
    assert three.uncertainty.by_age is None and oc.Filter(three).std.all()
    expected = json.loads((FIXTURES.with_name("version4") / "expected.json").read_bytes())
    assert_allclose(behaviour(four), expected["aged"], rtol=1e-9, atol=1e-12)
    assert_allclose(four.uncertainty.by_age, expected["by_age"])


@pytest.mark.filterwarnings("ignore::ocbook.ExtrapolationWarning")
def test_a_version_5_file_of_futures_predicts_what_it_did_and_saves_again(path):
    folder = FIXTURES.with_name("version5")
    model = oc.load(folder / "futures.safetensors")
    expected = json.loads((folder / "expected.json").read_bytes())["futures"]
    assert_allclose(behaviour(model), expected, rtol=1e-9, atol=1e-12)
    oc.save(model, path)
    assert_same(model, oc.load(path))
    for field in "every", "window":
        wrong = dataclasses.replace(model.features[0], **{field: 10**9})
        with pytest.raises(ValueError, match=f"{field}|features do not fit"):
            oc.save(dataclasses.replace(model, features=(wrong,)), path)


def forecast_and_errors(model):
    """A forecast, and the standard error of each weight."""
    if model.outputs_only:
        forecast = model.predict_from(waves(model), 7).outputs.ravel().tolist()
    else:
        forecast = behaviour(model)
    errors = np.linalg.norm(model.uncertainty.weight_root, axis=0).tolist()
    return {"forecast": forecast, "errors": errors}


@pytest.mark.filterwarnings("ignore::ocbook.ExtrapolationWarning")
@pytest.mark.parametrize("name", ["koopman", "law", "observer", "futures"])
def test_version_6_files_keep_their_forecasts_and_standard_errors(name, path):
    folder = FIXTURES.with_name("version6")
    model = oc.load(folder / f"{name}.safetensors")
    expected = json.loads((folder / "expected.json").read_bytes())[name]
    for key, found in forecast_and_errors(model).items():
        assert_allclose(found, expected[key], rtol=1e-9, atol=1e-12)
    oc.save(model, path)
    assert_same(model, oc.load(path))


def test_a_version_2_state_space_file_predicts_what_it_did_and_saves_again(path):
    folder = FIXTURES.with_name("version2")
    model = oc.load(folder / "state-space.safetensors")
    expected = json.loads((folder / "expected.json").read_bytes())["state-space"]
    law = model.law
    assert law.substeps > 1 and law.knees is not None
    assert_allclose(behaviour(model), expected, rtol=1e-9, atol=1e-12)
    oc.save(model, path)
    assert_same(model, oc.load(path))
    for field, wrong in [("substeps", 0), ("knees", -law.knees), ("knees", np.ones(3))]:
        with pytest.raises(ValueError, match=field):
            spoilt = dataclasses.replace(law, **{field: wrong})
            oc.save(dataclasses.replace(model, law=spoilt), path)


@pytest.mark.filterwarnings("ignore::ocbook.ExtrapolationWarning")
@pytest.mark.parametrize(
    "name", ["paper-network", "cubic", "delayed-radial", "narx", "observer", "states-and-hidden"]
)
def test_each_earlier_kind_of_state_space_model_forecasts_the_same_as_a_law(name, path):
    folder = FIXTURES.with_name("version5")
    model = oc.load(folder / f"{name}.safetensors")
    k = np.arange(12.0)[:, None]
    x = 2 + np.sin(k + np.arange(len(model.state_names)))
    run = oc.Trajectories(None if model.outputs_only else x, x[:, :1], inputs=np.cos(0.7 * k))
    found = model.predict_from(run, 7)
    expected = json.loads((folder / "expected.json").read_bytes())[name]
    assert_allclose(np.dstack([found.states, found.outputs]).ravel(), expected, rtol=1e-9)
    oc.save(model, path)
    assert_same(model, oc.load(path))


def test_a_fresh_process_forecasts_from_a_neural_file_without_torch():
    code = (
        "import sys, json, ocbook as oc; m = oc.load(sys.argv[1]);"
        "x = m.predict([-0.5, 1], 3, [1, 1, 1]).states; assert 'torch' not in sys.modules;"
        "print(json.dumps([m.dt, m.state_names, x.tolist()]))"
    )
    file = FIXTURES / "neural.safetensors"
    dt, names, states = json.loads(subprocess.check_output([sys.executable, "-c", code, file]))
    expected = json.loads((FIXTURES / "expected.json").read_bytes())["neural"]
    assert (dt, names) == (0.5, ["µ <b>", "$v$"])
    assert_allclose(states, np.reshape(expected, (4, 4))[:, 1:3], rtol=1e-9)


def every_kind_of_feature():
    """The library's classes that can be called and have ``names``, as ``Features`` asks."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("ocbook.") else ():
            if dataclasses.is_dataclass(value) and {"__call__", "__len__", "names"} <= set(
                vars(value)
            ):
                yield value


def test_the_format_knows_every_field_and_every_kind_of_feature():
    for cls, fields in layout.KINDS.values():
        known = {layout.ATTRIBUTES.get(name, name) for name in fields}
        known -= (
            {"regressions", "basis"} if cls is oc.ParametricContinuousModel else set()
        )  # set by fit, not by the constructor
        assert known == {field.name for field in dataclasses.fields(cls)}, "needs a new version"
    assert set(vars(inferred())) == set(layout.KINDS["operator inference"][1])
    kinds = layout.KINDS["koopman"][1]["features"][0]
    assert {layout.KINDS[kind][0] for kind in kinds} == set(every_kind_of_feature())


def test_functions_are_accepted_in_any_form_and_checked():
    file, (square, sine) = FIXTURES / "custom.safetensors", OWN.values()
    for form in (oc.Custom(OWN), [square, sine], dict(reversed(OWN.items()))):
        assert_allclose(oc.load(file, form).lift([3, 0]), [3, 0, 9, 0, 1])
    for name, wrong, message in [
        ("custom", (), r"needs 2 .*\(x², sine\)"),
        ("custom", [sine, square], "same order"),
        ("custom", [square, lambda x: sine(x) * 1.00001], "'sine' gives"),
        ("interpolator", CubicSpline, "same functions"),
        ("affine-functions", lambda mu: [1, mu], "same functions"),
        ("affine-functions", lambda mu: [1, mu, mu], "differ"),
    ]:
        with pytest.raises(ValueError, match=message):
            oc.load(FIXTURES / f"{name}.safetensors", wrong)


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    model = oc.load(FIXTURES / "linear.safetensors")
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="model.K is not finite"):
        oc.save(dataclasses.replace(model, K=model.K * np.nan), path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space.*model.safetensors"):
        oc.save(model, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])


def test_cut_foreign_and_newer_files_are_named_as_such(path):
    whole, (tensors, header) = (FIXTURES / "linear.safetensors").read_bytes(), stored("linear")
    newer = {"ocbook": json.dumps(header | {"version": 99})}
    for content, message in [
        *((whole[:length], "cut short") for length in (0, 5, 100, -1)),
        (b"t,x\n0,1\n1,2\n", "not a model file"),
        (safetensors.numpy.save(tensors), "not an ocbook model"),
        (safetensors.numpy.save(tensors, newer), "version 99.*newer ocbook"),
        (safetensors.numpy.save(tensors, {"ocbook": "{"}), "damaged"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"'model.safetensors'.*{message}"):
            oc.load(path)


@pytest.mark.parametrize(
    "name",
    [
        "sequential",
        "compressed",
        "state-space",
        "parametric",
        "affine",
        "../version3/hidden",
        "../version5/futures",
    ],
)
def test_any_wrong_tensor_or_field_is_found_on_loading(name, path):
    tensors, header = stored(name)

    def refused(tensors, header):
        safetensors.numpy.save_file(tensors, path, {"ocbook": json.dumps(header)})
        with pytest.raises(ValueError, match="damaged"):
            oc.load(path)

    for key, array in tensors.items():
        if not any(part in key for part in (".stages.", ".trained.", ".information_root")):
            refused(tensors | {key: array.astype("float32")}, header)
            refused({other: tensors[other] for other in tensors if other != key}, header)
            if not key.endswith("gamma"):  # a record of the fit, which no forecast uses
                refused(tensors | {key: np.pad(array, (0, 1), constant_values=1)}, header)
    for key in header["model"]:
        changed = copy.deepcopy(header)
        changed["model"][key] = [{"kind": "os.system"}]
        refused(tensors, changed)


def test_a_function_that_changed_since_the_fit_is_not_saved(path):
    power = [2]
    model = oc.fit_direct(runs(), oc.Custom(lambda x: x[:, 0] ** power[0]))
    power[0] = 3
    with pytest.raises(ValueError, match="where the fitted one gave"):
        oc.save(model, path)


def test_a_change_to_any_byte_is_refused(path):
    oc.save(oc.load(FIXTURES / "radial.safetensors"), path)
    whole = path.read_bytes()
    header_end = 8 + len(whole[8 : 8 + int.from_bytes(whole[:8], "little")].rstrip())
    version = whole.index(b'version\\": ') + len(b'version\\": ')
    for place in [version, *range(8, header_end, 97), *range(len(whole) - 8, header_end + 8, -499)]:
        damaged = bytearray(whole)
        damaged[place] ^= 2
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="model.safetensors"):
            oc.load(path)
