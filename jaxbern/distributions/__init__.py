"""NumPyro distributions."""
