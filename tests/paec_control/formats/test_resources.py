"""Resource files, Qt's catalogs and Xcode's."""

import codecs
import json

import javaproperties
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from translating import EN_DE, Pair, rewritten, saying, shouted

from paec import PaecError
from paec_control.formats.inputs import read_memories
from paec_control.formats.parts import untranslated
from paec_control.formats.resources.files import read_resources
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.masking import Masked
from paec_control.text.markup.plural_branches import in_target_forms
from paec_control.types import Code, Unit

ANDROID = r"""<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE resources [<!ENTITY app "Widget">]>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
    <!-- Names -->
    <string name="url" translatable="false">https://example.org</string>
    <string name="alias">@string/url</string>
    <color name="red">#f00</color>
    <string name="quote">Don\'t say \"no\" &amp; <b>leave</b>\n
        &app; to <xliff:g id="who">%1$s</xliff:g></string> <!-- a remark -->
    <string name="spaced">"  it's  "</string>
    <string name="page"><![CDATA[Read <a href=\"a.html\">this</a>]]></string>
    <string-array name="sizes">
        <item>small</item>
        <item>@string/url</item>
    </string-array>
    <plurals name="files">
        <item quantity="one">one file</item>
        <item quantity="other">%d files</item>
    </plurals>
</resources>
"""
SAMPLES = {
    "strings.xml": ANDROID,
    "a.strings": '/* A note */\n"open" = "Say \\"hi\\" to %@\\n"; // here\nbare = word;\n"Quit";\n',
    "a.properties": "# a note\nopen = Open \\\n    it\nkey\\ 2:caf\\u00e9\nown=It''s {0}\nnone=\n",
    "a.json": '{\n  "a": {"b": "Hi {{name}}, $t(a.c)", "n": 1 },\n  "list": ["one", null]\n}\n',
    "a.arb": '{\n  "@@locale": "en",\n  "hi": "Hi {name}",\n  "@hi": {"description": "A hi"}\n}',
    "a.yml": "# A note\nen:\n  a: &x Plain  # why\n  b: *x\n  c: 'It''s'\n  d: |\n    One\n"
    '    two\n\n  e: [":-)", :day, 3]\n  f:\n  - x: "first"\n    y: true\n',
    "a.resx": '<root>\n  <resheader name="v"><value>2.0</value></resheader>\n'
    '  <data name="a" xml:space="preserve">\n    <value>&amp;Open {0}</value>\n'
    "    <comment>A note</comment>\n  </data>\n"
    '  <data name="b.Size" type="System.Drawing.Size"><value>wide</value></data>\n'
    '  <data name="&gt;&gt;b.Name"><value>button</value></data>\n</root>\n',
}
ASKED = {
    "strings.xml": [
        'Don\'t say "no" & <b>leave</b>\n &app; to %1$s',
        "  it's  ",
        'Read <a href="a.html">this</a>',
        "small",
        "one file",
        "%d files",
    ],
    "a.strings": ['Say "hi" to %@\n', "word", "Quit"],
    "a.properties": ["Open it", "café", "It's {0}"],
    "a.json": ["Hi {{name}}, $t(a.c)", "one"],
    "a.arb": ["Hi {name}"],
    "a.yml": ["Plain", "It's", "One\ntwo\n", ":-)", "first"],
    "a.resx": ["&Open {0}"],
}
LAYOUTS = {
    "strings.xml": ("<resources>\n{}</resources>\n", '    <string name="{}">{}</string>\n', ""),
    "a.strings": ("{}", '"{}" = "{}";\n', ""),
    "a.properties": ("{}", "{}={}\n", ""),
    "a.json": ("{{\n{}\n}}\n", '  "{}": "{}"', ",\n"),
    "a.yml": ("top:\n{}", "  {}: {}\n", ""),
    "a.resx": ("<root>\n{}</root>\n", '  <data name="{}"><value>{}</value></data>\n', ""),
}


def written(name, **messages):
    frame, entry, separator = LAYOUTS[name]
    return frame.format(separator.join(entry.format(*item) for item in messages.items()))


def texts(path):
    return {
        key: node.text
        for key, node in read_resources(path, EN_DE, "utf-8").root.walk()
        if node.text
    }


