"""Adding corrections, and learning terms from them.

PAEC translates each new source before its correction is stored. That *draft* and the correction are
compared sentence by sentence, and the votes that follow are saved with the correction.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from paec_control.models.host import Host
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.progress import counted, log, progress_bar
from paec_control.store.additions import Options, add_segments
from paec_control.store.checks import fault_of
from paec_control.store.intake import Intake
from paec_control.store.learned_terms import read_terms
from paec_control.store.report import Report
from paec_control.store.segments import FIELDS
from paec_control.terminology.comparison import replacements
from paec_control.terminology.links import Links
from paec_control.terminology.occlusion import occlusion_scores
from paec_control.terminology.phrases import Sentence
from paec_control.terminology.records import changed_records
from paec_control.terminology.voting import Edit, votes_of
from paec_control.text.boundaries import count_words
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.masking import keyed_texts
from paec_control.text.sentence_alignment import aligned
from paec_control.types import Segment, Unit

_MOST_CORRECTIONS, _MOST_ROWS = 1000, 100  # more are a memory, and teach terms only on request
_AT_ONCE = 32  # segments for one turn at the model
_LONGEST_SENTENCE = 80  # words

Turn = Callable[[], AbstractContextManager[TextPipeline]]
"""A turn at the model. It is not asked for if there is nothing to learn from."""


def add_and_learn(intake: Intake, options: Options, host: Host, turn: Turn) -> Report:
    """As `add_segments`. The report lists the learned terms whose standing this changed."""
    database, segments = intake.database, _new_segments(intake, options)
    before, votes = read_terms(database), []
    if segments:
        edits = _edits(segments, host, turn)
        with turn() as pipeline:
            links = Links(pipeline.word_index, pipeline.languages, pipeline.glossary)
            votes = votes_of(edits, pipeline.terms, links)
    report = add_segments(intake, options, votes)
    if report.change:
        report.terms = changed_records(before, read_terms(database))
    return report


def _new_segments(intake: Intake, options: Options) -> list[Segment]:
    """Those to learn from, in the order that they came."""
    if options.dry_run or options.learn is False:
        return []
    new = "FROM incoming WHERE identity NOT IN (SELECT identity FROM segments)"
    count = intake.database.value(f"SELECT count(*) {new}")
    most = _MOST_ROWS if intake.received[0].is_file else _MOST_CORRECTIONS
    if count > most and not options.learn:
        log.info(
            "No terms are learned from %s without paec add --learn", counted(count, "new segment")
        )
        return []
    rows = intake.database.rows(f"SELECT {FIELDS} {new} ORDER BY rowid")
    return [segment for segment in map(Segment._make, rows) if not fault_of(segment)]


def _edits(segments: list[Segment], host: Host, turn: Turn) -> list[Edit]:
    found: dict[Segment, list[Edit]] = {}
    by_length = sorted(segments, key=lambda segment: len(segment.source))
    with progress_bar("Learning terms", len(segments), "segments", len(segments) > _AT_ONCE) as bar:
        for start in range(0, len(segments), _AT_ONCE):
            batch = by_length[start : start + _AT_ONCE]
            with turn() as pipeline:
                drafts = pipeline.drafts([Unit(s.source, s.context, s.plural) for s in batch])
                links = Links(pipeline.word_index, pipeline.languages, pipeline.glossary)
                for segment, draft in zip(batch, drafts, strict=True):
                    found[segment] = list(edits_of(segment, draft, links, host))
            bar.update(len(batch))
    return [edit for segment in segments for edit in found[segment]]


def edits_of(segment: Segment, draft: str | None, links: Links, host: Host) -> Iterator[Edit]:
    """`draft` is None if PAEC failed to translate it."""
    occlusion, (ours, theirs) = functools.partial(occlusion_scores, host), links.languages
    drafts = dict(_sentences(segment._replace(target=draft), links.languages)) if draft else {}
    pairs = list(_sentences(segment, links.languages))
    if drafts and len(drafts) != len(pairs):  # only one of the two aligns with the source
        pairs = [keyed_texts(segment)]
        drafts = dict([keyed_texts(segment._replace(target=draft or ""))])
    for source, correction in pairs:
        own, found = drafts.get(source, ""), []
        if own and count_words(source) <= _LONGEST_SENTENCE:
            sides = Sentence(source, ours), Sentence(own, theirs), Sentence(correction, theirs)
            found = replacements(*sides, links, occlusion)
        yield Edit(segment, source, own, correction, found)


def _sentences(segment: Segment, languages: tuple[str, str]) -> Iterator[tuple[str, str]]:
    """With masks. The segment as a whole, unless its sentences align."""
    source, target = Marked(segment.source), Marked(segment.target)
    places = aligned(source, target, languages)
    if len(places) < 2:
        yield keyed_texts(segment)
        return
    for ours, theirs in places:
        texts = source.reveal(ours.of(source.text)), target.reveal(theirs.of(target.text))
        yield keyed_texts(Segment(*texts))
