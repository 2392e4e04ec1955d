import json

import pytest
import torch
from helpers import short_sentences

from paec import build_store
from paec._hosts import host_of
from paec_control.controllers import vanilla_fit
from paec_control.controllers.examples import examples_from, first_tokens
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
    (chunk,) = store.segments.chunks(4)
    duplicates = [set(store.segments.duplicates_of(segment).tolist()) for _, segment in chunk]
    assert duplicates == [{1, 2, 3}, {1, 2}, {1, 3}, {4}]

    asked, search = [], store.search

    def spy(keys, k, hidden):
        asked.append((search(keys, 1).segments[:, 0], search(keys, k, hidden)))
        return asked[-1][1]

    store.search = spy
    host = host_of(store)
    vanilla_fit.gather_evidence(store, host, list(examples_from(store, host, None, 4)))
    ((own, neighbours),) = asked
    assert set(own.tolist()) == {1, 2, 3, 4}
    for segment, found in zip(own.tolist(), neighbours.segments.tolist(), strict=True):
        assert not duplicates[segment - 1] & set(found)


def test_the_sample_is_bounded(tiny_store):
    store = Store.open(tiny_store)
    host = host_of(store)
    examples = first_tokens(examples_from(store, host, None, 500), 600)
    assert 600 <= len(vanilla_fit.gather_evidence(store, host, examples).model_probs) < 900


def test_the_weight_overrules_the_model_only_where_that_pays():
    """The neighbours say 1 and the model 2. The model is right where it is sure, at 0.95."""
    sure = torch.arange(1000) < 500
    candidates = torch.tensor([1] * 16 + [2]).expand(1000, -1)
    probs = torch.zeros(1000, 17)
    probs[:, -1] = torch.where(sure, 0.95, 0.45)
    evidence = vanilla_fit.Evidence(torch.ones(1000, 16), candidates, probs, 1 + sure, 1.0)
    settings, record = vanilla_fit.fit_vanilla(evidence, {})
    assert 0.45 / 1.45 < settings.mix_weight < 0.95 / 1.95
    assert record["model_accuracy"] == pytest.approx(0.5)
    assert record["accuracy"] > 0.9


def test_flags_fix_constants_and_the_rest_is_fitted(tmp_path, tiny_model):
    languages = {"source_language": "en", "target_language": "de"}
    build_store(
        tmp_path / "s", short_sentences()[:40], model=tiny_model, k=3, mix_weight=0.123, **languages
    )
    saved = json.loads((tmp_path / "s/controllers/vanilla.json").read_text())
    assert (saved["k"], saved["mix_weight"]) == (3, 0.123)
    assert saved["fit"]["accuracy"] > saved["fit"]["model_accuracy"]
