"""Translating real text with t5-small."""

import gzip
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import polib
import pytest
import transformers
from helpers import BIN, T5, new_sentences, run, write_lines
from lxml import etree

from paec import Controller, PaecError, Translator

NEW = [source for source, _ in new_sentences(10)]


@pytest.fixture(scope="module")
def translator(t5_store):
    return Translator(t5_store)


@pytest.fixture(scope="module")
def alone(t5_store):
    return Translator(t5_store, controller="none")


def test_the_memory_s_wording_reaches_new_text(t5_store, alone):
    source = "The dashboard is not empty."
    trusting = Translator(t5_store, mix_weight=0.6, temperature=50)
    assert "Schaltzentrale" in trusting.translate(source)
    assert "Schaltzentrale" not in alone.translate(source)


def test_none_equals_transformers_generate(alone):
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    prompts = [f"translate English to German: {line}" for line in NEW]
    tokens = model.generate(**tokenizer(prompts, padding=True, return_tensors="pt"), max_length=60)
    expected = tokenizer.batch_decode(tokens, skip_special_tokens=True)
    outputs = [re.sub("[ÄÖ]", "", line) for line in alone.translate(NEW)]  # t5-small lacks these
    assert outputs == [" ".join(line.split()) for line in expected]


def test_a_weight_of_zero_is_the_model_alone(t5_store, alone):
    lines = [*NEW[:3], "The dashboard is empty."]
    assert Translator(t5_store, mix_weight=0).translate(lines) == alone.translate(lines)


@pytest.mark.parametrize("beam", [1, 4])
def test_batch_size_changes_no_translation(t5_store, beam):
    singly, together = (Translator(t5_store, beam=beam, batch_size=size) for size in (1, 7))
    assert singly.translate(NEW) == together.translate(NEW)


def test_letters_of_the_memory_come_out_whole(translator):
    for line in translator.translate(["Changes have not been saved.", "Review all changes."]):
        assert "Änderungen" in line


@pytest.mark.parametrize(
    ("source", "kept"),
    [
        ("Hello {name}, you have ~5 new messages 🎉", ["{name}", "~5", "🎉"]),
        ("Mr Dvořák lives in Łódź.", ["Dvořák", "Łódź"]),
        ("Give 5 µg per m² if the count is < 10⁹.", ["µg", "m²", "<", "10⁹"]),
        ("The word </s> is not the end of this line.", ["</s>", "Ende"]),
        ("The dose must be ≤ 5 mg.", ["≤ 5 mg"]),
    ],
)
def test_characters_of_the_source_survive(translator, alone, source, kept):
    for output in (translator.translate(source), alone.translate(source)):
        assert [part for part in kept if part not in output] == []
        assert "≥" not in output


def test_layout_is_kept(translator):
    text = (
        "  The dashboard  is empty. \r\n\n \n***\n日本語\n"
        "Discard your changes\tThe dashboard is empty."
    )
    assert translator.translate(text) == (
        "  Die Schaltzentrale ist leer. \r\n\n \n***\n日本語\n"
        "Ihre Änderungen verwerfen\tDie Schaltzentrale ist leer."
    )
    assert translator.translate([]) == []


def test_a_long_line_is_never_cut_off(translator):
    numbers = range(101, 171)
    output = translator.translate(" ".join(f"The room {n} is free today." for n in numbers))
    assert [int(word) for word in output.split() if word.isdigit()] == list(numbers)


def test_a_short_line_keeps_all_its_sentences(translator, alone):
    line = "The file was not found. Please try again. If it fails, call 112. Thank you."
    for output in (translator.translate(line), alone.translate(line)):
        assert [word for word in ("Datei", "112", "ank") if word not in output] == []


def test_a_very_long_address_is_copied(alone):
    url = "https://example.org/" + "x7Qz/" * 40
    output = alone.translate(f"Please see {url} for the details.")
    assert f" {url} " in output
    assert not output.endswith("for the details.")


def test_what_retrieval_leaves_without_a_word_goes_to_the_model_alone(t5_store, alone):
    class Silencing(Controller):
        def weigh(self, observation, neighbours):
            neighbours.tokens[:] = 1 if observation.tokens.shape[1] else 5  # "." and then "</s>"
            return neighbours.softmax(1)

    assert Translator(t5_store, controller=Silencing).translate(NEW[1]) == alone.translate(NEW[1])


def test_threads_can_share_a_translator(translator):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(translator.translate, NEW[:3])) == translator.translate(NEW[:3])


def test_misuse_from_python_is_named(tiny_store):
    with pytest.raises(PaecError, match="beam must be"):
        Translator(tiny_store, beam=0)
    with Translator(tiny_store) as translator:
        for text, message in ((5, "got int"), (["a", None], "text 2"), ("\udc80", "surrogate")):
            with pytest.raises(PaecError, match=message):
                translator.translate(text)
    with pytest.raises(PaecError, match="closed"):
        translator.translate("a")


def test_a_file_comes_out_line_for_line(cli, t5_store, translator, tmp_path):
    lines = [NEW[0], "", "Discard your changes", f"{NEW[1]}\u2028{NEW[2]}", ""]
    source, output, stats = write_lines(tmp_path / "in", lines), tmp_path / "out", tmp_path / "s"
    assert cli("translate", t5_store, "-o", output, source, "--stats", stats).out == ""
    assert output.read_text("utf-8").splitlines() == translator.translate(lines)
    counts = json.loads(stats.read_text())
    assert (counts["sentences"], counts["exact_matches"], counts["retrieval_rate"]) == (5, 1, 1)
    assert counts["tokens"] > 10
    assert counts["decode_seconds"] > 0


