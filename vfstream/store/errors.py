"""What can go wrong with a store."""

from vfstream.errors import EnrolmentError, VfstreamError


class StoreError(VfstreamError):
    """The store cannot be opened, read or written."""


class NoStoreError(StoreError):
    """There is no store at that place, and the caller asked not to create one."""

    def __init__(self, name: str) -> None:
        super().__init__(f"there is no store at {name}; enrol someone first, or name the store with --store")


class EmptiedError(StoreError):
    """The store's file has lost its contents."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"the store {name} is empty although its key exists, so it has lost its contents; run `vfstream restore` "
            "with a backup, or remove the file to start with nobody enrolled"
        )


class DamagedError(StoreError):
    """A person's data fails its integrity check."""


class NameTakenError(EnrolmentError):
    command_hint = " (--replace)"

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is enrolled already; choose another name, or replace the enrolment")


class NoVoiceError(EnrolmentError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is waiting to enrol, and has no voice yet")


class UnknownPersonError(VfstreamError):
    command_hint = "; `vfstream list` shows who is"

    def __init__(self, name: str) -> None:
        super().__init__(f"nobody is enrolled as {name!r}")
