"""The Dirichlet-process prior of Barrientos, Jara & Quintana, and its samplers."""
