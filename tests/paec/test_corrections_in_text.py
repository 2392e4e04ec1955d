"""A correction takes effect wherever its sentence appears. The model writes nonsense, so any right
word comes from the memory."""

import shutil

import pytest
from helpers import write_lines

from paec import Translator, build_store
from paec_control.text.markup.marked import Marked
from paec_control.text.sentence_alignment import aligned, cut_around, sentence_places

SAVE, SICHERN = "Save your work.", "Sichere deine Arbeit."
PARAGRAPH = "The disk is full. Save your work. Then restart."
MEMORY = {
    PARAGRAPH: "Die Platte ist voll. Speichern Sie alles. Dann neu starten.",
    "Save your work. It is late.": "Speichern Sie alles, denn es ist spät.",
    "<p>Hello %s. <b>Save your work.</b></p>": "<p>Hallo %s. <b>Speichern Sie alles.</b></p>",
    "It is raining.": "Es regnet.",
    "Note:": "Hinweis:",
}


@pytest.fixture
def translator(made_once, tiny_model, tmp_path):
    def make(folder):
        languages = {"source_language": "en", "target_language": "de"}
        build_store(folder / "store", MEMORY, model=tiny_model, **languages)

    store = shutil.copytree(made_once("paragraphs", make) / "store", tmp_path / "store")
    with Translator(store) as opened:
        yield opened


def test_among_other_sentences_and_next_to_markup(translator):
    translator.add([(SAVE, SICHERN)])
    frames = {
        "{} It is raining.": "{} Es regnet.",
        "It is raining.  {} It is raining.": "Es regnet.  {} Es regnet.",
        "{0} {0}": "{0} {0}",
        "<b>{}</b>": "<b>{}</b>",
        '<a href="/x">{}</a> It is raining.': '<a href="/x">{}</a> Es regnet.',
        "<i>It is raining. {}</i>": "<i>Es regnet. {}</i>",
        "<b>Note:</b> {}<br>It is raining.": "<b>Hinweis:</b> {}<br>Es regnet.",
        '<img src="a.png"/>{} %s': '<img src="a.png"/>{} %s',
        "%(icon)s {}\nIt is raining.": "%(icon)s {}\nEs regnet.",
    }
    translations = translator.translate([frame.format(SAVE) for frame in frames])
    assert translations == [frame.format(SICHERN) for frame in frames.values()]
    tagged = translator.translate("Something new. Save <b>your work</b>.")
    assert "<b>" in tagged and tagged.replace("<b>", "").replace("</b>", "").endswith(SICHERN)


def test_not_inside_another_sentence(translator):
    translator.add([("Files", "Akten"), ("your work.", "dein Werk.")])
    for text in ("%d Files", "Open <b>Files</b> now.", "Keep <b>your work.</b>"):
        assert translator.explain(text)["passages"][0]["source"] == text


def test_in_an_html_file(translator, tmp_path):
    translator.add([("Tom & Jerry ran.", "Tom & Jerry liefen."), (SAVE, SICHERN)])
    page = "<p>It is raining. <em>{}</em> Tom &amp; Jerry ran.</p>"
    translator.translate_file(write_lines(tmp_path / "a.html", [page.format(SAVE)]), tmp_path / "b")
    expected = f"<p>Es regnet. <em>{SICHERN}</em> Tom &amp; Jerry liefen.</p>\n"
    assert (tmp_path / "b").read_text() == expected


def test_inside_an_older_paragraph_until_it_is_undone(translator):
    translator.add([(SAVE, SICHERN)])
    plain, merged, marked, *_ = translator.translate(MEMORY)
    assert plain == f"Die Platte ist voll. {SICHERN} Dann neu starten."
    assert marked == f"<p>Hallo %s. <b>{SICHERN}</b></p>"
    assert merged.startswith(SICHERN)
    translator.undo()
    assert translator.translate(MEMORY) == list(MEMORY.values())


def test_the_later_of_a_sentence_and_its_paragraph_counts(translator, tmp_path):
    corrected = "Der Speicher ist voll. Bitte alles sichern. Danach neu starten."
    for _ in range(2):
        translator.add([(SAVE, SICHERN)])
        assert SICHERN in translator.translate(PARAGRAPH)
        translator.add([(PARAGRAPH, corrected)])
        assert translator.translate([PARAGRAPH, SAVE]) == [corrected, "Bitte alles sichern."]
    translator.add(write_lines(tmp_path / "m.tsv", ["Then restart.\tStarte neu."]))
    assert translator.translate(PARAGRAPH) == corrected


def test_a_paragraph_teaches_its_sentences_only_if_they_align(translator):
    translator.add([("It is raining. Take <b>a</b> coat.", "Es schüttet. Nimm <b>eine</b> Jacke.")])
    assert translator.translate("Take a coat. It is raining.") == "Nimm eine Jacke. Es schüttet."
    translator.undo()
    assert translator.translate("It is raining.") == "Es regnet."
    translator.add([("It is raining. Stay in.", "Bleib bei dem Regen daheim.")])
    assert translator.translate("It is raining.") == "Es regnet."
    both = translator.translate("It is raining. Stay in. It is raining.")
    assert both == "Bleib bei dem Regen daheim. Es regnet."


def test_a_file_s_paragraph_fills_gaps_and_replaces_nothing(translator, tmp_path):
    translator.add(
        write_lines(tmp_path / "m.tsv", ["It is raining. Go home.\tEs gießt. Geh heim."])
    )
    assert translator.translate("Go home. It is raining.") == "Geh heim. Es regnet."


def test_a_correction_keeps_to_its_context(translator):
    translator.add([("It is raining.", "Es nieselt.")], context="Weather")
    translator.add([(SAVE, SICHERN)], context="Editor")
    text = "It is raining. Save your work."
    assert translator.translate(text, context="Weather") == f"Es nieselt. {SICHERN}"
    assert translator.translate(text, context="Editor") == f"Es regnet. {SICHERN}"
    assert SICHERN in translator.translate(PARAGRAPH, context="Editor")
    assert translator.translate(PARAGRAPH) == MEMORY[PARAGRAPH]


def test_a_forced_correction_is_served(translator):
    translator.add([("%d days left", "Bald vorbei")], force=True)
    assert translator.translate("%d days left") == "Bald vorbei"


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("It failed. Try again.", "Es schlug fehl, also noch einmal."),
        ("Wait 5 days. Pay 20 euros.", "Zahle 20 Euro. Warte 5 Tage."),
        ("Ask Maria now. Call Peter then.", "Ruf Peter an. Frag zuerst Maria."),
        ("Open %s. Close it.", "Schließe sie. Öffne %s."),
        ("Are you sure? It is final.", "Es ist endgültig. Bist du sicher?"),
        (
            "Stop. All the files in this folder will be deleted from the disk for good.",
            "Alle Dateien in diesem Ordner werden für immer von der Platte gelöscht. Halt.",
        ),
        ("Press the red\nbutton to stop.", "Drücke zum Anhalten\nden roten Knopf."),
    ],
)
def test_doubtful_sentences_do_not_align(source, target):
    assert aligned(Marked(source), Marked(target), ("en", "de")) == []


@pytest.mark.parametrize(
    ("text", "languages", "expected"),
    [("一。二。", ("zh", "en"), "一。 二。"), ("One. Two.", ("en", "ja"), "One.Two.")],
)
def test_sentences_are_spaced_as_the_target_language_does(text, languages, expected):
    places = sentence_places(marked := Marked(text), text, languages[0])
    assert "".join(part for part, _ in cut_around(marked, text, places[:1], languages)) == expected
