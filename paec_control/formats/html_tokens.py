"""HTML as a list of tokens that know their place in the text.

Parsers that build a tree cannot give the text back as it was, and the standard library's takes
quadratic time on broken tags. Every pattern here matches at its first try, so the time is linear.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# A tag, a comment, CDATA, PHP or a declaration. One that is never closed runs to the end.
_MARKUP = re.compile(
    r"""<(?P<slash>/?)(?P<name>[a-zA-Z][^\s/>]*+)(?>(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*)>?"""
    r"|<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<\?php\s.*?(?:\?>|\Z)|<[!?][^>]*+>?",
    re.DOTALL,
)
# A name, and its value if it has one: in either kind of quotation marks, or bare.
_ATTRIBUTE = re.compile(r"""([^\s/>=]++)(?:\s*+=\s*+("[^"]*+"?|'[^']*+'?|[^\s>]*+))?""")
VOID = {
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param",
    "source", "track", "wbr",
}  # fmt: skip
_RAW_TEXT = {"script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noframes"}
_ENDED_BY = {  # elements whose end tag may be left out
    "p": {
        "p", "div", "ul", "ol", "dl", "table", "pre", "blockquote", "form", "section", "hr",
        "h1", "h2", "h3", "h4", "h5", "h6", "li", "dt", "dd", "td", "th", "tr",
        "article", "aside", "nav", "header", "footer", "main", "figure",
    },
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "td": {"td", "th", "tr", "tbody"},
    "th": {"td", "th", "tr", "tbody"},
    "tr": {"tr", "tbody"},
    "option": {"option", "optgroup"},
    "head": {"body"},
}  # fmt: skip


class Attribute(NamedTuple):
    value: str
    """As written, without its quotation marks."""
    start: int
    end: int
    """Of the value with its quotation marks."""


@dataclass(slots=True)
class Token:
    kind: Literal["text", "start", "end", "void", "other"]
    start: int
    end: int
    parent: int | None
    """The start tag of the element that holds it."""
    name: str = ""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    partner: int | None = None
    """Of a start tag: its end tag, if it has one."""

    def value(self, name: str) -> str | None:
        """Of an attribute that holds a keyword, in lower case."""
        return self.attributes[name].value.strip().lower() if name in self.attributes else None


def tokenise(text: str) -> list[Token]:
    tokens: list[Token] = []
    stack: list[int] = []
    open_names: Counter[str] = Counter()

    def add(kind: Literal["text", "start", "end", "void", "other"], end: int) -> Token:
        start = tokens[-1].end if tokens else 0
        tokens.append(Token(kind, start, end, stack[-1] if stack else None))
        return tokens[-1]

    def pop() -> Token:
        open_names[tokens[stack[-1]].name] -= 1
        return tokens[stack.pop()]

    position = 0
    while match := _MARKUP.search(text, position):
        if match.start() > (tokens[-1].end if tokens else 0):
            add("text", match.start())
        position, name = match.end(), (match["name"] or "").lower()
        if not name:
            add("other", position)
        elif match["slash"]:
            while open_names[name]:
                if (opener := pop()).name == name:
                    opener.partner = len(tokens)
                    break
            add("end", position).name = name
        else:
            while stack and name in _ENDED_BY.get(tokens[stack[-1]].name, ()):
                pop()
            token = add("void" if name in VOID or match[0].endswith("/>") else "start", position)
            token.name, token.attributes = name, _attributes(text, match.end("name"), position)
            if token.kind == "start":
                stack.append(len(tokens) - 1)
                open_names[name] += 1
                if name in _RAW_TEXT:  # only its own end tag ends it
                    closing = re.compile(rf"</{name}[\s/>]", re.IGNORECASE).search(text, position)
                    position = closing.start() if closing else len(text)
    if len(text) > (tokens[-1].end if tokens else 0):
        add("text", len(text))
    return tokens


def _attributes(text: str, start: int, end: int) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for match in _ATTRIBUTE.finditer(text, start, end):
        value = match[2] or ""
        if value[:1] in ('"', "'"):
            value = value[1:].removesuffix(value[0])
        span = (match.end(), match.end()) if match[2] is None else match.span(2)
        found.setdefault(match[1].lower(), Attribute(value, *span))
    return found
