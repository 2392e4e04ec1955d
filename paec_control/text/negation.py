"""Negations, and noticing that a translation has lost or gained one."""

import functools
import re

from paec_control.languages import base_language
from paec_control.text.boundaries import LETTERS
from paec_control.types import Finding

_NEGATIONS = {
    "de": r"nichts?|kein(?:e[mnrs]?|erlei|esfalls)?|nie(?:mals|mand\w*)?|weder|ohne",
    "en": r"not|cannot|\w+n ?['’] ?t|no(?!\.? ?(?:\w )?\d)"
    r"|none|nothing|nobody|never|neither|without",
    "es": r"no|nunca|jamás|ningún|ningun[oa]s?|nadie|sin",
    "fr": r"(?<!un )(?<!le )pas|non|jamais|aucune?|rien|sans",
    "it": r"non|mai|nessun[oa]?|niente|senza",
    "nl": r"niets?|geen|nooit|niemand|zonder",
    "pt": r"não|nunca|jamais|nenhuma?|ninguém|sem",
    "ro": r"nu|niciodată|nici ?un|nici ?o|nimeni|fără",
}
# Words with a negating prefix or suffix, as far as their spelling shows.
_AFFIXED = {
    "de": r"un(?!ter|ser|i)\w{4,}|nicht\w{3,}|\w{3,}(?:los|frei)(?:e[mnrs]?)?|in(?:ak|kom|kor)\w+",
    "en": r"un(?!der|i[fotqv]|til)\w{3,}|non\w*|i(?:n|m[mpb]|l(?=l)|r(?=r))\w{4,}|\w{3,}less",
    "es": r"i(?:n|m[pb]|rr)\w{4,}",
    "fr": r"i(?:n|m[mpb]|ll|rr)\w{4,}",
    "it": r"i(?:n|m[mpb]|ll|rr)\w{4,}",
    "nl": r"on(?!der|ze)\w{4,}|\w{3,}lo(?:os|ze)",
    "pt": r"i(?:n|m[pb]|rr)\w{4,}",
    "ro": r"ne\w{4,}|i(?:n|m[pb])\w{4,}",
}
# The beginnings of other words by which a language says what another says with "not".
_IMPLIED = {
    "de": "nein|nur|erst|noch|kaum|außer|aus|fehl|mangel|verbot|untersag|höchst|spätest|frühest"
    "|mindest|maxim|wenig|ent|de|ab|miss|leer|falsch|verhinder|vermeid|verzicht|sondern|statt|anstatt",
    "en": "no|only|until|but|except|fail|lack|miss|absen|free|dis|de|refus|reject|prevent|avoid|ex"
    "|prohibit|forbid|hardly|little|few|rather|instead|wrong|bad|empty|off|out|ignor|stop|remain|ban",
    "es": "ni|nada|tampoco|solo|sólo|salvo|falt|des|error|prohib|evit",
    "fr": "ne$|n$|ni$|nul|seul|sauf|manqu|absen|dé|échec|échou|erreur|interdi|évit|vide|hors|faute",
    "it": "né|no$|nulla|solo|salvo|manca|dis|errore|vieta|evit",
    "nl": "nee|noch|alleen|slechts|behalve|ont|mis|verbod|uit",
    "pt": "nem|nada|só|apenas|salvo|falt|falh|des|erro|proib|evit",
    "ro": "n$|nici|nimic|doar|numai|decât|lips|absen|dez|interz|evit",
}
_PREFIXES = (
    "un",
    "non",
    "in",
    "im",
    "il",
    "ir",
    "dis",
    "de",
    "des",
    "dé",
    "dés",
    "mis",
    "anti",
    "on",
)
_SHORTEST_STEM = 3


def negations(text: str, language: str) -> list[re.Match[str]]:
    """Words such as "not" and "never". None, in a language that is not listed here."""
    return list(_pattern(_NEGATIONS.get(base_language(language))).finditer(text))


def is_negation(word: str, language: str) -> bool:
    return any(found[0] == word for found in negations(word, language))


def check_negation(source: str, output: str, languages: tuple[str, str]) -> list[Finding]:
    """A doubt if one side is negated, and the other has nothing that could say the same."""
    if not all(base_language(language) in _NEGATIONS for language in languages):
        return []
    ours, theirs = len(negations(source, languages[0])), len(negations(output, languages[1]))
    if ours and not theirs and not _hints(output, languages[1]):
        return [Finding("negation", "the source's negation seems to be lost")]
    if theirs > ours:
        affixed = _pattern(_AFFIXED[base_language(languages[1])]).findall(output)
        if not ours and theirs + len(affixed) > _hints(source, languages[0]):
            return [Finding("negation", "a negation seems to be added")]
    return []


def keeps_polarity(
    source: str, output: str, match: tuple[str, str], languages: tuple[str, str]
) -> bool:
    """Whether `source` is negated otherwise than a fuzzy match, by a word or by a prefix, and
    `output` is not."""
    if not all(base_language(language) in _NEGATIONS for language in languages):
        return False
    ours, theirs = len(negations(source, languages[0])), len(negations(output, languages[1]))
    prefixed = _prefixed(source, match[0]) - _prefixed(match[0], source)
    if not prefixed and ours == theirs:
        return False
    wanted = ours - len(negations(match[0], languages[0])) + prefixed
    made = theirs - len(negations(match[1], languages[1]))
    if not wanted or made:
        return wanted * made < 0
    more, fewer = (output, match[1]) if wanted > 0 else (match[1], output)
    own = set(LETTERS.findall(more.lower())) - set(LETTERS.findall(fewer.lower()))
    return not _hints(" ".join(own), languages[1])


def _hints(text: str, language: str) -> int:
    """How many words may be negative without being negations."""
    language = base_language(language)
    affixed, implied = _pattern(_AFFIXED[language]), re.compile(_IMPLIED[language])
    words = (word for word in LETTERS.findall(text.lower()) if not _is_article(word))
    return sum(bool(affixed.fullmatch(word) or implied.match(word)) for word in words)


def _is_article(word: str) -> bool:
    """The German ones begin as "deaktiviert" does."""
    return word.startswith("de") and len(word) <= len("dessen")


def _prefixed(text: str, other: str) -> int:
    """How many words of `text` are words of `other` with a negating prefix."""
    ours, theirs = (set(re.findall(r"[\w-]+", each.lower())) for each in (text, other))
    stems = {word for word in theirs - ours if len(word) >= _SHORTEST_STEM}
    return sum(
        any(word.removeprefix(prefix).lstrip("-") in stems for prefix in _PREFIXES)
        for word in ours - theirs
    )


@functools.cache
def _pattern(words: str | None) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words or '(?!)'})\b", re.I)
