"""The default posterior, whose prior takes its base from the default fit."""
