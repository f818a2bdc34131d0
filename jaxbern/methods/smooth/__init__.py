"""The default fit of one variable. `steps` gives its steps in order."""
