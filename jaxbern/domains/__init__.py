"""Where a density lives: an interval or a simplex. A domain holds no data."""
