"""What tags, placeholders and addresses look like, and where they are only prose."""

import re
from collections.abc import Iterator

from paec_control.text.boundaries import JOINING, TOUCHING, is_joining, may_touch
from paec_control.text.normal_forms import DIRECTION_MARKS

FIRST_TOKEN, LAST_TOKEN = "\U000f0000", "\U0010ffff"
TOKEN = re.compile(f"[{FIRST_TOKEN}-{LAST_TOKEN}]")
"""A private-use character, which stands for one piece of markup while a text is translated."""
# A quick test: all markup has one of these signs, or ":x", "--", "\n" or "www.". It begins with one
# character class, for which `re` can scan ahead.
SIGN_OF_MARKUP = re.compile(
    rf"[%{{$&<\[@`|:\\.\-{FIRST_TOKEN}-{LAST_TOKEN}]"
    r"(?:(?<![:\\.\-])|(?<=:)[/:\w]|(?<=-)-|(?<=\\)[nt]|(?<=[wW]{3}\.))"
)

HARD_SPACE = "\xa0"
OPENING = rf"\s(\[（「『【、。，：{DIRECTION_MARKS}{TOUCHING}"
"""What may stand before a word of markup, for a character class."""
ESCAPED_BREAKS = r"\n", r"\t"

# An attribute's value, in quotation marks or bare.
_VALUE = r"""(?:"[^"]{0,100000}+"|'[^']{0,2000}+'|(?>(?:[^\s"'<>/]|/(?!>))+))"""
# A tag of XML or BBCode, a comment, or a processing instruction.
TAG = re.compile(
    rf"<(?P<closes>/?)(?P<name>[A-Za-z][\w:.-]*+|\d{{1,3}})"
    rf"(?P<rest>(?:={_VALUE})?(?>(?:\s++[\w:@.-]++(?:\s*+=\s*+{_VALUE})?)*)\s*+/?)>"
    r"|\[(?P<bb_closes>/?)(?P<bb_name>[A-Za-z]\w*+|\*)"
    r"(?P<bb_rest>(?:(?: \w++)?=[^\[\]\n]{1,2000}+)?)\]"
    r"|<!--(?s:.){0,2000}?-->|<\?\w[^<>]{0,2000}\?>"
)
BLOCKS = {
    "article", "aside", "blockquote", "body", "br", "caption", "center", "dd", "div", "dl", "dt",
    "figcaption", "footer", "h1", "h2", "h3", "h4", "h5", "h6", "head", "header", "hr", "html",
    "li", "list", "nav", "ol", "p", "qt", "section", "table", "tbody", "td", "th", "thead", "tr",
    "ul", "*",
}  # fmt: skip
_HTML = {
    "a", "b", "big", "code", "em", "font", "i", "img", "kbd", "pre", "s", "small", "span",
    "strong", "sub", "sup", "tt", "u", "wbr", *BLOCKS - {"list", "table", "section", "header"},
}  # fmt: skip
_LONE_BBCODE = {"b", "br", "hr", "lb", "rb", "*"}
_BBCODE_WITH_VALUE = {"color", "email", "font", "hint", "img", "list", "quote", "size", "url"}

# A width or a precision that is itself an argument.
_STAR = r"\*(?:\d+\$)?"
# %s, %2$d, %(name)s, %-8.2f, %lld, %@ and %<PRIu64>.
PRINTF = re.compile(
    rf"%(?P<argument>\d+\$|\([\w. -]+\)|<\w+>(?=[\d.]*[sdf]))?"
    rf"(?P<format>[-+#0']{{0,3}}(?:\d{{1,3}}|{_STAR})?(?:\.(?:\d+|{_STAR})?(?=\w))?"
    r"(?:(?:hh|ll|[hlLzjtq])(?=[a-zX])|I64)?)(?P<conversion>[A-Za-z@]|<PRI\w+>)"
)
COUNT = re.compile(
    r"#|%(?:\d+\$|\(\w+\))?[hljz]{0,2}[diu]|%L?n"
    r"|[^\w&]++(?:(?:\w*_)?(?:n|num|number|count|total)|num_\w++|\w+Count)\W*+s?"
)
"""The placeholders that surely stand for a number."""
# &amp; &#39; &#x27;
ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][\w.-]{1,31});")
# The punctuation of Arabic, Devanagari and East Asia, and direction marks.
_NOT_IN_URL = f"،؛؟۔।॥\u3001-\u3003\u3008-\u301f\uff01-\uff0f\uff1a-\uff20{DIRECTION_MARKS}"
# A URL, with the punctuation after it, or an email address.
ADDRESS = re.compile(
    r"(?<![A-Za-z0-9])(?:[A-Za-z][A-Za-z0-9+]{1,15}://|[wW]{3}\.(?=\w)|mailto:(?=\S))"
    rf"[^\s<>\"“”„‘’‚«»‹›…{_NOT_IN_URL}{FIRST_TOKEN}-{LAST_TOKEN}]*+"
    r"|(?<![A-Za-zÀ-ÿ0-9_.+-])[A-Za-zÀ-ÿ0-9_][A-Za-zÀ-ÿ0-9_.+-]{0,63}+@"
    r"(?:[A-Za-zÀ-ÿ0-9-]{1,63}+\.)+[A-Za-z]{2,}"
)
_PLACEHOLDERS = (
    r"%%|%[A-Z][A-Z0-9_]{2,}+%?|%L\d\d?",  # %% %PATH% %L1
    rf"%[a-z_]{{4,}}+%(?!{JOINING})",  # %count%
    r"%(?:\d+\$)?#@\w{1,80}+@",  # a variable of Apple's plural files
    PRINTF.pattern,
    rf"%[0-9][0-9]?|% [\d.]*[df](?!['’]|{JOINING})",  # Qt's %1, and printf's with the space flag
    r"\{\{\{[^{}\n]{1,200}\}\}\}|\{\{[^{}\n]{1,200}\}\}|\{%[^{}\n]{1,200}%\}",  # Mustache, Jinja
    r"\$\{[^{}\n]{1,200}\}|\{ ?\$[\w-]+ ?\}",  # ${name}, and Fluent's { $name }
    # {0} {name!r} %{name} #{name}, perhaps with a format: {0:>8} {day, date, short}
    r"[%#]?\{[\w.\[\]-]{0,80}+(?:![rsa])?"
    r"(?:[:,](?! [^\W\d])[^{}\n]{0,40}(?:\{\w*\}\w?)?|, (?:number|date|time)[^{}\n]{0,40})?\}",
    # $name $NAME$ $(name) $[name], but not US$
    rf"(?<![A-Z$])\$(?:[A-Za-z_][A-Za-z0-9_]*+(?:\$(?!{JOINING}))?|\(\w+\)|\[\w+\])",
    # <%= name %> [[name]] {first name}
    r"<%[^<>\n]{1,200}%>|\[\[[\w. -]{1,80}\]\]|\{[a-z]\w*+(?: [a-z]\w*+){1,2}\}",
    # A command's option, without the noun that a compound joins to it: "--version-Ausgabe"
    rf"(?<![^{OPENING}'\"`])--[a-z](?:{JOINING}|-(?![A-ZÀ-Þ][a-zß-ÿ]))*{JOINING}",
    r"\\[nt](?![a-z])",  # an escaped break, but not in C:\new
)
# Any markup that is not a tag.
_ATOM = re.compile(
    "|".join((f"(?P<address>{ADDRESS.pattern})", *_PLACEHOLDERS, ENTITY.pattern, TOKEN.pattern))
)
# What is a placeholder even straight after a digit.
_AFTER_NUMBER = re.compile(r"%%|%[({]|%\d+\$|%[sd](?![^\W\d])")
# What only begins like printf's: %%, %count%, %PATH%, and an escape in an address, such as %C3.
_NOT_PRINTF = re.compile(r"%%|%[A-Za-z_]{3,}+%(?!\w)|%[0-9A-F]{2}(?<![0-9][EF])|(?<=\w)%2[EF]")
_TOUCHING_RUN = re.compile(f"[{TOUCHING}]+")
_MORE_PATH = re.compile(r"/|[.?#][A-Za-z]")
_BRACKETS = {")": "(", "]": "[", "}": "{"}


