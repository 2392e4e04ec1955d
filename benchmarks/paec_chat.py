"""A chat model with and without a memory: BLEU in and out of the domain, and placeholders.

    python benchmarks/paec_chat.py SHARED WORK [--medical 1000] [--news 1000] [--godot 200]

`none` and `auto` are the product, with its checks; a line that fails counts with its source. The
two plain systems are one greedy pass in the same template: with no example, and with the two
nearest matches.
"""

import argparse
import itertools
import json
import re
import time
from pathlib import Path

import numpy as np
import polib
import sacrebleu
from paec_stores import lines_of

import paec
from paec._engine import Engine
from paec_control.decoding.controller import NoRetrieval
from paec_control.decoding.retrieval import Retrieval
from paec_control.models.batches import length_sorted_batches
from paec_control.pipeline.hypotheses import Shown
from paec_control.pipeline.prompting import Prompter
from paec_control.types import Unit

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLACEHOLDER = re.compile(r"%(?:\d+\$)?[-+0#]*\d*(?:\.\d+)?[sdfxX]|\{\w*\}")


def through_product(engine: Engine, sources: list[str]) -> tuple[list[str], int]:
    found = engine.translate([Unit(source) for source in sources])
    return [each.text for each in found], sum(each.status == "failed" for each in found)


def plainly(engine: Engine, sources: list[str], matches: int) -> tuple[list[str], int]:
    host, index, languages = engine.host, engine.pipeline.word_index, engine.pipeline.languages
    tokenizer, prompter = host.tokenizer, Prompter(host, languages, index)
    vocabulary, outputs = tokenizer.target_vocabulary, [""] * len(sources)
    alone = Retrieval(engine.store, NoRetrieval(engine.controller.settings), host)
    tokens = [vocabulary.ids(tokenizer.split_source(source)) for source in sources]
    for batch in length_sorted_batches(list(map(len, tokens)), max_size=32):
        nearest = (list(itertools.islice(index.matches(sources[i]), matches)) for i in batch)
        shown = ([Shown(*match.segment[:2]) for match in own[::-1]] for own in nearest)
        own = [tokens[i] for i in batch]
        written = host.decode(own, alone.step(own), 1, list(map(prompter.examples, shown)))
        for place, output in zip(batch, written, strict=True):
            outputs[place] = tokenizer.join([vocabulary.pieces[token] for token in output])
    return outputs, 0


def gain_interval(ours: list[str], theirs: list[str], references: list[str]) -> list[float]:
    """95%, of the difference in BLEU, by a paired bootstrap."""
    bleu = sacrebleu.BLEU()
    sides = [np.array(bleu._extract_corpus_statistics(x, [references])) for x in (ours, theirs)]
    gains = []
    for rows in np.random.default_rng(0).integers(len(ours), size=(1000, len(ours))):
        first, second = (bleu._compute_score_from_stats(x[rows].sum(0).tolist()) for x in sides)
        gains.append(first.score - second.score)
    return np.percentile(gains, [2.5, 97.5]).round(1).tolist()


def compare(store: Path, corpus: Path, count: int, names: list[str], work: Path) -> None:
    """On lines from all over the test set."""
    pairs = list(zip(lines_of(corpus / "test.de"), lines_of(corpus / "test.en"), strict=True))
    sources, references = map(
        list, zip(*pairs[:: max(len(pairs) // count, 1)][:count], strict=True)
    )
    auto = Engine(store)
    none = Engine(store, controller="none", beside=[auto])
    systems = {
        "auto": lambda: through_product(auto, sources),
        "two matches": lambda: plainly(auto, sources, 2),
        "one pass": lambda: plainly(auto, sources, 0),
        "none": lambda: through_product(none, sources),
    }
    outputs = {}
    for name in names:
        saved = work / f"{corpus.name}-{count}-{name}.json"
        if not saved.exists():
            auto.host  # noqa: B018
            start = time.process_time()
            saved.write_text(json.dumps([*systems[name](), time.process_time() - start]))
        outputs[name], failed, seconds = json.loads(saved.read_text())
        bleu, chrf = (
            metric(outputs[name], [references]).score
            for metric in (sacrebleu.corpus_bleu, sacrebleu.corpus_chrf)
        )
        gain = gain_interval(outputs[names[0]], outputs[name], references)
        print(
            f"{corpus.name}, {len(sources)} lines, {name}: BLEU {bleu:.1f}, chrF {chrf:.1f}, "
            f"{failed} failed, {seconds / len(sources):.1f} CPU s a line; {names[0]} gains {gain}",
            flush=True,
        )


def placeholders(store: Path, release: Path, count: int, work: Path) -> None:
    """The shortest strings that have one, since those leave a model the least to hold on to."""
    entries = (e for split in ("test", "dev") for e in polib.pofile(str(release / f"{split}.po")))
    sources = sorted(
        {e.msgid for e in entries if PLACEHOLDER.search(e.msgid)}, key=lambda s: (len(s), s)
    )
    sources = sources[:count]
    texts, failed = through_product(Engine(store), sources)
    (work / "godot.json").write_text(json.dumps(list(zip(sources, texts, strict=True))))
    broken = sum(
        sorted(PLACEHOLDER.findall(source))
        != sorted(PLACEHOLDER.findall(re.sub(r"%\d+\$", "%", text)))
        and sorted(PLACEHOLDER.findall(source)) != sorted(PLACEHOLDER.findall(text))
        for source, text in zip(sources, texts, strict=True)
    )
    print(f"godot-de, {len(sources)} strings: {broken} with a broken placeholder, {failed} failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--systems", nargs="+", default=["auto", "two matches", "none", "one pass"])
    parser.add_argument("--lazy", action="store_true", help="build with no trial of retrieval")
    for name, count in (("medical", 1000), ("news", 1000), ("godot", 200)):
        parser.add_argument(f"--{name}", type=int, default=count, metavar="LINES")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)

    def built(name: str, memory: list[Path], source: str, target: str) -> Path:
        if not (store := given.work / name).exists():
            languages = {"source_language": source, "target_language": target}
            paec.build_store(store, memory, model=given.model, lazy=given.lazy, **languages)
        return store

    corpora, release = given.shared / "corpora", given.shared / "releases/godot-de"
    memory = [corpora / f"medical/memory.{language}" for language in ("de", "en")]
    for name, count in (("medical", given.medical), ("news", given.news)):
        if count:
            names = [each for each in given.systems if name == "medical" or each != "two matches"]
            compare(built("medical", memory, "de", "en"), corpora / name, count, names, given.work)
    if given.godot:
        store = built("godot-de", [release / "memory.po"], "en", "de")
        placeholders(store, release, given.godot, given.work)


if __name__ == "__main__":
    main()
