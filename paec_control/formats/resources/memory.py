"""A memory kept as two resource files, whose messages are paired by key."""

import re
from collections.abc import Iterator
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.formats.document import require_language
from paec_control.formats.ledger import Ledger, digest
from paec_control.formats.lock import Lock
from paec_control.formats.resources.files import make_template, read_resources
from paec_control.formats.tally import UNREVIEWED, UNTRANSLATED, Tally
from paec_control.languages import is_language
from paec_control.types import Segment

# A language in a path: values-de, de.lproj, messages_pt_BR.properties, locales/de.
_CODE = re.compile(r"(?<![A-Za-z0-9])(?=([a-z]{2,3})(?![A-Za-z0-9]))")


def read_resource_pair(
    first: Path, second: Path, languages: tuple[str, str], encoding: str
) -> Iterator[Segment]:
    """Source then target, unless their paths or their content name the languages the other way."""
    paths = first, second
    files = [read_resources(path, languages, encoding) for path in paths]
    if _is_reversed(paths, [file.language for file in files], languages):
        paths, files = (second, first), files[::-1]
    require_language(paths[0], (files[0].language, None), languages)
    require_language(paths[1], (None, files[1].language), languages)
    sources = {p: n for p, n in make_template(files[0], languages).walk() if n.text}
    targets = {path: node for path, node in files[1].root.walk() if node.text}
    if not sources.keys() & targets.keys():
        raise PaecError(
            f"{first} and {second} have no key in common; give a file and its translation"
        )
    lock, tally = Lock.above(paths[1]), Tally(paths[1], languages)
    old = {entry.key: entry for entry in lock.entries(paths[1])} if lock else {}
    for path, source in sources.items():
        if source.is_stand_in:
            continue
        if not (target := targets.get(path)):
            tally.skip(UNTRANSLATED)
            continue
        entry = Ledger().judge(old.get(path), digest(source.text), digest(target.text), path)
        if not entry or not entry.is_reviewed:
            tally.skip(UNREVIEWED)
        elif target.text == source.text and entry.state != "edited":
            tally.skip("the same as their source")
        else:
            yield tally.segment(target.line, source.text, target.text, plural=source.plural)
    tally.report()


def names_language(path: Path, language: str) -> bool:
    return any(is_language(language, code) for code in _CODE.findall(path.as_posix()))


def _is_reversed(
    paths: tuple[Path, Path], declared: list[str | None], languages: tuple[str, str]
) -> bool:
    """Only the part in which the paths differ can tell."""
    own = [
        Path(code) if code else Path(*(part for part in path.parts if part not in other.parts))
        for path, other, code in zip(paths, paths[::-1], declared, strict=True)
    ]
    forward, backward = (
        sum(map(names_language, own, order)) for order in (languages, languages[::-1])
    )
    return backward > forward
