"""Runs' names and conditions that are written once, merged, or mark a blank."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ocbook as oc

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

ROLES = dict(time="t", trajectory="run", states="x")


def table(rows):
    """Rows of run, t, x and dose, set off by spaces."""
    text = "run,t,x,dose\n" + rows.replace(" ", "\n")
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False)


def test_a_name_and_a_dose_hold_for_the_rows_below_even_in_two_stretches():
    rows = table("1,0,1,5 ,1,2, 2,0,5,0 ,1,6, 1,2,3, ,3,4, 2,2,7, ,3,8,")
    for clock in {"time": "t"}, {"time": None, "dt": 1}:
        data = oc.read_table(rows, **ROLES | clock, conditions="dose")
        assert (data.run_names, data.conditions) == (("1", "2"), {"dose": (5, 0)})
        assert_array_equal(np.ravel(data.states), np.arange(1, 9))


def test_an_accent_is_the_same_however_it_is_stored():
    data = oc.read_table(table("\xe9,0,1,\xe9 e\u0301,1,2,e\u0301"), **ROLES, conditions="dose")
    assert (data.run_names, data.conditions) == (("\xe9",), {"dose": ("\xe9",)})


def test_without_times_only_an_empty_row_inside_a_run_is_a_sample():
    rows = table("a,,1, ,,, ,,3, ,,4, ,,, b,,5, ,,6,")
    with pytest.warns(UserWarning, match="Rows 1 are empty"):
        data = oc.read_table(rows, dt=1, trajectory="run", states="x")
    assert_array_equal(np.vstack(data.states).ravel(), [1, np.nan, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",0,1,5 a,1,2, ,2,3,", "Row 0 .*in every row or in its first"),
        ("a,0,1,5 a,1,2, ,2,3, b,3,4,0 b,4,5,", "Row 2 .*in every row or in its first"),
        ("a,0,1,5 b,0,2,0 a,1,3, ,1,4,", "Row 3 .*in every row or in its first"),
        ("a,0,1,5 ,2,2, ,4,3, ,1,4, ,3,5,", "Row 3 .*does not follow on"),
        ("a,0,1,5 ,1,2, ,2,3, ,0,4, ,1,5,", "Row 3 .*does not follow on"),
        ("a,0,1,5 b,1,2,0 a,2,3, b,,4, a,4,5,", "Row 3 .*a time"),
        ("a,0,1,5 ,1,2, b,0,3, ,1,4,", "Run 'b' .*none, or the same as"),
    ],
)
def test_an_empty_cell_that_could_mean_two_things_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        oc.read_table(table(rows), **ROLES, conditions="dose")


def test_a_workbook_says_which_runs_share_a_merged_condition(tmp_path):
    book = openpyxl.Workbook()
    rows = [[run, t, 1, dose] for run, dose in zip("abc", (5, 5, 0), strict=True) for t in (0, 1)]
    for row in [["Title"], ["run", "t", "x", "dose"], *rows[:2], [], *rows[2:]]:
        book.active.append(row)
    for span in "A1:D1", "A3:A4", "A6:A7", "A8:A9", "D3:D7", "D8:D9":
        book.active.merge_cells(span)
    book.save(tmp_path / "a.xlsx")
    data = oc.read_table(tmp_path / "a.xlsx", **ROLES, conditions="dose")
    assert (data.lengths, data.conditions) == ((2, 2, 2), {"dose": (5, 5, 0)})


@pytest.mark.parametrize(
    ("blanks", "message"),
    [
        ("Blank,0,0, Blank,1,0, Blank,0,0, Blank,1,0,", "'Blank' as 'Blank'"),
        ("blank_1,0,0,0 ,1,0,", "'blank_1' as 'blank_1'"),
        ("c,0,0,BLK c,1,0,", "'c' as 'BLK'"),
        ("c,0,OVER,medium_only c,1,0,medium_only", "'c' as 'medium_only'"),
    ],
)
def test_blanks_are_left_out_as_from_a_plate_map(blanks, message):
    rows = table(f"a,0,1,5 a,1,2,5 {blanks} b,0,3,0.5 b,1,4,0.5")
    with pytest.warns(UserWarning, match=f"marks runs {message}, so they are left out"):
        data = oc.read_table(rows, **ROLES, conditions="dose")
    assert (data.run_names, data.conditions) == (("a", "b"), {"dose": (5, 0.5)})
    assert_array_equal(np.ravel(data.states), [1, 2, 3, 4])


def test_a_whole_file_may_be_a_blank_but_not_every_run():
    sample, blank = table("a,0,1,5 a,1,2,5"), table("b,0,0,blank b,1,0,blank")
    with pytest.warns(UserWarning, match="marks runs 'table 1' as 'blank'"):
        data = oc.read_table([blank, sample], time="t", states="x", conditions="dose")
    assert data.run_names == ("table 2",)
    with pytest.raises(ValueError, match="leaves no run"):
        oc.read_table(blank, **ROLES, conditions="dose")


@pytest.mark.parametrize(
    "names", [("empty", "towing"), ("medium", "thick"), ("new", "unused"), ("blanket", "none")]
)
def test_a_level_is_no_blank(names):
    rows = table(" ".join(f"{name},{t},1,0" for name in names for t in (0, 1)))
    assert oc.read_table(rows, **ROLES).run_names == names
