"""The library's public names, and which of them are results that a call returns."""

from __future__ import annotations

import inspect
from functools import cache
from importlib import import_module
from typing import Any

NAMESPACES = ("ocbook", "ocbook.parametric", "ocbook.theory", "ocbook.plots", "ocbook.systems")
# Methods that the library's parts call on one another, and one that every result has.
UNLISTED = (
    "as_forecast",
    "as_inputs",
    "as_states",
    "as_windows",
    "view",
    "windows",
    "build",
    "matched",
    "readout",
    "rollout",
    "shifted",
    "fitted_rows",
    "to_frame",
)


@cache
def public_names() -> dict[str, Any]:
    """Every exported function and class, under the shortest name that reaches it."""
    found: dict[str, Any] = {}
    for module in map(import_module, NAMESPACES):
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value) and value not in found.values():
                found[f"{module.__name__}.{name}"] = value
    return found


def public_bases(value: type) -> list[type]:
    return [base for base in value.__mro__[1:] if base in public_names().values()]


def members(value: Any) -> dict[str, Any]:
    """A class's methods and properties, leaving those that a public base already has."""
    if not inspect.isclass(value) or issubclass(value, Warning):
        return {}
    return {
        key: member
        for key, member in inspect.getmembers(value)
        if inspect.isroutine(member) or isinstance(member, property)
        if not key.startswith("_") and key not in UNLISTED
        if key != "lifted" or isinstance(member, property)  # a model's is its unchecked ``lift``
        if key not in getattr(value, "__dataclass_fields__", ())
        if not any(hasattr(base, key) for base in public_bases(value))
    }


def makers(result: type) -> list[str]:
    """The public functions, or failing those the methods, that return this class."""

    def returns(function: Any) -> bool:
        said = function.__annotations__.get("return") if inspect.isfunction(function) else ""
        return result.__name__ in str(said).split()

    return [name for name, value in public_names().items() if returns(value)] or [
        f"{name}.{method}"
        for name, value in public_names().items()
        if inspect.isclass(value) and value is not result
        for method, _ in inspect.getmembers(value, returns)
        if method not in UNLISTED
    ]


def is_result(value: Any) -> bool:
    """Whether users get this class from a call, and its own example does not construct it."""
    if not inspect.isclass(value) or f"{value.__name__}(" in str(value.__doc__):
        return False
    return bool(makers(value))
