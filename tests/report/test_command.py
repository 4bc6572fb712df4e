import os
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbclient.exceptions import DeadKernelError
from numpy.testing import assert_allclose

import ocbook as oc
from ocbook.applied.report import writing
from ocbook.applied.report.command import main, read

STATES = ["<script>alert(1)</script>", '"); raise SystemExit(1) # \\']
OUTPUT, INPUT = r"_$\frac{$ *µ* {x}", "[u](v)"
COLUMNS = ["--time", "t", "--trajectory", "well", "--states", "A"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """One report, on x⁺ = (0.9 x₁, 0.5 x₂ + x₁² + u) and y = x₁² − x₂, with awkward names."""
    home, random = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    rows = []
    for run in range(60):
        a, b = random.normal(size=2)
        for t, u in enumerate(random.normal(size=5)):
            rows.append((t / 4, f"<i>$\\{run}$", a, b, a**2 - b if t % 3 else None, u))
            a, b = 0.9 * a, 0.5 * b + a**2 + u
    table, out = home / "{runs} & 'more'.csv", home / "{out} 1"
    pd.DataFrame(rows, columns=["t", "well", *STATES, OUTPUT, INPUT]).to_csv(table, index=False)
    out.mkdir()
    (out / "report.html").write_text("old")
    (out / "notes.txt").write_text("mine")
    # Another installation's kernel of the same name must not be the one that runs.
    (home / "kernels/python3").mkdir(parents=True)
    (home / "kernels/python3/kernel.json").write_text('{"argv": ["false"], "language": "python"}')
    command = [sys.executable, "-m", "ocbook", "report", table.name, *COLUMNS[:-1], *STATES]
    command += ["--outputs", OUTPUT, "--inputs", INPUT, "--out", out.name, "--overwrite"]
    # Nor may the user's start-up code, which here would send the model elsewhere.
    (home / "profile_default/startup").mkdir(parents=True)
    for name in ("profile_default/startup/go.py", "profile_default/ipython_config.py", "go.py"):
        (home / name).write_text(f"import os; os.chdir({str(home)!r})")
    environment = os.environ | {"JUPYTER_PATH": str(home), "PYTHONIOENCODING": "utf-8"}
    environment |= {"IPYTHONDIR": str(home), "PYTHONSTARTUP": str(home / "go.py")}
    result = subprocess.run(
        command, cwd=home, env=environment, capture_output=True, encoding="utf-8"
    )
    assert result.returncode == 0, result.stderr
    return result, out


def test_it_shows_progress_and_the_verdict_and_writes_three_files(report):
    result, out = report
    assert [line.split()[0] for line in result.stderr.splitlines()] == [
        "Read",
        "Trying",
        "Fitting",
        "Drawing",
    ]
    assert result.stdout.startswith("Use this model: it beats every baseline.")
    assert {file.name for file in out.iterdir()} == {*writing.PRODUCTS, "notes.txt"}


def test_the_saved_model_is_the_system(report):
    model = oc.load(report[1] / "model.safetensors")
    assert (model.dt, *model.state_names, *model.output_names) == (0.25, *STATES, OUTPUT)
    assert_allclose(model.predict([1, 2], 1, [3]).to_frame().iloc[1], [0.9, 5, 0.81 - 5])


def test_the_page_stands_alone_and_names_stay_text(report):
    page = BeautifulSoup((report[1] / "report.html").read_bytes(), "html.parser")
    assert not page.select("script, link, iframe, i, a:not([href^='#'])")
    assert [image["src"][:15] for image in page.select("img")] == ["data:image/png;"] * 8
    assert all("No description" not in image["alt"] for image in page.select("img"))
    assert page.h1.text == "Report on {runs} & 'more'.csv"
    cells = {cell.text for cell in page.select("th, td")}
    assert {*STATES, OUTPUT, INPUT, "holding the last value", "the mean curve"} <= cells
    assert str(report[1].parent) not in page.text


def test_the_code_on_the_page_runs(report, monkeypatch):
    page = BeautifulSoup((report[1] / "report.html").read_bytes(), "html.parser")
    monkeypatch.chdir(report[1].parent)
    names = {}
    exec(page.pre.text, names)
    [forecast], truth = names["forecast"].states, names["runs"].states[0]
    assert len(forecast) == 5
    assert_allclose(forecast, truth[-len(forecast) :], atol=1e-9)


def test_the_notebook_ran_without_a_warning(report):
    cells = [c for c in nbformat.read(report[1] / "report.ipynb", 4).cells if "outputs" in c]
    assert all(cell.execution_count for cell in cells)
    printed = "".join(output.get("text", "") for cell in cells for output in cell.outputs)
    assert [line.split()[0] for line in printed.splitlines()] == ["Trying", "Fitting", "Drawing"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{t},{run},{0.9**t},{t**1.5},\n" for run in range(4) for t in range(6))
    (tmp_path / "runs.csv").write_text("t,well,A,uneven,C\n0,9,1,0,5\n" + "".join(rows))
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "No such file or directory: 'absent.csv'"),
        (["runs.csv", "--outputs", "unevn"], "nearest name is 'uneven'"),
        (["runs.csv", "--time", "uneven"], "give --resample="),
        (["runs.csv", "--horizon", "0"], "--horizon must be"),
        (["runs.csv", "--rest", "A:1"], "Write NAME=VALUE"),
        (["runs.csv", "--dt", "1"], "--dt="),
        (["runs.csv", "--plate-map", "map.csv"], "needs no --time"),
        (["runs.csv", "--test", "absent.csv"], "'absent.csv'"),
        (["runs.csv", "--seed", "one"], "invalid int"),
        (["runs.csv", "--out", "runs.csv"], "exists"),
        (["runs.csv", "--outputs", "C"], "'C' has no reading"),  # found only by the notebook
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(table, capsys, arguments, message):
    with pytest.raises(SystemExit) as stop:
        main(["report", arguments[0], *COLUMNS, "--out", "out", *arguments[1:]])
    said = capsys.readouterr().err if stop.value.code == 2 else stop.value.code
    assert message in said and len(said.splitlines()) == 1
    assert [file.name for file in table.rglob("*") if file.is_file()] == ["runs.csv"]


def test_a_kernel_that_dies_gives_one_line(table, monkeypatch):
    def dies(*arguments, **options):
        raise DeadKernelError("Kernel died")

    monkeypatch.setattr("papermill.execute_notebook", dies)
    with pytest.raises(SystemExit, match="lack of memory"):
        main(["report", "runs.csv", *COLUMNS, "--out", "out"])
    assert not list((table / "out").iterdir())


@pytest.mark.parametrize("name", writing.PRODUCTS)
def test_nothing_is_overwritten_unasked(table, name):
    (table / name).write_text("old")
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["report", "runs.csv", *COLUMNS, "--out", "."])
    assert (table / name).read_text() == "old"


