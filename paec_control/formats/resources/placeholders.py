"""Placeholders of JSON and YAML messages that only these libraries have."""

import re
from collections.abc import Sequence

from paec_control.formats.parts import Part, shown

# i18next's $t(key, {...}), vue-i18n's @:key and {'@'}, and the $1 of a browser extension.
_REFERENCE = r"\$t\((?>(?:[^()]|\([^()]*+\))*)\)|@(?:\.\w+)?:(?:\([^()]*\)|[\w.-]*\w)|\{'[^']*'\}"
_REFERENCES = re.compile(f"({_REFERENCE})")
_WITH_NUMBERS = re.compile(rf"({_REFERENCE}|\$\d)")
# In an ICU message, this apostrophe would make plain text of the placeholder or tag after it.
_QUOTING = re.compile(r"(?<!')'(?=\{(?!\{)|[}#<])")


def parts_of(text: str, has_numbers: bool = False) -> list[Part]:
    pieces = (_WITH_NUMBERS if has_numbers else _REFERENCES).split(text)
    return [Part("word" if place % 2 else "text", piece) for place, piece in enumerate(pieces)]


def text_of(parts: Sequence[Part], source: str) -> str:
    text = shown(parts)
    return text if _QUOTING.search(source) else _QUOTING.sub("’", text)
