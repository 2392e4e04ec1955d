"""Filling PO, XLIFF and HTML. Capital letters stand in for a translation."""

import difflib
import re
import shutil

import polib
import pytest
from helpers import run
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from paec import PaecError
from paec_control.formats.html import HtmlDocument
from paec_control.formats.inputs import read_memories
from paec_control.formats.po_document import PoDocument
from paec_control.formats.xliff_document import XliffDocument
from paec_control.types import Translation

EN_DE = "en", "de"


def shouted(unit):
    text = re.sub(r"%\S*|\{\w*\}|([a-z])", lambda m: m[0].upper() if m[1] else m[0], unit.text)
    return Translation(text, codes=tuple(code[:2] for code in unit.codes))


def failed(unit):
    codes = tuple(code[:2] for code in unit.codes)
    return Translation(unit.text, codes=codes, status="failed", reasons=("it loops", "too long"))


def unsummed(text):
    return re.sub(r"checksum \w+", "checksum 0", text)


@pytest.fixture
def fill(tmp_path):
    def call(name, text, languages=EN_DE, translate=shouted, encoding="utf-8", earlier=None):
        (path := tmp_path / name).write_bytes(text.encode(encoding))
        output = tmp_path / f"out-{name}"
        output.write_text(earlier or "", "utf-8")
        kind = PoDocument if ".po" in name else XliffDocument
        document = kind(path, languages, "utf-8", output if earlier else None)
        data = document.filled([translate(unit) for unit in document.units]).data
        output.write_bytes(data)
        if ".po" in name and shutil.which("msgfmt"):
            run("msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", output)
        return data

    return call


