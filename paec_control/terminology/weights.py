"""How much one replaced wording says for a term.

A full vote puts a term into use. Translators also vary their words, restructure, and mistype, so
most replacements get less, and their terms wait for further corrections. benchmarks/paec_terms.py
measures both sides of that trade.
"""

from rapidfuzz.distance import Levenshtein

from paec_control.terminology.comparison import Replacement
from paec_control.terminology.links import Links
from paec_control.terminology.phrases import LONGEST_PHRASE, is_noun
from paec_control.text.boundaries import count_words
from paec_control.text.lexicon import has_lexicon, is_word
from paec_control.text.terms import has_wording

FULL, HALF, THIRD, QUARTER = 1.0, 0.5, 0.34, 0.25
_SURE_LINK, _WEAK_LINK = 0.6, 0.3
_USUAL, _RARE = 0.6, 0.15  # a wording's share of the memory's segments that have the source
_FEWEST_SEGMENTS, _MANY_SEGMENTS = 2, 15  # that tell how the memory translates a term
_FEW_OTHERS = 2  # new words of the sentence, beside the term's
_TYPO_EDITS = 2


def weight_of(found: Replacement, links: Links) -> float:
    """From FULL down to 0, if it shows no term at all."""
    if _is_malformed(found, links.languages[1]):
        return 0
    source, target = found.term
    count, (new, old) = links.shares(source, target, found.replaced)
    if any(links.in_use.honours(found.replaced, term) for term in links.in_use.terms_in(source)):
        count, old = max(count, _FEWEST_SEGMENTS), 1  # a term in use is the usual wording
    is_linked, has_few_others = found.link >= _SURE_LINK, found.others <= _FEW_OTHERS
    is_only_change = found.is_in_place and not found.others
    if " " in source and not is_linked and old < _USUAL:
        return 0

    # The memory's usual wording gives way. The place of the new one is then enough to link it.
    usual = old or (links.usual_strength(source) if " " not in source else 0)
    is_placed = (found.is_in_place and has_few_others) or found.link >= _WEAK_LINK
    if count >= _FEWEST_SEGMENTS and usual >= _USUAL and new <= _RARE and is_placed:
        is_news = not new or (is_only_change and count >= _MANY_SEGMENTS)
        if is_noun(found.term, found.replaced, links.languages):
            return FULL if is_news else HALF
        if old >= _USUAL:
            return FULL if is_only_change and is_linked and not new else THIRD

    # Elsewhere only a noun that stands by itself says much.
    is_plain = not (found.is_part or found.is_modifier)
    is_plain &= is_noun(found.term, target, links.languages)
    if count < _FEWEST_SEGMENTS:  # the memory has no say
        if not (is_linked or (is_only_change and found.old_link >= _SURE_LINK)) or found.is_part:
            return 0
        if is_plain and has_few_others and count_words(source) < LONGEST_PHRASE:
            return FULL
        return THIRD if is_plain or is_only_change else 0
    if new >= _USUAL and is_plain:  # the draft had missed the memory's own wording
        return FULL if count >= _MANY_SEGMENTS or (is_linked and has_few_others) else THIRD
    # The memory has several wordings, perhaps for several senses.
    return QUARTER if is_plain and is_linked else 0


def _is_malformed(found: Replacement, language: str) -> bool:
    """What is left of the old words, or a typo, or the stump of a compound."""
    (source, target), is_sure = found.term, found.link >= _SURE_LINK and not found.others
    if has_wording(found.replaced, target, language) and not is_sure:
        return True
    if not has_lexicon(language) or is_word(target, language) or target.lower() == source.lower():
        return False
    edits = Levenshtein.distance(target.casefold(), found.replaced.casefold())
    return edits <= _TYPO_EDITS or (found.is_part and " " not in target)
