"""Rows that were not observed exactly."""
