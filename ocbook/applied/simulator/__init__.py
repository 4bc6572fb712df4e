"""One nonlinear state-space law, its derivatives and its solver."""
