"""Run the fits of a search, each on one thread, leaving out those that a folder holds."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from typing import Any

import numpy as np

from ocbook.applied.autofit.direct import fit_direct
from ocbook.applied.autofit.sequential import fit_sequential
from ocbook.applied.autofit.state_space import fit_state_space
from ocbook.applied.searching.candidates import (
    Options,
    dictionaries,
    is_sequential,
    is_state_space,
)
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Neural


def run_fits(
    train: Trajectories,
    validation: Trajectories,
    settings: list[Options],
    seeds: int,
    workers: int | None,
    folder: str | PathLike[str] | None,
    progress: bool,
) -> Iterator[tuple[tuple[int, int], Stepping | str, float]]:
    """Each (candidate, seed) as it finishes, with its model or reason for failing, and its time."""
    import joblib
    from tqdm import tqdm

    from ocbook.applied.searching.checkpoints import Checkpoints

    kept = None if folder is None else Checkpoints(folder, train, validation)
    total = len(settings) * seeds
    left = []
    with tqdm(total=total, desc="Search", disable=not progress, leave=False) as bar:
        for index, seed in np.ndindex(len(settings), seeds):
            if found := kept and kept.load(settings[index], seed):
                yield (index, seed), *found
                bar.update()
            else:
                left.append(joblib.delayed(_fit)((index, seed), train, validation, settings[index]))
        n_jobs = workers and min(workers, joblib.cpu_count())
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        for (index, seed), outcome, seconds in parallel(left):
            # Saving here, not in the workers, spares a cluster the need for a shared disk.
            if kept and isinstance(outcome, Stepping):
                kept.save(settings[index], seed, outcome, seconds)
            yield (index, seed), outcome, seconds
            bar.update()


def _fit(
    job: tuple[int, int], train: Trajectories, validation: Trajectories, options: Options
) -> tuple[tuple[int, int], Stepping | str, float]:
    fit: Any = fit_direct
    if is_state_space(options):
        fit = fit_state_space
    elif is_sequential(options):
        fit = fit_sequential
    options = {name: value for name, value in options.items() if name != "state_space"}
    # A dictionary that is left to its default may turn out neural.
    with _one_thread(any(isinstance(given, Neural | None) for given in dictionaries(options))):
        start = time.thread_time()
        try:
            outcome = fit(train, **options, validation=validation, seed=job[1], progress=False)
        except Exception as error:
            outcome = f"{type(error).__name__}: {error}"
        return job, outcome, time.thread_time() - start


@contextmanager
def _one_thread(neural: bool) -> Iterator[None]:
    """Hold the numerical libraries to one thread, so that workers do not compete for cores."""
    import scipy.linalg  # noqa: F401  (a library's threads can be limited only once it is loaded)
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        if neural:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with threadpool_limits(1):
            yield
