"""What the user is told of the segments of a run: warnings, counts, and records for scripts."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO

from paec_control.progress import counted, log
from paec_control.types import Translation, Unit


class Outcomes:
    """`records` takes a line of JSON for each segment."""

    def __init__(self, files: int, records: BinaryIO | None) -> None:
        self.counts = Counter(files=files, translated=0, exact=0, ok=0, review=0, failed=0, kept=0)
        self._records = records

    def add(
        self,
        file: str,
        lines: Iterable[int],
        units: Iterable[Unit],
        translations: Iterable[Translation],
    ) -> None:
        for line, unit, translation in zip(lines, units, translations, strict=True):
            self.counts[translation.status] += 1
            if translation.status == "failed":
                log.warning(
                    "%s, line %d: not translated: %s", file, line, "; ".join(translation.reasons)
                )
            else:
                self.counts["translated"] += 1
                self.counts["exact"] += translation.exact
            if self._records:
                place = {"context": unit.context, "file": file, "line": line}
                self._records.write(_as_line(translation.record(unit.text) | place))
        if self._records:
            self._records.flush()

    def report(self) -> None:
        counts = self.counts
        log.info(
            "Translated %s in %s, %s by an exact match: %s ok, %s to review, %s failed%s",
            counted(counts["translated"], "segment"),
            counted(counts["files"], "file"),
            f"{counts['exact']:,}",
            f"{counts['ok']:,}",
            f"{counts['review']:,}",
            f"{counts['failed']:,}",
            f"; kept {counted(counts['kept'], 'translation')} from the earlier output"
            * bool(counts["kept"]),
        )


def _as_line(record: object) -> bytes:
    """Also escapes the separators at which some readers would end the line."""
    text = json.dumps(record, ensure_ascii=False)
    return text.translate({c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)}).encode() + b"\n"
