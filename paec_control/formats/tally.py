"""What a reader took from one file and what it left, told to the user at the end."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats import limits
from paec_control.languages import match_pair, region_of
from paec_control.progress import counted, log
from paec_control.types import Segment

UNTRANSLATED, UNREVIEWED, REJECTED = "untranslated", "awaiting review", "rejected"
_OTHER_LANGUAGES = "in other languages"
_LANGUAGES_NAMED = 12


class Tally:
    def __init__(self, path: Path, languages: tuple[str, str]) -> None:
        self._path, self._languages = path, languages
        self._skipped: Counter[str] = Counter()
        self._matched: set[tuple[str, str]] = set()
        self._unmatched: dict[str, None] = {}

    def place(self, line: int) -> str:
        return f"{self._path}, line {line}"

    def skip(self, reason: str) -> None:
        self._skipped[reason] += 1

    def sides(self, codes: Sequence[str]) -> tuple[int, int] | None:
        """The places of a unit's source and target among its languages. None skips the unit."""
        if found := match_pair(self._languages, tuple(codes)):
            self._matched.add((codes[found[0]], codes[found[1]]))
        else:
            self.skip_languages(codes)
        return found

    def skip_languages(self, codes: Sequence[str]) -> None:
        self.skip(_OTHER_LANGUAGES)
        if len(self._unmatched) < _LANGUAGES_NAMED:
            self._unmatched |= dict.fromkeys(filter(None, codes))

    def segment(
        self,
        line: int,
        source: str,
        target: str,
        context: str | None = None,
        plural: int | None = None,
        date: str | None = None,
    ) -> Segment:
        limits.require_segment(self._path, line, max(source, target, key=len))
        self._matched = self._matched or {self._languages}
        return Segment(
            source,
            target,
            origin=str(self._path),
            line=line,
            context=context,
            plural=plural,
            date=date,
        )

    def report(self) -> None:
        if self._skipped[_OTHER_LANGUAGES] and not self._matched:
            found = ", ".join(repr(code[:30])[1:-1] for code in self._unmatched)
            raise PaecError(
                f"{self._path} has no unit in both {' and '.join(self._languages)}; "
                f"it has {found or 'no language codes'}"
            )
        if skipped := +self._skipped:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
            log.warning(
                "%s: skipped %s (%s)", self._path, counted(skipped.total(), "unit"), reasons
            )
        for side, wanted in enumerate(self._languages):
            taken = {pair[side] for pair in self._matched}
            others = sorted(c for c in taken if region_of(c) not in (None, region_of(wanted)))
            if others and region_of(wanted):
                log.warning(
                    "%s: took %s where %s is missing", self._path, ", ".join(others), wanted
                )
