"""Whether a translation has the format directives of its source, as `msgfmt --check` demands."""

import itertools
import re
from collections.abc import Iterable

from paec_control.types import Numbering

# %s, %2$d, %(name)s, %<name>s, %<PRIu64> and %{name}; also %%, and a stray %.
_PRINTF = re.compile(
    r"%(?:%|(?P<key>\([^)]*\)|\d+\$|<\w+>)?[-+ #0']*(?:\*|\d+)?(?:\.(?:\*|\d+))?"
    r"(?P<type>(?:hh|ll|[hlLqjzt])?[a-zA-Z@]|<\w+>|\{\w+\})?)"
)
# {0}, {name:>8}; also doubled and stray braces.
_BRACES = re.compile(r"\{\{|\}\}|\{(?P<key>[^{}:,!]*)(?P<type>)[^{}]*\}|[{}]")
# Qt's %1 and %L1.
_NUMBERED = re.compile(r"%L?(?P<key>\d\d?)(?P<type>)")
# $NAME and ${NAME}.
_SHELL = re.compile(r"\$\{?(?P<key>[A-Za-z_]\w*)(?P<type>)")
_PATTERNS = {
    **dict.fromkeys(("c", "objc", "python", "php", "perl", "awk", "javascript"), _PRINTF),
    **dict.fromkeys(("java-printf", "ruby", "lua", "tcl", "go", "elisp", "gcc-internal"), _PRINTF),
    **dict.fromkeys(("python-brace", "perl-brace", "csharp", "java", "c++", "rust"), _BRACES),
    **dict.fromkeys(("qt", "kde"), _NUMBERED),
    "sh": _SHELL,
}
_NUMBERINGS: dict[str, Numbering] = {
    **dict.fromkeys(("c", "objc", "php", "perl", "awk", "java-printf", "ruby", "tcl"), "printf"),
    **dict.fromkeys(("python-brace", "c++", "rust"), "braces"),
}


def numbering_of(flags: Iterable[str]) -> Numbering | None:
    """How an entry with these flags may number its placeholders, if all its formats agree."""
    formats = (flag for flag in flags if flag.endswith("-format") and not flag.startswith("no-"))
    kinds = {_NUMBERINGS.get(flag.removesuffix("-format")) for flag in formats}
    return kinds.pop() if len(kinds) == 1 else None


def keeps_directives(flags: Iterable[str], source: str, translation: str, may_omit: bool) -> bool:
    """`flags` are an entry's, such as c-format. A form for a few numbers `may_omit` some."""
    for flag in flags:
        if pattern := _PATTERNS.get(flag.removeprefix("possible-").removesuffix("-format")):
            wanted, found = _arguments(pattern, source), _arguments(pattern, translation)
            if not (found <= wanted if may_omit else found == wanted):
                return False
    return True


def _arguments(pattern: re.Pattern[str], text: str) -> set[tuple[str, str | None]]:
    """Each argument's name or number, and its type. A stray sign counts as one of no type."""
    numbers = (
        map(str, itertools.count()) if pattern is _BRACES else map("{}$".format, itertools.count(1))
    )
    return {
        (found["key"] or next(numbers), found["type"])
        for found in pattern.finditer(text)
        if found[0] not in ("%%", "{{", "}}")
    }
