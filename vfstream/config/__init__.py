"""The daemon's YAML file."""

from vfstream.config.load import load_config
from vfstream.config.root import Config

__all__ = ["Config", "load_config"]
