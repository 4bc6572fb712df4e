"""The built site's search, as a reader uses it."""

import re

import pytest

from scripts.pages import ROOT

pytestmark = pytest.mark.browser


def results(tab, home, query):
    """Each result's address and excerpt."""
    tab.goto(f"{home}search.html?q={query}")
    tab.locator(".search-summary").wait_for()
    return tab.locator("#search-results li").evaluate_all(
        "items => items.map((item) => [item.firstChild.href, item.lastChild.textContent])"
    )


@pytest.mark.parametrize("width", [390, 1280])
def test_search_finds_a_chapter(tab, site, width):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto(f"{site}book/index.html")
    tab.locator(".search-button__button:visible").first.click()
    tab.locator("input[type=search]:visible").fill("resonator")
    tab.keyboard.press("Enter")
    tab.locator("#search-results a:visible", has_text="A first fit").first.click()
    tab.wait_for_url(re.compile("first-fit.html"))


@pytest.mark.parametrize(
    ("query", "root"), [("delay", "delay"), ("noisy", "nois"), ("eigenvalues", "eigenvalue")]
)
def test_excerpts_show_the_word_and_no_tex(tab, site, query, root):
    found = results(tab, site, query)
    titles = tab.locator("#search-results li > a").all_text_contents()
    assert len(found) > 5
    for title, (_, excerpt) in zip(titles, found, strict=True):
        assert root in f"{title} {excerpt}".lower()
    assert not re.findall(r".{0,20}(?:\\[a-zA-Z(\[]|\$).{0,20}", str([text for _, text in found]))


@pytest.mark.parametrize(
    ("query", "address"),
    [
        ("observable subspace", "book/theory/observability.html#observable-subspace"),
        ("observable_subspace", "book/reference/api.html#ocbook.theory.observable_subspace"),
        ("oc.fit_direct", "book/reference/api.html#ocbook.fit_direct"),
    ],
)
def test_a_term_leads_with_its_definition(tab, site, query, address):
    assert results(tab, site, query)[0][0] == site + address


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("finite closure", "examples/finite-closure"),
        ("EDMD", "theory/dmd-to-koopman"),
        ("E-DMD", "theory/dmd-to-koopman"),
        ("Hankel", "theory/observability"),
        ("delay embedding", "theory/observability"),
        ("install", "book/index"),
        ("installation", "book/index"),
        ("standardize", "theory/standardising"),
        ("linearization", "theory/existence"),
        ("Mezic", "reference/bibliography"),
        ("Mezić", "reference/bibliography"),
        ("autoregressive", "reference/notation"),
        ("NARX", "reference/notation"),
    ],
)
def test_search_finds_what_readers_type(tab, site, query, page):
    assert any(page in address for address, _ in results(tab, site, query)[:4])


def test_search_works_from_disk_and_says_when_nothing_matches(tab):
    home = f"{(ROOT / '_build' / 'html').as_uri()}/"
    assert results(tab, home, "resonator")
    for query in ("zzzqqq", "(<zzzqqq>", "%20"):
        assert results(tab, home, query) == []
        assert "No section" in tab.locator(".search-summary").text_content()