def is_tag_alone(tag: re.Match[str]) -> bool:
    """Whether it is markup even with no partner, unlike "<unknown>", "[sic]" or "[n=51]"."""
    if name := tag["bb_name"]:
        known = _BBCODE_WITH_VALUE if tag["bb_rest"] else _LONE_BBCODE
        return bool(tag["bb_closes"]) or name.lower() in known
    if not tag["name"] or tag["closes"] or "=" in tag["rest"] or tag["rest"].endswith("/"):
        return True
    return not tag["rest"].strip() and tag["name"].lower() in _HTML


def atoms(text: str) -> Iterator[tuple[int, int]]:
    """Where the placeholders, entities and addresses are."""
    position = last_end = 0
    while match := _ATOM.search(text, position):
        start, end = match.span()
        if match["address"]:
            end = start + len(_without_punctuation(_without_prose(match)))
        elif _is_percentage(match, text[max(start - 2, last_end) : start]):
            position = start + 1
            continue
        yield start, end
        position = last_end = end


def is_positional(markup: str) -> bool:
    """Whether it holds a placeholder that takes the next argument, and so must keep its order."""
    found = PRINTF.finditer(_NOT_PRINTF.sub("", markup))
    return "{}" in markup or "{:" in markup or any(not match["argument"] for match in found)


def _is_percentage(match: re.Match[str], before: str) -> bool:
    """As in "50%ige", "10%-20%", "5 %ig" and "%age"."""
    if match[0][0] != "%":
        return False
    if before[-1:].isdigit():
        following = match.string[match.end() : match.end() + 1]
        is_word = match[0] in ("%s", "%d") and may_touch(following)
        return not (is_word or _AFTER_NUMBER.match(match.string, match.start()))
    if not match["conversion"] or match["argument"] or match["format"].strip("-"):
        return False
    after = match.string[match.end() : match.end() + 2]
    after = after if all(map(is_joining, after)) else after[:1] * is_joining(after[:1])
    if before[:1].isdigit() and before[-1:].isspace() and match["conversion"] not in "sd":
        return after[:1].isalpha() and after[0] != "x"
    return match["conversion"] not in "sduif" and len(after) == 2 and after.isalpha()


def _without_prose(address: re.Match[str]) -> str:
    """Without the Chinese or Thai words, say, that follow it with no space.

    Such words may also be a part of it: after "=" or "#", before a further "/", or after "/" if
    the text has set the address off by a space.
    """
    url, start = address[0], address.start()
    is_set_off = not may_touch(address.string[start - 1 : start])
    for run in _TOUCHING_RUN.finditer(url) if not url.isascii() else ():
        before = url[run.start() - 1]
        is_named = is_set_off or _MORE_PATH.match(url, run.end())
        if not (before in "=#" or (before in "/_" and is_named)):
            return url[: run.start()]
    return url


def _without_punctuation(address: str) -> str:
    spare = {c: address.count(c) - address.count(opening) for c, opening in _BRACKETS.items()}
    end = len(address)
    while (last := address[end - 1]) in ".,;:!?'`*" or spare.get(last, 0) > 0:
        spare[last] = spare.get(last, 0) - 1
        end -= 1
    return address[:end]
