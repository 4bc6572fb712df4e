import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ocbook as oc
from ocbook.core.data.windows import Windows


def numbered(lengths, **options):
    """Runs whose two states are the run's number and the sample's."""
    runs = [np.column_stack([np.full(n, run), np.arange(n)]) for run, n in enumerate(lengths)]
    return oc.Trajectories(runs, **options)


@given(st.lists(st.integers(4, 9), min_size=1, max_size=5), st.integers(1, 4), st.integers(1, 4))
def test_no_window_or_pair_spans_two_runs(lengths, delays, stride):
    stride = min(stride, delays)
    windows = Windows.of(numbered(lengths), delays, stride)
    now, later = windows.states(windows.pairs), windows.states(windows.pairs + stride)
    assert (np.hstack([now, later])[:, ::2] == now[:, :1]).all()
    assert (now[:, 1::2] == now[:, 1:2] - np.arange(delays)).all()
    assert (later[:, 1::2] == now[:, 1::2] + stride).all()
    assert len(now) == sum(max(0, n - delays - stride + 1) for n in lengths)


def test_every_layout_gives_the_same_runs():
    x = np.arange(60).reshape(3, 10, 2)
    for outputs in (x[..., :1], x[..., 0], list(x[..., 0])):
        data = oc.Trajectories(x, outputs)
        assert np.array_equal(data.outputs, x[..., :1])
        assert data.states[0].dtype == np.float64
    assert oc.Trajectories(x[0], x[0, :, 0]).outputs[0].shape == (10, 1)
    assert oc.Trajectories([1, 2, 3]).states[0].shape == (3, 1)
    assert oc.Trajectories(x[0].tolist()).lengths == (10,)


def test_runs_are_copied_and_read_only():
    x = np.ones((5, 2))
    data = oc.Trajectories(x)
    x[0] = 7
    assert data.states[0][0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        data.states[0][0] = 7


@given(st.integers(3, 30), st.integers(0, 99))
def test_split_deals_out_every_run_once(runs, seed):
    parts = numbered([4] * runs).split(seed=seed)
    assert sorted(run[0, 0] for part in parts for run in part.states) == list(range(runs))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_pieces_of_a_cut_run_stay_together():
    data = numbered([4] * 6, run_names="aabbcc")
    assert data.cuts == 3
    assert [len(set(part.run_names)) for part in data.split()] == [1, 1, 1]


def test_a_single_run_is_cut_in_time():
    parts = numbered([30], dt=0.5).split()
    assert [part.states[0][0, 1] for part in parts] == [0, 10, 20]
    assert [part.start_times for part in parts] == [(0,), (5,), (10,)]


GOOD = np.ones((31, 2))
HOLED = np.where(np.arange(62).reshape(31, 2) == 9, np.inf, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([GOOD, HOLED],), r"states\[1\] is inf at sample 4 of channel 'x2'. Use NaN"),
        (([GOOD], [GOOD * np.inf]), r"outputs\[0\] is inf .* 'y1'. Use NaN"),
        (([GOOD, GOOD], [GOOD, GOOD[:30]]), r"outputs\[1\] has 30 samples but states\[1\] has 31"),
        (([GOOD, GOOD], [GOOD]), "1 runs but states has 2"),
        (([GOOD.T] * 50,), "transposed"),
        (([GOOD.T], [GOOD[:, 0]]), "transposed"),
        (([GOOD.T, GOOD[:20].T],), "transposed"),
        (([GOOD, np.ones((9, 3))],), r"states\[1\] has 3 channels"),
        (([GOOD * 1j],), "complex"),
        (([],), "no runs"),
        ((list(GOOD),), "samples or runs"),
        (([GOOD], None, 0), "dt must be a positive"),
    ],
)
def test_bad_runs_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        oc.Trajectories(*arguments)


@pytest.mark.parametrize("period", [40, 400])
def test_the_time_scale_follows_the_system_and_not_the_sampling(period):
    wave = np.sin(2 * np.pi * np.arange(4000) / period)
    scales = Windows.of(oc.Trajectories(np.c_[1e-6 * wave, np.ones(4000)])).time_scales
    assert scales == pytest.approx([period / (2 * np.pi), 3999], rel=0.08)
