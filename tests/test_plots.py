import io
from dataclasses import replace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import ocbook as oc
from ocbook import plots

NAMES = (r"$\bad{$", "_hidden")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    return replace(oc.systems.Mems().simulate(12, seed=7), state_names=NAMES, time_unit="$^$")


@pytest.fixture(scope="module")
def model(data):
    return oc.fit_direct(data, oc.Polynomial(2))


def drawn(figure):
    """Every text in the figure, after rendering it."""
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return {text.get_text() for text in figure.findobj(matplotlib.text.Text)}


def test_names_are_plain_text(data, model):
    models = dict.fromkeys(("_a", "$^$"), model)
    assert {*NAMES, "time ($^$)"} <= drawn(plots.runs(data))
    assert {*NAMES, *models} <= drawn(plots.forecast(models, data))
    assert {*NAMES, *models} <= drawn(plots.phase_portrait(models, data))
    assert {*models} <= drawn(plots.error_by_horizon(models, data))
    assert {*NAMES} <= drawn(plots.eigenfunctions(oc.spectrum(model), data, [1]))


def test_a_forecast_is_drawn_at_its_own_times_with_its_band(data):
    model = oc.fit_direct(data, oc.Polynomial(1), delays=3, stride=2)
    bands = oc.forecast_bands(model, data)
    ax = plots.forecast(model, data, 4, bands=bands, channels=["voltage"]).axes[0]
    forecast = model.predict(data.states[4][:3], 28)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), data.outputs[4][:, 0])
    np.testing.assert_allclose(ax.lines[1].get_xydata(), np.c_[data.time()[2:], forecast.outputs])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(bands.around(forecast)[1].outputs.max())


def test_an_infinite_band_fills_the_frame(data, model):
    unknown = oc.forecast_bands(model, data.between(0, 5), steps=20)
    ax = plots.forecast(model, data, bands=unknown).axes[0]
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert heights.min() < ax.get_ylim()[0] < ax.get_ylim()[1] < heights.max()


def test_a_few_runs_keep_their_colours_across_panels(data):
    for ax in plots.runs(data[:3]).axes:
        assert tuple(line.get_color() for line in ax.lines) == plots.COLOURS[:3]


def test_a_lone_reading_is_visible():
    lone = oc.Trajectories([1, 2, 3], [np.nan, 5, np.nan])
    line = plots.runs(lone).axes[1].lines[0]
    assert line.get_marker() == "."
    np.testing.assert_array_equal(line.get_xydata(), [[1, 5]])


def test_a_wrong_argument_is_named_and_leaves_no_figure(data, model):
    with pytest.raises(TypeError, match="oc.spectrum"):
        plots.spectrum(model)
    with pytest.raises(TypeError, match="models holds a list"):
        plots.forecast([model], data)
    with pytest.raises(TypeError, match="data"):
        plots.runs(data.states)
    for which in ([], [model.size]):
        with pytest.raises(ValueError, match="which"):
            plots.eigenfunctions(oc.spectrum(model), data, which)
    assert not plt.get_fignums()


def test_a_diverged_forecast_leaves_the_frame(data, model):
    models = {"wild": replace(model, K=1e15 * model.K), "no sensor": oc.fit_dynamics(data)}
    for figure in (plots.forecast(models, data), plots.phase_portrait(models, data)):
        drawn(figure)
        assert np.abs([ax.get_ylim() for ax in figure.axes]).max() < 30
    assert plots.error_by_horizon(models, data).axes[0].get_ylim()[1] <= 100


def test_many_channels_leave_room_for_the_output():
    wide = oc.Trajectories(np.random.default_rng(0).normal(size=(200, 40)), np.arange(200))
    assert [ax.get_ylabel() for ax in plots.runs(wide).axes] == ["x1", "x2", "x3", "x4", "x5", "y1"]
    with pytest.raises(ValueError, match="Choose"):
        plots.runs(wide, channels=["x41"])


def test_the_spectrum_is_coloured_by_residual(data, model):
    found = oc.spectrum(model, data)
    points = plots.spectrum(found).axes[0].collections[0]
    for (real, imaginary), colour in zip(
        points.get_offsets()[1:], points.get_array()[1:], strict=False
    ):
        nearest = np.abs(found.eigenvalues - complex(real, imaginary)).argmin()
        assert colour == pytest.approx(min(found.residuals[nearest], 1))
    assert len(plots.spectrum(oc.spectrum(model)).axes[0].lines[0].get_xdata()) == model.size


def test_eigenfunctions_with_delays_and_with_one_state(data):
    found = oc.spectrum(oc.fit_dynamics(data, delays=2))
    points = plots.eigenfunctions(found, data[0], [1]).axes[0].collections[0]
    assert points.get_array()[0] == pytest.approx(found.eigenfunctions(data.states[0][:2])[1].real)
    halving = oc.Trajectories([8, 4, 2, 1])
    line = plots.eigenfunctions(oc.spectrum(oc.fit_dynamics(halving)), halving).axes[0].lines[0]
    assert line.get_ydata() / line.get_ydata()[-1] == pytest.approx([8, 4, 2, 1])


def test_a_figure_that_a_notebook_has_shown_is_not_shown_again(data, monkeypatch):
    figure = plots.runs(data)
    assert plt.fignum_exists(figure.number)
    monkeypatch.setattr(matplotlib, "get_backend", lambda: "inline")
    DisplayFormatter().format(figure)
    assert not plt.get_fignums()


def cultures(**conditions):
    """Pairs of wells that grow at a rate of 0.1 per hour and unit of dose, from 1 and from 3."""
    rates = 0.1 * np.array([1, 1, 2, 2, 4, 4])
    x = np.array([1, 3] * 3)[:, None] * np.exp(np.outer(rates, range(9)))
    return oc.Trajectories(x[..., None], dt=3600, conditions=conditions, time_unit="s")


def test_conditions_show_the_end_point_and_growth_rate_with_their_spread_and_the_model():
    wells = cultures(dose=[1, 1, 2, 2, 4, 4])
    runs, end, rate = plots.conditions(wells, oc.fit_direct(wells, oc.Polynomial(1), log=True)).axes
    assert len({line.get_color() for line in runs.lines}) == 3
    growth = np.exp(0.8 * np.array([1, 2, 4]))
    np.testing.assert_allclose(end.lines[0].get_xydata()[:, 1], 2 * growth)
    bars = np.array(end.collections[0].get_segments())[..., 1]
    np.testing.assert_allclose(np.ptp(bars, axis=1), 2 * np.sqrt(2) * growth)
    assert rate.get_ylabel() == "x1\ngrowth rate (1/h)"
    np.testing.assert_allclose(rate.lines[0].get_xydata()[:, 1], [0.1, 0.2, 0.4])
    doses, rates = rate.lines[-1].get_data()
    np.testing.assert_allclose(rates, 0.1 * doses)


def test_labels_take_the_place_of_a_dose_and_stay_text(data):
    assert {*NAMES} <= drawn(plots.conditions(cultures(strain=NAMES * 3)))
    assert {*NAMES} <= drawn(
        plots.conditions(cultures(strain=NAMES * 3, dose=[0, 0, 1, 1, 99, 99]))
    )
    with pytest.raises(ValueError, match="no condition that varies"):
        plots.conditions(data)
    with pytest.raises(ValueError, match="dose is 'strain'"):
        plots.conditions(cultures(strain=NAMES * 3), dose="strain")