HEADER = r"""msgid ""
msgstr ""
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"
"""
ENTRIES = r"""
# Ours
#. Theirs
#: a.c:1
#, c-format
msgctxt "menu"
msgid "open \"%s\"\n"
msgstr ""

#, fuzzy
msgid "draft"
msgstr   "Entwurf ä"

msgid "one day"
msgid_plural "%d days"
msgstr[0] "Ein "
"Tag"
msgstr[1] ""

#~ msgid "gone"
#~ msgstr ""
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_po_s_diff_shows_only_what_was_filled(fill, ending):
    before = (HEADER + ENTRIES).replace("\n", ending)
    after = fill("de.po", before).decode()
    changes = difflib.ndiff(before.split(ending), unsummed(after).split(ending))
    assert sorted(line for line in changes if line[0] in "+-") == [
        "+ # paec: checksum 0",
        *["+ # paec: machine translation, nearest match 0%"] * 2,
        *["+ # paec: review, risk 1.00"] * 2,
        "+ #, fuzzy",
        "+ #, fuzzy, c-format",
        r'+ msgstr "OPEN \"%s\"\n"',
        '+ msgstr[1] "%d DAYS"',
        "- #, c-format",
        '- msgstr ""',
        '- msgstr[1] ""',
    ]
    assert fill("de.po", after).decode() == after


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("fr", ["ONE DAY", "%d DAYS"]),
        ("ro", ["ONE DAY", "%d DAYS", "%d DAYS"]),
        ("ru", ["%d DAYS"] * 3),
        ("ja", ["%d DAYS"]),
    ],
)
@pytest.mark.parametrize("has_header", [True, False])
def test_a_template_gets_the_language_s_plural_forms(fill, language, forms, has_header):
    header = "#, fuzzy\n" + HEADER.replace("de", "").replace("UTF-8", "CHARSET")
    text = header.replace("2; plural=n != 1", "INTEGER; plural=EXPRESSION") * has_header
    text += '\n#, c-format\nmsgid "one day"\nmsgid_plural "%d days"\nmsgstr[0] ""\nmsgstr[1] ""'
    catalog = polib.pofile(fill("a.pot", text, ("en", language)).decode())
    assert list(catalog[0].msgstr_plural.values()) == forms
    assert catalog.metadata["Language"] == language
    assert catalog.metadata["Content-Type"].endswith("UTF-8")


def test_a_po_keeps_its_encoding_if_it_can(fill):
    text = HEADER.replace("UTF-8", "ISO-8859-1") + ENTRIES
    assert "Entwurf ä" in fill("de.po", text, encoding="latin-1").decode("latin-1")
    wider = fill("de.po", text, EN_DE, lambda unit: Translation("≥ " + unit.text), "latin-1")
    assert re.search("charset=UTF-8.*≥.*Entwurf ä", wider.decode(), re.DOTALL)


@pytest.mark.parametrize(
    ("flag", "source", "translation", "fits"),
    [
        ("c", "%s has %d", "%2$d hat %1$s", True),
        ("c", "%s has %d", "%d hat %s", False),
        ("c", "%d%% done", "%d % fertig", False),
        ("c", "%s\\n", "\n%s", True),
        ("python", "%(a)s, %(b)d", "%(b)d, %(a)s", True),
        ("python", "%(a)s, %(b)d", "%(a)s", False),
        ("python-brace", "{name}", "{Name}", False),
        ("no-c", "100% sure", "ganz sicher", True),
        ("no-c", "a", "", False),
    ],
)
def test_what_would_fail_msgfmt_stays_empty(fill, flag, source, translation, fits):
    text = f'{HEADER}\n#, {flag}-format\nmsgid "{source}"\nmsgstr ""\n'
    (entry,) = polib.pofile(
        fill("de.po", text, EN_DE, lambda unit: Translation(translation)).decode()
    )
    assert (bool(entry.msgstr), entry.fuzzy, "failed: " not in entry.tcomment) == (fits,) * 3


@given(st.text('ab -"\\\n\t\r\u2028ä', min_size=1).map(lambda text: f"a{text * 9}b"))
def test_any_translation_reads_back_from_a_po(tmp_path_factory, translation):
    path = tmp_path_factory.getbasetemp() / "any.po"
    path.write_text(f'{HEADER}\nmsgid "a"\nmsgstr ""\n')
    data = PoDocument(path, EN_DE, "utf-8").filled([Translation(translation)]).data
    path.write_bytes(data.replace(b"#, fuzzy\n", b""))
    assert [segment.target for segment in read_memories([path], EN_DE)[0]] == [translation]


def xliff_1(*units, attributes=""):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<!-- top --><xliff '
        f'xmlns="urn:oasis:names:tc:xliff:document:1.2"{attributes} version="1.2">\n'
        f'<file source-language="en" target-language="de"><body>{"".join(units)}</body></file>'
        "</xliff>\n"
    )


MARKS = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
DRAFT = "machine translation, nearest match 0%; review, risk 1.00; checksum 0"
NOTE = f'<note from="paec">{DRAFT}</note>'


def test_xliff_1_is_filled_and_the_rest_is_kept(fill, tmp_path):
    tags = '{} <g id="7">{}<x id="8"/></g> <bpt id="1">&lt;b&gt;</bpt>&amp;<ept id="1"/>'
    tags += '<mrk mtype="protected">x</mrk><mrk mtype="term">{}</mrk>'
    kept = (
        '<trans-unit id="3"><source>a</source><target state="new">b</target></trans-unit>'
        '<trans-unit id="4" translate="no"><source><![CDATA[<a>]]></source></trans-unit>'
    )
    first = f'<trans-unit id="1">\n <source>{tags.format(*"abc")}</source>\n {{}}<alt-trans/>'
    second = '</trans-unit><trans-unit id="2"><source>a</source>{}</trans-unit>'
    before = xliff_1(first.format(""), second.format('<target state="new">a</target>'), kept)
    after = xliff_1(
        first.format(f"<target {MARKS}>{tags.format(*'ABC')}</target>\n {NOTE}\n "),
        second.format(f"<target {MARKS}>A</target>{NOTE}"),
        kept,
    )
    assert unsummed(fill("a.xlf", before).decode()) == fill("a.xlf", after).decode() == after
    assert list(read_memories([tmp_path / "a.xlf"], EN_DE)[0]) == []
    windows = fill("a.xlf", before.replace("\n", "\r\n"), encoding="utf-16")
    assert unsummed(windows.decode("utf-16")) == after.replace("\n", "\r\n")


def test_trados_segments_are_filled_one_by_one(fill):
    segments = '<g id="1"><mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">b</mrk></g>'
    text = xliff_1(
        f"<trans-unit><source>a b</source><seg-source>{segments.format('a')}</seg-source>"
        '<sdl:seg-defs><sdl:seg id="1"/><sdl:seg id="2" locked="true"/></sdl:seg-defs></trans-unit>'
        '<trans-unit><source><x id="2"/></source></trans-unit>',
        attributes=' xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0"',
    )
    note = NOTE.replace(">mach", ">segment 1: mach")
    assert unsummed(fill("a.sdlxliff", text).decode()) == text.replace(
        "</seg-source>", f"</seg-source><target {MARKS}>{segments.format('A')}</target>{note}"
    ).replace('<sdl:seg id="1"/>', '<sdl:seg id="1" conf="Draft" origin="mt"/>')


def test_memoq_s_status_and_lock(fill):
    unit = '<trans-unit mq:status="NotStarted"{}><source>a</source><target/></trans-unit>'
    units = unit.format(""), unit.format(' mq:locked="locked"')
    result = fill("a.mqxliff", xliff_1(*units, attributes=' xmlns:mq="MQXliff"')).decode()
    assert f'"PreTranslated"><source>a</source><target {MARKS}>A<' in result
    assert units[1] in result


def test_xliff_2_takes_tags_where_the_translation_has_them(fill):
    text = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">
    <file id="f"><unit id="u"><originalData><data id="d">%s</data></originalData>
    <segment><source><pc id="1">a</pc><ph id="2" dataRef="d"/></source></segment>
    <segment><source>b</source><target>c</target></segment></unit></file></xliff>"""

    def reordered(unit):
        assert unit.text == '<g id="1">a</g>%s'
        return Translation('%s<\x1b<g id="1">A</g><x id="9"/>', codes=((4, 14), (15, 19), (0, 2)))

    data = fill("a.xlf", text, EN_DE, reordered)
    target = '<target><ph id="2" dataRef="d"/>&lt;<cp hex="001B"/><pc id="1">A</pc></target>'
    assert target in data.decode()
    root = etree.fromstring(data)
    notes, _, first, second = root.find(".//{*}unit")
    assert (root.get("trgLang"), unsummed(notes[0].text)) == ("de", f"segment 1: {DRAFT}")
    assert (first.get("subState"), second.attrib) == ("paec:needs-review", {})


