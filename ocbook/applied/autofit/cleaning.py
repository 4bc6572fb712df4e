"""Choose what a fit takes for the states, where they are sparse or noisy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ocbook.applied.autofit.comparison import GOOD_ENOUGH, Errors, select
from ocbook.applied.autofit.dictionary_fits import affordable, fit_dictionary, is_learned
from ocbook.applied.autofit.gaps import measured_stretches, with_states
from ocbook.applied.autofit.setup import Setup
from ocbook.applied.autofit.simulator import Simulator, shoot
from ocbook.applied.simulator.flow import without_window
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.data.windows import Windows
from ocbook.core.dictionaries import Compressed, Dictionary
from ocbook.core.models.choices import Choice
from ocbook.core.models.koopman import Model


def with_gaps_settled(setup: Setup, dictionaries: Sequence[Dictionary | None]) -> Setup:
    """Keep the guessed states, cut them out, or, for a given dictionary, improve them."""
    windows = setup.everything.windows
    held = setup.holding_out()
    span = windows.delays + windows.stride
    everywhere = len(held.samples.windows.pairs)
    filled = _rival(held, dictionaries)
    found = {"filled": filled}
    real = replace(held.samples.windows, x=held.samples.windows.measured)
    # With no other sensor, cutting wastes nothing, and a guess deep in a gap is worth little.
    blind = windows.outputs_only or not setup.train.output_names
    in_gaps = blind and measured_stretches(setup.train) is not setup.train
    least = setup.everything.width if in_gaps else everywhere / 4
    if len(real.pairs) >= least and everywhere > 4 * setup.everything.width:
        found["left out"] = _rival(_cut(held, span), dictionaries)
    candidates = reversed(found.items()) if in_gaps else found.items()
    best = select("gaps in the states", candidates, held.scorer, held.scorer.evidence, margin=0.5)
    if len(found) > 1:
        setup = replace(setup, choices=(*setup.choices, best.choice))
    if best.value is not filled:
        return _cut(setup, span)
    if None in dictionaries or best.error <= GOOD_ENOUGH:
        return setup
    with threadpool_limits(1, "blas"):
        flow = shoot(held, held.scorer, best.value)
    return setup if flow is None else cleaned(setup, flow, flow.scorer.compared(best.value))


def _cut(setup: Setup, span: int) -> Setup:
    measured = replace(setup.train, states=setup.train.readings or setup.train.states)
    return replace(setup.on(measured.complete(span), setup.validation), imputation_errors=None)


def _rival(setup: Setup, dictionaries: Sequence[Dictionary | None]) -> Model:
    """The best of the models that cost little."""
    polynomials, room = affordable(setup.samples)
    given = [each for each in dictionaries if each is not None and not is_learned(each)]
    given = [each for each in given if each.size(setup.samples.seen_width) <= room]
    cheap = [*polynomials, *given, *([Compressed(room)] if room > 0 else [])]
    fits = ((repr(each), fit_dictionary(setup, each).matrices) for each in cheap)
    return setup.everything.model(setup.best("", fits, setup.scorer).value)


def cleaned(setup: Setup, flow: Simulator, rival: Errors) -> Setup:
    """The setup with every run's states replaced by its path, if the flow beat its rival."""
    paths = flow.paths
    better = flow.errors.beats(rival)
    outcome = "paths of a fitted flow" if better else "not cleaned"
    setup = replace(setup, choices=(*setup.choices, Choice("states", outcome, flow.reason(rival))))
    if paths is None or not better:
        return setup

    def clean(runs: Trajectories) -> Trajectories:
        samples = without_window(setup.samples_of(runs))
        rows = samples.windows.rows
        x = samples.windows.x.copy()
        x[rows] = paths.through(samples, rows).x
        return with_states(runs, x, samples.windows.preprocessing)

    setup = setup.on(clean(setup.train), setup.validation and clean(setup.validation))
    all_read = flow.errors.counts.any(axis=0).all()
    if setup.imputation_errors is None or not (all_read and _is_checked(setup.everything.windows)):
        return setup
    return replace(
        setup,
        imputation_errors=np.minimum(
            setup.imputation_errors, flow.errors.by_channel[: len(setup.imputation_errors)]
        ),
    )


def _is_checked(windows: Windows) -> bool:
    """Whether most times in a run have a reading in some run. Elsewhere a flow can do anything."""
    return 2 * len(np.unique(windows.position[windows.read])) > windows.position.max()
