"""DeepL's API, through DeepL's own client."""

import re

import deepl
import pytest
import requests
from deepl.api_data import MultilingualGlossaryDictionaryEntries as Entries
from helpers import write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from paec.server import limits
from paec.server.deepl.xml import Tags, XmlDocument
from paec_control.types import Translation

SAVED, GESPEICHERT = "Changes have been saved.", "Änderungen wurden gespeichert."
FRENCH = "Les modifications ont été enregistrées."
PAIR = {"source_lang": "EN", "target_lang": "DE"}


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr(deepl.http_client, "max_network_retries", 0)
    monkeypatch.setattr(deepl.http_client, "min_connection_timeout", 120)


def client_of(server, key="any"):
    return deepl.DeepLClient(key, server_url=server.url, send_platform_info=False)


def test_texts_languages_and_usage(engines, serve):
    server = serve(engines, "key:fx")
    client = client_of(server, "key:fx")
    result = client.translate_text(
        SAVED, source_lang="en", target_lang="fr", formality="prefer_less"
    )
    assert (result.text, result.detected_source_lang, result.billed_characters) == (
        FRENCH,
        "EN",
        24,
    )
    results = client.translate_text([FRENCH, "", SAVED], target_lang="DE", context="A form.")
    assert [each.text for each in results] == ["Aus dem Französischen.", "", GESPEICHERT]
    assert results[0].detected_source_lang == "FR"
    assert [(each.code, each.name) for each in client.get_source_languages()] == [
        ("EN", "English"),
        ("FR", "French"),
    ]
    assert [each.code for each in client.get_target_languages()] == ["DE", "FR"]
    assert len(client.get_glossary_languages()) == 3
    usage = client.get_usage()
    assert usage.character.count == 48 + len(FRENCH) and not usage.any_limit_reached

    with pytest.raises(deepl.AuthorizationException):
        client_of(server, "wrong").get_usage()
    for options, mention in (
        ({"target_lang": "JA"}, "JA is not supported"),
        ({"formality": "less"}, "formality"),
        ({"custom_instructions": ["Be brief"]}, "custom_instructions"),
    ):
        with pytest.raises(deepl.DeepLException, match=f"Bad request, message: .*{mention}"):
            client.translate_text(SAVED, **PAIR | options)


def test_older_clients_send_forms_and_queries(engines, serve):
    url = serve(engines, "k").url
    fields = PAIR | {"auth_key": "k", "text": ["Save", "<a>Save</a><b>Save</b>"], "glossary_id": ""}
    fields |= {"tag_handling": "xml", "ignore_tags": "x, b", "split_sentences": "0"}
    for answer in (
        requests.post(f"{url}/v2/translate", fields),
        requests.get(f"{url}/v1/translate", fields),
    ):
        texts = [each["text"] for each in answer.json()["translations"]]
        assert texts == ["Speichern", "<a>Speichern</a><b>Save</b>"]
    for resource, targets in (("translate_text", ["fr", "de"]), ("write", [])):
        listed = requests.get(f"{url}/v3/languages", {"auth_key": "k", "resource": resource}).json()
        assert [each["lang"] for each in listed if each["usable_as_target"]] == targets


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ('Drop <x id="5"></x> &amp; <g a=">">go</g>!', ['Drop <x id="5"></x> & <g a=">">go</g>!']),
        ("<d>\n<source>One</source> <link>Two</link></d>", ["One", "Two"]),
        ("<par>The firm </par><par>said so.</par>", ["<par>The firm </par><par>said so.</par>"]),
        ("One<cut/>Two <b>three<cut>four</cut></b>", ["One", "Two ", "three", "four"]),
        ("<x>Never <b>this</b></x>", []),
        ("end</b> of &nbsp;it <i>so < 3", ["end</b> of &nbsp;it <i>so < 3"]),
        ("<!-- no --><t><![CDATA[a &amp; b]]></t>", ["a &amp; b"]),
    ],
)
def test_xml_is_cut_into_sentences(text, units):
    document = XmlDocument(text, Tags({"x"}, {"cut"}, {"par"}))
    assert [unit.text for unit in document.units] == units


LEAVES = ["word ", "&lt;", "&#228;", " ", "<e/>", "<!--c-->", "<![CDATA[<raw]]>", "<x>kept</x>"]
TREES = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.builds(
        "<{0}>{1}</{0}>".format, st.sampled_from("gps"), st.lists(inner, max_size=4).map("".join)
    ),
)


@settings(max_examples=100)
@given(st.lists(TREES, max_size=4).map("".join))
def test_all_the_text_of_xml_is_translated_and_no_tag_changes(text):
    def shouted(unit):
        changed = re.sub("word|raw", lambda word: word[0].upper(), unit.text)
        return Translation(changed, codes=tuple(code[:2] for code in unit.codes))

    def parsed(fragment):
        return etree.tostring(etree.fromstring(f"<r>{fragment}</r>"))

    document = XmlDocument(text, Tags({"x"}, {"s"}, {"p"}))
    result = document.filled(list(map(shouted, document.units)))
    assert parsed(result) == parsed(text.replace("word", "WORD").replace("raw", "RAW"))


