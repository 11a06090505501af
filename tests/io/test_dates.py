from datetime import datetime, timedelta

import pytest
from babel.dates import format_date

from gmcrf.io.dates import LANGUAGES, find_date, writes_day_first


@pytest.mark.parametrize(
    "text, moment",
    [
        ("Posted on March 5th, 2024 by Ada", "2024-03-05T00:00Z"),
        ("Tue, 05 Mar 2024 14:30:09 +0530", "2024-03-05T14:30:09+05:30"),
        ("2024-03-05T14:30:00.123-08:00", "2024-03-05T14:30-08:00"),
        ("Sept. 5, 2024 at 12:15 a.m.", "2024-09-05T00:15Z"),
        ("5 March 2024 · 2:05pm", "2024-03-05T14:05Z"),
        ("le 1er août 2024 à 9h30", "2024-08-01T09:30Z"),
        ("05-Mar-2024 10:00", "2024-03-05T10:00Z"),
        ("05.03.24", "2024-03-05T00:00Z"),
        ("3/25/2024", "2024-03-25T00:00Z"),
        ("发表于2024年3月5日", "2024-03-05T00:00Z"),
        ("1709649000000", "2024-03-05T14:30Z"),
    ],
)
def test_forms(text, moment):
    assert find_date(text).moment().isoformat() == datetime.fromisoformat(moment).isoformat()


@pytest.mark.parametrize("language", [*LANGUAGES, "en", "ja", "zh", "ko", "vi", "ar", "hi", "nb", "bg", "ca"])
def test_what_babel_writes_is_read_back(language):
    for month in range(12):
        day = datetime(2023, 1, 14) + timedelta(days=31 * month)
        for form in ("long", "full"):
            text = " ".join(format_date(day, form, language).split())
            assert find_date(text, language).moment().date() == day.date(), text


def test_a_month_is_known_in_a_page_that_declares_another_language():
    assert find_date("5 de março de 2024", "en").month == find_date("5 марта 2024", "xx-YY").month == 3


@pytest.mark.parametrize(
    "text", ["Python 3.11.2", "2024-13-45", "30 February 2024", "12 apples 2024", "10.0.12.2024", "2024"]
)
def test_other_numbers_are_not_dates(text):
    assert find_date(text) is None


def test_what_is_left_open():
    either, yearless = find_date("01/02/2024"), find_date("Feb 29")
    assert either.either_way and (either.moment(True).month, either.moment(False).month) == (2, 1)
    assert yearless.moment() is None and yearless.moment(year=2023) is None and yearless.moment(year=2024).day == 29
    assert writes_day_first("en-GB") and writes_day_first("fr") and not writes_day_first("en-US")
