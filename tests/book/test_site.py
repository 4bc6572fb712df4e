"""The built site, as a reader's browser meets it. Run ``make book``, then ``make test-site``."""

import re
from functools import cache
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote, urldefrag
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest
from playwright.sync_api import expect

from scripts.pages import ROOT, contents
from scripts.public import public_names

pytestmark = pytest.mark.browser

HTML = ROOT / "_build" / "html"
PAGES = contents(ROOT)
PHONE, DESKTOP = {"width": 390, "height": 740}, {"width": 1280, "height": 800}
TRACEBACK = re.compile(r"Traceback \(most recent call last\)")
MACHINE_PATH = re.compile(
    rf"{re.escape(str(ROOT))}/|site-packages|(?<![\w.])/(?:home|root|tmp|usr|opt|var|Users)/\S*"
)
MEASURE = Path(__file__).with_name("measure.js").read_text(encoding="utf-8")
FUNCTIONS = [name.rpartition(".")[2] for name in public_names()]


def faults(tab, home, name):
    """Visit a page of the site at ``home``, and list what is wrong with it by kind."""
    elsewhere, failed = [], []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    tab.route(lambda url: not url.startswith(home), refuse)
    tab.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    tab.goto(home + name)
    found = {"solution does not unfold": list(stuck_solutions(tab))}
    for viewport in (PHONE, DESKTOP):
        tab.set_viewport_size(viewport)
        for kind, cases in tab.evaluate(MEASURE, {"functions": FUNCTIONS}).items():
            found.setdefault(kind, []).extend(f"at {viewport['width']} px: {c}" for c in cases)
    text = tab.locator("article").text_content()
    links = tab.eval_on_selector_all(
        "a[href]", "links => links.map(link => [link.getAttribute('href'), link.href])"
    )
    internal = {address for written, address in links if not re.match("https?://", written)}
    found |= {
        "request outside the site": elsewhere,
        "missing file": failed,
        "script error": [tab.errors.pop() for _ in tab.errors[:]],
        "broken link": sorted(link for link in internal if not leads_somewhere(link, home)),
        "traceback": TRACEBACK.findall(text),
        "machine path": MACHINE_PATH.findall(text),
    }
    return {kind: cases for kind, cases in found.items() if cases}


def stuck_solutions(tab):
    """Open each with a click on the middle of its title, and close it with the keyboard."""
    tab.evaluate("window.MathJax?.startup?.promise")
    shown = """() => [...document.querySelectorAll(".solution")].flatMap(
        (box, index) => box.lastElementChild.checkVisibility() ? [index] : [])"""
    for index, title in enumerate(tab.locator(".solution > .admonition-title").all()):
        title.click()
        clicked = tab.evaluate(shown)
        tab.keyboard.press("Enter")
        if (clicked, tab.evaluate(shown)) != ([index], []):
            yield title.text_content()


def leads_somewhere(link, home):
    address, anchor = urldefrag(link)
    text = fetch(address) if address.startswith(home) else None
    return text is not None and (not anchor or f' id="{unquote(anchor)}"' in text)


@cache
def fetch(address):
    try:
        with build_opener(ProxyHandler({})).open(address) as response:
            return response.read().decode(errors="replace")
    except HTTPError:
        return None


@pytest.mark.parametrize("name", [page.name for page in PAGES])
def test_page(tab, site, name):
    assert faults(tab, site, f"{name}.html") == {}


def test_the_site_opens_from_disk(tab):
    home = f"{HTML.as_uri()}/"
    assert faults(tab, home, "book/start/first-fit.html") == {}
    assert tab.locator("mjx-container").count()
    tab.goto(f"{home}index.html")
    tab.wait_for_url(f"{home}book/index.html")


def test_the_mobile_menu_opens_and_leads_to_a_chapter(tab, site):
    tab.goto(f"{site}book/index.html")
    tab.locator(".primary-toggle:visible").click()
    tab.locator("dialog[open] a", has_text="A first fit").click()
    tab.wait_for_url(f"{site}book/start/first-fit.html")


