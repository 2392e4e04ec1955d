"""A translation ends as its source does, and its quotation marks and brackets are paired."""

import re
from collections import Counter

from paec_control.languages import base_language, script_of
from paec_control.text.boundaries import JOINING, may_touch
from paec_control.text.edits import replaced
from paec_control.text.normal_forms import DIRECTION_MARKS
from paec_control.types import Finding

_DOUBLE = '"“”„«»「」『』《》'
# A single quotation mark at the edge of a word. One inside a word is an apostrophe.
_SINGLE = re.compile(rf"(?<!{JOINING})['‘‚‹](?=\S)[^'‘’‚‹›]{{1,200}}?(?<=\S)['’‘›](?!{JOINING})")
_QUOTE = re.compile(rf"[{_DOUBLE}]")
_ANY_QUOTE = re.compile(rf"[{_DOUBLE}'‘’‚‹›]")
_PARTNERS = {'"': '"', "„": "“", "«": " »", "「": "」", "『": "』", "《": "》"}
_TRAILING = ".!?:;, "
_CLOSERS = rf"[{_DOUBLE}'‘’›)）\] \xa0\u202f]*"
# The marks that end a text, and the quotation marks or brackets after them.
_ENDING = re.compile(rf"\s*+(?P<marks>(?>(?:[.…!?:。！？：؟।۔] ?)+))(?P<closers>{_CLOSERS})$")
_SAME = str.maketrans(
    {"。": ".", "।": ".", "۔": ".", "！": "!", "？": "?", "؟": "?", "：": ":", "…": "..."}
)
_OWN_MARKS = {
    **dict.fromkeys(("ja", "yue", "zh"), str.maketrans(".!?:", "。！？：")),
    **dict.fromkeys(("ar", "ckb", "fa", "ps"), str.maketrans("?", "؟")),
    "ur": str.maketrans(".?", "۔؟"),
    **dict.fromkeys(("as", "bn", "hi", "ne", "or", "pa"), str.maketrans(".", "।")),
}
# The scripts whose endings are left alone.
_OTHER_SYSTEMS = {"Armn", "Ethi", "Grek", "Khmr", "Laoo", "Mymr", "Thai", "Tibt"}
_SPACED = {"fr": "!?:"}  # marks with a space before them
# What keeps its full stop: "z.B", an ordinal, or a short word with no vowel after its first letter.
_ABBREVIATION = re.compile(r"\b(?:\w\.\ ?\w|\d{1,2}|etc|[A-Za-z][b-df-hj-np-tv-xz]{0,3})$")
_LIST_MARK = re.compile(r"(?:[-–—•*·]|\(?[a-z]\)) ")  # at the start of a line
_QUOTED_NAME = re.compile(rf"([{_DOUBLE}'‘]) ?([^\s{_DOUBLE}'‘’]+) ?([{_DOUBLE}'’])(?!{JOINING})")
_NARROW_BRACKETS = str.maketrans("（）［］", "()[]")
_FAMILIES = {"brackets": "([（", "commas": ",，、،", "semicolons": ";；؛", "signs": "<>≤≥=+±~&/*#"}


def with_source_punctuation(source: str, output: str, languages: tuple[str, str]) -> str:
    """`output`, ending as `source` does, and with the quotation marks whose places are certain."""
    if not any(map(str.isalnum, output)):
        return output
    if (mark := _LIST_MARK.match(output)) and source[:1].isalpha() and source[1:2] != ")":
        output = output[mark.end() :]
    output = _closed(source, _with_quotes(source, output))
    if _OTHER_SYSTEMS.isdisjoint(map(script_of, languages)):
        output = _with_ending(source, output, base_language(languages[1]))
    return output


def check_punctuation(source: str, output: str) -> list[Finding]:
    """Doubts about quotation marks and brackets."""
    reasons = []
    if _has_odd_quote(output) and not _has_odd_quote(source):
        reasons.append("a quotation mark has no partner")
    elif _quotations(source) and not _ANY_QUOTE.search(output):
        reasons.append("the source's quotation marks are missing")
    if _is_unbalanced(output) and not _is_unbalanced(source):
        reasons.append("a bracket has no partner")
    return [Finding("punctuation", reason) for reason in reasons]


