"""The spans of a unit that are translated on their own, and how a reader is shown them."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from paec_control.pipeline.decoder import Draft
from paec_control.text.markup.masking import Masked, is_mask
from paec_control.types import Passage

Spell = Callable[[Sequence[int]], str]


@dataclass
class Span:
    masked: Masked
    draft: Draft
    text: str | None = None
    """The translation, with tokens for its markup."""

    def passages(self, spell: Spell | None) -> list[Passage]:
        """`spell` gives the text of tokens, if their `pieces` are wanted."""
        masked, passages = self.masked, []
        markup = {mask: mark.text for mark, mask in masked.masks.items() if is_mask(mask)}
        masks = re.compile(rf"(?:{'|'.join(markup) or '(?!)'})(?!\d)")
        for draft in self.draft.leaves():
            texts = draft.source, draft.text
            source, text = (masks.sub(lambda match: markup[match[0]], text) for text in texts)
            if draft is self.draft:
                source, text = map(masked.marked.reveal, (masked.source, self.text or ""))
            pieces: tuple[str, ...] = ()
            if spell and draft.traced:
                shown = list(draft.text)
                for match in masks.finditer(draft.text):
                    shown[match.start() : match.end()] = (
                        markup[match[0]],
                        *[""] * (len(match[0]) - 1),
                    )
                ends = _ends(draft.traced.tokens, spell, draft.text)
                pieces = tuple("".join(shown[a:b]) for a, b in itertools.pairwise([0, *ends]))
            passages.append(Passage(source, text, draft.how, draft.segment, draft.traced, pieces))
        return passages


def _ends(tokens: list[int], spell: Spell, text: str) -> list[int]:
    """Where each token ends in `text`, which differs by restored characters and terms."""
    written = spell(tokens)
    places = [len(text)] * (len(written) + 1)
    for _, start, end, new_start, new_end in Levenshtein.opcodes(written, text).as_list():
        for place in range(start, end):
            places[place] = min(new_start + place - start, new_end)
    lengths = (min(len(spell(tokens[: i + 1])), len(written)) for i in range(len(tokens)))
    return [places[length] for length in itertools.accumulate(lengths, max)]