def test_a_target_of_tags_alone_is_filled(fill):
    marked = '<mrk mtype="seg" mid="1">{}<g id="5">{}</g></mrk>'
    unit = f"<trans-unit><source/><seg-source>{marked.format('a ', 'b')}</seg-source>"
    text = xliff_1(f"{unit}<target>{marked.format('', '')}</target></trans-unit>")
    assert marked.format("A ", "B") in fill("a.xlf", text).decode()
    meant = text.replace("<target>", '<target state="translated">')
    assert fill("a.xlf", meant).decode() == meant


def test_angular_s_placeholders_for_tags_are_pairs(tmp_path):
    source = '<x id="START_LINK_1"/>Of <x id="INTERPOLATION"/><x id="CLOSE_LINK"/>'
    (tmp_path / "a.xlf").write_text(xliff_1(f"<trans-unit><source>{source}</source></trans-unit>"))
    (unit,) = XliffDocument(tmp_path / "a.xlf", EN_DE, "utf-8").units
    assert unit.text == '<x id="1"/>Of <x id="2"/><x id="3"/>'
    assert [code.opener for code in unit.codes] == [None, None, 0]


def test_a_failed_entry_stays_empty_with_its_reasons(fill):
    text = f'{HEADER}\nmsgid "a day"\nmsgid_plural "days"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    result = fill("de.po", text, EN_DE, lambda unit: (failed if unit.plural else shouted)(unit))
    assert result.decode() == text.replace(
        'msgid "a', '# paec: failed: it loops; too long\nmsgid "a'
    )
    assert "failed" not in fill("de.po", result.decode()).decode()
    text = xliff_1("<trans-unit><source>a</source></trans-unit>")
    result = fill("a.xlf", text, EN_DE, failed).decode()
    note = '<note from="paec">failed: it loops; too long; checksum 0</note>'
    assert unsummed(result) == text.replace("</source>", f"</source>{note}")
    assert f"</source><target {MARKS}>A</target>{NOTE}</t" in unsummed(
        fill("a.xlf", result).decode()
    )


