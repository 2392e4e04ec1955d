import importlib.util

import numpy as np
import pytest

from paec_control.controllers.paper.recipe import Recipe
from paec_control.controllers.paper.sensors import entities
from paec_control.controllers.paper.sensors.meaning import MeaningSensors
from paec_control.errors import PaecError

needs_models = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("en_core_web_sm", "de_core_news_sm"))),
    reason="spaCy's English and German models are not installed",
)


def texts(found):
    return [entity.text for entity in found]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Take 2.5 mg in New York. Then call NATO", "en", ["2.5", "New York", "NATO"]),
        ("The rule 12/2004 of Anna Smith, Paris", "en-GB", ["12/2004", "Anna Smith", "Paris"]),
        ("Der Rat der EU tagt am 3. Mai", "de", ["EU", "3"]),
        ("", "en", []),
    ],
)
def test_rules_find_names_and_numbers(text, language, expected):
    assert texts(entities.find_by_rules(text, language)) == expected


def test_a_language_without_a_model_says_so_once(caplog):
    entities.finder_for.cache_clear()
    for _ in range(2):
        (found,) = entities.finder_for("mt")(["Il-laqgħa f'Valletta 2020"])
    assert texts(found) == ["Valletta", "2020"]
    assert caplog.text.count("mt_core_news_sm is not installed") == 1


@needs_models
def test_spacy_finds_entities_in_both_languages():
    (english,) = entities.finder_for("en")(["Germany paid ten euros on Monday."])
    (german,) = entities.finder_for("de")(["Sie wohnt seit 12 Jahren in Frankreich."])
    assert {"Germany", "Monday"} <= set(texts(english))
    assert texts(german) == ["Frankreich", "12"]


def test_algorithm_1_matches_by_spelling_then_by_the_best_assignment():
    angles = {"a": 0, "b": 0.5, "x": 0.2, "y": -0.6, "far": 2}

    def embed(names):
        return np.array([[np.cos(angles[name]), np.sin(angles[name])] for name in names])

    assert entities.covered(["A", "A"], ["a"], embed) == [True, False]
    # Greedily a would take x, and leave b nothing that is similar enough.
    assert entities.covered(["a", "b"], ["x", "y"], embed) == [True, True]
    assert entities.covered(["a", "b"], ["x", "far"], embed) == [True, False]


@pytest.mark.parametrize(
    "pieces",
    [["▁R", "&", "D", "▁in", "▁Ber", "lin", "."], ["R", "&amp;", "D", "in", "Ber@@", "lin", "."]],
)
def test_entities_are_found_among_the_pieces(pieces):
    inside = entities.pieces_of([entities.Entity("Berlin", 7, 13)], "R&D in Berlin.", pieces)
    assert np.flatnonzero(inside).tolist() == [4, 5]


@needs_models
def test_drift_and_coverage_fall_as_a_translation_grows():
    source = "The United States signed the treaty with France."
    outputs = ["", "Die Vereinigten Staaten haben den Vertrag"]
    outputs += [f"{outputs[1]} mit Frankreich unterzeichnet.", "Der Kuchen ist im Ofen."]
    readings = MeaningSensors("en", "de", Recipe.encoder).read([source] * 4, outputs)
    assert [reading.uncovered for reading in readings] == [1, 0.5, 0, 1]
    empty, half, whole, wrong = (reading.drift for reading in readings)
    assert whole < 0.1 < half < 0.6 < min(empty, wrong)


def test_a_missing_encoder_is_named(tmp_path):
    with pytest.raises(PaecError, match=r"cannot load the sentence encoder .*nothing"):
        MeaningSensors("en", "de", str(tmp_path / "nothing"))
