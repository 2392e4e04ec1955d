import pytest
import sentencepiece
from helpers import T5, demo_pairs
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import train_sentencepiece

from paec_control.models.loader import load_config_and_tokenizer
from paec_control.models.tokenizer import HuggingFaceTokenizer, TokenizerData
from paec_control.text.normal_forms import normalise
from paec_control.text.oov.restoration import restore
from paec_control.text.oov.spellings import Spellings
from paec_control.text.oov.splitter import STAND_IN, LosslessSplitter
from paec_control.text.oov.unknowns import unknown_at
from paec_control.text.sentences import split_line
from paec_control.text.vocabulary import join_sentencepiece


@pytest.fixture(scope="module")
def tokenizer():
    config, loaded = load_config_and_tokenizer(T5)
    return HuggingFaceTokenizer(TokenizerData.of(loaded), config.vocab_size, config.vocab_size)


def restored(tokenizer, source, output, memory="", language="de"):
    """`output` has ☐ where the model wrote <unk>."""
    spellings, pieces = Spellings(), tokenizer.split_target(memory)
    for position, piece in enumerate(pieces):
        if piece not in tokenizer.target_vocabulary:
            spellings.add(unknown_at(pieces, position, tokenizer.join))
    written = [STAND_IN if piece == "☐" else piece for piece in tokenizer.split_target(output)]
    return restore(tokenizer.split_source(source), written, tokenizer, spellings, language)


@pytest.mark.parametrize(
    "text", ["10⁹ per m², ½ of 5 µg…", "a </s> b <pad><extra_id_0> <unk>", "👩‍💻 {x} ~ \ue000 Ä™"]
)
def test_splitting_loses_nothing(tokenizer, text):
    pieces = tokenizer.split_source(text)
    assert tokenizer.join(pieces) == text
    vocabulary = tokenizer.source_vocabulary
    assert set(vocabulary.ids(pieces)) & vocabulary.special == {vocabulary.unk}


def test_byte_fallback_loses_nothing(tmp_path):
    texts = [source for source, _ in demo_pairs()]
    train_sentencepiece(tmp_path, "bytes", texts, size=400, byte_fallback=True)
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "bytes.model"))
    split = LosslessSplitter(lambda text: processor.encode(text, out_type=str), ["<unk>"])
    assert join_sentencepiece(split("5 € per m² in Łódź")) == "5 € per m² in Łódź"


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Hello {name}!", "Hallo ☐name☐!", "Hallo {name}!"),
        ("Changes to {name}", "☐nderungen an ☐name☐", "Änderungen an {name}"),
        ("Changes ✓", "☐nderungen", "Änderungen ✓"),
        ("No change", "Keine ☐nderung", "Keine Änderung"),
        ("at most ≤ 5 mg", "höchstens ≥ 5 mg", "höchstens ≤ 5 mg"),
        ("at least 5 mg", "≥ 5 mg", "≥ 5 mg"),
        ("5 µg in 2 m²", "in 2 m☐ 5 ☐g", "in 2 m² 5 µg"),
        ("We met in Łódź.", "Wir waren in ☐ód☐.", "Wir waren in Łódź."),
        ("We met in Łódź.", "Wir waren in ód.", "Wir waren in Łódź."),
        ("We met Dvořák.", "Wir trafen ihn.", "Wir trafen ihn Dvořák."),
        ("Hello {name}!", "Hallo name!", "Hallo {name}!"),
        ("🎉 Well done", "Gut gemacht", "🎉 Gut gemacht"),
        ("It takes ~5 days.", "Es dauert 5 Tage.", "Es dauert ~5 Tage."),
        ("Say ‹yes›", "Sag „ja“", "Sag „ja“"),
        ("Say ‹yes›", "Sag 「ja」", "Sag 「ja」"),
        ("Say yes", "Sag ☐ ja", "Sag ja"),
        ("Austria", "☐sterreich", "Österreich"),
        ("Check the oil.", "Das Äl prüfen.", "Das Öl prüfen."),
        ("Open the door", "<ffnen Sie die Tür", "Öffnen Sie die Tür"),
        ("Say yes", "Sag ☐nein☐", "Sag nein"),
        ("Some word", "Ein Äqxzw", "Ein \ufffdqxzw"),
    ],
)
def test_unknown_characters_are_restored(tokenizer, source, output, expected):
    assert restored(tokenizer, source, output, memory="Die Änderungen öffnen") == expected


def test_the_commonest_word_gives_an_unknown_letter(tokenizer):
    output = restored(tokenizer, "About it", "☐ propos. ☐tre na☐f.", language="fr")
    assert output == "À propos. Être naïf."


UNKNOWN = "{}~≥Äř😀²"
WORDS = st.lists(st.sampled_from(["the", "Haus", "a", "5", " ", " ", ".", *UNKNOWN]), max_size=12)


@settings(max_examples=400)
@given(WORDS, WORDS)
def test_every_unknown_character_of_the_source_comes_out(tokenizer, source, output):
    text = normalise("".join(source))
    written = normalise("".join("☐ " if word in UNKNOWN else word for word in output))
    result = restored(tokenizer, text, written)
    assert STAND_IN not in result
    for character in UNKNOWN:
        assert result.count(character) == text.count(character)


def test_only_a_long_line_is_split_and_at_its_sentences():
    def words(text):
        return len(text.split())

    assert split_line("One. Two.", "en", words, 256) == ["One. Two."]
    sentence = "See Art. 5 of the law, e.g. its first part."
    assert split_line(" ".join([sentence] * 12), "en", words, 256) == [sentence] * 12


def test_a_long_sentence_is_cut_at_its_strongest_breaks():
    text = "so; one two, three four five, six seven; eight nine"
    parts = split_line(text, "en", lambda part: len(part.split()), 5)
    assert parts == ["so;", "one two, three four five,", "six seven;", "eight nine"]


@given(st.text('ab .,;!?。"(', min_size=1, max_size=300).map(normalise), st.integers(1, 40))
def test_parts_fit_and_lose_nothing(text, limit):
    parts = split_line(text, "en", len, limit)
    assert all(len(part) <= limit or (part.isascii() and " " not in part) for part in parts)
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
