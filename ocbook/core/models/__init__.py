"""The fitted model, and the forecasts that it makes."""
