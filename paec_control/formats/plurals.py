"""gettext's plural forms: how many a language has, and which source each one translates."""

import functools
import gettext
import re
from typing import NamedTuple

from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from paec_control.languages import base_language

# The header's Plural-Forms: their number, and the expression that picks one.
_DECLARATION = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")


class PluralForms(NamedTuple):
    number: int
    expression: str

    def __str__(self) -> str:
        return f"nplurals={self.number}; plural={self.expression};"

    def is_for_one(self, form: int) -> bool:
        """Whether 1 takes this form, and no larger number does."""
        return _form_of_one(self.expression) == (form, False)

    def source(self, form: int, singular: str, plural: str) -> str:
        """The singular for the form of 1, unless it serves numbers that the singular leaves out.

        That is so in a language with one form, and for "One file" where the form also serves 21.
        """
        form_of_one, is_shared = _form_of_one(self.expression)
        lacks_number = any(singular.count(sign) < plural.count(sign) for sign in "%{")
        fits = form == form_of_one and self.number > 1 and not (is_shared and lacks_number)
        return singular if fits else plural


def declared_forms(header: str) -> PluralForms | None:
    """None for a template's "nplurals=INTEGER"."""
    found = _DECLARATION.search(header)
    return PluralForms(int(found[1]), found[2].strip()) if found else None


def usual_forms(language: str) -> PluralForms:
    try:
        rule = get_plural(base_language(language))
    except (UnknownLocaleError, ValueError):
        return PluralForms(2, "(n != 1)")
    if rule.num_plurals == 3 and "1000000" in rule.plural_expr:
        # CLDR gives the Romance languages a form for millions, which msginit does not.
        return PluralForms(2, "(n != 1)" if gettext.c2py(rule.plural_expr)(0) else "(n > 1)")
    return PluralForms(rule.num_plurals, rule.plural_expr)


@functools.lru_cache(16)
def _form_of_one(expression: str) -> tuple[int, bool]:
    """The form, and whether larger numbers take it too."""
    try:
        form = gettext.c2py(expression)  # checks that it is arithmetic on n, and nothing else
        return form(1), any(form(number) == form(1) for number in range(2, 202))
    except (ValueError, ArithmeticError, SyntaxError):
        return 0, False
