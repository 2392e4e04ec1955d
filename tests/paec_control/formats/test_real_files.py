"""Memories as editors, converters and spreadsheets write them."""

import json

import pytest

from paec import PaecError
from paec_control.formats.glossary import read_glossary
from paec_control.formats.inputs import read_memories

NAMESPACES = (
    'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0" xmlns:mq="MQXliff" '
    'xmlns:m="http://www.memsource.com/mxlf/2.0" xmlns:iws="http://www.idiominc.com/ws/asset"'
)


@pytest.fixture
def read(tmp_path):
    def call(name, text, fields=("source", "target")):
        (tmp_path / name).write_text(text, "utf-8")
        (memory,) = read_memories([tmp_path / name], ("en", "de"))
        return [tuple(getattr(segment, field) for field in fields) for segment in memory]

    return call


def xliff(unit):
    file = f'<file source-language="en" target-language="de"><body>{unit}</body></file>'
    return f'<xliff version="1.2" {NAMESPACES}>{file}</xliff>'


@pytest.mark.parametrize(
    ("unit", "target", "more", "is_read"),
    [
        ("", "", "", True),
        ('approved="no"', "", "", False),
        ('approved="no"', 'state="translated"', "", True),
        ('approved="yes"', 'state="needs-l10n"', "", True),
        ('restype="x-gettext-domain-header"', 'state="translated"', "", False),
        ("", 'state="x-rejected"', "", False),
        ("", 'state="x-our-own"', "", True),
        ("", 'state="translated" state-qualifier="rejected-grammar"', "", False),
        ("", 'state-qualifier="fuzzy-match"', "", False),
        ("", 'state="translated" state-qualifier="mt-suggestion"', "", True),
        ('mq:status="Edited"', "", "", False),
        ('mq:status="Reviewer1Confirmed" mq:locked="locked"', "", "", True),
        ('m:confirmed="0"', "", "", False),
        ('m:confirmed="1"', "", "", True),
        ("", "", '<iws:status translation_status="pending"/>', False),
        ("", "", '<iws:status translation_type="machine_translation"/>', False),
        ("", "", '<iws:status translation_status="finished"/>', True),
    ],
)
def test_only_accepted_states_enter_a_memory(read, unit, target, more, is_read):
    text = f"<trans-unit {unit}><source>a</source><target {target}>b</target>{more}</trans-unit>"
    assert read("m.xlf", xliff(text)) == [("a", "b")] * is_read


@pytest.mark.parametrize(
    ("record", "is_read"),
    [('origin="source"', False), ('conf="RejectedSignOff"', False), ('conf="Translated"', True)],
)
def test_a_trados_segment_needs_its_confirmation(read, record, is_read):
    marked = '<mrk mtype="seg" mid="1_x0020_a">{}</mrk>'
    text = (
        f"<trans-unit><source>a</source><seg-source>{marked.format('a')}</seg-source>"
        f'<target>{marked.format("b")}</target><sdl:seg id="1 a" {record}/></trans-unit>'
    )
    assert read("m.sdlxliff", xliff(text)) == [("a", "b")] * is_read


def test_a_target_of_tags_alone_is_untranslated(read, caplog):
    source, target = 'Press <ph id="1">{1}</ph>', '<ph id="1">{1}</ph> '
    unit = f"<trans-unit><source>{source}</source><target>{target}</target></trans-unit>"
    assert read("m.xlf", xliff(unit)) == []
    variants = f'<tuv lang="en"><seg>{source}</seg></tuv><tuv lang="de"><seg>{target}</seg></tuv>'
    assert read("m.tmx", f"<tmx><tu>{variants}</tu></tmx>") == []
    assert caplog.text.count("1 untranslated") == 2


def test_a_draft_in_a_tmx_from_trados_is_skipped(read):
    variants = '<tuv lang="en"><seg>a</seg></tuv><tuv lang="de"><seg>{0}</seg></tuv>'
    unit = f'<tu><prop type="x-ConfirmationLevel">{{0}}</prop>{variants}</tu>'
    text = f"<tmx>{unit.format('Draft')}{unit.format('Translated')}</tmx>"
    assert read("m.tmx", text) == [("a", "Translated")]


