import csv
import gzip
import io
import os
import threading

import pytest
from helpers import write_lines
from hypothesis import given
from hypothesis import strategies as st

from paec import PaecError
from paec_control.formats import blocks
from paec_control.formats.inputs import read_memories
from paec_control.formats.lines import read_lines

PAIRS = [("Save", "Speichern"), ('Say "hi", please', "Sag „Grüße“"), ('"Up"', '"Hoch"')]
TEXT = "Größe\n\nzwei\u2028drei\x0c\n"


def pairs_of(*paths, languages=("en", "de")):
    return [segment[:2] for memory in read_memories(paths, languages) for segment in memory]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT[:-1].encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        gzip.compress(TEXT.encode(), mtime=0),
    ],
)
@pytest.mark.parametrize("block", [5, 1 << 18])
def test_lines_read_the_same_however_they_were_saved(tmp_path, monkeypatch, data, block):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", block)
    (tmp_path / "f").write_bytes(data)
    assert list(read_lines(tmp_path / "f")) == ["Größe", "", "zwei\u2028drei\x0c"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\nb\nGröße\n".encode("cp1252"), "line 3: not valid UTF-8"),
        ("a\nö".encode()[:-1], "line 2: not valid UTF-8"),
        ("a\nb\n".encode("utf-16-le"), "line 1: a NUL byte"),
        (gzip.compress(b"a\n" * 99, mtime=0)[:-9], "cannot read"),
    ],
)
def test_unreadable_text_is_named(tmp_path, data, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(PaecError, match=message):
        list(read_lines(tmp_path / "f"))


def test_a_named_encoding_is_used(tmp_path):
    (tmp_path / "f").write_bytes("Größe".encode("cp1252"))
    assert list(read_lines(tmp_path / "f", "cp1252")) == ["Größe"]
    with pytest.raises(PaecError, match="unknown encoding 'hex'"):
        list(read_lines(tmp_path / "f", "hex"))


def test_a_pair_is_put_in_order_by_its_suffixes(tmp_path):
    english, german = (
        write_lines(tmp_path / "m.en", ["a"]),
        write_lines(tmp_path / "m.de", ["b", ""]),
    )
    assert pairs_of(english, german) == pairs_of(german, english) == [("a", "b")]
    with pytest.raises(PaecError, match="do not look like en and then de"):
        pairs_of(english, english, german, german)
    with pytest.raises(PaecError, match=r"m\.en has no partner"):
        pairs_of(english)


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ([], "{0}\t{1}"),
        ([], "{0}\t{1}\t\t"),
        (["en\tde"], "{0}\t{1}"),
        (["German\tEnglish"], "{1}\t{0}"),
        (["Our memory", "", "ID\tSource\tTarget\tNote"], "7\t{0}\t{1}\tok"),
        (["Our memory\t", "\t", "fr\tDE-de\ten_GB"], "x\t{1}\t{0}"),
    ],
)
def test_tsv_layouts(tmp_path, top, row):
    path = write_lines(tmp_path / "m.tsv", [*top, *(row.format(*pair) for pair in PAIRS), ""])
    assert pairs_of(path) == PAIRS


CELLS = st.text('ab "\n,', min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.booleans())
def test_a_spreadsheet_s_quoting_is_undone(tmp_path_factory, pairs, quote_all):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, "excel-tab", quoting=quoting).writerows(pairs)
    path = tmp_path_factory.getbasetemp() / "quoted.tsv"
    path.write_bytes(text.getvalue().encode())
    assert pairs_of(path) == pairs


def test_a_quoted_cell_may_hold_a_tab(tmp_path):
    path = write_lines(tmp_path / "m.tsv", ['"a\tb"\tc', 'd\t"e\tf"', "\tg"])
    assert pairs_of(path) == [("a\tb", "c"), ("d", "e\tf"), ("", "g")]


def test_plain_quotation_marks_never_join_rows(tmp_path):
    pairs = [('"Stop', '"Halt'), ("it", "es"), ('now"', 'jetzt"')]
    assert pairs_of(write_lines(tmp_path / "m.tsv", map("\t".join, pairs))) == pairs


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a\tb", "c"], "line 2: expected source, a tab and target, but found 1 column"),
        (["a\tb", "c\td\te"], "line 2: .* 3 columns"),
        (["en\tfr", "a\tb"], "line 1: the header names en, fr, but not de"),
        (["", "\t"], "is empty"),
    ],
)
def test_a_faulty_tsv_is_named(tmp_path, rows, message):
    with pytest.raises(PaecError, match=message):
        pairs_of(write_lines(tmp_path / "m.tsv", rows))


def test_a_tsv_can_come_through_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=write_lines, args=(tmp_path / "pipe", ["a\tb"]), daemon=True).start()
    assert pairs_of(tmp_path / "pipe") == [("a", "b")]
