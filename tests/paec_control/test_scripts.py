"""The pure functions of `text`, in scripts other than Latin."""

import unicodedata

import pytest

from paec_control.text.capitals import all_in_capitals, is_in_capitals
from paec_control.text.fuzzy_repair import changed_words, changes_a_word, repaired
from paec_control.text.line_breaks import Wrap, wrapped
from paec_control.text.markup.arguments import same_arguments
from paec_control.text.markup.marked import Marked
from paec_control.text.markup.marks import find_marks
from paec_control.text.markup.masking import Masked, keyed_texts
from paec_control.text.markup.mnemonics import with_mnemonic, without_mnemonic
from paec_control.text.markup.projection import project
from paec_control.text.markup.unmasking import unmask
from paec_control.text.oov.letters import check_letters
from paec_control.text.oov.typography import Typography
from paec_control.text.punctuation import check_punctuation, with_source_punctuation
from paec_control.text.sentences import join_parts, most_sentences, split_line
from paec_control.text.substitution import adapt
from paec_control.text.term_masks import with_target_terms
from paec_control.text.terms import Glossary
from paec_control.text.values import check_values
from paec_control.text.values.repair import localised, repair_values
from paec_control.text.verbatim import is_verbatim
from paec_control.text.word_masks import hidden
from paec_control.types import Segment, Term


def masked(source):
    marked = Marked(source)
    return Masked(marked, marked.text)


@pytest.mark.parametrize(
    ("language", "term", "text", "found"),
    [
        ("zh", "文件", "打开PDF文件", "文件"),
        ("zh", "PDF", "打开PDF文件", "PDF"),
        ("zh", "PDF 文件", "打开ＰＤＦ文件", None),  # an acronym is matched as it is written
        ("zh", "pdf 文件", "打开ＰＤＦ文件", "ＰＤＦ文件"),
        ("ja", "京都", "東京都に住む", None),
        ("ja", "ユーザー名", "ユーザー名を入力", "ユーザー名"),
        ("th", "ไฟล์", "ลบไฟล์ทั้งหมด", "ไฟล์"),
        ("th", "ตา", "เรียงตามชื่อ", None),
        ("ko", "파일", "파일을 삭제합니다", "파일"),
        ("ko", "삭제", "파일을 삭제합니다", "삭제"),
        ("ko", "파일", "PDF파일에서는", "파일"),
        ("ko", "파일", "파일럿", None),
        ("ar", "ملف", "افتح الملف", "ملف"),
        ("ar", "ملف", "وبالمِلَفّ", "مِلَفّ"),
        ("ar", "ملف", "احذف الملفات", "الملفات"),
        ("ar", "كلمة مرور", "أدخل كلمة المرور", "كلمة المرور"),
        ("ar", "وقت", "اختر وقتاً", "وقت"),
        ("ar", "تاب", "كتاب", None),
        ("he", "קובץ", "שמור את הקובץ", "קובץ"),
        ("tr", "iptal", "İptal et", "İptal"),
        ("tr", "İptal", "işlemi iptal et", "iptal"),
        ("tr", "ışık", "IŞIK", "IŞIK"),
        ("tr", "kir", "kır", None),
        ("hi", "कम", "कमी है", None),
        ("hi", "कम", "कम है", "कम"),
        ("hi", "फ़ाइल", "फ़ाइलें हटाएँ", "फ़ाइलें"),
        ("ru", "отчёт", "Нет отчета", "отчета"),
    ],
)
def test_a_term_is_found_as_a_word(language, term, text, found):
    text, found = (each and unicodedata.normalize("NFC", each) for each in (text, found))
    places = Glossary([Term(term, "x")], language, "en").find(text)
    assert [text[start:end] for start, end, _ in places] == [found] * bool(found)


