"""Times as people type and read them."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from vfstream.errors import VfstreamError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_FIRST_YEAR = 1970
_FIRST, _LAST = 1.0, datetime(9999, 12, 30, tzinfo=UTC).timestamp()
"""A right's dates are kept between these, so that they can be shown again in any time zone."""


def parse_time(text: str, zone: tzinfo | None = None, *, ahead: bool = False) -> float:
    """A span such as 2h, before now or `ahead`, or ISO 8601, which is in `zone` (the machine's) unless it names one."""
    text = text.strip()
    try:
        if span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text):
            moment = time.time() + float(span[1]) * _UNIT_SECONDS[span[2]] * (1 if ahead else -1)
        else:
            start_of_day, days = re.subn(r"(?<=[T ])24:00(:00)?(?![:.\d])", "00:00", text)
            parsed = datetime.fromisoformat(start_of_day) + timedelta(days=days)
            if ahead and parsed.year < _FIRST_YEAR:
                raise VfstreamError(f"{text[:40]!r} is in the year {parsed.year}; write the year in full, as in 2027")
            moment = parsed.replace(tzinfo=parsed.tzinfo or zone).timestamp()
        if ahead:
            local_time(moment, zone)
            moment = min(max(moment, _FIRST), _LAST)
    except (ValueError, OverflowError, OSError):
        raise VfstreamError(
            f"{text[:40]!r} is not a time; write 2026-03-01, 2026-03-01T18:30, or 30m, 2h or 7d"
        ) from None
    return moment


def local_time(moment: float, zone: tzinfo | None = None) -> str:
    return datetime.fromtimestamp(moment, UTC).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")
