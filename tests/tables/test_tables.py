import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ocbook.applied.tables import files
from ocbook.applied.tables.tables import read_table

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

ROLES = dict(time="t", trajectory="well", states=["A", "B"], outputs=["C"], inputs=["u"])
VALUES = np.random.default_rng(0).normal(size=(2, 6, 4)) * [1e6, 1e-9, 1, 1]
VALUES[0, 2, 2] = np.nan


def clean():
    table = pd.DataFrame(VALUES.reshape(12, 4), columns=["A", "B", "C", "u"])
    table.insert(0, "well", np.repeat(["A2", "A10"], 6))
    table.insert(0, "t", np.tile(3 + 0.1 * np.arange(6), 2))
    return table


def assert_is_clean(data):
    assert (data.dt, data.run_names, data.start_times) == (0.1, ("A2", "A10"), (3, 3))
    assert (data.state_names, data.output_names, data.input_names) == (("A", "B"), ("C",), ("u",))
    assert_allclose(np.concatenate([data.states, data.outputs, data.inputs], axis=2), VALUES, 1e-12)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "runs.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **(options if "time" in options else ROLES | options))

    return read


def csv(table=None, **options):
    return (clean() if table is None else table).to_csv(index=False, lineterminator="\n", **options)


def series(times, **options):
    table = pd.DataFrame({"t": times, "x": np.arange(len(times))})
    return read_table(table, time="t", states="x", **options)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


GERMAN = csv(sep=";", decimal=",")
SAVED = {
    "clean": csv(),
    "semicolons and decimal commas": GERMAN,
    "semicolons and decimal points": csv(sep=";"),
    "tabs": csv(sep="\t"),
    "tabs and decimal commas": csv(sep="\t", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "byte-order mark": "\ufeff" + csv(quoting=1),
    "Windows": csv().replace("\n", "\r\n"),
    "title": 'Growth, day 3; 5" plate\n\nreader:,A\n' + csv(),
    "title over two lines": '"Growth\nday 3"\n' + csv(),
    "empty rows": csv().replace("\n", "\n\n  \n,,,,,\n"),
    "extra columns": csv(clean().assign(note="OVRFLW, see; book", D=1).iloc[:, ::-1]),
    "names": csv(clean().rename(columns=lambda name: f" {name.swapcase()} ")),
    "spaces": csv().replace(",", " , "),
    "shuffled": csv(clean().sample(frac=1, random_state=0)),
    "trailing separators": "t,well,A,B,C,u\n" + csv(header=False).replace("\n", ",,\n"),
    "typographic minus": csv().replace(",-", ",−"),
    "units": csv().replace("\n", "\ns,,mm,1/s,1,[%]\n", 1),
    "two rows of units": GERMAN.replace("\n", "\n;;m;m2;;V\n;;mean;mean;mean;set\n", 1),
    "a note over two lines": csv(clean().assign(note="lid off,\nsee page 2, top")),
    "named in the first row only": csv(clean().assign(well=lambda t: t.well.drop_duplicates())),
    "one run named so": csv(clean().assign(well=lambda t: t.well[:7])),
    "one time for both runs": csv(
        clean().sort_values("t").assign(t=lambda table: table.t.drop_duplicates())
    ),
    "NA": csv(na_rep="#N/A"),
    "all at once": "\ufeffTitle;;\r\n;;\r\n"
    + GERMAN.replace("well", "WELL ").replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_runs_however_it_was_saved(read, way):
    assert_is_clean(read(SAVED[way]))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table,
        lambda table: table.set_index(["well", "t"]),
        lambda table: table.convert_dtypes(),
        lambda table: pd.concat([pd.DataFrame([["s", pd.NA, *"mmVV"]], columns=[*table]), table]),
        lambda table: table.astype({"well": "category"}).set_axis([0] * 12),
        lambda table: table.astype(object).map(str),
        lambda table: table.assign(well=table.well.drop_duplicates()),
        lambda table: table.assign(well=table.well.drop_duplicates()).astype({"well": "category"}),
    ],
)
def test_a_data_frame_gives_the_same_runs_and_is_left_alone(change):
    table = change(clean())
    assert_is_clean(read_table(table, **ROLES))
    assert table.equals(change(clean()))


