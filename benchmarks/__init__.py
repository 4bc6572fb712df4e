"""Measurements too long for a chapter. Run them with ``python -m benchmarks``."""
