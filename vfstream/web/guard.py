"""Moved to vfstream.web.auth."""

from vfstream.web.auth import read_tokens

__all__ = ["read_tokens"]
