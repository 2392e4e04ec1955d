"""Dates as files write them, in the one form that a store compares."""

import re
from datetime import UTC, datetime

# A day with the year first, or with dots and the year last.
_DAY = re.compile(
    r"(?P<year>\d{4})[./-](?P<month>\d\d?)[./-](?P<day>\d\d?)(?!\d)"
    r"|(?P<first>\d\d?)\.(?P<second>\d\d?)\.(?P<last>\d{4})"
)


def utc_date(text: str) -> str | None:
    """From ISO 8601, 2024/12/31 or 31.12.2024, with or without a time. No zone means UTC."""
    text = text.strip()
    if day := _DAY.match(text):
        year, month = day["year"] or day["last"], day["month"] or day["second"]
        # ISO 8601 wants two digits for the hour.
        time = re.sub(r"^ (?=\d:)", " 0", text[day.end() :].removesuffix(" UTC"))
        text = f"{year}-{month:0>2}-{day['day'] or day['first']:0>2}{time}"
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
