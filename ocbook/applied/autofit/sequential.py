"""Fit the dynamics, then the output, then the closure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ocbook.applied.autofit.checks import require_room
from ocbook.applied.autofit.dictionary_fits import fit_dictionary, is_learned
from ocbook.applied.autofit.finishing import finished
from ocbook.applied.autofit.linear_checks import with_linear_checks
from ocbook.applied.autofit.window import report_short_window, windowed
from ocbook.core.data.trajectories import Trajectories
from ocbook.core.dictionaries import Dictionary, Neural
from ocbook.core.fitting.estimators import in_three_stages
from ocbook.core.fitting.samples import Matrices, Samples
from ocbook.core.models.choices import Choices
from ocbook.core.models.koopman import Model

STATE = Neural(9)


def fit_sequential(
    train: Trajectories,
    state: Dictionary = STATE,
    output: Dictionary | None = None,
    closure: Dictionary | None = None,
    *,
    validation: Trajectories | None = None,
    delays: int | Literal["auto"] | None = None,
    stride: int = 1,
    log: bool | Sequence[str] = False,
    start: int | None = None,
    stable: bool | None = None,
    rest: Mapping[str, float] | None = None,
    automatic: bool = True,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = True,
) -> Model:
    """Fit ψ = (x, φ_x, φ_y, φ_xy, 1) in the three stages of (20).

    K and W_h have the exact zero blocks of (21): the states never read φ_y or φ_xy, and the
    outputs never read φ_xy. ``model.stages`` holds the model after each stage. The other
    options are those of ``fit_direct``.

    Args:
        train: The runs to learn from.
        state: φ_x, which the states need to advance. Stage 1 does not see the outputs.
        output: φ_y, which the outputs need besides. By default a network with one observable
            for each row of W_h.
        closure: φ_xy, which φ_y needs to advance. By default a network with three observables
            for each output, and three more. ``Polynomial(1)`` leaves any stage empty.

    >>> train = oc.systems.FiniteClosure().simulate(20)
    >>> model = oc.fit_sequential(
    ...     train,
    ...     state=oc.Custom([lambda x: x[:, 0] ** 2]),
    ...     output=oc.Custom([lambda x: x[:, 0] * x[:, 1]]),
    ...     closure=oc.Custom([lambda x: x[:, 0] ** 3]),
    ... )
    >>> [stage.size for stage in model.stages], bool(model.K[:3, 3:5].any())
    ([4, 5, 6], False)
    """
    options = {"automatic": automatic, "stable": stable, "rest": rest, "seed": seed}
    setup = windowed(
        train, validation, delays, stride, log, start, **options, device=device, progress=progress
    )
    p = len(train.output_names)
    if not p:
        raise ValueError("train has no outputs for stages 2 and 3 to fit. Use fit_dynamics.")
    dictionaries = state, output or Neural(stride * p), closure or Neural(3 + 3 * p)
    setup = whole = with_linear_checks(setup, dictionaries)
    if automatic and any(map(is_learned, dictionaries)):
        setup = setup.holding_out()
    unread = setup.validation and all(np.isnan(y).all() for y in setup.validation.outputs)
    if unread and any(map(is_learned, dictionaries)):
        raise ValueError(
            "The validation runs have no output readings to guide stages 2 and 3. "
            "Give validation runs in which the sensor was read."
        )
    for dictionary in dictionaries:
        require_room(setup.samples, dictionary)

    def fit_stage(samples: Samples, dictionary: Dictionary) -> tuple[Model, Matrices]:
        if len(samples.outputs):
            own = replace(setup, everything=samples, choices=())
        else:
            validation = setup.validation and setup.validation.without_outputs()
            train = setup.train.without_outputs()
            own = replace(setup, everything=samples, train=train, validation=validation)
        return finished(own, fit_dictionary(own, dictionary))

    model = in_three_stages(setup.everything, dictionaries, fit_stage)
    choices = tuple(
        replace(choice, decision=f"stage {number}: {choice.decision}")
        for number, stage in enumerate(model.stages, 1)
        for choice in stage.choices
    )
    return report_short_window(whole, whole.train, replace(model, choices=Choices(choices)))
