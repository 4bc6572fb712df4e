"""Free runs on the Silverbox and the cascaded tanks, and a strongly forced resonator."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter, lfiltic

import ocbook as oc
from benchmarks.environments import call, peer_versions
from benchmarks.record import Row, record
from benchmarks.trial import forced, timed

GIVEN = 50  # samples of a test record that a model may start from
SEEDS = range(5)
PEER_SECONDS = 240
ORDERS = (*range(1, 13), 16, 20, 24, 32)
FITS = {
    "linear Koopman": lambda train, seed: oc.fit_direct(train, oc.Polynomial(1), seed=seed),
    "fit_direct": lambda train, seed: oc.fit_direct(train, seed=seed, progress=False),
    "cubic, delays=4": lambda train, seed: oc.fit_state_space(train, oc.Polynomial(3), delays=4),
    "fit_state_space": lambda train, seed: oc.fit_state_space(train, seed=seed),
}
Simulator = Callable[[oc.Trajectories], np.ndarray]


def errors(simulate: Simulator, records: dict[str, oc.Trajectories]) -> dict[str, float]:
    """The root-mean-square error on each test record, in volts."""
    misfits = {
        name: simulate(test)[GIVEN - test.lengths[0] :] - test.outputs[0][GIVEN:, 0]
        for name, test in records.items()
        if name != "train"
    }
    return {name: float(f"{np.sqrt(np.mean(each**2)):.4g}") for name, each in misfits.items()}


def peer(seconds: float, short: bool) -> Row:
    """Train deepSI on the Silverbox, in this process."""
    from benchmarks.methods import with_deepsi

    records = loaded("silverbox", short)
    simulate, seconds = timed(lambda: with_deepsi.fit(records["train"], seconds))
    return {"errors": errors(simulate, records), "seconds": seconds}


def loaded(name: str, short: bool) -> dict[str, oc.Trajectories]:
    """The records of a benchmark, or only their beginnings."""
    records = oc.load_driven(name)
    most = {"silverbox": 2500, "tanks": 200}[name]
    return {key: run.between(0, most) for key, run in records.items()} if short else records


def ours(name: str, model: str, seed: int, short: bool) -> Row:
    """Fit one of ``FITS`` in this process."""
    records = loaded(name, short)
    FITS["cubic, delays=4"](loaded("silverbox", True)["train"], 0)  # untimed: it loads the code
    fitted, seconds = timed(lambda: FITS[model](records["train"], seed))
    found = errors(lambda test: fitted.predict_from(test, GIVEN - 1).outputs[0, :, 0], records)
    chosen = "; ".join(c.outcome for c in fitted.choices if c.decision in ("model", "dictionary"))
    return {"chosen": chosen, "delays": fitted.delays, "errors": found, "seconds": seconds}


def arx(train: oc.Trajectories, order: int) -> Simulator:
    """Least squares for y[k] on ``order`` earlier outputs, inputs up to u[k], and a constant."""
    y, u = train.outputs[0][:, 0], train.inputs[0][:, 0]
    rows = np.arange(order, len(y))[:, None] - np.arange(order + 1)
    regressors = np.hstack([y[rows[:, 1:]], u[rows], np.ones((len(rows), 1))])
    a, b, constant = np.split(np.linalg.lstsq(regressors, y[order:])[0], [order, -1])

    def simulate(test: oc.Trajectories) -> np.ndarray:
        drive, poles = lfilter(b, 1, test.inputs[0][:, 0]) + constant, np.append(1, -a)
        start = lfiltic([1], poles, test.outputs[0][GIVEN - 1 :: -1, 0])
        return lfilter([1], poles, drive[GIVEN:], zi=start)[0]

    return simulate


def best_arx(name: str, short: bool) -> Row:
    """For each test record, the least error of any order. Hindsight favours this baseline."""
    records = loaded(name, short)
    tried = [errors(arx(records["train"], order), records) for order in ORDERS]
    least = {test: min(each[test] for each in tried) for test in tried[0]}
    return {"name": name, "model": "best ARX", "errors": least}


def forced_resonator(short: bool) -> Row:
    """The lightly damped resonator under forces of ±2, scored on new starts and forces."""
    runs = 20 if short else 100
    model, seconds = timed(lambda: oc.fit_state_space(forced(runs, 2, seed=0), progress=False))
    row = {"name": "forced MEMS", "model": "fit_state_space", "seconds": seconds}
    return row | {"n_step": round(oc.score(model, forced(runs, 2, seed=1)).n_step, 6)}


def main(short: bool) -> None:
    """Record one row per data set, model and seed."""
    plan = [("silverbox", "cubic, delays=4", 0), ("silverbox", "linear Koopman", 0)]
    if not short:
        plan += [("tanks", "linear Koopman", 0)]
        plan += [(name, "fit_direct", 0) for name in ("silverbox", "tanks")]
        plan += [
            ("silverbox", "fit_state_space", 0),
            *(("tanks", "fit_state_space", s) for s in SEEDS),
        ]
    rows = [best_arx(name, short) for name in ("silverbox", "tanks")]
    for name, model, seed in plan:
        job = {"name": name, "model": model, "seed": seed, "short": short}
        rows += call("ocbook", "driven:ours", [job])
    job = {"seconds": 1 if short else PEER_SECONDS, "short": short}
    rows += [{"name": "silverbox", "model": "deepSI"} | call("deepSI", "driven:peer", [job])[0]]
    record(
        "driven",
        [
            {k: v for k, v in row.items() if k != "short"}
            for row in (*rows, forced_resonator(short))
        ],
        short=short,
        method=f"Errors are root-mean-square volts of a free run after the first {GIVEN} samples "
        "of each test record. Times are CPU seconds on one thread. Each fit to measured data has "
        "a process of its own, whose peak memory includes its libraries. The best ARX has the "
        f"order, up to {ORDERS[-1]}, that does best on that test record. deepSI trains a SUBNET "
        "with 4 states and its default networks, and keeps the iterate that validates best.",
        versions={"deepSI": peer_versions()["deepSI"]},
    )
