"""The networks and recurrent models of versions 1 to 5, described as the one law.

These functions take and return descriptions that hold their arrays in place of the names.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from ocbook.core.base import Array

Node = dict[str, Any]
ROOTS = ("prior_root", "start_root", "process_root")
BY_STATE = ("mean", "scale", "start_mean", *ROOTS)


def from_network(model: Node) -> Node:
    """One network gave the change in the states, and the outputs under the mean input."""
    network, knees, substeps = (model.pop(key) for key in ("network", "knees", "substeps"))
    states = model["state_channels"]
    inputs = model["input_channels"]
    n = len(states["mean"])
    values = len(network["biases"][-1])
    mean = np.append(states["mean"], inputs["mean"])
    scale = np.append(states["scale"], inputs["scale"])
    if knees is not None:
        mean[:n] = network["encoder"]["mean"][:n]
        scale[:n] = 1 / network["encoder"]["projection"].diagonal()[:n]
    seen = np.column_stack([np.diag(scale), mean])
    undriven = seen.copy()
    undriven[:, n:-1] = 0
    change = np.eye(n, values) * (substeps * states["scale"] / scale[:n])[:, None]
    rate = _of_network(network, change, seen)
    sensor = _of_network(network, np.eye(values)[n:], undriven)
    return model | {"law": _law(rate, sensor, mean, scale, knees, substeps), "observer": None}


def from_futures(futures: Node) -> Node:
    """Two networks gave the change in a substep and the outputs, with nothing standardised."""
    keys = "rate", "sensor", "knees", "substeps"
    rate, sensor, knees, substeps = (futures.pop(key) for key in keys)
    n = len(rate["biases"][-1])
    p = len(sensor["biases"][-1])
    rate = _of_network(rate, substeps * np.eye(n), np.eye(n, n + 1))
    sensor = _of_network(sensor, np.eye(p), np.eye(n, n + 1))
    law = _law(rate, sensor, np.zeros(n), np.ones(n), knees, substeps)
    return futures | {"law": law, "window": n}


def from_recurrent(model: Node) -> Node:
    """F and H acted on a window in the user's units. With a gain, they read no older states."""
    keys = "F", "H", "V", "D", "features", "seen", "gain"
    F, H, V, D, features, seen, gain = (model.pop(key) for key in keys)
    x, y, u = (model[f"{side}_channels"] for side in ("state", "output", "input"))
    n = len(x["mean"])
    m = len(u["mean"])
    moved = len(F)
    width = V.shape[1]
    lags = model["delays"] * n
    window = model["delays"] * n + model["past"] * m
    if width != window + moved - n + m + 1 or D.shape != (len(y["mean"]), m):
        raise ValueError("V or D does not fit the channels")

    def by_entry(key: str, hidden: float) -> Array:
        window = np.tile(x[key], model["delays"]), np.tile(u[key], model["past"])
        return np.concatenate([*window, np.full(moved - n, hidden), u[key]])

    kept = np.arange(width - 1)
    past = window - lags
    if gain is not None:
        read = np.vstack([F[:, lags:window], H[:, lags:window], V[:, lags:window]]).any(axis=0)
        past = int(np.flatnonzero(read).max(initial=-1)) + 1
        kept = np.r_[:n, window : width - 1 - m, lags : lags + past, width - 1 - m : width - 1]
    mean = by_entry("mean", 0)[kept]
    scale = by_entry("scale", 1)[kept]
    size = len(kept) - m
    # The old (s, u, 1) is to_user · e. The sensor's terms had the mean input.
    to_user = np.zeros((width, len(kept) + 1))
    to_user[kept] = np.column_stack([np.diag(scale), mean])
    to_user[-1, -1] = 1
    undriven = to_user.copy()
    undriven[:, size:-1] = 0

    def terms(outer: Array, old: Array) -> Node:
        outer = np.hstack([outer[:, :width] @ old, outer[:, width:]])
        return _terms(outer, [V @ old] if len(V) else [], features, old[:seen])

    # The rate is the change in z, and the sensor gives standardised outputs.
    rate = terms(F / scale[:moved, None], to_user)
    rate["outer"][:, :moved] -= np.eye(moved)
    rate["outer"][:, len(kept)] -= mean[:moved] / scale[:moved]
    H = np.eye(len(D), F.shape[1]) if model["stand_in"] and not len(H) else H
    sensor = terms(H / y["scale"][:, None], undriven)
    sensor["outer"][:, size : len(kept)] += D * u["scale"] / y["scale"][:, None]
    sensor["outer"][:, len(kept)] += (D @ u["mean"] - y["mean"]) / y["scale"]
    law = _law(rate, sensor, mean, scale, None, 1)
    model |= {"kind": "state space", "law": law, "observer": None}
    past_inputs = [*range(size, size + m), *range(size - past, size)][:past]
    law["carried"] = [*range(size - past - moved), *past_inputs]
    if gain is None:
        return model
    model["observer"] = {"kind": "fixed gain", "gain": gain * x["scale"] / scale[:moved, None]}
    if (known := model["uncertainty"]) is not None:
        columns = np.eye(width - 1 - m)[:, kept[:size]]
        known |= {key: known[key] @ columns for key in BY_STATE if known[key] is not None}
        known["early_readout"] = known["early_readout"] @ scipy.linalg.block_diag(columns, 1)
    return model


def _of_network(network: Node, outer: Array, seen: Array) -> Node:
    return _terms(np.pad(outer, ((0, 0), (seen.shape[1], 0))), [], [network], seen)


def _terms(outer: Array, layers: list[Array], features: list[Node], seen: Array) -> Node:
    node = {"kind": "terms", "outer": outer, "layers": layers, "features": features}
    return node | {"seen": seen if features else None}


def _law(
    rate: Node, sensor: Node, mean: Array, scale: Array, knees: Array | None, substeps: int
) -> Node:
    node = {"kind": "law", "rate": rate, "sensor": sensor, "mean": mean, "scale": scale}
    return node | {"knees": knees, "substeps": substeps, "carried": []}
