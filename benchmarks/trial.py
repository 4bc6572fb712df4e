"""One timed and scored fit, done the same way for every package."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

import ocbook as oc
from benchmarks.environments import call
from benchmarks.record import Row

T = TypeVar("T")

COMPARED = ("MEMS, printed", "MEMS, light damping", "clock, oscillating")
TIMING = "Times are CPU seconds on one thread, after a small untimed fit that loads the code."

_warm: set[str] = set()


@cache
def example(system: str, seed: int) -> tuple[oc.Trajectories, ...]:
    """The training, validation and test runs of one example."""
    return oc.systems.EXAMPLES[system].simulate(300, seed=seed).split(seed=seed)


def forced(runs: int, force: float, seed: int) -> oc.Trajectories:
    """Runs of the lightly damped resonator under random forces within ±``force``."""
    system = oc.systems.Mems()
    inputs = np.random.default_rng(seed).uniform(-force, force, (runs, system.steps + 1, 1))
    return system.simulate(runs, seed=seed, inputs=inputs)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """What ``work`` returns, and the CPU seconds it took."""
    start = time.process_time()
    result = work()
    return result, float(f"{time.process_time() - start:.4g}")


def trial(package: str, system: str, seed: int, settings: Row, scored_on: str) -> Row:
    """Fit in this process, and score on the ``"validation"`` or the ``"test"`` runs."""
    method = importlib.import_module(f"benchmarks.methods.with_{package}")
    train, validation, test = example(system, seed)
    if package not in _warm:
        method.fit(train[:12], validation[:4], seed, **shortened(settings))
        _warm.add(package)
    model, seconds = timed(lambda: method.fit(train, validation, seed, **settings))
    scores = oc.score(model, {"validation": validation, "test": test}[scored_on])
    rounded = {name: round(value, 10) for name, value in vars(scores).items()}
    rounded["validation_n_step"] = round(oc.score(model, validation).n_step, 10)
    return {"size": getattr(model, "size", None), **rounded, "seconds": seconds}


def trials(package: str, jobs: list[Row], scored_on: str = "test") -> list[Row]:
    """Run jobs, each a system, seed and settings, in one new process."""
    complete = [{"package": package, **job, "scored_on": scored_on} for job in jobs]
    rows = call(package, "trial:trial", complete)
    for row in rows:
        del row["scored_on"]
        print(f"{package}, {row['system']}, {row['settings']}: {row['n_step']:.5f}", flush=True)
    return rows


def shortened(settings: Row) -> Row:
    """The same settings with hardly any gradient steps."""
    return settings | {name: 3 for name in ("epochs", "steps") if name in settings}
