"""The default fit of compositions, for one lane and in float64."""
