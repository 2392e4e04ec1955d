"""Paths, sample text and small functions that the PAEC tests share."""

import os
import random
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
T5 = "google-t5/t5-small"
BIN = Path(sys.executable).parent
os.environ["PAEC_SKIP_MODEL_CHECK"] = "1"  # most stores here are built on random weights
ENVIRONMENT = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
BRIEF_TRAINING = [
    f"--set={setting}"
    for setting in (
        *("strategy_tokens=200", "probing_tokens=200", "dagger_tokens=300", "dagger_rounds=1"),
        *("certificate_tokens=100", "epochs=8", "prediction_epochs=4", "student_epochs=20"),
        *("width=16", "layers=1"),
    )
]


def demo_pairs():
    rows = (ROOT / "paec/demo_data/django-wagtail.en-de.tsv").read_text("utf-8").splitlines()[1:]
    pairs = [tuple(row.split("\t")) for row in rows]
    random.Random(1).shuffle(pairs)
    return pairs


def short_sentences():
    return [pair for pair in demo_pairs() if 3 <= len(pair[0].split()) <= 9]


def new_sentences(count):
    """Single sentences, which are never split, that the `t5_store` fixture does not hold."""
    return [pair for pair in short_sentences()[200:] if ". " not in pair[0]][:count]


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def write_pair(stem, pairs):
    """STEM.en and STEM.de."""
    return [
        write_lines(stem.with_name(f"{stem.name}.{language}"), side)
        for language, side in zip(("en", "de"), zip(*pairs, strict=True), strict=True)
    ]


def run(*command, env=(), **options):
    """Run a real command, and fail with its output if it fails."""
    result = subprocess.run(
        [str(part) for part in command],
        env={**ENVIRONMENT, **dict(env)},
        capture_output=True,
        encoding="utf-8",
        **options,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result


def fairseq_lines(output, kind):
    """The fields of fairseq's lines of one kind, such as "H", in the order of the input."""
    rows = [line.split("\t") for line in output.splitlines() if line.startswith(f"{kind}-")]
    return [row[1:] for row in sorted(rows, key=lambda row: int(row[0][2:]))]


def fairseq_texts(output, kind="D"):
    return [row[-1] for row in fairseq_lines(output, kind)]