def test_the_sheet_is_found_by_its_columns(tmp_path):
    cells = clean().astype(object).where(clean().notna(), None)
    rows = [["Plate 1"], [], [None, *cells.columns], *([None, *row] for row in cells.to_numpy())]
    rows.insert(3, [None, "h", None, "mm", "mm", 1, "V"])
    path = workbook(tmp_path / "one.XLSX", notes=[["t", "is in hours"]], data=rows)
    assert_is_clean(read_table(path, **ROLES))
    path = workbook(tmp_path / "two.xlsx", monday=rows[:6], tuesday=rows)
    with pytest.raises(ValueError, match="'monday', 'tuesday'.*sheet="):
        read_table(path, **ROLES)
    assert_is_clean(read_table(path, **ROLES, sheet="tuesday"))


def test_a_workbook_that_cannot_be_opened_gives_one_message(tmp_path):
    whole = zipfile.ZipFile(workbook(tmp_path / "a.xlsx", data=[["t", "x"], [0, 1], [1, 2]]))
    for old, new in [(b"</fills>", b"<fill/></fills>"), (b"<v>2</v>", b"<v>two</v>")]:
        with zipfile.ZipFile(tmp_path / "b.xlsx", "w") as broken:
            for name in whole.namelist():
                broken.writestr(name, whole.read(name).replace(old, new))
        with pytest.raises(ValueError, match="'b.xlsx' cannot be opened"):
            read_table(tmp_path / "b.xlsx", time="t", states="x")


def test_a_spreadsheet_error_is_not_a_gap(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["t", "x"], [0, 1], [1, "#DIV/0!"], [2, 3]])
    with pytest.raises(ValueError, match="Row 3 of column 'x' holds '#DIV/0!'"):
        read_table(path, time="t", states="x")


@pytest.mark.parametrize("shown", ["h:mm:ss", "[h]:mm:ss"])
def test_spreadsheet_hours_run_past_24(tmp_path, shown):
    book = openpyxl.Workbook()
    book.active.append(["t", "x"])
    for row in range(12):
        book.active.append([row * 5 / 24, row])
        book.active.cell(row + 2, 1).number_format = shown
    book.save(tmp_path / "a.xlsx")
    data = read_table(tmp_path / "a.xlsx", time="t", states="x", time_unit="h")
    assert (data.dt, data.lengths) == (5, (12,))


STAMPS = pd.date_range("2024-03-12 22:00", periods=5, freq="h")


@pytest.mark.parametrize(
    "times",
    [
        STAMPS,
        STAMPS.tz_localize("Asia/Tokyo"),
        STAMPS - STAMPS[0],
        [datetime.time(hour) for hour in range(5)],
        ["22:00:00", "23:00:00", "24:00:00", "25:00:00", "26:00:00"],
        *(
            ["22:00:00", "23:00:00", *(f"1{day}0{hour}:00:00" for hour in range(3))]
            for day in (".", ":", "-", " ", "d ", " day, ")
        ),
        ["58:00", *(f"{hour}:58:00" for hour in range(1, 5))],
        STAMPS.strftime("%Y%m%d%H%M").astype(int),
        [f"{hour}:00:00,5" for hour in range(98, 103)],
        [
            "12/03/2024 22:00",
            "12/03/2024 23:00",
            "13/03/2024",
            "13/03/2024 1:00",
            "13/03/2024 2:00",
        ],
        ["2024-03-31T00:00+01", "2024-03-31T01:00+01", *(f"2024-03-31T0{h}:00+02" for h in "345")],
        *(
            STAMPS.strftime(form)
            for form in (
                "%Y-%m-%dT%H:%M:%SZ",
                "%Y/%m/%d %H:%M",
                "%d.%m.%Y %H:%M:%S",
                "%m/%d/%Y %I:%M %p",
                "%d %b %Y %H:%M",
                "%b %d, %Y %H:%M",
            )
        ),
    ],
)
def test_clock_times_become_seconds_or_the_unit_asked_for(times):
    data = series(times)
    assert (data.dt, data.time_unit, data.lengths) == (3600, "s", (5,))
    assert series(times, time_unit="min").dt == 60


@pytest.mark.parametrize(
    ("times", "form", "dt"),
    [
        (["01/02/2024", "02/02/2024", "03/02/2024"], "%d/%m/%Y", 86400),
        (["10:00", "10:30", "11:00"], "%M:%S", 30),
        (["01/02/24 10:00", "01/02/24 11:00"], "%d/%m/%y %H:%M", 3600),
    ],
)
def test_ambiguous_times_need_a_format(times, form, dt):
    with pytest.raises(ValueError, match="Row 0 .*time_format"):
        series(times)
    assert series(times, time_format=form).dt == dt


