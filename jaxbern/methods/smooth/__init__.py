"""The default fit of one variable. `estimate` gives the steps in order."""
