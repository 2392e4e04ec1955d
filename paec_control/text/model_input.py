"""A source as a model reads it best: in normal case, and without words in another script."""

from collections.abc import Mapping

from paec_control.text.capitals import (
    all_in_capitals,
    in_normal_case,
    is_in_capitals,
    with_capitals,
)
from paec_control.text.negation import is_negation
from paec_control.text.verbatim import other_script_spans
from paec_control.text.word_masks import with_masks, without_masks

_LETTER = "W"


class ModelInput:
    """`match` is the source of the nearest fuzzy match."""

    def __init__(self, source: str, languages: tuple[str, str], match: str = "") -> None:
        self._source, self._languages = source, languages
        spans = [(a, b, source[a:b]) for a, b in other_script_spans(source, languages[0])]
        masked, self._masks = with_masks(source, spans, _LETTER)
        self.is_in_capitals = is_in_capitals(masked, languages[0])
        self.text, self._emphasised = in_normal_case(masked, languages[0], known=match)

    @property
    def phrases(self) -> list[str]:
        """Those whose translations `restored` needs, to find where capitals go."""
        own = [] if self.is_in_capitals else self._emphasised
        return [phrase for phrase in own if not is_negation(phrase, self._languages[0])]

    def restored(self, output: str, translations: Mapping[str, str]) -> str:
        """The translation of the source, given that of `text`."""
        if self.is_in_capitals:
            output = all_in_capitals(output, self._source, self._languages[1])
        else:
            phrases = {phrase: translations.get(phrase, phrase) for phrase in self._emphasised}
            output = with_capitals(output, phrases, self._languages)
        return without_masks(output, self._masks, self.text) if self._masks else output
