"""The API page: every public name, by topic."""

from __future__ import annotations

import re

from scripts.entries import entry
from scripts.public import is_result, members, public_names

TOPICS = {
    "data": "Data",
    "tables": "Data",
    "dictionaries": "Dictionaries",
    "autofit": "Fitting",
    "searching": "Fitting",
    "models": "Models and forecasts",
    "simulator": "Models and forecasts",
    "analysis": "Analysis",
    "uncertainty": "Analysis",
    "control": "Analysis",
    "storage": "Model files",
    "report": "The report",
    "parametric": "Operator inference",
    "scheduling": "Operator inference",
    "theory": "Theory checks",
    "plots": "Plots",
    "systems": "Example systems",
}


def api() -> str:
    """For each topic, a list of names and then their entries, with results last."""
    public = public_names()
    topics: dict[str, list[str]] = {title: [] for title in TOPICS.values()}
    for name in sorted(public, key=lambda name: is_result(public[name])):
        parts = public[name].__module__.split(".")
        package = parts[2] if parts[1] in ("core", "applied") else parts[1]
        topics.setdefault(TOPICS.get(package, package.capitalize()), []).append(name)
    sections = []
    for title, names in topics.items():
        links = (f"{{py:obj}}`{name.removeprefix('ocbook.')} <{name}>`" for name in names)
        entries = "\n".join(entry(name, public[name]) for name in names)
        if names:
            sections += [f"## {title}", ", ".join(links), f"```{{eval-rst}}\n{entries}```"]
    return "\n\n".join(sections)


def linked(source: str) -> str:
    """Turn each `oc.name` and `model.method` in Markdown into a link to its entry."""

    def link(code: re.Match[str]) -> str:
        name = {"oc": "ocbook", "model": "ocbook.Model"}[code[1]] + f".{code[2]}"
        owner, _, member = name.rpartition(".")
        listed = name in public_names() or member in members(public_names().get(owner))
        return f"{{py:obj}}`{code[1]}.{code[2]} <{name}>`" if listed else code[0]

    return re.sub(r"(?<![`\[])`(oc|model)\.([\w.]+)`(?![`\]])", link, source)
