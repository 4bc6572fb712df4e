"""The observables φ in ψ = (x, φ(x), 1).

A dictionary, such as ``Radial(30)``, is a request. Fitting turns it into features: a function
of delay windows in the user's units that needs only numpy.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Protocol

from ocbook.core.base import Array, listed
from ocbook.core.dictionaries.custom import Custom
from ocbook.core.dictionaries.neural import Neural
from ocbook.core.dictionaries.polynomial import Polynomial
from ocbook.core.dictionaries.radial import Compressed, Radial

Dictionary = Polynomial | Radial | Custom | Compressed | Neural

__all__ = ["Compressed", "Custom", "Dictionary", "Features", "Neural", "Polynomial", "Radial"]


class Features(Protocol):
    """Fitted observables: from (batch, width) windows to (batch, ``len``) values."""

    def __len__(self) -> int: ...

    def __call__(self, windows: Array) -> Array: ...

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """A label for each observable."""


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
