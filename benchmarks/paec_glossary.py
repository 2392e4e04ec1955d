"""How often a glossary's terms are honoured, and what it does to chrF.

    python benchmarks/paec_glossary.py STORE MEMORY.en MEMORY.de TEST.en TEST.de [--lines 300]

The glossary comes from the memory alone: each English word with the German noun that shares most
of its sentence pairs. The test lines are the first that have a term, whatever their references say.
"""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path

from paec_stores import lines_of
from sacrebleu.metrics import CHRF

from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store
from paec_control.text.markup.masking import keyed_source
from paec_control.text.terms import Glossary
from paec_control.types import Term

WORD = re.compile(r"\b[a-z]{5,}\b")
NOUN = re.compile(r"(?<=[a-zäöüß,] )[A-ZÄÖÜ][a-zäöüß]{4,}\b")
FEWEST_PAIRS, LEAST_DICE = 4, 0.6
LONGEST = 30  # words


def mined(sources: list[str], targets: list[str]) -> list[Term]:
    words, nouns, together = Counter(), Counter(), defaultdict(Counter)
    for source, target in zip(sources, targets, strict=True):
        theirs = sorted(set(NOUN.findall(target)))
        nouns.update(theirs)
        for word in sorted(set(WORD.findall(source.lower()))):
            words[word] += 1
            together[word].update(theirs)
    pairs = (
        (2 * count / (words[word] + nouns[noun]), word, noun)
        for word, counts in together.items()
        for noun, count in counts.items()
        if count >= FEWEST_PAIRS
    )
    terms, taken = [], set()
    for dice, word, noun in sorted(pairs, reverse=True):
        if dice >= LEAST_DICE and not {word, noun} & taken:
            terms.append(Term(word, noun))
            taken |= {word, noun}
    return terms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("memory", type=Path, nargs=2)
    parser.add_argument("test", type=Path, nargs=2)
    parser.add_argument("--lines", type=int, default=300)
    parser.add_argument("--controllers", default="none,auto")
    arguments = parser.parse_args()
    terms = mined(*map(lines_of, arguments.memory))
    glossary = Glossary(terms, "en", "de")
    test = [
        (source, reference, {found.term for found in glossary.find(keyed_source(source))})
        for source, reference in zip(*map(lines_of, arguments.test), strict=True)
        if len(source.split()) <= LONGEST
    ]
    sources, references, met = zip(*[row for row in test if row[2]][: arguments.lines], strict=True)

    def honoured(lines: list[str]) -> str:
        kept = [glossary.honours(x, t) for x, own in zip(lines, met, strict=True) for t in own]
        return f"{sum(kept)} of {len(kept)} terms ({sum(kept) / len(kept):.1%})"

    print(f"{len(terms)} terms, {len(sources)} lines; the references honour {honoured(references)}")
    store = Store.open(arguments.store)
    host = host_of(store)
    for name in arguments.controllers.split(","):
        for label, given in (("without", ()), ("with", terms)):
            controller = make_controller(arguments.store, name)
            pipeline = TextPipeline(store, host, controller, glossary=given)
            lines = pipeline.translate(sources)
            score = CHRF().corpus_score(lines, [references]).score
            tokens = pipeline.statistics.tokens
            print(f"{name}, {label}: {honoured(lines)}, chrF {score:.1f}, {tokens} tokens decoded")


if __name__ == "__main__":
    main()
