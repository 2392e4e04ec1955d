"""The Markdown that is read: CommonMark with GitHub's extensions, and the additions of common site
generators, as markdown-it parses it.

markdown-it gives no places for inline markup, so each of its inline rules is wrapped to note them.
"""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

EVENTS = "events"
"""The key of the environment under which the inline rules note their `Event`s."""
# Lines that are not prose, and what ends them: mathematics, and code in a template's tags.
_FENCES = [
    (re.compile(opening), re.compile(closing))
    for opening, closing in (
        (r"\$\$", r"\$\$\s*$"),
        (r"\\begin\{", r"\\end\{"),
        (r"\{%-?\s*(?:highlight|comment)\b", r"\{%-?\s*end(?:highlight|comment)\b"),
        (r"\{\{[<%]\s*(?:highlight|mermaid)\b", r"\{\{[<%]\s*/(?:highlight|mermaid)\b"),
    )
]
_LONGEST_FENCE = 300  # lines, so that many that are never closed cost little
# A line for a generator: the fence of a container, a tab, an inclusion, an abbreviation or [TOC].
_DIRECTIVE = re.compile(r""":::|///|===\+? "|-+8<-+|\*\[[^\]]+\]:|\[\[?_?(?:TOC|toc)_?\]\]?\s*$""")
_INLINE = re.compile(
    # A template's tag, attributes such as {#id} and {: .class}, a footnote, an alert, a task's box
    r"(?P<padding>\{%.{0,2000}?%\}|\{\{[<%#].{0,2000}?\}\}|\{(?::|\s*[#.][A-Za-z])[^{}]*\}"
    r"|\[\^[^\]\s]+\]|\A\[![A-Za-z]+\][+-]?|\A\[[ xX]\](?= )|(?<![\w:]):[a-z][\w+-]*:(?![\w:`]))"
    # A template's value, a wiki's link, a MyST role, and mathematics
    r"|(?P<word>\{\{.{0,2000}?\}\}|\[\[[^\[\]]+\]\](?![(\[])|\{[\w:-]+\}`[^`]+`"
    r"|\$\$[^$]+\$\$|(?<![\w$])\$(?=\S)[^$\n`]{1,500}(?<=\S)\$(?![\w$]))"
    # The rest of a bare address, in which no sign is emphasis
    r"|(?P<text>(?<=[a-z])://[^\s<>\[\]`]*[^\s<>\[\]`.,;:!?*_~)\"'\\])",
    re.DOTALL,
)
# A link that only a generator resolves: with a template in its address, or an undefined label.
_LOOSE_LINK = re.compile(
    r"\[(?P<label>[^\[\]]+)\](?:\([^()\n]*\{[{%][^\n]{0,500}?[%}]\}[^()\n]*\)|\[[^\[\]]+\])"
)

Rule = Callable[[StateInline, bool], bool]


class Event(NamedTuple):
    rule: str
    start: int
    end: int
    tokens: list[Token]
    """Those that the rule added. Emphasis is only settled in them once the text is parsed."""
    label_end: int
    """Of a link or a picture."""


@functools.cache
def parser() -> MarkdownIt:
    markdown = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    markdown.use(admon_plugin).use(deflist_plugin)
    markdown.use(footnote_plugin, inline=False, move_to_end=False)
    markdown.validateLink = lambda url: True  # type: ignore[method-assign]
    interrupts = ["paragraph", "reference", "blockquote", "list"]
    markdown.block.ruler.before("table", "directive", _directive, {"alt": interrupts})
    ruler = markdown.inline.ruler
    ruler.disable("footnote_ref")
    ruler.after("text", "extension", _extension)
    ruler.after("link", "loose_link", _loose_link)
    for name, rule in zip(ruler.get_active_rules(), list(ruler.getRules("")), strict=True):
        if name != "text":
            ruler.at(name, functools.partial(_noting, name, rule))
    return markdown


def _noting(name: str, rule: Rule, state: StateInline, silent: bool) -> bool:
    start, count = state.pos, len(state.tokens)
    has_pending = bool(state.pending)
    if not rule(state, silent):
        return False
    tokens, events = state.env[EVENTS]
    if not silent and state.tokens is tokens:  # a picture's description is parsed apart
        label_end = 0
        if name in ("link", "loose_link", "image"):
            label_end = state.md.helpers.parseLinkLabel(state, start + (name == "image"))
        own = state.tokens[count:]
        has_pending = has_pending and bool(own) and own[0].type == "text"
        events.append(Event(name, start, state.pos, own[has_pending:], label_end))
    return True


def _extension(state: StateInline, silent: bool) -> bool:
    if not (found := _INLINE.match(state.src, state.pos, state.posMax)):
        return False
    if found[0][0] == "[" and state.src.startswith("(", found.end()):  # a link after all
        return False
    if not silent:
        state.push(f"extension_{found.lastgroup}", "", 0)
    state.pos = found.end()
    return True


def _loose_link(state: StateInline, silent: bool) -> bool:
    # While it looks for the end of a link's label, a link inside would count against that link.
    if silent or not (found := _LOOSE_LINK.match(state.src, state.pos, state.posMax)):
        return False
    if state.md.helpers.parseLinkLabel(state, state.pos) != found.end("label"):
        return False
    end = state.posMax
    state.pos, state.posMax = found.span("label")
    state.push("link_open", "a", 1).attrs = {"href": state.src[state.posMax + 2 : found.end() - 1]}
    state.md.inline.tokenize(state)
    state.push("link_close", "a", -1)
    state.pos, state.posMax = found.end(), end
    return True


def _directive(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    if state.is_code_block(first):
        return False
    text, last = line(first), None
    for opening, closing in _FENCES:
        if found := opening.match(text):
            if closing.search(text, found.end()):
                last = first
            elif found[0] not in text[found.end() :]:
                later = range(first + 1, min(stop, first + _LONGEST_FENCE))
                last = next((n for n in later if closing.search(line(n))), None)
    last = first if _DIRECTIVE.match(text) else last
    if last is not None and not silent:
        state.line = last + 1
    return last is not None
