"""Local float64, batching, and the choice between raising and reporting a status."""
