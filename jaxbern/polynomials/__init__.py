"""Bernstein polynomials: arrays in, arrays out, no statistics."""
