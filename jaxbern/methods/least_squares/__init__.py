"""Weighted least squares on the empirical cdf (Thongjaem & Ghosh)."""
