"""`paec.toml`: a repository's stores, languages and files."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, get_args

from paec_control.errors import PaecError
from paec_control.formats.blocks import suffix_of
from paec_control.formats.charsets import Text
from paec_control.formats.kinds import CATALOGS, KINDS, XCSTRINGS
from paec_control.formats.ledger import Refill
from paec_control.languages import is_language_code, language_tag
from paec_control.store.input_files import require_outside_stores

NAME = "paec.toml"
# Any folders, or any part of a name.
_WILDCARD = re.compile(r"(\*\*/|\*)")
_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_PLACEHOLDERS = "lang", "locale", "android"
_UNSEARCHED = re.compile(r"(?:\A|/)(?:\.|node_modules/)")


class Job(NamedTuple):
    source: Path
    """The target itself, for a catalog that is filled in place."""
    target: Path
    encoding: str


class _Rule(NamedTuple):
    place: str
    source: str | None
    target: str
    exclude: list[str]
    codes: dict[str, str]
    encoding: str

    def target_for(self, language: str) -> str:
        return _PLACEHOLDER.sub(
            lambda found: self.codes.get(language) or _spelled(language, found[1]), self.target
        )


@dataclass
class Project:
    folder: Path
    stores: dict[str, Path]
    """By target language."""
    jobs: dict[str, list[Job]]
    refill: set[Refill]


def find_config() -> Path:
    """In the working folder, or the nearest one above it."""
    for depth, folder in enumerate([Path.cwd(), *Path.cwd().parents]):
        if (folder / NAME).is_file():
            return Path(*[".."] * depth, NAME)
    raise PaecError(f"there is no {NAME} here or in a folder above; write one, or pass --config")


def read_project(path: Path) -> Project:
    try:
        content = tomllib.loads(Text(path).whole())
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PaecError(f"{path}: not TOML: {error}") from None
    _require_keys(str(path), content, ("stores", "files", "refill"))
    stores = _table(str(path), content, "stores", 'de = "stores/de"')
    if not stores:
        raise PaecError(f'{path}: it needs [stores], with a line such as de = "stores/de"')
    for language in stores:
        if not is_language_code(language):
            raise PaecError(f"{path}: [stores] has {language!r}, which is no language code")
    refill: list[Any] = _strings(str(path), content, "refill")
    _require_keys(f"{path}, refill", refill, get_args(Refill))
    files = content.get("files")
    if not (files and isinstance(files, list) and all(isinstance(each, dict) for each in files)):
        raise PaecError(f"{path}: it needs a [[files]] table, with a source and a target")
    rules = [_rule(f"{path}, [[files]] {n}", each, stores) for n, each in enumerate(files, 1)]
    folder = path.parent
    jobs = {language: list(_jobs(folder, rules, language, stores)) for language in stores}
    _require_distinct(folder, jobs)
    places = {language: folder / Path(store).expanduser() for language, store in stores.items()}
    return Project(folder, places, jobs, set(refill))


def _rule(place: str, table: dict[str, Any], languages: Collection[str]) -> _Rule:
    _require_keys(place, table, ("source", "target", "exclude", "codes", "encoding"))
    for key in ("source", "target", "encoding"):
        if key in table and not (isinstance(table[key], str) and table[key]):
            raise PaecError(f"{place}: {key} must be a text in quotation marks")
    source, target = (_pattern(place, table.get(key)) for key in ("source", "target"))
    if source and KINDS.get(suffix_of(Path(source))) == XCSTRINGS and target in (None, source):
        source, target = None, source
    if not target:
        raise PaecError(f'{place}: it needs a target, such as "locale/{{lang}}.po"')
    if not source and KINDS.get(suffix_of(Path(target))) not in CATALOGS:
        raise PaecError(f"{place}: it needs a source; only a catalog is filled in place")
    if source and _WILDCARD.findall(source) != _WILDCARD.findall(target):
        raise PaecError(f"{place}: source and target must have the same * and **/, in order")
    _require_keys(f"{place}, target", _PLACEHOLDER.findall(target), _PLACEHOLDERS)
    codes = _table(place, table, "codes", 'codes = { zh-Hans = "zh-rCN" }')
    _require_keys(f"{place}, codes", codes, languages)
    exclude = [_pattern(place, each) or "" for each in _strings(place, table, "exclude")]
    return _Rule(place, source, target, exclude, codes, table.get("encoding", "utf-8"))


def _pattern(place: str, written: str | None) -> str | None:
    if not written:
        return None
    path = PurePosixPath(written.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise PaecError(f"{place}: {written} must lie inside the folder of {NAME}")
    if any("**" in part and part != "**" for part in path.parts):
        raise PaecError(f"{place}: in {written}, ** must stand alone between slashes")
    return str(path / "*" if path.name == "**" else path)


def _jobs(
    folder: Path, rules: list[_Rule], language: str, languages: Collection[str]
) -> Iterator[Job]:
    targets = [_regex(r.target_for(each)) for r in rules if r.source for each in languages]
    for rule in rules:
        target = rule.target_for(language)
        excluded = [*map(_regex, rule.exclude), *(targets if rule.source else ())]
        found = list(_matches(folder, rule.source or target))
        jobs = [each for each in found if not any(p.fullmatch(each[0]) for p in excluded)]
        if not jobs:
            reason = "only targets and excluded files match" if found else "no file matches"
            raise PaecError(f"{rule.place}: {reason} {rule.source or target}")
        for match in jobs:
            pieces = _WILDCARD.split(target)
            pieces[1::2] = match.groups()
            yield Job(folder / match[0], folder / "".join(pieces), rule.encoding)


def _matches(folder: Path, pattern: str) -> Iterator[re.Match[str]]:
    """A wildcard matches no hidden file or folder, and no node_modules."""
    regex = _regex(pattern)
    for file in sorted(folder.glob(re.sub(r"[?\[]", r"[\g<0>]", pattern))):
        found = regex.fullmatch(file.relative_to(folder).as_posix())
        if found and file.is_file() and not any(map(_UNSEARCHED.search, found.groups())):
            yield found


def _regex(pattern: str) -> re.Pattern[str]:
    groups = {"**/": "((?:[^/]+/)*)", "*": "([^/]*)"}
    return re.compile("".join(groups.get(p) or re.escape(p) for p in _WILDCARD.split(pattern)))


def _spelled(language: str, placeholder: str) -> str:
    if placeholder == "lang":
        return language
    tag = language_tag(language)
    if placeholder == "locale":
        return tag.replace("-", "_")
    if re.fullmatch(r"[a-z]{2}(-[A-Z]{2})?", tag):
        return tag.replace("-", "-r")
    return "b+" + tag.replace("-", "+")


def _require_distinct(folder: Path, jobs: dict[str, list[Job]]) -> None:
    home, owners = folder.resolve(), dict[tuple[Path, str], str]()
    for language, own in jobs.items():
        for source, target, _ in own:
            for path in (source, target):
                if not path.resolve().is_relative_to(home):
                    raise PaecError(f"{path} leads out of the folder of {NAME}")
            require_outside_stores(target)
            if source != target and source.resolve() == target.resolve():
                raise PaecError(f"{target} is a link to its source, {source}")
            if target.is_dir():
                raise PaecError(f"cannot write {target}: it is a folder")
            key = target.resolve(), language * (KINDS.get(suffix_of(target)) == XCSTRINGS)
            if key in owners:
                advice = "give one rule an exclude" if owners[key] == language else "add {lang}"
                raise PaecError(f"{target} is the target of two translations; {advice}")
            owners[key] = language


def _require_keys(place: str, given: Collection[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            advice = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
            raise PaecError(f"{place}: unknown {key!r}; {advice}")


def _strings(place: str, table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key, [])
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) for each in values):
        raise PaecError(f"{place}: {key} must be a list of texts in quotation marks")
    return values


def _table(place: str, table: dict[str, Any], key: str, example: str) -> dict[str, str]:
    value = table.get(key, {})
    if not (isinstance(value, dict) and all(isinstance(each, str) for each in value.values())):
        raise PaecError(f"{place}: {key} must be a table, as in {example}")
    return value
