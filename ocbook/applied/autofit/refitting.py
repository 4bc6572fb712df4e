"""Let more samples join a fit that has been trained."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

from ocbook.core.fitting.samples import Matrices
from ocbook.core.models.koopman import Model

Linear = TypeVar("Linear", Matrices, Model)


def moved(fitted: Linear, before: Linear, after: Linear) -> Linear:
    """K + K(after) − K(before) for least squares K(·), and W_h and B likewise.

    So more samples join a fit without losing what training had gained on least squares.
    """
    K, W_h, B = (
        getattr(fitted, name) + (getattr(after, name) - getattr(before, name))
        for name in ("K", "W_h", "B")
    )
    return replace(fitted, K=K, W_h=W_h, B=B)
