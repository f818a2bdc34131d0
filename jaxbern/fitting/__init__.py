"""The public estimators: read the input, hand it to a method, and raise if that failed."""
