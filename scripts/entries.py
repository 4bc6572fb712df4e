"""One entry of the API page, in reStructuredText, from a docstring and its annotations."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from textwrap import indent
from typing import Any

from scripts.hints import described, link
from scripts.public import is_result, makers, members, public_bases, public_names

SECTION = re.compile(r"^(Args|Attributes|Raises|Returns):\n((?: +.*\n)+)", re.MULTILINE)
ITEM = re.compile(r"^ {4}(\*{0,2}\w[\w, ]*): (.*\n(?: {5}.*\n)*)", re.MULTILINE)
# Parameters that mean the same everywhere, unless a docstring says more.
SHARED = {
    "model": "The model.",
    "models": "One model, or several by name.",
    "data": "The runs.",
    "runs": "The runs.",
    "run": "Which run, counted from 0.",
    "path": "The file.",
    "width": "The length of the window that the observables read.",
    "train": "The runs to learn from.",
    "validation": "Runs that guide the choices.",
    "seed": "Fixes every random choice.",
    "progress": "Whether to show progress.",
    "device": "The torch device that trains a network.",
    "ax": "Where to draw. By default, on a new figure.",
    "channels": "The names of the states and outputs to show.",
    "tolerance": "The largest relative residual that still counts as zero.",
    "extrapolate": "Whether to accept a parameter outside the training range.",
    "t": "The time.",
    "changes": "Other values for its parameters, by name.",
    "samples": "The fewest samples that are kept.",
    "mu": "The parameter: a number, or a vector (q,).",
    "input_func": "The inputs, as a function of time that returns (m,) values.",
}
MOST_MAKERS = 5


@dataclass(frozen=True)
class Docstring:
    """``items`` maps the names on each line of a section to what it says of them."""

    prose: str
    items: dict[str, dict[str, str]]
    returns: str
    examples: str

    @classmethod
    def of(cls, value: Any) -> Docstring:
        text, prompt, examples = f"{inspect.getdoc(value) or ''}\n".partition(">>> ")
        sections = dict(SECTION.findall(text))
        returns = " ".join(sections.pop("Returns", "").split())
        items = {
            title: {names: " ".join(said.split()) for names, said in ITEM.findall(body)}
            for title, body in sections.items()
        }
        return cls(SECTION.sub("", text).strip(), items, returns, prompt + examples)

    def about(self, name: str) -> str:
        """What its sections say of one parameter."""
        lines = (line for title in ("Args", "Attributes") for line in self.section(title).items())
        return next((said for names, said in lines if name in re.findall(r"\w+", names)), "")

    def section(self, title: str) -> dict[str, str]:
        return self.items.get(title, {})


def parameters(value: Any) -> list[inspect.Parameter]:
    """What a reader passes to it. A result's constructor is of no use to them."""
    abstract = inspect.isclass(value) and (is_result(value) or issubclass(value, Warning))
    if abstract or not callable(value):
        return []
    return [p for p in inspect.signature(value).parameters.values() if p.name != "self"]


def about(value: Any, parameter: inspect.Parameter) -> str:
    """What its docstring says of a parameter, or else that of a base class.

    An option may also be described by a function that the docstring refers to.
    """
    docstring, name = Docstring.of(value), parameter.name
    sources = list(getattr(value, "__mro__", ()))
    if parameter.kind is parameter.KEYWORD_ONLY:
        referred = re.findall(r"``(\w+)``", docstring.prose)
        sources += filter(inspect.isfunction, (public_names().get(f"ocbook.{r}") for r in referred))
    said = [
        docstring.about(name),
        SHARED.get(name),
        *(Docstring.of(s).about(name) for s in sources),
    ]
    return next(filter(None, said), "")


def returned(function: Any) -> str:
    return described(inspect.signature(function).return_annotation, function)


def entry(name: str, value: Any, kind: str = "function") -> str:
    """The directive for a function or class, with those of its members inside."""
    docstring, given = Docstring.of(value), parameters(value)
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in given])
    fields = {"Parameters": _listed(_parameters(value))}
    notes = []
    if inspect.isclass(value):
        kind, notes = "class", list(_origins(value))
        fields["Attributes"] = _listed(_attributes(value, docstring))
    elif isinstance(value, property | cached_property):
        kind, getter = "property", value.fget if isinstance(value, property) else value.func
        fields["Type"] = returned(getter)
    else:
        fields["Returns"] = " – ".join(filter(None, [returned(value), _result(value, docstring)]))
    fields["Raises"] = _listed((e, "", when) for e, when in docstring.section("Raises").items())
    body = [
        docstring.prose,
        *notes,
        "\n".join(f":{title}:\n{indent(text, '   ')}" for title, text in fields.items() if text),
        docstring.examples,
        *(entry(key, member, "method") for key, member in members(value).items()),
    ]
    signature = str(bare) if given or kind in ("function", "method") else ""
    text = indent("\n\n".join(filter(None, body)), "   ")
    return f".. py:{kind}:: {name}{signature}\n\n{text}\n"


def _listed(items: Iterable[tuple[str, str, str]]) -> str:
    lines = []
    for name, kind, said in items:
        line = f"- **{name}** ({kind})" if kind else f"- **{name}**"
        lines.append(f"{line} – {said}" if said else line)
    return "\n".join(lines)


def _parameters(value: Any) -> Iterator[tuple[str, str, str]]:
    """Neighbours of one type that share their description share a line."""
    lines: list[tuple[str, str, str]] = []
    for parameter in parameters(value):
        name = parameter.name
        kind = described(parameter.annotation, value)
        said = about(value, parameter)
        if lines and said and lines[-1][1:] == (kind, said):
            name = f"{lines.pop()[0]}, {name}"
        lines.append((name, kind, said))
    yield from lines


def _attributes(value: type, docstring: Docstring) -> Iterator[tuple[str, str, str]]:
    """Those that are not already shown as parameters."""
    shown = {parameter.name for parameter in parameters(value)} - {*docstring.section("Args")}
    annotations = {k: v for c in value.__mro__[::-1] for k, v in inspect.get_annotations(c).items()}
    for names, said in docstring.section("Attributes").items():
        if not set(names.split(", ")) <= shown:
            kinds = {described(annotations.get(name, Any), value) for name in names.split(", ")}
            yield names, kinds.pop() if len(kinds) == 1 else "", said


def _result(function: Any, docstring: Docstring) -> str:
    """What the docstring says of the result, or else the names of its attributes."""
    linked = re.fullmatch(r":py:obj:`\S+ <(\S+)>`", returned(function))
    if docstring.returns or not linked or not is_result(public_names()[linked[1]]):
        return docstring.returns
    attributes = Docstring.of(public_names()[linked[1]]).section("Attributes")
    names = [f"``{name}``" for names in attributes for name in names.split(", ")]
    return f"It has {', '.join(names)}." if names else ""


def _origins(value: type) -> Iterator[str]:
    names = {found: name for name, found in public_names().items()}
    if bases := public_bases(value):
        yield f"It also has all that {link(names[bases[0]])} has."
    if is_result(value):
        links = [link(maker) for maker in makers(value)]
        more = " and others" if len(links) > MOST_MAKERS else ""
        yield f"Returned by {', '.join(links[:MOST_MAKERS])}{more}."
