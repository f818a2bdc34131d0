"""Constraints on a density, as linear rows on its weights."""
