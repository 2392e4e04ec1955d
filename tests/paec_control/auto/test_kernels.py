import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from paec import build_store
from paec._hosts import host_of
from paec_control.controllers.auto import kernels
from paec_control.controllers.auto.features import FeatureExtractor, Position
from paec_control.controllers.auto.layout import GATE_FEATURES, NEIGHBOUR_FEATURES, K
from paec_control.controllers.auto.lexicon import lexicon_of
from paec_control.controllers.auto.networks import Networks, arrays_of
from paec_control.controllers.auto.speculation import Drafter
from paec_control.controllers.auto.value_augmentation import variants_of
from paec_control.store.store import Store
from paec_control.types import Segment

seeds = st.integers(0, 99)


@given(seeds)
def test_the_compiled_networks_equal_the_trained_ones(seed):
    networks = Networks().requires_grad_(False)
    torch.manual_seed(seed)
    for parameter in networks.parameters():
        parameter.normal_(0, 0.2)
    features, allowed = torch.randn(4, K, len(NEIGHBOUR_FEATURES)), torch.rand(4, K) < 0.7
    allowed[0] = False
    shares = kernels.weigh(features.numpy(), allowed.numpy(), *arrays_of(networks.weigher))
    np.testing.assert_allclose(shares, networks.weigher(features, allowed), atol=1e-5)
    inputs = torch.randn(4, len(GATE_FEATURES))
    odds = kernels.gate(inputs.numpy(), *arrays_of(networks.gate))
    np.testing.assert_allclose(odds, networks.gate(inputs)[:, 0], atol=1e-5)


@given(seeds, st.integers(0, 40))
def test_ranking_equals_a_sort(seed, count):
    generator = np.random.default_rng(seed)
    keys = torch.from_numpy(generator.integers(-2, 3, (60, 3))).bfloat16()  # with many ties
    candidates, continuations = generator.permutation(61)[None, :count] - 1, np.full((1, K), -1)
    continuations[0, :3] = generator.permutation(60)[:3]
    query = np.ones((1, 3), np.float32)
    found, distances = kernels.rank(
        keys.view(torch.uint16).numpy(), query, candidates, continuations
    )
    entries = {*candidates[0], *continuations[0]} - {-1}
    expected = sorted((float((keys[e].float() - 1).square().sum()), e) for e in entries)
    expected += [(np.inf, -1)] * K
    assert list(zip(distances[0], found[0], strict=True)) == expected[:K]


# Token, segment, position: "7 8 9 end" and "7 5 end", where the end is 1.
ENTRIES = np.array(
    [[7, 1, 0], [8, 1, 1], [9, 1, 2], [1, 1, 3], [7, 2, 0], [5, 2, 1], [1, 2, 2]], np.int32
)


def continuations_of(*entries):
    return np.array([*entries, *[-1] * (K - len(entries))]), np.linspace(
        0.8, 1, K, dtype=np.float32
    )


@pytest.mark.parametrize(
    ("entries", "written", "after", "run"),
    [((0, 4, 2), [7], [5, 1], 1), ((1, 5), [7, 8], [2], 2), ((3, 6), [9, 1], [], 0)],
)
def test_continuations_keep_to_their_segment(entries, written, after, run):
    continuations, similarities = continuations_of(*entries)
    assert kernels.follow(ENTRIES, continuations, similarities, np.array(written)) == run
    assert continuations[continuations >= 0].tolist() == after


@pytest.fixture
def drafter():
    drafter = Drafter(eos=1)
    drafter.entries = ENTRIES
    return drafter


def test_drafting_stops_where_it_misses_and_starts_again(drafter):
    for written, expected in (([7, 8, 9], [8, 9]), ([7, 4], []), ([7, 8, 9], [8, 9])):
        for _ in range(300):
            drafter.draft(*continuations_of(0), np.array([7]), [])
            drafter.draft(*continuations_of(), np.array(written), [])
        assert drafter.draft(*continuations_of(0), np.array([7]), []) == expected


