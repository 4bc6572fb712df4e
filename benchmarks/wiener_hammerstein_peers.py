"""deepSI and jax-sysid on the Wiener-Hammerstein circuit, which takes them some minutes.

ocbook's own rows for this record are in the part ``driven``.
"""

from __future__ import annotations

import importlib

import numpy as np

import ocbook as oc
from benchmarks.environments import call, peer_versions
from benchmarks.record import Row, record
from benchmarks.trial import timed

GIVEN = 50  # samples of the test record that a model may start from
STATES = 6  # the circuit's true order, which ocbook has to find for itself
ITERATIONS = {"deepSI": 10_000, "jax-sysid": 1000}  # as in their READMEs


def peer(package: str, iterations: int, short: bool) -> Row:
    """Fit in this process, and run freely through the test record."""
    name = package.lower().replace("-", "_")
    method = importlib.import_module(f"benchmarks.methods.with_{name}")
    train, test = oc.load_driven("wiener_hammerstein").values()
    if short:
        train, test = train.between(0, 2500), test.between(0, 500)
    simulate, seconds = timed(lambda: method.fit(train, iterations=iterations, states=STATES))
    truth = test.outputs[0][GIVEN:, 0]
    misfit = np.asarray(simulate(test))[-len(truth) :] - truth
    return {"millivolts": float(f"{1000 * np.sqrt(np.mean(misfit**2)):.4g}"), "seconds": seconds}


def main(short: bool) -> None:
    """Record one row per package. A short run spares the large download of jax."""
    rows = []
    for package, iterations in ({"deepSI": 3} if short else ITERATIONS).items():
        job = {"package": package, "iterations": iterations, "short": short}
        rows += call(package, "wiener_hammerstein_peers:peer", [job])
    record(
        "wiener_hammerstein_peers",
        rows,
        short=short,
        method=f"Each is given the true order, {STATES}, and has one seed and no tuning. deepSI "
        "trains a SUBNET with its default networks, and keeps the iterate that validates best. "
        "jax-sysid trains the residual network of its README, with 12 units in each part, by that "
        "many steps of Adam and then of L-BFGS. Each finds its first state from the test record's "
        f"first {GIVEN} samples. Times are CPU seconds.",
        versions={package: peer_versions()[package] for package in ITERATIONS},
    )