@pytest.mark.parametrize(
    ("start", "step", "form", "named", "moment"),
    [
        ("2024-03-12 22:00", "1h", "%H:%M:%S", False, "midnight"),
        ("2024-03-12 12:00", "6h", "%H:%M:%S", False, "midnight"),
        ("2024-03-12 22:00", "1h", "%H:%M", True, "midnight"),
        ("2024-03-12 22:00", "1h", "%I:%M %p", True, "midnight"),
        ("2024-03-12 22:58", "1min", "%M:%S", True, "the hour"),
        ("2024-04-29", "1D", "%d %H:%M", True, "end of a month"),
        ("2024-12-30", "1D", "%d/%m", True, "new year"),
    ],
)
def test_a_clock_that_starts_again_is_not_sorted_into_a_new_order(start, step, form, named, moment):
    times = pd.date_range(start, periods=4, freq=step).strftime(form)
    with pytest.raises(ValueError, match=f"Row 2 .*{moment}"):
        series(times, time_format=form if named else None)


def test_an_overnight_pause_is_not_sorted_even_beside_a_disordered_run():
    hours = {"A": [1, 3, 2, 4, 5, 6], "B": [14, 15, 16, 17, 8, 9]}
    rows = [(well, f"{hour}:00:00", hour) for well, run in hours.items() for hour in run]
    table = pd.DataFrame(rows, columns=["well", "t", "x"])
    for wells in (table, table[table.well == "B"]):
        with pytest.raises(ValueError, match="'8:00:00'.*midnight"):
            read_table(wells, time="t", trajectory="well", states=["x"])


@pytest.mark.parametrize(
    "hours",
    [
        range(17, -1, -1),
        np.random.default_rng(0).permutation(18),
        sorted(range(18), key="{}:".format),
    ],
)
def test_hours_out_of_order_are_sorted(hours):
    data = series([f"{hour}:00" for hour in hours], time_format="%H:%M")
    assert_array_equal(data.states[0].ravel(), np.argsort(hours))


@pytest.mark.parametrize(
    ("text", "mark"), [("t;x\n0;1.250\n1;980\n", "."), ("t\tx\n0\t1,250\n1\t980\n", ",")]
)
def test_a_mark_that_could_be_thousands_is_not_guessed(read, text, mark):
    with pytest.raises(ValueError, match=f"Row 2 .*decimal='{mark}'"):
        read(text, time="t", states="x")
    assert_array_equal(read(text, time="t", states="x", decimal=mark).states, [[[1.25], [980]]])


@pytest.mark.parametrize("share", [0.01, 0.05])
@pytest.mark.parametrize("samples", [10, 5000])
def test_jitter_is_accepted(share, samples):
    jitter = np.random.default_rng(1).uniform(-share, share, samples)
    data = series(1.7e9 + 0.5 * (np.arange(samples) + jitter))
    assert data.lengths == (samples,)
    assert data.dt == pytest.approx(0.5, rel=2 * share / (samples - 1))


def test_missing_samples_and_inputs_cut_the_run_and_a_blank_state_does_not():
    table = pd.DataFrame({"t": np.arange(14.0), "x": np.arange(14.0), "y": 1.0, "u": 2.0})
    table.loc[6, "x"] = table.loc[9, "u"] = table.loc[1, "y"] = np.nan
    table.loc[12:, "t"] += 20.4
    with pytest.warns(UserWarning, match="input is missing in rows 8, of run '1'"):
        data = read_table(table.drop(3), time="t", states="x", outputs="y", inputs="u")
    assert (data.cuts, data.dt, data.start_times) == (3, 1, (0, 4, 10, 32.4))
    assert_array_equal(data.states[1].ravel(), [4, 5, np.nan, 7, 8])
    assert_array_equal(data.outputs[1].ravel(), [1, 1, 1, 1, 1])
    assert_array_equal(data.outputs[0].ravel(), [1, np.nan, 1])


def test_only_rows_with_nothing_are_dropped_from_the_end(read):
    text = "r,t,x,y\na,0,,\na,1,1,\na,2,,2\na,3,,\nb,0,,3\nb,1,,4\n"
    data = read(text, time="t", states="x", outputs="y", trajectory="r")
    assert data.lengths == (3, 2)
    assert_array_equal(np.vstack(data.outputs).ravel(), [np.nan, np.nan, 2, 3, 4])


