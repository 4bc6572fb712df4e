"""The build, on small books written here."""

import os
import shutil
from unittest import mock

import nbformat
import pytest

from scripts import conventions, execute, search, stage
from scripts.build import build
from scripts.chapter import build_chapter, override
from scripts.lint import lint
from scripts.pages import ROOT, BookError, Page, contents, page_at
from scripts.vary import vary

KERNEL = "  name: python3\n  display_name: Python 3 (ipykernel)\n  language: python\n"
HEADER = f"---\nkernelspec:\n{KERNEL}---\n\n# Title\n\n"
FOLDED = ":jupyter: {source_hidden: true}\n"
PNG = nbformat.v4.new_output("display_data", {"image/png": ""})


def cell(source, options=""):
    return f"```{{code-cell}} ipython3\n{options}\n{source}\n```\n\n"


START = HEADER + cell("seed = 3\ncheck_claims = False", ":tags: [parameters]\n")


@pytest.fixture
def write(tmp_path):
    """Write the one page of a book, which has a library of one file."""
    (tmp_path / "ocbook").mkdir()
    (tmp_path / "ocbook" / "model.py").write_text("K = 1")
    (tmp_path / "book" / "_static").mkdir(parents=True)
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: book/page\n")
    shutil.copy(ROOT / "_config.yml", tmp_path)

    def page(text):
        (tmp_path / "book" / "page.md").write_text(text, encoding="utf-8")
        return Page(tmp_path, "book/page")

    with mock.patch.dict(os.environ):  # the build sets variables for its kernels
        yield page


@pytest.fixture
def executions(monkeypatch):
    """The parameters of each execution, with no kernel started."""
    calls = []

    def pretend(page, notebook, parameters):
        calls.append(parameters)
        return [[] for cell in notebook.cells if cell.cell_type == "code"]

    monkeypatch.setattr(execute, "_execute", pretend)
    return calls


def test_every_page_is_listed_and_keeps_the_conventions():
    pages = contents(ROOT)
    written = (path for path in (ROOT / "book").rglob("*.md") if "." not in path.parent.name)
    assert {page.path for page in pages} == set(written)
    for rules in (conventions.in_source, conventions.in_code):
        assert [(page.name, line) for page in pages for line in rules(page)] == []


def test_only_a_change_of_code_or_library_executes_again(write, executions):
    page = write(START + "Old words.\n\n" + cell("x = 1"))
    assert not execute.run(page).reused
    again = execute.run(write(page.text.replace("Old", "New")))
    assert again.reused and again.notebook.cells[2].source == "New words."
    assert not execute.run(write(page.text.replace("x = 1", "x = 2"))).reused
    (page.root / "ocbook" / "model.py").write_text("K = 2")
    assert not execute.run(page).reused
    assert len(executions) == 3


def test_claims_are_checked_only_for_the_defaults(write, executions):
    page = write(START)
    execute.run(page)
    overridden = execute.run(page, {"seed": 4})
    assert executions == [{"check_claims": True}, {"seed": 4}]
    assert stage.for_download(overridden).cells[2].source.endswith("seed = 4")
    assert "were not checked" in stage.for_download(overridden).cells[2].source
    default = execute.run(page)
    assert default.reused and "True" not in nbformat.writes(stage.for_download(default))


def test_a_chapter_runs_in_an_empty_folder(write):
    run = execute.run(write(START + cell("import os\nprint(os.listdir())")))
    assert run.notebook.cells[-1].outputs[0].text == "[]\n"


def test_a_slider_shows_its_start_and_talks_to_no_front_end(write):
    slider = "shown = interact(lambda x: print(2 * x), x=4)"
    talks = "print(shown.widget.comm.__class__.__module__.startswith('ipykernel'))"
    run = execute.run(
        write(START + cell(f"from ipywidgets import interact\n{slider}") + cell(talks))
    )
    assert [[o.text for o in c.outputs] for c in run.notebook.cells[-2:]] == [["8\n"], ["False\n"]]


def test_a_misspelt_parameter_is_refused(write):
    with pytest.raises(BookError, match="'sede'.*seed"):
        execute.run(write(START), {"sede": 1})


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [("check_claims", "no", "true or false"), ("seed", "", "whole"), ("seed", 1.5, "whole")],
)
def test_a_value_of_another_kind_is_refused(write, name, value, said):
    with pytest.raises(BookError, match=f"{name} must be .*{said}"):
        execute.run(write(START), {name: value})


