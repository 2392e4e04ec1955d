"""Memory sentences with one number or name changed: does the translation get the new value?

    python benchmarks/paec_numbers.py STORE MEMORY.en MEMORY.de [--lines 300] [--seed 0]

A value is right if the output has the new one and lacks the old. The sentences are drawn from the
whole memory, and are changed by other rules than those that `auto` is fitted with.
"""

import argparse
import random
import re
from pathlib import Path

import sacrebleu
from paec_stores import lines_of

from paec import Translator

NUMBER = re.compile(r"\b\d+\b")
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}\b")
NAMES = ["Lyon", "Hoffmann", "Ecuador", "Valtrex", "Novak", "Tampere", "Okafor", "Zenatra"]
LONGEST = 40  # words


def count(value: str, text: str) -> int:
    return len(re.findall(rf"\b{value.replace('.', '[.,]')}\b", text))


def changed(source: str, target: str, pattern: re.Pattern, generator: random.Random) -> tuple:
    values = [v for v in pattern.findall(source) if count(v, source) == count(v, target) == 1]
    if not values or len(source.split()) > LONGEST:
        return ()
    old = generator.choice(values)
    new = generator.choice(NAMES)
    if pattern is NUMBER:
        near = int(old) + generator.choice([-10, -2, -1, 1, 2, 5, 10, 100, 9 * int(old)])
        new = str(abs(near)).zfill(len(old) * old.startswith("0"))
        if generator.random() < 0.2 and len(old) > 1 and f" {old} " in source:
            new = f"{old[:-1]}.{old[-1]}"  # 25 becomes 2.5
    if count(new, source) or count(new, target):
        return ()
    return (
        re.sub(rf"\b{old}\b", new, source),
        re.sub(rf"\b{old}\b", new.replace(".", ","), target),
        old,
        new,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    parser.add_argument("memory", type=Path, nargs=2)
    parser.add_argument("--lines", type=int, default=300, help="a third of them with a name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--controllers", default="none,vanilla,auto")
    parser.add_argument("--no-exact-matches", dest="matches", action="store_false")
    parser.add_argument("--show", action="store_true", help="print what the last one got wrong")
    arguments = parser.parse_args()
    generator = random.Random(arguments.seed)
    pairs = sorted(set(zip(*map(lines_of, arguments.memory), strict=True)))
    generator.shuffle(pairs)
    cases = {}
    for kind, pattern, share in (("numbers", NUMBER, 2 / 3), ("names", NAME, 1 / 3)):
        found = filter(None, (changed(*pair, pattern, generator) for pair in pairs))
        cases[kind] = list(found)[: round(share * arguments.lines)]
    print("| Changed | Controller | Value wrong | Old value copied | Word for word | BLEU |")
    print("|---" * 6 + "|")
    for name in arguments.controllers.split(","):
        translator = Translator(arguments.store, controller=name, exact_matches=arguments.matches)
        mistakes = []
        for kind, rows in cases.items():
            sources, targets, olds, news = zip(*rows, strict=True)
            outputs = translator.translate(sources)
            copied = [count(old, output) > 0 for old, output in zip(olds, outputs, strict=True)]
            lost = [not count(new, output) for new, output in zip(news, outputs, strict=True)]
            wrong = [i for i in range(len(rows)) if copied[i] or lost[i]]
            mistakes += [f"{olds[i]} → {news[i]}\n{targets[i]}\n{outputs[i]}\n" for i in wrong]
            same = sum(a.split() == b.split() for a, b in zip(outputs, targets, strict=True))
            bleu = sacrebleu.corpus_bleu(outputs, [targets], force=True).score
            print(
                f"| {len(rows)} {kind} | `{name}` | {len(wrong)} | {sum(copied)} "
                f"| {same} | {bleu:.1f} |",
                flush=True,
            )
    if arguments.show:
        print(*mistakes, sep="\n")


if __name__ == "__main__":
    main()
