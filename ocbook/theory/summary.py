"""Every check that needs only a model and its runs."""

from __future__ import annotations

from ocbook.core.data.trajectories import Trajectories
from ocbook.theory import affine, closure, conjugacy, observability, outputs, sequential
from ocbook.theory.evidence import Evidence
from ocbook.theory.verdicts import Checks
from ocbook.theory.windows import Koopman


def check_model(model: Koopman, data: Trajectories) -> Checks:
    """Every statement that can be tested on a model and runs it was not fitted to.

    The first four checks ask whether the model is exact, to within 1 % for a fitted one. The others
    allow three times the error that the model makes on the quantities involved. If that error
    is above 1 %, a statement can still fail, but it cannot hold: it is undecided. Some are
    properties that a system may lack, so "fails" need not mean a poor fit.

    Up to 4,000 samples are used, and ψ may have up to 1,000 rows. Copies of a run add nothing:
    without two distinct samples for each observable, the verdicts are undecided. In finely
    sampled runs, successive readings are taken as far apart as the states need to move.

    >>> system = oc.systems.FiniteClosure()
    >>> oc.theory.check_model(system, system.simulate(20))["Theorem 13"].verdict
    'holds'
    """
    checks = (
        closure.check_independence,
        closure.check_closure,
        closure.check_representation,
        conjugacy.check_modes,
        outputs.check_output_span,
        outputs.check_output_dynamics,
        outputs.check_outputs_in_state_span,
        observability.check_observable_decomposition,
        observability.check_delay_conjugacy,
        observability.check_reconstruction,
        sequential.check_sequential_form,
        affine.check_standardising,
    )
    evidence = Evidence(model, data)
    return Checks([check(evidence, data) for check in checks])
