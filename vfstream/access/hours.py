"""Weekly hours, such as "mon-fri 08:00-18:00, sat 22:00-02:00". They follow the clock on the wall."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from vfstream.errors import VfstreamError

MAX_LENGTH = 500

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES
_TIME = r"(\d\d?)(?:[:.]([0-5]\d))?"
_EXAMPLE = 'write them as in "mon-fri 08:00-18:00, sat 22:00-02:00"'
_SPELLINGS = (
    (r"\bdaily\b|\bevery day\b", "mon-sun"),
    (r"\bweekdays\b", "mon-fri"),
    (r"\bweekends?\b", "sat-sun"),
    (r"days\b", "day"),
    (r"\band\b|[&/]", ","),
    (r"\s*(?:[-\u2010-\u2015]|\bto\b|\bthrough\b)\s*", "-"),
    (r";(?=[\s,;]*\d)", ","),
)


class _Period(NamedTuple):
    """No days means every day, and no times the whole day."""

    days: list[int]
    times: list[tuple[int, int]]


@dataclass(frozen=True)
class Hours:
    text: str
    """In one spelling, which parses to the same hours."""
    minutes: int
    """A bit for each minute of the week, from Monday 00:00."""

    def cover(self, moment: datetime) -> bool:
        return bool(self.minutes >> (moment.weekday() * _DAY_MINUTES + moment.hour * 60 + moment.minute) & 1)


@lru_cache(1024)
def parse_hours(text: str) -> Hours:
    """Times belong to the days before them, and a span that passes midnight to the day on which it starts.

    Earlier releases stored hours that start with a time and then name days, such as "9-17; mon-fri". They may mean
    times for the days after them, so they hold only where both readings do.
    """
    if len(text) > MAX_LENGTH:
        raise VfstreamError(f"hours are {MAX_LENGTH} characters at most")
    plain = text.casefold()
    for pattern, spelling in _SPELLINGS:
        plain = re.sub(pattern, spelling, plain)
    words: list[str] = []
    periods = [_Period([], [])]
    # A semicolon before a day ends a list of days, so that "sun; mon 9-17" gives all of Sunday.
    for word in re.findall(r";|[^\s,;]+", plain):
        days, times = periods[-1]
        if word[0].isdigit():
            start, end = _times(word)
            words.append(f"{', ' if times else ' '}{start // 60:02}:{start % 60:02}-{end // 60:02}:{end % 60:02}")
            times.append((start, end))
        elif word == ";":
            words.append("; ")
            periods.append(_Period([], []))
        else:
            ends = [_day(name) for name in word.split("-", 1)]
            words.append((", " if times else "," if days else "") + "-".join(_DAYS[day][:3] for day in ends))
            periods += [_Period([], [])] if times else []
            periods[-1].days.extend((ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1))
    if not (periods := [period for period in periods if any(period)]):
        raise VfstreamError(f"the hours are empty; {_EXAMPLE}")
    minutes = _minutes(periods) if periods[0].days or len(periods) == 1 else _in_both_readings(periods)
    return Hours(" ".join("".join(words).strip("; ").split()), minutes)


def clean_hours(text: str) -> str:
    """The spelling to store. Times for every day stand alone, since "9-17; mon-fri" is not meant to include Sunday."""
    hours = parse_hours(text).text
    if re.match(r"\d.*[a-z]", hours):
        raise VfstreamError(f"in the hours, days come before their times, and every day is `daily`; {_EXAMPLE}")
    return hours


def combined_hours(first: str, second: str) -> str:
    """Hours that hold whenever one of two clean ones does."""
    if not parse_hours(second).minutes & ~parse_hours(first).minutes:
        return first
    return clean_hours(
        "; ".join(f"daily {part}" if part[0].isdigit() else part for part in map(clean_hours, (first, second)))
    )


def _minutes(periods: list[_Period]) -> int:
    minutes = 0
    for days, times in periods:
        for start, end in set(times) or [(0, _DAY_MINUTES)]:
            span = (1 << ((end - start) % _DAY_MINUTES or _DAY_MINUTES)) - 1
            for day in set(days) or range(7):
                minutes |= span << (day * _DAY_MINUTES + start)
    return minutes % (1 << _WEEK_MINUTES) | minutes >> _WEEK_MINUTES


def _in_both_readings(periods: list[_Period]) -> int:
    """The first period has no days. If the last has times of its own, nothing says on which days the first holds."""
    times_first, times = [], periods[0].times
    for before, period in pairwise(periods):
        times_first.append(_Period(period.days, times := before.times or times))
    if periods[-1].times:
        return _minutes(periods[1:]) & _minutes([*times_first, periods[-1]])
    return _minutes(periods) & _minutes(times_first)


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