@pytest.mark.parametrize(
    ("language", "term", "text", "honoured"),
    [
        ("zh", "文件", "打开PDF文件", True),
        ("zh", "PDF文件", "打开 PDF 文件", True),
        ("zh", "文件", "打开文档", False),
        ("ko", "삭제", "파일이 삭제되었습니다", True),
        ("th", "ไฟล", "ลบไฟล์", False),
        ("ar", "ملف", "افتح الملف", True),
        ("ar", "الملف", "اسم للملف", True),
        ("ar", "ملف", "افتح المجلد", False),
        ("hi", "कम", "कमी है", False),
        ("hi", "खाता", "खाते हटाएँ", True),
        ("ru", "учётная запись", "Нет учетной записи", True),
        ("ru", "день", "через 5 дней", True),
        ("ru", "запись", "Нет записки", False),
        ("tr", "ışık", "IŞIK", True),
    ],
)
def test_a_term_is_honoured_in_any_of_its_forms(language, term, text, honoured):
    assert Glossary([], "en", language).honours(text, Term("x", term)) == honoured


def test_a_term_is_replaced_without_its_clitics():
    def rewritten(language, source, text):
        term = Term(source, "file")
        return with_target_terms(text, Glossary([term], language, "en"), [term])[0]

    assert rewritten("ko", "파일", "파일을 삭제") == "Y1을 삭제"
    assert rewritten("ar", "ملف", "وملف") == "و Y1"
    assert Glossary([], "en", "ko").honours("Godot을 열기", Term("Godot", "Godot"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("请访问https://example.com/docs了解详情。", "https://example.com/docs"),
        ("请访问https://example.com/了解详情。", "https://example.com/"),
        ("https://example.com을 방문", "https://example.com"),
        ("ดูที่ www.example.comเพื่อ", "www.example.com"),
        ("见 https://zh.wikipedia.org/wiki/北京。", "https://zh.wikipedia.org/wiki/北京"),
        ("见https://a.cn/文档/1.html?q=北京；好", "https://a.cn/文档/1.html?q=北京"),
        ("راجع https://example.com، ثم", "https://example.com"),
        ("https://example.com\u200f", "https://example.com"),
        ("देखें https://example.com।", "https://example.com"),
        ("共%@个文件", "%@"),
        ("共%count%个", "%count%"),
        ("使用--force选项", "--force"),
        ("名前は:min文字以上", ":min"),
        ("%(名前)sを削除", "%(名前)s"),
        ("约50%的人", None),
        ("بنسبة %٥", None),
    ],
)
def test_markup_ends_where_another_script_begins(text, expected):
    assert [mark.text for mark in find_marks(text)] == [expected] * bool(expected)


def test_a_translation_may_set_its_placeholders_without_spaces():
    assert same_arguments("At least :min letters", "名前は:min文字以上", plural=False)
    assert keyed_texts(Segment("Delete %s", "%sを削除")) == ("Delete X1", "X1を削除")
    assert keyed_texts(Segment("Delete %s", "%s을 삭제"))[1] == "X1을 삭제"


@pytest.mark.parametrize(
    ("output", "hint", "expected"),
    [
        ("ลบไฟล์นี้ทันที", "ไฟล", "ลบ<b>ไฟล์</b>นี้ทันที"),
        ("यह फ़ाइलें हटाएँ", "फ़ाइल", "यह <b>फ़ाइलें</b> हटाएँ"),
        ("立即删除PDF文件吧", "文件", "立即删除PDF<b>文件</b>吧"),
    ],
)
def test_a_tag_goes_around_whole_words(output, hint, expected):
    source = masked("Delete the <b>file</b> now")
    assert source.marked.reveal(project(source, output, {"file": hint})) == expected


def test_a_lost_mask_goes_between_words():
    source = masked("Delete %s now, please")
    text = source.marked.reveal(unmask(source, "ลบไฟล์ทั้งหมดทันที")[0])
    assert text == "ลบไฟล์%sทั้งหมดทันที"


@pytest.mark.parametrize("output", ["تم حذف ١٧ ملفات", "删除了17个文件", "१७ फ़ाइलें हटाईं"])
def test_a_count_s_mask_is_known_in_any_digits(output):
    source = masked("Deleted %d files")
    text, faults = unmask(source, output)
    assert "%d" in source.marked.reveal(text) and not faults
    assert not any(map(str.isdigit, text + hidden(output, {"17"})))