def test_the_contents_drawer_closes_on_the_section_that_is_picked(tab, site):
    tab.goto(f"{site}book/start/first-fit.html")
    tab.locator(".secondary-toggle:visible").click()
    tab.locator("dialog[open] a", has_text="Where it fails").click()
    expect(tab.locator("dialog[open]")).to_have_count(0)
    tab.wait_for_timeout(500)  # closing returns the focus, which could scroll back
    expect(tab.locator("#where-it-fails > h2")).to_be_in_viewport()
    tab.locator(".secondary-toggle:visible").click()
    expect(tab.locator("dialog[open] a", has_text="By hand")).to_be_visible()


def test_the_checks_of_one_model_count_the_same_dimensions(tab, site):
    tab.goto(f"{site}book/theory/direct-and-sequential.html")
    text = tab.locator("#checking-a-model-of-your-own").text_content()
    counts = re.findall(r"(\d+ of \d+) dimensions", text)
    assert len(counts) == 2 and len(set(counts)) == 1


def test_the_clock_gives_its_parameters(tab, site):
    tab.goto(f"{site}book/examples/clock.html")
    shown = re.findall(r"[\d.]+", tab.locator("#the-circuit table").inner_text())
    assert {"50", "30", "0.04", "0.004", "0.5", "1.5", "1.08"} <= set(shown)


@pytest.mark.parametrize(
    "name", [page.name for page in PAGES if page.is_notebook and "<!-- needs the" in page.text]
)
def test_a_chapter_that_downloads_data_says_so_at_its_top(tab, site, name):
    tab.goto(f"{site}{name}.html")
    assert "download" in " ".join(tab.locator("article > section > p").all_text_contents())


def test_every_part_of_a_title_toggles_its_own_solution_alone(tab, site):
    tab.goto(f"{site}book/start/first-fit.html")
    first, second = tab.locator(".solution").all()[:2]
    first.locator("> summary").click()
    title = second.locator("> summary")
    width = title.bounding_box()["width"]
    for clicks, x in enumerate([8, width / 3, 2 * width / 3, width - 20], 1):
        title.click(position={"x": x, "y": 12})
        assert second.locator("p").first.is_visible() == clicks % 2
        assert first.locator("p").first.is_visible()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_row_label_hides_what_scrolls_under_it_and_stays_legible(tab, fragment, scheme):
    tab.emulate_media(color_scheme=scheme)
    tab.goto(fragment(OUTPUT.format(table("label", 12))) + "page.html")
    colours = tab.locator("tbody .label").evaluate(
        "cell => ['color', 'backgroundColor'].map((part) => getComputedStyle(cell)[part])"
    )
    ink, paper = ([int(part) for part in re.findall(r"\d+", colour)] for colour in colours)
    assert len(paper) == 3 and (sum(paper) < 200) == (scheme == "dark")
    assert abs(sum(ink) - sum(paper)) > 400


def test_the_api_page_leads_from_its_table_to_a_function_and_its_result(tab, site):
    tab.goto(f"{site}book/reference/api.html")
    assert not tab.locator("article table").first.locator("code:not(a code)").all_text_contents()
    tab.get_by_role("link", name="oc.estimate_state").first.click()
    fields = tab.locator("dt:target + dd .field-list").first
    assert "Parameters" in fields.text_content()
    fields.locator("dt:has-text('Returns') + dd a").click()
    assert tab.url.endswith("#ocbook.Estimate")


@pytest.mark.parametrize("name", [page.name for page in PAGES if page.is_notebook])
def test_a_download_is_executed_and_free_to_change(name):
    text = (HTML / "_sources" / f"{name}.ipynb").read_text(encoding="utf-8")
    notebook = nbformat.reads(text, as_version=4)
    nbformat.validate(notebook)
    assert any(cell.get("outputs") for cell in notebook.cells)
    assert "check_claims = True" not in text
    assert not MACHINE_PATH.findall(re.sub(r'"image/png": ".*', "", text))


