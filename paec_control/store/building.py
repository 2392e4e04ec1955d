"""The stages of a build: take in the segments, key them, index the keys, fit the constants."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from paec_control.controllers.fitting import (
    SAMPLE_SEGMENTS,
    SAMPLE_TOKENS,
    fit_vanilla,
    gather_evidence,
)
from paec_control.controllers.lessons import first_tokens, lessons_from
from paec_control.controllers.training import train_auto
from paec_control.controllers.vanilla import save_settings
from paec_control.decoding.host import Host
from paec_control.errors import PaecError
from paec_control.formats.segment import Segment
from paec_control.progress import counted, log
from paec_control.store.indexes import default_index
from paec_control.store.keying import write_keys
from paec_control.store.manifest import Manifest, ModelSpec
from paec_control.store.segments import SegmentDatabase
from paec_control.store.store import Store


def take_in(database: SegmentDatabase, segments: Iterable[Segment], description: str) -> None:
    """Store the segments that have text on both sides, and say what was left out."""
    usable = one_sided = 0

    def with_both_sides() -> Iterator[Segment]:
        nonlocal usable, one_sided
        for segment in segments:
            sides = bool(segment.source.strip()) + bool(segment.target.strip())
            usable += sides == 2
            one_sided += sides == 1
            if sides == 2:
                # A file's name need not be valid UTF-8, but SQLite's text must.
                yield segment._replace(origin=segment.origin.encode(errors="replace").decode())

    database.add(with_both_sides())
    stored, _ = database.size()
    if not stored:
        raise PaecError(f"{description}: no line has both a source and a translation")
    if one_sided:
        log.warning("Left out %s with text on one side only", counted(one_sided, "line"))
    if usable > stored:
        log.info("Left out %s", counted(usable - stored, "repeated segment"))


def finish_store(
    folder: Path,
    database: SegmentDatabase,
    host: Host,
    model: ModelSpec,
    index: str | None,
    fixed: Mapping[str, float],
) -> None:
    """Make the keys, the index and vanilla's constants (but those in `fixed`), then commit."""
    shard, key_width = write_keys(folder, database, host)
    vocabulary = host.tokenizer.target_vocabulary
    manifest = Manifest(
        model=dataclasses.replace(model, key_layer=host.key_layer),
        fingerprint=host.fingerprint,
        vocabulary_size=len(vocabulary),
        unk=vocabulary.unk,
        key_width=key_width,
        segments=database.size()[0],
        shards=[shard],
        default_index=index or default_index(shard.entries),
    )
    store = Store(folder, database, manifest)
    store.index()
    log.info("Fitting k, λ and the temperature")
    lessons = first_tokens(lessons_from(store, host, None, SAMPLE_SEGMENTS), SAMPLE_TOKENS)
    evidence = gather_evidence(store, host, lessons, int(fixed.get("k", 0)))
    settings, record = fit_vanilla(evidence, fixed)
    if not record["tokens"]:
        log.info("The memory is too small to fit on, so they keep their defaults")
    save_settings(folder, settings, record)
    train_auto(store, host)
    database.commit(manifest)
