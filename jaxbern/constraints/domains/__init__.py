"""The two kinds of data with their constraints, behind what the methods need of either."""