@pytest.mark.parametrize(
    ("language", "old", "stored", "new", "expected"),
    [
        ("ar", "Deleted 5 files", "تم حذف ٥ ملفات", "Deleted 17 files", "تم حذف ١٧ ملفات"),
        ("ar", "It is 2.5 mm", "إنه ٢٫٥ مم", "It is 3.75 mm", "إنه ٣٫٧٥ مم"),
        ("hi", "Page 12", "पृष्ठ १२", "Page 30", "पृष्ठ ३०"),
        ("zh", "Use 5 MB of it", "使用其中5MB的空间", "Use 8 MB of it", "使用其中8MB的空间"),
        ("ja", "Due 25 May 2024", "期限は2024年5月25日", "Due 3 June 2025", "期限は2025年6月3日"),
        ("ja", "Ask Anna for it", "Annaに聞いて", "Ask Maria for it", "Mariaに聞いて"),
    ],
)
def test_a_stored_translation_is_adapted_in_its_own_script(language, old, stored, new, expected):
    assert adapt(new, old, stored, ("en", language)).text == expected


@pytest.mark.parametrize(
    ("language", "english", "right", "wrong"),
    [
        ("zh", "Files up to 5 MB", "最大5MB的文件", "最大5GB的文件"),
        ("zh", "Use IPv4", "使用IPv4地址", "使用IPv6地址"),
        ("zh", "5 March 2024", "2024年3月5日", "2024年5月3日"),
        ("zh", "at 3:30 PM", "下午3:30", "上午3:30"),
        ("zh", "It is -5 °C", "温度为-5°C左右", "温度为5°C左右"),
        ("zh", "100 million people", "1亿人", "1万人"),
        ("ja", "35,000 people", "3万5000人", "3万500人"),
        ("ja", "It is 50%", "５０％です", "５５％です"),
        ("ja", "Wait 5 min", "5分待つ", "5秒待つ"),
        ("ja", "It costs $5", "5ドルです", "5ユーロです"),
        ("ja", "at noon or 6 p.m.", "12時か18時", "12時か17時"),
        ("ko", "in October", "10월에", "11월에"),
        ("th", "It is 12 km", "ระยะ๑๒กิโลเมตรแล้ว", "ระยะ๑๒เมตรแล้ว"),
        ("ar", "on 25 March 2024", "في ٢٥\u200f/٣\u200f/٢٠٢٤", "في ٢٥\u200f/٤\u200f/٢٠٢٤"),
        ("ar", "It is 2.5%", "إنه ٢٫٥٪", "إنه ٢٥٪"),
        ("hi", "Wait 5 min", "५ मिनट रुकें", "५ घंटे रुकें"),
        ("ru", "Take 5 mg", "Примите 5 мг", "Примите 5 г"),
        ("ru", "at 6 p.m.", "в 6 вечера", "в 6 утра"),
    ],
)
def test_values_are_checked_in_both_directions(language, english, right, wrong):
    assert not check_values(english, right, ("en", language))
    assert not check_values(right, english, (language, "en"))
    assert check_values(english, wrong, ("en", language))
    assert check_values(wrong, english, (language, "en"))


@pytest.mark.parametrize(
    ("language", "right", "wrong"),
    [("zh", "删除两个文件", "删除三个文件"), ("ru", "Нет двух файлов", "Нет трёх файлов")],
)
def test_a_number_may_be_spelled_out(language, right, wrong):
    assert not check_values("Delete 2 files", right, ("en", language))
    assert check_values("Delete 2 files", wrong, ("en", language))


def test_a_value_is_written_in_the_digits_of_its_text():
    assert repair_values("Page 1234", "صفحة ١٢٤", ("en", "ar")) == "صفحة ١٢٣٤"
    assert localised("١٢", ("ar", "en")) == "12"


def test_fuzzy_matches_are_repaired_by_whole_words():
    assert repaired("बड़ी फ़ाइल खोलें", "फ़ाइल खोलें", "फ़ाइल हटाएँ") == "बड़ी फ़ाइल हटाएँ"
    assert repaired("कमी है", "कम है", "ठीक है") is None
    assert repaired("请立即打开文件", "打开文件", "删除文件") == "请立即删除文件"
    assert changed_words("कम है", "कमी है") == changed_words("ลบไฟล์ทั้งหมด", "เปิดไฟล์ทั้งหมด") == 1
    assert changes_a_word("打开文件", "打开所有文件")