def memory(*paths, languages=EN_DE):
    return [
        (s.source, s.target, s.plural) for each in read_memories(paths, languages) for s in each
    ]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    ("ending", "mark", "codec"),
    [
        ("\n", b"", "utf-8"),
        ("\r\n", codecs.BOM_UTF8, "utf-8"),
        ("\n", codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_only_messages_are_asked_for_and_nothing_else_changes(tmp_path, name, ending, mark, codec):
    pair, data = (
        Pair(tmp_path, name, "en"),
        mark + SAMPLES[name].replace("\n", ending).encode(codec),
    )
    pair.translate(data, untranslated)
    assert pair.target.read_bytes() == data
    assert pair.asked == ASKED[name]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "strings.xml",
            [
                r"DON\'T SAY \"NO\" &amp; <b>LEAVE</b>\n &app; TO <xliff:g id="
                '"who">%1$s</xliff:g></string> <!-- a remark -->',
                r">\u0020\u0020IT\'S \u0020<",
                r"<![CDATA[READ <a href=\"a.html\">THIS</a>]]>",
                "<item>@string/url</item>",
            ],
        ),
        ("a.strings", ['"SAY \\"HI\\" TO %@\\n"; // here\nbare = "WORD";\n"Quit" = "QUIT";']),
        ("a.properties", ["open = OPEN IT\nkey\\ 2:CAF\\u00c9\nown=IT''S {0}\n"]),
        ("a.json", ['"HI {{name}}, $t(a.c)", "n": 1 }']),
        ("a.arb", ['"@@locale": "de"', '"A hi"']),
        ("a.yml", ["de:\n  a: &x PLAIN  # why\n", "'IT''S'\n  d: |\n    ONE\n    TWO\n\n  e: ["]),
        ("a.resx", ["<value>&amp;OPEN {0}</value>", "A note", "wide", "button"]),
    ],
)
def test_translations_are_escaped_as_the_format_wants(tmp_path, name, expected):
    result = Pair(tmp_path, name).translate(SAMPLES[name])
    assert [text for text in expected if text not in result] == []


@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=40)
@given(st.text(" \n\t\\\"'@?#:=!&<>-*|[],;/ä😀\u2028\x85aN", min_size=1, max_size=8))
def test_any_translation_is_read_back_as_it_was(tmp_path_factory, name, text):
    pair, text = Pair(tmp_path_factory.mktemp("any"), name), text if text.strip() else "no"
    result = pair.translate(written(name, a="Old", b="Next"), saying(text))
    parsers = {
        "a.properties": javaproperties.loads,
        "a.json": json.loads,
        "a.yml": lambda text: yaml.safe_load(text)["top"],
        "a.resx": lambda text: {d.get("name"): d[0].text for d in etree.fromstring(text)},
    }
    found = parsers[name](result) if name in parsers else texts(pair.target)
    assert list(found) == ["a", "b"]
    assert found["a"].replace("’", "'") == text


def test_an_apostrophe_does_not_quote_a_placeholder(tmp_path):
    def french(unit):
        return rewritten(unit, lambda text: text.replace("The ", "L'"))

    assert '"L’{name}"' in Pair(tmp_path, "a.arb").translate('{"a": "The {name}"}', french)
    source = "a=The {0}\nb=The end\nc=The {0} isn't\nd={0,choice,0#The none|1<The {0}} '{x}'\n"
    assert Pair(tmp_path, "a.properties").translate(source, french).splitlines() == [
        "a=L''{0}",
        "b=L'end",
        "c=L'{0} isn't",
        "d={0,choice,0#L\\u2019none|1<L\\u2019{0}} '{x}'",
    ]


def test_signs_that_divide_a_choice_are_quoted_in_its_branches(tmp_path):
    pair = Pair(tmp_path, "a.properties")
    result = pair.update(
        "a=all {0,choice,0#none|1<many}\n",
        lambda u: rewritten(u, lambda t: t.replace("none", "Nr. #| <")),
    )
    assert "0#Nr. '#|' '<'|1<" in result
    pair.target.unlink()
    assert (
        pair.translate("a={0,choice,0#no '#'|1<many} l''a\n")
        == "a={0,choice,0#NO '#'|1<MANY} L\\u2019A\n"
    )


def test_properties_keep_their_charset(tmp_path):
    pair = Pair(tmp_path, "a.properties")
    assert pair.translate("a=café\n".encode(), saying("ș é")) == "a=ș é\n"
    pair.target.unlink()
    pair.translate("a=café\n".encode("latin-1"), saying("ș é"))
    assert pair.target.read_bytes() == b"a=\\u0219 \xe9\n"


