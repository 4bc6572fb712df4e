"""A model in standardised coordinates, where no tolerance depends on the user's units."""

from __future__ import annotations

from dataclasses import dataclass
from types import UnionType

import numpy as np

from ocbook.core.base import Array
from ocbook.core.models.forecaster import Forecaster
from ocbook.core.models.koopman import Model


@dataclass(frozen=True)
class Standardised:
    """z⁺ = A z + B u + drift and ỹ = C z + offset, for z = (ψ − mean) / scale.

    z leaves out the constant, ỹ is the standardised output, and u keeps the user's units.
    """

    mean: Array
    scale: Array
    A: Array
    B: Array
    drift: Array
    C: Array
    offset: Array

    @classmethod
    def of(cls, model: Model) -> Standardised:
        """Standardise by the training data, as far as the model remembers it."""
        require_model(model)
        if model.uncertainty is None:
            of_states = np.tile(model.state_channels.scale, model.delays)
            mean = np.zeros(model.size - 1)
            scale = np.append(of_states, np.ones(len(mean) - len(of_states)))
        else:
            mean = model.uncertainty.mean
            scale = model.uncertainty.scale
        centre = np.append(mean, 1)
        y_mean = np.tile(model.output_channels.mean, model.stride)
        y_scale = np.tile(model.output_channels.scale, model.stride)
        return cls(
            mean,
            scale,
            A=model.K[:-1, :-1] * scale / scale[:, None],
            B=model.B[:-1] / scale[:, None],
            drift=(model.K[:-1] @ centre - mean) / scale,
            C=model.W_h[:, :-1] * scale / y_scale[:, None],
            offset=(model.W_h @ centre - y_mean) / y_scale,
        )

    def in_psi(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Rows that act on (z, 1), and rows that are values of (z, 1), as the same for ψ."""
        weights = left[:, :-1] / self.scale
        return (
            np.column_stack([weights, left[:, -1] - weights @ self.mean]),
            right * np.append(self.scale, 1) + right[:, -1:] * np.append(self.mean, 0),
        )


def lacking_errors(model: Forecaster) -> tuple[str, ...]:
    """A sentence, if the model cannot say how well its weights are known."""
    if model.uncertainty and model.uncertainty.weight_root is not None:
        return ()
    return (
        "This model has no standard errors. One from an older file gets them if it is fitted "
        "again. One that follows a parameter, or has too many weights for its samples, has none.",
    )


def require_model(model: object, kinds: type | UnionType = Model) -> None:
    """Refuse anything that has no K, or is not of the kinds given."""
    if not isinstance(model, kinds):
        raise TypeError(
            f"model must be a Koopman model, but is a {type(model).__name__}. "
            "Use the result of fit_direct, fit_sequential or fit_dynamics."
        )