def test_sentences_are_joined_as_their_script_does():
    assert join_parts(["บันทึกแล้ว", "ปิดได้"], "th") == "บันทึกแล้ว ปิดได้"
    assert join_parts(["保存した。", "閉じる。", "OK.", "Go."], "ja") == "保存した。閉じる。OK. Go."
    assert most_sentences("บันทึกแล้ว ปิดได้", "th") == 2


def test_unspaced_text_is_cut_between_words():
    assert split_line("ลบไฟล์ทั้งหมดทันที", "th", len, 8) == ["ลบไฟล์", "ทั้งหมด", "ทันที"]
    assert wrapped("ลบไฟล์ทั้งหมด", [Wrap(6, "\n")], 0, 10) == "ลบไฟล์\nทั้งหมด"
    assert wrapped("削除。保存", [Wrap(4, "\n")], 0, 10) == "削除。\n保存"


@pytest.mark.parametrize(
    ("language", "text"), [("zh", "删除了3个文件"), ("zh", "是"), ("hi", "हाँ"), ("ko", "3개 삭제")]
)
def test_words_are_not_taken_for_identifiers(language, text):
    assert not is_verbatim(text, (language, "en"))


def test_capitals():
    assert not is_in_capitals("فتح FILE MENU", "ar")
    assert all_in_capitals("iptal", "CANCEL", "tr") == "İPTAL"
    assert all_in_capitals("ακύρωση", "CANCEL", "el") == "ΑΚΥΡΩΣΗ"


def test_mnemonics():
    assert with_mnemonic("開く...", "&o") == "開く(&O)..."
    for label, bare in (("開く(&O)...", "開く..."), ("&Файл", "Файл"), ("_Größe", "Größe")):
        assert without_mnemonic(label)[0] == bare
    assert without_mnemonic("甲&乙") == ("甲&乙", "")


def test_punctuation():
    assert not check_punctuation("Size (in MB)", "大小(MB）")
    assert check_punctuation("Size (in MB)", "大小（MB")
    assert with_source_punctuation("هل أنت متأكد؟\u200f", "Sure?", ("ar", "en")) == "Sure?"
    assert with_source_punctuation("Saved.", "محفوظ ہے", ("en", "ur")) == "محفوظ ہے۔"


class Normalising:
    """As SentencePiece's usual rules do."""

    join = staticmethod("".join)

    def split_target(self, text):
        return list(unicodedata.normalize("NFKC", text).replace("\u200c", " "))


class Lossless(Normalising):
    split_target = staticmethod(list)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("zh", "注意：共1,000个文件（只读），见f(x)，好吗？"),
        ("ja", "本当ですか？12:30です！"),
        ("th", "ทำซ้ำ"),
        ("fa", "من می\u200cخواهم این را"),
        ("ko", "주의: 파일(읽기 전용)"),
    ],
)
def test_what_the_tokenizer_rewrote_is_restored(language, text):
    tokenizer = Normalising()
    written = tokenizer.join(tokenizer.split_target(text))
    assert Typography().restored(written, tokenizer, language) == text


def test_a_model_that_can_write_full_width_marks_is_left_its_choice():
    assert Typography().restored("文件(只读), 好", Lossless(), "zh") == "文件(只读), 好"


def test_the_memory_s_typography_is_kept():
    typography, tokenizer = (
        Typography(["名前: %s (任意)", "いいですか？", "پرونده\u200cای"]),
        Normalising(),
    )
    assert (
        typography.restored("注意: 削除 (一部) する?", tokenizer, "ja")
        == "注意: 削除 (一部) する？"
    )
    assert typography.restored("پرونده ای نیست", tokenizer, "fa") == "پرونده\u200cای نیست"


def test_a_named_placeholder_may_be_used_twice():
    assert same_arguments("Fix %(field)s", "%(field)sを直す。%(field)sは必須", plural=False)
    assert not same_arguments("Fix %s", "%sを直す。%sは必須", plural=False)


def test_a_count_s_mask_is_no_number_of_the_source():
    assert masked("١٧ %d ملفات").text == "١٧ 19 ملفات"


def test_a_lost_letter_is_named_with_its_whole_word():
    assert "“कि\ufffdा”" in check_letters("done", "कि\ufffdा गया")[0].reason
