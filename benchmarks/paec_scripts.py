"""Real catalogs in six scripts, through matching, masking, the glossary, the checks and export.

    pip install --no-deps --target WORK django==5.2.20
    python benchmarks/paec_scripts.py WORK/django WORK [--languages ja th] [--show]

The model is a tiny T5 with random weights, and a SentencePiece tokenizer trained on each catalog.
So this measures how text is handled, and not how well it is translated.
"""

import argparse
import random
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import polib
import regex
import sentencepiece
import torch
import transformers
from lxml import etree

from paec import Translator, build_store, export_store
from paec_control.pipeline.checks import Job, findings_of
from paec_control.pipeline.hypotheses import Hypothesis
from paec_control.pipeline.word_index import WordIndex
from paec_control.store.checks import fault_of
from paec_control.store.store import Store
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.masking import Masked, keyed_texts
from paec_control.text.terms import Glossary
from paec_control.text.word_masks import masks_of
from paec_control.types import Segment, Term, Unit

LANGUAGES = "ja", "zh_Hans", "th", "ar", "hi", "ru"
PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sdr]|\{\w*\}|</?\w+[^<>]*>")
DECODED = 100  # segments, half of them with placeholders
RIGHT_TO_LEFT_MARK = "\u200f"

Outcome = tuple[bool, object]
"""Whether a case went right, and what to show if not."""


def merged(django: Path, language: str) -> polib.POFile:
    """Every app's translated entries. The app is their context, as two may differ on a string."""
    catalog = polib.POFile(wrapwidth=0)
    for path in sorted(django.glob(f"**/locale/{language}/LC_MESSAGES/*.po")):
        own, app = polib.pofile(str(path)), f"{path.parents[3].name}/{path.stem}"
        catalog.metadata = own.metadata if app == "conf/django" else catalog.metadata
        for entry in own.translated_entries():
            entry.msgctxt = f"{app} {entry.msgctxt or ''}".strip()
            catalog.append(entry)
    return catalog


