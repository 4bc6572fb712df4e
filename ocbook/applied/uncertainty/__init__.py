"""Error covariances, the Kalman filter, forecast bands, residual checks and sensors."""