def test_tags_and_a_glossary_with_a_real_model(server):
    def translated(text, **options):
        return client.translate_text(text, **PAIR, **options).text

    client, text = client_of(server), 'The harbour of <x id="15"></x> is <g id="1">empty</g>.'
    before = translated(text, tag_handling="xml", ignore_tags="x")
    assert re.fullmatch('Der Hafen .*<x id="15"></x> ist <g id="1">leer</g>.', before)
    first, second = (
        client.create_glossary("g", "EN", "DE", {"harbour": t}) for t in ("Port", "Kai")
    )
    result = translated(text, tag_handling="xml", ignore_tags="x", glossary=first)
    assert "Port" in result and '<x id="15"></x>' in result
    assert "Kai" in translated("The harbour is empty.", glossary_ids=[second, first])
    assert translated(text, tag_handling="xml", ignore_tags="x") == before
    page = '<p>{}</p><p translate="no">Save</p>'
    assert translated(page.format(SAVED), tag_handling="html") == page.format(GESPEICHERT)


def test_a_glossary_belongs_to_its_key_and_changes_no_memory(engines, serve, tmp_path):
    keys = (f'{name} = {{ key = "{name}", scopes = ["translate"] }}' for name in "ab")
    file, changes = write_lines(tmp_path / "keys.toml", keys), engines[0].changes()
    client, entries = client_of(serve(engines, key_file=file), "a"), {'5" nail': "Nagel", "ä": "ö"}
    made = client.create_glossary("Tools", "EN", "DE", entries)
    assert (made.name, made.ready, made.entry_count, made.target_lang) == ("Tools", True, 2, "DE")
    assert engines[0].changes() == changes

    restarted = serve(engines[::-1], key_file=file)
    client, stranger = client_of(restarted, "a"), client_of(restarted, "b")
    assert [each.glossary_id for each in client.list_glossaries()] == [made.glossary_id]
    assert client.get_glossary_entries(made) == entries and not stranger.list_glossaries()
    with pytest.raises(deepl.GlossaryNotFoundException):
        stranger.delete_glossary(made)
    with pytest.raises(deepl.DeepLException, match="no such glossary"):
        stranger.translate_text_with_glossary("Save", made)
    with pytest.raises(deepl.DeepLException, match="no dictionary for en to fr"):
        client.translate_text("Save", source_lang="EN", target_lang="FR", glossary=made.glossary_id)
    client.delete_glossary(made)
    with pytest.raises(deepl.GlossaryNotFoundException):
        client.get_glossary(made.glossary_id)


def test_a_multilingual_glossary_spans_the_stores(team, monkeypatch):
    def entries(target):
        return client.get_multilingual_glossary_entries(made, "EN", target).dictionaries[0].entries

    client = client_of(team)
    both = [Entries("EN", "DE", {"a": "b"}), Entries("EN", "FR", {"a": "c"})]
    with pytest.raises(deepl.DeepLException, match="not supported"):
        client.create_multilingual_glossary("Half", [*both, Entries("EN", "JA", {"a": "d"})])
    assert not client.list_multilingual_glossaries()
    made = client.create_multilingual_glossary("All", both)
    assert [each.target_lang for each in made.dictionaries] == ["DE", "FR"]
    client.update_multilingual_glossary_dictionary(made, Entries("EN", "DE", {"x": "y"}))
    client.replace_multilingual_glossary_dictionary(made, Entries("EN", "FR", {"x": "z"}))
    assert (entries("DE"), entries("FR")) == ("a\tb\nx\ty", "x\tz")
    client.update_multilingual_glossary_name(made, "New")
    client.delete_multilingual_glossary_dictionary(made, source_lang="EN", target_lang="DE")
    (listed,) = client.list_multilingual_glossaries()
    assert (listed.name, len(listed.dictionaries)) == ("New", 1)
    for limit in ("GLOSSARIES", "KEY_GLOSSARY_ENTRIES"):
        with monkeypatch.context() as patch, pytest.raises(deepl.QuotaExceededException):
            patch.setattr(limits, limit, 1)
            client.create_multilingual_glossary("More", both)
    client.delete_multilingual_glossary(made)
    assert not client.list_multilingual_glossaries()


def test_entries_are_read_as_people_save_them_or_refused_by_line(team):
    client = client_of(team)
    table = '\ufeff"a, b", c,\r\n\r\nd,e,en,de\r\nd,f,en,fr\r\n'
    made = client.create_glossary_from_csv("g", "EN", "DE", table)
    assert client.get_glossary_entries(made) == {"a, b": "c", "d": "e"}
    client.delete_glossary(made)
    for table in ("a,b\nc", "a,b\na,c", 'a,b\nc,"d\te"', "a,b\nc,"):
        with pytest.raises(deepl.DeepLException, match="line 2"):
            client.create_glossary_from_csv("g", "EN", "DE", table)
