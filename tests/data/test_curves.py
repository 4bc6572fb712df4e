import numpy as np
import pytest
from numpy.testing import assert_allclose

import ocbook as oc


def wells(**conditions):
    """Runs whose slope is the sum of their quantities, and 100 more for the strain "b"."""
    slopes = sum(np.array(each) for name, each in conditions.items() if name != "strain")
    slopes = slopes + 100 * (np.array(conditions.get("strain", "a")) == "b")
    return oc.Trajectories(np.outer(slopes, range(4))[..., None], conditions=conditions)


def slopes(runs, conditions):
    return np.array(oc.interpolate_runs(runs, conditions).states)[:, 1, 0]


def test_a_linear_response_is_exact_within_its_strain_however_many_replicates():
    runs = wells(dose=[1, 1, 1, 4, 9, 1, 9], strain=list("aaaaabb"))
    wanted = {"dose": [2, 4, 8, 4], "strain": list("aaab")}
    assert_allclose(slopes(runs, wanted), [2, 4, 8, 104])


def test_each_of_two_inducers_is_interpolated_along_its_own_series():
    runs = wells(first=[0, 4, 8, 0, 0], second=[0, 0, 0, 2, 6])
    assert_allclose(slopes(runs, {"first": [5, 0], "second": [0, 3]}), [5, 3])


def test_a_dose_that_spans_decades_goes_by_its_logarithm():
    assert_allclose(slopes(wells(dose=[1, 100]), {"dose": 10}), 50.5)


def test_the_pieces_of_a_cut_run_are_one_run():
    runs = wells(dose=[1, 3]).pieces([(0, 0, 1), (0, 2, 4), (1, 0, 4)])
    assert_allclose(oc.interpolate_runs(runs, {"dose": 2}).states[0].ravel(), [0, 2, 4, 6])


def test_a_model_forecasts_an_untested_dose_with_no_readings_of_it():
    doses, rise = np.array([0, 1, 4.0]), 1 - 0.8 ** np.arange(12)
    runs = oc.Trajectories(np.outer(doses, rise)[..., None], conditions={"dose": doses})
    model = oc.fit_direct(runs, oc.Polynomial(1))
    forecast = model.predict_from(oc.interpolate_runs(runs, {"dose": 2.5}))
    assert_allclose(forecast.states.ravel(), 2.5 * rise, atol=1e-8)


def test_what_cannot_be_interpolated_is_said():
    runs = wells(dose=[1, 3], strain=["a", "a"])
    with pytest.warns(oc.ExtrapolationWarning):
        oc.interpolate_runs(runs, {"dose": 5})
    for wanted, message in ({"dos": 2}, "dose, strain"), ({"strain": "c"}, "saw only a"):
        with pytest.raises(ValueError, match=message):
            oc.interpolate_runs(runs, wanted)
