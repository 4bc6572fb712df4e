import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc
from ocbook.core.models.choices import Choice, Choices

SYSTEM = oc.systems.FiniteClosure()
DATA = SYSTEM.simulate(30)
MODEL = oc.fit_direct(DATA, oc.Polynomial(3))


def test_the_matrices_are_the_model():
    x0 = DATA.states[0][0]
    psi = np.array([np.linalg.matrix_power(MODEL.K, k) @ MODEL.lift(x0) for k in range(6)])
    forecast = MODEL.predict(x0, 5)
    assert np.allclose(forecast.states, psi[:, :2])
    assert np.allclose(forecast.outputs, psi @ MODEL.W_h.T)
    assert list(forecast.to_frame()) == ["x1", "x2", "y1"]


def test_a_batch_is_its_members():
    starts = np.array(DATA.states)[:3, 0]
    batch = MODEL.predict(starts, 4)
    assert np.allclose(batch.states, [MODEL.predict(x0, 4).states for x0 in starts])
    assert batch.to_frame().loc[2].iloc[0, :2].tolist() == list(starts[2])


def test_models_are_immutable():
    with pytest.raises(ValueError, match="read-only"):
        MODEL.K[0, 0] = 1
    with pytest.raises(AttributeError):
        MODEL.uncertainty = None


def test_a_diverged_forecast_keeps_its_shape_warns_and_scores_last():
    exploding, poor = replace(MODEL, K=MODEL.K * 1e30), replace(MODEL, K=MODEL.K * 1.5)
    with pytest.warns(oc.DivergenceWarning, match="step 1"):
        assert exploding.predict([5, 5], 40).states.shape == (41, 2)
    assert oc.score(exploding, DATA).n_step == -np.inf < oc.score(poor, DATA).n_step


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3], 5), r"shape \(3,\), but this model needs \(2,\)"),
        (([1, np.nan], 5), "'x2' is NaN"),
        (([1, 2], -1), "steps must be"),
        (([1, 2], 10**12), "the limit is"),
        (([1, 2], 5, np.ones(5)), "inputs are: none"),
    ],
)
def test_bad_forecast_requests_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        MODEL.predict(*arguments)


def test_importing_and_closed_form_fits_load_nothing_heavy():
    program = """
import sys, ocbook as oc
assert not {"pandas", "matplotlib", "scipy.linalg", "joblib"} & set(sys.modules)
data = oc.systems.FiniteClosure().simulate(9)
for dictionary in (oc.Radial(5), oc.Compressed(3), None):
    oc.score(oc.fit_direct(data, dictionary), data)
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_summary_has_only_the_rows_that_apply():
    plain = MODEL.to_frame().value
    windowed = oc.fit_direct(DATA, oc.Polynomial(1), delays=3, stride=2).to_frame().value
    assert "inputs" not in plain and plain["size (rows of ψ)"] == 10
    assert windowed.drop(plain.index).to_dict() == {
        "remembers": "the last 3 samples",
        "one step advances": "2 samples",
    }


def test_choices_show_a_channel_name_as_text():
    choices = Choices((Choice("scale of <b>GFP</b>", "logarithmic", "a < b"),))
    assert "scale of &lt;b&gt;GFP&lt;/b&gt;: logarithmic" in choices._repr_html_()
    assert "a < b" in repr(choices)
