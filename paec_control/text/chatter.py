"""What a chat model writes beside a translation, or in its place."""

import re
from collections.abc import Iterable

from paec_control.languages import base_language
from paec_control.text.negation import check_negation, negations

_COLON, _BRACKET = re.compile("[:：]"), re.compile(r"[(\[（]")
# "Translation" in a dozen languages, and the English words that announce an answer or a remark.
_TALK = (
    r"translat|übersetz|tradu[cijtzç]|vertaling|tłumacz|перев[ое]д|翻[译譯訳]|译文|번역|ترجم|अनुवाद"
    r"|\b(?:here is|here's|here’s|sure|certainly|answer|note|explanation|literally)\b"
)
# How assistants apologise, decline, agree, ask for the text, or speak of themselves.
_STOCK_PHRASE = re.compile(
    r"\b(?:sorry|apolog\w+|unfortunately|i(?: am|['’]m) (?:not|unable|an?|here|happy|glad|ready)"
    r"|i (?:can ?not|can['’]t|won['’]t|will|do not|don['’]t|understand)|an AI|language model"
    r"|^i|assistant|can i help|please provide|^(?:sure|certainly|of course|okay|yes|no)[,.!]"
    r"|translat\w+|tut mir leid|entschuldig\w+|ich kann|désolée?|je ne peux|lo siento"
    r"|no puedo|mi dispiace|non posso|desculpe|não posso|извините|не могу)(?!\w)"
    r"|抱歉|对不起|申し訳|죄송|عذر",
    re.I,
)
_QUESTION_MARK = re.compile("[?？؟]")
_QUESTION = re.compile(rf"{_QUESTION_MARK.pattern}[^\w.。]*$")  # not one quoted in a statement
_ASK_OTHERWISE = {"am", "el", "hy", "ja", "km", "lo", "my", "th"}  # with another mark, or none


def chatter_in(source: str, output: str, names: Iterable[str]) -> str:
    """Why `output` is more than a translation, or "".

    Args:
        names: of the languages, as the prompt has them.
    """
    talk = re.compile("|".join([_TALK, *map(re.escape, names)]), re.I)
    *heads, _ = _COLON.split(output)
    if len(heads) > len(_COLON.findall(source)) and any(map(talk.search, heads)):
        return "the model talks about the translation"
    _, *asides = _BRACKET.split(output)
    if len(asides) > len(_BRACKET.findall(source)) and talk.search(asides[-1]):
        return "the model added a remark"
    return ""


def answers_question(source: str, output: str, language: str) -> bool:
    return _drops_question(source, output) and base_language(language) not in _ASK_OTHERWISE


def may_be_reply(source: str, output: str, languages: tuple[str, str]) -> bool:
    """Whether it sounds like a refusal or an answer. The source may say just that."""
    adds_negation = negations(output, languages[1]) and check_negation(source, output, languages)
    return bool(_STOCK_PHRASE.search(output) or adds_negation or _drops_question(source, output))


def _drops_question(source: str, output: str) -> bool:
    return bool(_QUESTION.search(source)) and not _QUESTION_MARK.search(output)
