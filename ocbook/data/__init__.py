"""Runs of samples, the tables they come from, and the measured data set."""