def test_a_record_needs_neither_states_nor_times(read):
    text = '"u","y","Ts",\n1,5,4,\n2,6,,\n3,7,,\n\n'
    data = read(text, time=None, dt=4, inputs="u", outputs="y")
    assert (data.outputs_only, data.dt, data.state_names) == (True, 4, ("y",))
    assert_array_equal(np.hstack([data.inputs[0], data.outputs[0]]), [[1, 5], [2, 6], [3, 7]])
    data = read("r,y\na,1\nb,5\n\na,2\nb,6\n", time=None, dt=4, outputs="y", trajectory="r")
    assert_array_equal(data.outputs, [[[1], [2]], [[5], [6]]])


def test_without_times_an_empty_row_keeps_its_place(read):
    with pytest.warns(UserWarning, match="Rows 3 are empty"):
        data = read("y,z\n1,0\n,0\n3,0\n", time=None, dt=1, states="y")
    assert_array_equal(data.states[0].ravel(), [1, np.nan, 3])


def test_a_column_can_be_a_state_and_an_output(read):
    data = read(csv(), outputs=["B", "C"])
    assert_allclose(data.outputs, VALUES[..., 1:3], 1e-12)
    assert_allclose(data.states, VALUES[..., :2], 1e-12)


def test_conditions_are_numbers_or_labels_and_need_not_be_repeated(read):
    text = "w;t;x;dose;drug\nb;0;1;0,5;None\nb;1;2;;\na;0;3;10;Kan \na;1;4;10,0;Kan\n"
    roles = dict(time="t", states="x", trajectory="w", conditions=["dose", "drug", "w"])
    assert read(text, **roles).conditions == {
        "dose": (10, 0.5), "drug": ("Kan", "None"), "w": ("a", "b")
    }  # fmt: skip
    with pytest.raises(ValueError, match="Row 5 of column 'dose'.*differs"):
        read(text.replace("10,0", "20"), **roles)
    with pytest.raises(ValueError, match="Run 'b' has no value in column 'dose'"):
        read(text.replace("0,5", "NA"), **roles)


def test_several_files_have_runs_of_their_own(tmp_path):
    paths = [tmp_path / "mon.csv", tmp_path / "tue.csv"]
    paths[0].write_text(csv(clean().assign(dose=1.5)))
    paths[1].write_text(csv(clean().assign(dose=2.5, A=np.nan), sep=";", decimal=","))
    data = read_table(paths, **ROLES, conditions="dose")
    assert_is_clean(read_table(paths[:1], **ROLES))
    assert data.run_names == ("mon.csv: A2", "mon.csv: A10", "tue.csv: A2", "tue.csv: A10")
    assert data.conditions == {"dose": (1.5, 1.5, 2.5, 2.5)}
    assert_allclose(data.outputs[2:], VALUES[..., 2:3], 1e-12)
    for table, message in [
        (clean().assign(B="?"), "In 'table 2': Row 0"),
        (clean().eval("t = 1.4 * t"), "uneven"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_table([paths[0], table], **ROLES)
    with pytest.raises(ValueError, match="different files"):
        read_table(paths[:1] * 2, **ROLES)


@pytest.mark.parametrize(
    "times",
    [
        [0, 1, 2, 3.5, 4.5, 5.5],
        [0, 1, 2, 5, 10, 20, 30, 60],
        np.cumsum([1, 1.3] * 10),
        np.cumsum([1] * 50 + [1.15] * 50),
        np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 50)),
    ],
)
def test_uneven_times_are_refused_and_can_be_resampled(times):
    table = pd.DataFrame({"t": times}).eval("x = 3 * t + 1")
    with pytest.raises(ValueError, match="uneven. Rows .*resample="):
        read_table(table, time="t", states="x")
    data = read_table(table, time="t", states="x", resample=0.5)
    assert_allclose(data.states[0].ravel(), 3 * np.arange(times[0], times[-1] + 1e-9, 0.5) + 1)


@pytest.mark.parametrize("rate", [1.08, 2])
def test_a_run_at_another_rate_is_refused(rate):
    times = np.outer([1, 1, 1, rate], np.arange(100)).ravel()
    table = pd.DataFrame({"t": times, "x": 1, "run": np.repeat([*"abcd"], 100)})
    with pytest.raises(ValueError, match="of run 'd'.*resample="):
        read_table(table, time="t", states="x", trajectory="run")


