"""Filling a real catalog: some translations are blanked, and the rest are the memory.

    python benchmarks/paec_catalog.py CATALOG.po WORK [--blank 500] [--memory N]

The catalog is English to German. It all goes through the `paec` command. An entry that stays
empty counts as broken, and scores as an empty translation. It needs gettext's msgfmt.
"""

import argparse
import random
import re
import subprocess
from pathlib import Path

import polib
from paec_stores import MODEL, paec
from sacrebleu.metrics import CHRF

PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-+0#]*\d*(?:\.\d+)?[a-zA-Z]|\{\w*\}")


def forms(entry: polib.POEntry) -> list[tuple[str, str]]:
    if entry.msgid_plural:
        return [(entry.msgid, entry.msgstr_plural[0]), (entry.msgid_plural, entry.msgstr_plural[1])]
    return [(entry.msgid, entry.msgstr)]


def save(path: Path, metadata: dict[str, str], entries: list[polib.POEntry]) -> Path:
    catalog = polib.POFile()
    catalog.metadata = metadata
    catalog.extend(entries)
    catalog.save(str(path))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--blank", type=int, default=500)
    parser.add_argument("--memory", type=int, help="use only this many entries")
    arguments = parser.parse_args()
    work = arguments.work / f"catalog-{arguments.blank}-{arguments.memory or 'all'}"
    work.mkdir(parents=True, exist_ok=True)

    catalog = polib.pofile(str(arguments.catalog))
    entries = catalog.translated_entries()
    random.Random(0).shuffle(entries)
    blanked, rest = entries[: arguments.blank], entries[arguments.blank :][: arguments.memory]
    references = [target for entry in blanked for _, target in forms(entry)]
    for entry in blanked:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    memory = save(work / "memory.po", catalog.metadata, rest)
    blank = save(work / "blank.po", catalog.metadata, blanked)
    if not (store := work / "store").exists():
        paec("build", store, memory, "--model", MODEL, "--from", "en", "--to", "de")

    for controller in ("none", "auto"):
        output = work / f"{controller}.po"
        paec("translate", store, blank, "-o", output, "--controller", controller)
        subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", work / "mo", output], check=True)
        pairs = [pair for entry in polib.pofile(str(output)) for pair in forms(entry)]
        broken = sum(not b or PLACEHOLDER.findall(a) != PLACEHOLDER.findall(b) for a, b in pairs)
        score = CHRF().corpus_score([target for _, target in pairs], [references]).score
        print(
            f"{controller}: chrF {score:.1f} on {len(pairs)} texts; {broken} broken, of "
            f"{sum(bool(PLACEHOLDER.search(source)) for source, _ in pairs)} with placeholders"
        )


if __name__ == "__main__":
    main()
