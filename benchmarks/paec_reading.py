"""Reading memories: the counts of real files, speed and peak memory by size, and refusals.

    python benchmarks/paec_reading.py FORMATS [--units 200000]

FORMATS is a folder with the LISA TMX kit, OmegaT's XLIFF samples and Godot's catalog. Each large
file is read in a process of its own, at a tenth of the size and in full. Times are CPU seconds.
"""

import argparse
import gzip
import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from paec import PaecError
from paec_control.formats.inputs import read_memories

SAMPLES = [  # the counts are from reading the files; Godot's is msgfmt's, and 26 second forms
    ("ImportTest1A.tmx", "en", "fr", 2),
    ("ImportTest1C.tmx", "en-US", "en-GB", 3),
    ("ImportTest1D.tmx", "en-US", "en-GB", 3),
    ("ImportTest1H.tmx", "en-US", "en-GB", 3),
    ("ImportTest1J_many.tmx", "en-US", "en-GB", 2),
    ("ImportTest2A.tmx", "en", "fr", 7),
    ("xliff12-tags.xlf", "en", "be", 8),  # a ninth has nothing but a protected text
    ("xliff12-tags.xlf", "en", "fr", 1),
    ("xliff2.xlf", "en", "fr", 1),
    ("godot-editor-de.po", "en", "de", 6041 + 26),
]
LAYOUTS = {
    "tmx": (
        "<tmx><body>\n",
        '<tu>\n<tuv xml:lang="en"><seg>{}</seg></tuv>\n<tuv xml:lang="de"><seg>{}</seg></tuv>\n'
        "</tu>\n",
        "</body></tmx>",
    ),
    "xlf": (
        '<xliff><file source-language="en" target-language="de"><body>\n',
        "<trans-unit>\n<source>{}</source>\n<target>{}</target>\n</trans-unit>\n",
        "</body></file></xliff>",
    ),
    "po": ("", 'msgid "{}"\nmsgstr "{}"\n\n', ""),
    "csv": ("en;de\n", "{};{}\n", ""),
    "tsv": ("", "{}\t{}\n", ""),
    "jsonl": ("", '{{"translation": {{"en": "{}", "de": "{}"}}}}\n', ""),
}
CHILD = """
import re, sys, time
from pathlib import Path
from paec_control.formats.inputs import read_memories
began = time.process_time()
count = sum(1 for _ in read_memories([Path(sys.argv[1])], ("en", "de"))[0])
peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
print([count, time.process_time() - began, int(peak) / 1e3])
"""


def count(path: Path, languages: tuple[str, str] = ("en", "de")) -> int:
    return sum(1 for _ in read_memories([path], languages)[0])


def measure(path: Path, units: int) -> tuple[float, float]:
    """Segments a second, and the process's peak in megabytes."""
    start, unit, end = LAYOUTS[path.suffix[1:]]
    texts = "The file {} could not be opened just now.", "Die Datei {} ließ sich nicht öffnen."
    with path.open("w", encoding="utf-8") as file:
        file.write(start)
        file.writelines(unit.format(*(text.format(n) for text in texts)) for n in range(units))
        file.write(end)
    found, seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", CHILD, path]))
    assert found == units
    return units / seconds, peak


def harmful_files() -> dict[str, bytes]:
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    return {
        "entities.tmx": f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{entities}]><tmx>&e12;</tmx>'.encode(),
        "one-line.tsv": b"a" * 50_000_000,
        "one-unit.tmx": b"<tmx><tu>" + b"<a/>" * 10_000_000,
        "rows.tsv.gz": gzip.compress(b"a\tb\n" * 2_500_000) * 1000,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", type=Path)
    parser.add_argument("--units", type=int, default=200_000)
    arguments = parser.parse_args()
    logging.disable()
    for name, source, target, expected in SAMPLES:
        found = count(arguments.formats / name, (source, target))
        print(f"{name}, {source} to {target}: {found} segments, of {expected} expected")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in LAYOUTS:
            path = Path(folder, f"memory.{suffix}")
            _, small = measure(path, arguments.units // 10)
            rate, large = measure(path, arguments.units)
            print(f"{suffix}: {rate:,.0f} segments/s; {small:.0f} MB, then {large:.0f} MB")
        for name, data in harmful_files().items():
            Path(folder, name).write_bytes(data)
            began = time.process_time()
            try:
                sys.exit(f"{name} was not refused: {count(Path(folder, name))} segments")
            except PaecError as error:
                print(f"{time.process_time() - began:.2f} s: {str(error).removeprefix(folder)[1:]}")


if __name__ == "__main__":
    main()
