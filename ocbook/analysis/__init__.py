"""Functions of a fitted model: scores, spectrum, state estimates and export."""
