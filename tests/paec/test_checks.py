"""The checks and their remedies, on what t5-small really writes."""

import re

import pytest
from helpers import T5

from paec import Translator, build_store
from paec_control.pipeline import checks, loop
from paec_control.pipeline.decoder import Decoder
from paec_control.types import Finding

MEMORY = [
    ("Apply 5 mg to the wound.", "5 mg auf die Wunde auftragen."),
    ("The ticket costs €25 at the door.", "Das Ticket kostet an der Abendkasse 25 €."),
    ("Delete the selected file?", "Ausgewählte Datei löschen?"),
    ("Copy the photos from the phone to the album.", "Fotos vom Telefon ins Album kopieren."),
    ("Changes were saved.", "Änderungen wurden gespeichert."),
]
RIGHT = {
    "Apply .5 mg to the wound.": r"^0,5 mg",
    "Apply 2-5 ml to the wound.": r"2 ?(-|bis) ?5 ml",
    "The ticket costs £25 at the door.": r"^[^€]*(£|Pfund)[^€]*$",
    "We sold 1,250,000 units.": r"1\D250\D000",
    "It was -5 °C at night.": r"-5 °C.*[Nn]acht",
    "The call is at 3:30 pm.": r"15[:.]30",
    "Delete the unselected file?": r"nicht|\b[Uu]n",
    "Copy the photos from the album to the phone.": r"Album.*Telefon",
    'Delete the "selected" file!': r"[\"„].*[\"“].*!$",
    "Do not\nopen the door.": r"^(?=.*\n)(?s:.*(Öffnen.*nicht|icht.*öffnen))",
    "Austria has oil.": r"Österreich.*Öl",
    "DELETE ALL PAGES": r"^[A-ZÖ ]*SEITEN[A-ZÖ ]*$",
    "WARNING: Do NOT touch the lamp.": r"^WARNUNG: (?=.*Lampe).*NICHT",
    "It raises ValueError if the field user_name is empty.": r"ValueError.*user_name",
    "UTF-8": r"^UTF-8$",
    "1,500 kg": r"^1\.500 kg$",
    "The word вокзал means station.": r"Wort вокзал",
    "Bitte geben Sie Ihre Adresse ein, damit wir liefern können. Thank you.": r"liefern.*[Dd]ank",
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("checks") / "store"
    build_store(path, MEMORY, model=T5, source_language="en", target_language="de")
    return path


@pytest.mark.parametrize("options", [{}, {"controller": "vanilla", "mix_weight": 0.9}])
def test_what_models_stumble_on_comes_out_right(store, options):
    with Translator(store, **options) as translator:
        records = translator.assess(list(RIGHT))
    wrong = [
        record
        for record, pattern in zip(records, RIGHT.values(), strict=True)
        if record["status"] == "failed" or not re.search(pattern, record["translation"])
    ]
    assert wrong == []


def test_garbage_fails_after_a_bounded_number_of_passes(tiny_store, monkeypatch):
    source, decoded, decode = "Pay 1,234.5 euros, and keep the receipt.", [], Decoder.decode

    def counted(self, hypotheses, progress=None):
        decoded.extend(len(each.pieces or ()) for each in hypotheses)
        decode(self, hypotheses, progress)

    monkeypatch.setattr(Decoder, "decode", counted)
    monkeypatch.setattr(checks, "CHECKS", (checks.garbage, checks.values, checks.parts))
    with Translator(tiny_store, controller="none") as translator:
        record = translator.assess(source)
    assert (record["status"], record["translation"]) == ("failed", source)
    assert record["reasons"]
    assert 2 * decoded[0] < sum(decoded) <= (loop.MOST_PASSES + 2) * decoded[0]


def test_a_copy_of_the_source_settles_no_doubt(store, monkeypatch):
    def unsure(hypothesis, job):
        return [Finding("unsure", "unsure")] * ("window" not in hypothesis.text.lower())

    def copying_with_a_beam(self, hypotheses, progress=None):
        decode(self, hypotheses, progress)
        for each in hypotheses:
            each.text = each.source if each.beam > 1 else each.text

    decode = Decoder.decode
    monkeypatch.setattr(Decoder, "decode", copying_with_a_beam)
    monkeypatch.setattr(checks, "CHECKS", (unsure,))
    with Translator(store) as translator:
        assert "Fenster" in translator.translate("Close the Window")
