"""Weekly hours, such as "mon-fri 08:00-18:00, sat 22:00-02:00". They follow the clock on the wall."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from vfstream.errors import VfstreamError

MAX_LENGTH = 500

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES
_TIME = r"(\d\d?)(?:[:.]([0-5]\d))?"
_EXAMPLE = 'write them as in "mon-fri 08:00-18:00, sat 22:00-02:00"'


@dataclass(frozen=True)
class Hours:
    text: str
    """In one spelling, which parses to the same hours."""
    spans: tuple[tuple[int, int], ...]
    """The start of each, in minutes from Monday 00:00, and its length."""

    def cover(self, moment: datetime) -> bool:
        minute = moment.weekday() * _DAY_MINUTES + moment.hour * 60 + moment.minute
        return any((minute - start) % _WEEK_MINUTES < length for start, length in self.spans)


@lru_cache(1024)
def parse_hours(text: str) -> Hours:
    """Times belong to the days before them, and a span that passes midnight to the day on which it starts."""
    if len(text) > MAX_LENGTH:
        raise VfstreamError(f"hours are {MAX_LENGTH} characters at most")
    plain = re.sub(r"\s*[-\u2010-\u2015]\s*", "-", text.casefold().replace("daily", "mon-sun"))
    plain = re.sub(r";(?=[\s,;]*\d)", ",", plain)
    words: list[str] = []
    spans: list[tuple[int, int]] = []
    days: list[int] = []
    timed = False
    # A semicolon before a day ends a list of days, so that "sun; mon 9-17" gives all of Sunday.
    for word in [*re.findall(r";|[^\s,;]+", plain), ";"]:
        if word[0].isdigit():
            start, end = _times(word)
            length = (end - start) % _DAY_MINUTES or _DAY_MINUTES
            spans += [(day * _DAY_MINUTES + start, length) for day in days or range(7)]
            words.append(f"{', ' if timed else ' '}{start // 60:02}:{start % 60:02}-{end // 60:02}:{end % 60:02}")
            timed = True
        elif word == ";":
            spans += [] if timed else [(day * _DAY_MINUTES, _DAY_MINUTES) for day in days]
            words.append("; ")
            days, timed = [], False
        else:
            ends = [_day(name) for name in word.split("-", 1)]
            words.append((", " if timed else "," if days else "") + "-".join(_DAYS[day][:3] for day in ends))
            days = [*([] if timed else days), *((ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1))]
            timed = False
    if not spans:
        raise VfstreamError(f"the hours are empty; {_EXAMPLE}")
    return Hours(" ".join("".join(words).strip("; ").split()), tuple(spans))


def clean_hours(text: str) -> str:
    """The spelling to store. Times for every day stand alone, since "9-17; mon-fri" is not meant to include Sunday."""
    hours = parse_hours(text).text
    if re.match(r"\d.*[a-z]", hours):
        raise VfstreamError(f"in the hours, days come before their times, and every day is `daily`; {_EXAMPLE}")
    return hours


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 2 and day.startswith(name):
            return number
    raise VfstreamError(f"{name!r} in the hours is not a day of the week; {_EXAMPLE}")


def _times(word: str) -> tuple[int, int]:
    if found := re.fullmatch(f"{_TIME}-{_TIME}", word):
        start, end = (int(found[n]) * 60 + int(found[n + 1] or 0) for n in (1, 3))
        if start == end:
            raise VfstreamError(f"{word!r} in the hours ends when it starts; a whole day is 00:00-24:00")
        # Whoever types 9-5, 8:30-4:30 or 1-5 means the afternoon.
        if len(found[3]) == 1 and (end < start < 13 * 60 or found[1] in ("1", "2", "3", "4", "5")):
            raise VfstreamError(f"{word!r} in the hours would be at night; write 09:00-17:00, or 22:00-06:00")
        if start < _DAY_MINUTES and end <= _DAY_MINUTES:
            return start, end
    raise VfstreamError(f"{word!r} in the hours is not a span of the 24-hour clock; {_EXAMPLE}")
