"""The error covariances that a model carries."""

from __future__ import annotations

from dataclasses import dataclass

from ocbook.core.base import Array, Immutable


@dataclass(frozen=True, eq=False)
class Covariances(Immutable):
    """How sure a fit is, for the Kalman filter and for standard errors.

    It describes z = (ψ − mean) / scale, without the constant, and standardised outputs. For a
    state-space model, ψ is its state. Each covariance is held as a root R, with covariance RᵀR,
    which stays small for wide data.

    Attributes:
        mean, scale: Of ψ over the training runs, (size − 1,).
        prior_root: The spread of z anywhere along a run.
        start_mean, start_root: The spread of z at the start of a run.
        process_root: The error of a step.
        output_variance: Of y − W_h ψ, (stride · p,).
        sensor_variance: The part of it that is the sensor's own noise, (p,).
        early_readout, early_variance: The same as W_h and its error, on (z, 1), for the older
            samples of a window. Only the first window of a record needs them.
        unseen_variance: The error in each standardised state that no residual shows, (n,): what
            lies off the span of few runs, and the noise that a law with an observer has followed.
        by_age: The variance of a step's error and then of each output's, as multiples of those
            above, (groups, 1 + p). The groups are a run's steps 0, 1 to 2, 3 to 6 and so on. Old
            files lack these two.
        state_variance: The noise in each standardised state's readings, (n,). Old files have none.
        weight_root: The error of the fitted weights, as rows that the model's ``shifted`` takes.
    """

    mean: Array
    scale: Array
    prior_root: Array
    start_mean: Array
    start_root: Array
    process_root: Array
    output_variance: Array
    sensor_variance: Array
    early_readout: Array
    early_variance: Array
    unseen_variance: Array | None
    by_age: Array | None
    state_variance: Array | None = None
    weight_root: Array | None = None
