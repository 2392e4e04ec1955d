"""The syntax of ICU's `plural` and `select` messages, which frames the text of their branches."""

import re

# How a message begins: "{count, plural,".
HEAD = re.compile(r"\{\s*+[\w.]++\s*+,\s*+(?P<kind>plural|selectordinal|select)\s*+,")
NUMBER = "#"
# The end of a frame that opens the branch for one.
ONE = re.compile(r"(?:\bone|=1)\s*+\{$")
# What opens a branch: "=0 {", "other {".
_SELECTOR = r"\s*+(?:=\d++|[\w-]++)\s*+\{"
# A head with its first selector, quoted text, a brace, or a # that is no anchor or entity.
_SIGN = re.compile(
    rf"{HEAD.pattern}(?:\s*+offset:\s*+\d++)?{_SELECTOR}|''|'[{{}}#][^']{{0,200}}+'"
    r"|[{}]|(?<![&\w/])#"
)
# A branch's closing brace, with the next selector or the message's own closing brace.
_END_OF_BRANCH = re.compile(rf"\}}(?:(?P<next>{_SELECTOR})|\s*+\}})")


def syntax(text: str) -> list[tuple[int, int]]:
    """Where the frames are, such as "} other {", and each `NUMBER`. Nothing, if it is malformed."""
    spans, position, plurals = list[tuple[int, int]](), 0, 0
    opened: list[str | None] = []  # the kind of each message, and None for a placeholder's brace
    while sign := _SIGN.search(text, position):
        position = sign.end()
        if sign["kind"] or (sign[0] == "{" and opened):
            opened.append(sign["kind"])
            plurals += sign["kind"] not in (None, "select")
            spans += [sign.span()] if sign["kind"] else []
        elif sign[0] == NUMBER and plurals and opened[-1]:
            spans.append(sign.span())
        elif sign[0] == "}" and opened and not opened[-1]:
            opened.pop()
        elif sign[0] == "}" and opened:
            if not (end := _END_OF_BRANCH.match(text, sign.start())):
                return []
            spans.append(end.span())
            position = end.end()
            if not end["next"]:
                plurals -= opened.pop() != "select"
    return [] if opened else spans