DOT = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='1' height='1'/>"

OUTPUT = '<div class="cell_output"><div class="output text_html">{}</div></div>'


def table(label, columns, value="0.12345"):
    return f'<table class="dataframe"><tr><th>{label}</th>{f"<td>{value}</td>" * columns}</table>'


@pytest.fixture
def fragment(publish, tmp_path):
    """Serve some HTML as ``page.html``, with the site's styles and scripts."""
    (tmp_path / "_static").symlink_to(HTML / "_static")
    head = (HTML / "book/start/first-fit.html").read_text("utf-8").partition("</head>")[0]
    tags = re.findall(r'<(?:link [^>]*"stylesheet"[^>]*|script [^>]*book\.js[^>]*></script)>', head)
    own = "".join(tag.replace("../../", "") for tag in tags if "theme.js" not in tag)
    theme = "matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light'"
    with publish(tmp_path) as home:

        def serve(body):
            maths = '<script src="_static/mathjax/tex-chtml.js"></script>' * ("\\" in body)
            (tmp_path / "page.html").write_text(
                f"<!doctype html>{own}{maths}"
                f"<script>document.documentElement.dataset.theme = {theme}</script>"
                f'<div class="bd-content"><article class="bd-article">{body}</article></div>'
            )
            return home

        yield serve


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        (rf'<p id="a">\(x^2\) <a href="#a">here</a> <img alt="A dot" src="{DOT}">', []),
        (r"\(\frac{1}\)", ["broken maths"]),
        (r"\(\nosuchmacro\)", ["broken maths"]),
        ("an unclosed $x", ["broken maths"]),
        (":::{note}", ["raw markup"]),
        ('<img alt="Gone" src="gone.png">', ["missing image", "missing file"]),
        (f'<img src="{DOT}">', ["no alt text"]),
        (f'<img alt="../_images/1.png" src="{DOT}">', ["no alt text"]),
        ('<a href="gone.html">page</a>', ["broken link"]),
        ('<a href="#gone">part</a>', ["broken link"]),
        ('<a href="/page.html">above the sub-path</a>', ["broken link"]),
        ("<pre>Traceback (most recent call last)</pre>", ["traceback"]),
        ("<pre>Saved to /tmp/x1/model</pre>", ["machine path"]),
        ('<script src="{other}x.js"></script>', ["request outside the site"]),
        ("<script>throw new Error()</script>", ["script error"]),
        ('<details><div style="width: 400px">wide</div></details>', ["sideways scrolling"]),
        (rf'<div class="math">\[{"x + " * 30}x\]</div>', ["clipped equation"]),
        (OUTPUT.format(table("label", 12)), []),
        (OUTPUT.format(table("label", 40)), ["clipped table"]),
        (OUTPUT.format(table("wide" * 15, 4)), ["clipped table"]),
        (
            f'<div style="overflow: auto; white-space: pre">{"x" * 300}</div>',
            ["scrolls unannounced"],
        ),
        (
            '<div class="cell_output"><img alt="A" width="300" src="{}"></div>'.format(
                DOT.replace("'1'", "'2000'")
            ),
            ["small labels"],
        ),
        (OUTPUT.format("<li>Tested: the exponents (5,)</li>"), ["code in a check"]),
        (OUTPUT.format("<li>Tested: ψ (delays=3)</li>"), ["code in a check"]),
        ('<dl class="field-list">See above.</dl>', ["empty pointer"]),
        (OUTPUT.format(table("n_step", 1)), ["Python name in a table"]),
        (OUTPUT.format(table("fit_direct", 1, "diverged (at best diverged)")), ["stammering cell"]),
        (
            '<div class="solution"><p class="admonition-title">Title</p><p hidden>So.</p></div>',
            ["solution does not unfold"],
        ),
    ],
)
def test_each_fault_is_noticed(tab, site, fragment, body, kinds):
    assert list(faults(tab, fragment(body.replace("{other}", site)), "page.html")) == kinds
