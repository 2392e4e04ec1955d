import pytest
from hypothesis import given
from hypothesis import strategies as st

from paec import Translator, build_store
from paec_control.pipeline.templates import Templates
from paec_control.store.store import Store
from paec_control.text.substitution import adapt


@pytest.mark.parametrize(
    ("source", "old_source", "old_target", "expected"),
    [
        ("Take 7.25 mg", "Take 2.5 mg", "2,5 mg nehmen", "7,25 mg nehmen"),
        ("5 mg for 3 days", "5 mg for 5 days", "5 Tage lang 5 mg", None),
        ("5 mg, not 5 g", "7 mg, not 7 g", "7 mg, nicht 7 g", "5 mg, nicht 5 g"),
        ("Take 5.2 mg", "Take 5.5 mg", "5,5 mg", "5,2 mg"),
        ("On 5.6.2020", "On 5.5.2020", "Am 5.5.2020", "Am 5.6.2020"),
        ("Take 2,500 mg", "Take 1,000 mg", "1 000 mg", "2 500 mg"),
        ("Take 2,5 mg", "Take 1,000 mg", "1 000 mg", "2,5 mg"),
        ("Take 1,250 mg", "Take 2,5 mg", "2,5 mg", "1.250 mg"),
        ("1 mg for 2 days", "2 mg for 1 days", "1 Tage lang 2 mg", "2 Tage lang 1 mg"),
        ("Write to Ömer today", "Write to Anna today", "Schreib Anna", "Schreib Ömer"),
        ("5 or 6, then 7", "5 or 5, then 7", "7 nach 5 oder 5", None),
        ("Take 3 mg", "Take 2 mg", "Zwei mg nehmen", None),
        ("Keep at 50 F", "Keep at 41 F", "Bei 41 F (5 C) lagern", None),
        ("On 6 May", "On 5 May", "Am 5.5.", None),
        ("Take 3 g", "Take 2 mg", "2 mg nehmen", None),
        ("Write to Spain today", "Write to France today", "Schreib an Frankreich", None),
        ("Apply .5 mg", "Apply 5 mg", "5 mg auftragen", "0,5 mg auftragen"),
        ("Inject 2-5 ml", "Inject 2.5 ml", "2,5 ml spritzen", "2-5 ml spritzen"),
        ("Weight: 1.500 kg", "Weight: 1,500 kg", "Gewicht: 1.500 kg", "Gewicht: 1,500 kg"),
        ("Costs £25", "Costs €25", "Kostet 25 €", None),
        ("At 3:30 pm", "At 12:30 pm", "Um 12:30 Uhr", "Um 15:30 Uhr"),
        ("On 2024-04-01", "On 2024-03-15", "Am 15.03.2024", "Am 01.04.2024"),
        ("On 2 June 2001", "On 5 May 1999", "Am 5. Mai 1999", "Am 2. Juni 2001"),
        ("On 08/09/2026", "On 06/07/2026", "Am 07.06.2026", "Am 09.08.2026"),
        ("On 08/09/2026", "On 06/07/2026", "Am 06.07.2026", "Am 08.09.2026"),
        ("On 08/09/2026", "On 07/07/2026", "Am 07.07.2026", None),
        ("Use Qt 6.10", "Use Qt 5.4", "Qt 5.4 nehmen", "Qt 6.10 nehmen"),
        ("Open Folder", "Open Server", "Server öffnen", None),
    ],
)
def test_a_value_is_replaced_only_where_its_place_is_sure(source, old_source, old_target, expected):
    adapted = adapt(source, old_source, old_target, ("en", "de"))
    assert (adapted and adapted.text) == expected


@given(st.lists(st.integers(0, 3), min_size=6, max_size=6), st.permutations(range(3)))
def test_an_adapted_translation_has_exactly_the_new_numbers(numbers, order):
    old, new = numbers[:3], numbers[3:]
    target = " und ".join(str(old[place]) for place in order)
    if adapted := adapt(
        "{} a {} b {}".format(*new), "{} a {} b {}".format(*old), target, ("en", "de")
    ):
        assert adapted.text == " und ".join(str(new[place]) for place in order)
    else:
        assert len(set(old)) < 3


def test_numbers_and_copied_names_are_adapted_and_other_names_translated(tmp_path):
    source, target = "We ship {} boxes to {} every week.", "Wöchentlich gehen {} Kisten nach {}."
    pairs = [
        (source.format(9, "Peru"), "Alt: 9 Peru"),
        (source.format(12, "Portugal"), target.format(12, "Portugal")),
    ]
    store = tmp_path / "store"
    build_store(
        store, pairs, model="google-t5/t5-small", source_language="en", target_language="de"
    )
    translator = Translator(store)
    for values in ((300, "Portugal"), (7, "Ecuador")):
        assert translator.translate(source.format(*values)) == target.format(*values)
    assert translator.stats["adapted_matches"] == 2
    translated = translator.translate(source.format(12, "Germany"))
    assert "Deutschland" in translated and "Portugal" not in translated
    for options in ({"controller": "vanilla"}, {"exact_matches": False}):
        other = Translator(store, **options)
        other.translate(source.format(300, "Portugal"))
        assert other.stats["adapted_matches"] == 0


def test_a_superseded_translation_is_not_adapted(tmp_path, tiny_model):
    pairs = [("Wait 2 days.", "Warte 2 Wochen."), ("Wait 2 days.", "Warte zwei Tage.")]
    build_store(tmp_path / "s", pairs, model=tiny_model, source_language="en", target_language="de")
    assert Templates(Store.open(tmp_path / "s")).adapted("Wait 3 days.") is None
