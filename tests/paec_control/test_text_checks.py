"""The functions of strings behind the checks, apart from values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paec_control.text.capitals import all_in_capitals, in_normal_case, with_capitals
from paec_control.text.garbage import check_garbage
from paec_control.text.line_breaks import continues, unwrapped, wrapped
from paec_control.text.negation import check_negation, keeps_polarity
from paec_control.text.oov.letters import check_letters, spellings_of
from paec_control.text.punctuation import check_punctuation, with_source_punctuation
from paec_control.text.verbatim import is_verbatim, other_script_spans

DE, FR = ("en", "de"), ("en", "fr")


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("DELETE ALL PAGES", "Delete all pages"),
        ("SAVE", "Save"),
        (
            "DON'T UNPLUG THE USB CABLE. IT IS 5 mm THICK",
            "Don't unplug the USB cable. It is 5 mm thick",
        ),
        ("WARNING: Do NOT open the PDF", "Warning: Do not open the PDF"),
        ("It is FOR INTERNAL USE only", "It is for internal use only"),
        ("Returns NULL for BMP, JPEG, TIFF or MAX_SIZE", None),
        ("HTTP GET", "HTTP get"),
        ("UTF-8", None),
        ("N/A", None),
    ],
)
def test_capitals_are_read_in_normal_case(text, read):
    assert in_normal_case(text, "en")[0] == (read or text)


def test_capitals_are_put_back():
    assert all_in_capitals("Größe: 5 mm", "SIZE: 5 mm", "de") == "GRÖSSE: 5 mm"
    phrases = {"Warning": "Warnung", "not": "nicht"}
    assert with_capitals("Warnung: nicht öffnen", phrases, DE) == "WARNUNG: NICHT öffnen"


@pytest.mark.parametrize(
    "text",
    [
        "WEBP",
        "TLS",
        "PiB",
        "UTF-8",
        "PNG / JPEG",
        "max_size",
        "getValue()",
        "setup.py",
        "km/h",
        "Где вокзал?",
        "Le fichier est introuvable.",
    ],
)
def test_what_is_copied(text):
    assert is_verbatim(text, FR)


@pytest.mark.parametrize(
    "text",
    [
        "Save",
        "SAVE",
        "NO",
        "TLS error",
        "Like Laurent Blanc was.",
        "Image format",
        "The café serves crème brûlée.",
    ],
)
def test_what_is_translated(text):
    assert not is_verbatim(text, FR)


def test_another_script_is_found_by_the_source_s_language():
    text = "5 µm: Где вокзал? 東京 or π"
    assert [text[a:b] for a, b in other_script_spans(text, "en")] == ["Где вокзал? 東京"]
    assert [text[a:b] for a, b in other_script_spans(text, "ru")] == ["東京"]


@pytest.mark.parametrize(
    ("source", "output", "kind"),
    [
        ("Sort order", "- - -", "empty"),
        ("ha ha ha", "ha ha ha ha ha", "loop"),
        ("Inject it slowly", "In den Muskel in den Muskel spritzen", "loop"),
        ("The street is long", "Die Straßeßeßeßeßeße", "loop"),
        ("Hue", "Die Annahme eines solchen Beschlusses", "length"),
        ("The Commission shall adopt the measures needed to apply this Article.", "Die", "length"),
        ("It was cold at night", "The hotel is very clean and helpful", "unrelated"),
        ("Image formats", "KOMMISSION FÜR EUROPA", "unrelated"),
        ("Open the small door", "Open the small door", "untranslated"),
        ("no no no no", "nein nein nein nein", None),
        ("Those who love the city", "Die, die die Stadt lieben", None),
        ("Undo", "Rückgängig machen", None),
    ],
)
def test_garbage(source, output, kind):
    assert [finding.kind for finding in check_garbage(source, output, DE)] == [kind] * bool(kind)


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Delete it?", "Le supprimer.", "Le supprimer ?"),
        ("Saved", "Enregistré.", "Enregistré"),
        ("Save as...", "Enregistrer sous", "Enregistrer sous..."),
        ("Files and so on", "Fichiers, etc.", None),
        ("As here, e.g.:", "Comme ici :", None),
        ("Cannot read 'X1'", "Impossible de lire X1", "Impossible de lire 'X1'"),
        ('Cannot read "X1".', "Impossible de lire « X1 ».", None),
        ('"It is gone."', '"Il est parti.', '"Il est parti."'),
        ("Theme colour", "- couleur", "couleur"),
    ],
)
def test_punctuation_follows_the_source(source, output, expected):
    assert with_source_punctuation(source, output, FR) == (expected or output)


def test_unpaired_marks_are_doubts():
    assert len(check_punctuation('He said "go" (twice)', "Er sagte „geh (zweimal")) == 2
    assert check_punctuation('A 5" disk, a) new', 'Eine 5"-Diskette, a) neu') == []


def test_a_negation_that_is_lost_or_added():
    assert check_negation("Can't open the file", "Die Datei öffnen", DE)
    assert check_negation("It has an invalid size", "Es hat keinen ungültigen Umfang", DE)
    assert not check_negation("Can't open it", "Impossible de l'ouvrir", FR)
    assert not check_negation("Unable to open it", "Kann es nicht öffnen", DE)


def test_a_negating_prefix_must_reach_the_output():
    match = "Delete the selected file", "Ausgewählte Datei löschen"
    source = "Delete the unselected file"
    assert keeps_polarity(source, "Die ausgewählte Datei löschen", match, DE)
    assert not keeps_polarity(source, "Nicht ausgewählte Datei löschen", match, DE)
    assert not keeps_polarity(source, "Unausgewählte Datei löschen", match, DE)


@pytest.mark.parametrize(
    ("word", "language", "expected"),
    [
        ("?sterreich", "de", "Österreich"),
        ("?ffnen", "de", "Öffnen"),
        ("?nderungsvorschlagsliste", "de", "Änderungsvorschlagsliste"),
        ("na?f", "fr", "naïf"),
        ("?tre", "fr", "Âtre Être"),
        ("?qxzw", "de", None),
        ("?sterreich", "xx", None),
    ],
)
def test_a_letter_comes_from_the_word_list(word, language, expected):
    word = word.replace("?", "\ufffd")
    assert spellings_of(word, "äöüéèêÉ", language, is_first=True) == (expected or "").split()
    assert check_letters("a word", word)


@pytest.mark.parametrize(
    ("line", "following", "expected"),
    [
        ("Do not", "open the cover.", True),
        ("Send it to", "Anna", True),
        ("Saved.", "see the log", False),
        ("Name", "Size", False),
        ("apples", "pears", False),
        ("Choose one of", "- a file", False),
    ],
)
def test_which_lines_are_one_sentence(line, following, expected):
    assert continues(line, following) == expected


WORDS = st.lists(st.sampled_from(["ab c", "de fgh"]), min_size=1, max_size=5)


@given(WORDS, WORDS)
def test_every_break_comes_back_and_no_word_is_cut(lines, words):
    source, wraps = unwrapped("\r\n".join(lines))
    text = wrapped(" ".join(words), wraps, 0, len(source))
    assert "\n" not in source
    assert (text.count("\r\n"), text.split()) == (len(lines) - 1, " ".join(words).split())
