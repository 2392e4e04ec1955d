"""Matching the language codes that users write with those of models, stores and files.

A code is a BCP 47 tag, a POSIX locale or a model's own tag. CLDR says which script one means where
it names none, so `zh` is `zh-Hans`, and how near two regions are. One code can stand for another
in a different region, but never in a different script.
"""

import functools
import re
from collections.abc import Iterable

import langcodes
from langcodes.data_dicts import LIKELY_SUBTAGS, MACROLANGUAGES

# A tag, perhaps with the charset and the modifier of a POSIX locale: sr_RS.UTF-8@latin.
_CODE = re.compile(r"([A-Za-z][\w-]*)(?:\.[\w-]+)?(?:@(\w+))?", re.ASCII)
# What gettext's and glibc's modifiers say. The others, such as @euro, say nothing of the language.
_MODIFIERS: dict[str, dict[str, object]] = {
    "arabic": {"script": "Arab"},
    "cyrillic": {"script": "Cyrl"},
    "devanagari": {"script": "Deva"},
    "ijekavian": {"variants": ["ijekavsk"]},
    "ijekavianlatin": {"script": "Latn", "variants": ["ijekavsk"]},
    "iqtelif": {"script": "Latn"},
    "latin": {"script": "Latn"},
    "valencia": {"variants": ["valencia"]},
}
_ALIASES = {"pob": "pt-BR"}  # OPUS's own code
_SCRIPT_ALIASES = {"Hang": "Kore"}  # NLLB's name for ordinary Korean
_SAME_LANGUAGE = 1  # CLDR's distance from `no` to `nb`. That from `hr` to `bs` is greater.


def is_language_code(code: str) -> bool:
    """Whether it has the form of one. A fairseq model may call its languages anything."""
    return bool(_CODE.fullmatch(code))


@functools.lru_cache(1024)
def base_language(code: str) -> str:
    """The bare language, in its shortest form: "de" for "de-AT", "DE" and "deu_Latn"."""
    language = _parsed(code)
    return (language and language.prefer_macrolanguage().language) or code.lower()


@functools.lru_cache(1024)
def language_tag(code: str) -> str:
    """As XML and HTML want it: "pt-BR" for "pt_br", "de" for "deu_Latn", "sr-Latn" for
    "sr@latin"."""
    language = _parsed(code)
    return langcodes.standardize_tag(language) if language else code.replace("_", "-")


def region_of(code: str) -> str | None:
    language = _parsed(code)
    return language.territory if language else None


@functools.lru_cache(1024)
def script_of(code: str) -> str | None:
    """The one that it names, or else the likely one, such as "Hant" for "zh-TW"."""
    if not (language := _parsed(code)):
        return None
    language = language.prefer_macrolanguage()
    script = language.maximize().script if language.language in LIKELY_SUBTAGS else language.script
    return _SCRIPT_ALIASES.get(script or "", script)


def is_language(wanted: str, offered: str) -> bool:
    """Whether `offered` can stand for `wanted`: in another region, but not in another script."""
    return _is_same_language(wanted, offered) and _is_same_script(wanted, offered)


def match_language(wanted: str, offered: Iterable[str], reading: bool = False) -> str | None:
    """The offered code that best stands for `wanted`, if any can.

    Args:
        reading: the codes are those that a model reads. A bare one, such as `zh`, then leaves the
            script open.
    """
    candidates = [
        code
        for code in sorted(offered)
        if _is_same_language(wanted, code)
        and (_is_same_script(wanted, code) or (reading and _is_bare(code)))
    ]
    languages = set(map(base_language, candidates))
    if len(languages) > 1 and all(_is_variety(each, base_language(wanted)) for each in languages):
        return None  # nothing says which of them is meant
    return min(candidates, key=lambda code: _rank(wanted, code), default=None)


@functools.lru_cache(1024)
def match_pair(languages: tuple[str, str], offered: tuple[str, ...]) -> tuple[int, int] | None:
    """The places in `offered` of the source and the target, which may differ in region alone."""
    sources, targets = (
        sorted(
            (_rank(wanted, code), place)
            for place, code in enumerate(offered)
            if code and is_language(wanted, code)
        )[:2]
        for wanted in languages
    )
    pairs = [(a + b, i, j) for a, i in sources for b, j in targets if i != j]
    return min(pairs)[1:] if pairs else None


@functools.lru_cache(1024)
def _parsed(code: str) -> langcodes.Language | None:
    if not (found := _CODE.fullmatch(code)):
        return None
    try:
        language = langcodes.Language.get(_ALIASES.get(found[1], found[1]))
    except ValueError:
        return None
    modifier = (found[2] or "").lower()
    if len(modifier) == len("hant") and langcodes.tag_is_valid(f"und-{modifier}"):
        return language.update_dict({"script": modifier.title()})
    return language.update_dict(_MODIFIERS.get(modifier, {}))


def _is_bare(code: str) -> bool:
    language = _parsed(code)
    return not (language and (language.script or language.territory))


def _is_same_script(first: str, second: str) -> bool:
    scripts = script_of(first), script_of(second)
    return None in scripts or scripts[0] == scripts[1]


@functools.lru_cache(4096)
def _is_same_language(first: str, second: str) -> bool:
    ours, theirs = base_language(first), base_language(second)
    if ours == theirs or _is_variety(ours, theirs) or _is_variety(theirs, ours):
        return True
    is_known = ours in LIKELY_SUBTAGS and theirs in LIKELY_SUBTAGS and "und" not in (ours, theirs)
    return is_known and langcodes.tag_distance(ours, theirs) <= _SAME_LANGUAGE


def _is_variety(language: str, macrolanguage: str) -> bool:
    """As Southern Pashto is of Pashto. Cantonese is none of Chinese: CLDR knows it by itself."""
    return MACROLANGUAGES.get(language) == macrolanguage and language not in LIKELY_SUBTAGS


def _rank(wanted: str, offered: str) -> float:
    """The lowest is best: the same spelling, the same tag, and then CLDR's distance."""
    if wanted == offered:
        return -2
    ours, theirs = _parsed(wanted), _parsed(offered)
    if not (ours and theirs) or language_tag(wanted) == language_tag(offered):
        return -1
    # At the same distance, "de" serves de-CH better than de-DE does, and "ca" serves ca-ES better
    # than ca-valencia does.
    is_elsewhere = theirs.territory not in (None, ours.territory)
    is_vague = theirs.territory != ours.territory or theirs.script != ours.script
    differences = 2 * is_elsewhere + 4 * (theirs.variants != ours.variants) + is_vague
    return ours.distance(theirs) + differences / 8
