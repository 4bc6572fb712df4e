"""Between a model and its description in JSON, with the arrays set aside as named tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ocbook.applied.storage.consistency import require_consistent
from ocbook.applied.storage.layout import ATTRIBUTES, FUNCTION, KINDS, Inconsistent, Tensor
from ocbook.core.base import Array
from ocbook.core.dictionaries.custom import Functions
from ocbook.parametric.dependence import Affine, Interpolated

JSON_TYPES: dict[Any, Any] = {None: type(None), str: str, bool: bool, int: Integral, float: Real}


class Writer:
    """Describes a model, and collects its tensors and the user's functions on the way."""

    def __init__(self) -> None:
        self.tensors: dict[str, Array] = {}
        self.functions: list[Callable[..., Any]] = []
        self.labels: list[str] = []

    def write(self, value: Any, field: Any, path: str, label: str = "") -> Any:
        """The JSON for ``value``. A tensor is named by its path through the description."""
        for choice in field if isinstance(field, tuple) else (field,):
            if isinstance(choice, Tensor):
                if isinstance(value, np.ndarray):
                    self.tensors[path] = value.astype(choice.dtype, order="C")
                    return path
            elif isinstance(choice, list):
                return [self.write(v, choice[0], f"{path}.{j}", label) for j, v in enumerate(value)]
            elif isinstance(choice, dict):
                if isinstance(value, Mapping):
                    return {
                        k: self.write(v, choice[str], f"{path}.{k}", k) for k, v in value.items()
                    }
            elif choice == FUNCTION:
                if callable(value):
                    return self._place(value, label)
            elif choice in KINDS:
                if isinstance(value, KINDS[choice][0]):
                    return self._object(value, choice, path)
            elif _is(value, choice):
                return None if choice is None else choice(value)
        raise TypeError(f"{path} is {type(value).__name__}, which a model file cannot hold there.")

    def _place(self, function: Callable[..., Any], label: str) -> int:
        if function not in self.functions:
            self.functions.append(function)
            self.labels.append(label)
        return self.functions.index(function)

    def _object(self, value: Any, kind: str, path: str) -> dict[str, Any]:
        if isinstance(value, Functions):
            for function, label in zip(value.functions, value.labels, strict=True):
                self._place(function, label)
        node = {"kind": kind}
        for name, field in KINDS[kind][1].items():
            part = getattr(value, ATTRIBUTES.get(name, name))
            node[name] = self.write(part, field, f"{path}.{name}", name)
        if "witness" not in node and (values := _witness(value)) is not None:
            self.tensors[f"{path}.witness"] = np.ascontiguousarray(values)
        return node


class Reader:
    """Builds a model from a description, checking every step. It runs only ``functions``."""

    def __init__(self, tensors: dict[str, Array], functions: list[Callable[..., Any]]) -> None:
        self.unused = dict(tensors)
        self.functions = functions
        self._witnessed: list[tuple[Any, Array]] = []

    def read(self, node: Any, field: Any, path: str) -> Any:
        """The value that ``node`` describes."""
        for choice in field if isinstance(field, tuple) else (field,):
            if isinstance(choice, Tensor):
                if node == path:
                    return self._tensor(path, choice)
            elif isinstance(choice, list):
                if isinstance(node, list):
                    return tuple(self.read(v, choice[0], f"{path}.{j}") for j, v in enumerate(node))
            elif isinstance(choice, dict):
                if isinstance(node, dict):
                    return {k: self.read(v, choice[str], f"{path}.{k}") for k, v in node.items()}
            elif choice == FUNCTION:
                if _is(node, int) and 0 <= node < len(self.functions):
                    return self.functions[node]
            elif choice in KINDS:
                if isinstance(node, dict) and node.get("kind") == choice:
                    return self._object(node, choice, path)
            elif _is(node, choice):
                return None if choice is None else choice(node)
        raise Inconsistent(f"{path} cannot be {str(node)[:40]}")

    def check_functions(self) -> None:
        """Refuse functions that do not give the values that they gave in the fit."""
        for owner, stored in self._witnessed:
            values = _witness(owner)
            assert values is not None
            if values.shape != stored.shape:
                raise ValueError("The functions differ from those saved: they give other shapes.")
            differs = np.abs(values - stored) > 1e-7 * np.abs(stored).max(axis=0)
            for row, column in np.argwhere(differs):
                name = repr(owner.labels[column]) if isinstance(owner, Functions) else "of μ"
                raise ValueError(
                    f"The function {name} gives {values[row, column]:.9g} where the fitted one gave"
                    f" {stored[row, column]:.9g}. Use the same functions, in the same order."
                )

    def _tensor(self, path: str, form: Tensor) -> Array:
        if (array := self.unused.pop(path, None)) is None:
            raise Inconsistent(f"the tensor {path} is missing")
        if array.dtype != form.dtype or form.shape and array.ndim != len(form.shape.split()):
            raise Inconsistent(f"{path} is {array.dtype} of shape {array.shape}")
        if form.finite and not np.isfinite(array).all():
            raise Inconsistent(f"{path} is not finite")
        return array

    def _object(self, node: dict[str, Any], kind: str, path: str) -> Any:
        cls, fields = KINDS[kind]
        if odd := node.keys() ^ {"kind", *fields}:
            raise Inconsistent(f"{path} lacks, or should not have, {min(odd)[:40]!r}")
        values = {
            ATTRIBUTES.get(name, name): self.read(node[name], field, f"{path}.{name}")
            for name, field in fields.items()
        }
        try:
            built = cls(**{field.name: values.pop(field.name) for field in dataclasses.fields(cls)})
            vars(built).update(values)  # what fitting adds to operator inference
            require_consistent(built)
        except ValueError as error:
            raise Inconsistent(f"in {path}, {error}".rstrip(".")) from None
        if isinstance(built, Functions):
            self._witnessed.append((built, built.witness))
        elif _has_functions(built):
            self._witnessed.append((built, self._tensor(f"{path}.witness", Tensor("* *"))))
        return built


def _is(value: Any, json_type: Any) -> bool:
    if isinstance(value, bool):  # which Python counts as an integer
        return json_type is bool
    return isinstance(value, JSON_TYPES[json_type])


def _has_functions(owner: Any) -> bool:
    return (
        isinstance(owner, Functions)
        or (isinstance(owner, Interpolated) and owner.interpolator is not None)
        or (isinstance(owner, Affine) and any(map(callable, owner.coefficients)))
    )


def _witness(owner: Any) -> Array | None:
    """Values by which to recognise the user's functions in ``owner``, one row per trial."""
    if not _has_functions(owner):
        return None
    if isinstance(owner, Functions):
        return owner(owner.probes)
    if isinstance(owner, Affine):
        return np.array([owner.terms(point)[1] for point in owner.parameters])
    # Interpolators agree at the training values, so try a little way in from each.
    points = owner.parameters + 0.137 * (owner.parameters.mean(axis=0) - owner.parameters)
    return np.array([owner(point).ravel() for point in points])
