import pytest

from paec_control.store.checks import fault_of
from paec_control.types import Segment


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("Delete %s?", "Löschen?", "it lacks %s"),
        ("Hello {name}", "Hallo {nmae}", "it lacks {name}, and has {nmae}, which the source has"),
        ("<b>Save</b> it", "<b>Speichern", "it lacks </b>"),
        ("<b>Save</b> it", "<b>Speichern</b", "it lacks </b>"),
        ("<b>Save</b> it", "</b>Speichern<b>", "out of order"),
        ("%s has %d files", "%d Dateien hat %s", "out of order"),
        ("Save", "<b>Speichern", "it has <b>"),
        ("Save", "%s speichern", "it has %s"),
        ("Save", "\u200b\ufeff\u00ad", "no visible text"),
        ("Save", "\u3164\u2800\ufe0f", "no visible text"),
        ("Save", "&nbsp;", "no visible text"),
        ("…", "\u200b", "no visible text"),
        ("<b>Save</b>", "<b></b>", "no visible text"),
        ("<b>OK</b>", "<b></b>", "no visible text"),
        ("Save %s", "%s", "no visible text"),
    ],
)
def test_a_fault_is_named(source, target, reason):
    assert reason in fault_of(Segment(source, target))


@pytest.mark.parametrize(
    "segment",
    [
        Segment("%s has %d files", "%2$d Dateien hat %1$s"),
        Segment("{a} and {b}", "{b} und {a}"),
        Segment("%d file", "eine Datei", plural=0),
        Segment("See https://example.org/en", "Siehe https://example.org/de"),
        Segment("Save", "<i>Speichern</i><br>"),
        Segment("The --dry-run output", "Die --dry-run-Ausgabe"),
        Segment("and", "&"),
        Segment("and", "&amp;"),
        Segment("%s: %s", "%s : %s"),
        Segment("%s", "%s"),
        Segment("{}th", "{}"),
        Segment(" By %(title)s ", "%(title)s"),
        Segment("50% off", "50%ige Ermäßigung"),
        Segment("I want", "می\u200cخواهم"),
    ],
)
def test_what_a_translator_may_do_passes(segment):
    assert fault_of(segment) is None
