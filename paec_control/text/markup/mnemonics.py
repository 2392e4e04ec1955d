"""The mark of a menu's key, as in "E&xit" or "_Open", which would break a word for the model."""

import re

_LONGEST_LABEL = 120
# A word up to its mnemonic's sign: before a capitalised word, or inside a word.
_BEFORE_KEY = re.compile(
    r"""(?<!\S) (?:
        [&_] (?=(?:[A-Z][a-z]*+|OK) (?![\w=(]|\.\w))
        | (?!\w{4,}&\w{4})  # black&white
          (?:[A-Za-z]*+& | [A-Z][a-z]*+_) (?=[a-z]++ (?![\w=;]|\.\w|\(\)))
    )""",
    re.VERBOSE,
)
# In a label, an underscore before a word in small letters, as in "Paper _type", or after its first
# letters, as in "Page or_dering". The prefixes that identifiers often have are not such letters.
_IN_LABEL = re.compile(
    r"(?<= )(?:(?!is_|on_|to_|[nxyz]_)[a-z]{1,2})?_(?=[a-z]{2,}+(?![\w(=]|\.\w))"
)
# A few words that begin with a capital, and do not end as a sentence does.
_LABEL = re.compile(r"[A-Z]\S*+(?: \S++){1,9}(?<![^.]\.) ?")


def without_mnemonic(text: str) -> tuple[str, str]:
    """The text, and the sign and key that it had, such as "&x"."""
    if len(text) > _LONGEST_LABEL:
        return text, ""
    if found := _BEFORE_KEY.search(text) or (_LABEL.fullmatch(text) and _IN_LABEL.search(text)):
        place = found.end() - 1
        if text.count(text[place]) == 1:
            return text[:place] + text[place + 1 :], text[place : place + 2]
    return text, ""


def with_mnemonic(text: str, mnemonic: str) -> str:
    """On the same key if the text has it, at the start of a word if it can; else on the first."""
    if not mnemonic or without_mnemonic(text)[1]:
        return text
    sign, key = mnemonic[0], mnemonic[1]
    for pattern in (rf"\b{key}", key, r"[^\W\d_]"):
        if found := re.search(pattern, text, re.I):  # the key at a word's start, the key, a letter
            return text[: found.start()] + sign + text[found.start() :]
    return text
