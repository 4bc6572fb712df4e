from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ocbook as oc

LINEAR = oc.Polynomial(1)


def modules(sizes, seed=0):
    """Genes that each copy one of a few independent decays, with a little noise."""
    random, module = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    rates = np.linspace(0.85, 0.95, len(sizes))
    hidden = random.choice([-1, 1], (300, 1, len(sizes))) * rates ** np.arange(8)[:, None]
    names = [f"{group}-{gene}" for gene, group in enumerate(module)]
    return oc.Trajectories(hidden[..., module], state_names=names).with_noise(0.03, seed=seed)


def chosen(data, count, **options):
    train, test = data.split((1, 1))
    return oc.choose_sensors(oc.fit_direct(train, LINEAR, **options), test, count)


@pytest.mark.parametrize("seed", range(3))
def test_each_sensor_adds_the_share_of_its_module_and_a_copy_adds_nothing(seed):
    panel = chosen(modules([2, 12, 6], seed), 4)
    assert [name[0] for name in panel.names[:3]] == ["1", "2", "0"]
    assert_allclose(panel.gain, [0.6, 0.3, 0.1, 0], atol=0.1)
    assert panel.recovery[2] > 0.99


def test_units_do_not_matter():
    data = modules([2, 4, 3])
    scaled = replace(data, states=np.array(data.states) * np.geomspace(1e-6, 1e6, 9) + 3)
    first, second = chosen(data, 3), chosen(scaled, 3)
    assert first.names == second.names
    assert_allclose(first.recovery, second.recovery, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"delays": 2, "stride": 2}])
def test_outputs_are_chosen_by_what_they_show_over_time(oscillator, options):
    # One sensor shows both states of an oscillator, so the second is spent on the decay.
    random = np.random.default_rng(0)
    x = np.array(oscillator.runs(300, 8, driven=False).states)
    x = np.dstack([x, x, np.array(modules([1], seed=1).states)])
    y = np.dstack([x[..., [0, 1, 4]], random.normal(size=(300, 8, 1))])
    y[::7, 3] = np.nan
    data = oc.Trajectories(x, y, output_names=["cos", "sin", "decay", "noise"]).with_noise(0.02)
    panel = chosen(data, 2, **options)
    assert panel.names[1] == "decay" and panel.recovery[1] > 0.95


def test_what_a_known_condition_tells_needs_no_sensor():
    data = modules([6, 2])
    x = np.array(data.states)
    dose = np.linspace(-1, 1, len(x))
    x[..., :6] = dose[:, None, None] + 0.01 * x[..., :6]
    panel = chosen(replace(data, states=x, conditions={"dose": dose}), 1)
    assert panel.names[0][0] == "1" and panel.recovery[0] > 0.99 and panel.gain[0] < 0.4


def test_too_many_are_refused():
    with pytest.raises(ValueError, match="count is 4, but there are 3"):
        chosen(modules([3]), 4)