@pytest.mark.parametrize("path", ["", ".", "book", "book/gone.md", "README.md", "Makefile"])
def test_a_bad_page_is_refused_with_an_example(path):
    with pytest.raises(BookError, match="PAGE=book/start/first-fit.md"):
        page_at(path)


def test_a_value_that_the_chapter_cannot_use_gets_its_cause_and_no_traceback(write):
    said = "with {'seed': 0}:\nZeroDivisionError: division by zero$"
    with pytest.raises(BookError, match=said):
        execute.run(write(START + cell("1 / seed")), {"seed": 0})


def test_other_rounding_executes_again_and_keeps_both_outputs(write, executions):
    page = write(START)
    for name in ("ATEN_CPU_CAPABILITY", "MKL_CBWR"):
        os.environ.pop(name, None)
    execute.run(page)
    for rounding in ({"ATEN_CPU_CAPABILITY": "default"}, {"MKL_CBWR": "COMPATIBLE"}):
        with mock.patch.dict(os.environ, rounding):
            assert not execute.run(page).reused
    assert execute.run(page).reused


CLAIMS = """import numpy as np
if check_claims:
    assert seed == 4, f"It is four: {seed=}"
    assert seed > 0, f"It is positive: {seed=}"
    np.testing.assert_equal(seed % 2, 0, err_msg="It is even")
    share = 1 / (seed - 3)
print("went on")"""


def test_failed_claims_are_marked_and_listed_and_fail_only_a_strict_build(write):
    page = write(START + cell(CLAIMS, FOLDED))
    (page.root / "book" / "other.md").write_text(page.text.replace("seed = 3", "seed = 6"))
    with (page.root / "_toc.yml").open("a") as toc:
        toc.write("chapters:\n  - file: book/other\n")
    every = "(?s)page: It is four: seed=3.*It is even.*ZeroDivision.*other: It is four: seed=6"
    with pytest.raises(BookError, match=every):
        build(page.root, strict=True)
    assert not (page.root / "_build" / "html").exists()
    assert len(build(page.root)) == 4
    html = (page.root / "_build/html/book/page.html").read_text(encoding="utf-8")
    assert html.count("did not hold") == 3 and "It is four: seed=3" in html
    assert "went on\n" in html


def test_varying_over_seeds_lists_each_failed_claim_with_its_seed(write):
    page = write(START + cell(CLAIMS))
    with pytest.raises(BookError, match="hold: 1\n- book/page seed=6: It is four: seed=6$"):
        vary([page], seeds=[4, 6])


def test_overrides_are_literals_or_text():
    given = ["a=1", "b=[1, 2.5]", "c=paper", "d=print(1)", "e=x=y", "f=false", "g=TRUE"]
    expected = {"a": 1, "b": [1, 2.5], "c": "paper", "d": "print(1)", "e": "x=y"}
    expected |= {"f": False, "g": True}
    assert dict(map(override, given)) == expected


