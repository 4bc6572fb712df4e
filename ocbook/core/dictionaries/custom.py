"""Observables that the user writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ocbook.core.base import Array, Immutable

Observable = Callable[[Array], Array]


@dataclass(frozen=True, init=False)
class Custom:
    """Your own observables, as a list of functions or a mapping from name to function.

    Each takes states of shape (samples, n) in your units and returns shape (samples,). With
    delays it takes (samples, delays · n), newest sample first. Leave out x and the constant.

    >>> square = oc.Custom({"x1²": lambda x: x[:, 0] ** 2})
    >>> model = oc.fit_dynamics(oc.systems.FiniteClosure().simulate(20), square)
    >>> model.observable_names, model.eigenvalues.real.round(6)
    (('x1', 'x2', 'x1²', '1'), array([ 1.  ,  0.9 ,  0.81, -0.8 ]))
    >>> square.size(2)
    1
    """

    functions: tuple[Observable, ...]
    labels: tuple[str, ...]

    def __init__(self, functions: Sequence[Observable] | Mapping[str, Observable]) -> None:
        if callable(functions):
            functions = [functions]
        if not isinstance(functions, Mapping):
            functions = {f"custom {j + 1}": function for j, function in enumerate(functions)}
        for label, function in functions.items():
            if not callable(function):
                raise TypeError(f"Observable {label!r} is {function!r}. Give a function of x.")
        vars(self).update(functions=tuple(functions.values()), labels=tuple(map(str, functions)))

    def size(self, width: int) -> int:
        """How many observables this adds."""
        return len(self.functions)

    def build(self, windows: Array, known: tuple[object, ...] = ()) -> Functions:
        """The functions, with their values at a few windows to recognise them by later."""
        probes = windows[np.linspace(0, len(windows) - 1, 16).astype(int)]
        functions = Functions(self.functions, self.labels, probes, np.empty(0))
        return replace(functions, witness=functions(probes))


@dataclass(frozen=True, eq=False)
class Functions(Immutable):
    """The user's functions. A model file stores ``witness``, their values at ``probes``."""

    functions: tuple[Observable, ...]
    labels: tuple[str, ...]
    probes: Array
    witness: Array

    def __len__(self) -> int:
        return len(self.functions)

    def __call__(self, windows: Array) -> Array:
        values = np.empty((len(windows), len(self)))
        for j, (label, function) in enumerate(zip(self.labels, self.functions, strict=True)):
            column = np.asarray(function(windows.copy()))
            if column.shape not in ((len(windows),), (len(windows), 1)) or np.iscomplexobj(column):
                raise ValueError(
                    f"Observable {label!r} returned {column.dtype} values of shape {column.shape} "
                    f"for states of shape {windows.shape}. Return one real number per row, as "
                    "in lambda x: x[:, 0] ** 2."
                )
            values[:, j] = column.ravel()
            if not np.isfinite(column).all():
                where = windows[np.argmin(np.isfinite(column))]
                raise ValueError(
                    f"Observable {label!r} is not finite at the state {where}. "
                    "Define it wherever the data goes."
                )
        return values

    def names(self, state_names: tuple[str, ...]) -> tuple[str, ...]:
        """The user's labels."""
        return self.labels
