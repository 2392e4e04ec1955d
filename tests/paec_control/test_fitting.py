import json

import pytest
import torch
from helpers import short_sentences

from paec import Neighbours, build_store
from paec._hosts import host_of
from paec_control.controllers import fitting
from paec_control.store.store import Store


def test_no_sentence_retrieves_itself_or_a_duplicate(tmp_path, tiny_model):
    pairs = [
        ("Save the page", "Seite sichern"),
        ("save the page!", "Die Seite speichern"),
        ("Keep the page", "Seite sichern."),
        ("Close", "Schließen"),
    ]
    build_store(tmp_path / "s", pairs, model=tiny_model, source_language="en", target_language="de")
    store = Store.open(tmp_path / "s")
    duplicates = [set(store.segments.duplicates_of(number).tolist()) for number in (1, 2, 3, 4)]
    assert duplicates == [{1, 2, 3}, {1, 2}, {1, 3}, {4}]

    asked, search = [], store.search

    def spy(keys, k, hidden):
        asked.append((search(keys, 1).segments[:, 0], search(keys, k, hidden)))
        return asked[-1][1]

    store.search = spy
    fitting.gather_evidence(store, host_of(store))
    ((own, neighbours),) = asked
    assert set(own.tolist()) == {1, 2, 3, 4}
    for segment, found in zip(own.tolist(), neighbours.segments.tolist(), strict=True):
        assert not duplicates[segment - 1] & set(found)


def test_the_sample_is_bounded(tiny_store, monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_TOKENS", 600)
    store = Store.open(tiny_store)
    assert 600 <= len(fitting.gather_evidence(store, host_of(store)).model_probs) < 900


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_the_weight_is_the_share_of_tokens_that_only_the_memory_knows(share):
    memory_knows = torch.arange(1000) < 1000 * share
    zeros = torch.zeros(1000, 16).long()
    neighbours = Neighbours(torch.ones(1000, 16), zeros, zeros, zeros)
    correct = memory_knows[:, None].expand(-1, 16)
    evidence = fitting.Evidence((~memory_knows).float(), neighbours, correct, 1.0)
    assert fitting.fit_vanilla(evidence, {})[0].mix_weight == pytest.approx(share)


def test_flags_fix_constants_and_the_rest_is_fitted(tmp_path, tiny_model):
    languages = {"source_language": "en", "target_language": "de"}
    build_store(
        tmp_path / "s", short_sentences()[:40], model=tiny_model, k=3, mix_weight=0.123, **languages
    )
    saved = json.loads((tmp_path / "s/controllers/vanilla.json").read_text())
    assert (saved["k"], saved["mix_weight"]) == (3, 0.123)
    assert saved["fit"]["loss"] < saved["fit"]["model_loss"]