def test_a_recorded_file_is_written_into_its_cell(write, executions):
    page = write(START + cell('text = Path("../result.json").read_text()', ":tags: [recorded]\n"))
    for text in ('{"a": "\\n"}', "'''\n"):
        (page.root / "result.json").write_text(text)
        run, names = execute.run(page), {}
        exec(run.notebook.cells[-1].source, names)
        assert names["text"] == text and not run.reused


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import warnings\nwarnings.warn('noisy')", "noisy"),
        ("import ipywidgets\nipywidgets.interact(lambda x: 1 / x, x=0);", "ZeroDivisionError"),
        ("import os\nos._exit(1)", "book/page failed"),
    ],
)
def test_a_fault_in_a_chapter_stops_the_build(write, source, said):
    with pytest.raises(BookError, match=said):
        build(write(START + cell(source)).root)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Title\n\n" + cell("x = 1"), "kernelspec"),
        (HEADER + cell("x = 1"), "parameters"),
        (START + "See {cite:t}`kalman1960`.", "cite"),
        (START + "See {eq}`eq-elsewhere`.", "eq-elsewhere"),
        (START + "It downloads.\n\n" + cell("oc.load_plate('1')"), "skip_if_offline"),
        (
            START
            + "<!-- needs the plates -->\n\n"
            + cell('skip_if_offline("plates")\nload_plate()'),
            "at its top",
        ),
        (START + "See [this](gone.md).", "gone.md"),
        (START + ":::{exercise}\n:label: ex-a\n\nWhy?\n:::", "Solution"),
        (START + ":::{exercise}\nWhy?\n:::\n\n**Solution.** So.", "label"),
        (START + cell("for x in [1]:\n    assert x"), "check_claims"),
        (START + cell("np.testing.assert_allclose(1, 1)"), "check_claims"),
        (START + cell("x = 1", ":tags: [hide-input]\n"), "source_hidden"),
        (START + cell('x = 1\nMarkdown(f"""It is {x}.""")'), "source_hidden"),
        (START + cell("if check_claims:\n    assert seed"), "source_hidden"),
    ],
)
def test_each_broken_convention_is_named(write, text, said):
    (problem,) = conventions.in_source(write(text))
    assert said in problem


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (cell("assert seed"), "its value"),
        (cell("assert seed, 'a seed is set'"), "its value"),
        (cell("np.testing.assert_allclose(seed, 3)"), "its value"),
        (cell("assert seed, f'a seed is set: {seed=}'"), None),
        (cell("np.testing.assert_allclose(seed, 3, err_msg='it is 3')"), None),
        (cell("x = 1", FOLDED) + cell("print([x for _ in 'ab'])"), "'x'"),
        (cell("x = 1", FOLDED) + cell("print([x for x in 'ab'])"), None),
        (cell("x = 1", FOLDED) + cell("x = 2") + cell("print(x)"), None),
    ],
)
def test_a_claim_shows_its_value_and_code_in_view_stands_alone(write, code, said):
    assert [said in line for line in conventions.in_code(write(START + code))] == [True] * bool(
        said
    )


def test_varying_changes_seed_and_runs_and_keeps_the_default_outputs(write, executions):
    page = write(START.replace("seed = 3", "runs = 300  # many\nepochs = 9\nseed = 3"))
    execute.run(page)
    assert (vary([page]) / "page-seed-4.txt").exists()
    assert executions[1:] == [{"runs": 60, "seed": 4}]
    assert execute.run(page).reused and not (page.root / "_build" / "html").exists()


@pytest.mark.parametrize(
    ("tex", "text"),
    [
        (r"\psi(x_{k+1}) \approx K \psi(x_{k})", "ψ(x_(k+1)) ≈ K ψ(x_k)"),
        (r"\mathcal{K}\varphi", "Kφ"),
        (r"\frac{1}{2}", "…"),
    ],
)
def test_a_search_excerpt_shows_a_formula_as_text(tex, text):
    assert search.plain(rf"\({tex}\)") == text


def test_labels_count_between_cells_but_not_in_examples(write):
    example = "```text\n:label: thm-shown\n```\n"
    assert write(START + "$$\nx\n$$ (eq-a)\n\n" + cell("x = 1") + example).labels == {"eq-a"}


def test_a_page_without_code_may_be_saved_with_a_header(write):
    page = write(HEADER)
    assert not page.is_notebook and page.read().cells[0].source.strip() == "# Title"


def test_a_figure_needs_alt_text_and_a_caption(write, executions):
    run = execute.run(write(START + cell("draw()")))
    run.notebook.cells[-1].outputs = [PNG]
    alt, caption = conventions.problems(run)
    assert "option alt" in alt and "**Figure.**" in caption


def test_lint_finds_and_mends_code_in_cells(write):
    page = write(START + cell("print( seed )", FOLDED))
    assert not lint([page])
    mended = cell("print(seed)", "---\njupyter:\n  source_hidden: true\n---")
    assert lint([page], fix=True) and page.text == START + mended.removesuffix("\n")
    assert not lint([write(START + cell("print(sede)"))])


def test_lint_keeps_a_page_as_jupyterlab_saves_it(write):
    page = write(HEADER)
    assert not lint([page])
    assert lint([page], fix=True) and page.text == "# Title\n"


