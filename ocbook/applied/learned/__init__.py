"""Better dictionaries: compressed, trained on whole forecasts, or made from a simulator."""
