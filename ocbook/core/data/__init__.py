"""Runs of samples, their channels and conditions, and delay windows."""
