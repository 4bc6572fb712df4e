"""Saving and loading."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from ocbook.applied.simulator.state_space import StateSpaceModel
from ocbook.applied.storage.coding import Reader, Writer
from ocbook.applied.storage.layout import MODELS, VERSION, Inconsistent
from ocbook.applied.storage.versions import upgraded
from ocbook.core.base import Array, listed
from ocbook.core.dictionaries import Custom
from ocbook.core.models.koopman import Model
from ocbook.parametric import ParametricContinuousModel, ParametricModel

Storable = Model | StateSpaceModel | ParametricModel | ParametricContinuousModel
Function = Callable[..., Any]
Functions = Function | Custom | Mapping[str, Function] | Iterable[Function | Custom]
FIRST_WITH_CHECKSUM = 6


def save(model: Storable, path: str | os.PathLike[str]) -> None:
    """Write any fitted model to one safetensors file, replacing ``path`` only once it is whole.

    Your own functions are not stored, only some of their values. Pass them to ``load`` again.

    >>> from tempfile import TemporaryDirectory
    >>> model = oc.fit_dynamics(oc.Trajectories(0.5 ** np.arange(9), dt=2))
    >>> with TemporaryDirectory() as folder:
    ...     oc.save(model, f"{folder}/decay.safetensors")
    ...     oc.load(f"{folder}/decay.safetensors").K.round(9)[0, 0].item()
    0.5
    """
    if not isinstance(model, Storable):
        raise TypeError(f"model is a {type(model).__name__}. Call save(model, path) with a model.")
    if isinstance(model, ParametricContinuousModel) and model.regressions is None:
        raise ValueError("This model has no operators yet. Call fit first.")
    writer = Writer()
    description = writer.write(model, MODELS, "model")
    try:
        _build(description, writer.tensors, writer.functions)
    except Inconsistent as error:
        raise ValueError(
            f"This model could not be loaded again, so is not saved: {error}."
        ) from None
    header = {"version": VERSION, "functions": writer.labels, "model": description}
    text = json.dumps(header)
    metadata = {"ocbook": text, "sha256": _checksum(text, writer.tensors)}
    content = safetensors.numpy.save(writer.tensors, metadata)

    target = Path(path).expanduser().resolve()
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], functions: Functions = ()) -> Any:
    """Read a model that ``save`` wrote. Nothing in the file is run.

    Args:
        path: The file.
        functions: Your own functions, if the model has any: the ``Custom`` dictionary or what
            made it, a list of several such dictionaries, an interpolator, or ``affine``'s
            mapping. Each must reproduce the values stored for it.

    Returns:
        The model, of the class that was saved.

    >>> from tempfile import TemporaryDirectory
    >>> square = oc.Custom(lambda x: x[:, 0] ** 2)
    >>> model = oc.fit_dynamics(oc.Trajectories(0.5 ** np.arange(9)), square)
    >>> with TemporaryDirectory() as folder:
    ...     oc.save(model, f"{folder}/decay.safetensors")
    ...     oc.load(f"{folder}/decay.safetensors", square).lift([3])
    array([3., 9., 1.])
    """
    path = Path(path).expanduser()
    path.open("rb").close()  # for Python's own errors, which name the file
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = _header(path.name, metadata)
            names = file.keys()
            if any(file.get_slice(name).get_dtype() not in ("F64", "I64") for name in names):
                raise Inconsistent("a tensor is neither float64 nor int64")
            tensors = {name: file.get_tensor(name) for name in names}
        has_checksum = header["version"] >= FIRST_WITH_CHECKSUM or "sha256" in metadata
        if has_checksum and metadata.get("sha256") != _checksum(metadata["ocbook"], tensors):
            raise Inconsistent("its contents do not match its checksum")
        description = upgraded(header["model"], header["version"], tensors)
        return _build(description, tensors, _in_order(functions, header["functions"]))
    except safetensors.SafetensorError:
        raise ValueError(
            f"{path.name!r} is cut short, or is not a model file. Give a whole file that "
            "ocbook's save wrote."
        ) from None
    except (Inconsistent, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{path.name!r} is damaged: {error}. Save the model again.") from None


def _checksum(description: str, tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _header(name: str, metadata: dict[str, str]) -> dict[str, Any]:
    if "ocbook" not in metadata:
        raise ValueError(f"{name!r} is a safetensors file, but not an ocbook model.")
    match json.loads(metadata["ocbook"]):
        case {"version": int(version)} if version > VERSION:
            raise ValueError(
                f"{name!r} has format version {version}, but this ocbook reads only up to version "
                f"{VERSION}. Install a newer ocbook."
            )
        case {"version": int(version), "model": _, "functions": [*labels]} as header:
            if version >= 1 and all(isinstance(label, str) for label in labels):
                return dict(header)
    raise Inconsistent("its description lacks a valid version, model or list of functions")


def _in_order(given: Functions, labels: list[str]) -> list[Function]:
    """One function per label, from any of the forms that ``load`` accepts."""
    if isinstance(given, Mapping):
        order = labels if set(given) == set(labels) else given
        given = [given[label] for label in order]
    functions: list[Function] = []
    for item in given if isinstance(given, Iterable) else [given]:
        for function in item.functions if isinstance(item, Custom) else [item]:
            if not callable(function):
                raise TypeError(f"functions holds {function!r}. Give functions.")
            if function not in functions:
                functions.append(function)
    if len(functions) != len(labels):
        raise ValueError(
            f"This model needs {len(labels)} of your own functions ({listed(tuple(labels))}), but "
            f"{len(functions)} were given. A file holds no code: call load(path, functions) with "
            "those that the model was fitted with."
        )
    return functions


def _build(description: Any, tensors: dict[str, Array], functions: list[Function]) -> Storable:
    reader = Reader(tensors, functions)
    model = reader.read(description, MODELS, "model")
    if reader.unused:
        raise Inconsistent(f"nothing uses the tensor {min(reader.unused)[:60]!r}")
    reader.check_functions()
    return model
