"""An output-constrained Koopman model in continuous time that follows a parameter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ocbook.core.base import Array, Result, listed, summary_table
from ocbook.core.linalg import modes_where
from ocbook.core.models.koopman import Model
from ocbook.parametric.dependence import Interpolated, as_given, locate

if TYPE_CHECKING:
    import pandas as pd


def without_growth(rates: Array) -> Array:
    """These rates with Re λ taken off each growing mode, which keeps its centre."""
    rank = len(rates)
    values, left, right = modes_where(rates[:, :rank], lambda values: values.real > 0)
    neutral = rates.copy()
    neutral[:, :rank] -= (right * values.real @ left).real
    neutral[:, rank] -= (right * (values.real / values) @ left).real @ rates[:, rank]
    return neutral


@dataclass(frozen=True, eq=False, repr=False)
class ParametricModel(Result):
    """dψ/dt = A(μ) ψ + B(μ) u and y = W_h(μ) ψ, with one dictionary and one scaling for all μ.

    Attributes:
        family: The rates of change of whitened ψ, then the standardised outputs, as a function
            of μ. It acts on ``encode`` · (ψ, u), and ``decode`` turns those rates into dψ/dt.
        trained: The model at each training value, with that value's ``dt`` and uncertainty.
        grows: Whether the training runs need a growing mode. If not, any that interpolation
            brings in is made neutral, unless you ask to ``extrapolate``.

    >>> systems = [oc.systems.Mems(k1=k1, k3=0) for k1 in (1, 3)]
    >>> model = oc.fit_parametric([1, 3], [s.simulate(9) for s in systems], oc.Polynomial(1))
    >>> model.generator(2)[1, :2].round(4)  # −k₁ and −c
    array([-2. , -0.4])
    >>> print(model.evaluate(2, dt=np.pi / 1.4).K[0, 0].round(4))  # half a swing leaves −e^(−π/7)
    -0.6384
    """

    family: Interpolated
    encode: Array
    decode: Array
    trained: tuple[Model, ...]
    grows: bool

    def generator(self, mu: ArrayLike, *, extrapolate: bool = False) -> Array:
        """A(μ) in your units.

        Returns:
            (size, size), with a last row of zeros.
        """
        rates = self._matrices(mu, extrapolate)[0]
        return self.decode @ rates @ self.encode[:, : len(self.decode)]

    def evaluate(
        self, mu: ArrayLike, dt: float | None = None, *, extrapolate: bool = False
    ) -> Model:
        """The ordinary model with K = exp(A(μ) dt), for inputs held between samples.

        Its uncertainty, and ``dt`` by default, come from the nearest training value.
        """
        rates, readout = self._matrices(mu, extrapolate)
        points = self.family.parameters
        span = np.ptp(points, axis=0)
        point = locate(self.family, mu, extrapolate=True)
        distances = np.linalg.norm((points - point) / np.where(span, span, 1), axis=1)
        nearest = self.trained[distances.argmin()]
        dt = nearest.dt if dt is None else dt
        if not (isinstance(dt, Real) and 0 < float(dt) < np.inf):
            raise ValueError(f"dt must be a positive number, the time between samples: {dt!r}.")
        size, rank = self.decode.shape
        width = len(self.encode)
        outputs = nearest.output_channels
        rates = np.pad(rates, [(0, width - rank), (0, 0)])
        change = (scipy.linalg.expm(rates * dt) - np.eye(width))[:rank]
        step = self.decode @ change @ self.encode
        W_h = outputs.scale[:, None] * readout @ self.encode[:, :size]
        W_h[:, -1] += outputs.mean
        if uncertainty := nearest.uncertainty:  # the model's errors add up like a random walk
            root = uncertainty.process_root * np.sqrt(dt / nearest.dt)
            uncertainty = replace(uncertainty, process_root=root)
        K, B = np.eye(size) + step[:, :size], step[:, size:]
        return replace(nearest, K=K, B=B, W_h=W_h, dt=float(dt), uncertainty=uncertainty)

    def to_frame(self) -> pd.DataFrame:
        """A summary of the model."""
        values = listed(tuple(str(as_given(point)) for point in self.family.parameters))
        rows = self.trained[0].to_frame()["value"]
        shared = rows.filter(["states", "outputs", "inputs", "size (rows of ψ)"])
        return summary_table({**shared, "trained at μ": values})

    def _matrices(self, mu: ArrayLike, extrapolate: bool) -> tuple[Array, Array]:
        rates, readout = np.vsplit(self.family(mu, extrapolate), [self.decode.shape[1]])
        return rates if self.grows or extrapolate else without_growth(rates), readout
