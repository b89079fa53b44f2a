"""Errors whose message is written for the user."""


class VfstreamError(Exception):
    """Something that the user can put right. The message names the cause, and the fix where there is one."""

    command_hint = ""
    """What a command adds to the message, and a page or a program has no use for."""


class EnrolmentError(VfstreamError):
    """The recordings cannot make a voiceprint."""

    def __init__(self, message: str, take: object = None) -> None:
        super().__init__(message)
        self.take = take
        """The one take to record again, where one is to blame."""


class EnrolAfreshError(EnrolmentError):
    """The takes cannot be added. The message ends in the advice to enrol afresh."""

    command_hint = " (--replace)"


class ModelError(VfstreamError):
    """A model or a calibration is missing, damaged or does not fit the others."""


def explain(error: Exception) -> str:
    """One line for a log or a status."""
    return str(error) if isinstance(error, VfstreamError) else f"{type(error).__name__}: {error}"
