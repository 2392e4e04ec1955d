"""The mark of a menu's key, as in "E&xit" or "_Open", which would break a word for the model."""

import re

import regex

from paec_control.text.boundaries import is_wide

_LONGEST_LABEL = 120
# A word up to its mnemonic's sign: before a capitalised word, or inside a word.
_BEFORE_KEY = regex.compile(
    r"""(?<!\S) (?:
        [&_] (?=(?:\p{Lu}\p{Ll}*+|OK|\p{Lo}[\p{Lo}\p{M}]*+) (?![\w=(]|\.\w))
        | (?!\w{4,}&\w{4})  # black&white
          (?:\p{L&}*+& | \p{Lu}\p{Ll}*+_) (?=\p{Ll}++ (?![\w=;]|\.\w|\(\)))
        | (?>(?: (?!\p{East_Asian_Width=Wide}) [\p{Lo}\p{M}] )+) [&_] (?=[\p{Lo}\p{M}]++ (?![\w=;]))
    )""",
    regex.VERBOSE,
)
# A key that is not among the label's letters follows it in brackets, as in "開く(&O)...".
_APPENDED = regex.compile(r"(?<=\p{Lo}.*?) ?\(([&_][A-Z0-9])\)(?=[\s.…:：]*$)")
_AFTER_LABEL = " .…:："
# In a label, an underscore before a word in small letters, as in "Paper _type", or after its first
# letters, as in "Page or_dering". The prefixes that identifiers often have are not such letters.
_IN_LABEL = re.compile(
    r"(?<= )(?:(?!is_|on_|to_|[nxyz]_)[a-z]{1,2})?_(?=[a-z]{2,}+(?![\w(=]|\.\w))"
)
# A few words that begin with a capital, and do not end as a sentence does.
_LABEL = re.compile(r"[A-Z]\S*+(?: \S++){1,9}(?<![^.]\.) ?")


def without_mnemonic(text: str) -> tuple[str, str]:
    """The text, and the sign and key that it had, such as "&x"."""
    if len(text) > _LONGEST_LABEL or not ("&" in text or "_" in text):
        return text, ""
    if appended := _APPENDED.search(text):
        return text[: appended.start()] + text[appended.end() :], appended[1]
    if found := _BEFORE_KEY.search(text) or (_LABEL.fullmatch(text) and _IN_LABEL.search(text)):
        place = found.end() - 1
        if text.count(text[place]) == 1:
            return text[:place] + text[place + 1 :], text[place : place + 2]
    return text, ""


def with_mnemonic(text: str, mnemonic: str) -> str:
    """On the same key if the text has it, at the start of a word if it can; else on the first.
    Han, kana and Hangul take more than a key to type, so there it follows in brackets."""
    if not mnemonic or without_mnemonic(text)[1]:
        return text
    sign, key = mnemonic[0], mnemonic[1]
    if key.isascii() and any(map(is_wide, text)):
        label = text.rstrip(_AFTER_LABEL)
        return f"{label}({sign}{key.upper()}){text[len(label) :]}"
    for pattern in (rf"\b{key}", key, r"[^\W\d_]"):
        if found := re.search(pattern, text, re.I):  # the key at a word's start, the key, a letter
            return text[: found.start()] + sign + text[found.start() :]
    return text
