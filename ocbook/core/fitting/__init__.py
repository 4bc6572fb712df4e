"""The paper's estimators. Each takes samples, returns matrices, and makes no choices."""
