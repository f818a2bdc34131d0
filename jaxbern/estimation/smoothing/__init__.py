"""The default fit: many smooth estimates, averaged, and written as one density."""
