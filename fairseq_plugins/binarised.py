"""Reading and writing the data that `fairseq-preprocess` makes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary, data_utils, indexed_dataset

from fairseq_plugins.dictionaries import dictionary_name, load_dictionary
from paec_control.errors import PaecError, first_line
from paec_control.text.vocabulary import Tokenizer
from paec_control.types import Segment


def read_split(
    folder: Path, split: str, languages: tuple[str, str], tokenizer: Tokenizer
) -> Iterator[Segment]:
    """Segments that keep the data's own pieces, so that no second tokenisation can differ."""
    vocabularies = tokenizer.source_vocabulary, tokenizer.target_vocabulary
    sides = []
    for language, vocabulary in zip(languages, vocabularies, strict=True):
        dictionary = load_dictionary(folder / dictionary_name(language))
        if dictionary.symbols != vocabulary.pieces:
            raise PaecError(f"{folder / dictionary_name(language)} is not the model's dictionary")
        sides.append(_open(folder, split, languages, language, dictionary))
    if len(sides[0]) != len(sides[1]):
        raise PaecError(
            f"the {split} split of {folder} has {len(sides[0]):,} lines of {languages[0]} "
            f"but {len(sides[1]):,} of {languages[1]}"
        )
    for number in range(len(sides[0])):
        try:
            source, target = (
                [vocabulary.pieces[i] for i in side[number].tolist() if i != vocabulary.eos]
                for side, vocabulary in zip(sides, vocabularies, strict=True)
            )
        except (IndexError, ValueError) as error:
            raise PaecError(
                f"the {split} split of {folder} is damaged at line {number + 1}"
            ) from error
        texts = tokenizer.join(source), tokenizer.join(target)
        yield Segment(*texts, str(folder / split), number + 1, " ".join(source), " ".join(target))


def _open(
    folder: Path, split: str, languages: tuple[str, str], language: str, dictionary: Dictionary
) -> Any:
    for pair in (languages, languages[::-1]):
        prefix = str(folder / f"{split}.{'-'.join(pair)}.{language}")
        try:
            dataset = data_utils.load_indexed_dataset(prefix, dictionary, combine=True)
        except Exception as error:  # fairseq asserts, NumPy and struct raise
            raise PaecError(f"cannot read {prefix}.idx: {first_line(error)}") from error
        if dataset is not None:
            return dataset
    raise PaecError(
        f"{folder} has no {split}.{'-'.join(languages)}.{language}.idx; "
        "a folder must be data from fairseq-preprocess, and --split one of its splits"
    )


def write_side(prefix: Path, dictionary: Dictionary, lines: Iterable[Sequence[int]]) -> None:
    """Write one language of a split, given the dictionary's ids without the end mark."""
    builder = indexed_dataset.make_builder(f"{prefix}.bin", "mmap", len(dictionary))
    for ids in lines:
        builder.add_item(torch.tensor([*ids, dictionary.eos()]))
    builder.finalize(f"{prefix}.idx")
