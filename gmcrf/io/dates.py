"""Dates within short texts, in many languages. Month names are those of the Unicode CLDR, through Babel.

Every short text of a page is asked whether it holds a date, so this must take microseconds where it does not.

dateutil's fuzzy parser is no substitute (`benchmarks/feeds.py dates`). Of 869 short texts with a digit from saved
pages, it takes 735 for dates where this takes 391, and needs 112 µs each against 41. Of 228 dates in 19 languages it
reads 35, and this reads all.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import cache, lru_cache
from typing import Any, NamedTuple

LONGEST = 160  # characters of a text that is searched
# Tried after the page's own language and English, since templates often declare the wrong one.
LANGUAGES = ("de", "fr", "es", "pt", "it", "nl", "ru", "pl", "tr", "sv", "da", "cs", "uk", "id", "fi", "hu", "ro", "el")

_DAY, _MONTH, _YEAR = r"(?P<day>[0-3]?\d)", r"(?P<month>[01]?\d)", r"(?P<year>(?:19|20)\d\d)"
_NAME, _ORDINAL = r"(?P<name>[^\s\d!-@\[-`|·•–—]{2,12})\.?", r"(?:st|nd|rd|th|er|º|\.)?"
_FORMS = [
    re.compile(rf"(?<!\d){form}(?!\d)", re.I)
    for form in (
        rf"{_YEAR} ?[-/.年년] ?{_MONTH} ?[-/.月월] ?{_DAY}",
        r"(?<!\.)(?P<first>[0-3]?\d)(?P<mark>[-/.]) ?(?P<second>[0-3]?\d)(?P=mark) ?" + _YEAR,
        r"(?<!\.)(?P<first>[0-3]\d)(?P<mark>[-/.])(?P<second>[0-3]\d)(?P=mark)(?P<year>\d\d)",
        rf"{_DAY}{_ORDINAL}[ /-]?(?:de |of |d['’])?{_NAME},?[ /-]?(?:del? )?{_YEAR}",
        rf"(?<!\w){_NAME} ?{_DAY}{_ORDINAL}(?:, ?| ){_YEAR}",
        rf"{_YEAR}\.?[ -]{_NAME}[ -]{_DAY}(?!:)",
        rf"{_DAY} (?:tháng|thg) {_MONTH},? (?:năm )?{_YEAR}",
        rf"{_MONTH} ?[月월] ?{_DAY} ?[日일]",
        rf"{_DAY}{_ORDINAL} ?(?:de |of )?{_NAME}",
        rf"(?<!\w){_NAME} ?{_DAY}(?!:)",
    )
]
_TIME = re.compile(
    r"\D{1,8}?([012]?\d)[:h]([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)? ?(?:([ap])\.?m\b\.?)? ?(?:UTC|GMT)?"
    r"(?:([+-])(0\d|1[0-4]):?(00|30|45))?",
    re.I,
)
_DIGIT, _EPOCH = re.compile(r"\d"), re.compile(r"(1\d{9})(\d{3})?")


class Date(NamedTuple):
    """A date as it was written. If `either_way`, month and day could be swapped, and the day is taken as first."""

    year: int | None
    month: int
    day: int
    time: timedelta | None
    zone: timezone
    length: int  # in characters
    day_first: bool | None = None  # of a date that is all numbers and shows its order
    either_way: bool = False

    def moment(self, day_first: bool = True, year: int | None = None) -> datetime | None:
        """Convert to a datetime, or to None if there is no such day. The arguments settle what the text left open."""
        month, day = (self.day, self.month) if self.either_way and not day_first else (self.month, self.day)
        with suppress(ValueError):
            return datetime(self.year or year or 0, month, day, tzinfo=self.zone) + (self.time or timedelta())
        return None


def find_date(text: str, language: str = "en") -> Date | None:
    """Find the first date of the fullest form in a text. A time without a zone is taken as UTC."""
    return _search(text, language) if 3 < len(text) <= LONGEST and _DIGIT.search(text) else None


@lru_cache(1024)
def _search(text: str, language: str) -> Date | None:
    if epoch := _EPOCH.fullmatch(text):
        at = datetime.fromtimestamp(int(epoch[1]), UTC)
        return Date(at.year, at.month, at.day, timedelta(seconds=at.timestamp() % 86400), UTC, len(text))
    for form in _FORMS:
        for match in form.finditer(text):
            if (date := _date_of(match, language)) and date.moment(year=2000):
                return date
    return None


def _date_of(match: re.Match[str], language: str) -> Date | None:
    parts = match.groupdict()
    year = int(parts["year"]) if "year" in parts else None
    if year is not None and year < 100:
        year += 1900 if year > 68 else 2000
    day_first, either_way = None, False
    if "first" in parts:
        day, month = int(parts["first"]), int(parts["second"])
        if month > 12:
            day, month, day_first = month, day, False
        elif day > 12 or parts["mark"] == ".":
            day_first = True
        else:
            either_way = day != month
    elif "name" in parts:
        languages = (language, "en", *LANGUAGES) if year else (language, "en")
        name, day = parts["name"].casefold(), int(parts["day"])
        month = next((_months(one)[name] for one in languages if name in _months(one)), 0)
    else:
        day, month = int(parts["day"]), int(parts["month"])
    time, zone, end = None, UTC, match.end()
    if (clock := _TIME.match(match.string, end)) and int(clock[1]) < 24:
        hour = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
        time, end = timedelta(hours=hour, minutes=int(clock[2]), seconds=int(clock[3] or 0)), clock.end()
        if clock[5]:
            zone = timezone(int(clock[5] + "1") * timedelta(hours=int(clock[6]), minutes=int(clock[7])))
    return Date(year, month, day, time, zone, end - match.start(), day_first, either_way)


def _locale(language: str) -> Any:
    from babel import Locale, UnknownLocaleError

    for name in (language.replace("-", "_"), language.partition("-")[0]):
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(name)
    return Locale("en")


@cache
def _months(language: str) -> dict[str, int]:
    """Map a language's month names, whole and shortened, to their numbers."""
    months = _locale(language).months
    names = {
        name.casefold().rstrip(".").split()[-1]: number
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in months[context][width].items()
    }
    for length in (3, 4):  # as in "Sept", where that names one month
        starts: dict[str, int] = {}
        for name, number in names.items():
            starts[name[:length]] = number if starts.get(name[:length], number) == number else 0
        names = {start: number for start, number in starts.items() if number} | names
    return names


def writes_day_first(language: str) -> bool:
    """Whether a language's short dates put the day before the month."""
    pattern = _locale(language).date_formats["short"].pattern
    return pattern.index("d") < pattern.index("M")
