"""A checkpoint with BPE codes of its own for each side, as WMT19's English and Russian have."""

import io
import os

import pytest
from helpers import demo_pairs, write_lines
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from paec import PaecError
from paec._hosts import require_fairseq
from paec_control.types import ModelSpec

LANGUAGES = "en", "de"
PAIRS = demo_pairs()[:200]


@pytest.fixture
def folder(tmp_path):
    for language, texts in zip(LANGUAGES, zip(*PAIRS, strict=True), strict=True):
        learn_bpe(io.StringIO("\n".join(texts)), codes := io.StringIO(), 200)
        (tmp_path / f"{language}24k.fastbpe.code").write_text(codes.getvalue(), "utf-8")
        pieces = set(BPE(codes).segment(" ".join(texts)).split())
        write_lines(tmp_path / f"dict.{language}.txt", [f"{piece} 1" for piece in sorted(pieces)])
    (tmp_path / "code.py").write_text("this is not a list of merges\n")
    return tmp_path


def tokenizer_of(folder, **flags):
    require_fairseq("the test")
    from fairseq_plugins.companions import collect
    from fairseq_plugins.dictionaries import load_dictionary, vocabulary_of
    from fairseq_plugins.tokenizer import FairseqTokenizer

    options = collect(folder / "model.pt", LANGUAGES, folder / "kept", tokenizer="none", **flags)
    sides = (vocabulary_of(load_dictionary(folder / f"dict.{each}.txt")) for each in LANGUAGES)
    return FairseqTokenizer(
        ModelSpec("", "fairseq", *LANGUAGES, -1, options), folder / "kept", *sides
    )


@pytest.mark.parametrize("named", [False, True])
def test_each_side_is_split_by_its_own_codes(folder, named):
    files = [folder / f"{language}24k.fastbpe.code" for language in LANGUAGES]
    if named:
        files = [file.rename(folder / name) for file, name in zip(files, "ab", strict=True)]
    flags = {"bpe_codes": os.pathsep.join(map(str, files))} if named else {}
    tokenizer = tokenizer_of(folder, **flags)
    for source, target in PAIRS:
        assert all(piece in tokenizer.source_vocabulary for piece in tokenizer.split_source(source))
        assert all(piece in tokenizer.target_vocabulary for piece in tokenizer.split_target(target))


def test_one_side_s_codes_are_refused_for_the_other(folder):
    (folder / "de24k.fastbpe.code").unlink()
    (folder / "en24k.fastbpe.code").rename(folder / "bpecodes")
    with pytest.raises(PaecError, match=r"bpecodes makes only \d+% of the pieces in dict.de.txt"):
        tokenizer_of(folder)
