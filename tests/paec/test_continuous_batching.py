"""Sentences join a batch while it is decoded, and come out as they would alone."""

import pytest
from helpers import new_sentences

from paec import Controller, PaecError, Translator
from paec_control.controllers.auto.controller import Auto
from paec_control.models.huggingface import TransformersBatch
from paec_control.pipeline.hypotheses import Hypothesis
from paec_control.types import Unit

SOURCES = ["Open the old dashboard.", "Save 25 changes", *(pair[0] for pair in new_sentences(5))]


@pytest.fixture
def steps(monkeypatch):
    """How many sentences each step had."""
    sizes, advance = [], TransformersBatch.advance
    monkeypatch.setattr(
        TransformersBatch, "advance", lambda self: sizes.append(len(self.search)) or advance(self)
    )
    return sizes


def test_a_finished_sentence_is_replaced_at_once(tiny_store, steps):
    Translator(tiny_store, batch_size=3).translate(SOURCES)
    assert steps[0] == 3 and steps == sorted(steps, reverse=True)
    assert steps.count(3) > len(steps) / 2


@pytest.mark.parametrize(
    ("store", "controller"),
    [("t5_store", "auto"), ("tiny_store", "auto"), ("tiny_store", "vanilla")],
)
def test_beams_and_the_model_alone_share_a_batch(request, store, controller, monkeypatch):
    def decoded():
        hypotheses = [
            Hypothesis(Unit(s), s, s, pieces=decoder.pieces_of(s), uses_memory=n % 3 > 0)
            for n, s in enumerate(SOURCES)
        ]
        hypotheses[1].beam, hypotheses[3].beam = 3, 2
        decoder.decode(hypotheses)
        return hypotheses

    translator = Translator(request.getfixturevalue(store), controller=controller, batch_size=3)
    decoder = translator._engine.pipeline.decoder
    together = decoded()
    monkeypatch.setattr(decoder, "is_continuous", False)
    for found, expected in zip(together, decoded(), strict=True):
        assert (found.text, found.fuzzy_match) == (expected.text, expected.fuzzy_match)
        assert found.confidence.mixed == pytest.approx(expected.confidence.mixed, abs=2e-3)


def test_a_controller_that_does_not_ask_for_it_gets_whole_batches(tiny_store):
    class Plain(Controller):
        def decide(self, observation):
            assert (observation.tokens >= 0).all()
            positions.append(observation.tokens.shape[1])
            return super().decide(observation)

    positions = []
    Translator(tiny_store, controller=Plain, batch_size=3).translate(SOURCES)
    assert positions.count(0) == 3


@pytest.mark.parametrize("fault", [PaecError, KeyboardInterrupt])
def test_a_fault_leaves_nothing_in_the_batch(tiny_store, monkeypatch, steps, fault):
    def failing(self, observation):
        if len(steps) == 3:
            raise fault("in the third step")
        return decide(self, observation)

    translator, decide = Translator(tiny_store, batch_size=2), Auto.decide
    expected = translator.translate(SOURCES[1])
    steps.clear()
    with monkeypatch.context() as patch, pytest.raises(fault, match="third step"):
        patch.setattr(Auto, "decide", failing)
        translator.translate(SOURCES)
    steps.clear()
    assert translator.translate(SOURCES[1]) == expected and set(steps) == {1}
