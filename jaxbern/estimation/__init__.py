"""Point estimates of a density."""
