"""Tables as oscilloscopes, loggers and scripts write them."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocbook as oc

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
COUNTED = "".join(f"{k},{k * k}\n" for k in range(9))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.txt").write_text(text)
        return oc.read_table(tmp_path / "a.txt", **{"time": "n", "states": "x"} | options)

    return read


def series(times, **options):
    table = pd.DataFrame({"t": times, "x": np.arange(len(times))})
    return oc.read_table(table, time="t", states="x", **options)


@pytest.mark.parametrize(
    "text",
    [
        "n,x,Start,Increment,\nSequence,Volt,-1e-3,2.5e-04,\n" + COUNTED,
        "Start,-0.001\nSample Interval,0.00025\nn,x\n" + COUNTED,
        "# t0 = -0.001\n# dt = 0.00025\nn,x\n" + COUNTED,
        "Samples\t9\t9\nX0\t-0,001\t-0,001\nDelta_X\t2,5E-4\t2,5E-4\nn\tx\ty\n"
        + "".join(f"\t{k * k},0\t0,5\n" for k in range(9)),
        "n,y,n,x\n" + "".join(f"{(k - 4) / 4000},0,{(k - 4) / 4000},{k * k}\n" for k in range(9)),
    ],
)
def test_a_stated_interval_times_the_samples(read, text):
    data = read(text)
    assert_allclose([data.dt, *data.start_times], [2.5e-4, -1e-3])
    assert_array_equal(data.states[0].ravel(), np.arange(9) ** 2)


def test_times_beat_a_stated_interval_and_an_unclear_one_is_named(read):
    assert read("Increment,60\nTime (min),x\n" + COUNTED, time="Time (min)").dt == 1
    assert read("Sample Interval,1000\nsec,x\n" + COUNTED, time="sec").dt == 1
    for setting in "Sample Rate,2 kHz", "Increment,5 us", "Sample Interval (ms),5":
        with pytest.raises(ValueError, match="holds no times.*give dt="):
            read(f"{setting}\nn,x\n{COUNTED}")


@pytest.mark.parametrize("second", [np.arange(30) + 0.5, np.arange(5) + 0.3, np.arange(40)])
@pytest.mark.parametrize("options", [{}, {"resample": 1}])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_clock_that_restarts_is_named(second, options, sign):
    with pytest.raises(ValueError, match="starts again at row 40"):
        series(sign * np.r_[:40, second], **options)


@pytest.mark.parametrize(
    "times", [np.r_[20:40, :20], np.r_[:9, 20:40, 9:20], sorted(range(200), key=str)]
)
def test_stretches_that_are_only_out_of_order_are_sorted(times):
    assert_array_equal(series(times).states[0].ravel(), np.argsort(times))


@pytest.mark.parametrize("step", ["7min", "15min", "1h"])
def test_the_repeated_hour_of_autumn_is_named(step):
    times = pd.date_range("2023-11-04 22:00", periods=60, freq=step, tz="America/Chicago")
    assert series(times.astype(str)).lengths == (60,)
    for local in times.tz_localize(None), times.strftime("%d %b %Y %H:%M"):
        with pytest.raises(ValueError, match="daylight saving"):
            series(local, resample=600)


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y", "%b-%y", "%Y%m", "%Y.%m"])
def test_a_year_and_a_month_are_named_and_a_format_reads_them(read, form):
    months = pd.date_range("2023-08-01", periods=12, freq="MS").strftime(form)
    text = "n,x\n" + "".join(f"{month},1\n" for month in months)
    with pytest.raises(ValueError, match="a year and a month"):
        read(text)
    assert read(text, time_format=form, time_unit="d").dt == pytest.approx(30.4, abs=0.1)


@pytest.mark.parametrize(
    ("header", "row", "time"),
    [
        ("n u x", "{} 0 {}", "n"),
        ("# n u x", "{:<5}0{:>7}", "n"),
        ("  Time (s)    Valve A     x", "{:>10} -1.0000000 {:>5}", "Time (s)"),
        ("Rig 2, day 3\n\nn  stamp  x\ns  V", "{}  2024-01-01 10:00  {}", "n"),
    ],
)
def test_columns_may_be_aligned_by_spaces(read, header, row, time):
    text = "\n".join([header, *(row.format(k, k / 4) for k in range(6)), ""])
    assert_array_equal(read(text, time=time).states[0].ravel(), np.arange(6) / 4)
    with pytest.raises(ValueError, match="does not have the 3 cells"):
        read(text + "6      7\n", time=time)


def test_labels_do_not_pass_for_a_header(read):
    with pytest.raises(ValueError, match="no header"):
        read("".join(f"A1,wt,LB,{k},0.5\n" for k in range(5)))


def test_only_formulas_with_no_value_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "notes"
    page = book.create_sheet("R & D")
    for row in [["Time", "A1", "A2"], [0, 1, 1], [1, 2, "=C2+1"], [2, 3, 3]]:
        page.append(row)
    book.save(tmp_path / "a.xlsx")
    assert oc.read_table(tmp_path / "a.xlsx", time="Time", states="A1").lengths == (3,)
    with pytest.raises(ValueError, match="C3 of sheet 'R & D' .*never calculated"):
        oc.read_wells(tmp_path / "a.xlsx", states="OD")

    def saved_as(value):
        with (
            zipfile.ZipFile(tmp_path / "a.xlsx") as old,
            zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
        ):
            for name in old.namelist():
                new.writestr(name, re.sub(rb"<v ?/>|<v></v>", value, old.read(name)))
        return oc.read_table(tmp_path / "b.xlsx", time="Time", states="A2")

    assert_array_equal(saved_as(b"<v>2</v>").states[0].ravel(), [1, 2, 3])
    for placeholder in b"", b"<v>0</v>":
        with pytest.raises(ValueError, match="C3 .*never calculated"):
            saved_as(placeholder)
