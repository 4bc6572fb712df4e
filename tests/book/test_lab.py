"""The chapters in the JupyterLab that ``make lab`` starts, on a copy of the book."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from playwright.sync_api import expect

from scripts.conventions import INLINE_CODE
from scripts.pages import FENCED, LINK, ROOT, Page, contents

pytestmark = pytest.mark.browser

HEADER = "---\nkernelspec:\n  name: python3\n  display_name: Python 3\n---\n\n"
OPEN = """async (path) => {
  // A notebook left open behind this one would add its outputs to the page.
  const widgets = [...jupyterapp.shell.widgets("main")];
  for (const {sessionContext} of widgets) {  // closing one while its kernel starts is an error
    await sessionContext?.ready;
    await sessionContext?.session?.kernel?.info;
  }
  await new Promise((resolve) => setTimeout(resolve, 200));
  widgets.forEach((widget) => widget.dispose());
  await jupyterapp.serviceManager.sessions.shutdownAll();
  const panel = await jupyterapp.commands.execute("docmanager:open", {path});
  await panel.context.ready;
}"""
RUN = """async () => {
  await jupyterapp.shell.currentWidget.sessionContext.ready;
  await jupyterapp.commands.execute("notebook:run-all-cells");
}"""
RUN_FIRST_CELLS = """async () => {
  jupyterapp.shell.currentWidget.content.activeCellIndex = 2;
  await jupyterapp.commands.execute("notebook:run-all-above");
}"""
UNSAVED = "jupyterapp.shell.currentWidget.context.model.dirty"
KERNEL_ANSWERED = """async () => {
  const {sessionContext} = jupyterapp.shell.currentWidget;
  await sessionContext.ready;
  while (!sessionContext.session?.kernel) await new Promise((again) => setTimeout(again, 50));
  await sessionContext.session.kernel.info;
  return new Promise((resolve) => setTimeout(resolve, 200, true));
}"""
FOR_EVERY_CELL = """async (commands) => {
  for (const command of ["select-all", ...commands]) {
    await jupyterapp.commands.execute(`notebook:${command}`);
  }
  await new Promise((resolve) => setTimeout(resolve, 300));
}"""
ABSENT = """(parts) => parts.filter((id) => !document.querySelector(`.myst [id="${id}"]`))"""
RENDERED = """() => jupyterapp.shell.currentWidget.content.widgets.every(
  (cell) => cell.model.type !== "markdown" || cell.node.querySelector(".myst > *"))"""
UNREADABLE = r"""() => [...document.querySelectorAll(".jp-Notebook .myst")].flatMap((cell) => {
  const prose = cell.cloneNode(true);
  const errors = prose.querySelectorAll(".text-yellow-600");  // unknown TeX and references
  prose.querySelectorAll("pre, code, .katex").forEach((element) => element.remove());
  const markup = prose.textContent.match(/.{0,30}(\$|:::|\]\(|`|Unknown Directive).{0,30}/g);
  return [...[...errors].map((error) => error.textContent), ...(markup ?? [])];
})"""


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    shutil.copytree(ROOT / "book", folder / "book")
    shutil.copytree(ROOT / "benchmarks", folder / "benchmarks")
    return folder


@pytest.fixture(scope="module")
def lab(chromium, copy, tmp_path_factory):
    state = tmp_path_factory.mktemp("jupyter")
    options = f"""--no-browser --allow-root --ip=127.0.0.1 --port=0 --ServerApp.root_dir={copy}
        --LabApp.expose_app_in_browser=True --LabApp.extension_manager=readonly"""
    server = subprocess.Popen(
        ["make", "--old-file=.venv/.installed", "lab", f"WITH={' '.join(options.split())}"],
        env={**os.environ, "JUPYTER_RUNTIME_DIR": str(state), "JUPYTER_CONFIG_DIR": str(state)},
        start_new_session=True,
    )
    try:
        while not list(state.glob("jpserver-*-open.html")):  # written after its .json
            assert server.poll() is None, "JupyterLab did not start."
            time.sleep(0.2)
        started = json.loads(next(state.glob("jpserver-*.json")).read_bytes())
        tab = chromium.new_page()
        tab.set_default_timeout(300_000)
        tab.route(lambda url: not url.startswith(started["url"]), lambda route: route.abort())
        tab.errors = []
        tab.on("pageerror", lambda error: tab.errors.append(error.stack))
        tab.goto(f"{started['url']}?token={started['token']}")
        tab.get_by_role("heading", name="Choose a route").wait_for(state="attached")
        yield tab
        tab.close()
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


@pytest.fixture(autouse=True)
def _no_script_error(lab):
    yield
    assert [lab.errors.pop() for _ in lab.errors[:]] == []


def open_page(lab, name):
    lab.wait_for_function(OPEN, arg=f"{name}.md")  # unlike evaluate, this has a time limit
    lab.wait_for_function(RENDERED)


def linked_parts(page):
    """The parts of this page that the book links to."""
    prose = {other: INLINE_CODE.sub("", FENCED.sub("", other.text)) for other in contents(ROOT)}
    links = ((other, link) for other, text in prose.items() for link in LINK.finditer(text))
    parts = {link["part"] for other, link in links if other.linked(link["file"]) == page}
    return sorted(parts - {None})


def saved(lab, file):
    before = file.stat().st_mtime_ns
    lab.evaluate("jupyterapp.shell.currentWidget.context.save()")
    assert file.stat().st_mtime_ns > before
    return file.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", contents(ROOT), ids=lambda page: page.name)
def test_a_page_opens_with_no_raw_markup_and_saves_unchanged(lab, copy, page):
    open_page(lab, page.name)
    assert bool(lab.locator(".jp-Notebook .jp-CodeCell").count()) == page.is_notebook
    assert lab.evaluate(UNREADABLE) == []
    assert lab.evaluate(ABSENT, linked_parts(page)) == []
    # This times out if JupyterLab asks which kernel to use.
    lab.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session")
    assert not lab.evaluate(UNSAVED)
    assert saved(lab, copy / f"{page.name}.md") == page.text


@pytest.mark.parametrize("name", ["book/start/first-fit", "book/reference/notation"])
def test_an_edit_of_one_word_saves_as_that_word(lab, copy, name):
    text, file = Page(ROOT, name).text, copy / f"{name}-edited.md"
    file.write_text(text, encoding="utf-8")
    open_page(lab, f"{name}-edited")
    lab.wait_for_function(KERNEL_ANSWERED)
    assert not lab.evaluate(UNSAVED)
    if Page(ROOT, name).is_notebook:
        lab.evaluate(RUN_FIRST_CELLS)
    lab.locator(".jp-MarkdownCell h1").first.click()
    lab.keyboard.press("Enter")
    lab.locator(".jp-MarkdownCell .cm-focused").wait_for()
    lab.keyboard.press("Control+Home")
    lab.keyboard.press("End")
    lab.keyboard.type(" again")
    assert lab.evaluate(UNSAVED)
    assert saved(lab, file) == re.sub(r"(?m)^# .*", r"\g<0> again", text, count=1)


@pytest.mark.parametrize("name", ["book/start/first-fit", "book/reference/accuracy"])
def test_folding_and_unfolding_save_as_nothing(lab, copy, name):
    open_page(lab, name)
    lab.wait_for_function(KERNEL_ANSWERED)
    lab.locator(".jp-Placeholder-content:visible").first.click()
    for command in ("show-all-cell-code", "hide-all-cell-code", "collapse-all-headings"):
        lab.evaluate(FOR_EVERY_CELL, ["hide-cell-outputs", "enable-output-scrolling", command])
        assert saved(lab, copy / f"{name}.md") == Page(ROOT, name).text


@pytest.mark.parametrize(
    ("link", "part"),
    [
        ("reference/bibliography.md#williams2015", "Williams, M"),
        ("theory/observability.md#where-it-fails", "Where it fails"),
        ("theory/observability.md#thm-delays", "Delayed outputs are conjugate"),
    ],
)
def test_a_link_leads_to_its_part_of_another_page(lab, copy, link, part):
    (copy / "book/linking.md").write_text(f"# Title\n\nSee [that part]({link}).\n")
    open_page(lab, "book/linking")
    lab.locator("a[href*='/files/']", has_text="that part").click()
    expect(lab.locator(".myst").get_by_text(part).first).to_be_in_viewport(timeout=60_000)
    lab.wait_for_function(KERNEL_ANSWERED)


@pytest.mark.parametrize("text", ["{cite}`a`", "{eq}`b`", r"$\nosuch$", ":::{nosuch}\nx\n:::"])
def test_raw_markup_is_noticed(lab, copy, text):
    name = f"book/fault-{len(text)}"
    (copy / f"{name}.md").write_text(f"{HEADER}# Title\n\n{text}\n\n```{{code-cell}}\n```\n")
    open_page(lab, name)
    lab.wait_for_function(KERNEL_ANSWERED)
    assert lab.evaluate(UNREADABLE)


def run_changed(lab, copy, name):
    """Run a chapter from top to bottom with other parameters, and check that all of it shows."""
    text = (copy / f"{name}.md").read_text(encoding="utf-8")
    for parameter, value in {"runs": 30, "epochs": 50, "seed": 1}.items():
        text = re.sub(rf"(?m)^{parameter} = \d+", f"{parameter} = {value}", text)
    (copy / f"{name}-changed.md").write_text(text, encoding="utf-8")
    open_page(lab, f"{name}-changed")
    lab.wait_for_function(RUN)
    assert not lab.locator('[data-mime-type="application/vnd.jupyter.stderr"]').all_text_contents()
    lab.locator(".jp-RenderedImage img").nth(text.count("**Figure.**") - 1).wait_for(
        state="attached"
    )
    assert lab.evaluate(UNREADABLE) == []


def test_a_chapter_runs_with_changed_parameters_and_links_onward(lab, copy):
    run_changed(lab, copy, "book/start/first-fit")
    lab.get_by_role("link", name="From DMD to Koopman").click()
    lab.wait_for_function("jupyterapp.shell.currentWidget.context.path.endsWith('koopman.md')")
    lab.wait_for_function(RENDERED)
    lab.wait_for_function(KERNEL_ANSWERED)


def test_each_slider_redraws_the_forecast(lab, copy):
    run_changed(lab, copy, "book/examples/mems")
    figure, sliders = lab.locator(".widget-output img"), lab.get_by_role("slider").all()
    assert len(sliders) == 2
    for slider in sliders:
        before = figure.get_attribute("src")
        slider.press("Home")
        expect(figure).not_to_have_attribute("src", before, timeout=60_000)