def test_resampling_holds_inputs_keeps_a_sensor_slow_and_bridges_no_long_gap():
    t = np.array([0, 0.9, 2.2, 2.9, 4, 50, 51])
    y = np.where([1, 0, 1, 0, 1, 1, 1], 2 * t, np.nan)
    table = pd.DataFrame({"t": t, "x": t, "y": y, "u": np.arange(7)})
    data = read_table(table, time="t", states="x", outputs="y", inputs="u", resample=1)
    assert (data.lengths, data.start_times) == ((5, 2), (0, 50))
    assert_allclose(data.outputs[0].ravel(), [0, np.nan, 4, np.nan, 8])
    assert_array_equal(data.inputs[0].ravel(), [0, 1, 2, 3, 4])


def test_names_are_kept_apart_where_the_file_keeps_them_apart(read):
    rows = "".join(f"{run},{t},1,2\n" for run in ("01", "1", "NA", "None") for t in (0, 1))
    data = read("run,t,a,A\n" + rows, time="t", trajectory="run", states=["A", "a"])
    assert data.run_names == ("01", "1", "NA", "None")
    assert_array_equal(data.states[0][0], [2, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nt,OD600\n0,1\n\n1,OVRFLW\n", "Row 6 of column 'OD600' holds 'OVRFLW'"),
        ("t,OD600\n0,1\n1,inf\n", "Row 3 .*finite"),
        ("t,OD600\ns,au\n0,1\nend,2\n", "Row 4 .*'end'"),
        ("t,OD600\nstart,0.5\n1,1\n2,2\n", "Row 2 .*'start'"),
        ("0,0.1\n1,0.2\n", "no header"),
        ("Title\nA1;10:00:00;0,1\nA1;10:01:00;0,2\n", "no header"),
        ("t,OD600\n0,1\n1,2\nt,OD600\n2,3\n", "Row 4 .*second header"),
        ("t,OD600\n0,1\n1,2\nt,OD600,note\n2,3,a\n", "Row 4 .*pasted"),
        ('t,OD600,note\n0,1,\n1,2,"5 in\n2,3,\n3,4,"\n4,5,\n', "Row 3 .*quotation mark"),
        ('note;t;OD600\n;0;1\n";1;2\n";2;3\n;3;4\n', "Row 3 .*quotation mark"),
        ('t,OD600,"note\n0,1,a"\n1,2,\n2,3,\n', "Row 1 .*quotation mark"),
        ("t,OD600\n0,5\n1,4\n2,3\n3,2\n4,1\n10,15\n", "Row 7 .*totals"),
        ("t;OD600\n0;1,120\n1;1,480\n", "Row 2 .*thousands"),
        ("t,OD600\n0,990\n1,1.480\n", "Row 3 .*thousands"),
        ("t,OD600\n0,990\n1,1 480\n", "Row 3 .*thousands"),
        ("t,OD600\n0.00,1\n0.00,2\n0.01,3\n", "same time.*rounded"),
        ("t,OD600\n0,1\n1,2\n,3\n", "Row 4 .*'t'"),
        ("t,OD600\n0,1\n1,2\n0,3\n", "Rows 2 and 4 have the same time.*trajectory"),
        ("t,OD60,GFP\n0,1,1\n", "no column 'OD600'.*nearest name is 'OD60'"),
        ("t,OD600,OD600\n0,1,2\n", "Columns 2 and 3"),
        ("t,OD600\n0,1\n1,2,5\n", "Row 3 has more cells"),
        ('t,OD600\n0,1\n1,"2\n2,3\n', "quotation mark"),
        ("t;OD600\n0;1,5\n1;2,5\n2;1.250\n", "Row 4 .*decimal mark"),
        ("t,OD600\n0:00:00,1\n0:61:00,2\n", "Row 3 .*h:mm:ss"),
        ("t,OD600\n2024-02-28,1\n2024-02-30,2\n", "Row 3 .*timestamp"),
        ("t,OD600\n0,\n1,\n", "'OD600' holds no values"),
        ("t,OD600\n0,1\n", "two samples"),
        ("t,OD600\n0,1\n1,\n", "too short"),
        ("t,OD600\n", "no samples"),
        ("", "empty"),
        ("t,OD600,°C\n0,1,1\n".encode("cp1252"), "encoding='cp1252'"),
    ],
)
def test_a_mistake_is_reported_with_its_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, time="t", states="OD600")


