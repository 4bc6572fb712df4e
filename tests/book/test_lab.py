"""The chapters in the JupyterLab that ``make lab`` starts, on a copy of the book."""

import json
import os
import re
import shutil
import signal
import subprocess
import time

import pytest

from scripts.pages import ROOT, contents

pytestmark = pytest.mark.browser

HEADER = "---\nkernelspec:\n  name: python3\n  display_name: Python 3\n---\n\n"
OPEN = """async (path) => {
  jupyterapp.shell.currentWidget?.dispose();
  await jupyterapp.serviceManager.sessions.shutdownAll();
  const panel = await jupyterapp.commands.execute("docmanager:open", {path});
  await panel.context.ready;
  panel.content.notebookConfig = {...panel.content.notebookConfig, windowingMode: "none"};
}"""
RUN = """async () => {
  await jupyterapp.shell.currentWidget.sessionContext.ready;
  await jupyterapp.commands.execute("notebook:run-all-cells");
}"""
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
        tab.goto(f"{started['url']}?token={started['token']}")
        tab.get_by_role("heading", name="Choose a route").wait_for(state="attached")
        yield tab
        tab.close()
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def open_page(lab, name):
    lab.wait_for_function(OPEN, arg=f"{name}.md")  # unlike evaluate, this has a time limit
    lab.wait_for_function(RENDERED)


@pytest.mark.parametrize("page", contents(ROOT), ids=lambda page: page.name)
def test_a_page_opens_as_a_notebook_with_no_raw_markup(lab, page):
    open_page(lab, page.name)
    assert bool(lab.locator(".jp-Notebook .jp-CodeCell").count()) == page.is_notebook
    assert lab.evaluate(UNREADABLE) == []
    # This times out if JupyterLab asks which kernel to use.
    lab.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.session")


@pytest.mark.parametrize("text", ["{cite}`a`", "{eq}`b`", r"$\nosuch$", ":::{nosuch}\nx\n:::"])
def test_raw_markup_is_noticed(lab, copy, text):
    name = f"book/fault-{len(text)}"
    (copy / f"{name}.md").write_text(f"{HEADER}# Title\n\n{text}\n\n```{{code-cell}}\n```\n")
    open_page(lab, name)
    assert lab.evaluate(UNREADABLE)


def test_a_chapter_runs_with_a_changed_parameter_and_links_onward(lab, copy):
    chapter = copy / "book" / "start" / "first-fit.md"
    changed = re.sub(r"(?m)^runs = \d+", "runs = 12", chapter.read_text(encoding="utf-8"))
    chapter.with_stem("changed").write_text(changed, encoding="utf-8")
    open_page(lab, "book/start/changed")
    lab.wait_for_function(RUN)
    assert not lab.locator('[data-mime-type="application/vnd.jupyter.stderr"]').all_inner_texts()
    assert lab.locator(".jp-RenderedImage img").count() == changed.count(":alt:")
    assert lab.evaluate(UNREADABLE) == []
    lab.get_by_role("link", name="From DMD to Koopman").click()
    lab.wait_for_function("jupyterapp.shell.currentWidget.context.path.endsWith('koopman.md')")
    lab.wait_for_function(RENDERED)


def test_a_slider_redraws(lab, copy):
    code = "from ipywidgets import interact\ninteract(lambda x: print(f'twice is {2 * x}'), x=4);"
    (copy / "book" / "slider.md").write_text(f"{HEADER}```{{code-cell}} ipython3\n{code}\n```\n")
    open_page(lab, "book/slider")
    lab.wait_for_function(RUN)
    lab.get_by_role("slider").press("ArrowRight")
    lab.get_by_text("twice is 10").wait_for()
