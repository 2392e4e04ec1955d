import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from paec import Controller, Decision, PaecError, Translator
from paec_control.controllers.registry import make_controller
from paec_control.decoding.mixture import mix
from paec_control.decoding.step import RetrievalStep, SearchCounts
from paec_control.store.store import Store

UNK = 2


@given(st.integers(0, 999), st.sampled_from([0.0, 0.3, 1.0]), st.integers(0, 2))
def test_mixing_equals_the_dense_formula(seed, weight, extra):
    torch.manual_seed(seed)
    probs = torch.randn(3, 6).softmax(1)
    tokens = torch.randint(UNK + 1, 6 + extra, (3, 5))
    shares = weight * torch.randn(3, 5).softmax(1)
    expected = torch.cat([(1 - weight) * probs, torch.zeros(3, extra)], 1)
    for row in range(3):
        votes = torch.zeros(6 + extra).index_add(0, tokens[row], shares[row])
        if votes[6:].sum() > 0:
            expected[row, 6:] = expected[row, UNK] * votes[6:] / votes[6:].sum()
            expected[row, UNK] = 0
        expected[row] += votes
    mixed = mix(probs.log(), tokens, shares, UNK, extra).exp()
    torch.testing.assert_close(mixed, expected)
    torch.testing.assert_close(mixed.sum(1), torch.ones(3))


def step_once(path, kind, hidden=None):
    """One step of three sentences, whose queries are the store's first three keys."""
    store, counts = Store.open(path), SearchCounts()
    step = RetrievalStep(store, make_controller(path, kind), [[5]] * 3, 1, counts, hidden)
    log_probs = torch.randn(3, store.manifest.vocabulary_size).log_softmax(1)
    mixed = step.mix(torch.empty(3, 0).long(), store.shard.keys(np.arange(3)), log_probs)
    return log_probs, mixed, counts


def test_rows_choose_their_own_index_and_k(tiny_store):
    seen = []

    class Varied(Controller):
        def decide(self, observation):
            return Decision(torch.tensor([0, 2, 5]), [None, "exact", "ivfpq"])

        def weigh(self, observation, neighbours):
            seen.append(neighbours)
            return super().weigh(observation, neighbours)

    log_probs, mixed, counts = step_once(tiny_store, Varied)
    assert seen[0].found.sum(1).tolist() == [0, 2, 5]
    assert seen[0].distances[1:, 0].tolist() == [0, 0]
    assert seen[0].positions[1:, 0].tolist() == [1, 2]
    assert torch.equal(mixed[0, : log_probs.shape[1]], log_probs[0])
    torch.testing.assert_close(mixed.exp().sum(1), torch.ones(3))
    assert (counts.steps, counts.searched) == (3, 2)


def test_each_sentence_has_its_own_hidden_segments(tiny_store):
    seen = []

    class Watching(Controller):
        def weigh(self, observation, neighbours):
            seen.append(neighbours.segments)
            return super().weigh(observation, neighbours)

    own = Store.open(tiny_store).shard.entries["segment"][:1]
    step_once(tiny_store, Watching, hidden=[own, own + 1, own])
    assert (seen[0] == int(own[0])).any(1).tolist() == [False, True, False]


@pytest.mark.parametrize("beam", [1, 3])
def test_state_follows_the_hypotheses(tiny_store, beam):
    rows = []

    class Remembering(Controller):
        """Keeps its own copy of each hypothesis, which must stay equal to the host's."""

        def start(self, sources):
            self.lengths = torch.tensor([len(source) for source in sources])
            return {"length": self.lengths, "prefix": torch.empty(len(sources), 0).long()}

        def decide(self, observation):
            assert torch.equal(observation.state["prefix"], observation.tokens[:, :-1])
            assert torch.equal(observation.state["length"], self.lengths[observation.sentences])
            observation.state["prefix"] = observation.tokens.clone()
            rows.append(len(observation.keys))
            return Decision(4)

    lines = ["Go", "Open the page now", "A third and rather longer line"]
    Translator(tiny_store, controller=Remembering, beam=beam).translate(lines)
    assert rows[0] == 3 * beam > rows[-1]


@pytest.mark.parametrize(
    ("method", "answer", "message"),
    [
        ("start", lambda sources: {"x": torch.zeros(9)}, "state 'x' must be a tensor with 3 rows"),
        ("start", lambda sources: None, "start must return a dict"),
        ("decide", lambda seen: 8, "must return a Decision"),
        ("decide", lambda seen: Decision(-1), "whole k from 0"),
        ("decide", lambda seen: Decision(torch.tensor([1, 1])), "each of 3 rows"),
        ("decide", lambda seen: Decision(1, "flat"), "unknown index 'flat'"),
        ("weigh", lambda seen, found: torch.zeros(3), "tensor of shape"),
        ("weigh", lambda seen, found: found.softmax(1) * 2, "sum to at most 1"),
        ("weigh", lambda seen, found: found.distances * torch.nan, "at least 0"),
    ],
)
def test_a_faulty_controller_is_told_what_is_wrong(tiny_store, method, answer, message):
    faulty = type("Faulty", (Controller,), {method: staticmethod(answer)})
    with pytest.raises(PaecError, match=message):
        step_once(tiny_store, faulty)
