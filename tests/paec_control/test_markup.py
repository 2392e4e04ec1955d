"""Markup and glossaries: the parts on made-up outputs, and the whole on real models."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from paec import PaecError, build_store
from paec._hosts import host_of
from paec_control.controllers.registry import make_controller
from paec_control.pipeline.pipeline import TextPipeline
from paec_control.store.store import Store
from paec_control.text.markup.arguments import same_arguments
from paec_control.text.markup.marked import MOST_NESTING, Marked
from paec_control.text.markup.marks import find_marks
from paec_control.text.markup.masking import Masked, keyed_texts
from paec_control.text.markup.mnemonics import with_mnemonic, without_mnemonic
from paec_control.text.markup.projection import phrases, project
from paec_control.text.markup.unmasking import unmask
from paec_control.text.normal_forms import normalise
from paec_control.text.terms import Glossary
from paec_control.types import Code, Segment, Term, Unit

ATOMS = [
    *("%s", "%d", "%1$s", "%(name)s", "%.2f", "%%", "%1", "{0}", "{name}", "{{x}}", "${x}", "$x"),
    *("&amp;", "&#160;", "https://a.org/b_(c)?d=1", "me@a.org", '<img src="a.png"/>'),
    *("&nbsp;", "[[name]]", "<%= name %>", "{first name}", "--all"),
    *("`ls -l`", "``a <b> %d``", ":c:func:`f`", ":name", "<code>x y</code>", "%1$#@days@", "[#]_"),
]
PAIRS = [("<b>", "</b>"), ('<a href="%s">', "</a>"), ("<i>", "</i>"), ("[u]", "[/u]")]


def documents(*more):
    return st.recursive(
        st.sampled_from([*ATOMS, *["Open the file", "now", "X1", "Done.", *more] * 3]),
        lambda inner: (
            st.lists(inner, min_size=2, max_size=4).map(" ".join)
            | st.builds(lambda pair, text: text.join(pair), st.sampled_from(PAIRS), inner)
        ),
        max_leaves=8,
    )


def keyed(source, target, plural=None):
    return keyed_texts(Segment(source, target, "", 0, plural=plural))


def markup(text):
    return [mark.text for mark in find_marks(text)]


def assert_whole(source, output):
    assert Counter(markup(output)) == Counter(markup(source))
    unnumbered = ("%s", "%d", "%.2f", '<a href="%s">')
    ours, theirs = ([m for m in markup(text) if m in unnumbered] for text in (source, output))
    assert ours == theirs
    tags = (
        "".join(m for m in markup(output) if m[0] in "<[" and m not in ATOMS)
        .replace("[", "<")
        .replace("]", ">")
    )
    etree.fromstring(f"<r>{tags}</r>")


def pipeline_of(path, controller=None, **options):
    store = Store.open(path)
    return TextPipeline(store, host_of(store), make_controller(path, controller), **options)


@pytest.fixture(scope="module")
def real(t5_store):
    terms = [Term("invoice", "Faktura"), Term("Smart Folder", "Smart Folder")]
    return pipeline_of(t5_store, glossary=[*terms, Term("dashboard", "Cockpit")])


@pytest.mark.parametrize("atom", ATOMS)
def test_markup_is_found_without_the_punctuation_around_it(atom):
    assert markup(f"See ({atom}), or {atom}.") == [atom, atom]


def test_prose_is_not_markup():
    prose = (
        "5 % of 50% sure, a < b > c [sic] <unknown> [n=51] $5 10%-20% 50%ige {a, b} R&D; file[s]"
    )
    assert markup(prose) == []
    assert markup("`a' or `b', ``c'' or ``d'', don`t, at 10:30, std::vec, bits (a | b), |x|") == []
    assert keyed(f" {prose}", "a  b") == (prose, "a b")


def test_the_frames_of_an_icu_message_are_markup():
    inner = "{n, plural, offset:1 =0 {'{' {a}} other {<b>#</b> &#39;}}"
    text = "{g, select, male {His} other {" + inner + "}} #"
    assert markup(text) == [
        *("{g, select, male {", "} other {", "{n, plural, offset:1 =0 {", "{a}", "} other {"),
        *("<b>", "#", "</b>", "&#39;", "}}", "}}"),
    ]
    assert markup("{n, plural, one {# file} other {# files}") == []


def test_both_sides_of_a_segment_get_the_same_masks():
    texts = keyed("Copy %s to <b>%d</b> &amp; go", "<b>%2$d</b> &amp; %1$s")
    assert texts == ("Copy X1 to X2 & go", "X2 & X1")


@settings(max_examples=300)
@given(
    documents(),
    st.lists(
        st.sampled_from(
            [*ATOMS, *["X1", "X2", "X3", "X", "17", ".", "%", "{", "<", "Wort", "-s"], *"   "]
        )
    ),
)
def test_no_output_can_damage_the_markup(source, words):
    marked = Marked(source)
    masked = Masked(marked, normalise(marked.text))
    if marked.marks:
        text = project(masked, unmask(masked, normalise("".join(words)))[0], {})
        assert marked.is_sound(marked.text, text) != marked.swaps_arguments(text)
        assert_whole(source, marked.reveal(marked.sealed(text) or marked.text))


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Size %dx%d", "Größe X1 x X2", "Größe %dx%d"),
        ("Error in %s.", "Fehler in.", "Fehler in %s."),
        ("Error in %s.", "Fehler in %s %d.", "Fehler in %s ."),
        ("%d files", "17 von 170 Dateien 17", "%d von 170 Dateien"),
        ("Get 10&nbsp;GB now", "Jetzt gleich 10 GB", "Jetzt gleich 10&nbsp;GB"),
        ("Go <x/>here<y/> now", "Nun X1 hier X2 hin", "Nun <x/>hier<y/> hin"),
        ("{0} of {1}", "X2 mit X1 X1", "{1} mit {0}"),
        ("The www.a.org page", "Die X1-Seite", "Die www.a.org -Seite"),
        ("Pure H<sub>2</sub>O", "Reines H2O", "Reines H<sub>2</sub>O"),
        ("Is <x/><y/> now", "Ist nun X1 da", "Ist nun <x/><y/> da"),
        ("Is %s%s %d {a} {b}{c} now", "Nun X1 da", "Nun %s%s %d {a} {b}{c} da"),
        ("Hint: type::", "Tipp: tapez :", "Tipp: tapez\xa0::"),
        ("Type ::", "Tippen Sie.", "Tippen Sie ::"),
        ("Use None for `a`", "``None`` für X1 :func:`b`", "``None`` für `a`"),
        ("See `H2O <a.html>`_ now", "Nun H2O sehen", "Nun `H2O <a.html>`_ sehen"),
        ("<b>%s</b> was added", "Neu ist X1", "Neu ist <b>%s</b>"),
    ],
)
def test_markup_goes_back_to_its_place(source, output, expected):
    marked = Marked(source)
    masked = Masked(marked, marked.text)
    assert marked.reveal(marked.sealed(project(masked, unmask(masked, output)[0], {}))) == expected


@pytest.mark.parametrize(
    ("source", "numbering", "expected"),
    [
        ("To %s by %.1f", "printf", "Von %2$.1f an %1$s"),
        ("To {} by {:>3}", "braces", "Von {1:>3} an {0}"),
        ("To %@ by %#@users@", None, "Von %2$#@users@ an %1$@"),
        ("To %user% by %host%", None, "Von %host% an %user%"),
        ("To %s by %*d", "printf", None),
        ("To %s by %s", None, None),
    ],
)
def test_swapped_placeholders_are_numbered_or_a_fault(source, numbering, expected):
    marked = Marked.of(Unit(source, numbering=numbering))
    masked = Masked(marked, marked.text)
    text, faults = unmask(masked, "Von X2 an X1")
    assert bool(faults) == marked.swaps_arguments(text) == (expected is None)
    assert (marked.sealed(text) and marked.reveal(text)) == expected
    assert marked.reveal(unmask(masked, masked.text)[0]) == marked.reveal(marked.text)


def test_words_keep_their_placeholders_when_the_order_cannot_change(real):
    source = "The file was uploaded to %s by %s."
    plain, numbered = real.translate_units([Unit(source), Unit(source, numbering="printf")])
    assert plain.text.count("%s") == 2 and plain.text.endswith("von %s.")
    assert "von %2$s" in numbered.text


def test_the_frames_of_plural_bars_and_links_are_markup():
    text = "{0} No file|{1} One|]1,Inf[ {{ n|int }} files"
    assert markup(text) == ["{0}", "|{1}", "|]1,Inf[", "{{ n|int }}"]
    assert keyed(":count day|:count days", "")[0] == "1 day 17 days"
    assert markup("Add ^[%lld item](inflect: true)") == ["^[", "%lld", "](inflect: true)"]
    assert markup(":ref:`the guide <tut>`, :meth:`f <a.f>`") == [
        ":ref:`",
        " <tut>`",
        ":meth:`f <a.f>`",
    ]


@pytest.mark.parametrize(
    ("source", "target", "is_usable"),
    [
        ("See :term:`list` for None", "Voir :term:`liste` pour ``None``", True),
        ("The :field is bad", ":Field ist falsch", True),
        ("The :field is bad", "Das :feld ist falsch", False),
        ("Run `ls %s`", "`ls` ausführen", False),
        ("{} of {}", "{1} mit {0}", True),
        ('Press <g id="1">it</g>', '<g id="1"></g>', False),
    ],
)
def test_what_a_translator_may_change(source, target, is_usable):
    assert same_arguments(source, target, plural=False) == is_usable


def test_nested_tags_cost_no_more_than_their_text_and_have_a_limit():
    def nested(depth):
        return Marked.of(Unit("Go <b>on " * depth + "now" + "</b>" * depth))

    masked = Masked(marked := nested(MOST_NESTING), marked.text)
    assert "on now" in phrases(masked)
    assert sum(map(len, phrases(masked))) <= len(masked.bare)
    with pytest.raises(PaecError, match="nested 33 deep, and the limit is 32"):
        nested(MOST_NESTING + 1)


def test_a_long_text_s_retries_are_bounded_together(tiny_store, monkeypatch):
    pipeline, decoded = pipeline_of(tiny_store, "none"), []

    def lose_every_mask(hypotheses, progress=None):
        decoded.extend(hypotheses)
        for hypothesis in hypotheses:
            hypothesis.text, hypothesis.how = "Wort", "model"

    monkeypatch.setattr(pipeline.decoder, "decode", lose_every_mask)
    pipeline.translate(["Go %s to %s"])
    assert len(decoded) > 1
    decoded.clear()
    pipeline.translate_units([Unit("Go %s to %s<br>" * 300)])
    assert 300 < len(decoded) < 350


def test_a_mnemonic_may_stand_anywhere_in_a_label():
    assert keyed("Keep the _originals", "Garder les _originaux") == (
        "Keep the originals",
        "Garder les originaux",
    )
    assert without_mnemonic("Page or_dering:") == ("Page ordering:", "_d")


def test_a_random_model_keeps_the_markup_and_the_terms(tiny_store, caplog):
    pipeline = pipeline_of(tiny_store, "vanilla", glossary=[Term("file", "Akte")])

    @settings(max_examples=15)
    @given(st.lists(documents("\n", "<br/>", "\t"), min_size=4, max_size=4))
    def check(sources):
        translations = pipeline.translate_units([Unit(source) for source in sources])
        for source, translation in zip(sources, translations, strict=True):
            assert_whole(source, translation.text)
            assert translation.text.count("\n") == source.count("\n")

    check()
    assert pipeline.statistics.glossary_honoured == pipeline.statistics.glossary_terms > 0
    assert "left untranslated" not in caplog.text


def test_tags_go_around_the_words_that_they_had(real):
    lines = ["Please open the <b>red</b> door.", "<p>Good morning.</p><p>[i]Thank you.[/i]</p>"]
    door, blocks = real.translate(lines)
    assert "<b>rote</b> Tür" in door
    assert blocks.startswith("<p>Guten Morgen.</p><p>[i]")


def test_each_branch_of_an_icu_message_is_translated(real):
    message = "{n, plural, =0 {%s} one {%s} other {%s}}"
    sources = "The house is empty.", "Changes have been saved.", "{name} has # books."
    targets = "Das Haus ist leer.", "Änderungen wurden gespeichert.", "{name} hat # Bücher."
    assert real.translate([message % sources]) == [message % targets]


def test_a_count_is_read_as_a_number(real):
    assert keyed("%s has %d of 17 in %d.%d", "%d: %s") == (
        "X1 has 19 of 17 in X2.X3",
        "19: X1",
    )
    assert real.translate(["%d files were deleted."]) == ["%d Dateien wurden gelöscht."]


def test_the_form_for_one_is_singular(real):
    assert keyed("%d day", "%d Tag", plural=0) == ("1 day", "1 Tag")
    units = Unit("%d day", plural=0), Unit("{n, plural, one {# day} other {# days}}")
    texts = [translation.text for translation in real.translate_units(units)]
    assert texts == ["%d Tag", "{n, plural, one {# Tag} other {# Tage}}"]


def test_the_words_beside_a_placeholder_are_never_all_dropped(real):
    for text in real.translate(["Sent to %s", "Due on %s", "Belongs to %s", "Pinned %s"]):
        assert len(text.split()) > 1 and text.count("%s") == 1


def test_a_menu_keeps_its_key_and_a_unit_its_hard_space(real):
    for prose in ("R&D", "black&white", "a=1&b=2", "node_path", "Call _ready.", "My_file.txt"):
        assert without_mnemonic(prose) == (prose, "")
    assert [with_mnemonic(text, "&a") for text in ("Haus an", "Haus", "Neu")] == [
        *("Haus &an", "H&aus", "&Neu")
    ]
    assert keyed("E&xit", "&Beenden") == ("Exit", "Beenden")
    lines = ["H&ouse", "_Water", "It has 10\xa0GB.", r"Good morning.\nThank you."]
    house, water, size, escaped = real.translate(lines)
    assert (house, water) == ("&Haus", "_Wasser")
    assert "10\xa0GB" in size and escaped.startswith(r"Guten Morgen.\n")


def test_a_reader_s_codes_come_back_with_their_spans(real):
    unit = Unit("The ⟦house⟧ has ¤ doors.", codes=(Code(4, 5), Code(10, 11, 0), Code(16, 17)))
    (translation,) = real.translate_units([unit], trace=True)
    assert "⟦Haus⟧" in translation.text
    assert [translation.text[a:b] for a, b in translation.codes] == list("⟦⟧¤")
    (passage,) = translation.passages
    assert len(passage.pieces) == len(passage.traced.tokens)
    assert "".join(passage.pieces) == translation.text.replace("⟦", "").replace("⟧", "")


def test_the_glossary_is_honoured_but_not_over_an_exact_match(real):
    lines = ["Send the invoice to %s.", "Create a new Smart Folder.", "The dashboard is empty."]
    invoice, folder, stored = real.translate(lines)
    assert "Faktura an %s" in invoice
    assert "Smart Folder" in folder
    assert stored == "Die Schaltzentrale ist leer."
    assert real.statistics.glossary_terms - real.statistics.glossary_honoured == 1


def test_terms_are_whole_words_and_the_longest_wins():
    terms = [Term("file", "Datei"), Term("file system", "Dateisystem"), Term("IT", "EDV")]
    glossary = Glossary([*terms, Term("Word", "Word")], "en", "de")
    found = glossary.find("File systems profile it, a word in Word files and file.txt")
    assert [each.term.target for each in found] == ["Dateisystem", "Word", "Datei"]
    assert glossary.honours("Die Textdateien", terms[0])
    assert not glossary.honours("Die Akte", terms[0])


def test_stored_wording_is_reused_if_its_markup_fits(tiny_model, tmp_path):
    pairs = [
        ('See <a href="a">%s</a> now', 'Jetzt <a href="a">%s</a> ansehen'),
        ("Move %s to %d", "Nach %2$d mit %1$s"),
        ("Delete %s", "Löschen"),
        ("One\ntwo", "Eins\nzwei\ndrei"),
        ("{n, plural, one {a b} other {# b}}", "{n,plural, one {# c} few {# d} other {# e}}"),
        ('<a href="/en">Mail</a> a@b.org', '<a href="/de">Post</a> c@d.de'),
    ]
    build_store(tmp_path / "s", pairs, model=tiny_model, source_language="en", target_language="de")
    pipeline = pipeline_of(tmp_path / "s")
    units = [Unit(source) for source, _ in pairs] + [Unit('See <a href="b">{0}</a> now')]
    link, moved, broken, lines, forms, local, other = pipeline.translate_units(units)
    assert [t.text for t in (link, moved, lines, forms, local)] == [
        pairs[i][1] for i in (0, 1, 3, 4, 5)
    ]
    assert (link.exact, broken.exact, markup(broken.text)) == (True, False, ["%s"])
    assert other.text == 'Jetzt <a href="b">{0}</a> ansehen'
    assert other.passages[0][2:4] == ("adapted", link.passages[0].segment)
    assert pipeline.translate(["One\ntwo"]) == ["Eins zwei drei"]