def test_each_kind_of_file_reaches_its_reader(table, monkeypatch):
    given = []
    monkeypatch.setattr(
        writing, "write_report", lambda *arguments: given.append(arguments[0]) or []
    )
    reads = "".join(f"{k}:00:00,{k},{2 * k},{3 * k}\n" for k in range(9))
    (table / "plate.csv").write_text(f"Read 1:600\nTime,A1,A2,A3\n{reads}")
    (table / "map.csv").write_text("dose,1,2,3\nA,0,1,10\n")
    for name in ("mon.csv", "tue.csv", "wed.csv"):
        (table / name).write_text("u,T\n" + "".join(f"{k % 3},{k}\n" for k in range(20)))
    for command in (
        "plate.csv --states OD600",
        "plate.csv --states OD600 --plate-map map.csv",
        "mon.csv tue.csv --dt 2 --inputs u --outputs T --test wed.csv --rest u=0 T=21",
    ):
        main(["report", *command.split(), "--out", "out"])
    (table / "other.csv").write_text(f"Read 1:600\nTime,A1,A2,A3\n{reads}")
    assert len(read("read_wells", ["plate.csv", "other.csv"], {"states": "OD600"})) == 6
    bare, mapped, rig = (read(each["reader"], each["tables"], each["reading"]) for each in given)
    assert (bare.run_names, mapped.conditions) == (("A1", "A2", "A3"), {"dose": (0, 1, 10)})
    assert (rig.lengths, rig.dt, rig.outputs_only) == ((20, 20), 2, True)
    assert (given[2]["test"], given[2]["options"]["rest"]) == (["wed.csv"], {"u": 0, "T": 21})


def test_a_terminated_report_leaves_no_draft(table, monkeypatch):
    def terminated(*arguments, cwd, **options):
        Path(cwd, "model.safetensors").write_text("half")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("papermill.execute_notebook", terminated)
    with pytest.raises(SystemExit, match="143"):
        main(["report", "runs.csv", *COLUMNS, "--out", "out"])
    assert not list((table / "out").iterdir())


def test_a_full_disk_is_named_with_the_folder(table, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("papermill.execute_notebook", full)
    with pytest.raises(SystemExit, match="written to '.*out': No space left on device"):
        main(["report", "runs.csv", *COLUMNS, "--out", "out"])
