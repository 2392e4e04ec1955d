"""The stores that the benchmarks share. Each is made once, by the `paec` command."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

MODEL = "google-t5/t5-small"
DOMAINS = ("law", "medical", "it", "koran")


def paec(*arguments: object) -> str:
    command = [sys.executable, "-m", "paec", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


class Cost(NamedTuple):
    seconds: float
    """Of the processor, so that a busy machine matters less."""
    megabytes: float
    """The peak of resident memory, with mapped files. As Linux counts it."""


def cost_of(*command: object, folder: Path | None = None) -> Cost:
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, cwd=folder) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measured(*arguments: object) -> Cost:
    return cost_of(sys.executable, "-m", "paec", *arguments, "--quiet")


def language_of(name: str) -> str:
    return "ro" if name.endswith("-ro") else "de"


def lines_of(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")


def first_lines(path: Path, count: int, work: Path) -> Path:
    copy = work / "texts" / f"{path.parent.name}-{count}.{path.name}"
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text("".join(f"{line}\n" for line in lines_of(path)[:count]), "utf-8")
    return copy


def built(corpora: Path, work: Path, name: str, pairs: int | None = None) -> Path:
    """The store of a memory, of its first `pairs`, or for "all" of the four German ones."""
    store, language = work / (f"{name}-{pairs}" if pairs else name), language_of(name)
    if not store.exists():
        memories = DOMAINS if name == "all" else [name]
        files = [corpora / m / f"memory.{side}" for m in memories for side in ("en", language)]
        files = [first_lines(file, pairs, work) for file in files] if pairs else files
        paec("build", store, *files, "--model", MODEL, "--from", "en", "--to", language)
    return store


def trained(store: Path, controller: str, *flags: object) -> Path:
    if not (store / "controllers" / f"{controller}.safetensors").exists():
        print(paec("train", store, "--controller", controller, *flags), file=sys.stderr)
    return store