def again(unit):
    return shouted(unit)._replace(text=f"{shouted(unit).text} 2")


def test_a_po_at_the_output_path_keeps_what_people_wrote(fill):
    def template(*names):
        return "".join(f'\n#: {len(names)}.c\nmsgid "{name}"\nmsgstr ""\n' for name in names)

    names = "draft", "edited", "accepted", "remarked", "gone", "gone draft"
    catalog = polib.pofile(fill("a.pot", template(*names)).decode())
    catalog.metadata["Last-Translator"] = "Ada"
    catalog.find("edited").msgstr, catalog.find("gone").msgstr = "Bearbeitet", "Weg"
    catalog.find("accepted").flags = []
    catalog.find("remarked").tcomment += "\nAsk Bo"
    second = fill("a.pot", template(*names[:4], "new"), EN_DE, again, earlier=str(catalog)).decode()
    catalog = polib.pofile(second)
    assert [(entry.msgstr, entry.fuzzy, entry.obsolete) for entry in catalog] == [
        ("DRAFT 2", True, False),
        ("Bearbeitet", True, False),
        ("ACCEPTED", False, False),
        ("REMARKED 2", True, False),
        ("NEW 2", True, False),
        ("Weg", True, True),
    ]
    assert catalog.metadata["Last-Translator"] == "Ada"
    assert "Ask Bo" in catalog.find("remarked").tcomment
    assert catalog.find("edited").occurrences == [("5.c", "")]
    assert (
        fill("a.pot", template(*names[:4], "new"), EN_DE, again, earlier=second).decode() == second
    )
    back = polib.pofile(fill("a.pot", template("gone"), earlier=second).decode())
    assert [entry.msgstr for entry in back if not entry.obsolete] == ["Weg"]


def test_a_person_s_plural_form_outlasts_the_filling_of_another(fill):
    text = HEADER + '\nmsgid "a"\nmsgid_plural "b"\nmsgstr[0] "{}"\nmsgstr[1] ""\n'
    earlier = text.format("Eins")
    for _ in range(2):
        earlier = fill("de.po", text.format(""), earlier=earlier).decode()
        assert polib.pofile(earlier)[0].msgstr_plural == {0: "Eins", 1: "B"}
    changed = fill("de.po", text.format("").replace('"b"', '"c"'), earlier=earlier).decode()
    assert '# msgstr[0] "Eins"' in changed and 'msgstr[1] "C"' in changed


@pytest.mark.parametrize("version", [1, 2])
def test_an_xliff_at_the_output_path_keeps_what_people_wrote(fill, version):
    def job(*names):
        if version == 1:
            unit = '<trans-unit id="{}"><source>{}</source></trans-unit>'
            return xliff_1(*(unit.format(*each) for each in enumerate(names)))
        unit = '<unit id="{}"><segment><source>{}</source></segment></unit>'
        units = "".join(unit.format(*each) for each in enumerate(names))
        return f'<xliff version="2.0" srcLang="en"><file id="f">{units}</file></xliff>'

    first = fill("a.xlf", job("gone", "draft", "edited", "accepted", "gone draft")).decode()
    first = first.replace(">GONE<", ">We--g<").replace(">EDITED<", ">Bearbeitet<")
    first = re.sub(r'state="[^"]*"(?=[^>]*>(<source>accepted|ACCEPTED))', 'state="final"', first)
    names = "draft", "edited", "accepted", "new"
    second = fill("a.xlf", job(*names), EN_DE, again, earlier=first).decode()
    root = etree.fromstring(second.encode())
    assert [t.text for t in root.iter("{*}target")] == [
        "DRAFT 2",
        "Bearbeitet",
        "ACCEPTED",
        "NEW 2",
    ]
    assert [unit.get("id") for unit in root.iter("{*}trans-unit", "{*}unit")] == list("0123")
    (comment,) = root.iterchildren(etree.Comment)
    assert "We--g" in "".join(etree.fromstring(comment.text[comment.text.index("<") :]).itertext())
    assert fill("a.xlf", job(*names), EN_DE, again, earlier=second).decode() == second


