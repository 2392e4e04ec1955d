"""`paec.lock`: the ledger of each translated file of a repository, as JSON with an entry on a
line, so that git can merge it."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from paec_control.errors import PaecError
from paec_control.files import write_text
from paec_control.formats.ledger import Entry, State, digest

NAME = "paec.lock"
_VERSION = 1
_NONE = "-"


class Record(NamedTuple):
    entries: tuple[Entry, ...] = ()
    memory: str = ""
    """The digest of the memory with which its oldest draft was made."""


class Lock:
    def __init__(self, folder: Path) -> None:
        self.path, self._folder = folder / NAME, folder.resolve()
        self._records: dict[tuple[str, str], Record] = {}
        self._before: dict[tuple[str, str], tuple[str, Record]] = {}
        if self.path.exists():
            try:
                self._read(json.loads(self.path.read_text("utf-8-sig")))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
                raise PaecError(
                    f"{self.path}{line}: it is damaged; restore it, or finish merging it. "
                    "Without it, machine translations would pass for people's"
                ) from None

    @classmethod
    def above(cls, file: Path) -> Self | None:
        """That of the repository that holds `file`."""
        folders = (folder for folder in file.resolve().parents if (folder / NAME).is_file())
        return next(map(cls, folders), None)

    def record(self, language: str, file: Path) -> Record:
        return self._records.get((language, self._name(file)), Record())

    def entries(self, file: Path) -> tuple[Entry, ...]:
        """Of a file that has one language."""
        name = self._name(file)
        return next((r.entries for (_, own), r in self._records.items() if own == name), ())

    def put(self, language: str, file: Path, record: Record, is_written: bool = True) -> None:
        """Until the file `is_written`, its old record is saved too, and holds for as long as the
        file is as it was. So a run can be stopped at any point."""
        key = language, self._name(file)
        self._before.pop(key, None)
        if not is_written:
            self._before[key] = _digest_of(file), self._records.get(key, Record())
        self._records[key] = record

    def save(self) -> None:
        """Unless nothing has changed. A file that is gone is forgotten."""
        languages: dict[str, dict[str, Any]] = {}
        for (language, name), record in sorted(self._records.items()):
            written = _as_json(record)
            if before := self._before.get((language, name)):
                written["before"] = {"file": before[0], **_as_json(before[1])}
            if before or (record.entries and (self._folder / name).exists()):
                languages.setdefault(language, {})[name] = written
        content = {"version": _VERSION, "languages": languages}
        text = json.dumps(content, indent=1, ensure_ascii=True) + "\n"
        if self.path.read_text("utf-8-sig") != text if self.path.exists() else languages:
            write_text(self.path, text)

    def _read(self, content: dict[str, Any]) -> None:
        if content["version"] > _VERSION:
            raise PaecError(f"{self.path} was written by a later release of PAEC; upgrade")
        for language, files in content["languages"].items():
            for name, record in files.items():
                before = record.get("before")
                is_unwritten = before and before["file"] == _digest_of(self._folder / name)
                record = before if is_unwritten else record
                entries = tuple(map(_entry, record["entries"]))
                self._records[language, name] = Record(entries, record.get("memory", ""))

    def _name(self, file: Path) -> str:
        return file.resolve().relative_to(self._folder).as_posix()


def _digest_of(file: Path) -> str:
    return digest(file.read_bytes()) if file.is_file() else ""


def _as_json(record: Record) -> dict[str, Any]:
    lines = []
    for state, source, seen, target, key in record.entries:
        sources = (source or _NONE) + (f">{seen or _NONE}" if seen != source else "")
        lines.append(f"{state} {sources} {target or _NONE}" + (f" {key}" if key else ""))
    return {**({"memory": record.memory} if record.memory else {}), "entries": lines}


def _entry(line: str) -> Entry:
    state, sources, target, *key = line.split(" ", 3)
    (known,) = (name for name in get_args(State) if name == state)
    source, _, seen = sources.partition(">")
    source, seen, target = (each.strip(_NONE) for each in (source, seen or source, target))
    return Entry(known, source, seen, target, *key)
