"""Which store serves which languages, and what those are called."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from langcodes.registry_parser import parse_registry

from paec._engine import Engine
from paec._upkeep import PATIENCE_SECONDS, reading
from paec.server.limits import Refusal
from paec_control.errors import PaecError
from paec_control.languages import (
    base_language,
    is_language,
    language_tag,
    match_language,
    script_of,
)
from paec_control.store.segments import SegmentDatabase

SOURCE, TARGET = range(2)


def languages_of(engine: Engine) -> tuple[str, str]:
    return engine.store.manifest.model.languages


def require_distinct_pairs(stores: Sequence[Path]) -> None:
    """Before any model is loaded."""
    taken: dict[tuple[str, ...], Path] = {}
    for store in stores:
        with reading(store) as database:
            pair = tuple(map(language_tag, database.manifest().model.languages))
        if pair in taken:
            raise PaecError(
                f"{taken[pair]} and {store} are both for {' to '.join(pair)}, and a request names "
                "only its languages; merge them with paec export and paec add, or use two servers"
            )
        taken[pair] = store


class Stores:
    def __init__(self, engines: Sequence[Engine]) -> None:
        self.engines = list(engines)
        tags = {language_tag(code) for engine in engines for code in languages_of(engine)}
        self._codes = [_without_region(tag) for tag in tags]

    def code(self, language: str) -> str:
        """As clients are told it: with a region only if two variants are served."""
        code = _without_region(language)
        return language_tag(language) if self._codes.count(code) > 1 else code

    def codes(self, engine: Engine) -> tuple[str, str]:
        source, target = map(self.code, languages_of(engine))
        return source, target

    def fitting(self, source: str | None, target: str | None) -> list[Engine]:
        """At least one. None stands for any language. Of its variants, the nearest wins."""
        engines = self.engines
        for side, wanted in ((SOURCE, source), (TARGET, target)):
            if wanted is not None:
                engines = _speaking(engines, side, wanted)
            if not engines:
                raise Refusal(400, f"{wanted} is not supported: this server does {self._pairs()}")
        if target is not None:
            engines = _nearest(engines, TARGET, target)
        return engines if source is None else _nearest(engines, SOURCE, source)

    def engine(self, source: str | None, target: str | None) -> Engine:
        first, *others = self.fitting(source, target)
        if others:
            missing = "target_language" if target is None else "source_language"
            raise Refusal(400, f"give {missing}: this server does {self._pairs()}")
        return first

    def _pairs(self) -> str:
        return ", ".join(" to ".join(self.codes(engine)) for engine in self.engines)


@contextmanager
def database_of(engine: Engine) -> Iterator[SegmentDatabase]:
    """A connection of its own, for what needs no model."""
    with closing(SegmentDatabase.open(engine.store.path)) as database:
        database.patience = PATIENCE_SECONDS
        yield database


@functools.lru_cache(1024)
def language_name(code: str) -> str:
    """In English, such as "German" or "Portuguese (BR)"."""
    base, variant = base_language(code), language_tag(code).partition("-")[2]
    entries = (entry for entry in parse_registry() if entry.get("Type") == "language")
    name = next((entry["Description"][0] for entry in entries if entry["Subtag"] == base), base)
    return name.partition(" (")[0] + (f" ({variant})" if variant else "")


def _without_region(code: str) -> str:
    """Such as "de" for de-AT, but "zh-Hant" for zh-TW."""
    base, script = base_language(code), script_of(code)
    return base if script == script_of(base) else f"{base}-{script}"


def _speaking(engines: list[Engine], side: int, wanted: str) -> list[Engine]:
    """A bare code, such as zh, stands for another script too if its usual one is not served."""
    codes = {engine: languages_of(engine)[side] for engine in engines}
    same = [engine for engine in engines if is_language(wanted, codes[engine])]
    return same or [engine for engine in engines if base_language(codes[engine]) == wanted.lower()]


def _nearest(engines: list[Engine], side: int, wanted: str) -> list[Engine]:
    """For each language of the other side, the engine whose variant is nearest to `wanted`."""
    variants: dict[str, dict[str, list[Engine]]] = {}
    for engine in engines:
        own, other = (languages_of(engine)[place] for place in (side, 1 - side))
        group = variants.setdefault(base_language(other), {})
        group.setdefault(language_tag(own), []).append(engine)
    chosen = [group[match_language(wanted, group) or min(group)] for group in variants.values()]
    return [engine for engine in engines if any(engine in own for own in chosen)]
