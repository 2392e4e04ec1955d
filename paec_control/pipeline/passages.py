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
    sources = _cut_like(masked.source, [part.source for part in parts])
    texts = _cut_like(span.unmasked or "", [part.text for part in parts])
    for part, *own_texts in zip(parts, sources, texts, strict=True):
        source, text = map(masked.marked.reveal, own_texts)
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


def _cut_like(whole: str, parts: Sequence[str]) -> list[str]:
    """`whole`, cut where `parts` meet. They differ from it by masks, tags and terms."""
    if len(parts) == 1:
        return [whole]
    places = _places(" ".join(parts), whole)
    cuts = [0]
    for end in itertools.accumulate(len(part) + 1 for part in parts[:-1]):
        cuts.append(max(places[end - 1], cuts[-1]))
    return [whole[start:end].strip() for start, end in itertools.pairwise([*cuts, len(whole)])]


def _places(old: str, new: str) -> list[int]:
    """For each place in `old`, and for its end, the one in `new` that answers to it."""
    places = [len(new)] * (len(old) + 1)
    for _, start, end, new_start, new_end in Levenshtein.opcodes(old, new).as_list():
        for place in range(start, end):
            places[place] = min(new_start + place - start, new_end)
    return places


def _ends(tokens: list[int], spell: Spell, text: str) -> list[int]:
    """Where each token ends in `text`, which differs by restored characters and terms."""
    written = spell(tokens)
    places = _places(written, text)
    lengths = (min(len(spell(tokens[: i + 1])), len(written)) for i in range(len(tokens)))
    return [places[length] for length in itertools.accumulate(lengths, max)]
