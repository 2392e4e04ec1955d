"""Writing any text into a cell so that it stays on one line, and a spreadsheet does not run it."""

import re

# The signs with which a spreadsheet takes a cell for a formula, also in full width.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
# Control characters, line separators and the byte-order mark.
_UNSAFE = re.compile("[\0-\x1f\x7f\x85\u2028\u2029\ufeff]")
_LETTERS = {"\t": "t", "\n": "n", "\r": "r"}
# An escape that `escape` writes. Surrogates are not among them.
_ESCAPE = re.compile(r"\\([tnr\\]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})")
# What a spreadsheet shows for a formula that failed, in any language: #N/A, #NAME?, #WERT!, Err:502
ERROR = re.compile(
    r"\s*(?:#[¡¿]?[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я0-9_/. ]{1,20}[!?]|#N/[ABD]|#NV|#Н/Д|Err:\d{3})\s*"
)


def needs_escape(text: str) -> bool:
    return not text.strip() or bool(
        _FORMULA.match(text) or _UNSAFE.search(text) or ERROR.fullmatch(text)
    )


def escape(text: str) -> str:
    """Backslash escapes, and an apostrophe before a formula or nothing."""
    mark = "'" if not text.strip() or text[0] == "'" or _FORMULA.match(text) else ""
    return mark + _UNSAFE.sub(
        lambda found: "\\" + _LETTERS.get(found[0], f"u{ord(found[0]):04x}"),
        text.replace("\\", "\\\\"),
    )


def unescape(cell: str) -> str:
    return _ESCAPE.sub(
        lambda found: found[0].encode().decode("unicode_escape"), cell.removeprefix("'")
    )
