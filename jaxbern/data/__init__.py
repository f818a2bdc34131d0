"""Observations, as the methods take them."""
