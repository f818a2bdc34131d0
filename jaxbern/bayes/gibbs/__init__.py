"""The paper's model at any order, as a Gibbs sampler on the atoms of G."""
