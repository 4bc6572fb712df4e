"""Free runs on fourteen public records beside ARX, and a strongly forced resonator."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

import ocbook as oc
from benchmarks.environments import call
from benchmarks.record import Row, record
from benchmarks.records import RECORDS, Record
from benchmarks.trial import forced, timed

ORDERS = (1, 2, 3, 4, 6, 8, 10, 16, 20, 32, 50)
CHOOSING = 3000  # samples of a free run by which the order of ARX is chosen
FITS = {"fit_state_space": oc.fit_state_space, "fit_direct": oc.fit_direct}
Simulator = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from inputs and the outputs given
Pairs = list[tuple[np.ndarray, np.ndarray]]


def pairs(runs: oc.Trajectories) -> Pairs:
    """The inputs and outputs of each run."""
    return list(zip(runs.inputs, runs.outputs, strict=True))


def miss(simulate: Simulator, u: np.ndarray, y: np.ndarray, given: int) -> float:
    """The root-mean-square error of a free run."""
    with np.errstate(all="ignore"):
        error = np.sqrt(np.mean((simulate(u, y[:given]) - y[given:]) ** 2))
    return float(f"{np.nan_to_num(error, nan=np.inf, posinf=np.inf):.4g}")


def scored(simulate: Simulator, data: Record, given: int) -> Row:
    """The error on each test run, and their mean."""
    errors = {name: miss(simulate, *pairs(run)[0], given) for name, run in data.tests.items()}
    return {"error": float(f"{np.mean([*errors.values()]):.4g}"), "errors": errors}


def arx(runs: Pairs, order: int) -> Simulator:
    """Least squares for y[k] on ``order`` earlier outputs, inputs up to u[k], and a constant."""

    def earlier(values: np.ndarray, first: int, lags: range) -> np.ndarray:
        return np.hstack([values[first - lag : len(values) - lag] for lag in lags])

    def drive(u: np.ndarray, first: int) -> np.ndarray:
        return np.column_stack([earlier(u, first, range(order + 1)), np.ones(len(u) - first)])

    rows = [np.hstack([earlier(y, order, range(order, 0, -1)), drive(u, order)]) for u, y in runs]
    targets = np.vstack([y[order:] for _, y in runs])
    weights = np.linalg.lstsq(np.vstack(rows), targets, rcond=None)[0]
    of_outputs, of_inputs = np.vsplit(weights, [order * targets.shape[1]])

    def simulate(u: np.ndarray, known: np.ndarray) -> np.ndarray:
        y = np.vstack([known, drive(u, len(known)) @ of_inputs])
        for k in range(len(known), len(y)):
            y[k] += y[k - order : k].ravel() @ of_outputs
        return y[len(known) :]

    return simulate


def baseline(name: str, short: bool) -> Row:
    """ARX of the order that best forecasts the last quarter of the training runs, or their mean."""
    data = loaded(name, short)
    runs, given = pairs(data.train), data.given
    cut = len(runs[0][0]) * 3 // 4
    first = [(u[:cut], y[:cut]) for u, y in runs]
    last = [(u[cut - given :][:CHOOSING], y[cut - given :][:CHOOSING]) for u, y in runs]
    fits = {order: arx(first, order) for order in ORDERS if order <= given}
    order = min(fits, key=lambda order: sum(miss(fits[order], *run, given) for run in last))
    mean = np.vstack(data.train.outputs).mean(axis=0)
    rivals = {f"order {order}": arx(runs, order), "the mean": lambda u, known: mean}
    rows = [{"chosen": label} | scored(each, data, given) for label, each in rivals.items()]
    about = {"name": name, "model": "ARX", "unit": data.unit, "samples": sum(data.train.lengths)}
    return about | min(rows, key=lambda row: row["error"])


def loaded(name: str, short: bool) -> Record:
    """A record, or only the beginning of its training runs."""
    data = RECORDS[name]()
    return data._replace(train=data.train.between(0, 400)) if short else data


def ours(name: str, model: str, seed: int, short: bool) -> Row:
    """Fit one of ``FITS`` in this process. A Koopman model is given the window that it needs."""
    data = loaded(name, short)
    warnings.simplefilter("ignore")
    fitted, seconds = timed(lambda: FITS[model](data.train, seed=seed, progress=False))

    def simulate(u: np.ndarray, known: np.ndarray) -> np.ndarray:
        y = np.pad(known, ((0, len(u) - len(known)), (0, 0)))
        run = oc.Trajectories(None, [y], inputs=[u])
        return fitted.predict_from(run, len(known) - 1).outputs[0, 1:]

    given = max(data.given, fitted.delays) if model == "fit_direct" else data.given
    chosen = "; ".join(c.outcome for c in fitted.choices if c.decision in ("model", "dictionary"))
    return {"chosen": chosen, "given": given, "seconds": seconds} | scored(simulate, data, given)


def forced_resonator(short: bool) -> Row:
    """The lightly damped resonator under forces of ±2, scored on new starts and forces."""
    runs = 20 if short else 100
    model, seconds = timed(lambda: oc.fit_state_space(forced(runs, 2, seed=0), progress=False))
    row = {"name": "forced MEMS", "model": "fit_state_space", "seconds": seconds}
    return row | {"n_step": round(oc.score(model, forced(runs, 2, seed=1)).n_step, 6)}


def fitted_row(name: str, model: str, seed: int, short: bool) -> Row:
    """The row of one fit, from a process of its own."""
    job = {"name": name, "model": model, "seed": seed, "short": short}
    return {k: v for k, v in call("ocbook", "driven:ours", [job])[0].items() if k != "short"}


def main(short: bool) -> None:
    """Record one row per record, model and seed."""
    rows = []
    for name in ["tanks", "gas furnace"] if short else RECORDS:
        seeds = range(1 if short else 5 if name == "tanks" else 3)
        rows += [baseline(name, short), fitted_row(name, "fit_direct", 0, short)]
        rows += [fitted_row(name, "fit_state_space", seed, short) for seed in seeds]
    record(
        "driven",
        [*rows, forced_resonator(short)],
        short=short,
        method="An error is the root mean square of a free run after the samples given, averaged "
        "over a record's test runs. Both fits have no options. Times are CPU seconds on one "
        "thread. Each fit has a process of its own, whose peak memory includes its libraries. "
        f"ARX has the order, up to {ORDERS[-1]} and to the samples given, that best forecasts the "
        "last quarter of the training runs. Where the training mean does better, it stands in.",
    )