def test_without_continuations_the_source_and_the_commonest_continuation_guess(drafter):
    assert drafter.draft(*continuations_of(), np.array([20, 21]), [20, 21, 22, 23]) == [22, 23]
    assert drafter.draft(*continuations_of(), np.array([7, 8]), [])[:1] == [9]
    assert drafter.draft(*continuations_of(), np.array([30]), [20]) == []


@pytest.fixture(scope="module")
def doses(tmp_path_factory):
    path = tmp_path_factory.mktemp("doses") / "store"
    pairs = [("Take 25 mg daily.", "Hier täglich 25 mg."), ("Wait here.", "Hier warten.")]
    pairs += [("Add 2.5 ml.", "Hier 2,5 ml zugeben.")]
    build_store(path, pairs, model="google-t5/t5-small", source_language="en", target_language="de")
    store = Store.open(path)
    return store, host_of(store).tokenizer


@pytest.mark.parametrize(
    ("dose", "stored", "written", "choice", "vote", "allowed"),
    [
        ("25", "25", "Täglich", "▁mg", "▁25", True),
        ("40", "25", "Täglich", "▁mg", "▁25", False),
        ("40", "25", "Täglich", "▁40", "▁Hier", False),
        ("40", "25", "Täglich", "▁mg", "▁Hier", True),
        ("40", "25", "Täglich 40", "▁und", "▁mg", True),
        ("2.5", "25", "Täglich", "▁2,", "▁25", False),
        ("25", "2.5", "Täglich", "▁mg", "▁2,", False),
        ("7.5", "2.5", "Täglich", "▁7,", "▁2,", False),
        ("2.7", "2.5", "Täglich", "▁2", "▁2,", True),
        ("2.7", "2.5", "Täglich 2,", "▁mg", "5", False),
        ("25.5", "25", "Täglich 25", "▁und", "▁mg", False),
        ("250", "25", "Täglich", "▁mg", "▁25", False),
    ],
)
def test_no_vote_for_an_old_number_or_against_a_new_one(
    doses, dose, stored, written, choice, vote, allowed
):
    store, tokenizer = doses
    vocabulary, extractor = tokenizer.target_vocabulary, FeatureExtractor(store, tokenizer, 100.0)

    def ids(text):
        return vocabulary.ids(tokenizer.split_target(text))

    assert choice in vocabulary and vote in vocabulary
    log_probs = np.full((1, len(vocabulary)), -11, np.float32)
    position = Position(np.array([ids(written)]), log_probs, np.array(vocabulary.ids([choice])))
    entry = [*vocabulary.ids([vote]), {"25": 1, "2.5": 3}[stored]]
    shown = np.flatnonzero((extractor.entries[:, :2] == entry).all(1))[None, :1]
    hypothesis, query = (
        extractor.begin([ids(f"Take {dose} mg.")]),
        store.shard.keys(shown[0]).numpy(),
    )
    found = extractor.extract(hypothesis, position, np.array([0]), query, shown)
    assert found.allowed[0].tolist() == [allowed] + [False] * (K - 1)


def test_novelty_leaves_out_the_hidden_segments(doses):
    lexicon = lexicon_of(*doses)
    forms = lexicon.source(1)
    assert max(lexicon.novelty(forms)) < 0.1
    assert min(lexicon.novelty(forms, hidden=[1])) > 0.8
    assert lexicon.novelty(forms, lexicon.counted([2])) == lexicon.novelty(forms, hidden=[1])


@given(seeds)
def test_a_variant_changes_one_value_on_both_sides(seed):
    pairs = [
        ("Take 25 of 2.125 mg, 7 or 7", "25 mal 2,125 mg, 7 oder 7"),
        ("Ask Anna", "Frag Anna"),
    ]
    pairs += [("Call Peter", "Ruf Peter an"), ("Go home", "Geh heim")]
    segments = [Segment(*pair, "memory", line) for line, pair in enumerate(pairs)]
    for segment, old, new in variants_of(segments, seed):
        assert old == ["25", "Anna", "Peter"][segment.line] != new
        assert segment[:2] == tuple(side.replace(old, new, 1) for side in pairs[segment.line])
