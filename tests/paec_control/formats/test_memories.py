"""Reading memories, glossaries and exports. Nothing here needs a model."""

import datetime
import gzip
import json
import sys
import tracemalloc
import zipfile

import openpyxl
import pytest
from helpers import run
from hypothesis import given
from hypothesis import strategies as st

from paec import PaecError
from paec_control.formats.export import write_memory
from paec_control.formats.glossary import read_glossary
from paec_control.formats.inputs import read_memories
from paec_control.formats.lines import read_lines
from paec_control.types import Segment

EN_DE = "en", "de"


@pytest.fixture
def save(tmp_path):
    def call(name, content, encoding="utf-8"):
        data = content if isinstance(content, bytes) else content.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data, 6) if name.endswith(".gz") else data)
        return tmp_path / name

    return call


def read(path, languages=EN_DE, encoding="utf-8"):
    (memory,) = read_memories([path], languages, encoding)
    return list(memory)


def pairs(*arguments):
    return [segment[:2] for segment in read(*arguments)]


def facts(segments):
    return [(s.source, s.target, s.context, s.plural, s.date) for s in segments]


def tmx(*units, prologue=""):
    return f'{prologue}<tmx version="1.4"><header/><body>\n{"".join(units)}</body></tmx>'


def tu(**texts):
    variants = (f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in texts.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ONE_PAIR = {
    "m.tmx": tmx(tu(en="Size", de="Größe €")),
    "m.xlf": '<xliff><file source-language="en" target-language="de"><body><trans-unit>\n'
    "<source>Size</source><target>Größe €</target></trans-unit></body></file></xliff>",
    "m.po": 'msgid "Size"\nmsgstr ""\n"Größe "\n"€"\n',
    "m.csv": "Our memory;\n;\nEnglish (US);Deutsch\nSize;Größe €\n",
    "m.tsv": "Size\tGröße €\n",
    "m.jsonl": '\n{"de": "Größe €", "en": "Size"}\n',
}


@pytest.mark.parametrize("name", ONE_PAIR)
def test_a_file_reads_the_same_however_it_was_saved(save, name):
    text, expected = ONE_PAIR[name], [("Size", "Größe €")]
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert pairs(save(name, text.replace("\n", "\r\n"), encoding)) == expected
    assert pairs(save(f"{name}.gz", text)) == pairs(save(name.upper(), text)) == expected
    assert pairs(save(name, text, "cp1252"), EN_DE, "cp1252") == expected
    with pytest.raises(PaecError, match=r"line \d: not valid UTF-8.*--encoding"):
        read(save(name, text, "cp1252"))


def test_a_declared_encoding_is_used(save):
    for declared, real in [("windows-1252",) * 2, ("ISO-8859-1", "cp1252"), ("UTF-16", "utf-8")]:
        xml = f'\n<?xml version="1.0" encoding="{declared}"?>' + ONE_PAIR["m.tmx"]
        po = f'msgid ""\nmsgstr "Content-Type: text/plain; charset={declared}"\n' + ONE_PAIR["m.po"]
        assert pairs(save("m.tmx", xml, real)) == pairs(save("m.po", po, real))
        assert pairs(save("m.tmx", xml, real)) == [("Size", "Größe €")]


def test_each_input_is_read_apart_and_without_torch(save):
    paths = [save("m.en", "a\nb\n"), save("m.de", "x\ny\n"), save("m.po", ONE_PAIR["m.po"])]
    assert [len(list(memory)) for memory in read_memories(paths, EN_DE)] == [2, 1]
    run(sys.executable, "-c", "import sys, paec._files; assert 'torch' not in sys.modules")


def test_tmx_tags_properties_and_dates(save, caplog):
    path = save(
        "m.tmx",
        tmx(
            '<tu creationdate="20200101T000000Z"><prop type="x-context">Network</prop>'
            '<tuv lang="DE" changedate="20241231T235959Z"><seg><bpt i="7">&lt;b></bpt>Aus'
            '<ept i="7">&lt;/b></ept><ph x="9"/> <hi>da</hi><!-- no --></seg></tuv>'
            '<tuv lang="EN-us"><seg><ph x="9"/><ut>&lt;b></ut>Up<ut>&lt;/b></ut></seg></tuv>'
            "</tu>\n",
            '<tu><prop type="x-Context">-12, 34</prop><tuv xml:lang="en"><seg>a</seg></tuv>'
            '<tuv xml:lang="de"><seg>b</seg></tuv><tuv xml:lang="de"><seg>c</seg></tuv></tu>\n',
            tu(en="a", de=" "),
            tu(en="a", fr="b"),
        ),
    )
    segments = read(path)
    assert facts(segments) == [
        (
            '<x id="1"/><b>Up</b>',
            '<b>Aus</b><x id="1"/> da',
            "Network",
            None,
            "2024-12-31T23:59:59Z",
        ),
        ("a", "b", None, None, None),
        ("a", "c", None, None, None),
    ]
    assert [(s.origin, s.line) for s in segments] == [(str(path), n) for n in (2, 3, 3)]
    assert "skipped 2 units (1 untranslated, 1 in other languages)" in caplog.text


@pytest.mark.parametrize(
    ("languages", "expected"),
    [
        (("en-US", "en-GB"), ("en_US", "EN_gb")),
        (("en_GB", "en"), ("EN_gb", "en_US")),
        (("en", "de-CH"), ("en_US", "de_CH")),
        (("de", "zh-Hant"), ("de_DE", "zh_TW")),
    ],
)
def test_an_exact_region_wins(save, languages, expected):
    codes = "de_CH", "EN_gb", "zh_CN", "de_DE", "zh_TW", "en_US"
    assert pairs(save("m.tmx", tmx(tu(**{code: code for code in codes}))), languages) == [expected]
    assert pairs(save("m.csv", f"{','.join(codes)}\n{' ,'.join(codes)} "), languages) == [
        tuple(f"{code} " for code in expected)
    ]


def test_another_region_is_taken_with_a_warning_but_not_another_script(save, caplog):
    path = save("m.tmx", tmx(tu(en="a", pt_PT="b", zh_TW="c")))
    assert pairs(path, ("en", "pt-BR")) == [("a", "b")]
    assert "took pt_PT where pt-BR is missing" in caplog.text
    with pytest.raises(PaecError, match="no unit in both en and zh-CN; it has en, pt_PT, zh_TW"):
        read(path, ("en", "zh-CN"))


def test_a_large_tmx_streams_and_keeps_count_of_lines(save):
    path = save("m.tmx", tmx(*("\n" * 40 + tu(en=f"{n} " * 400, de="b") for n in range(2000))))
    tracemalloc.start()
    last = max(segment.line for segment in read_memories([path], EN_DE)[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last == 1 + 41 * 2000
    assert peak < path.stat().st_size


XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"
 xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" xmlns:mq="MQXliff">
<file source-language="en-US" target-language="de-DE"><body>
<trans-unit id="1" resname="menu.up"><source>Go <g id="57">up<x id="58"/></g></source>
 <target><g id="57"><x id="58"/>Hoch</g></target><note from="meaning">Stairs</note>
 <alt-trans><target>Oben</target></alt-trans></trans-unit>
<trans-unit id="2"><source>One. Two.</source>
 <seg-source><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></seg-source>
 <target><mrk mtype="seg" mid="2">Zwei.</mrk> <mrk mtype="seg" mid="1">Eins.</mrk></target>
 <sdl:seg-defs><sdl:seg id="1" conf="Draft"/><sdl:seg id="2" conf="Translated"/></sdl:seg-defs>
</trans-unit>
<trans-unit id="3"><source>a</source><target state="needs-review-translation">b</target>
</trans-unit>
<trans-unit id="4"><source>a</source><target state="new">a</target></trans-unit>
<trans-unit id="5"><source>a</source><target xml:lang="fr">b</target></trans-unit>
<group translate="no"><trans-unit id="6"><source>a</source><target>b</target></trans-unit></group>
<group restype="x-gettext-plurals">
 <context-group><context context-type="x-gettext-msgctxt">Span</context></context-group>
 <trans-unit id="7[0]" mq:status="PartiallyEdited"><source>day</source><target>Ta</target>
 </trans-unit><trans-unit id="7[1]"><source>days</source><target>Tage</target></trans-unit></group>
</body></file></xliff>"""


def test_xliff_1_segments_and_states(save, caplog):
    path = save("m.sdlxliff", XLIFF_1)
    assert facts(read(path)) == [
        ('Go <g id="1">up<x id="2"/></g>', '<g id="1"><x id="2"/>Hoch</g>', "Stairs", None, None),
        ("Two.", "Zwei.", None, None, None),
        ("days", "Tage", "Span", 1, None),
    ]
    assert "6 units (3 awaiting review, 1 untranslated, 1 in other languages, 1 not" in caplog.text
    assert pairs(path, ("de", "en"))[1] == ("Zwei.", "Two.")
    with pytest.raises(PaecError, match="no unit in both en and ro; it has en-US, de-DE, fr"):
        read(path, ("en", "ro"))


def test_xliff_2_original_data_and_layout(save, caplog):
    text = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.1" srcLang="en">
    <file id="f"><unit id="u"><originalData><data id="a">&lt;b></data><data id="z">&lt;/b></data>
    </originalData><segment><source>
        A <pc id="1" dataRefStart="a" dataRefEnd="z">long
        line</pc><cp hex="001B"/>
    </source><target><sc id="1" dataRef="a"/>Eine\nZeile<ec startRef="1" dataRef="z"/></target>
    </segment><segment state="initial"><source>a</source><target>b</target></segment></unit>
    </file></xliff>"""
    assert pairs(save("m.xlf", text)) == [("A <b>long line</b>\x1b", "<b>Eine\nZeile</b>")]
    assert "does not name both its languages; assuming de" in caplog.text
    assert pairs(save("m.xlf", text), ("de", "en"))[0][0] == "<b>Eine\nZeile</b>"


PO = r"""# A comment
msgid ""
msgstr "Language: de_DE.UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"

#: main.c:1
msgctxt "Network"
msgid "Up"
msgstr "Aus\"ge\"hend\n"
#, c-format
msgid "One day"
msgid_plural "%d days"
msgstr[0] "Ein Tag"

msgstr[1] "%d Tage"

#, c-format, fuzzy
#| msgid "old"
msgid "a"
msgstr "b"

msgid "empty"
msgstr ""

#, fuzzy
#~| msgid "older"
#~ msgid "gone"
#~ msgstr ""
#~ "weg"

msgid "x\\101"
msgstr "\303\244SEPARATOR"
# The end
""".replace("SEPARATOR", "\u2028")


def test_po_contexts_plurals_and_what_is_skipped(save, caplog):
    segments = read(save("m.po", PO))
    assert facts(segments) == [
        ("Up", 'Aus"ge"hend\n', "Network", None, None),
        ("One day", "Ein Tag", None, 0, None),
        ("%d days", "%d Tage", None, 1, None),
        ("x\\101", "ä\u2028", None, None, None),
    ]
    assert [segment.line for segment in segments] == [8, 11, 11, 31]
    assert "skipped 3 units (1 fuzzy, 1 untranslated, 1 obsolete)" in caplog.text
    assert pairs(save("m.po", PO), ("de", "en"))[1] == ("Ein Tag", "One day")
    for languages in (("en", "fr"), ("de", "fr")):
        with pytest.raises(PaecError, match="it has en, de_DE"):
            read(save("m.po", PO), languages)


@pytest.mark.parametrize(
    ("forms", "sources"),
    [
        ("nplurals=1; plural=0;", ["%d days"]),
        ("nplurals=2; plural=n%10!=1;", ["%d days", "%d days"]),
        ("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", ["%d days", "One day", "%d days"]),
    ],
)
def test_the_singular_goes_with_the_form_that_is_for_one_alone(save, forms, sources):
    text = f'msgid ""\nmsgstr "Plural-Forms: {forms}"\nmsgid "One day"\nmsgid_plural "%d days"\n'
    text += "".join(f'msgstr[{form}] "x"\n' for form in range(len(sources)))
    assert [segment.source for segment in read(save("m.po", text))] == sources


@pytest.mark.parametrize(
    "text",
    [
        '"Yes, sir",Ja\n"a ""b""","c\nd"\n',
        'Yes, sir;Ja\n"a ""b""";"c\nd"\n',
        'sep=|\nYes, sir|Ja\n"a ""b"""|"c\nd"\n',
        'en, de\n"Yes, sir", Ja\n"a ""b""", "c\nd"\n',
        ',"Yes, sir",Ja,\n,,,\n,"a ""b""","c\nd",\n',
        'Memory,2024\nTarget (de),Source text\nJa,"Yes, sir"\nTarget (de),Source text\n'
        '"c\nd",a "b"',
    ],
)
def test_csv_layouts(save, text):
    assert pairs(save("m.csv", text)) == [("Yes, sir", "Ja"), ('a "b"', "c\nd")]


def test_a_header_reveals_the_separator_whatever_the_suffix(save):
    assert facts(read(save("m.txt", "en;de;context\na;b; c "))) == [("a", "b", "c", None, None)]


def test_a_workbook_s_sheets_with_a_header_are_read(tmp_path, caplog):
    moment = datetime.datetime(2024, 12, 31, 23, 59, 59)
    path = workbook(
        tmp_path / "m.xlsx",
        About=[["Made by", "us"]],
        Menus=[
            ["Title"],
            [],
            ["ID", "German", "English", "Context", "Date"],
            [1, 2, "two", "c", moment],
        ],
        Help=[["source", "target"], ["a_x000D_\nb", "c", "a remark"], ["d", "#N/A"]],
    )
    assert facts(read(path)) == [
        ("two", "2", "c", None, "2024-12-31T23:59:59Z"),
        ("a\nb", "c", None, None, None),
    ]
    assert "1 with a spreadsheet's error" in caplog.text
    assert "skipped the sheet 'About'" in caplog.text
    assert pairs(workbook(path, Only=[[None, "a", "b"], [None, "c"]])) == [("a", "b"), ("c", "")]


def test_json_lines_shapes(save, caplog):
    items = [
        {"id": 1, "translation": {"de": "b", "en": "a"}, "date": "2025-01-01T00:59:59+01:00"},
        {"source": "a", "translation": "b", "context": "c", "plural": 1},
        {"src": "a", "tgt": "b", "fuzzy": True},
        ["a", "b"],
        {"en": "a", "fr": "b"},
    ]
    assert facts(read(save("m.jsonl", "\n".join(map(json.dumps, items))))) == [
        ("a", "b", None, None, "2024-12-31T23:59:59Z"),
        ("a", "b", "c", 1, None),
        ("a", "b", None, None, None),
    ]
    assert "2 units (1 fuzzy, 1 in other languages)" in caplog.text


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
FAULTS = [
    ("m.tmx", "", "is empty"),
    ("m.tmx", "<html/>", "expected <tmx> as its root, but found <html>"),
    ("m.tmx", tmx(tu(en="a", de="b"))[:-3], "line 3: cannot read its XML"),
    ("m.tmx", tmx(tu(en="a & b", de="b")), "line 2: cannot read its XML"),
    ("m.tmx", tmx(tu(en="&nbsp;", de="b"), prologue='<!DOCTYPE tmx SYSTEM "t.dtd">'), "nbsp"),
    (
        "m.tmx",
        tmx(tu(en="a", de="&e9;"), prologue=f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{LAUGHS}]>'),
        "entity",
    ),
    ("m.tmx", tmx(tu(en="a", de="b<ph/>" * 20_000)), "line 2: a segment is longer than .* 100,000"),
    ("m.po", 'msgid "a"\nmsgstr "b\n', "line 2: not a line of a PO file"),
    ("m.po", 'msgid "a"\nmsgstr "b"\n\nmsgid "c"\n', "line 4: this entry has no msgstr"),
    ("m.po", 'msgid "a"\nmsgid "b"\nmsgstr "c"\n', "line 1: an entry needs one msgid"),
    ("m.csv", "Yes, sir;Ja\n", "by commas or by semicolons; add a header"),
    ("m.csv", 'en,de\na,b\n"c,d\ne,f\n', "line 3: a quoted cell does not end"),
    ("m.csv", "en,de\nYes, sir,Ja\n", "line 2 has 3 columns, but the header has 2"),
    ("m.csv", "French;Italian\na;b\n", "names fr, it, but not en or de"),
    ("m.csv", "en,de,date\na,b,01/02/2024\n", "line 2: the date '01/02/2024' is not clear"),
    ("m.csv", "en,de,plural\na,b,Tage\n", "line 2: the plural form must be a number"),
    ("m.jsonl", '{"en": "a", "de": "b"}\n{"en"', "line 2: not JSON"),
    ("m.jsonl", "[" * 100_000, "line 1: not JSON"),
    ("m.jsonl", r'{"en": "\ud800", "de": "b"}', "line 1 holds a lone surrogate"),
    ("m.jsonl", '{"input": "a", "output": "b"}', "it has input, output"),
    ("m.xlsx", "a,b", "as an Excel workbook"),
    ("m.ods", "", "a memory is"),
    ("m.tsv", "a\tb\n" + "a" * 1_000_001, "line 2: the line is longer than .* 1,000,000"),
    ("m.tsv.gz", ("a" * 999 + "\tb\n") * 5000, "unpacks to more than 200 times"),
]


@pytest.mark.parametrize(("name", "text", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_faulty_file_is_named(save, name, text, message):
    with pytest.raises(PaecError, match=message) as caught:
        read(save(name, text))
    assert name in str(caught.value)
    assert "\n" not in str(caught.value)


def test_only_entities_of_the_file_itself_are_resolved(save):
    private, definitions = save("private", "text"), save("t.dtd", '<!ENTITY e "text">')
    for doctype in (f'[<!ENTITY e SYSTEM "{private.as_uri()}">]', f'SYSTEM "{definitions}"'):
        with pytest.raises(PaecError, match="cannot read its XML"):
            read(save("m.tmx", tmx(tu(en="a", de="&e;"), prologue=f"<!DOCTYPE tmx {doctype}>")))
    own = tmx(tu(en="a", de="&e;"), prologue='<!DOCTYPE tmx [<!ENTITY e "b">]>')
    assert pairs(save("m.tmx", own)) == [("a", "b")]


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path):
    path = workbook(tmp_path / "m.xlsx", Only=[["a", "b"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 5_000_000)
    with pytest.raises(PaecError, match="unpacks to more than 200 times"):
        read(path)


TRICKY = st.sampled_from(
    [*"\t\n\r\"'\\ =+-@<&;,\0\x1b\x85\ufeff\uffffn", "]]>", "\\u0041", "en", "de"]
)
CHARACTERS = (st.integers(0, 0xD7FF) | st.integers(0xE000, 0x10FFFF)).map(chr)
TEXTS = st.lists(TRICKY | CHARACTERS, max_size=6).map("".join)
DATES = st.datetimes().map(lambda moment: moment.isoformat(timespec="seconds") + "Z")
SEGMENTS = st.builds(
    Segment,
    TEXTS.filter(str.strip),
    TEXTS.filter(str.strip),
    context=st.none() | TEXTS,
    plural=st.none() | st.integers(0, 5),
    date=st.none() | DATES,
)


@pytest.mark.parametrize("name", ["m.tmx", "m.tsv.gz"])
@given(
    st.lists(SEGMENTS, max_size=4),
    st.sampled_from([EN_DE, ("en", "en_GB"), ("de", "de"), ("eng_Latn", "zh-TW"), ("tgt", "src")]),
)
def test_an_export_reads_back_as_it_was(tmp_path_factory, name, segments, languages):
    path = tmp_path_factory.getbasetemp() / name
    assert write_memory(path, iter(segments), languages) == len(segments)
    assert facts(read(path, languages)) == facts(segments)


def test_an_exported_cell_is_never_a_formula(tmp_path):
    segments = [Segment("=1+1", " @x", context="-2"), Segment("C:\\new", "it's")]
    write_memory(tmp_path / "m.tsv", segments, EN_DE)
    assert (tmp_path / "m.tsv").read_text().splitlines()[1:] == [
        "'=1+1\t' @x\t'-2\t\t\tyes",
        "C:\\new\tit's\t\t\t\t",
    ]
    with pytest.raises(PaecError, match=r"must end in \.tmx"):
        write_memory(tmp_path / "m.po", segments, EN_DE)


def test_a_glossary_as_a_table(save, tmp_path):
    expected = [("node", "Knoten"), ("Godot", "Godot")]
    for path in (
        save("g.csv", "node, Knoten \nGodot\nnode,Punkt\n"),
        save("g.txt", "node\tKnoten\ta remark\nGodot\t\n"),
        save("h.csv", "de;en;status\nPunkt;node;Forbidden\nKnoten;node;\n;Godot;approved\n"),
        workbook(
            tmp_path / "g.xlsx", Terms=[["Term", "Translation"], ["node", "Knoten"], ["Godot"]]
        ),
    ):
        assert read_glossary(path, EN_DE) == expected
    with pytest.raises(PaecError, match="has no term"):
        read_glossary(save("g.csv", "en,de\n"), EN_DE)


@pytest.mark.parametrize(
    "names",
    [("martif", "termEntry", "langSet", "tig"), ("tbx", "conceptEntry", "langSec", "termSec")],
)
def test_a_glossary_as_tbx(save, caplog, names):
    root, entry, section, item = names

    def concept(**terms):
        note = '<termNote type="administrativeStatus">{1}Term-admn-sts</termNote>'
        sections = (
            f'<{section} xml:lang="{code}">'
            + "".join(f"<{item}><term>{{0}}</term>{note}</{item}>".format(*t) for t in own.items())
            + f"</{section}>"
            for code, own in terms.items()
        )
        return f"<{entry}>{''.join(sections)}</{entry}>"

    german = {"Node": "deprecated", "Punkt": "admitted", "Knoten": "preferred"}
    body = concept(de=german, en={"node": "admitted", "vertex": "admitted", "nod": "superseded"})
    body += concept(en={"tree": "admitted"}, de={"Tree": "deprecated"}) + concept(en={"leaf": ""})
    path = save("g.tbx", f'<{root} xmlns="urn:iso:std:iso:30042:ed-2"><body>{body}</body></{root}>')
    assert read_glossary(path, EN_DE) == [("node", "Knoten"), ("vertex", "Knoten")]
    assert "1 deprecated, 1 untranslated" in caplog.text


def test_utf8_under_another_declaration_is_refused_unless_confirmed(tmp_path):
    text = (
        'msgid ""\nmsgstr "Content-Type: text/plain; charset=CP1251\\n"\n\nmsgid "a"\nmsgstr "{}"\n'
    )
    (path := tmp_path / "a.po").write_bytes(text.format("Файл").encode())
    with pytest.raises(PaecError, match=r"line 5: the text looks like UTF-8.*declares CP1251"):
        list(read_memories([path], EN_DE)[0])
    assert next(read_memories([path], EN_DE, "cp1251")[0]).target == "Файл".encode().decode(
        "cp1251"
    )
    path.write_bytes(text.format("Файл").encode("cp1251"))
    assert next(read_memories([path], EN_DE)[0]).target == "Файл"


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("header", ["", "en,de\n"])
def test_a_table_is_what_stands_inside_its_fence(tmp_path, name, header):
    rows = f"{header}Open,Auf\nShut,Zu\n".replace(",", "\t" if name == "a.tsv" else ",")
    (path := tmp_path / name).write_text(f"Sure, here it is:\n\n```csv\n{rows}```\nThanks, bye\n")
    assert [s[:2] for s in read_memories([path], EN_DE)[0]] == [("Open", "Auf"), ("Shut", "Zu")]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("header", ["", "en,de\n"])
@pytest.mark.parametrize("row", ["```,```", "~~~,", ",```", '"a\n```\nb\n```","c\n```\nb\n```"'])
def test_a_fence_in_a_cell_costs_no_other_row(tmp_path, name, header, row):
    rows = f"{header}Open,Auf\n{row}\nShut,Zu\n".replace(",", "\t" if name == "a.tsv" else ",")
    (path := tmp_path / name).write_text(rows)
    first, *_, last = (s[:2] for s in read_memories([path], EN_DE)[0])
    assert (first, last) == (("Open", "Auf"), ("Shut", "Zu"))


@pytest.mark.parametrize(("word", "charset"), [("Открыть файл", "cp1251"), ("Άνοιγμα", "cp1253")])
def test_another_script_is_not_read_as_western_accents(tmp_path, word, charset):
    declared = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-1\\n"\n\n'
    (source := tmp_path / "en.properties").write_text("a=Open\n")
    for name, text, encoding in [
        ("a.tsv", f"Shut\tZu\nOpen\t{word}\n", "cp1252"),
        ("a.po", f'{declared}msgid "Open"\nmsgstr "{word}"\n', "utf-8"),
        ("a.properties", f"a={word}\n", "utf-8"),
    ]:
        (path := tmp_path / name).write_bytes(text.encode(charset))
        paths = [source, path] if name == "a.properties" else [path]
        with pytest.raises(PaecError, match=f"line {text.count(chr(10))}: .* another script"):
            list(read_memories(paths, EN_DE, encoding)[0])
        if name != "a.po":
            assert list(read_memories(paths, EN_DE, charset)[0])[-1].target == word


@pytest.mark.parametrize("padding", [0, *range(8_184, 8_190), 300_000])
def test_utf8_is_not_read_in_the_charset_of_other_files(tmp_path, padding):
    for charset in ("utf-8", "cp1251"):
        (path := tmp_path / "a.txt").write_bytes(("\n" * padding + "Open Файл\n").encode(charset))
        assert list(read_lines(path, "cp1251"))[-1] == "Open Файл"