def test_notes_on_a_message_are_not_translated(tmp_path):
    pair = Pair(tmp_path, "messages.json")
    entry = {"message": "Hi $1", "description": "A hi", "placeholders": {"a": {"content": "x"}}}
    assert json.loads(pair.translate(json.dumps({"hi": entry}))) == {
        "hi": entry | {"message": "HI $1"}
    }
    pair.target.unlink()
    pair.translate('{"error": {"message": "Lost", "description": "It is"}, "ok": "Fine"}')
    assert pair.asked == ["Lost", "It is", "Fine"]


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("de", {"one": "ONE FILE", "other": "%d FILES"}),
        ("ro", {"one": "ONE FILE", "few": "%d FILES", "other": "%d FILES"}),
        ("fr", dict.fromkeys(["one", "many", "other"], "%d FILES")),
        ("ru", dict.fromkeys(["one", "few", "many", "other"], "%d FILES")),
        ("ja", {"other": "%d FILES"}),
    ],
)
def test_plurals_get_the_target_s_forms(tmp_path, language, forms):
    def result(name, text):
        return Pair(tmp_path, name, language).translate(text)

    items = etree.fromstring(result("strings.xml", ANDROID).encode()).find("plurals")
    assert {item.get("quantity"): item.text for item in items} == forms
    source = {"zero": "none", "one": "one file", "other": "%d files"}
    rails = yaml.safe_load(result("a.yml", yaml.dump({"en": {"files": source}})))
    assert rails[language]["files"].keys() == {"zero", *forms}
    i18next = {"f_one": "one file", "f_other": "%d files", "sex_other": "other"}
    expected = {f"f_{name}": text for name, text in forms.items()} | {"sex_other": "OTHER"}
    assert json.loads(result("a.json", json.dumps(i18next, indent=2))) == expected
    plural = {name: {"stringUnit": {"value": source[name]}} for name in ("one", "other")}
    catalog = xcstrings(f={"localizations": {"en": {"variations": {"plural": plural}}}})
    found = json.loads(result("a.xcstrings", catalog))["strings"]["f"]["localizations"][language]
    assert {n: f["stringUnit"]["value"] for n, f in found["variations"]["plural"].items()} == forms


def test_the_old_plurals_and_the_ordinals_of_i18next(tmp_path):
    source = {"f": "{{count}} file", "f_plural": "{{count}} files"}
    source |= {f"p_ordinal_{name}": name for name in ("one", "two", "few", "other")}
    assert json.loads(Pair(tmp_path, "a.json", "ru").translate(json.dumps(source))) == {
        "f_0": "{{count}} FILE",
        "f_1": "{{count}} FILES",
        "f_2": "{{count}} FILES",
        "p_ordinal_other": "OTHER",
    }


@pytest.mark.parametrize(
    ("language", "branches", "numbers"),
    [
        ("de", "one {# day} other {# days}", ["1", "17"]),
        ("ro", "one {# day} few {# days} other {# days}", ["1", "17", "27"]),
        ("pl", "one {# day} few {# days} many {# days} other {# days}", ["1", "23", "17", "17"]),
        ("ja", "other {# days}", ["17"]),
    ],
)
def test_an_icu_message_gets_the_target_s_branches(language, branches, numbers):
    frame = "{g, select, a {In {n, plural, =0 {no day} %s}} other {Never}} <b>"
    text = frame % "one {# day} other {# days}"
    unit = Unit(text, codes=(Code(len(text) - 3, len(text)),))
    unit, marked = in_target_forms(unit, Marked.of(unit), ("en", language))
    assert unit.text == frame % branches and unit.text[unit.codes[0].start :] == "<b>"
    cells = [cell for cell in marked.split_at_breaks(marked.text) if cell[1:].startswith(" day")]
    assert [Masked(marked, cell).text.split()[0] for cell in cells] == numbers


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_existing_translation_only_gains_what_it_lacks(tmp_path, name):
    pair = Pair(tmp_path, name)
    pair.target.write_text(written(name, b="Zwei", gone="Weg", d=""))
    result = pair.translate(written(name, b="two", c="three", d="four", e="five"))
    assert result == written(name, b="Zwei", c="THREE", gone="Weg", d="FOUR", e="FIVE")


