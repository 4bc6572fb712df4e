"""The observables φ in ψ = (x, φ(x), 1).

A dictionary, such as ``Radial(30)``, is a request. Fitting turns it into features: a function
of delay windows in the user's units that needs only numpy.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ocbook._base import listed
from ocbook.dictionaries.custom import Custom, Functions
from ocbook.dictionaries.futures import Futures
from ocbook.dictionaries.neural import Network, Neural
from ocbook.dictionaries.polynomial import Monomials, Polynomial
from ocbook.dictionaries.radial import Compressed, Kernels, Radial

Dictionary = Polynomial | Radial | Custom | Compressed | Neural
Features = Monomials | Kernels | Functions | Network | Futures

__all__ = ["Compressed", "Custom", "Dictionary", "Features", "Neural", "Polynomial", "Radial"]


def as_arguments(options: Mapping[str, Any], unnamed: str) -> str:
    """Arguments as they would be typed."""
    return ", ".join(
        describe(value) if name == unnamed else f"{name}={describe(value)}"
        for name, value in options.items()
        if value is not None
    )


def describe(value: Any) -> str:
    """A dictionary as it would be typed, without its defaults."""
    if isinstance(value, Custom):
        return f"Custom({listed(value.labels, 3)})"
    if not isinstance(value, Dictionary):
        return str(value)
    first, *others = fields(value)
    changed = [first, *(field for field in others if getattr(value, field.name) != field.default)]
    arguments = {field.name: getattr(value, field.name) for field in changed}
    return f"{type(value).__name__}({as_arguments(arguments, first.name)})"
