"""What `paec update` changes, learns and costs in a repository.

    python benchmarks/paec_update.py FOLDER --change FILE OLD NEW --edit FILE OLD NEW

FOLDER has a paec.toml, and its stores inside it. A copy is brought up to date. Then a source
changes as `--change` says, a person edits a translation as `--edit` says, and it is updated twice.
"""

import argparse
import difflib
import json
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from paec._project import NAME, read_project

UPDATE = """
import sys, paec.cli
status = paec.cli.main(["update", "--json"])
print("torch" in sys.modules)
sys.exit(status)
"""


def translations(folder: Path) -> dict[Path, list[bytes]]:
    targets = (job.target for jobs in read_project(folder / NAME).jobs.values() for job in jobs)
    return {file: file.read_bytes().splitlines(True) if file.exists() else [] for file in targets}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def update(folder: Path, name: str) -> str:
    """A row of the table."""
    before, start = translations(folder), cpu_seconds()
    done = subprocess.run(
        [sys.executable, "-c", UPDATE], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    seconds = cpu_seconds() - start
    summary, _, has_torch = done.stdout.strip().rpartition("\n")
    changed = [
        max(old_end - old_start, new_end - new_start)
        for file, lines in translations(folder).items()
        for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(
            a=before[file], b=lines, autojunk=False
        ).get_opcodes()
        if tag != "equal"
    ]
    languages = json.loads(summary).values()
    due, learned = (sum(each[key] for each in languages) for key in ("due", "learned"))
    loaded = "Yes" if has_torch == "True" else "No"
    return f"| {name} | {due} | {sum(changed)} | {learned} | {loaded} | {seconds:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    for option in ("--change", "--edit"):
        parser.add_argument(option, nargs=3, metavar=("FILE", "OLD", "NEW"), required=True)
    arguments = parser.parse_args()
    print("| Run | Segments translated | Lines changed | Learned | Imports PyTorch | CPU seconds |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(arguments.folder, Path(scratch, "repository")))
        print(update(folder, "The first"), flush=True)
        for name, old, new in (arguments.change, arguments.edit):
            content = (folder / name).read_bytes()
            if old.encode() not in content:
                parser.error(f"{name} does not hold {old!r}")
            (folder / name).write_bytes(content.replace(old.encode(), new.encode(), 1))
        print(update(folder, "After the change and the edit"), flush=True)
        print(update(folder, "With nothing to do"))


if __name__ == "__main__":
    main()
