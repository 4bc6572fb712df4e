"""The built site, as a reader's browser meets it. Run ``make book``, then ``make test-site``."""

import re
from functools import cache
from urllib.error import HTTPError
from urllib.parse import unquote, urldefrag
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest

from scripts.pages import ROOT, contents

pytestmark = pytest.mark.browser

HTML = ROOT / "_build" / "html"
PAGES = contents(ROOT)
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
TRACEBACK = re.compile(r"Traceback \(most recent call last\)")
MACHINE_PATH = re.compile(
    rf"{re.escape(str(ROOT))}/|site-packages|(?<![\w.])/(?:home|root|tmp|usr|opt|var|Users)/\S*"
)
# Unfolds everything, waits for maths and images, and reports what is wrong with them.
INSPECT = r"""async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  all("details").forEach((details) => (details.open = true));
  all(".toggle-hidden").forEach((box) => box.classList.remove("toggle-hidden"));
  await window.MathJax?.startup?.promise;
  await Promise.allSettled([document.fonts.ready, ...all("img").map((image) => image.decode())]);
  const prose = document.querySelector("article").cloneNode(true);
  prose.querySelectorAll("pre, code, .sig, style, mjx-container").forEach((e) => e.remove());
  const page = document.documentElement;
  return {
    "broken maths": [
      ...all('mjx-merror, [mathcolor="red"]').map((error) => error.textContent),
      ...(prose.textContent.match(/.{0,30}(\$|\\[a-zA-Z(\[]).{0,30}/g) ?? []),
    ],
    "raw markup": prose.textContent.match(/.{0,30}(:::|\]\(|\*\*\w|`).{0,30}/g) ?? [],
    "missing image": all("img").filter((image) => !image.naturalWidth).map((image) => image.src),
    // Sphinx puts the file's name where alt text is missing.
    "no alt text": all("img").filter((i) => /^\s*$|\.(png|svg)$/.test(i.alt)).map((i) => i.src),
    "sideways scrolling": page.scrollWidth > page.clientWidth ? [`${page.scrollWidth} px`] : [],
  };
}"""


@pytest.fixture(scope="module")
def site(publish):
    assert (HTML / "index.html").exists(), "Run make book first."
    with publish(HTML) as address:
        yield address


@pytest.fixture
def tab(chromium):
    tab = chromium.new_page(viewport=PHONE)
    yield tab
    tab.close()


def faults(tab, home, name):
    """Visit a page of the site at ``home``, and list what is wrong with it by kind."""
    elsewhere, failed, errors = [], [], []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    tab.route(lambda url: not url.startswith(home), refuse)
    tab.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    tab.on("pageerror", lambda error: errors.append(error.message))
    tab.goto(home + name)
    found = tab.evaluate(INSPECT)
    text = tab.locator("article").text_content()
    links = tab.eval_on_selector_all(
        "a[href]", "links => links.map(link => [link.getAttribute('href'), link.href])"
    )
    internal = {address for written, address in links if not re.match("https?://", written)}
    found |= {
        "request outside the site": elsewhere,
        "missing file": failed,
        "script error": errors,
        "broken link": sorted(link for link in internal if not leads_somewhere(link, home)),
        "traceback": TRACEBACK.findall(text),
        "machine path": MACHINE_PATH.findall(text),
    }
    return {kind: cases for kind, cases in found.items() if cases}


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


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_search_finds_a_chapter(tab, site, viewport):
    tab.set_viewport_size(viewport)
    tab.goto(f"{site}book/index.html")
    tab.locator(".search-button__button:visible").first.click()
    tab.locator("input[type=search]:visible").fill("lopsided")
    tab.keyboard.press("Enter")
    tab.locator("#search-results a:visible", has_text="A first fit").first.click()
    tab.wait_for_url(re.compile("first-fit.html"))


def test_the_mobile_menu_opens_and_leads_to_a_chapter(tab, site):
    tab.goto(f"{site}book/index.html")
    tab.locator(".primary-toggle:visible").click()
    tab.locator("dialog[open] a", has_text="A first fit").click()
    tab.wait_for_url(f"{site}book/start/first-fit.html")


@pytest.mark.parametrize("name", [page.name for page in PAGES if page.is_notebook])
def test_a_download_is_executed_and_free_to_change(name):
    text = (HTML / "_sources" / f"{name}.ipynb").read_text(encoding="utf-8")
    notebook = nbformat.reads(text, as_version=4)
    nbformat.validate(notebook)
    assert any(cell.get("outputs") for cell in notebook.cells)
    assert "check_claims = True" not in text
    assert not MACHINE_PATH.findall(re.sub(r'"image/png": ".*', "", text))


DOT = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='1' height='1'/>"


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
    ],
)
def test_each_fault_is_noticed(tab, site, publish, tmp_path, body, kinds):
    (tmp_path / "mathjax").symlink_to(HTML / "_static" / "mathjax")
    (tmp_path / "page.html").write_text(
        '<!doctype html><script src="mathjax/tex-chtml.js"></script>'
        f"<article>{body.replace('{other}', site)}</article>"
    )
    with publish(tmp_path) as home:
        assert list(faults(tab, home, "page.html")) == kinds
