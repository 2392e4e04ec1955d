import re

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from paec_control.text.boundaries import (
    FINE_TOKENS,
    LETTERS,
    WORDS,
    WORDS_AND_SIGNS,
    count_words,
    join_words,
    split_words,
    unspaced_breaks,
    word_at,
)

PIECES = [*"aÄ²_1 .'-ー𠮷\u200f\u200c\ud800", "ไฟล์", "น้ำ", "文件", "파일", "कमी", "ملف"]
PIECES += ["\U0001f469\U0001f3fd\u200d\U0001f4bb"]  # one emoji
TEXTS = st.lists(st.sampled_from(PIECES)).map("".join)


@pytest.mark.parametrize(
    "cut",
    [
        "打开|PDF|文件",
        "𠮷|ファイル|を|削除",
        "ลบ|ไฟล์|3|รายการ",
        "PDF|파일을| |삭제",
        "फ़ाइलें| |हटाई| |गईं",
        "می\u200cخواهم",
        "l|'|image",
    ],
)
def test_words_of_each_script(cut):
    expected = [word for word in cut.split("|") if word not in " '"]
    assert WORDS.findall(cut.replace("|", "")) == expected


def test_han_is_compared_by_character_and_thai_by_word():
    assert FINE_TOKENS.findall("文件\u200f ลบไฟล์!") == ["文", "件", "ลบ", "ไฟล์", "!"]


def test_words_are_counted_without_spaces():
    assert [count_words(text) for text in ("Ä b", "ลบไฟล์ทั้งหมด แล้ว", "删除文件。")] == [2, 4, 2]
    assert join_words(split_words("删除文件 a b")) == "删除文件 a b"
    assert [word_at("a 删除文件", place) for place in (0, 1, 4, 5)] == ["", "a", "删除", "文件"]


@settings(derandomize=True, max_examples=300)
@given(TEXTS)
def test_no_cut_is_inside_a_character_and_nothing_visible_is_lost(text):
    edges = {0, *(found.end() for found in regex.finditer(r"\X", text))}
    assert edges >= set(unspaced_breaks(text))
    for cutter in (WORDS, LETTERS, WORDS_AND_SIGNS, FINE_TOKENS):
        tokens = list(cutter.finditer(text))
        assert edges >= {edge for token in tokens for edge in token.span()}
        assert [token[0] for token in tokens] == cutter.findall(text)
        assert cutter.sub(lambda token: token[0], text) == text
    invisible = re.compile("[ \u200f\u200c]")
    assert invisible.sub("", "".join(FINE_TOKENS.findall(text))) == invisible.sub("", text)


@settings(derandomize=True, max_examples=200)
@given(st.text("aßÉœ²½_19 .'’-€µº"))
def test_latin_words_are_the_same_beside_another_script(text):
    for cutter in (WORDS, LETTERS, WORDS_AND_SIGNS, FINE_TOKENS):
        assert cutter.findall(f"{text} файл") == [*cutter.findall(text), "файл"]
