"""The adapter and the alignments, on a model of random weights."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paec import Translator
from paec._hosts import host_of
from paec_control.controllers.auto import memory_model, model_kernels
from paec_control.controllers.auto.alignment import strongest_links
from paec_control.controllers.auto.credit import Credit
from paec_control.controllers.auto.layout import K
from paec_control.controllers.auto.lexicon import lexicon_of
from paec_control.controllers.auto.memory_model import MemoryModel
from paec_control.store.holdout import held_out
from paec_control.store.store import Store


@pytest.fixture(scope="module")
def opened(tiny_store):
    with closing(Store.open(tiny_store)) as store:
        tokenizer = host_of(store).tokenizer
        yield store, tokenizer, MemoryModel(store, lexicon_of(store, tokenizer))


@pytest.fixture
def fits(monkeypatch):
    calls, fit = [], memory_model._fit
    monkeypatch.setattr(memory_model, "_fit", lambda *given: calls.append(1) or fit(*given))
    return calls


@given(st.integers(0, 99))
@settings(max_examples=5)
def test_alignment_finds_a_dictionary_whatever_the_word_order(seed):
    generator = np.random.default_rng(seed)
    dictionary = generator.permutation(30)
    sources = [generator.permutation(30)[:5] for _ in range(300)]
    pairs = ((source, generator.permutation(dictionary[source])) for source in sources)
    forms, strengths = strongest_links(pairs, 31)
    assert (forms[dictionary, 0] == np.arange(30)).all() and (forms[30] == -1).all()
    assert strengths[:30, 0].min() > 3 * strengths[:, 1].max()


def test_the_adapter_predicts_segments_that_it_never_saw(opened):
    store, _, model = opened
    rows = np.flatnonzero(~model.tables.learned[store.shard.entries["segment"]])
    assert 0.2 < len(rows) / len(store.shard) < 0.4
    truth = model.tables.classes[store.shard.entries["token"][rows]]
    right = model.adapter(store.shard.vectors(rows)).argmax(1) == truth
    assert right.mean() > 1.3 * np.bincount(truth).max() / len(truth)


@given(st.integers(0, 99), st.integers(1, K))
@settings(max_examples=25)
def test_a_proposal_is_a_visible_entry_of_a_token_that_no_neighbour_has(opened, seed, count):
    store, _, model = opened
    generator, entries = np.random.default_rng(seed), store.shard.entries
    visible = np.flatnonzero(generator.random(500) < 0.5)
    tables, hidden = model.among(visible), visible[None, ::2].copy()
    found, distances = np.full((1, K), -1), np.full((1, K), np.inf, np.float32)
    found[0, :count] = np.flatnonzero(entries["token"] == tables.tokens[1])[:count]
    distances[0, :count] = 1
    scores = np.full((1, len(tables.tokens)), -9, np.float32)
    scores[0, :4] = np.log([0.4, 0.3, 0.2, 0.1])  # the first stands for the rare tokens
    table, query = entries.view(np.int32).reshape(-1, 3), store.shard.vectors(found[0, :1])
    proposed = model_kernels.propose(
        table, tuple(tables), store.shard.key_bits, query, scores, hidden, found, distances
    )
    (witness,) = entries[found[proposed]]
    assert witness["token"] == tables.tokens[2] and witness["segment"] in visible[1::2]
    assert (found >= 0).sum() == min(count + 1, K) and distances[proposed] < np.inf


def test_held_out_segments_are_never_known_to_it(opened, fits):
    store, tokenizer, _ = opened
    for count, refits in ((None, 0), (240, 1)):
        with held_out(store, count) as (path, test), closing(Store.open(path)) as view:
            learned = MemoryModel(view, lexicon_of(view, tokenizer)).tables.learned
        assert not any(learned[store.segments.duplicates_of(segment)].any() for segment in test)
        assert len(fits) == refits


def test_it_forgets_what_is_purged_and_outlasts_a_small_change(cli, tiny_store, tmp_path, fits):
    store = shutil.copytree(tiny_store, tmp_path / "store")
    (before,) = store.glob("indexes/*.fitted.*")
    with Translator(store) as translator:
        translator.add([("A secret plan", "Ein geheimer Plan")])
        translator.translate("A plan")
    assert not fits
    assert cli("remove", store, "--source", "A secret plan", "--purge").status == 0
    assert not before.exists()
    Translator(store).translate("A plan")
    assert len(fits) == 1


def test_credit_goes_to_a_word_that_is_still_to_come_and_not_to_an_early_end(t5_store):
    tokenizer = host_of(Store.open(t5_store)).tokenizer
    vocabulary = tokenizer.target_vocabulary
    target = vocabulary.ids(tokenizer.split_target("Die Datei heute speichern"))
    tokens = [*vocabulary.ids(["▁heute", "▁morgen"]), vocabulary.eos]
    credit = Credit(tokenizer)(target, [tokens] * (len(target) + 1))
    assert credit[0].tolist() == [0.5, 0, -1] and not credit[-1].any()
