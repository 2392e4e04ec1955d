"""A server for three languages against one for German: its memory, and its language detection.

    python benchmarks/paec_languages.py SHARED WORK [--segments N] [--lazy] [--stores DE FR RO]

The stores are built in WORK, on t5-small, from the first N segments of Godot's German catalog, of
the French Python manual and of the Romanian medical corpus. It reads /proc, so it needs Linux.
"""

import argparse
import re
from pathlib import Path

import polib
from paec_server import Client, serving
from paec_stores import MODEL, lines_of

Pairs = list[tuple[str, str]]
REQUESTS = 12  # for each store
DETECTED = 300  # texts of each language
LENGTHS = (1, 15), (15, 40), (40, 10_000)


def memories_and_tests(shared: Path) -> dict[str, tuple[Pairs, Pairs]]:
    def catalog(release: str, split: str) -> Pairs:
        entries = polib.pofile(str(shared / "releases" / release / f"{split}.po"))
        return [(entry.msgid, entry.msgstr) for entry in entries if entry.msgstr]

    def corpus(split: str) -> Pairs:
        sides = (lines_of(shared / f"corpora/medical-ro/{split}.{side}") for side in ("en", "ro"))
        return list(zip(*sides, strict=True))

    return {
        "de": (catalog("godot-de", "memory"), catalog("godot-de", "test")),
        "fr": (catalog("python-docs-fr", "memory"), catalog("python-docs-fr", "test")),
        "ro": (corpus("memory"), corpus("test")),
    }


def megabytes(client: Client) -> tuple[float, float]:
    """Resident now, and at the peak."""
    status = Path(f"/proc/{client.process.pid}/status").read_text("utf-8")
    now, peak = (int(re.findall(rf"{name}:\s*(\d+)", status)[0]) for name in ("VmRSS", "VmHWM"))
    return now * 1024 / 1e6, peak * 1024 / 1e6


def measured(client: Client, tests: dict[str, Pairs]) -> dict[str, float]:
    sizes = {"When ready": megabytes(client)[0]}
    for language, pairs in tests.items():
        for source, _ in [pair for pair in pairs if 30 < len(pair[0]) < 120][:REQUESTS]:
            client.ask("/translate", q=source, source="en", target=language)
    sizes[f"After {REQUESTS} requests to each store"] = megabytes(client)[0]
    client.ask("/detect", q="This loads the detector.")
    sizes["With the language detector"], sizes["Peak"] = megabytes(client)
    return sizes


def detection(client: Client, tests: dict[str, Pairs]) -> None:
    texts = [
        (text, code)
        for language, pairs in tests.items()
        for pair in pairs[:DETECTED]
        if pair[0] != pair[1]
        for text, code in zip(pair, ("en", language), strict=True)
    ]
    print("\n| Characters | Texts | Detected rightly | English texts | English under 1% |")
    print("|---|---|---|---|---|")
    for least, beyond in LENGTHS:
        own = [(text, code) for text, code in texts if least <= len(text) < beyond]
        found = [([e["language"] for e in client.ask("/detect", q=t)], code) for t, code in own]
        right = sum(ranked[0] == code for ranked, code in found)
        english = [ranked for ranked, code in found if code == "en"]
        lost = sum("en" not in ranked for ranked in english)
        row = f"{least} to {beyond - 1}", len(own), f"{right / len(own):.1%}", len(english), lost
        print("|", " | ".join(map(str, row)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--segments", type=int, default=1000)
    parser.add_argument("--lazy", action="store_true", help="build lazy stores")
    parser.add_argument("--stores", type=Path, nargs=3, help="use these instead")
    arguments = parser.parse_args()
    data, stores = memories_and_tests(arguments.shared), arguments.stores or []
    tests = {language: test for language, (_, test) in data.items()}
    for language, (memory, _) in data.items() if not stores else ():
        name = f"{language}-{arguments.segments}" + "-lazy" * arguments.lazy
        stores.append(store := arguments.work / name)
        if not store.exists():
            from paec import build_store

            options = {"source_language": "en", "target_language": language, "lazy": arguments.lazy}
            build_store(store, memory[: arguments.segments], model=MODEL, **options)

    with serving(stores[:1], []) as client:
        one = measured(client, {"de": tests["de"]})
    with serving(stores, []) as client:
        three = measured(client, tests)
        print("| Resident memory, MB | German | All three | Ratio |\n|---|---|---|---|")
        for name in one:
            print(
                f"| {name} | {one[name]:.0f} | {three[name]:.0f} | {three[name] / one[name]:.2f} |"
            )
        detection(client, tests)


if __name__ == "__main__":
    main()
