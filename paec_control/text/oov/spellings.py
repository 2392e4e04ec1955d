"""How a memory spells the words that hold a letter the vocabulary lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence

from paec_control.text.oov.typography import Typography
from paec_control.text.oov.unknowns import Unknown, shared_context

_ENOUGH_LETTERS = 3


class Spellings:
    """Counts of (letters before, piece, letters after), such as ("", "Ä", "nderun"); and the
    typography of some `targets`."""

    def __init__(
        self, counts: Mapping[tuple[str, str, str], int] | None = None, targets: Sequence[str] = ()
    ) -> None:
        self.counts = Counter(counts or {})
        self.typography = Typography(targets)

    def add(self, oov: Unknown) -> None:
        if oov.is_inside_word:
            before, after = oov.letters_around
            self.counts[before, oov.piece, after] += 1

    def has(self, oov: Unknown, piece: str | None) -> bool:
        """Whether the memory has that very word with that piece."""
        before, after = oov.letters_around
        return (before, piece, after) in self.counts

    def guess(self, oov: Unknown) -> str | None:
        """The piece that the memory has in the most similar word, if any word is similar."""
        letters = oov.letters_around
        if not any(letters):
            return None
        candidates = [
            (shared + ((before, after) == letters), piece == oov.piece, count, piece)
            for (before, piece, after), count in self.counts.items()
            if (shared := shared_context((before, after), letters)) >= _ENOUGH_LETTERS
            or (before, after) == letters
        ]
        return max(candidates)[-1] if candidates else None
