"""A resource file as a tree of strings that join to its text."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from paec_control.errors import PaecError
from paec_control.formats.parts import Part, Span, shown, unit_of
from paec_control.formats.positions import Lines
from paec_control.types import Numbering, Unit

DEEPEST = 64
# Up to the comma between two items. In YAML, comments may come first.
_COMMA = re.compile(r"(?>(?:\s|#.*)*),")


class Message(NamedTuple):
    parts: Sequence[Part]
    write: Callable[[Sequence[Part]], str]
    """Gives the node's body for a translation."""
    numbering: Numbering | None = None


@dataclass(eq=False)
class Node:
    """Its text is `head`, then `body` or its children, then `tail`."""

    key: str
    start: int
    end: int
    line: int
    head: str
    body: str = ""
    tail: str = ""
    gap: str = ""
    """The white space and comments before it."""
    comma: str = ","
    """Before its gap, if its parent has commas."""
    children: list["Node"] | None = None
    message: Message | None = None
    name: Span = (0, 0)
    """Where `head` has its key, or its plural category, or the language that it declares."""
    language: str | None = None
    has_commas: bool = False
    is_list: bool = False
    is_plural: bool = False
    """Its children are plural forms, whatever they look like."""
    is_shared: bool = False
    """Every language takes it from the source's file, so that a copy could only go stale."""
    plural: int | None = None
    is_stand_in: bool = False
    """It is a form that the memory does not tell apart from another."""

    @property
    def text(self) -> str:
        """Empty, unless it is a message with something in it."""
        text = shown(self.message.parts) if self.message else ""
        return text if text.strip() else ""

    @property
    def unit(self) -> Unit:
        assert self.message
        return unit_of(self.message.parts, self.plural, self.message.numbering)

    def renamed(self, name: str) -> "Node":
        start, end = self.name
        head = self.head[:start] + name + self.head[end:]
        return replace(self, head=head, name=(start, start + len(name)))

    def joined(self) -> str:
        inner = (
            (child.comma if place and self.has_commas else "") + child.gap + child.joined()
            for place, child in enumerate(self.children or ())
        )
        return self.head + self.body + "".join(inner) + self.tail

    def walk(self, path: str = "") -> Iterator[tuple[str, "Node"]]:
        """Itself and all below it, each with its path of keys."""
        yield path, self
        for child in self.children or ():
            yield from child.walk(path_of(path, child))

    def remove(self, place: int) -> None:
        """A child, but not the comments before it."""
        assert self.children
        gone = self.children.pop(place)
        if place == len(self.children):
            self.tail = gone.gap.rstrip() + self.tail
        elif gone.gap.strip():
            self.children[place].gap = gone.gap.rstrip() + self.children[place].gap
        elif not place:
            self.children[0].gap = gone.gap + self.children[0].gap.lstrip()


class Syntax(NamedTuple):
    """A format's adapter."""

    parse: Callable[["Cutter"], Node]
    declaration: re.Pattern[bytes] | None = None
    """Finds the charset that a file names."""
    errors: str = "strict"
    """What the codec is to do with a character that the charset lacks."""
    is_nested: bool = False
    """Keys hold keys, which may name a language or plural forms."""
    is_indented: bool = False
    """The lines of a body are indented like its key."""
    is_ascii: bool = False
    """A file that is all ASCII is to stay so, and one that is not UTF-8 is Latin-1."""


class Cutter:
    """Makes nodes of places in a text."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name, self.lines = text, name, Lines(text)

    def error(self, position: int, reason: str) -> PaecError:
        return PaecError(f"{self.name}, line {self.lines.number(position)}: {reason}")

    def require_depth(self, position: int, depth: int) -> None:
        if depth > DEEPEST:
            raise self.error(position, f"keys are nested deeper than the limit of {DEEPEST}")

    def leaf(
        self, key: str, whole: Span, body: Span | None = None, message: Message | None = None
    ) -> Node:
        (start, end), (first, last), text = whole, body or (whole[1], whole[1]), self.text
        head, tail = text[start:first], text[last:end]
        line = self.lines.number(start)
        return Node(key, start, end, line, head, text[first:last], tail, message=message)

    def branch(
        self, key: str, whole: Span, inner: int, children: list[Node], has_commas: bool = False
    ) -> Node:
        """`inner` is where its head ends."""
        position, seen = inner, Counter[str]()
        for place, child in enumerate(children):
            if has_commas and place and (comma := _COMMA.match(self.text, position)):
                child.comma, position = comma[0], comma.end()
            child.gap, position = self.text[position : child.start], child.end
            seen[child.key] += 1
            child.key += f"#{seen[child.key]}" if seen[child.key] > 1 else ""
        node = self.leaf(key, whole, (inner, position))
        return replace(node, body="", children=children, has_commas=has_commas)

    def root(self, children: list[Node]) -> Node:
        return self.branch("", (0, len(self.text)), 0, children)


def path_of(parent: str, child: Node) -> str:
    if child.language:
        return parent
    key = child.key.replace("\\", "\\\\").replace("/", "\\/")
    return f"{parent}/{key}" if parent else key


def with_surrogates_joined(text: str) -> str:
    """Escapes of UTF-16 write a rare character as two. Half of one becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
