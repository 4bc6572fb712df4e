"""Match channels by name, wherever both sides have names."""

from __future__ import annotations

from typing import Any

from ocbook.core.base import listed

Names = tuple[str, ...]


def numbered(prefix: str, count: int) -> Names:
    """The names that channels get when the user gives none."""
    return tuple(f"{prefix}{channel + 1}" for channel in range(count))


def labels_of(values: Any) -> Names | None:
    """The channel names that a pandas row, column or table carries, if they are text."""
    if not hasattr(values, "iloc"):
        return None
    options = [values.columns] if values.ndim == 2 else [values.index, [values.name]]
    return next((tuple(o) for o in options if all(isinstance(label, str) for label in o)), None)


def order_of(given: Names, wanted: Names, what: str) -> list[int]:
    """Where each wanted channel is among the given ones. Unnamed channels match by position."""
    if sorted(given) == sorted(wanted):
        return [given.index(name) for name in wanted]
    unnamed = any(names == numbered(p, len(names)) for names in (given, wanted) for p in "xyu")
    misplaced = any(a != b and a in wanted for a, b in zip(given, wanted, strict=False))
    if len(given) != len(wanted) or misplaced or not unnamed:
        raise ValueError(
            f"{what} are {listed(given)}, but must be {listed(wanted)}. Give the same channels, "
            "in any order."
        )
    return list(range(len(wanted)))


def by_name(name: str, values: Any, wanted: Names) -> Any:
    """``values`` with any pandas rows or tables in it put in the order of ``wanted``."""
    if isinstance(values, list | tuple):
        return [by_name(name, item, wanted) for item in values]
    given = labels_of(values)
    is_row = given is not None and values.ndim == 1 and given == tuple(values.index)
    # A row with numbered entries is named for its place in a table, not for a channel.
    if given is None or (values.ndim == 1 and not is_row and len(wanted) > 1):
        return values
    order = order_of(given, wanted, f"The channels of {name}")
    return values.to_numpy()[..., order] if is_row or values.ndim == 2 else values.to_numpy()
