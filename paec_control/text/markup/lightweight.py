"""Markup that is typed as plain punctuation: inline code, reStructuredText, and plural bars.

Translators add, drop and translate it, so a stored translation may differ from its source in it.
"""

import re
from collections.abc import Iterator

from paec_control.text.boundaries import JOINING, LETTERS, has_caseless_letter
from paec_control.text.markup.patterns import OPENING

LITERAL_BLOCK = "::"
"""How reStructuredText ends the paragraph before a block of code. It shows as one colon."""

# :func: and :c:func:
_ROLE = r":[A-Za-z][\w.+-]{0,40}+(?::[\w.+-]{1,40}+)?:"
# Text between one, two or three backticks, perhaps as a role or a link. It has no space just
# inside them, unlike what lies between two `GNU' or ``TeX'' quotations.
_BACKTICKS = (
    rf"(?<![A-Za-z0-9`])(?:(?P<role>{_ROLE})?`(?P<content>[^`\s][^`]{{0,999}}+)(?<!\s)`"
    rf"(?P<link>__?(?!{JOINING}))?"
    r"|(?P<fence>```?)(?P<padding>\s?)[^\s](?>(?:[^`]|`(?!`)){0,1999})(?:(?<!\s)|(?<=\s)(?P<loose>))"
    r"(?P=fence))(?!`)(?:\\ [a-z]*+)?"
)
INLINE = re.compile(
    _BACKTICKS
    # The elements of HTML and BBCode that hold code.
    + r"|<(?P<element>code|kbd|samp|tt|var)(?: [^<>]{0,500}+)?>[^<]{1,2000}+</(?P=element)>"
    r"|\[(?P<bb_element>code|codeblock|kbd)(?: [\w =-]{0,80}+)?\]"
    r"(?>(?:[^\[]|\[(?!/?(?P=bb_element)\b)){1,2000})\[/(?P=bb_element)\]"
    # Apple's automatic agreement: ^[2 ticket](inflect: true)
    r"|\^\[(?P<inflected>[^\[\]]{1,500}+)\]\([^()]{1,200}+\)"
)
# It is looked for in a text whose other markup is blanked with NUL.
ATOM = re.compile(
    rf"(?<![^{OPENING}\"'“„«‘\0|])(?P<name>:[A-Za-z_][A-Za-z0-9_]++)(?!:\S)"  # Laravel's :name
    rf"|\[(?:#[\w-]{{0,40}}+|\d{{1,3}}|\*)\]_(?!{JOINING})"  # a footnote: [#]_
    r"|(?<![^\s(])\|[A-Za-z][\w-]{1,40}+\|_{0,2}(?![^\s.,;:)])"  # a substitution: |release|
)
# Roles whose content is prose, and those that may give a target a title in prose.
_PROSE_ROLES = ":dfn:", ":emphasis:", ":guilabel:", ":strong:"
_TITLED_ROLES = ":doc:", ":download:", ":numref:", ":ref:", ":term:"
# A title before its target: "the tutorial <tut-index>".
_TITLE = re.compile(r"[^<>]*[^<>\s](?=\s+<[^<>]+>\Z)")
# The numbers that a branch is for, in Symfony and Laravel: {0} {2,3} ]1,Inf[ [2,*]
_BOUND = r"\s?(?:[-+]?Inf|\*|-?\d{1,9}(?:\.\d{1,9})?)\s?"
_INTERVAL = rf"\{{{_BOUND}(?:,{_BOUND}){{0,20}}\}}|[\[\]]{_BOUND},{_BOUND}[\[\]]"
# A single bar, with the interval of the branch after it, or the interval of the first branch.
_FRAME = re.compile(rf"(?<!\|)\|(?!\|)(?: ?(?:{_INTERVAL}))?|\A(?:{_INTERVAL})")
# An apostrophe that is not inside a word.
_QUOTATION_MARK = re.compile(r"(?<!\w)'|'(?!\w)")
# The role at the start of a piece of markup.
_LEADING_ROLE = re.compile(rf"\A{_ROLE}(?=`)")


def is_quotation(found: re.Match[str]) -> bool:
    """Whether a match of `INLINE` only runs from the start of one quotation to that of the next."""
    if found["fence"]:
        return bool(found["padding"]) != (found["loose"] is not None)
    content = "" if found["role"] or found["link"] else found["content"] or ""
    return len(_QUOTATION_MARK.findall(content)) % 2 == 1


def prose_of(found: re.Match[str]) -> tuple[int, int] | None:
    """Where a match of `INLINE` has words to translate, such as a link's title."""
    if found["inflected"]:
        return found.span("inflected")
    if found["role"] in _PROSE_ROLES:
        return found.span("content")
    may_have_title = found["link"] or found["role"] in _TITLED_ROLES
    if may_have_title and (title := _TITLE.match(found["content"])):
        return found.start("content"), found.start("content") + title.end()
    return None


def plural_frames(text: str) -> Iterator[tuple[int, int]]:
    """Where the bars and intervals of "{0} No files|{1} One file|]1,Inf[ %count% files" are.

    Nothing, unless each branch is a text of its own, unlike those of "(a | b)".
    """
    branches = _FRAME.split(text)
    frames = list(_FRAME.finditer(text))
    if frames and frames[0].start() == 0 and frames[0][0][0] != "|":
        del branches[0]
    branches = [branch for branch in branches if branch.strip()]
    if len(branches) > 1 and all(
        _has_words(branch) and branch.count("(") == branch.count(")") for branch in branches
    ):
        yield from (frame.span() for frame in frames)


def _has_words(branch: str) -> bool:
    return any(len(word) > 1 or has_caseless_letter(word) for word in LETTERS.findall(branch))


def is_name(markup: str) -> bool:
    """Whether it is a placeholder such as :name."""
    found = ATOM.fullmatch(markup)
    return bool(found and found["name"])


def code_of(markup: str) -> str:
    """What a reader sees of inline code: "open" for ":func:`open`"."""
    return _LEADING_ROLE.sub("", markup).strip("`_~! ")
