"""Fit many candidates over several seeds, and rank them on validation runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from ocbook.applied.autofit.scorer import Scorer
from ocbook.applied.autofit.window import scorer_of_models
from ocbook.applied.searching.candidates import (
    Candidate,
    common_preprocessing,
    labelled,
    longest_window,
)
from ocbook.applied.searching.running import run_fits
from ocbook.applied.simulator.state_space import Stepping
from ocbook.core.base import Array, Result, require_count
from ocbook.core.data.matching import matched, require_trajectories
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.models.koopman import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Search(Result):
    """Candidates in order of merit, and the best model.

    Attributes:
        model: The best seed's model of the first candidate.
        labels: A name for each candidate.
        sizes: Rows of ψ in each candidate's best model, or 0 if it has no Koopman model.
        errors: Validation forecast errors, (candidates, seeds). A failed fit has an infinite one.
        seconds: CPU time of each fit, (candidates, seeds).
        failures: Why each candidate failed on some seed, or ``""``.

    >>> train, validation, _ = oc.systems.FiniteClosure().simulate(30).split()
    >>> oc.search(train, validation, [oc.Polynomial(2)], progress=False).errors.shape
    (1, 3)
    """

    model: Stepping
    labels: tuple[str, ...]
    sizes: tuple[int, ...]
    errors: Array
    seconds: Array
    failures: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """One row per candidate, with the median, least and greatest error over its seeds."""
        import pandas as pd

        columns = {
            "size": pd.array([size or None for size in self.sizes], dtype="Int64"),
            "error": np.median(self.errors, axis=1),
            "best": self.errors.min(axis=1),
            "worst": self.errors.max(axis=1),
            "seconds": np.median(self.seconds, axis=1),
            "failure": self.failures,
        }
        return pd.DataFrame(columns, pd.Index(self.labels, name="candidate"))

    def _shown(self) -> pd.DataFrame:
        table = self.to_frame()
        figures = "{:.3g}".format
        why = table.failure.str.removeprefix("ValueError: ")
        columns = {
            "size": [size or "" for size in self.sizes],
            "median error": table.error.map(figures).replace("inf", "failed"),
            "worst": why.where(why != "", table.worst.map(figures)),
            "seconds": table.seconds.round(2),
        }
        return table[[]].assign(**columns)


def search(
    train: Trajectories,
    validation: Trajectories,
    candidates: Iterable[Candidate] | Mapping[str, Candidate],
    *,
    seeds: int = 3,
    workers: int | None = None,
    folder: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Search:
    """Fit every candidate with each seed, and rank them by their median validation error.

    That is the error by which fits choose: ``forecast_error``, restarted along runs that are few
    or long. Candidates with different delays all forecast the same samples: those after the
    longest window and latest start. A fit that fails becomes a row with its reason. Ties go to
    the earlier one.

    Args:
        train, validation: The runs to fit, and the runs to choose by. Keep test runs out of both.
        candidates: A list, or a mapping from label to candidate. Each is a dictionary such as
            ``Compressed(6)``, ``None`` for the default, or a dict of arguments such as
            ``{"dictionary": Radial(30), "delays": 3}``. A dict with ``state``, ``output`` or
            ``closure`` goes to ``fit_sequential``, one with ``hidden`` or ``"state_space": True``
            to ``fit_state_space``, and all else to ``fit_direct``.
        seeds: Each candidate is fitted with seeds 0 to ``seeds`` − 1.
        workers: Fits to run at once, each on one thread, and at most one per core. The default
            is one. Inside ``joblib.parallel_config(backend="dask")``, leave it out: the search
            then takes every thread of the cluster.
        folder: Where to keep each finished fit, so that a repeated or interrupted search does only
            what is left. A fit is reused only for the same data, settings, seed and library.
        progress: Show a progress bar.

    >>> train, validation, _ = oc.systems.FiniteClosure().simulate(30).split()
    >>> found = oc.search(train, validation, map(oc.Polynomial, (1, 2, 3)), progress=False)
    >>> found.labels[0], found.model.size
    ('Polynomial(3)', 10)
    """
    require_trajectories("train", train)
    validation = matched(validation, train, "validation", "train")
    require_count("seeds", seeds)
    if workers is not None:
        require_count("workers", workers)
    labels, settings = labelled(candidates, seeds)
    longest = longest_window(settings, train, validation)
    scorer = scorer_of_models(train, validation, longest, common_preprocessing(settings, train))

    errors = np.full((len(labels), seeds), np.inf)
    seconds = np.full(errors.shape, np.inf)
    sizes = np.zeros(errors.shape, dtype=int)
    reasons = np.full(errors.shape, "", dtype=object)
    models: dict[tuple[int, int], Stepping] = {}
    pending = np.full(len(labels), seeds)
    fits = run_fits(train, validation, settings, seeds, workers, folder, progress)
    for job, outcome, duration in fits:
        seconds[job] = duration
        errors[job], reasons[job] = _scored(outcome, scorer)
        if isinstance(outcome, Stepping) and not reasons[job]:
            sizes[job] = outcome.size if isinstance(outcome, Model) else 0
            models[job] = outcome
        pending[job[0]] -= 1
        # Models can be large, so keep only those that may still win.
        order = np.lexsort((errors.min(axis=1) == np.inf, np.median(errors, axis=1)))
        best = errors.argmin(axis=1)
        models = {
            (index, seed): model
            for (index, seed), model in models.items()
            if seed == best[index] and (pending[index] or index == order[0])
        }
    failures = tuple(next(filter(None, row), "") for row in reasons[order])
    ranked = tuple(labels[index] for index in order)
    if not np.isfinite(errors).any():
        details = (f"\n{label}: {why}" for label, why in zip(ranked, failures, strict=True))
        raise ValueError("Every candidate failed." + "".join(details))
    return Search(
        models[order[0], best[order[0]]],
        ranked,
        tuple(sizes[order, best[order]].tolist()),
        errors[order],
        seconds[order],
        failures,
    )


def _scored(outcome: Stepping | str, scorer: Scorer) -> tuple[float, str]:
    """A fit's validation error, or infinity and the reason."""
    if isinstance(outcome, str):
        return np.inf, outcome
    try:
        error = scorer.compared(outcome).mean
    except Exception as failure:  # a user's function may fail on states that it has not met
        return np.inf, f"{type(failure).__name__}: {failure}"
    return (error, "") if np.isfinite(error) else (np.inf, "The forecast overflowed.")
