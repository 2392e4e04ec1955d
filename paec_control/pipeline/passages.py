"""A span as a reader is shown it: with its markup, and cut where it was decoded in parts."""

import itertools
import re
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Levenshtein

from paec_control.pipeline.hypotheses import Span
from paec_control.text.markup.masking import is_mask
from paec_control.types import Passage

Spell = Callable[[Sequence[int]], str]
"""From token ids to their text."""


def passages_of(span: Span, spell: Spell) -> list[Passage]:
    masked, passages = span.masked, []
    markup = {mask: masked.markup(mark) for mark, mask in masked.masks.items() if is_mask(mask)}
    masks = re.compile(rf"(?:{'|'.join(markup) or '(?!)'})(?!\d)")  # X1, but not in X12
    parts = span.sentences or [span]
    # The span's own checks have the last word. Its sentences only tell where a finding is.
    remaining = {finding.kind for finding in span.findings}
    placed = {finding.kind for part in parts for finding in part.findings}
    unplaced = [finding for finding in span.findings if finding.kind not in placed]
    for part in parts:
        if part is span:
            source, text = map(masked.marked.reveal, (masked.source, span.unmasked or ""))
        else:
            source, text = (masks.sub(lambda m: markup[m[0]], t) for t in (part.source, part.text))
        pieces: tuple[str, ...] = ()
        if part.traced:
            shown = list(part.text)
            for match in masks.finditer(part.text):
                shown[match.start() : match.end()] = markup[match[0]], *[""] * (len(match[0]) - 1)
            ends = _ends(part.traced.tokens, spell, part.text)
            pieces = tuple("".join(shown[a:b]) for a, b in itertools.pairwise([0, *ends]))
        own = [finding for finding in part.findings if finding.kind in remaining]
        findings = (*own, *unplaced)
        if any(finding.fatal for finding in findings):
            text = source
        passages.append(
            Passage(
                source,
                text,
                part.how,
                segment=part.segment,
                traced=part.traced,
                pieces=pieces,
                confidence=part.confidence,
                findings=findings,
            )
        )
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
