"""The paper's model at a fixed order, with every weight moved by NUTS."""
