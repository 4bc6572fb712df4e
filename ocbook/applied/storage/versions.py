"""Files of earlier versions, described as the present one would have written them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ocbook.applied.storage.earlier_laws import from_futures, from_network, from_recurrent
from ocbook.applied.storage.layout import Inconsistent
from ocbook.core.base import Array

Node = dict[str, Any]
Tensors = dict[str, Array]
Step = Callable[[Node, Tensors, str], Node]
EARLIER_LAWS = {"state space": from_network, "recurrent": from_recurrent, "futures": from_futures}
RENAMED = {"framing": "preprocessing", "stand_in": "outputs_only"}  # in version 6


def upgraded(description: Any, version: int, tensors: Tensors) -> Any:
    """A description as the present version would have written it. New tensors join ``tensors``."""
    steps = {1: _from_1, 2: _from_2, 3: _from_3, 5: _from_5}  # version 5 only added a kind
    for start, step in steps.items():
        if version <= start:
            description = _applied(step, description, tensors, "model")
    return description


def _applied(step: Step, node: Any, tensors: Tensors, path: str) -> Any:
    """The description after ``step`` has changed each object in it, the innermost first."""
    if isinstance(node, list):
        return [_applied(step, item, tensors, f"{path}.{j}") for j, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    node = {key: _applied(step, item, tensors, f"{path}.{key}") for key, item in node.items()}
    return step(node, tensors, path) if "kind" in node else node


def _from_5(node: Node, tensors: Tensors, path: str) -> Node:
    if node["kind"] == "uncertainty":
        node["state_variance"] = None
        node["weight_root"] = None
        tensors.pop(str(node.pop("information_root", None)), None)
    if node["kind"] == "operator inference":
        node |= {"modes": None, "basis": None}
    if node["kind"] in [*EARLIER_LAWS]:
        node = _as_law(node, tensors, path)
    if node["kind"] == "framing":
        node["kind"] = "preprocessing"
    return {RENAMED.get(key, key): item for key, item in node.items()}


def _as_law(node: Node, tensors: Tensors, path: str) -> Node:
    """Every array moves, so take them all out, and put the new ones under their own paths."""

    def taken(item: Any, path: str) -> Any:
        if item == path and tensors[path].dtype.itemsize != 8:
            raise TypeError  # arithmetic would hide it
        return tensors.pop(path) if item == path else item

    def stored(item: Any, path: str) -> Any:
        if not isinstance(item, np.ndarray):
            return item
        tensors[path] = item
        return path

    try:
        with np.errstate(all="ignore"):  # whatever is not finite is refused later
            converted = EARLIER_LAWS[node["kind"]](_leaves(taken, node, path))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Inconsistent(f"the parts of {path} do not fit together") from None
    return _leaves(stored, converted, path)


def _leaves(change: Callable[[Any, str], Any], node: Any, path: str) -> Any:
    """The description with each value that is no list or object changed."""
    if isinstance(node, list):
        return [_leaves(change, item, f"{path}.{j}") for j, item in enumerate(node)]
    if isinstance(node, dict):
        return {key: _leaves(change, item, f"{path}.{key}") for key, item in node.items()}
    return change(node, path)


def _from_3(node: Node, tensors: Tensors, path: str) -> Node:
    if node["kind"] == "uncertainty":
        node.setdefault("by_age", None)
    return node


def _from_2(node: Node, tensors: Tensors, path: str) -> Node:
    kind = node["kind"]
    if kind in ("koopman", "state space"):
        node |= {"choices": {"kind": "choices", "entries": []}, "past": 0, "stand_in": False}
        node["framing"] = {"kind": "framing", "logs": {}, "conditions": [], "start": 0}
    if kind == "state space":
        node["uncertainty"] = None
    if kind == "koopman":
        means = (tensors.get(f"{path}.{side}_channels.mean", ()) for side in ("output", "input"))
        node["D"] = f"{path}.D"
        tensors[node["D"]] = np.zeros([*map(np.size, means)])
    if kind == "uncertainty":
        tensors[f"{path}.by_age"] = _pool_ages(node, tensors)
        node |= {"unseen_variance": None, "by_age": f"{path}.by_age"}
    if kind in ("interpolated", "affine"):
        node["names"] = []
    if kind == "regressions":
        node |= {"state_names": [], "input_names": []}
    if kind == "channels":
        node["limits"] = f"{path}.limits"
        tensors[node["limits"]] = np.full(
            (2, np.size(node.get("names", ()))), [[-np.inf], [np.inf]]
        )
    if kind == "custom":
        node["witness"] = f"{path}.witness"
    return node


def _from_1(node: Node, tensors: Tensors, path: str) -> Node:
    if node["kind"] == "state space":
        node |= {"substeps": 1, "knees": None}
    return node


def _pool_ages(node: Node, tensors: Tensors) -> Array:
    """Versions 1 and 2 hold covariances for each age. Pool them, and return the multiples."""
    try:
        rows, counts = (tensors.pop(node.pop(key)) for key in ("age_rows", "age_counts"))
        roots = np.split(tensors[node["process_root"]], np.cumsum(rows))[:-1]
        weighted = zip(roots, counts / counts.sum(), strict=True)
        pooled = tensors[node["process_root"]] = np.vstack(
            [r * share**0.5 for r, share in weighted]
        )
        outputs = tensors[node["output_variance"]]
        tensors[node["output_variance"]] = outputs[-1]
        steps = [np.sum(root[:, :1] ** 2) for root in (*roots, pooled)]  # in the first state
        sizes = np.column_stack([steps, outputs[:, : len(tensors[node["sensor_variance"]])]])
        return np.divide(sizes, sizes[-1], out=np.ones(sizes.shape), where=sizes[-1] > 0)[:-1]
    except (LookupError, TypeError, ValueError):
        raise Inconsistent("its covariances do not fit their age groups") from None
