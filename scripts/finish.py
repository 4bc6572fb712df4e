"""The last changes to a page that Sphinx has written."""

from __future__ import annotations

import re
from pathlib import Path

from bs4 import BeautifulSoup, Tag

LEAST_SCALE = 0.6  # of a figure, at which its labels are 10 px high


def page(file: Path) -> Tag:
    """Rewrite the file with solutions folded and figures legible, and return its article."""
    document = BeautifulSoup(file.read_text(encoding="utf-8"), "html.parser")
    # The browser's own folding needs no script, and answers the keyboard.
    for box in document.select(".admonition.dropdown"):
        box.name = "details"
        title = box.select(".admonition-title")[0]
        title.name = "summary"
        for link in title.select("a"):  # a click on it would leave, and not unfold
            link.unwrap()
    for image in document.select(".cell_output img"):
        if width := re.search(r"width: (\d+)px", str(image.get("style"))):
            image["style"] = f"{image['style']} min-width: {LEAST_SCALE * int(width[1]):.0f}px;"
            (image.find_parent("a") or image).wrap(document.new_tag("div", attrs={"class": "wide"}))
    file.write_text(str(document), encoding="utf-8")
    return document.select("article")[0]
