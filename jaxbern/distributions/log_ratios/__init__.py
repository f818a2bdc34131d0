"""The density of the default fit of compositions, and of the default posterior."""
