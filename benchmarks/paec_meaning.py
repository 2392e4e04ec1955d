"""Memory sentences whose meaning one word changes: does the translation follow, or copy the old?

    python benchmarks/paec_meaning.py STORE MEMORY.en MEMORY.de [--lines 200] [--seed 0]

Half get or lose a "not", and half have a word swapped, such as "year" for "month". A translation
follows if it is negated as its source is, or has the new word's German stem and lacks the old.
"""

import argparse
import random
import re
from pathlib import Path

import sacrebleu
from paec_stores import lines_of

from paec import Translator

VERB = re.compile(r"\b(shall|must|should|may|will|is|are|was|were) (?=[a-z])")
NOT = re.compile(r"\b(?:not|no|none|never|neither|nor|unless|without|cannot)\b|n't", re.I)
NICHT = re.compile(r"\b(?:nicht|kein|nie\b|weder)", re.I)
SWAPS = [
    (("year", "jahr|jähr"), ("month", "monat")),
    (("years", "jahr|jähr"), ("months", "monat")),
    (("days", "tag|täg"), ("weeks", "woche|wöchent")),
    (("import", "einfuhr|import"), ("export", "ausfuhr|export")),
    (("imports", "einfuhr|import"), ("exports", "ausfuhr|export")),
    (("minimum", "mindest|minim"), ("maximum", "höchst|maxim")),
    (("first", "erst"), ("second", "zweit")),
    (("two", "zwei|beide"), ("three", "drei")),
    (("Council", r"\brat"), ("Commission", "kommission")),
    (("children", "kind"), ("adults", "erwachsen")),
    (("doctor", "arzt"), ("pharmacist", "apothek")),
    (("left", "link"), ("right", "recht")),
    (("file", "datei"), ("folder", "ordner")),
]
LONGEST = 30  # words


def has(pattern: str | re.Pattern, text: str) -> bool:
    return bool(re.search(pattern, text.lower()))


def negated(source: str, target: str, generator: random.Random) -> tuple:
    """The new source, what its translation must have, and what it must lack."""
    nots, nichts = len(NOT.findall(source)), len(NICHT.findall(target))
    if nots == nichts == 1 and " not " in source:
        return source.replace(" not ", " "), "", NICHT
    if nots == nichts == 0 and len(VERB.findall(source)) == 1 and generator.random() < 0.2:
        return VERB.sub(r"\1 not ", source), NICHT, "$^"
    return ()


def swapped(source: str, target: str, generator: random.Random) -> tuple:
    options = [
        (re.sub(rf"\b{old}\b", new, source), stem, old_stem)
        for pair in SWAPS
        for (old, old_stem), (new, stem) in (pair, pair[::-1])
        if len(re.findall(rf"\b{old}\b", source)) == len(re.findall(old_stem, target.lower())) == 1
        and not (new in source or has(stem, target))
    ]
    return generator.choice(options) if options else ()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("memory", type=Path, nargs=2)
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--controllers", default="none,vanilla,auto")
    arguments = parser.parse_args()
    generator = random.Random(arguments.seed)
    pairs = sorted(set(zip(*map(lines_of, arguments.memory), strict=True)))
    pairs = [pair for pair in pairs if len(pair[0].split()) <= LONGEST]
    generator.shuffle(pairs)
    cases = {}
    for change in (negated, swapped):
        found = [(*case, pair[1]) for pair in pairs if (case := change(*pair, generator))]
        cases[change.__name__] = found[: arguments.lines // 2]
    print("| Changed | Controller | Follows the change | BLEU against the old translation |")
    print("|---" * 4 + "|")
    for name in arguments.controllers.split(","):
        translator = Translator(arguments.store, controller=name)
        for kind, rows in cases.items():
            sources, needed, barred, targets = zip(*rows, strict=True)
            outputs = translator.translate(sources)
            checks = zip(outputs, needed, barred, strict=True)
            right = sum(has(new, output) and not has(old, output) for output, new, old in checks)
            bleu = sacrebleu.corpus_bleu(outputs, [targets], force=True).score
            print(f"| {len(rows)} {kind} | `{name}` | {right} | {bleu:.1f} |", flush=True)


if __name__ == "__main__":
    main()
