"""The two papers' experiments, and the training of their shipped models."""