@pytest.mark.parametrize(
    ("name", "source", "target", "expected"),
    [
        (
            "a.yml",
            "en:\n  a:\n    b: one\n    # Why\n    c: |\n      two\n  d:\n    - x\n",
            "de:\r\n    a:\r\n        b: Eins # mine\r\n",
            "de:\r\n    a:\r\n        b: Eins # mine\r\n        # Why\r\n        c: |\r\n"
            "          TWO\r\n    d:\r\n      - X\r\n",
        ),
        ("a.yml", "en:\n  a: one\n", "---\nde: {}\n", "---\nde:\n  a: ONE\n"),
        ("a.yml", "en:\n  a: one\n", "de:\n", "de:\n  a: ONE\n"),
        ("a.json", '{\n  "a": "one"\n}\n', "{}", '{\n  "a": "ONE"\n}\n'),
        ("a.json", '{\n  "a": "x",\n  "b": "y"\n}', '{"a":"Iks"}', '{"a":"Iks", "b": "Y"}'),
        (
            "a.arb",
            '{"a": "x", "@a": {}, "b": "y", "@b": {}}',
            '{"a": "Iks"}',
            '{"a": "Iks", "b": "Y"}',
        ),
        ("a.strings", '/* N */\n"a" = "x";\n', "// Ours\n", '// Ours\n/* N */\n"a" = "X";\n'),
        ("a.properties", "a=x\nb=y", "a=Iks", "a=Iks\nb=Y"),
        (
            "a.xml",
            '<resources>\n  <string name="a">x</string>\n  <bool name="b">1</bool>\n</resources>',
            "<resources/>",
            '<resources>\n  <string name="a">X</string>\n</resources>',
        ),
    ],
)
def test_new_messages_fit_the_target_s_layout(tmp_path, name, source, target, expected):
    pair = Pair(tmp_path, name)
    pair.target.write_bytes(target.encode())
    assert pair.translate(source) == expected


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_resource_s_life(tmp_path, name):
    pair = Pair(tmp_path, name)
    pair.update(written(name, a="one", b="two", c="three", d="fail", e="five"))
    pair.edit("TWO", "Zwei")
    source = {"a": "first", "b": "two", "c": "three", "d": "fail"}
    expected = {"a": "FIRST", "b": "Zwei", "c": "THREE", "d": "fail"}
    assert pair.update(written(name, **source)) == written(name, **expected)
    assert (pair.asked, pair.learned) == (["first"], [("two", "Zwei")])
    assert pair.update() == written(name, **expected) and not pair.asked

    assert pair.update(written(name, **source | {"b": "second"})) == written(name, **expected)
    assert len(pair.ledger.outdated) == 1 and not pair.learned
    pair.update(refill=["drafts"])
    assert pair.asked == ["first", "three", "fail"]
    assert "SECOND" in pair.update(refill=["outdated"])
    pair.update(accept=True)
    assert pair.learned == [("first", "FIRST"), ("second", "SECOND"), ("three", "THREE")]
    assert "THREE" in pair.update(written(name, a="first")) and len(pair.ledger.outdated) == 2
    assert pair.update(refill=["outdated"]) == written(name, a="FIRST")


def test_an_edit_beside_a_change_of_its_source_is_neither_replaced_nor_learned(tmp_path):
    pair = Pair(tmp_path, "a.json")
    pair.update(written("a.json", a="one"))
    pair.edit("ONE", "Eins")
    for _ in range(2):
        assert "Eins" in pair.update(written("a.json", a="first"), refill=["outdated", "drafts"])
        assert pair.ledger.outdated == [2] and not pair.learned
    pair.edit("Eins", "Erstens")
    pair.update()
    assert pair.learned == [("first", "Erstens")] and not pair.ledger.outdated


def test_a_new_android_translation_holds_only_what_is_translated(tmp_path):
    names = [
        each.get("name")
        for each in etree.fromstring(Pair(tmp_path, "a.xml").update(ANDROID).encode()).iterchildren(
            "*"
        )
    ]
    assert names == ["quote", "spaced", "page", "sizes", "files"]


