"""Fitting a text's plurals to the target language: an ICU message gets that language's branches,
and each count gets a number that takes its form, for the model to read."""

import re
from dataclasses import dataclass, field

from paec_control.text.markup import icu
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.marks import Mark
from paec_control.text.plurals import CATEGORIES, example_of, form_of, target_forms
from paec_control.types import Unit

# The end of a frame that opens a branch: the space before its selector, the selector, the brace.
_OPENING = re.compile(r"(\s*)(?<![\w=-])(=\d+|[\w-]+)(\s*\{)\Z")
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
    frames = [mark for mark in marked.marks if _is_frame(mark)]
    # A reader's code stands once in a translation, so no branch with one can be repeated.
    if frames and not any(frames[0].start < code.start < frames[-1].end for code in unit.codes):
        text = _with_branches(unit.text, frames, languages)
        if text != unit.text:
            shift = len(text) - len(unit.text)
            codes = tuple(
                code._replace(start=code.start + shift, end=code.end + shift)
                if code.start >= frames[-1].end
                else code
                for code in unit.codes
            )
            unit = unit._replace(text=text, codes=codes)
            marked = Marked.of(unit)
    _give_counts(marked, unit.plural, languages[1])
    return unit, marked


def _is_frame(mark: Mark) -> bool:
    return (
        mark.kind == "break" and mark.ordered and not mark.is_lightweight and mark.text[0] in "{}"
    )


def _with_branches(text: str, frames: list[Mark], languages: tuple[str, str]) -> str:
    stack, done = [_Message("", None, {"": ""})], 0
    for frame in frames:
        stack[-1].extend(text[done : frame.start])
        done, opening = frame.end, _OPENING.search(frame.text)
        if not opening:
            written = _written(stack.pop(), languages) + frame.text[1:]
            if len(written) > _MOST_GROWTH * len(text):
                return text
            stack[-1].extend(written)
            continue
        if head := icu.HEAD.match(frame.text):
            stack.append(_Message(frame.text[: opening.start()], head["kind"]))
        if opening[2] in stack[-1].branches:
            return text
        stack[-1].open(*opening.groups())
    return stack[0].branches[""] + text[done:]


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
