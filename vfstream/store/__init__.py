"""The database: people, their sealed audio and voiceprints, their rights, the audit log, and what doors remember."""

from vfstream.access.lockout import Lockout
from vfstream.store.audit import Entry, LogFilter
from vfstream.store.errors import NameTakenError, NoStoreError, StoreError, UnknownPersonError
from vfstream.store.roster import Person
from vfstream.store.store import Store

__all__ = [
    "Entry",
    "Lockout",
    "LogFilter",
    "NameTakenError",
    "NoStoreError",
    "Person",
    "Store",
    "StoreError",
    "UnknownPersonError",
]
