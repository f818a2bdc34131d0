"""Maximum likelihood, for intervals and simplexes alike."""