def marks_of(text: str) -> Counter[str]:
    """How many marks of each family a text has, whatever its language writes for them."""
    marks = Counter({name: sum(map(text.count, own)) for name, own in _FAMILIES.items()})
    marks["quotation marks"] = _quotations(text)
    marks["question marks"] = text.translate(_SAME).count("?")
    return marks


def own_marks(marks: str, language: str) -> str:
    """ASCII's marks for the end of a sentence, as that language writes them."""
    return marks.translate(_OWN_MARKS.get(base_language(language), {}))


def without_ending(text: str) -> str:
    found = _ENDING.search(text)
    return text[: found.start()] if found and not found["closers"] else text


def _quotations(text: str) -> int:
    return len(_QUOTE.findall(text)) // 2 + len(_SINGLE.findall(text))


def _is_unbalanced(text: str) -> bool:
    """A closing round bracket may stand alone, as in "a)"."""
    text = text.translate(_NARROW_BRACKETS)
    return text.count("(") > text.count(")") or text.count("[") != text.count("]")


def _with_ending(source: str, output: str, language: str) -> str:
    source = source.rstrip(DIRECTION_MARKS + " ")
    ours, theirs = _ENDING.search(source), _ENDING.search(output.rstrip(DIRECTION_MARKS))
    wanted, written = (
        m["marks"].translate(_SAME).replace(" ", "") if m else "" for m in (ours, theirs)
    )
    # A clause may become a sentence, and languages differ on a full stop inside quotation marks.
    if wanted == written or source[-1:] in ",;，；、،؛" or (wanted, written) == (".", "!"):
        return output
    if (ours and ours["closers"].strip()) or (theirs and theirs["closers"].strip()):
        return output
    body = output[: theirs.start()] if theirs else output.rstrip(",;，；、،؛ ")
    marks = ours["marks"].strip() if ours else ""
    if re.match(r"\.[!?:]", wanted):  # the full stop is an abbreviation's, as in "e.g.:"
        wanted, marks = wanted[1:], marks[1:]
    if written[:1] == "." != written[1:2] and _ABBREVIATION.search(body):
        is_copied = source.endswith(body.split()[-1])
        body += "." * (not is_copied and not wanted.startswith("."))
    if marks not in ("…", "...", "::"):
        marks = own_marks(wanted, language)
    is_spaced = marks[:1] and marks[0] in _SPACED.get(language, "")
    return body + " " * bool(is_spaced) + marks


def _closed(source: str, output: str) -> str:
    """With the closing bracket or quotation mark that ends the source, if it lacks just that."""
    body = source.rstrip(_TRAILING)
    end = len(output if body == source else output.rstrip(_TRAILING))
    if body.endswith(")") and _is_unbalanced(output) and not _is_unbalanced(source):
        return output[:end] + ")" * (output.count("(") == output.count(")") + 1) + output[end:]
    if _QUOTE.match(body[-1:]) and _has_odd_quote(output) and not _has_odd_quote(source):
        last = _QUOTE.findall(output)[-1]
        if last in _PARTNERS and not output[:end].endswith(last):
            return output[:end] + _PARTNERS[last] + output[end:]
    return output


def _has_odd_quote(text: str) -> bool:
    return len(_QUOTE.findall(text)) % 2 == 1


def _with_quotes(source: str, output: str) -> str:
    """Around a name that the source has in quotation marks, and around a whole quoted text."""
    edits = []
    for quoted in (
        _QUOTED_NAME.finditer(source) if _quotations(output) < _quotations(source) else ()
    ):
        marks, name = _ANY_QUOTE.pattern, re.escape(quoted[2])
        edge = JOINING if any(map(may_touch, output)) else r"\w"  # the second compiles sooner
        bare = rf"(?:{marks} ?)??(?<!{edge}){name}(?!{edge})(?: ?{marks}(?!{edge}))?"
        places = list(re.finditer(bare, output))
        if len(places) == 1 == source.count(quoted[2]) and len(re.findall(marks, places[0][0])) < 2:
            edits.append((*places[0].span(), quoted[1] + quoted[2] + quoted[3]))
    output = replaced(output, sorted(edits))
    is_whole = _QUOTE.match(source) and _QUOTE.match(source[-1]) and _quotations(source) == 1
    if is_whole and len(source) > 2 and len(_QUOTE.findall(output)) < 2:
        return source[0] + _QUOTE.sub("", output).strip() + source[-1]
    return output
