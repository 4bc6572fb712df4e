import csv
import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocbook as oc
from ocbook.applied.tables import sheets
from ocbook.applied.tables.wells import read_wells

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

WELLS = ["A1", "A2", "A10", "B1", "B2", "B10"]
SECONDS = 22 + 3 * 3600 * np.arange(11)  # past a day
LAG = 7000  # the fluorescence is read late in each cycle
OD = np.random.default_rng(0).uniform(0.05, 1.9, (11, 6)).round(3)
GFP = np.random.default_rng(1).integers(200, 60000, (11, 6))
ROLES = dict(states=["GFP", "OD600"], outputs="OD600")
GRID = [["", 1, 2, 3], ["A", 0.5, 0.6, 0.7], ["B", 0.1, 0.2, 0.3]]


def turned(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def gen5(indent=0, turn=list, wrap=None, mark=None):
    rows = [["Software Version", "3.11"], [], ["Time", "2:23:45 PM"], ["Note", '5" lid']]
    rows += [["Read", "A1..B10"], ["End Kinetic"], [], ["Layout"], *GRID]
    for title, values, lag in [("Read 1:600", OD, 0), ("GFP:485,528", GFP, LAG)]:
        table = [["Time", f"T° {title}", *WELLS, "C1"]]
        for time, read in zip(SECONDS + lag, values.tolist(), strict=True):
            table.append([datetime.timedelta(seconds=int(time)), 37.1, *read, ""])
        table += [[datetime.timedelta(0)] + [""] * 8 for _ in range(3)]
        if mark and lag:
            table[5][3] = mark
        rows += [[], [title], []]
        for part in [slice(2, wrap), slice(wrap, None)][: 2 if wrap else 1]:
            rows += [[""] * indent + row for row in turn([r[:2] + r[part] for r in table])] + [[]]
    return [*rows, ["Results"], *GRID, ["Well", *WELLS], ["Max V [600]", *OD[0]]]


def tecan(turn=list, spots=False):
    rows = [["Application: Tecan i-control"], ["Mode", "", "", "", "Absorbance"], []]
    rows += [["Start Time:", "31.01.2024 09:00:00"], []]
    for title, values in [("OD600", OD), ("GFP", GFP)]:
        table = [["Cycle Nr.", "Time [s]", "Temp. [°C]", *WELLS]]
        table += [[k + 1, t, 37.1, *values[k].tolist()] for k, t in enumerate(SECONDS.tolist())]
        rows.append([title])
        if spots:
            (_, *cycles), times, heat, *wells = turned(table)
            rows += [["", "1;2", "2;2"], ["", "1;1", "2;1"], []]
            for well, *means in wells:
                rows += [["Cycles / Well"], [well, *cycles], times, heat, ["Mean", *means]]
                rows += [["StDev", *cycles], ["1;1", *cycles], []]
        else:
            rows += [*turn(table), []]
    return [*rows, ["End Time:", "01.02.2024 15:00:00"]]


def magellan(turn=list):
    table = [["", "", "", *WELLS]]
    for values in (OD, GFP):
        table += [[f"{t}s", "30.2 °C", "", *values[k].tolist()] for k, t in enumerate(SECONDS)]
    return [["Well positions"], ["OD600"], ["GFP"], *turn(table), ["Date of measurement: 2024"]]


def save(path, rows, separator="\t", decimal=".", hours=10**6, encoding="cp1252"):
    def text(cell):
        if isinstance(cell, datetime.timedelta):
            minutes, seconds = divmod(int(cell.total_seconds()), 60)
            return f"{minutes // 60 % hours}:{minutes % 60:02}:{seconds:02}"
        return str(cell).replace(".", decimal) if isinstance(cell, float) else cell

    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.create_sheet("Notes").append(["Nothing grew in", "B3"])
        book.save(path)
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows([map(text, row) for row in rows])
    return path


def assert_is_plate(data):
    assert (data.run_names, data.dt, data.time_unit) == (tuple(WELLS), 10800, "s")
    assert (data.state_names, data.start_times) == (("GFP", "OD600"), (22,) * 6)
    assert_array_equal(data.states, np.stack([GFP.T, OD.T], axis=2))
    assert_array_equal(data.outputs, OD.T[..., None])


LAYOUTS = {
    "Gen5": gen5(),
    "Gen5, indented": gen5(indent=1),
    "Gen5, wrapped": gen5(indent=1, wrap=5),
    "Gen5, sideways": gen5(indent=1, turn=turned),
    "i-control": tecan(),
    "i-control, several spots": tecan(spots=True),
    "SparkControl": tecan(turned),
    "Magellan": magellan(),
    "Magellan, sideways": magellan(turned),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", [("a.txt",), ("a.csv", ","), ("a.csv", ";", ","), ("a.xlsx",)])
def test_every_layout_gives_the_same_wells(tmp_path, layout, form):
    path = save(tmp_path / form[0], LAYOUTS[layout], *form[1:])
    assert_is_plate(read_wells(path, **ROLES))


def test_a_spreadsheet_may_wrap_the_hours_and_drop_the_quotes(tmp_path):
    path = save(tmp_path / "a.csv", gen5(), ",", hours=24)
    path.write_bytes(path.read_bytes().replace(b'"', b""))
    assert_is_plate(read_wells(path, **ROLES))
    assert read_wells(path, outputs="485,528", time_unit="h").dt == 3


def test_an_overflow_is_not_measured_and_other_text_is_refused(tmp_path):
    with pytest.warns(UserWarning, match="1 readings of 'GFP:485,528' overflowed, in wells A2,"):
        data = read_wells(save(tmp_path / "a.txt", gen5(mark="OVRFLW")), **ROLES)
    assert np.argwhere(np.isnan(data.states)).tolist() == [[1, 4, 0]]
    for turn, place in [(list, "Row 39 of column"), (turned, "Column 6 of row")]:
        with pytest.raises(ValueError, match=f"block 'GFP:485,528': {place} 'A2' holds '1O0'"):
            read_wells(save(tmp_path / "a.txt", gen5(turn=turn, mark="1O0")), **ROLES)


def block(title, times, heading="Time [min]"):
    return [[title], [heading, "A1", "A2"], *([time, k, -k] for k, time in enumerate(times)), []]


def test_a_channel_that_is_read_less_often_keeps_its_cycles(tmp_path):
    rows = block("GFP", [27, 57]) + block("OD", [5, 15, 25, 35, 45, 55]) + block("RFP", [0, 14, 28])
    path = save(tmp_path / "a.txt", rows)
    data = read_wells(path, states="GFP", outputs="OD")
    assert (data.dt, data.time_unit) == (10, "min")
    assert_array_equal(data.states[0].ravel(), [np.nan, np.nan, 0, np.nan, np.nan, 1])
    with pytest.raises(ValueError, match="'RFP'.*cycles"):
        read_wells(path, states="RFP", outputs="OD")


def test_notes_and_blocks_without_reads_cost_no_readings(tmp_path):
    rows = [["RFP"], ["Time", "A1", "A2"], ["0:00:00"], ["0:00:00"], [], *block("OD", range(6))]
    rows[6].append("note")
    rows[9].append("A2")
    rows.insert(11, ["lid\nopened"])
    rows += [["Mean", 2.5, -2.5], *block("600", range(6))]
    data = read_wells(save(tmp_path / "a.txt", rows), states="OD")
    assert_array_equal(data.states[1].ravel(), -np.arange(6))


def test_a_name_must_find_one_block(tmp_path):
    titles = ["Read 1:600", "Blank Read 1:600", "GFP", "GFP"]
    path = save(tmp_path / "a.txt", [row for title in titles for row in block(title, [0, 1, 2])])
    assert read_wells(path, states=["read 1:600", "Blank", "GFP #4"]).lengths == (3, 3)
    for name, message in [
        ("OD600", "could be any of 'Read 1:600' .*'Blank Read 1:600'"),
        ("GFP", "'GFP #3' .*'GFP #4'"),
        ("RFP", r"no channel 'RFP'.*'Read 1:600' \(2 wells, 3 reads\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_wells(path, states=name)
    untitled = save(tmp_path / "b.txt", block("", [0, 1, 2]))
    assert read_wells(untitled, outputs="OD").output_names == ("OD",)


def test_other_files_are_told_apart(tmp_path, monkeypatch):
    long = [["well", "t", "OD"], *([well, t, 0.1] for well in WELLS for t in range(3))]
    tanks = [["time", "H1", "H2", "flow"], *([t, 1, 2, 3] for t in range(5))]
    for rows, name in (long, "OD"), (tanks, "flow"), (tanks, "H1"):
        with pytest.raises(ValueError, match="as a table, with time= or dt="):
            read_wells(save(tmp_path / "a.csv", rows, ","), states=name)
    with pytest.raises(ValueError, match=r"no kinetic block.*'Read 1:600' \(row 2\)"):
        read_wells(save(tmp_path / "a.txt", [["Read 1:600"], *GRID]), states="600")
    path = save(tmp_path / "a.asc", magellan(), encoding="utf-16")
    assert_is_plate(read_wells(path, **ROLES, encoding="utf-16"))
    with pytest.raises(ValueError, match="encoding='utf-16'"):
        read_wells(path, **ROLES)
    monkeypatch.setattr(sheets, "MOST_BYTES", 11)
    with pytest.raises(ValueError, match="limit is 11"):
        read_wells(path, **ROLES)


DOSES, STRAINS = (0, 0.5, 10, 0, 0.5, 10), ("wt",) * 3 + ("None",) * 3
TABLE = [["Well", "dose", "strain", "Replicate"]]
TABLE += turned([["A01", "a2", *WELLS[2:]], DOSES, STRAINS, range(6)])[::-1]


def grid(corner, values):
    rows = [["AB"[k], a, b, *[""] * 7, c, "", ""] for k, (a, b, c) in enumerate(values)]
    return [[corner, *range(1, 13)], *rows, *([letter] + [""] * 12 for letter in "CDEFGH")]


DOSE, STRAIN = grid("dose", [DOSES[:3]] * 2), grid("", [STRAINS[:3], STRAINS[3:]])
MAPS = {
    "table": [["Plate", 7], [], TABLE[0], ["", "mM"], *TABLE[1:]],
    "wells last": [row[::-1] for row in TABLE],
    "row and column": [["row", "column", "dose", "strain"]]
    + [[w[0], int(w[1:]), d, s] for w, d, s in zip(WELLS, DOSES, STRAINS, strict=True)],
    "grids": [*DOSE, [], ["strain"], *STRAIN],
    "side by side": [
        [""] * 14 + ["strain"],
        *([*left, "", *right] for left, right in zip(DOSE, STRAIN, strict=True)),
    ],
}


@pytest.mark.parametrize("layout", MAPS)
@pytest.mark.parametrize("form", [("m.csv", ","), ("m.csv", ";", ","), ("m.xlsx",)])
def test_every_plate_map_gives_the_same_conditions(tmp_path, layout, form):
    plate_map = save(tmp_path / form[0], MAPS[layout], *form[1:])
    data = read_wells(save(tmp_path / "a.txt", gen5()), **ROLES, plate_map=plate_map)
    assert data.conditions == {"dose": DOSES, "strain": STRAINS}


@pytest.mark.parametrize(
    ("rows", "spans"),
    [
        ([*DOSE, [], ["strain"], *STRAIN], ["B2:B3", "B13:K13", "B14:K14", "A11:M11"]),
        ([["Plate 7"], *TABLE], ["A1:D1", "C3:C5", "C6:C8"]),
    ],
)
def test_a_merged_cell_in_a_map_holds_for_every_well_that_it_covers(tmp_path, rows, spans):
    book = openpyxl.load_workbook(save(tmp_path / "m.xlsx", rows))
    for span in spans:
        book.active.merge_cells(span)
    book.save(tmp_path / "m.xlsx")
    data = read_wells(save(tmp_path / "a.txt", gen5()), **ROLES, plate_map=tmp_path / "m.xlsx")
    assert data.conditions == {"dose": DOSES, "strain": STRAINS}


def test_a_map_chooses_wells_and_conditions(tmp_path):
    path = save(tmp_path / "a.txt", gen5())
    table = pd.DataFrame(TABLE[1:], columns=TABLE[0]).set_index("Well")
    table.loc["B1", "dose"] = np.nan
    with pytest.warns(UserWarning, match="no 'dose' for wells B1, so they are left out"):
        data = read_wells(path, **ROLES, plate_map=table)
    assert_allclose(data.outputs[3].ravel(), OD[:, 4])
    data = read_wells(path, **ROLES, plate_map=table, conditions="Strain")
    assert data.conditions == {"Strain": STRAINS}
    table.loc["A10", "strain"] = "WT"
    with pytest.warns(UserWarning, match="both 'wt' and 'WT'"):
        read_wells(path, **ROLES, plate_map=table, conditions="strain")
    table = table.drop(columns="strain")
    drawn = pd.DataFrame(np.arange(20).reshape(2, 10), ["A", "B"], range(1, 11))
    data = read_wells(path, **ROLES, plate_map=drawn)
    assert data.conditions == {"condition": (0, 1, 9, 10, 11, 19)}
    for wrong, message in [
        (pd.concat([table, table[:1]]), "each well once.*'B10'"),
        (table.set_axis([f"H{k}" for k in range(1, 7)]).rename_axis("Well"), "leaves no well"),
        (table.reset_index(drop=True), "No wells"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_wells(path, **ROLES, plate_map=wrong)


def mapped(tmp_path, conditions=None, **columns):
    table, path = pd.DataFrame({"well": WELLS, **columns}), save(tmp_path / "a.txt", gen5())
    return read_wells(path, **ROLES, plate_map=table, conditions=conditions)


@pytest.mark.parametrize(
    "word", ["blank", "BLANK 2", "LB blank", "Empty", "Medium only", "medium", "media", "no cells"]
)
def test_wells_without_cells_are_left_out(tmp_path, word):
    strain = ["wt"] * 5 + [word]
    for last, asked in [(word, None), (0, None), (0, "dose")]:
        with pytest.warns(UserWarning, match=f"marks wells B10 as '{word}', so they are left out"):
            data = mapped(tmp_path, asked, dose=[*DOSES[:5], last], strain=strain)
        assert (data.run_names, data.conditions["dose"]) == (tuple(WELLS[:5]), DOSES[:5])
    with pytest.raises(ValueError, match="leaves no well"):
        mapped(tmp_path, strain=[word, "blank"] * 3)


@pytest.mark.parametrize(
    "labels",
    [
        ("Low", "Medium", "High"),
        ("medium",) * 3,
        ("weak", "medium", "strong"),
        ("none", "IPTG", "empty vector"),
        ("168A", "5A", "12A"),
        ("5a", "5alpha", "1M"),
    ],
)
def test_real_labels_stay(tmp_path, labels):
    assert mapped(tmp_path, kind=labels * 2).conditions == {"kind": labels * 2}


@pytest.mark.parametrize(
    ("cells", "unit"),
    [
        (["0 mM", "0.1 mM", "2 mM"] * 2, "mM"),
        (["0", "100 µM", "2mM", "None", "0,1 mM", "2 mM"], "mM"),
        (["0ug/mL", "100ng/mL", "2ug/mL"] * 2, "ug/mL"),
        (["0%", "0.1%", "2%"] * 2, "%"),
    ],
)
def test_amounts_with_a_unit_are_a_quantity(tmp_path, cells, unit):
    assert mapped(tmp_path, dose=cells).conditions == {f"dose ({unit})": (0, 0.1, 2) * 2}


@pytest.mark.parametrize("odd", ["5 g/L", "5", "1,000 mM", "lots"])
def test_an_amount_that_cannot_be_converted_is_named(tmp_path, odd):
    with pytest.warns(UserWarning, match=f"amounts in mM, but also '{odd}', so all are .* labels"):
        assert mapped(tmp_path, dose=["1 mM", "2 mM", odd] * 2).conditions["dose"][2] == odd


def test_none_is_zero_among_numbers_and_another_word_is_named(tmp_path):
    assert mapped(tmp_path, dose=["none", 1, 2] * 2).conditions == {"dose": (0, 1, 2) * 2}
    assert mapped(tmp_path, dose=["none", "IPTG"] * 3).conditions["dose"][:2] == ("none", "IPTG")
    with pytest.warns(UserWarning, match="has numbers, but also '#DIV/0!'"):
        mapped(tmp_path, dose=["#DIV/0!", 1, 2] * 2)


def test_a_forecast_takes_a_dose_in_any_unit(tmp_path):
    doses = (0, 1, 2, 3)
    rows = [(f"{1000 * d} µM", t, 2 * d + 0.5**t) for d in doses for t in range(6)]
    table = pd.DataFrame(rows, columns=["dose", "t", "x"])
    roles = dict(time="t", states="x", trajectory="dose", conditions="dose")
    micro = oc.read_table(table, **roles)
    milli = oc.read_table(table.assign(dose=np.repeat([f"{d} mM" for d in doses], 6)), **roles)
    oc.save(oc.fit_dynamics(milli, oc.Polynomial(1)), tmp_path / "model")
    model = oc.load(tmp_path / "model")
    for name, dose in ("dose", 1.5), ("dose (mM)", 1.5), ("dose", "1.5 mM"), ("dose", "1500 uM"):
        assert_allclose(model.predict([0], 1, conditions={name: dose}).states[1], 1.5)
    assert_allclose(model.predict_from(micro).states, micro.states)
    with pytest.raises(ValueError, match=r"dose \(mM\) is missing"):
        model.predict([0], 1, conditions={"dose": "1.5 g/L"})


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_the_remedy_for_a_column_per_culture_works(tmp_path, name):
    rows = np.column_stack([range(11), OD[:, :3]]).tolist()
    path = save(tmp_path / name, [["Time (h)", "WT rep1", "WT rep2", "KO rep1"], *rows], ",")
    with pytest.raises(ValueError, match="rename them A1, A2"):
        oc.read_table(path, time="Time (h)", states="OD600")
    assert oc.read_table(path, time="Time (h)", states="WT rep1").time_unit == "h"
    path = save(path, [["Time (h)", "A1", "A2", "A3"], *rows], ",")
    data = read_wells(path, states="OD600")
    assert (data.dt, data.time_unit) == (1, "h")
    assert_allclose(np.hstack(data.states), OD[:, :3])
