"""Koopman models that follow a parameter: ``fit_parametric``."""