def test_standard_input_streams(t5_store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with (
        subprocess.Popen([BIN / "paec", "translate", t5_store], **pipes) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            for line, answer in (
                ("Thank you very much.", "Dank"),
                ("Discard your changes", "Änder"),
            ):
                print(line, file=process.stdin, flush=True)
                assert answer in pool.submit(process.stdout.readline).result(timeout=300)
        finally:
            process.stdin.close()
    assert process.returncode == 0


def test_bad_input_loses_nothing(cli, tiny_store, tmp_path):
    source, output = write_lines(tmp_path / "in", ["a"]), write_lines(tmp_path / "out", ["old"])
    (tmp_path / "latin").write_bytes(b"a\n\xe4\n")
    for arguments, mention in [
        ([tmp_path / "latin", "-o", output], "latin, line 2"),
        ([tmp_path / "gone", "-o", output], "gone"),
        ([output, "-o", output], "already an input"),
        ([source, "-o", tmp_path / "no/out"], "no folder"),
        ([source, "-o", tiny_store / "store.sqlite"], "inside the store"),
        ([source, "--controller", "best"], "none, vanilla"),
        ([source, "--controller", "nowhere:Class"], "nowhere"),
        ([source, "--controller", "json:JSONDecoder"], "subclass of paec.Controller"),
        ([source, "--beam", "0"], "--beam"),
    ]:
        cli("translate", tiny_store, *arguments).assert_refused(mention)
    cli("translate", tmp_path / "none", source).assert_refused("there is no store")
    assert output.read_text() == "old\n"


CATALOG = r"""msgid ""
msgstr "Content-Type: text/plain; charset=UTF-8\n"

msgid "Discard your changes"
msgstr ""

msgid "The dashboard is not empty."
msgstr ""

#, c-format
msgid "%s has %d page.\n"
msgid_plural "%s has %d pages.\n"
msgstr[0] ""
msgstr[1] ""
"""
XLIFF = """<xliff version="1.2"><file source-language="en" target-language="{}"><body>
<trans-unit id="1"><source>Open the <g id="1">small</g> door.</source></trans-unit>
</body></file></xliff>"""


def test_a_folder_of_files(cli, t5_store, tmp_path):
    site, output = tmp_path / "site", tmp_path / "site/de"
    (site / "po").mkdir(parents=True)
    (site / "po/app.pot").write_text(CATALOG)
    (site / "app.xlf").write_text(XLIFF.format("de-DE"))
    (site / "index.html").write_text("<html lang=en><p title='Thank you'>The dashboard is empty.")
    (site / "notes.txt.gz").write_bytes(gzip.compress(b"Discard your changes\n"))
    (site / "logo.png").write_bytes(b"\0")
    result = cli("translate", t5_store, site, "-o", output, "--stats", tmp_path / "stats")
    assert "Translated 8 segments in 4 files, 3 by an exact match" in result.err
    assert json.loads((tmp_path / "stats").read_text())["failed"] == 0

    exact, near, plural = polib.pofile(output / "po/app.po")
    assert exact.msgstr == "Ihre Änderungen verwerfen"
    assert exact.tcomment.startswith("paec: exact match\npaec: ok, risk 0.0")
    assert near.tcomment.startswith("paec: machine translation, nearest match 83%\npaec: review, ")
    assert "Seiten" in plural.msgstr_plural[1]
    assert exact.fuzzy and near.fuzzy and plural.fuzzy
    if shutil.which("msgfmt"):
        run("msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", output / "po/app.po")
    target = etree.parse(output / "app.xlf").find(".//target")
    assert [tag.tag for tag in target] == ["g"]
    assert "Tür" in "".join(target.itertext())
    page = (output / "index.html").read_text()
    assert re.fullmatch("<html lang=\"de\"><p title='.*Dank.*'>Die Schaltzentrale ist leer.", page)
    assert gzip.decompress((output / "notes.txt.gz").read_bytes()).decode() == f"{exact.msgstr}\n"


def test_one_faulty_file_stops_a_folder_before_anything_is_written(cli, tiny_store, tmp_path):
    (site := tmp_path / "site").mkdir()
    cli("translate", tiny_store, site, "-o", tmp_path / "out").assert_refused("holds no .txt")
    write_lines(site / "a.txt", ["a"])
    (site / "b.xlf").write_text(XLIFF.format("fr"))
    for arguments, mention in [
        ([site, "-o", tmp_path / "out"], "b.xlf: its target language is 'fr'"),
        ([site], "-o FOLDER"),
        ([site, "-o", site], "already an input"),
        ([write_lines(tmp_path / "a.docx", [])], "as a Word document"),
    ]:
        cli("translate", tiny_store, *arguments).assert_refused(mention)
    assert not (tmp_path / "out").exists()


def test_a_glossary_from_a_file_or_a_dict(cli, t5_store, tmp_path):
    source = write_lines(tmp_path / "in.txt", ["Open the folder in Finder."])
    terms = write_lines(tmp_path / "terms.csv", ["en;de", "folder;Mappe", "Finder;"])
    flags = ["--glossary", terms, "--stats", tmp_path / "stats.json"]
    output = cli("translate", t5_store, source, *flags).out
    assert "Mappe" in output and "Finder" in output
    assert json.loads((tmp_path / "stats.json").read_text())["glossary_honoured"] == 2
    with Translator(t5_store, glossary={"folder": "Mappe", "Finder": ""}) as translator:
        assert translator.translate_file(source, tmp_path / "out.txt")["translated"] == 1
        assert translator.explain("Open the folder in Finder.")["translation"] == output.strip()
    assert (tmp_path / "out.txt").read_text("utf-8") == output
    cli("translate", t5_store, source, "--glossary", tmp_path / "no.csv").assert_refused("no.csv")
