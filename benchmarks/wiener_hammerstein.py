"""The default ``fit_state_space`` on the Wiener-Hammerstein circuit. Its peers are a part apart."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import ocbook as oc
from benchmarks.environments import call
from benchmarks.record import Row, record
from benchmarks.trial import timed

GIVEN = 50  # samples of the test record that a model may start from
SEEDS = range(3)
Simulator = Callable[[oc.Trajectories], np.ndarray]


def measured(fit: Callable[[oc.Trajectories], Simulator], short: bool) -> Row:
    """The seconds that a fit takes, and the error of its free run through the test record."""
    train, test = oc.load_driven("wiener_hammerstein").values()
    if short:
        train, test = train.between(0, 2500), test.between(0, 500)
    simulate, seconds = timed(lambda: fit(train))
    truth = test.outputs[0][GIVEN:, 0]
    misfit = np.asarray(simulate(test))[-len(truth) :] - truth
    return {"millivolts": float(f"{1000 * np.sqrt(np.mean(misfit**2)):.4g}"), "seconds": seconds}


def ours(seed: int, short: bool) -> Row:
    """Fit in this process."""

    def fit(train: oc.Trajectories) -> Simulator:
        dictionary = oc.Polynomial(1) if short else None
        model = oc.fit_state_space(train, dictionary, seed=seed, progress=False)
        return lambda test: model.predict_from(test, GIVEN - 1).outputs[0, :, 0]

    return measured(fit, short)


def main(short: bool) -> None:
    """Record one row per seed."""
    jobs = [{"seed": seed, "short": short} for seed in (SEEDS[:1] if short else SEEDS)]
    record(
        "wiener_hammerstein",
        [{"package": "ocbook"} | row for row in call("ocbook", "wiener_hammerstein:ours", jobs)],
        short=short,
        method="fit_state_space(train) with no options. The error is the root mean square of a "
        f"free run after the test record's first {GIVEN} samples. Times are CPU seconds.",
    )
