"""States that were not measured are skipped, and never reach a result."""

from dataclasses import replace

import numpy as np
import pytest

import ocbook as oc
from ocbook.core.data.windows import Windows

RUNS = oc.systems.FiniteClosure().simulate(20)
EXACT = oc.fit_direct(RUNS, oc.Polynomial(3))


def without(data, where):
    states = np.array(data.states)
    states[where] = np.nan
    return replace(data, states=states)


def test_only_whole_windows_are_offered():
    data = oc.Trajectories([np.array([np.nan, 1, 2, 3, np.nan, 5, 6, 7]), np.array([1.0, 2])])
    windows = Windows.of(data, delays=2)
    assert windows.rows.tolist() == [2, 3, 6, 7, 9]
    assert windows.pairs.tolist() == [2, 6]
    assert windows.firsts.tolist() == [2]


def test_scores_start_at_the_first_measurement_and_skip_the_gaps():
    sparse = without(RUNS, np.s_[:, ::2])
    found = oc.score(EXACT, sparse)
    assert np.isnan(found.one_step)
    assert [found.n_step, found.output, found.n_step_output] == pytest.approx([1, 1, 1])
    assert oc.forecast_error(EXACT, sparse) < 1e-12
    line = oc.plots.forecast(EXACT, sparse).axes[0].lines[1]
    np.testing.assert_allclose(line.get_ydata(), RUNS.states[0][1:, 0], atol=1e-6)


def test_the_plain_estimator_uses_the_whole_pairs():
    model = oc.fit_direct(without(RUNS, np.s_[:, 3::7, 0]), oc.Polynomial(3), automatic=False)
    assert oc.score(model, RUNS).n_step == pytest.approx(1)


def test_what_needs_a_missing_state_names_it():
    holed = without(RUNS, np.s_[2, 0, 1])
    with pytest.raises(ValueError, match="Run '2' lacks 'x2' at sample 0"):
        EXACT.predict_from(holed)
    with pytest.raises(ValueError, match="run '2' of data lacks 'x2' at sample 0"):
        oc.theory.check_closure(EXACT, holed)
    with pytest.raises(ValueError, match="'x2' has no reading"):
        oc.fit_direct(without(RUNS, np.s_[..., 1]))
