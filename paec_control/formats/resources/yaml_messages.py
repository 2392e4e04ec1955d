"""Messages in YAML, as Rails, Symfony and others keep them. PyYAML's events give the places."""

import json
import re
from collections.abc import Iterator, Sequence

import yaml

from paec_control.formats.parts import Part
from paec_control.formats.resources import placeholders
from paec_control.formats.resources.tree import (
    DEEPEST,
    Cutter,
    Message,
    Node,
    Syntax,
    with_surrogates_joined,
)

# An anchor or a tag before a value.
_PROPERTIES = re.compile(r"(?>(?:[&!]\S*+\s*+)*)")
_REMARK = re.compile(r"(?:[ \t]++(?:#[^\r\n]*+)?)?")
# What comes before an item of a list: white space, comments, and its dash.
_DASH = re.compile(r"(?>(?:\s|#.*)*)(?=-)")
# A Ruby symbol, such as the :day of a date's order.
_SYMBOL = re.compile(r":[\w.]+")
# What JSON leaves as it is, but YAML reads as a line break or refuses.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_RESOLVER = yaml.resolver.Resolver()


class _Loader(yaml.SafeLoader):
    """Also takes [:day, :month], as YAML 1.2 and Ruby do."""

    def fetch_flow_collection_start(self, kind: type) -> None:
        if self.flow_level > DEEPEST:  # the scanner's time grows with the square of the depth
            problem = f"brackets are nested deeper than the limit of {DEEPEST}"
            raise yaml.scanner.ScannerError(problem=problem, problem_mark=self.get_mark())
        super().fetch_flow_collection_start(kind)

    def check_value(self) -> bool:
        return not self._is_symbol() and super().check_value()

    def check_plain(self) -> bool:
        return self._is_symbol() or super().check_plain()

    def _is_symbol(self) -> bool:
        return bool(self.allow_simple_key) and self.peek() == ":" and self.peek(1).isalpha()


def _parse(cutter: Cutter) -> Node:
    try:
        events = list(yaml.parse(cutter.text, _Loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        reason = getattr(error, "problem", None) or getattr(error, "reason", "")
        position = mark.index if mark else getattr(error, "position", 0)
        raise cutter.error(position, f"not YAML: {reason}") from None
    documents = [event for event in events if isinstance(event, yaml.DocumentStartEvent)]
    if not documents:
        return cutter.root([])
    if len(documents) > 1 or not isinstance(events[2], yaml.MappingStartEvent):
        raise cutter.error(_span(documents[-1])[0], "expected one mapping of keys to messages")
    anchors = set()
    for event in events:
        if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
            raise cutter.error(_span(event)[0], f"not YAML: nothing is named &{event.anchor}")
        anchors.add(getattr(event, "anchor", None))
    root = _node(cutter, iter(events[3:]), events[2], "", (0, 0), 0, False)
    root.tail += cutter.text[root.end :]
    return root


def _span(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark and event.end_mark
    return event.start_mark.index, event.end_mark.index


def _node(
    cutter: Cutter,
    events: Iterator[yaml.Event],
    event: yaml.Event,
    key: str,
    head: tuple[int, int],
    depth: int,
    in_flow: bool,
) -> Node:
    """`event` begins the value. `head` is where the key or the dash is."""
    text, (at, end) = cutter.text, _span(event)
    if not isinstance(event, yaml.CollectionStartEvent):
        end = at + len(text[at:end].rstrip(" \t\r\n"))
        at = min(_end_of(_PROPERTIES, text, at), end)
        message = _message(event, text[at:end], in_flow)
        last = end if in_flow else _end_of(_REMARK, text, end)
        return cutter.leaf(key, (head[0], last), (at, end), message)
    cutter.require_depth(at, depth)
    is_list, is_flow = isinstance(event, yaml.SequenceStartEvent), bool(event.flow_style)
    # A block's head ends with its last sign, so that the line break is in the first child's gap.
    inner = end if is_flow else _end_of_head(text, head[0], end - (text[end - 1 : end] == "-"))
    children, position = list[Node](), inner
    while not isinstance(first := next(events), yaml.CollectionEndEvent):
        start, stop = _span(first)
        if is_list:
            name = str(len(children))
            start = start if is_flow else _end_of(_DASH, text, position)
        elif isinstance(first, yaml.ScalarEvent):
            name, first = first.value, next(events)
        else:
            raise cutter.error(start, "a key must be a plain text")
        child = _node(cutter, events, first, name, (start, stop), depth + 1, is_flow)
        is_quoted = text[start] in "\"'"
        child.name = int(is_quoted), stop - start - is_quoted
        children.append(child)
        position = child.end
    if is_flow:
        position = _span(first)[1] if in_flow else _end_of(_REMARK, text, _span(first)[1])
    node = cutter.branch(key, (head[0], position), inner, children, has_commas=is_flow)
    node.is_list = is_list
    return node


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _end_of_head(text: str, start: int, inner: int) -> int:
    """Before the white space, and the lines of comments, that precede `inner`."""
    lines = text[start:inner].rstrip().split("\n")
    while lines and (not lines[-1].strip() or lines[-1].lstrip().startswith("#")):
        lines.pop()
    return start + len("\n".join(lines).rstrip())


def _message(event: yaml.Event, body: str, in_flow: bool) -> Message | None:
    if not isinstance(event, yaml.ScalarEvent) or event.tag not in (
        None,
        "!",
        "tag:yaml.org,2002:str",
    ):
        return None
    source = with_surrogates_joined(event.value)
    if not event.style and not event.tag:
        kind = _RESOLVER.resolve(yaml.ScalarNode, source, (True, False)).rpartition(":")[2]
        if kind not in ("str", "null") or _SYMBOL.fullmatch(source):
            return None
        source = "" if kind == "null" else source

    def write(parts: Sequence[Part]) -> str:
        text = placeholders.text_of(parts, source)
        styled = _styled(text, event.style, body)
        if _reads_as(styled, text, in_flow):
            return styled
        quoted = json.dumps(text, ensure_ascii=False)
        return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04X}", quoted)

    return Message(placeholders.parts_of(source), write)


def _styled(text: str, style: str | None, body: str) -> str:
    """As the source's `body` is written, though that may not fit the text."""
    if style not in ("|", ">"):
        return {None: text, "'": "'" + text.replace("'", "''") + "'"}.get(style, "")
    header, *lines = re.split(r"\r?\n", body)
    first = next(filter(str.strip, lines), "")
    indentation = first[: len(first) - len(first.lstrip(" "))]
    text = text.rstrip("\n")
    text = re.sub(r"\n+", "\\g<0>\n", text) if style == ">" else text
    return "\n".join([header, *(line and indentation + line for line in text.split("\n"))])


def _reads_as(body: str, text: str, in_flow: bool) -> bool:
    try:
        document = f"{{key: {body}}}" if in_flow else f"key: {body}\n"
        return not _SYMBOL.match(body) and yaml.safe_load(document) == {"key": text}
    except (yaml.YAMLError, ValueError, RecursionError):
        return False


SYNTAX = Syntax(_parse, is_nested=True, is_indented=True)
