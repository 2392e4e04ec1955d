import random
from contextlib import closing

import numpy as np
import pytest
from helpers import demo_pairs, new_sentences
from rapidfuzz.distance import Levenshtein

from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.decoding.confidence import TokenScores
from paec_control.decoding.retrieval import Retrieval
from paec_control.pipeline.risk.bound import fewest_segments, threshold_for
from paec_control.pipeline.risk.features import evidence_of
from paec_control.pipeline.risk.labels import auc
from paec_control.pipeline.risk.model import RiskModel, shipped_model
from paec_control.pipeline.word_index import WordIndex, words_of
from paec_control.store.store import Store
from paec_control.text.terms import Glossary
from paec_control.types import Confidence, Passage, Term


@pytest.fixture(scope="module")
def store(tiny_store):
    with closing(Store.open(tiny_store)) as store:
        yield store


@pytest.mark.parametrize("size", [150, 1000])
def test_the_bound_breaks_in_at_most_one_calibration_of_twenty(size):
    """With uniform risks that are bad with chance risk / 5, those below t are bad at t / 10."""
    generator, thresholds = np.random.default_rng(0), []
    for _ in range(300):
        risks = generator.random(size)
        thresholds.append(threshold_for(risks, generator.random(size) < risks / 5, 0.05))
    assert np.mean(np.array(thresholds) > 0.5) <= 0.05
    assert size < 1000 or np.mean(thresholds) > 0.15


def test_no_threshold_comes_from_too_few_segments_or_a_risk_that_knows_nothing():
    assert fewest_segments(0.05) == 59
    assert threshold_for(np.linspace(0.1, 0.5, 58), [False] * 58, 0.05) == 0
    assert threshold_for(np.linspace(0.1, 0.5, 59), [False] * 59, 0.05) > 0.5
    assert threshold_for(np.linspace(0, 1, 900), [False] * 4 * 180 + [True] * 180, 0.05) > 0.8
    assert threshold_for(np.linspace(0, 1, 900), [True, *[False] * 4] * 180, 0.05) == 0
    assert threshold_for([0.3] * 900, [False] * 720 + [True] * 180, 0.05) == 0


def test_auc_counts_a_tie_as_half():
    assert auc([0.1, 0.5, 0.5, 0.9], np.array([False, False, True, True])) == 0.875
    assert auc([0.1, 0.2], np.array([False, False])) is None


def test_a_fit_finds_the_telling_feature_unless_it_is_held_to_the_prior():
    generator = np.random.default_rng(0)
    features = [{"a": a, "b": b} for a, b in generator.normal(size=(400, 2))]
    chrfs = [50 - 20 * each["a"] for each in features]
    prior = RiskModel({"a": 0.0, "b": 1.0, "bias": 0.0})
    free, held = (prior.refitted(features, chrfs, stiffness).weights for stiffness in (1, 1e6))
    assert free["a"] > 2 and abs(free["b"]) < 0.2
    assert abs(held["a"]) < 0.01 and held["b"] == pytest.approx(1, abs=0.01)


def test_the_nearest_match_is_the_one_with_the_fewest_word_edits(store):
    index, generator = WordIndex(store), random.Random(0)
    sources = [segment.source for chunk in store.segments.chunks(1000) for _, segment in chunk]
    stored = [words_of(source) for source in sources]
    for source in generator.sample([s for s in sources if len(s.split()) > 3], 60):
        words = source.split()
        words[generator.randrange(len(words))] = "zebra"
        asked = " ".join(words)
        best = max(Levenshtein.normalized_similarity(words_of(asked), each) for each in stored)
        assert index.nearest(asked).percent == round(100 * best)
        assert index.nearest(f" {source}  ").percent == 100
        assert index.nearest(source.swapcase()).percent == 99
    assert index.nearest("zebra") is None and index.nearest("") is None


def test_wording_that_the_memory_contradicts_is_riskier_and_is_named(store):
    index, sure = WordIndex(store), Confidence((-0.1,) * 4, (-0.1,) * 4, "")
    assert sum("password" in s and "Passwort" in t for s, t in demo_pairs()[:500]) > 3
    usual, other = (
        evidence_of([Passage("Your password", text, "model", confidence=sure)], None, index)
        for text in ("Ihr Passwort", "Ihr Losungswort")
    )
    assert other.doubts == ["the memory translates “password” differently"] and not usual.doubts
    glossary = Glossary([Term("password", "Losungswort")], "en", "de")
    meant = Passage("Your password", "Ihr Losungswort", "model", confidence=sure)
    assert not evidence_of([meant], None, index, glossary).doubts
    model = shipped_model(10_000)
    assert set(model.weights) == {*usual.features, "bias"}
    assert model.risk(other.features) > 2 * model.risk(usual.features)


@pytest.mark.parametrize(("name", "beam"), [("none", 1), ("vanilla", 1), ("vanilla", 3)])
def test_token_scores_follow_the_search(store, name, beam):
    host, controller = host_of(store), make_controller(store.path, name)
    vocabulary, split = host.tokenizer.target_vocabulary, host.tokenizer.split_source
    sources = [
        host.tokenizer.source_vocabulary.ids(split(s))[:n]
        for n, (s, _) in enumerate(new_sentences(4), 2)
    ]
    scores = TokenScores(vocabulary)
    outputs = host.decode(
        sources, Retrieval(store, controller, host).step(sources, beam, scores=scores), beam
    )
    for place, (source, output) in enumerate(zip(sources, outputs, strict=True)):
        found = scores.confidence(place, output, lambda tokens: "")
        readable = [token if token < len(vocabulary) else vocabulary.unk for token in output]
        forced = host.teacher_force([source], [readable], score=True).log_probs
        expected = [max(float(forced[i, token]), -20) for i, token in enumerate(readable[:-1])]
        assert len(found.own) == len(output) + 1
        assert found.own[:-2] == pytest.approx(expected, abs=1e-3)
        assert (found.mixed == found.own) == (name == "none")
