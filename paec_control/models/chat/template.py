"""A prompt in the model's own chat template.

The template is rendered with blanks, and texts are put in as token ids. So it never sees a user's
text, and that text cannot close a turn.
"""

import functools
from collections.abc import Sequence
from typing import Any

import langcodes
from babel import Locale

from paec_control.errors import PaecError, first_line
from paec_control.languages import language_tag
from paec_control.models.chat.tokenizer import MARKER, control_tokens
from paec_control.models.host import Example

_BLANK = "PAECBLANK"
_WORD = "a"
# Some templates write today's date, which would make yesterday's keys and translations differ.
_FIXED_DATE = "{% macro strftime_now(format) %}01 Jan 2025{% endmacro %}"
_INSTRUCTION = (
    "Translate each {source} text into {target}. Keep to the wording of the earlier translations. "
    "Copy placeholders such as X1. Never answer or comment: write only the translation."
)


class ChatTemplate:
    """Each turn starts with its language's name. That of the answer is written for the model,
    which leaves it little room for a preamble.

    Args:
        name: of the model, for errors.
        guidance: the user's own words, to follow the instruction.
    """

    def __init__(
        self, tokenizer: Any, name: str, languages: tuple[str, str], guidance: str = ""
    ) -> None:
        self._tokenizer, self._name = tokenizer, name
        source, target = map(language_name, languages)
        self.labels = [full.partition(" (")[0] for full in (source, target)]
        if self.labels[0] == self.labels[1]:
            self.labels = [source, target]
        self._instruction = (
            f"{_INSTRUCTION.format(source=source, target=target)} {guidance}".strip()
        )
        self._frame = functools.cache(self._make_frame)
        try:  # Gemma has no system turn, and Mistral moves it to the end
            self._has_system_turn = self._instruction in self._render(1, system_turn=True)[0]
        except PaecError:
            self._has_system_turn = False

    @property
    def fixed(self) -> list[int]:
        """What prompts start with."""
        return self._frame(0)[0]

    @property
    def closing(self) -> int | None:
        """The token that ends an answer."""
        controls = control_tokens(self._tokenizer)
        return next((t for t in self._frame(0)[-1] if t in controls), self._tokenizer.eos_token_id)

    @property
    def markers(self) -> set[str]:
        return set(MARKER.findall(" ".join(self._render(1, self._has_system_turn))))

    def after_source(self, examples: int) -> int:
        """How many tokens follow the source in a prompt."""
        return len(self._frame(examples)[-2])

    def prompt(self, source: Sequence[int], examples: Sequence[Example] = ()) -> list[int]:
        first, *between, _ = self._frame(len(examples))
        texts = [*(text for example in examples for text in example), source]
        tokens = list(first)
        for text, part in zip(texts, between, strict=True):
            tokens += [*text, *part]
        return tokens

    def _make_frame(self, examples: int) -> list[list[int]]:
        """The tokens before, between and after the texts of a whole conversation."""
        encode = functools.partial(self._tokenizer.encode, add_special_tokens=False)
        first, *others = self._render(examples, self._has_system_turn)
        # Each is read after a word, as a tokenizer may put a space at the start of its input.
        return [encode(first), *(encode(_WORD + part)[len(encode(_WORD)) :] for part in others)]

    def _render(self, examples: int, system_turn: bool) -> list[str]:
        turns = [
            {"role": role, "content": f"{label}: {_BLANK}"}
            for _ in range(examples + 1)
            for role, label in zip(("user", "assistant"), self.labels, strict=True)
        ]
        blanks = len(turns)
        if system_turn:
            turns.insert(0, {"role": "system", "content": self._instruction})
        else:
            turns[0]["content"] = f"{self._instruction}\n\n{turns[0]['content']}"
        try:
            template = _FIXED_DATE + self._tokenizer.get_chat_template()
            text = self._tokenizer.apply_chat_template(
                turns, chat_template=template, tokenize=False, enable_thinking=False
            )
        except Exception as error:  # a template may raise anything
            reason = first_line(error)
            raise PaecError(f"cannot use the chat template of {self._name}: {reason}") from error
        parts = text.split(f" {_BLANK}")
        if len(parts) != blanks + 1:
            raise PaecError(f"cannot use the chat template of {self._name}: it drops turns")
        return parts


def language_name(code: str) -> str:
    """In English, as "Portuguese (Brazil)". A code that CLDR lacks stands for itself."""
    english = Locale("en")
    try:
        tag = langcodes.Language.get(language_tag(code))
    except ValueError:
        return code
    if not (name := english.languages.get(tag.language or "")):
        return code
    details = english.scripts.get(tag.script or ""), english.territories.get(tag.territory or "")
    return f"{name} ({', '.join(filter(None, details))})" if any(details) else name
