"""What a chat model is shown before a source, and whether its answer is a translation."""

from collections.abc import Collection, Sequence

from paec_control.models.host import Example, PromptedHost
from paec_control.pipeline.examples import best_matches, nearest_matches
from paec_control.pipeline.hypotheses import Shown
from paec_control.pipeline.word_index import WordIndex
from paec_control.text.chatter import chatter_in, may_be_reply
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.terms import Glossary

_MOST_TERMS = 16
_UNRELATED = "Thank you for your message.", "N/A"
# Nats by which a translation makes its source likelier: so many, and so many more for each token.
_LEAST_GAIN = 1.0, 0.1


class Prompter:
    def __init__(
        self,
        host: PromptedHost,
        languages: tuple[str, str],
        index: WordIndex,
        glossary: Glossary | None = None,
    ) -> None:
        self.host, self._languages, self._index, self._glossary = host, languages, index, glossary

    def shown_for(
        self,
        text: str,
        source: Sequence[int],
        uses_memory: bool,
        hidden: Collection[int] = (),
        nearest: bool = False,
    ) -> list[Shown]:
        """In the prompt's order. A model heeds most what is nearest to the source, so the best
        match comes last, unless it lacks a term; and what has no room is dropped from the start.

        Args:
            source: the tokens of `text`, or of a form of it that reads better.
        """
        choose = nearest_matches if nearest else best_matches
        matches = choose(self._index, text, hidden) if uses_memory else []
        shown = [Shown(*keyed_texts(match.segment), match.id) for match in matches[::-1]]
        if glossary := self._glossary:
            terms = sorted(glossary.terms_in(text))[:_MOST_TERMS]
            has_all = shown and all(glossary.honours(shown[-1].target, term) for term in terms)
            place = len(shown) - bool(has_all)
            shown[place:place] = (Shown(term.source, term.target) for term in terms)
        while shown and not self.host.fits(source, self.examples(shown)):
            del shown[0]
        return shown

    def examples(self, shown: Sequence[Shown]) -> list[Example]:
        return [Example(self._ids(each.source), self._ids(each.target)) for each in shown]

    def chatter(self, source: Sequence[int], output: Sequence[int]) -> str:
        """Why the output is no translation, or ""."""
        tokenizer, host = self.host.tokenizer, self.host
        pieces = tokenizer.target_vocabulary.pieces
        output = [token for token in output if token < len(pieces)]
        ours, theirs = (tokenizer.join([pieces[t] for t in text]) for text in (source, output))
        if reason := chatter_in(ours, theirs, host.language_names):
            return reason
        runs_on = output and output[-1] in host.line_breaks
        if runs_on or may_be_reply(ours, theirs, self._languages):
            # Only the model can tell "I cannot help" as a translation from the same as a refusal.
            texts = [self._ids(text) for text in (theirs, *_UNRELATED)]
            own, *others = host.source_log_probs([source] * len(texts), texts)
            if own - sum(others) / len(others) < _LEAST_GAIN[0] + _LEAST_GAIN[1] * len(source):
                return "it is a refusal or a reply, not a translation"
        return ""

    def _ids(self, text: str) -> list[int]:
        tokenizer = self.host.tokenizer
        return tokenizer.target_vocabulary.ids(tokenizer.split_target(text))
