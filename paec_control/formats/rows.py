"""A table's rows as segments: what their status, dates, languages and other columns say."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.cells import unescape
from paec_control.formats.dates import Order, readings
from paec_control.formats.tables import Record, read_records
from paec_control.formats.tally import REJECTED, UNREVIEWED, Tally
from paec_control.types import Segment

# What a status column may say, by the reason to skip the row. The first that matches counts.
_STATUSES = {
    reason: re.compile(words)
    for reason, words in {
        REJECTED: r"(reject|declin|den(y|ied)|refus|deprecat|obsolet|forbid|supersed|outdat|delet"
        r"|remov|inactiv|invalid|incorrect|wrong|bad|do not use|abgelehnt|veraltet|rejet).*",
        UNREVIEWED: r"(needs?|not|non|nicht|to|in|for|under|awaiting) .*|no|n|false|0|nein|non|new"
        r"|un(approved|reviewed|confirmed|translated|verified|checked|finished)|initial|draft|fuzzy"
        r"|pending.*|review|todo|wip|open|proposed|suggest.*|mt|machine.*|pre ?translated"
        r"|entwurf|offen|neu|brouillon",
        None: r"|(approv|accept|translat|review|confirm|verif|valid|check|complet|publish|releas"
        r"|final|finish|proofread|sign|lock|activ|prefer|admit|correct|current|updat|edit).*"
        r"|ok|okay|done|good|live|ready|yes|y|x|true|1|ja|oui"
        r"|freigegeben|geprüft|übersetzt|bestätigt|fertig|approuvée?|traduite?",
    }.items()
}
# What parts the words of a status.
_BETWEEN_WORDS = re.compile(r"[\s_-]+")


def read_table(
    path: Path, languages: tuple[str, str], encoding: str = "utf-8"
) -> Iterator[Segment]:
    """Two columns, source then target, or any number under a header that names the two."""
    tally = Tally(path, languages)
    records = _accepted(read_records(path, languages, encoding, tally), tally)
    for (line, record), date in _dated(records, languages, tally):
        codes = record.get("source language"), record.get("target language")
        sides = (
            tally.sides([code or own for code, own in zip(codes, languages, strict=True)])
            if any(codes)
            else (0, 1)
        )
        if not sides:
            continue
        if record.get("escaped"):
            record = {role: unescape(cell) for role, cell in record.items()}
        elif context := record.pop("context", "").strip():
            record["context"] = context
        plural = record.get("plural", "").strip()
        if plural and not (plural.isdecimal() and len(plural) < 3):
            raise PaecError(
                f"{tally.place(line)}: the plural form must be a number such as 0 or 1, "
                f"not {plural!r:.40}; correct it, or rename the column"
            )
        texts = record.get("source", ""), record.get("target", "")
        yield tally.segment(
            line,
            source=texts[sides[0]],
            target=texts[sides[1]],
            context=record.get("context"),
            plural=int(plural) if plural else None,
            date=date,
        )
    tally.report()


def _accepted(records: Iterable[Record], tally: Tally) -> Iterator[Record]:
    for line, record in records:
        written = record.get("status", "")
        if not (reasons := _reasons_to_skip(written)):
            raise PaecError(
                f"{tally.place(line)}: the status {written!r:.40} does not say whether to use the "
                "row; write approved, draft or rejected, or rename the column"
            )
        if reason := "fuzzy" if record.get("fuzzy") else reasons[0]:
            tally.skip(reason)
        else:
            yield line, record


@functools.lru_cache(64)
def _reasons_to_skip(written: str) -> list[str | None]:
    status = _BETWEEN_WORDS.sub(" ", unicodedata.normalize("NFKC", written).casefold()).strip()
    return [reason for reason, words in _STATUSES.items() if words.fullmatch(status)]


def _dated(
    records: Iterable[Record], languages: tuple[str, str], tally: Tally
) -> Iterator[tuple[Record, str | None]]:
    """From a date such as 01/02/2024 on, rows wait for one such as 15/02/2024 to show the order."""
    orders: set[Order | None] = set()
    waiting: list[tuple[Record, dict[Order | None, str]]] = []
    doubtful: Record | None = None
    for record in records:
        written = record[1].get("date", "").strip()
        dates = readings(written, languages) if written else {}
        if written and not dates:
            raise _unclear(record, tally)
        if len(dates) == 1:
            orders |= dates.keys() - {None}
        elif len(set(dates.values())) > 1:
            doubtful = doubtful or record
        if doubtful and len(orders) > 1:
            raise _unclear(doubtful, tally)
        waiting.append((record, dates))
        if orders or not doubtful:
            for ready, own in waiting:
                yield ready, next((own[order] for order in (*orders, *own) if order in own), None)
            waiting.clear()
    if doubtful and waiting:
        raise _unclear(doubtful, tally)


def _unclear(record: Record, tally: Tally) -> PaecError:
    return PaecError(
        f"{tally.place(record[0])}: the date {record[1]['date'].strip()!r:.40} is not clear; "
        "write it as 2024-12-31, or rename the column"
    )
