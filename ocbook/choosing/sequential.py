"""Fit the dynamics, then the output, then the closure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ocbook.choosing.checks import require_room
from ocbook.choosing.stage import finished, fit_dictionary, is_learned
from ocbook.choosing.survey import surveyed
from ocbook.choosing.task import Task
from ocbook.choosing.window import report_short_window, windowed
from ocbook.data.channels import Channels
from ocbook.data.trajectories import Trajectories
from ocbook.dictionaries import Dictionary, Neural
from ocbook.fitting.samples import Matrices
from ocbook.models.choices import Choices
from ocbook.models.koopman import Model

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
    task = windowed(
        train, validation, delays, stride, log, start, **options, device=device, progress=progress
    )
    p = len(train.output_names)
    if not p:
        raise ValueError("train has no outputs for stages 2 and 3 to fit. Use fit_dynamics.")
    dictionaries = state, output or Neural(stride * p), closure or Neural(3 + 3 * p)
    task = whole = surveyed(task, dictionaries)
    if automatic and any(map(is_learned, dictionaries)):
        task = task.holding_out()
    unread = task.validation and all(np.isnan(y).all() for y in task.validation.outputs)
    if unread and any(map(is_learned, dictionaries)):
        raise ValueError(
            "The validation runs have no output readings to guide stages 2 and 3. "
            "Give validation runs in which the sensor was read."
        )
    for dictionary in dictionaries:
        require_room(task.samples, dictionary)

    def stage(task: Task, dictionary: Dictionary) -> tuple[Model, Matrices]:
        return finished(task, fit_dictionary(task, dictionary))

    def after(fixed: Matrices) -> Task:
        return replace(task, everything=replace(task.everything, fixed=fixed), choices=())

    first, dynamics = stage(_without_outputs(task), dictionaries[0])
    fixed = replace(dynamics, K=dynamics.K[:-1], B=dynamics.B[:-1])
    second, readout = stage(after(fixed), dictionaries[1])
    third, _ = stage(after(replace(readout, K=fixed.K, B=fixed.B)), dictionaries[2])
    stages = first, second, third
    choices = (
        replace(choice, decision=f"stage {number}: {choice.decision}")
        for number, model in enumerate(stages, 1)
        for choice in model.choices
    )
    model = replace(third, stages=stages, choices=Choices(tuple(choices)))
    return report_short_window(whole, whole.train, model)


def _without_outputs(task: Task) -> Task:
    samples = task.everything
    windows = replace(samples.windows, y=samples.windows.y[:, :0])
    return replace(
        task,
        everything=replace(samples, windows=windows, outputs=Channels.of((), ())),
        train=task.train.without_outputs(),
        validation=task.validation and task.validation.without_outputs(),
    )