def test_a_small_book_without_its_plates(write, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OCBOOK_DATA", str(tmp_path))
    slider = "@interact(x=2)\ndef draw(x):\n    plt.plot([0, x])\n    plt.show()"
    page = write(
        START
        + cell("import matplotlib.pyplot as plt\nfrom IPython.display import Markdown")
        + cell(f"from ipywidgets import interact\n{slider}", f'{FOLDED}:alt: "A ramp."\n')
        + "**Figure.** It rises.\n\nSee [the theorem](page.md#thm-a).\n\n"
        + "## Measured\n<!-- needs the plates -->\n\n### Detail\n\nLeft out.\n\n"
        + cell("1 / 0")
        + "## Exercises\n\n:::{exercise}\n:label: ex-a\n\nWhy?\n:::\n\n**Solution.** Because.\n\n"
        + cell('Markdown(f"The answer is {14 * seed}.")', FOLDED)
        + "## After\n\n:::{prf:theorem}\n:label: thm-a\n\nSo.\n:::\n"
    )
    with pytest.raises(BookError, match="OCBOOK_DATA"):
        build(page.root, strict=True)
    build(page.root)
    built = page.root / "_build/html/book/page.html"
    assert len(capsys.readouterr().err.splitlines()) == 1
    html = built.read_text(encoding="utf-8")
    before, solution, after = html.replace('<section id="after">', "<!>").partition("<!>")
    assert solution and "The answer is 42." in before.partition('<details class="solution')[2]
    assert "needs the measured plates" in before and "Left out" not in html
    assert 'alt="A ramp."' in html and "has sliders" in html and "Markdown(f" not in html
    assert 'href="page.html#thm-a"' in before and 'id="thm-a"' in after
    download = (built.parent.parent / "_sources" / "book" / "page.ipynb").read_text("utf-8")
    assert "**Solution.**" in download and str(tmp_path) not in download


def test_offline_a_notebook_skips_only_what_rests_on_the_data(write, tmp_path):
    os.environ["OCBOOK_DATA"] = str(tmp_path)
    sources = [
        "import ocbook as oc\nfrom ocbook.applied.tables.offline import skip_if_offline\n"
        "model = 'simulated'\nskip_if_offline('plates')",
        "model = len(oc.load_plate('140916'))",
        "def twice():\n    return 2 * model",
        "print(twice())",
        "print(seed)",
        "model = 'simulated again'",
        "print(model)",
    ]
    run = execute.run(write(START + "".join(map(cell, sources))))
    first, *rest = ("".join(o.text for o in c.outputs) for c in run.notebook.cells[2:])
    skipped = "Skipped: this needs the measured plates.\n"
    assert "OCBOOK_DATA" in first
    assert rest == [skipped, skipped, skipped, "3\n", "", "simulated again\n"]


def test_a_page_has_one_name_however_its_path_is_spelt(tmp_path):
    page = page_at("book/index")
    (tmp_path / "link").symlink_to(page.root)
    around = f"../{page.root.name}/book/./index.md"
    for path in (page.path, around, tmp_path / "link/book/index.md"):
        assert page_at(str(path)).name == "book/index"
    with pytest.raises(BookError, match="outside"):
        page_at(str(tmp_path / "mine.md"))


@pytest.mark.browser
@pytest.mark.parametrize(
    ("overrides", "said", "failures"),
    [
        (["seed=6"], "were not checked", 0),
        (["seed=6", "check_claims=false"], "were not checked", 0),
        (["seed=6", "check_claims=true"], "were checked", 1),
    ],
)
def test_a_reader_sees_whether_a_changed_page_was_checked(write, tab, overrides, said, failures):
    page = write(START + cell(CLAIMS, FOLDED))
    build_chapter(page, dict(map(override, overrides)))
    (built,) = (page.root / "_build" / "chapters").glob("**/html/book/page.html")
    tab.goto(built.as_uri())
    assert said in tab.locator("article").inner_text()
    assert tab.locator(".warning:visible", has_text="It is four: seed=6").count() == failures


@pytest.mark.browser
def test_a_reader_sees_a_sentence_in_place_of_a_part_without_its_data(write, tab, tmp_path):
    os.environ["OCBOOK_DATA"] = str(tmp_path)
    page = write(START + "## Measured\n<!-- needs the plates -->\n\n" + cell("1 / 0"))
    build(page.root)
    tab.goto((page.root / "_build/html/book/page.html").as_uri())
    shown = tab.locator("article").inner_text()
    assert "needs the measured plates" in shown and "1 / 0" not in shown
