"""What `paec update` tells of each language."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from paec._revisions import Revision
from paec_control.progress import counted, quoted
from paec_control.store.report import Report
from paec_control.types import Translation

_COUNTS = (
    "due",
    "translated",
    "exact",
    "ok",
    "review",
    "failed",
    "learned",
    "waiting",
    "untranslated",
)
_LINES_SHOWN = 10
_LONGEST_TEXT = 70


class Summary:
    def __init__(self, language: str) -> None:
        self.language, self.counts = language, Counter(dict.fromkeys(_COUNTS, 0))
        self.files: dict[str, int] = {}
        """Those that have changed, or would, with the number of segments due in each."""
        self.segments: list[dict[str, Any]] = []
        self.outdated: list[dict[str, Any]] = []
        self._report = Report()

    @property
    def is_due(self) -> bool:
        return bool(self.files or self.counts["learned"])

    @property
    def has_faults(self) -> bool:
        return bool(self.outdated or self.counts["untranslated"])

    def note_learning(self, report: Report) -> None:
        self._report, self.counts["learned"] = report, report.counts["added"]

    def note_due(self, revision: Revision) -> None:
        self.files[str(revision.job.target)] = len(revision.document.units)
        self.counts["due"] += len(revision.document.units)

    def note_work(
        self, revision: Revision, results: Sequence[Translation], now: Revision, is_written: bool
    ) -> None:
        """`now` is the file as it has been written."""
        if is_written:
            self.files[str(revision.job.target)] = len(results)
        document, lines = revision.document, now.ledger.drafts
        for unit, line, translation in zip(document.units, document.lines, results, strict=True):
            self.counts[translation.status] += 1
            self.counts["due"] += 1
            self.counts["translated"] += translation.status != "failed"
            self.counts["exact"] += translation.exact
            place = {"file": str(revision.job.target), "line": lines.get(unit, line)}
            self.segments.append(translation.record(unit.text) | {"context": unit.context} | place)

    def note_state(self, revision: Revision) -> None:
        file = str(revision.job.target)
        self.counts["waiting"] += len(revision.ledger.drafts)
        self.counts["untranslated"] += sum(e.state == "failed" for e in revision.ledger.entries)
        self.outdated += [{"file": file, "line": n} for n in sorted(set(revision.ledger.outdated))]

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.counts,
            "files": list(self.files),
            "segments": self._riskiest_first(),
            "outdated": self.outdated,
            "not_learned": [row._asdict() for row in self._not_learned()],
            "terms": self._report.terms,
        }

    def lines(self, is_check: bool) -> Iterator[str]:
        yield f"{self.language}: {self._headline(is_check)}"
        if is_check:
            due = [
                f"{file}: {counted(n, 'segment') if n else 'to follow its source'}"
                for file, n in self.files.items()
            ]
            yield from _some(due)
        risky = [each for each in self._riskiest_first() if each["status"] != "ok"]
        yield from _some([_described(each) for each in risky])
        yield from _some(
            [
                f"outdated   {o['file']}:{o['line']}  its source is new, changed or gone"
                for o in self.outdated
            ]
        )
        yield from _some([f"not learned  {row}" for row in self._not_learned()])

    def _headline(self, is_check: bool) -> str:
        counts, parts = self.counts, []
        files = counted(len(self.files), "file")
        if is_check and self.files:
            parts.append(f"{counted(counts['due'], 'segment')} due in {files}")
        elif counts["due"]:
            parts.append(
                f"translated {counted(counts['translated'], 'segment')} and changed {files}: "
                f"{counts['ok']:,} ok, {counts['review']:,} to review, {counts['failed']:,} failed"
            )
        elif self.files:
            parts.append(f"changed {files}")
        if counts["learned"]:
            learned = counted(counts["learned"], "reviewed translation")
            parts.append(f"{learned} to learn" if is_check else f"learned {learned}")
        parts = parts or ["up to date"]
        parts += [f"{len(self.outdated):,} outdated"] if self.outdated else []
        parts += [f"{counts['waiting']:,} awaiting review"] if counts["waiting"] else []
        return "; ".join(parts)

    def _riskiest_first(self) -> list[dict[str, Any]]:
        return sorted(self.segments, key=lambda s: (s["status"] != "failed", -s["risk"]))

    def _not_learned(self) -> list[Any]:
        return [row for row in self._report.rows if row.outcome in ("refused", "conflict")]


def _described(segment: dict[str, Any]) -> str:
    source, translation = (quoted(segment[key], _LONGEST_TEXT) for key in ("source", "translation"))
    place = f"{segment['file']}:{segment['line']}"
    if segment["status"] == "failed":
        return f"failed     {place}  {source}: {' '.join('; '.join(segment['reasons']).split())}"
    return f"risk {segment['risk']:.2f}  {place}  {source} → {translation}"


def _some(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_LINES_SHOWN])
    if len(lines) > _LINES_SHOWN:
        yield f"  … and {len(lines) - _LINES_SHOWN:,} more, which --json lists"
