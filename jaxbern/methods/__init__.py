"""The estimators: a problem in, a density out."""
