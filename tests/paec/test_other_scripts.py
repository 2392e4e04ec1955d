"""Memories in other scripts, through the commands. The model is tiny, and need not read them."""

import shutil

import polib
import pytest
from helpers import ROOT

from paec import Translator, build_store
from paec_control.store.segments import loose_hash
from paec_control.text.normal_forms import normalise, text_hash
from paec_control.text.plurals import usual_forms

MEMORIES = {
    "ar": {"Deleted 5 files": "تم حذف ٥ ملفات", "Hello %(name)s": "\u200fمرحبا %(name)s"},
    "zh-TW": {"Deleted 5 files": "已刪除5個檔案", "Hello %(name)s": "%(name)s，你好（%(name)s）"},
}


def catalog(path, language, entries):
    file = polib.POFile()
    file.metadata = {"Language": language, "Content-Type": "text/plain; charset=UTF-8"}
    file.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in entries.items())
    file.save(path)
    return path


@pytest.fixture
def build(tiny_model, tmp_path):
    def make(language, memory):
        options = {"model": tiny_model, "prefix": "", "skip_model_check": True}
        store = tmp_path / "store"
        build_store(store, memory, source_language="en", target_language=language, **options)
        return store

    return make


@pytest.mark.parametrize(
    ("language", "adapted"),
    [
        ("ar", ["تم حذف %d ملفات", "تم حذف ١٢ ملفات"]),
        ("zh-TW", ["已刪除%d個檔案", "已刪除12個檔案"]),
    ],
)
def test_a_catalog_comes_back_and_is_adapted(build, tmp_path, language, adapted):
    memory = MEMORIES[language]
    store = build(language, catalog(tmp_path / "memory.po", language, memory))
    with Translator(store) as translator:
        blank = catalog(tmp_path / "blank.po", language, dict.fromkeys(memory, ""))
        translator.translate_file(blank, filled := tmp_path / "filled.po")
        assert {entry.msgid: entry.msgstr for entry in polib.pofile(filled)} == memory
        assert translator.translate(["Deleted %d files", "Deleted 12 files"]) == adapted


def test_a_form_for_few_numbers_may_say_its_count_in_words(build, tmp_path):
    def plural(path, *entries):
        file = polib.pofile(catalog(path, "ar", {}))
        file.metadata["Plural-Forms"] = str(usual_forms("ar"))
        for noun, forms in entries:
            source = {"msgid": f"%(n)d {noun}", "msgid_plural": f"%(n)d {noun}s"}
            forms = dict(enumerate(forms))
            file.append(polib.POEntry(**source, msgstr_plural=forms, flags=["python-format"]))
        file.save()
        return path

    right = ["لا نتائج", "نتيجة واحدة", "نتيجتان", "%(n)d نتائج", "%(n)d نتيجة", "%(n)d نتيجة"]
    wrong = ["لا ملفات", "ملف واحد", "ملفان", "عدة ملفات", "%(n)d ملفا", "%(n)d ملف"]
    empty = [""] * 6
    store = build("ar", plural(tmp_path / "memory.po", ("result", right), ("file", wrong)))
    with Translator(store) as translator:
        blank = plural(tmp_path / "blank.po", ("result", empty), ("file", empty))
        translator.translate_file(blank, filled := tmp_path / "filled.po")
    assert [list(e.msgstr_plural.values()) for e in polib.pofile(filled)] == [right, empty]


def test_a_file_in_another_script_stays_out_of_a_store(cli, build, tmp_path):
    store = build("sr@latin", catalog(tmp_path / "a.po", "sr_Latn", {"File": "Datoteka"}))
    cyrillic = catalog(tmp_path / "b.po", "sr", {"Edit": "Уреди"})
    cli("add", store, cyrillic).assert_refused("b.po", "sr@latin")


def test_an_old_store_matches_a_source_with_direction_marks(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/paec_v1", tmp_path / "v1"))
    with Translator("t5-store") as translator:
        record = translator.assess("\u200fOpen the \u2066page\u2069")
    assert (record["translation"], record["status"]) == ("Seite öffnen", "ok")


def test_the_hashes_that_stores_keep_are_unchanged():
    text = "\u200fफ़ाइलें ١٢ น้ำ ＰＤＦ文件"
    assert (loose_hash(text), text_hash(normalise(text))) == (
        6907415195637236739,
        8452577297555290866,
    )
