"""Monte Carlo studies of estimators."""
