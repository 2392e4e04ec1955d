"""What corrections teach: a changed term, and a release's real translations.

    python benchmarks/paec_terms.py change STORE RELEASE [--split test] [--sentences 3]
    python benchmarks/paec_terms.py replay STORE RELEASE [--corrections dev]

STORE is built from RELEASE/memory.po, and is not changed.

`change` gives each term of paec_terms.RELEASE.tsv a new wording, one term at a time. A correction
is the translator's own sentence with that wording, so it differs from PAEC's in other words too.

`replay` adds dev.po as corrections, and then translates test.po with and without the terms
that they taught.
"""

import argparse
import csv
import random
import re
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest

from paec import Terms, Translator
from paec_control.formats.inputs import read_memories
from paec_control.text.markup.masking import keyed_source
from paec_control.text.terms import Glossary
from paec_control.types import Term

Pair = tuple[str, str]
CORRECTIONS, FEWEST_SENTENCES = 3, 3


class Change(NamedTuple):
    source: str
    old: list[str]
    """The base form, and perhaps an inflected one."""
    new: list[str]

    def applied(self, target: str) -> str:
        """Also in compounds, but not in a name such as NodePath."""

        def new_form(match: re.Match[str]) -> str:
            new = self.new[-1 if match["inflected"] else 0]
            if match["link"]:  # German's linking n, as in Gruppenname
                new += "n" if new.endswith("e") else "s" * new.endswith("ung")
            return (new[0].upper() if match[0][0].isupper() else new[0].lower()) + new[1:]

        inflected = f"(?i:{self.old[1]})(?=n?\\b)" if self.old[1:] else "(?!)"
        forms = f"(?P<inflected>{inflected})|(?i:{self.old[0]})(?P<link>(?<=e)n(?=[a-z]))?"
        return re.sub(rf"(?:(?<![a-z])|(?![A-Z]))(?:{forms})(?![A-Z\d])", new_form, target)

    def is_used(self, translation: str) -> bool:
        return any(form.lower() in translation.lower() for form in self.new)


def pairs_of(release: Path, split: str) -> list[Pair]:
    """Those without a plural form."""
    (file,) = read_memories([release / f"{split}.po"], ("en", release.name[-2:]), "utf-8")
    return [(each.source, each.target) for each in file if each.plural is None]


def cases_of(release: Path, split: str, most: int) -> list[tuple[Change, list[Pair], list[str]]]:
    """Each term that the split has often enough, with its corrections and its new sentences."""
    table = Path(__file__).with_suffix(f".{release.name}.tsv").read_text("utf-8").splitlines()
    pairs, cases = list(dict(pairs_of(release, split)).items()), []
    keyed = {source: keyed_source(source) for source, _ in pairs}
    for source, old, new in csv.reader(table[1:], delimiter="\t"):
        change = Change(source, old.split("/"), new.split("/"))
        glossary = Glossary([Term(source, new)], "en", release.name[-2:])
        own = [pair for pair in pairs if source[:-1] in pair[0].lower()]
        own = [pair for pair in own if glossary.find(keyed[pair[0]])]
        random.Random(source).shuffle(own)
        corrections = [(s, change.applied(t)) for s, t in own if change.applied(t) != t]
        corrections = corrections[:CORRECTIONS]
        sentences = [s for s, _ in own if s not in dict(corrections)][:most]
        if len(corrections) == CORRECTIONS and len(sentences) >= FEWEST_SENTENCES:
            cases.append((change, corrections, sentences))
    return cases


def change_terms(store: Path, arguments: argparse.Namespace) -> None:
    cases, used = cases_of(arguments.release, arguments.split, arguments.sentences), Counter()
    with Translator(store) as translator:
        for change, corrections, sentences in cases:
            own = {}
            for learn in (False, True):
                made = []
                for count, correction in enumerate(corrections, 1):
                    made.append(translator.add([correction], learn=learn, force=True)["change"])
                    if count in (1, CORRECTIONS):
                        translations = translator.translate(sentences)
                        own[learn, count] = sum(map(change.is_used, translations))
                        if learn and arguments.verbose:
                            print(*(f"  {count}: {text!r}" for text in translations), sep="\n")
                for number in reversed(made):
                    translator.undo(number)
            used.update(own)
            print(f"{change.source}: {list(own.values())} of {len(sentences)}", flush=True)
    total = sum(len(sentences) for *_, sentences in cases)
    print(f"{len(cases)} terms, {total} new sentences. Those with the new wording:")
    for (learn, count), number in used.items():
        print(f"  after {count}, {'learning' if learn else 'only added'}: {number / total:.1%}")


def replay(store: Path, arguments: argparse.Namespace) -> None:
    corrections = pairs_of(arguments.release, arguments.corrections)[: arguments.lines]
    with Translator(store) as translator:
        start = time.process_time()
        for first in range(0, len(corrections), arguments.at_once):
            translator.add(corrections[first : first + arguments.at_once], force=True, learn=True)
        seconds = (time.process_time() - start) / len(corrections)
        terms = Terms(store).list()
        print(f"{len(corrections)} corrections, {seconds:.2f} s each; {len(terms)} terms in use")
        for term in terms:
            print(f"  {term['source']} → {term['target']}; {term['corrections'][0]['source']!r}")
        if arguments.corrections == "test":
            return
        sources, references = zip(*pairs_of(arguments.release, "test"), strict=True)
        learned = translator.translate(sources)
        # With its terms rejected, the store is what adding alone would have made it.
        pairs = [Term(term["source"], term["target"]) for term in terms]
        while terms := Terms(store).list():
            for term in terms:
                Terms(store).reject(term["source"], term["target"])
        glossary = Glossary(pairs, "en", arguments.release.name[-2:])
        touched = [source for source in sources if glossary.find(keyed_source(source))]
        without = dict(zip(touched, translator.translate(touched), strict=True))
    added = [without.get(source, text) for source, text in zip(sources, learned, strict=True)]
    chrf, outcomes = CHRF(), Counter()
    for source, reference, old, new in zip(sources, references, added, learned, strict=True):
        if old != new:
            before, after = (chrf.sentence_score(text, [reference]).score for text in (old, new))
            outcomes["better" if after > before else "worse"] += 1
            if arguments.verbose:
                print(f"{after - before:+.0f}", *map(repr, (source, old, new, reference)), sep="\n")
    systems = [("only added", added), ("learning", learned)]
    _, scores = PairedTest(systems, {"chrF": chrf}, [references], test_type="bs")()
    before, after = scores["chrF2"]
    print(f"{len(touched)} of {len(sources)} test lines have a term; changed: {dict(outcomes)}")
    print(
        f"chrF {before.score:.2f} only added, {after.score:.2f} learning; p = {after.p_value:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("change", "replay"))
    parser.add_argument("store", type=Path)
    parser.add_argument("release", type=Path)
    parser.add_argument("--split", default="test", help="change: dev for tuning")
    parser.add_argument("--sentences", type=int, default=3, help="change: the most for a term")
    parser.add_argument("--corrections", default="dev", help="replay: test only lists the terms")
    parser.add_argument("--at-once", type=int, default=1000, help="replay: corrections in a call")
    parser.add_argument("--lines", type=int, help="replay: only the first corrections")
    parser.add_argument("--verbose", action="store_true", help="print the translations")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        store = shutil.copytree(arguments.store, Path(work) / "store")
        (change_terms if arguments.part == "change" else replay)(store, arguments)


if __name__ == "__main__":
    main()
