"""Users' data and supports, checked once and mapped to the unit scale."""
