"""From a function of the evidence to a public check of a model and its runs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from ocbook.core.data.trajectories import Trajectories
from ocbook.theory.evidence import Evidence
from ocbook.theory.verdicts import Check, Finding, unmet
from ocbook.theory.windows import Koopman


def model_check(
    statement: str, source: str, *, needs_outputs: bool = False, needs_x: bool = False
) -> Callable[[Callable[..., Finding]], Callable[..., Check]]:
    """Turn a function of the evidence into the public ``check(model, data)``."""

    def decorate(measure: Callable[..., Finding]) -> Callable[..., Check]:
        def check(model: Koopman, data: Trajectories, *args: Any, **options: Any) -> Check:
            inspect.signature(check).bind(model, data, *args, **options)  # for the right error
            # check_model gathers the evidence once, and hands it to every check.
            evidence = model if isinstance(model, Evidence) else Evidence(model, data)
            if needs_outputs and not len(evidence.W):
                return Check(statement, source, *unmet("there are no outputs"))
            if needs_x and not evidence.starts_with_x:
                return Check(statement, source, *unmet("ψ does not start with x"))
            return Check(statement, source, *measure(evidence, *args, **options))

        outer = inspect.signature(check)
        inner = inspect.signature(measure)
        shown = [*outer.parameters.values()][:2] + [*inner.parameters.values()][1:]
        vars(check)["__signature__"] = outer.replace(parameters=shown)
        return wraps(measure, ("__module__", "__name__", "__qualname__", "__doc__"))(check)

    return decorate
