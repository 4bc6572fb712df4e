"""Type annotations in plain words, with links to the library's own classes."""

from __future__ import annotations

import builtins
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

import control
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ocbook.core.base import Array
from scripts.public import public_names

# What the library imports only for its type checker.
DEFERRED = {"pd": pd, "Figure": Figure, "Axes": Axes, "control": control}
WORDS = {
    NoneType: "None",
    np.ndarray: "array",
    pd.DataFrame: "pandas DataFrame",
    pd.Series: "pandas Series",
    Figure: "matplotlib Figure",
    Axes: "matplotlib Axes",
    control.StateSpace: "python-control StateSpace",
    Self: "this object",
}


def link(name: str) -> str:
    return f":py:obj:`{name.removeprefix('ocbook.')} <{name}>`"


def described(annotation: Any, owner: Any) -> str:
    """An annotation of this function or class, such as ``list of str or None``. Any is empty."""
    if annotation is inspect.Parameter.empty:
        return ""
    # Any other name that only the type checker imports is private, and tells a reader nothing.
    names = defaultdict(lambda: Any, vars(builtins) | DEFERRED)
    names |= {name.rpartition(".")[2]: value for name, value in public_names().items()}
    for source in owner.__mro__[::-1] if inspect.isclass(owner) else [owner]:
        names |= getattr(source, "__globals__", None) or vars(sys.modules[source.__module__])
    return _words(eval(annotation, {}, names) if isinstance(annotation, str) else annotation)


def _words(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return ""
    if hint in (Array, ArrayLike):
        return "array"
    if origin in (Union, UnionType):
        like = get_args(ArrayLike)  # a union dissolves it into its many members
        if like and set(like) <= set(parts):
            parts = tuple(Array if part in like else part for part in parts)
        return " or ".join(dict.fromkeys(filter(None, map(_words, parts))))
    if origin is Literal:
        return " or ".join(f'``"{part}"``' for part in parts)
    if origin is Callable:
        return "function"
    if origin is tuple and ... not in parts:
        return f"({', '.join(map(_words, parts))})"
    if inspect.isclass(origin) and issubclass(origin, Iterable):
        kind = "dict" if issubclass(origin, Mapping) else "tuple" if origin is tuple else "list"
        items = _words(parts[-1] if kind == "dict" else parts[0])
        return f"{kind} of {f'({items})' if ' or ' in items else items}" if items else kind
    return _class(NoneType if hint is None else origin or hint)


def _class(value: Any) -> str:
    """A private base class is named by its public subclasses."""
    public = {found: name for name, found in public_names().items() if inspect.isclass(found)}
    if value in public:
        return link(public[value])
    if value.__module__.startswith("ocbook"):
        kinds = [link(name) for found, name in public.items() if value in found.__mro__]
        return " or ".join(kinds)
    return WORDS.get(value, value.__name__)
