"""Densities that change with covariates."""
