"""Carrying what people wrote in an earlier output into the PO file that is to replace it."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

import polib

from paec_control.errors import PaecError
from paec_control.formats import notes
from paec_control.formats.document import Merged
from paec_control.formats.po import Entry, parse_entries, targets_of

OUR_COMMENT = f"# {notes.AUTHOR}: "
# A translator's comment, unlike those that programs write: #. #: #, #| #~
_COMMENT = re.compile(r"\s*#(?![.:,|~])")
# What marks a line as that of an obsolete entry.
_OBSOLETE = re.compile(r"\A\s*#~(?:(?=(\|))|\s*)")


def merge(
    entries: Sequence[Entry], earlier: Iterable[Entry], ending: str, with_drafts: bool = False
) -> tuple[list[Entry], Merged]:
    """`entries`, with the header, translations and comments of `earlier`, but its unedited drafts
    only `with_drafts`. As with msgmerge, what has no entry any more is kept as obsolete."""
    header, old, tail = None, defaultdict[object, deque[Entry]](deque), list[str]()
    for entry in earlier:
        entry = with_ending(entry, ending)
        if entry.header is not None:
            header = header or entry
        elif entry.line:
            live = entry if entry.message else _revived(entry)
            old[_key(live.message)].append(live)
        else:
            tail += filter(_is_comment, entry.lines)
    merged, kept, conflicts = [], 0, []
    for entry in entries:
        if entry.header is not None and header:
            entry, header = header, None
        elif entry.message and (equal := old[_key(entry.message)]):
            was = targets_of(entry.message)
            entry = _with_work_of(equal.popleft(), entry, ending, with_drafts)
            now = targets_of(entry.message)
            kept += now != was
            if any(ours and ours != theirs for ours, theirs in zip(was, now, strict=False)):
                conflicts.append(entry.line)
        elif _is_obsolete(entry) and any(map(_has_work, old[_key(_revived(entry).message)])):
            continue  # the earlier output's version of it follows
        merged.append(entry)
    if header:
        gap = [ending] if merged[0].lines[0].strip() else []
        merged.insert(0, header._replace(lines=header.lines + gap))
    known = {line.strip() for entry in entries for line in entry.lines}
    left = [_obsolete(entry, ending) for each in old.values() for entry in each if _has_work(entry)]
    if tail := [line for line in tail if line.strip() not in known]:
        left.append(Entry(tail, line=0))
    if left and not merged[-1].lines[-1].endswith(ending):
        left.insert(0, Entry([ending], line=0))
    return merged + left, Merged(kept, conflicts)


def with_ending(entry: Entry, ending: str) -> Entry:
    return entry._replace(lines=[line.rstrip("\r\n") + ending for line in entry.lines])


def previous_of(lines: Sequence[str]) -> str | None:
    """The msgid that msgmerge says a fuzzy translation was made for."""
    own = [line.lstrip()[2:] for line in lines if line.lstrip().startswith("#|")]
    with suppress(PaecError):
        for entry in parse_entries([*own, 'msgstr ""'], "", "utf-8") if own else ():
            return entry.message.msgid if entry.message else None
    return None


def emptied(entry: Entry) -> Entry:
    """Without its translation, its fuzzy flag, and its previous msgid."""
    assert entry.message
    first, flags = _start(entry.lines, "msgstr"), [f for f in entry.message.flags if f != "fuzzy"]
    ending = entry.lines[0][len(entry.lines[0].rstrip("\r\n")) :]
    lines = [line for line in entry.lines[:first] if not line.lstrip().startswith(("#,", "#|"))]
    place = _start(lines, "msg")
    lines[place:place] = [f"#, {', '.join(flags)}{ending}"] if flags else []
    keywords = (line.split('"')[0] for line in entry.lines[first:])
    lines += [f'{keyword.strip()} ""{ending}' for keyword in keywords if "msgstr" in keyword]
    return _parsed(lines, entry.line)


def _is_obsolete(entry: Entry) -> bool:
    return bool(entry.line) and entry.message is None and entry.header is None


def _key(message: polib.POEntry) -> object:
    return message.msgctxt, message.msgid


def _state(message: polib.POEntry) -> object:
    return targets_of(message), message.fuzzy


def _is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line)) and not line.startswith(OUR_COMMENT)


def _is_translated(entry: Entry) -> bool:
    """By a person, who has written, edited or accepted it."""
    assert entry.message
    targets = targets_of(entry.message)
    is_draft = entry.message.fuzzy and notes.is_unedited(
        targets, "\n".join(map(str.strip, entry.lines))
    )
    return any(targets) and not is_draft


def _has_work(entry: Entry) -> bool:
    return _is_translated(entry) or any(map(_is_comment, entry.lines))


def _with_work_of(before: Entry, entry: Entry, ending: str, with_drafts: bool) -> Entry:
    assert before.message and entry.message
    blank = _start(entry.lines, "#", "msg")
    gap, lines = entry.lines[:blank], entry.lines[blank:]
    if with_drafts and _is_current(before, entry):
        own = before.lines[_start(before.lines, "#", "msg") :]
        return before._replace(lines=gap + own, line=entry.line)
    known = {line.strip() for line in lines}
    comments = [line for line in before.lines if _is_comment(line) and line.strip() not in known]
    is_alike = before.message.msgid_plural == entry.message.msgid_plural
    is_ours = any(line.startswith(OUR_COMMENT) for line in before.lines)
    is_kept = with_drafts and is_ours and is_alike and not any(targets_of(entry.message))
    if _is_translated(before) and not is_alike:
        comments += [f"# {line}" for line in before.lines[_start(before.lines, "msgid") :]]
    elif is_kept or (_is_translated(before) and _state(before.message) != _state(entry.message)):
        flags = ["fuzzy"] * before.message.fuzzy + [f for f in entry.message.flags if f != "fuzzy"]
        lines = [
            *filter(_is_comment, lines),
            *(line for line in before.lines if line.startswith(OUR_COMMENT)),
            *(line for line in lines if line.lstrip().startswith(("#.", "#:"))),
            *([f"#, {', '.join(flags)}{ending}"] if flags else []),
            *(line for line in before.lines if line.lstrip().startswith("#|")),
            *lines[_start(lines, "msg") : _start(lines, "msgstr")],
            *before.lines[_start(before.lines, "msgstr") :],
        ]
    elif not comments:
        return entry
    return _parsed([*gap, *comments, *lines], entry.line)


def _is_current(before: Entry, entry: Entry) -> bool:
    """Whether the template has nothing new for it, so that it can stay as its editor wrapped it."""

    def given(each: Entry) -> object:
        assert each.message
        comments = (line.lstrip() for line in each.lines)
        words = [word for line in comments if line[:2] in ("#.", "#:") for word in line[2:].split()]
        flags = set(each.message.flags) - {"fuzzy"}
        return words, flags, each.message.msgid_plural

    assert entry.message
    is_template = not any(targets_of(entry.message)) and not any(map(_is_comment, entry.lines))
    return is_template and given(before) == given(entry)


def _start(lines: Sequence[str], *keywords: str) -> int:
    return next(n for n, line in enumerate(lines) if line.lstrip().startswith(keywords))


def _revived(entry: Entry) -> Entry:
    lines = [_OBSOLETE.sub(lambda found: "#" * bool(found[1]), line) for line in entry.lines]
    return _parsed(lines, entry.line)


def _obsolete(entry: Entry, ending: str) -> Entry:
    lines = [ending]
    for line in map(str.lstrip, entry.lines):
        if line.startswith("#|"):
            lines.append(f"#~{line[1:]}")
        elif line and not line.startswith(("#.", "#:")):
            lines.append(line if line.startswith("#") else f"#~ {line}")
    return Entry(lines, entry.line)


def _parsed(lines: list[str], line: int) -> Entry:
    entry = next(parse_entries(lines, "an obsolete entry", "utf-8"))
    return Entry(lines, line, entry.message or polib.POEntry())