@pytest.mark.parametrize(
    "text",
    [
        'msgid\n"a b"\nmsgstr\n"c"\n"d"\n',
        'domain "shop"\nmsgid "a" " b"\nmsgstr"cd" # checked\n',
        'msgid "a b"\nmsgid_plural\n"e"\nmsgstr [0]\n"cd"\n',
    ],
)
def test_a_po_is_read_as_msgfmt_reads_it(read, text):
    assert read("m.po", text) == [("a b", "cd")]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_read_with_its_languages(read, indent):
    keys = "source", "target", "source_language", "target_language", "status"
    rows = [
        ("a", "b", "en", "de", 1),
        ("c", "d", "en", "fr", 1),
        ("f", "e", "de", "en", 1),
        ("g", "h", "en", "de", 0),
    ]
    text = json.dumps([dict(zip(keys, row, strict=True)) for row in rows], indent=indent)
    found = read("m.json", text, ("source", "target", "line"))
    assert found == [("a", "b", 2 if indent else 1), ("e", "f", 16 if indent else 1)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("en,de\na,#NAME?\n#WERT!,b\nc,#N/A\nd,N/A\ne,#1\n", [("d", "N/A"), ("e", "#1")]),
        (
            "en,de,State\na,b,Rejected\nc,d,needs_review\ne,f,Approved\ng,h,\n",
            [("e", "f"), ("g", "h")],
        ),
        ("en,de,approved\na,b,no\nc,d,yes\n", [("c", "d")]),
        (
            "Key,Value\nGo on,Weiter\nmenu.open,Auf\nStop,Halt\n",
            [("Go on", "Weiter"), ("Stop", "Halt")],
        ),
        ("ID,Text,German\n1,Up,Hoch\n", [("Up", "Hoch")]),
        ("English,Value\nUp,Hoch\n", [("Up", "Hoch")]),
        ("Key,Schlüssel\nValue,Wert\n", [("Key", "Schlüssel"), ("Value", "Wert")]),
        ("en,de,German\nUp,Hoch,Hoch\n", [("Up", "Hoch")]),
        ('en,de\nHi,"Hallo\nihr, alle"\n', [("Hi", "Hallo\nihr, alle")]),
    ],
)
def test_a_table_gives_only_translations(read, text, expected):
    assert read("m.csv", text) == expected


def test_an_error_cell_is_no_term_to_leave_untranslated(tmp_path):
    (tmp_path / "g.csv").write_text("node,#N/A\ntree,Baum\n")
    assert read_glossary(tmp_path / "g.csv", ("en", "de")) == [("tree", "Baum")]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            ["15/03/2024", "15 Mar 2024", "March 15th, 2024", "15-Mar-24", "15. März 2024"],
            "03-15T00:00",
        ),
        (["3/15/24 2:30 PM", "2024-03-15 15:30 +01:00", "15.03.2024, 14:30"], "03-15T14:30"),
        (["05/05/2024"], "05-05T00:00"),
    ],
)
def test_a_date_with_one_meaning_is_read(read, written, expected):
    text = "en;de;date\n" + "".join(f"a;b;{date}\n" for date in written)
    assert read("m.csv", text, ["date"]) == [(f"2024-{expected}:00Z",)] * len(written)


@pytest.mark.parametrize(("other", "day"), [("13/01/2024", "02-01"), ("01/13/2024", "01-02")])
def test_a_later_row_shows_the_order_of_day_and_month(read, other, day):
    found = read("m.csv", f"en,de,date\na,b,01/02/2024\nc,d,\ne,f,{other}\n", ["source", "date"])
    assert found == [("a", f"2024-{day}T00:00:00Z"), ("c", None), ("e", "2024-01-13T00:00:00Z")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "key,de\nmenu.open,Auf\nsave,Sichern\n", "line 2: 'menu.open' is a key"),
        ("m.csv", "MENU_OPEN,Auf\nmenuSave,Sichern\n", "line 1: 'MENU_OPEN' is a key"),
        ("m.csv", "en,de,Deutsch\na,b,c\n", "line 2: columns 2 and 3 differ"),
        ("m.csv", "source,src,target\na,b,c\n", "line 2: columns 1 and 2 differ"),
        ("m.csv", 'en;de\na;"b\nc;d\ne;f"\n', "line 2: a quotation mark here and one on line 4"),
        ("m.csv", "en,de,status\na,b,purple\n", "line 2: the status 'purple'"),
        (
            "m.csv",
            "en,de,date\na,b,1/2/24\nc,d,13/1/24\ne,f,1/13/24\n",
            "line 2: the date '1/2/24'",
        ),
        ("m.json", '[\n{"en": "a", "de": "b"}\n{"en": "c"}]', "line 2: not JSON"),
        ("m.json", '[{"en": "a", "de": "b"},', "line 1: not JSON"),
    ],
)
def test_an_ambiguity_is_named(read, name, text, message):
    with pytest.raises(PaecError, match=message):
        read(name, text)