@pytest.mark.parametrize(
    ("times", "form", "dt"),
    [
        ("005930 010000 010030", "%H%M%S", 30),
        ("5930 10000 10030", "%H%M%S", 30),
        ("930 1000 1030", "%H%M", 1800),
        ("300124 310124 10224", "%d%m%y", 86400),
        ("9.30 10.00 10.30", "%H.%M", 1800),
        ("59:30 60:00 60:30", "%M:%S", 30),
        ("59:30 1:00:00 1:00:30", "%M:%S", 30),
        ("59:30 1:00:00 1:00:30", "%H:%M:%S", 30),
        ("0:23:59:30 1:00:00:00 1:00:00:30", "%d:%H:%M:%S", 30),
        ("23:30 24:00 24:30", "%H:%M", 1800),
    ],
)
def test_a_format_reads_digits_and_fields_that_overflow(read, times, form, dt):
    text = "t,x\n" + "".join(f"{time},{k}\n" for k, time in enumerate(times.split()))
    data = read(text, time="t", states="x", time_format=form)
    assert (data.dt, data.states[0].ravel().tolist()) == (dt, [0, 1, 2])


@pytest.mark.parametrize(("separator", "mark"), [";,", ";.", "\t.", "\t,"])
def test_a_thousands_mark_far_down_is_no_decimal_mark(read, separator, mark):
    rows = "".join(f"{t}{separator}{t // 2:_}\n" for t in range(2100)).replace("_", mark)
    with pytest.raises(ValueError, match="Row 2002 .*thousands"):
        read(f"t{separator}x\n{rows}", time="t", states="x")


def test_an_export_above_the_header_is_not_taken_for_a_title(read):
    with pytest.warns(UserWarning, match="Rows 2 to 3 look like samples"):
        read("t,y\n0,1\n1,2\nt,x\n2,3\n3,4\n", time="t", states="x")


@pytest.mark.parametrize("rows", [[4, 5], [0, 1], [10, 11], [2, 3, 8]])
def test_a_misspelt_run_is_named(rows):
    table = pd.DataFrame({"w": np.repeat(["A1", "A2"], 12), "t": [*range(12)] * 2, "x": 1})
    table.loc[rows, "w"] = "Al"
    with pytest.warns(UserWarning, match="'Al' .* run 'A1' lacks"):
        read_table(table.sample(frac=1, random_state=0), time="t", trajectory="w", states="x")


def test_a_summary_row_is_no_run_but_a_short_run_is(read):
    rows = "".join(f"{well},{t},1\n" for well, n in (("a", 9), ("b", 2)) for t in range(n))
    with pytest.warns(UserWarning, match=r"left out: 'Mean' \(rows 13\)"):
        data = read(f"w,t,x\n{rows}Mean,3.4,1\n", time="t", trajectory="w", states="x")
    assert data.lengths == (9, 2)


def test_another_encoding_can_be_named(read):
    assert_is_clean(read(csv(sep="\t").encode("utf-16"), encoding="utf-16"))


def test_rows_are_counted_across_chunks(read):
    rows = [f"{t},1" + "," * 2000 for t in range(1200)]
    rows[1100] = rows[1100].replace(",1,", ",OVRFLW,")
    with pytest.raises(ValueError, match="Row 1102 "):
        read("\n".join(["t,x" + ",z" * 2000, *rows]), time="t", states="x")


def test_limits_and_bad_arguments_are_refused(read, tmp_path, monkeypatch):
    for options, message in [
        ({"resample": 1e-12}, "limits"),
        ({"resample": 0}, "positive"),
        ({"inputs": "A"}, "twice"),
        ({"states": [], "outputs": []}, "at least one"),
        ({"dt": 1}, "either time"),
        ({"encoding": "klingon"}, "unknown"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(csv(), **options)
    (tmp_path / "text.xlsx").write_text(csv())
    with pytest.raises(ValueError, match="workbook"):
        read_table(tmp_path / "text.xlsx", **ROLES)
    for limit in ("MOST_ROWS", "MOST_BYTES"):
        monkeypatch.setattr(files, limit, 11)
        with pytest.raises(ValueError, match="limits? (is|are) 11"):
            read(csv())
