"""What a model is worth, and what it says: scores and the spectrum."""