def test_a_file_for_other_languages_is_refused(fill):
    for name, text in (("de.po", HEADER), ("a.xlf", xliff_1())):
        with pytest.raises(PaecError, match=r"target language is 'de', but .* en to fr"):
            fill(name, text, ("en", "fr"))
    with pytest.raises(PaecError, match="source language is 'en'"):
        fill("a.xlf", xliff_1(), ("fr", "de"))


def page(text, languages=None):
    document = HtmlDocument.from_text(text, languages)
    return document.filled([shouted(unit) for unit in document.units])


@pytest.mark.parametrize(
    "marked",
    [
        "<!doctype html><title>[a &lt;b&gt; &amp; c]</title>\r\n<P CLASS=x>\n  [text]\n<p>[more]",
        "<script>if (a<b) c = '<p>d</p>'</script><style>p {}</style><pre>a <b>b</b></pre>[e]",
        "[run] <code>a <i>b</i></code> [or] <span translate=no title=c>d</span><!-- e -->[now]",
        '<a href="a>b" title=\'[c "d"]\'>[e]</a> [f] <img alt="[g]" src=h> [i]',
        '<div translate="no">a<p title="b">c <i translate="yes">[d]</i></div>[e]',
        '<ul><li class="x notranslate">a<li>[b]</ul><textarea placeholder="[c]">d</textarea>',
        '<meta name="description" content="[a]"><meta name="robots" content="b">',
        '<input type="submit" value="[a]"><input type="submit" name="b" value="c">',
        "<a href=x>[a]<div>[b]</div></a></b>[c] <i>[d] <e",
    ],
)
def test_html_changes_only_in_its_text(marked):
    expected = re.sub(r"\[(.*?)\]", lambda m: re.sub(r"&\w+;|(.)", _capital, m[1]), marked)
    assert page(re.sub(r"[\[\]]", "", marked)) == expected


def _capital(found):
    return found[0].upper() if found[1] else found[0]


def test_html_units_are_whole_sentences_and_single_links():
    text = "<p><img src=a> Read <b>the\n  book</b>&#33;</p><a>Home</a> | <a><i>About</i></a>"
    units = HtmlDocument.from_text(text).units
    assert [unit.text for unit in units] == ["Read <b>the book</b>!", "Home", "About"]
    assert units[0].codes == ((5, 8, None), (16, 20, 0))


def test_a_translated_option_submits_what_it_did():
    text = '<select><option> a &amp;\n"b"<option value=c>d</option><option>1</option></select>'
    assert page(text) == (
        '<select><option value="a &amp; &quot;b&quot;"> A &amp; "B"<option value=c>D</option>'
        "<option>1</option></select>"
    )


def test_html_gets_its_language():
    text = '<html><p lang=en-GB>a <i lang="la">b</i></p>'
    assert (
        page(text, ("en", "pt_BR")) == '<html lang="pt-BR"><p lang="pt-BR">A <i lang="la">b</i></p>'
    )


def test_an_endless_character_reference_is_no_character():
    assert page(f"a&#{'9' * 5000};") == "A\ufffd"


def test_a_translation_never_becomes_markup():
    document = HtmlDocument.from_text("<p title=a>b</p>")
    hostile = [Translation('"><script>&')] * 2
    assert document.filled(hostile) == (
        '<p title="&quot;&gt;&lt;script&gt;&amp;">"&gt;&lt;script&gt;&amp;</p>'
    )


SOUP = ["<p>", "</p>", "<b>", "</b>", "<i title=t>", "</i>", "<code>", "</code>", "<br>", "<!--"]
SOUP += ["-->", "a", " ", "<q translate=no>", "</q>", "<script>", "</script>", "<a ", '="', ">"]


@given(st.lists(st.sampled_from(SOUP), max_size=25).map("".join))
def test_any_html_keeps_its_markup(text):
    def bare(markup):
        return re.sub(r'[ "]', "", markup.lower().replace("&gt;", ">").replace("&lt;", "<"))

    assert bare(page(text)) == bare(text)
    document = HtmlDocument.from_text(text)
    assert document.filled([Translation(unit.text) for unit in document.units]) == text
