"""The two papers' experiments, as `vfstream reproduce` runs them."""
