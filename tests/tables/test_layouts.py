"""One plate, written in each of the ways that instruments arrange their reads."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ocbook as oc

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

WELLS = ["A1", "A2", "A3", "B1", "B2", "B3"]
MINUTES = [0, 25, 50, 75, 100]
READS = np.random.default_rng(0).uniform(0.05, 3, (2, 5, 6)).round(4)  # channel, read, well
CHANNELS = dict(zip(("450", "600"), READS.tolist(), strict=True))
HMS = [f"{m // 60}:{m % 60:02}:00" for m in MINUTES]
WORDS = [f"{m // 60} h {m % 60} min" if m else "0 h " for m in MINUTES]
FIRST_HOUR = [time.removeprefix("0:") for time in HMS]
SETTINGS = ["Plate:", "P", 1.3, "PlateFormat", "Kinetic", "Absorbance", 5, 6000, 1500, "450 600"]


def turned(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def save(path, rows, separator=",", decimal="."):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([None if cell == "" else cell for cell in row])
        book.save(path)
        return path
    rows = [[str(c).replace(".", decimal) if isinstance(c, float) else c for c in r] for r in rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


def labelled(times=WORDS, alternate=False):
    rows = [["Well", "", *WELLS], ["Content", "Time", *(f"X{k + 1}" for k in range(6))]]
    reads = [
        [f"Raw Data ({name})", time, *read]
        for name, channel in CHANNELS.items()
        for time, read in zip(times, channel, strict=True)
    ]
    return rows + (sorted(reads, key=lambda row: row[1]) if alternate else reads)


def row_and_column():
    top, times, *wells = turned(labelled())
    rows = [["Well Row", "Well Col", *top[1:]], ["", *times]]
    return rows + [[well[0], int(well[1]), *rest] for well, *rest in wells]


def captioned(caption):
    rows = [["Overnight run"]]
    for name, channel in CHANNELS.items():
        for k, read in enumerate(channel):
            rows += [*caption(name, k), ["<>", 1, 2, 3], ["A", *read[:3]], ["B", *read[3:]], []]
    return [*rows, ["Results"], ["", 1, 2, 3], ["A", 9, 9, 9], ["B", 9, 9, 9]]


def channels_in_one_grid():
    rows = []
    for time, first, second in zip(HMS, *CHANNELS.values(), strict=True):
        rows += [[f"Time 1 ({time})"], ["", 1, 2, 3]]
        for letter, part in ("A", slice(3)), ("B", slice(3, 6)):
            rows += [[letter, *first[part], "450 Read#1"], ["", *second[part], "600 Read#1"]]
    return rows


def unlettered():
    rows = [["Note:"], ["~End"], SETTINGS, ["", "Temperature(°C)", 1, 2, 3, "", 1, 2, 3]]
    for time, first, second in zip(FIRST_HOUR, *CHANNELS.values(), strict=True):
        rows += [[time, 37, *first[:3], "", *second[:3]], ["", "", *first[3:], "", *second[3:]], []]
    return [*rows, ["", "", 1, 2, 3], ["", "", 9, 8, 7], ["", "", 9, 8, 7], ["~End"]]


def under_settings():
    rows = [SETTINGS, ["Time(hh:mm:ss)", "Temperature(°C)", *WELLS]]
    for channel in CHANNELS.values():
        rows += [*([time, 37, *read] for time, read in zip(FIRST_HOUR, channel, strict=True)), []]
    return rows


def counted():
    rows = []
    for name, channel in CHANNELS.items():
        rows += [[name], ["", "Cycle", 1, 2, 3, 4, 5], ["", "Plate", *[0] * 5]]
        rows += [["Well", "Time(min)", *MINUTES]]
        rows += [[well, "", *reads] for well, reads in zip(WELLS, turned(channel), strict=True)]
    return rows


def listed(heads=WELLS, title="600", times=HMS):
    reads = ([time, *read] for time, read in zip(times, CHANNELS["600"], strict=True))
    return [[title], ["Time", *heads], *reads]


def wells_twice(head):
    return [
        [*head("Well", "Channel"), *HMS],
        *(
            [*head(well, name), *reads]
            for name, channel in CHANNELS.items()
            for well, reads in zip(WELLS, turned(channel), strict=True)
        ),
    ]


LAYOUTS = {
    "channels beside the wells": wells_twice(lambda well, name: [well, f"OD{name}"]),
    "channels before the wells": wells_twice(lambda well, name: [f"OD{name}", well]),
    "channels in the headings": turned(wells_twice(lambda well, name: [f"{well}_{name}"])),
    "stacked under labels": labelled(),
    "labels that alternate": labelled(HMS, alternate=True),
    "labels, sideways": turned(labelled()),
    "row and column apart": row_and_column(),
    "captions of one line": captioned(lambda name, k: [[f"{name} - Time {k + 1} ({HMS[k]})"]]),
    "captions in words": captioned(lambda name, k: [[f"Cycle {k + 1} ({WORDS[k]})"], [name]]),
    "captions of several lines": captioned(
        lambda name, k: [
            [] if k else [name],
            ["Cycle Nr.", k + 1],
            ["Time [s]", 60 * MINUTES[k]],
            ["Temp. [°C]", 37 + k / 10],
        ]
    ),
    "times in the corners": [
        [HMS[k], *row[1:]] if row[:1] == ["<>"] else row
        for name in CHANNELS
        for k, read in enumerate(CHANNELS[name])
        for row in ([name], ["<>", 1, 2, 3], ["A", *read[:3]], ["B", *read[3:]])
    ],
    "a note between grids": [*unlettered()[:10], ["Paused"], *unlettered()[10:]],
    "channels in one grid": channels_in_one_grid(),
    "grids without letters": unlettered(),
    "the same, double-spaced": [line for row in unlettered() for line in (row, [])],
    "stacked under settings": under_settings(),
    "cycles above the times": counted(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", [("a.txt", "\t"), ("a.csv", ";", ","), ("a.xlsx",)])
def test_every_layout_gives_the_same_reads(tmp_path, layout, form):
    path = save(tmp_path / form[0], LAYOUTS[layout], *form[1:])
    data = oc.read_wells(path, states=["450", "OD600"], time_unit="min")
    assert (data.run_names, data.dt) == (tuple(WELLS), pytest.approx(25))
    assert_array_equal(data.states, READS.T)


@pytest.fixture
def read(tmp_path):
    def read(rows, states="OD600", **options):
        return oc.read_wells(save(tmp_path / "a.csv", rows), states=states, **options)

    return read


@pytest.mark.parametrize("turn", [list, turned])
@pytest.mark.parametrize(
    ("heads", "names"),
    [
        ("A1|A2 (wt)|a03_ko|B1: lacI|Well B2|blue (B3)", WELLS),
        ("A1|P24|Q25|T1|AA2|AF48", ["A1", "P24", "Q25", "T1", "AA2", "AF48"]),
        ("|".join(f"Well {n}" for n in range(97, 103)), [*map(str, range(97, 103))]),
    ],
)
def test_wells_may_be_annotated_numbered_or_on_the_largest_plate(read, heads, names, turn):
    title, *rows = listed(heads.split("|"))
    data = read([title, *turn(rows)])
    assert data.run_names == tuple(names)
    assert_array_equal(np.hstack(data.states), READS[1])


def test_plain_numbers_are_wells_in_an_export_and_its_map(read):
    doses = pd.DataFrame({"Well": range(106, 100, -1), "dose": range(6)})
    data = read(listed(range(101, 107)), plate_map=doses)
    assert (data.run_names[0], data.conditions) == ("101", {"dose": (5, 4, 3, 2, 1, 0)})
    assert_array_equal(np.hstack(data.states), READS[1])


@pytest.mark.parametrize(
    ("turn", "place"), [(list, 0), (list, 5), (turned, 0), (turned, 2), (turned, 5)]
)
@pytest.mark.parametrize("heading", ["wt rep", "Blank"])
def test_readings_under_another_heading_are_named(read, turn, place, heading):
    title, *rows = listed([heading if k == place else well for k, well in enumerate(WELLS)])
    with pytest.warns(UserWarning, match=f"under '{heading}' are left out"):
        data = read([title, *turn(rows)])
    assert_array_equal(np.hstack(data.states), np.delete(READS[1], place, axis=1))


@pytest.mark.parametrize(
    "lines", [[["Paused"], ["Resumed"], ["ok"]], [["B3 has dried"]], [["Time", *WELLS]]]
)
def test_notes_or_a_new_page_do_not_end_the_reads(read, lines):
    rows = listed()
    assert_array_equal(np.hstack(read([*rows[:5], *lines, *rows[5:]]).states), READS[1])


@pytest.mark.parametrize("cell", ["", "NaN", "#REF!"])
def test_a_read_at_either_end_that_lost_its_time_is_named(read, cell):
    for times, row in ([cell, *HMS[1:]], 3), ([*HMS[:-1], cell], 7):
        with pytest.warns(UserWarning, match=f"Row {row} has readings but no time"):
            assert read(listed(times=times)).lengths[0] == 4


@pytest.mark.parametrize(
    "layout", ["labels, sideways", "cycles above the times", "channels in one grid"]
)
def test_a_note_among_the_wells_costs_none(read, layout):
    *rows, last = LAYOUTS[layout]
    data = read([*rows[:-1], ["lid opened"], rows[-1], last], ["450", "600"])
    assert_array_equal(data.states, READS.T)


@pytest.mark.parametrize("heads", [["", ""], ["Kinetic read", "Time"], ["Cycle", "Elapsed (s)"]])
@pytest.mark.parametrize("first", [0, 1])
def test_a_count_of_cycles_yields_to_the_times(read, heads, first):
    rows = [[first + k, 90 * k, *values] for k, values in enumerate(CHANNELS["600"])]
    assert read([[*heads, *WELLS], *rows]).dt == 90


def test_a_lone_block_takes_any_name_unless_it_has_another(read):
    for note in "sep=,", "Growth curves, third try", "Plate 2":
        assert len(read(listed(title=note), "GFP")) == 6
    with pytest.warns(UserWarning, match="under 'Shaken at 200 rpm overnight', is read as"):
        read(listed(title="Shaken at 200 rpm overnight"))
    with pytest.raises(ValueError, match="no channel 'GFP'"):
        read(listed(title="Read 1:600"), "GFP")


def test_labels_split_a_running_clock_only_if_they_name_channels(read):
    def under(*labels):
        return [[label, *row] for label, row in zip(("", *labels), listed()[1:], strict=True)]

    assert read(under(*["baseline"] * 2, *["induced"] * 3)).lengths[0] == 5
    assert read(under(*["GFP"] * 2, *["OD600"] * 3)).lengths[0] == 3


def test_a_plate_whose_clock_restarts_is_not_cut_short(read):
    rows = listed()
    with pytest.raises(ValueError, match="'600 #1' .*'600 #2' .*restart"):
        read([["A note"], *rows, *rows[2:]])


def test_a_grid_without_letters_counts_its_empty_rows_and_misses_none(read):
    rows = unlettered()
    spread = [line for row in rows for line in ([row, [""] * 9] if row[1:2] == [37] else [row])]
    assert read(spread).run_names == ("A1", "A2", "A3", "C1", "C2", "C3")
    with pytest.raises(ValueError, match="grids at rows 5 and 8 fill different lines"):
        read(rows[:8] + rows[9:])


def test_plates_come_from_files_sheets_or_one_after_another(tmp_path, read):
    first = listed()
    second = [*first[:2], *([time, *(2 * x for x in row)] for time, *row in first[2:])]
    book = openpyxl.load_workbook(save(tmp_path / "both.xlsx", first))
    book.create_sheet("Tue")
    for row in second:
        book["Tue"].append(row)
    book.save(tmp_path / "both.xlsx")
    files = [save(tmp_path / "mon.csv", first), save(tmp_path / "tue.csv", second)]
    stacked = save(tmp_path / "a.csv", [["Plate", 7], *first, ["Plate", 8], *second])
    doses = pd.DataFrame({"well": WELLS, "dose": range(6)})
    for source, last in (files, "tue.csv"), (tmp_path / "both.xlsx", "Tue"), (stacked, "plate 2"):
        data = oc.read_wells(source, states="OD600", plate_map=doses)
        assert (data.run_names[-1], data.conditions) == (f"{last}: B3", {"dose": (*range(6),) * 2})
        assert_array_equal(np.hstack(data.states), np.hstack([READS[1], 2 * READS[1]]))
    assert_array_equal(np.hstack(oc.read_wells(stacked, states="600 #2").states), 2 * READS[1])
    with pytest.raises(ValueError, match="different numbers of plates"):
        read([*listed(title="GFP"), *first, ["Plate", 8], *second], ["GFP", "600"])


def test_an_export_gives_conditions_only_when_asked(tmp_path):
    layout = [["Layout"], ["", "", 1, 2, 3], ["", "A", *"xyz"], ["", "B", *"xyz"], []]
    book = openpyxl.load_workbook(path := save(tmp_path / "a.xlsx", layout + listed()))
    with pytest.raises(ValueError, match="'Layout'.* only if conditions="):
        oc.read_wells(path, states="600", plate_map=path)
    book.create_sheet("map")
    for row in [["well", "dose"], *zip(WELLS, range(6), strict=True)]:
        book["map"].append(row)
    book.save(path)
    assert oc.read_wells(path, states="600", plate_map=path).conditions == {"dose": (*range(6),)}
    data = oc.read_wells(path, states="600", plate_map=path, conditions="Layout")
    assert data.conditions == {"Layout": (*"xyzxyz",)}


def test_labels_that_look_like_wells_stay_labels_in_a_map(read):
    table = pd.DataFrame({"sample": [f"S{k + 1}" for k in range(6)], "position": WELLS})
    assert read(listed(), plate_map=table).conditions == {"sample": tuple(table["sample"])}


def test_a_map_in_another_encoding_gets_a_remedy(tmp_path):
    export = save(tmp_path / "a.csv", listed())
    export.write_text(export.read_text(), encoding="utf-16")
    doses = save(tmp_path / "m.csv", [["well", "dose"], ["A1", 0]])
    with pytest.raises(ValueError, match="export's encoding, 'utf-16'.*DataFrame"):
        oc.read_wells(export, states="600", plate_map=doses, encoding="utf-16")


def test_an_export_may_be_aligned_by_spaces_but_needs_a_header(tmp_path, read):
    rows = listed(title="Read 1:600", times=MINUTES)
    rows[1][0] = "Time (min)"
    (tmp_path / "a.txt").write_text("\n".join("".join(f"{c:>12}" for c in row) for row in rows))
    data = oc.read_wells(tmp_path / "a.txt", states="600")
    assert (data.dt, data.time_unit) == (25, "min")
    assert_allclose(np.hstack(data.states), READS[1])
    with pytest.raises(ValueError, match="no header"):
        read(rows[2:])
