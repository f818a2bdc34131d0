"""Optimisation and root finding, with no knowledge of Bernstein polynomials."""
