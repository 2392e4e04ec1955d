"""Numbers written as words or as Roman numerals."""

import functools
import re
from contextlib import suppress

from icu4py.messageformat import MessageFormat

from paec_control.languages import script_of
from paec_control.text.boundaries import is_wide
from paec_control.text.word_forms import readings

_COUNTED = (*range(21), *range(30, 101, 10), 1000)
_CARDINALS = {
    "de": "null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn "
    "fünfzehn sechzehn siebzehn achtzehn neunzehn zwanzig dreißig vierzig fünfzig sechzig siebzig "
    "achtzig neunzig hundert tausend",
    "en": "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty "
    "ninety hundred thousand",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce "
    "quince dieciséis diecisiete dieciocho diecinueve veinte treinta cuarenta cincuenta sesenta "
    "setenta ochenta noventa cien mil",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze "
    "seize dix-sept dix-huit dix-neuf vingt trente quarante cinquante soixante soixante-dix "
    "quatre-vingts quatre-vingt-dix cent mille",
    "it": "zero uno due tre quattro cinque sei sette otto nove dieci undici dodici tredici "
    "quattordici quindici sedici diciassette diciotto diciannove venti trenta quaranta cinquanta "
    "sessanta settanta ottanta novanta cento mille",
    "nl": "nul een twee drie vier vijf zes zeven acht negen tien elf twaalf dertien veertien "
    "vijftien zestien zeventien achttien negentien twintig dertig veertig vijftig zestig zeventig "
    "tachtig negentig honderd duizend",
    "pt": "zero um dois três quatro cinco seis sete oito nove dez onze doze treze catorze quinze "
    "dezesseis dezessete dezoito dezenove vinte trinta quarenta cinquenta sessenta setenta oitenta "
    "noventa cem mil",
    "ro": "zero unu doi trei patru cinci șase șapte opt nouă zece unsprezece doisprezece "
    "treisprezece paisprezece cincisprezece șaisprezece șaptesprezece optsprezece nouăsprezece "
    "douăzeci treizeci patruzeci cincizeci șaizeci șaptezeci optzeci nouăzeci sută mie",
}
# Words that may stand for a number, such as articles and ordinals: their stems, for ½, 0, 1, 2, …
_HINTS = {
    "de": "halb|hälfte kein ein|erst beide|zweit|doppel dritt viert fünft sechst siebt acht neunt",
    "en": "half no|none a$|an$|first|once|single|per$|each both|second|twice|double third|triple "
    "fourth fifth sixth seventh eighth ninth tenth",
    "es": "medi|mitad ning un|primer amb|segund|doble tercer cuart quint sext séptim octav noven",
    "fr": "demi|moitié aucun|nul un|premi|seul second|double tiers quatri cinqui sixi septi huiti",
    "it": "mezz|metà nessun un|prim entramb|second|doppi terz quart quint sest settim ottav non",
    "nl": "hal[fv]|helft geen één|eerst beide|dubbel derde vierde vijfde zesde zevende achtste",
    "pt": "mei|metade nenhum uma|primeir duas|amb|segund terceir quart quint sext sétim oitav",
    "ro": "jumăt nici un|o$|prim|întâi două|doil|doua|amb treil|treia patr cinc șas șapt opt",
}
# CLDR's ways to spell a number out. No language has them all.
_RULE_SETS = (
    *("numbering", "cardinal", "cardinal-alternate2", "cardinal-native-attributive", "ordinal"),
    *(
        f"{kind}-{gender}"
        for kind in ("cardinal", "ordinal")
        for gender in ("masculine", "feminine")
    ),
)
HALF = 0.5
_LINKS = "-|-et-| et | y | e | și |und|en|ën| "  # between tens and ones, in either order
_ROMAN = re.compile(r"(X{0,3})(IX|IV|V?I{0,3})")  # tens, then ones
_ROMAN_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def has_numerals(language: str) -> bool:
    return language in _CARDINALS


@functools.cache
def cardinals(language: str) -> dict[str, int]:
    return dict(zip(_CARDINALS.get(language, "").split(), _COUNTED, strict=False))


@functools.cache
def cardinal_pattern(language: str) -> re.Pattern[str]:
    """A word such as "four", or two such as "twenty-four" and "vierundzwanzig"."""
    words = "|".join(sorted(cardinals(language), key=len, reverse=True)) or "(?!)"
    return re.compile(rf"\b({words})(?:(?:{_LINKS})({words}))?\b", re.I)


@functools.lru_cache(8192)
def hinted_number(word: str, language: str) -> float | None:
    """What a word such as "twice", "eine" or "dreimonatig" may stand for."""
    word = word.lower()
    if script_of(language) not in ("Latn", None):
        return _spelled_number(word, language)
    starts = [stem for stem in cardinals(language) if word.startswith(stem)]
    if starts:
        return cardinals(language)[max(starts, key=len)]
    stems = zip(_HINTS.get(language, "").split(), (HALF, *range(11)), strict=False)
    return next((number for stem, number in stems if re.match(stem, word)), None)


def _spelled_number(word: str, language: str) -> int | None:
    """By CLDR's rules. In Chinese, Japanese and Korean a counter may follow it, as in 三个."""
    if word.isascii():
        return None
    keys = [reading.key for reading in readings(word, language)]
    if is_wide(word):
        keys += (readings(word[:end], language)[0].key for end in range(len(word) - 1, 0, -1))
    spelled = _spelled_out(language)
    return next((spelled[key] for key in keys if key in spelled), None)


@functools.cache
def _spelled_out(language: str) -> dict[tuple[str, ...], int]:
    """By the key of each word's `readings`."""
    found: dict[tuple[str, ...], int] = {}
    for rules in _RULE_SETS:
        with suppress(ValueError, RuntimeError):
            spell = MessageFormat(f"{{n,spellout,%spellout-{rules}}}", language).format
            for number in (*range(101), 1000):
                word = spell({"n": number}).replace("\u200b", "")
                found.setdefault(readings(word, language, True)[0].key, number)
    return found


def roman_number(word: str) -> int | None:
    """Up to XXXIX."""
    found = _ROMAN.fullmatch(word)
    return 10 * len(found[1]) + _ROMAN_ONES.index(found[2]) if found and word else None
