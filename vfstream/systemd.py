"""systemd's notify protocol, a reload that can fail, and log lines for its journal."""

import logging
import os
import signal
import socket
import sys
from contextlib import suppress

from vfstream.errors import VfstreamError

log = logging.getLogger(__name__)

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


def notify(*assignments: str) -> None:
    """Such as "READY=1". Does nothing outside systemd."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            _send("\n".join(" ".join(assignment.split()) for assignment in assignments), address)
        except OSError as error:
            log.warning("cannot notify systemd: %s", error)


def request_reload(pid: int, seconds: float) -> bool:
    """Sends a daemon SIGHUP, and returns whether it took the config. A signal alone cannot fail `systemctl reload`."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.bind(_reload_address(pid).replace("@", "\0"))
            channel.settimeout(seconds)
            os.kill(pid, signal.SIGHUP)
            return channel.recv(100) == b"applied"
    except OSError as error:
        raise VfstreamError(f"no answer from a daemon with the process id {pid}: {error.strerror or error}") from error


def answer_reload(*, applied: bool) -> None:
    """Any local user could be listening, so the cause of a refusal goes only to the log."""
    with suppress(OSError):  # nobody waits after a plain SIGHUP
        _send("applied" if applied else "refused", _reload_address(os.getpid()))


def _reload_address(pid: int) -> str:
    return f"@vfstream-reload-{pid}"


def _send(message: str, address: str) -> None:
    """An address that starts with @ is in Linux's abstract namespace."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def watchdog_seconds() -> float | None:
    """How long systemd waits for a sign of life, if it expects one from this process."""
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 or None


class _JournalFormatter(logging.Formatter):
    """The journal adds the time, and takes each line's priority from its prefix."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_PRIORITIES.get(record.levelno, 2)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def log_to_stderr(*, verbose: bool) -> None:
    stderr = os.fstat(2)
    journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler = logging.StreamHandler(sys.stderr)
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JournalFormatter() if journal else plain)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("vfstream").setLevel(logging.DEBUG if verbose else logging.INFO)
