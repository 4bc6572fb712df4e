"""The soft logarithm, which takes readings that noise has carried to zero or below."""

from __future__ import annotations

import numpy as np

from ocbook.core.base import Array


def soft_log(x: Array, knees: Array | float | None) -> Array:
    """knee · asinh(x / knee), which is x below the knee and logarithmic above it."""
    return x if knees is None else knees * np.arcsinh(x / knees)


def soft_exp(z: Array, knees: Array | float | None) -> Array:
    """The inverse of ``soft_log``."""
    return z if knees is None else knees * np.sinh(z / knees)


def logarithm(x: Array, knee: float) -> Array:
    """``soft_log``, scaled and shifted to be log x far above the knee, or everywhere if it is 0."""
    return soft_log(x, knee) / knee + np.log(knee / 2) if knee else np.log(x)


def exponential(z: Array, knee: float) -> Array:
    """The inverse of ``logarithm``."""
    return soft_exp(knee * (z - np.log(knee / 2)), knee) if knee else np.exp(z)


def is_positive_but_for_noise(least: Array, high: Array) -> Array:
    """Whether each channel's least reading is at most a little below zero, beside a high one."""
    return least > -0.1 * high
