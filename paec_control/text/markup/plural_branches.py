"""Fitting a text's plurals to the target language: an ICU message gets that language's branches,
and each count gets a number that takes its form, for the model to read."""

import re
from dataclasses import dataclass, field

from paec_control.text.markup import icu
from paec_control.text.markup.marked import Marked, token
from paec_control.text.markup.marks import Mark
from paec_control.text.markup.patterns import TOKEN
from paec_control.text.plurals import CATEGORIES, example_of, form_of, target_forms
from paec_control.types import Code, Unit

# The end of a frame that opens a branch: the space before its selector, the selector, the brace.
_OPENING = re.compile(r"(\s*)(?<![\w=-])(=\d+|[\w-]+)(\s*\{)\Z")
_PIECES = re.compile(f"({TOKEN.pattern})")
_MOST_GROWTH = 40  # times the text's length, which messages inside messages multiply


@dataclass
class _Message:
    head: str
    kind: str | None
    """None for the text around all messages."""
    branches: dict[str, str] = field(default_factory=dict)
    """By selector."""
    frames: dict[str, tuple[str, str]] = field(default_factory=dict)
    """What stands before each selector, and after it."""

    def open(self, space: str, selector: str, brace: str) -> None:
        self.branches[selector], self.frames[selector] = "", (space, brace)

    def extend(self, text: str) -> None:
        self.branches[next(reversed(self.branches))] += text


def in_target_forms(unit: Unit, marked: Marked, languages: tuple[str, str]) -> tuple[Unit, Marked]:
    """`marked` is `Marked.of(unit)`. Both come back as they are to be translated."""
    fitted, origins = _fitted(unit, marked, languages)
    # A translation places each of a reader's codes once. So the reader must repeat them itself.
    if fitted != unit and origins == list(range(len(unit.codes))):
        unit, marked = fitted, Marked.of(fitted)
    _give_counts(marked, unit.plural, languages[1])
    return unit, marked


def with_repeated_codes(unit: Unit, languages: tuple[str, str]) -> tuple[Unit, list[int]]:
    """For a reader: the unit with the target's branches, if that repeats or drops any of its
    codes, and for each code of the result the one of `unit` that it copies."""
    same = list(range(len(unit.codes)))
    if not (unit.codes and icu.HEAD.search(unit.text)):
        return unit, same
    fitted, origins = _fitted(unit, Marked(unit.text, unit.codes), languages)
    return (unit if origins == same else fitted), origins


def _fitted(unit: Unit, marked: Marked, languages: tuple[str, str]) -> tuple[Unit, list[int]]:
    frames = [mark for mark in marked.marks if _is_frame(mark)]
    numbers = {mark: n for n, mark in enumerate(m for m in marked.marks if m.is_code)}
    if not frames:
        return unit, list(numbers.values())
    text, codes, origins, opened = "", list[Code](), list[int](), list[tuple[int, int]]()
    for place, piece in enumerate(_PIECES.split(_with_branches(marked, frames, languages))):
        mark = marked.mark(piece) if place % 2 else None
        if mark in numbers and mark:
            opener = unit.codes[numbers[mark]].opener
            if opener is not None and (not opened or opened[-1][0] != opener):
                return unit, list(numbers.values())  # a pair of tags crosses a branch's end
            codes.append(
                Code(len(text), len(text + mark.text), None if opener is None else opened.pop()[1])
            )
            opened += [(numbers[mark], len(origins))] if mark.opens else []
            origins.append(numbers[mark])
        text += mark.text if mark else piece
    if opened:
        return unit, list(numbers.values())
    return unit._replace(text=text, codes=tuple(codes)), origins


def _is_frame(mark: Mark) -> bool:
    return (
        mark.kind == "break" and mark.ordered and not mark.is_lightweight and mark.text[0] in "{}"
    )


def _with_branches(marked: Marked, frames: list[Mark], languages: tuple[str, str]) -> str:
    """With tokens for the reader's codes, and for any character that looks like one."""
    kept = {ord(token(m)): m.text for m in marked.marks if not (m.is_code or TOKEN.match(m.text))}
    texts = re.split(f"[{''.join(map(token, frames))}]", marked.text)
    texts = [text.translate(kept) for text in texts]
    stack = [_Message("", None, {"": ""})]
    for frame, text in zip(frames, texts, strict=False):
        stack[-1].extend(text)
        if not (opening := _OPENING.search(frame.text)):
            written = _written(stack.pop(), languages) + frame.text[1:]
            if len(written) > _MOST_GROWTH * (frames[-1].end - frames[0].start):
                return marked.text
            stack[-1].extend(written)
            continue
        if head := icu.HEAD.match(frame.text):
            stack.append(_Message(frame.text[: opening.start()], head["kind"]))
        if opening[2] in stack[-1].branches:
            return marked.text
        stack[-1].open(*opening.groups())
    return stack[0].branches[""] + texts[-1]


def _written(message: _Message, languages: tuple[str, str]) -> str:
    """Without its last brace."""
    sources = {selector: selector for selector in message.branches}
    if message.kind != "select" and "other" in sources:
        forms = target_forms(message.branches, languages, message.kind == "selectordinal")
        if {form.category for form in forms} != sources.keys() & CATEGORIES:
            sources = {selector: selector for selector in sources if selector not in CATEGORIES}
        sources |= {form.category: form.source for form in forms}
    frames = list(message.frames.values())
    frames += [frames[-1] if len(frames) > 1 else (" ", frames[0][1])] * len(sources)
    return message.head + "".join(
        f"{space}{selector}{brace}{message.branches[source]}}}"
        for (selector, source), (space, brace) in zip(sources.items(), frames, strict=False)
    )


def _give_counts(marked: Marked, plural: int | None, language: str) -> None:
    counts = [None if plural is None else example_of(language, plural)]  # of each open message
    kinds = list[str]()
    for mark in marked.marks:
        if _is_frame(mark):
            if head := icu.HEAD.match(mark.text):
                kinds.append(head["kind"])
            else:
                counts.pop()
            if not (opening := _OPENING.search(mark.text)):
                kinds.pop()
            elif kinds[-1] == "plural" and opening[2] in CATEGORIES:
                counts.append(example_of(language, form_of(language, opening[2])[0]))
            else:
                counts.append(counts[-1] if kinds[-1] == "select" else None)
        mark.count = counts[-1]