def tiny_model(texts: Iterable[str], folder: Path) -> Path:
    folder.mkdir()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_prefix=str(folder / "spiece"),
        vocab_size=1500,
        hard_vocab_limit=False,
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "num_threads": 1, "minloglevel": 2},
    )
    tokenizer = transformers.T5Tokenizer.from_pretrained(folder, extra_ids=0)
    tokenizer.save_pretrained(folder)
    sizes = {"d_model": 64, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    torch.manual_seed(0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def forms(entry: polib.POEntry) -> list[str]:
    return [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]


def exact(translator: Translator, path: Path) -> list[Outcome]:
    """The catalog is blanked, and filled again."""
    catalog, blank = polib.pofile(str(path)), polib.pofile(str(path))
    for entry in blank:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    blank.save(str(path.with_stem("blank")))
    translator.translate_file(path.with_stem("blank"), path.with_stem("filled"))
    pairs = zip(catalog, polib.pofile(str(path.with_stem("filled"))), strict=True)
    return [(forms(a) == forms(b), (a.msgid, forms(a), forms(b))) for a, b in pairs]


def exported(store: Path, segments: Sequence[Segment]) -> list[Outcome]:
    export_store(store, path := store.with_name("export.tmx"))
    written = {tuple(unit.xpath("tuv/seg/text()")) for unit in etree.parse(path).iter("tu")}
    return [(segment[:2] in written, segment[:2]) for segment in segments]


def retrieved(store: Path, segments: Sequence[Segment]) -> tuple[list[Outcome], list[Outcome]]:
    """Decoded from the nearest key alone, so that masks, the tokenizer and the checks all act.
    Whether the placeholders are whole, and whether the text is the translator's, spaces aside."""
    targets: dict[str, set[str]] = {}
    for segment in segments:
        targets.setdefault(segment.source, set()).add("".join(segment.target.split()))
    sources = random.Random(0).sample(sorted(targets), len(targets))
    with_markup = [source for source in sources if PLACEHOLDER.search(source)][: DECODED // 2]
    sources = [*with_markup, *(s for s in sources if not PLACEHOLDER.search(s))][:DECODED]
    options = {"controller": "vanilla", "k": 1, "mix_weight": 1.0, "exact_matches": False}
    with Translator(store, **options) as translator:
        records = translator.assess(sources)
    whole, same = [], []
    for source, record in zip(sources, records, strict=True):
        ours, theirs = (sorted(PLACEHOLDER.findall(t)) for t in (source, record["translation"]))
        shown = source, record["translation"], targets[source], record["reasons"][:1]
        whole += [(ours == theirs, shown)] * bool(ours)
        same.append(("".join(record["translation"].split()) in targets[source], shown))
    return whole, same


def matched(store: Path, segments: Sequence[Segment]) -> tuple[list[Outcome], list[Outcome]]:
    """With the catalog's language as the source: each with a direction mark in it, and each long
    one without the middle tenth of its characters."""
    marked, fuzzy = [], []
    with closing(Store.open(store)) as opened:
        index = WordIndex(opened)
        for source in sorted({segment.target for segment in segments}):
            found = opened.segments.match(RIGHT_TO_LEFT_MARK + source + RIGHT_TO_LEFT_MARK)
            marked.append((bool(found) and found[1].source.split() == source.split(), source))
            if (size := len(characters := regex.findall(r"\X", source))) >= 20:
                del characters[size * 9 // 20 : size * 11 // 20]
                nearest = index.nearest("".join(characters))
                is_found = bool(nearest) and nearest.segment.source == source
                fuzzy.append((is_found, (source, "".join(characters), nearest)))
    return marked, fuzzy


def terms(segments: Sequence[Segment], language: str) -> tuple[list[Outcome], list[Outcome]]:
    """The catalog's one-word labels are the terms. A case is another segment whose source has the
    English word, and whose translation has the label's letters."""
    labels = {
        s.source.lower(): s.target for s in segments if re.fullmatch("[A-Za-z]{4,}", s.source)
    }
    found, honoured = [], []
    for segment in segments:
        source, target = keyed_texts(segment)
        for word in sorted(labels.keys() & set(source.lower().split()) - {source.lower()}):
            if labels[word].lower() in target.lower():
                term, shown = Term(word, labels[word]), (labels[word], target)
                honoured.append((Glossary([], "en", language).honours(target, term), shown))
                glossary = Glossary([Term(labels[word], word)], language, "en")
                found.append((bool(glossary.find(target)), shown))
    return found, honoured


def checked(segments: Sequence[Segment], languages: tuple[str, str]) -> list[Outcome]:
    """Each translation as if a model had written it. It is rejected by any fatal finding, or if a
    store would refuse it."""
    job, outcomes = Job(languages, Glossary([], *languages), False), []
    for segment in segments:
        marked, (source, target) = (
            Marked(segment.source, plural=segment.plural),
            keyed_texts(segment),
        )
        masks = masks_of(Masked(marked, marked.text))
        hypothesis = Hypothesis(Unit(source), source, target, "model", pieces=[], masks=masks)
        reasons = [finding.reason for finding in findings_of(hypothesis, job) if finding.fatal]
        reasons += filter(None, [fault_of(segment)])
        outcomes.append((not reasons, (*segment[:2], reasons)))
    return outcomes


def measure(django: Path, work: Path, language: str) -> dict[str, list[Outcome]]:
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    (catalog := merged(django, language)).save(str(path := work / "catalog.po"))
    texts = (text for entry in catalog for text in (entry.msgid, *forms(entry)))
    options = {"model": tiny_model(texts, work / "model"), "prefix": "", "skip_model_check": True}
    store, reverse = work / "store", work / "reverse"
    build_store(store, path, source_language="en", target_language=language, **options)
    with closing(Store.open(store)) as opened:
        segments = [segment for chunk in opened.segments.chunks(4096) for _, segment in chunk]
    pairs = [(segment.target, segment.source) for segment in segments]
    build_store(reverse, pairs, source_language=language, target_language="en", **options)
    with Translator(store, controller="vanilla") as translator:
        results = {"Entries filled byte for byte": exact(translator, path)}
    results["Segments exported byte for byte"] = exported(store, segments)
    results["Exact with direction marks"], results["Fuzzy matches found"] = matched(
        reverse, segments
    )
    results["Placeholders whole"], results["Retrieved as stored"] = retrieved(store, segments)
    results["Terms found"], results["Terms honoured"] = terms(segments, language)
    results["Pass the checks"] = checked(segments, ("en", language))
    backwards = [s._replace(source=s.target, target=s.source) for s in segments]
    results["Pass them into English"] = checked(backwards, (language, "en"))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("django", type=Path, help="the folder of the package")
    parser.add_argument("work", type=Path)
    parser.add_argument("--languages", nargs="+", default=LANGUAGES)
    parser.add_argument("--show", action="store_true", help="print the cases that go wrong")
    arguments = parser.parse_args()
    for language in arguments.languages:
        results = measure(arguments.django, arguments.work / f"scripts-{language}", language)
        for name, outcomes in results.items():
            right = sum(is_right for is_right, _ in outcomes)
            print(f"{language}\t{name}\t{right} of {len(outcomes)}", flush=True)
            for shown in (shown for is_right, shown in outcomes if arguments.show and not is_right):
                print("   ", shown)


if __name__ == "__main__":
    main()
