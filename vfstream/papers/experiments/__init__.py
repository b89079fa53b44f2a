"""The two papers' experiments, and the training of their shipped models."""

from vfstream.papers.experiments.shipped import train

__all__ = ["train"]
