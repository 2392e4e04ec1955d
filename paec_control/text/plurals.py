"""A language's plural forms, as gettext numbers them and as CLDR names them, and which source
each one translates."""

import functools
import gettext
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from babel import Locale, UnknownLocaleError
from babel.messages.plurals import get_plural
from babel.plural import PluralRule

from paec_control.languages import base_language, region_of

CATEGORIES = "zero", "one", "two", "few", "many", "other"
# Numbers that can stand for a count, the most ordinary first. Every form has one of them.
_EXAMPLES = 17, 1, 27, 23, 3, 2, 7, 0, 100, *range(4, 200), 1_000_000
_OFTEN = 5  # msgfmt demands the count in a form that so many of the numbers up to 1,000 take
# The header's Plural-Forms: their number, and the expression that picks one.
_DECLARATION = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")


class PluralForms(NamedTuple):
    number: int
    expression: str

    def __str__(self) -> str:
        return f"nplurals={self.number}; plural={self.expression};"

    def may_omit_count(self, form: int) -> bool:
        """Whether so few numbers take it that a word can say which, as Arabic's dual does."""
        return _sizes(self.expression)[form] < _OFTEN

    def source(self, form: int, singular: str, plural: str) -> str:
        """The singular for the form of 1, unless it serves numbers that the singular leaves out.

        That is so in a language with one form, and for "One file" where the form also serves 21.
        """
        form_of_one, is_shared = _form_of_one(self.expression)
        is_vague = is_shared and _lacks_number(singular, plural)
        return singular if form == form_of_one and self.number > 1 and not is_vague else plural


class Form(NamedTuple):
    """One of the target language's categories."""

    category: str
    source: str
    """The source's category whose text it translates."""
    plural: int | None = None
    """gettext's number for it, as in `Segment.plural`, if it has one."""
    is_stand_in: bool = False
    """gettext has no form for it, so that `plural` and its source are those of another category."""


def declared_forms(header: str) -> PluralForms | None:
    """None for a template's "nplurals=INTEGER"."""
    found = _DECLARATION.search(header)
    return PluralForms(int(found[1]), found[2].strip()) if found else None


@functools.lru_cache(64)
def usual_forms(language: str) -> PluralForms:
    try:
        rule = get_plural(base_language(language))
    except (UnknownLocaleError, ValueError):
        return PluralForms(2, "(n != 1)")
    if rule.num_plurals == 3 and "1000000" in rule.plural_expr:
        # CLDR gives the Romance languages a form for millions, which msginit does not.
        return PluralForms(2, "(n != 1)" if gettext.c2py(rule.plural_expr)(0) else "(n > 1)")
    return PluralForms(rule.num_plurals, rule.plural_expr)


def target_forms(
    texts: Mapping[str, str],
    languages: tuple[str, str],
    ordinal: bool = False,
    keeps_zero: bool = False,
) -> list[Form]:
    """The forms that a message needs in the target language. `texts` has the source's, by category.

    If the two languages have the same categories, the message keeps those that it has.
    A format that `keeps_zero` uses a text for zero in any language.
    """
    ours, theirs = (_examples(language, ordinal) for language in languages)
    wanted = [c for c in texts if c in CATEGORIES] if ours.keys() == theirs.keys() else theirs
    other = "other" if "other" in texts else list(texts)[-1]
    forms = [Form("zero", "zero")] * (keeps_zero and "zero" in texts and "zero" not in wanted)
    for category in wanted:
        numbers = theirs.get(category, ())
        source = other
        is_alike = ours.get(category) == theirs.get(category) or numbers in ((0,), (2,))
        if is_alike and category in texts:
            source = category
        elif 1 in numbers and category != "other" and not ordinal:
            one = next((name for name in ("one", "=1") if name in texts), other)
            # "One file" will not do for a form that also serves 21, or 0.
            is_shared = set(numbers) - {1, *([0] if {"zero", "=0"} & texts.keys() else [])}
            source = other if is_shared and _lacks_number(texts[one], texts[other]) else one
        index, is_own = (None, True) if ordinal else form_of(languages[1], category)
        has_own_text = not is_own and category == source != other
        form = Form(category, source)
        forms.append(form if has_own_text else form._replace(plural=index, is_stand_in=not is_own))
    return forms


@functools.lru_cache(256)
def form_of(language: str, category: str) -> tuple[int, bool]:
    """gettext's number for a category, and whether no other category has a better claim to it."""
    forms, examples = usual_forms(language), _examples(language, False)
    index_of = gettext.c2py(forms.expression)
    if not examples.get(category):  # it is for fractions, or the language lacks it
        return forms.number - 1, False
    index = index_of(examples[category][0])
    usual = next(number for number in _EXAMPLES if index_of(number) == index)
    return index, usual in examples[category]


@functools.lru_cache(256)
def example_of(language: str, index: int) -> int | None:
    """A number that takes gettext's form `index`. None if the language has only one form."""
    forms = usual_forms(language)
    index_of = gettext.c2py(forms.expression)
    return next((n for n in _EXAMPLES if index_of(n) == index and forms.number > 1), None)


@functools.lru_cache(64)
def _examples(language: str, ordinal: bool) -> dict[str, tuple[int, ...]]:
    """Each category of the language, with those of `_EXAMPLES` that take it."""
    rule = PluralRule({} if ordinal else {"one": "n is 1"})
    for territory in (region_of(language), None):
        try:
            locale = Locale(base_language(language), territory)
        except (UnknownLocaleError, ValueError):
            continue
        rule = locale.ordinal_form if ordinal else locale.plural_form
        break
    numbers = dict.fromkeys(_EXAMPLES)
    return {
        category: tuple(number for number in numbers if rule(number) == category)
        for category in CATEGORIES
        if category in rule.tags or category == "other"
    }


def _lacks_number(singular: str, plural: str) -> bool:
    return any(singular.count(sign) < plural.count(sign) for sign in "%{#")


@functools.lru_cache(16)
def _form_of_one(expression: str) -> tuple[int, bool]:
    """The form, and whether larger numbers take it too."""
    try:
        form = gettext.c2py(expression)  # checks that it is arithmetic on n, and nothing else
        return form(1), any(form(number) == form(1) for number in range(2, 202))
    except (ValueError, ArithmeticError, SyntaxError):
        return 0, False


@functools.lru_cache(16)
def _sizes(expression: str) -> Counter[int]:
    """How many of the numbers up to 1,000 take each form."""
    try:
        return Counter(map(gettext.c2py(expression), range(1001)))
    except (ValueError, ArithmeticError, SyntaxError):
        return Counter(int(number != 1) for number in range(1001))
