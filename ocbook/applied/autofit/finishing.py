"""From the winning matrices to the model that the user gets."""

from __future__ import annotations

from dataclasses import replace

from ocbook.applied.autofit.constraints import causal, resting
from ocbook.applied.autofit.gaps import report_poor_imputation, with_imputation_noise
from ocbook.applied.autofit.growth import stabilised
from ocbook.applied.autofit.inputs import report_inputs
from ocbook.applied.autofit.setup import Fit, Setup
from ocbook.applied.uncertainty.covariances import measure_uncertainty
from ocbook.applied.uncertainty.jackknife import with_weight_errors
from ocbook.core.fitting.samples import Matrices
from ocbook.core.models.choices import Choice, Choices
from ocbook.core.models.koopman import Model


def finished(setup: Setup, fit: Fit) -> tuple[Model, Matrices]:
    """The model that the user gets. Its covariances come from before the last solve."""
    samples = setup.everything
    final = fit.again() if setup.held_out and fit.again else fit
    final = final.then(causal(samples, final.matrices))
    if setup.rest is not None:
        final = final.then(resting(samples, final.matrices, setup.rest))
    final = stabilised(setup, final)
    if setup.rest is not None:
        final = final.then(resting(samples, final.matrices, setup.rest, by_constant=True))
    model = setup.everything.model(final.matrices)
    validated = setup.everything.model(fit.matrices) if setup.held_out else model
    train = with_imputation_noise(setup.train, setup.imputation_errors, samples)
    validation = setup.validation and with_imputation_noise(
        setup.validation, setup.imputation_errors, samples
    )
    indexed = not setup.held_out and setup.imputation_errors is None and not samples.windows.lead
    seen = samples.windows if indexed else train
    starts = setup.simulated and setup.samples.windows
    uncertainty = measure_uncertainty(validated, seen, validation, starts)
    unknown: tuple[Choice, ...] = ()
    if not len(samples.fixed.K):
        unknown = report_inputs(samples, model.features)
        unknown += report_poor_imputation(model.state_names, setup.imputation_errors)
    choices = Choices(setup.choices + final.choices + unknown)
    model = replace(model, uncertainty=uncertainty, choices=choices, history=fit.history)
    return with_weight_errors(model, samples.windows), final.matrices