def test_a_pair_of_files_is_a_memory(tmp_path, caplog):
    source, target = tmp_path / "en.yml", tmp_path / "ru.yml"
    source.write_text(
        "en:\n  a: Open\n  b: Same\n  c: New\n  n: {one: '%{count} a', other: '%{count} b'}"
    )
    target.write_text("ru:\n  b: Same\n  a: Aa\n  n: {one: O, few: F, many: M, other: X}\n")
    expected = [
        ("Open", "Aa", None),
        ("%{count} a", "O", 0),
        ("%{count} b", "F", 1),
        ("%{count} b", "M", 2),
    ]
    for paths in (source, target), (target, source):
        assert memory(*paths, languages=("en", "ru")) == expected
    assert "1 the same as their source, 1 untranslated" in caplog.text
    with pytest.raises(PaecError, match="its target language is 'ru'"):
        memory(source, target)


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_format_pairs_by_key_and_by_its_folders(tmp_path, name):
    paths = [tmp_path / folder / name for folder in ("values-de", "values")]
    for path, messages in zip(
        paths, ({"b": "Zwei", "a": "Eins"}, {"a": "One", "b": "Two"}), strict=True
    ):
        path.parent.mkdir()
        path.write_text(written(name, **messages))
    assert memory(*paths) == [("One", "Eins", None), ("Two", "Zwei", None)]
    with pytest.raises(PaecError, match="has no partner"):
        memory(paths[0])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", "<project/>", "expected <resources>"),
        ("a.xml", "<resources>\n<string>&nbsp;</string></resources>", "line 2"),
        ("a.json", '{\n"a": "b",\n}', r"line \d: not JSON"),
        ("a.json", "[1]", "expected a JSON object"),
        ("a.json", '{"a":' * 99 + "1" + "}" * 99, "nested deeper"),
        ("a.yml", "a: b\n c: d: e", "line 2: not YAML"),
        ("a.yml", "a: " + "[" * 3000, "nested deeper"),
        ("a.xml", f"<resources><string>{'<b>' * 1500}{'</b>' * 1500}</string></resources>", "deep"),
        ("a.yml", "a: b\n---\nc: d", "one mapping"),
        ("a.strings", '"a" = "b";\n"c" = "d"\n', 'line 2: expected "key"'),
        ("a.properties", "a=b\nc=\\users", "line 2"),
        ("a.arb", '{"@@locale": "fr"}', "source language is 'fr'"),
        ("a.xcstrings", '{"sourceLanguage": "en", "strings": {"a": []}}', "no string catalog"),
        ("a.ts", '<TS language="fr"/>', "target language is 'fr'"),
    ],
)
def test_faulty_files_are_named(tmp_path, name, text, message):
    with pytest.raises(PaecError, match=f"{name}.*{message}"):
        Pair(tmp_path, name).translate(text)


QT = """<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1">
<context>
    <name>Window</name>
    <message>
        <source>&amp;Open &quot;%1&quot;</source>
        <comment>verb</comment>
        <translation type="unfinished"/>
    </message>
    <message numerus="yes">
        <source>%n file(s)</source>
        <translation type="unfinished">
            <numerusform></numerusform>
        </translation>
    </message>
    <message>
        <source>Gone</source>
        <translation type="vanished">Weg</translation>
    </message>
</context>
</TS>
"""


@pytest.mark.parametrize(("language", "forms"), [("de", 2), ("ro", 3), ("tr", 1)])
def test_qt_is_filled_as_unfinished_with_qt_s_own_forms(tmp_path, language, forms):
    pair = Pair(tmp_path, "a.ts", language)
    root = etree.fromstring(pair.translate(QT).encode())
    assert pair.units[0] == Unit('&Open "%1"', "verb") and root.get("language") == language
    assert [
        (each.get("type"), "".join(each.itertext()).split()) for each in root.iter("translation")
    ] == [
        ("unfinished", ["&OPEN", '"%1"']),
        ("unfinished", ["%n", "FILE(S)"] * forms),
        ("vanished", ["Weg"]),
    ]
    assert memory(pair.target, languages=("en", language)) == []


def test_qt_keeps_people_s_work_and_learns_what_is_finished(tmp_path):
    pair = Pair(tmp_path, "a.ts")
    first = pair.update(QT)
    assert pair.update() == first and not pair.asked
    pair.edit(' type="unfinished">&amp;OPEN', ">Ö&amp;ffne")
    pair.edit("%n FILE(S)", "%n Datei")
    more = "<context><name>B</name><message><source>New</source></message></context>\n</TS>"
    result = pair.update(QT.replace("</TS>", more), refill=["drafts"])
    assert pair.asked == ["New"] and "%n Datei" in result and ">NEW<" in result
    assert memory(pair.target) == [('&Open "%1"', 'Ö&ffne "%1"', None)]
    assert "NEW" not in pair.update(QT)


def xcstrings(**strings):
    content = {"sourceLanguage": "en", "strings": strings, "version": "1.0"}
    return json.dumps(content, indent=2, separators=(",", " : "), ensure_ascii=False)


def localized(**texts):
    units = {code: {"stringUnit": {"state": "translated", "value": t}} for code, t in texts.items()}
    return {"localizations": units}


def test_a_string_catalog_gains_one_language(tmp_path):
    count = {"stringUnit": {"state": "translated", "value": "%arg files"}}
    files = {"argNum": 1, "formatSpecifier": "lld", "variations": {"plural": {"other": count}}}
    strings = {"Open": {}, "Skip": {"shouldTranslate": False}, "k": localized(en="Key", fr="Clé")}
    strings |= {"done": localized(de="Fertig", en="Done"), "n": localized(en="Has %#@files@")}
    strings["n"]["localizations"]["en"]["substitutions"] = {"files": files}
    pair = Pair(tmp_path, "a.xcstrings")
    found = json.loads(result := pair.translate(xcstrings(**strings)))["strings"]
    assert pair.asked == ["Open", "Key", "Has %#@files@", "%lld files"]
    assert list(found["k"]["localizations"]) == ["de", "en", "fr"]
    assert found["n"]["localizations"]["de"]["substitutions"]["files"] == files | {
        "variations": {
            "plural": {"other": {"stringUnit": {"state": "needs_review", "value": "%arg FILES"}}}
        }
    }
    assert result == json.dumps(
        json.loads(result), indent=2, separators=(",", " : "), ensure_ascii=False
    )
    assert memory(pair.target) == [("Done", "Fertig", None)]


def test_a_string_catalog_s_draft_follows_its_source_but_an_edit_does_not(tmp_path):
    pair = Pair(tmp_path, "a.xcstrings")
    pair.update(xcstrings(a=localized(en="one"), b=localized(en="two"), c=localized(en="fail")))
    pair.edit("TWO", "Zwei")
    pair.update(
        xcstrings(a=localized(en="first"), b=localized(en="second"), c=localized(en="fail"))
    )
    assert pair.asked == ["first"] and "Zwei" in pair.target.read_text()


def test_a_failed_message_keeps_its_source(tmp_path):
    pair = Pair(tmp_path, "a.json")
    assert pair.translate('{"a": "fail", "b": "pass"}', shouted) == '{"a": "fail", "b": "PASS"}'


def test_a_new_branch_repeats_the_file_s_own_tags(tmp_path):
    message = "{n, plural, one {<b>a</b> day} other {%s <b>days</b>}}"
    count = '<xliff:g xmlns:xliff="x">#</xliff:g>'
    result = Pair(tmp_path, "a.xml", "ro").translate(written("strings.xml", a=message % count))
    assert f"one {{<b>A</b> DAY}} few {{{count} <b>DAYS</b>}} other {{{count} <b>DAYS" in result
    source = '<source>{N, plural, =1 {a day} other {<x id="I"/> <g id="b">days</g>}}</source>'
    xliff = f'<xliff><file><body><trans-unit id="1">{source}</trans-unit></body></file></xliff>'
    target = etree.fromstring(Pair(tmp_path, "a.xlf", "ro").translate(xliff)).find(".//target")
    assert (
        "".join(target.itertext())
        == "{N, plural, =1 {A DAY} one {A DAY} few { DAYS} other { DAYS}}"
    )
    assert [tag.get("id") for tag in target] == ["I", "b"] * 2


def test_a_draft_goes_once_its_source_is_not_for_translation(tmp_path):
    pair, source = Pair(tmp_path, "a.xml"), written("strings.xml", a="one", b="two")
    pair.update(source)
    result = pair.update(source.replace('"b"', '"b" translatable="false"'))
    assert result == written("strings.xml", a="ONE")


def test_a_plural_that_is_partly_a_person_s_is_completed_once(tmp_path):
    pair = Pair(tmp_path, "a.po")
    result = pair.update('msgid "day"\nmsgid_plural "days"\nmsgstr[0] "Tag"\nmsgstr[1] ""\n')
    entries = pair.entries
    assert pair.update(refill=["drafts"]) == result and '"DAYS"' in result
    assert pair.entries == entries and not pair.asked


def test_a_catalog_stays_as_its_editor_saved_it(tmp_path):
    pair = Pair(tmp_path, "a.pot")
    template = (
        '#: a.c:1 a.c:2\nmsgid "One two"\nmsgstr ""\n\n#: a.c:3\nmsgid "Three four"\nmsgstr ""\n'
    )
    saved = pair.update(template).replace('"Three four"', '""\n"Three "\n"four"')
    saved = saved.replace(" a.c:2", "\n#: a.c:2").replace("\n", "\r\n")
    pair.target.write_bytes(saved.encode())
    assert pair.update() == saved
    assert "#: a.c:4\r\n" in pair.update(template.replace("a.c:3", "a.c:4")) and not pair.asked
