"""fairseq dictionaries, and how their ids relate to a Hugging Face model's."""

from pathlib import Path

import torch
from fairseq.data import Dictionary

from paec_control.errors import PaecError, first_line
from paec_control.text.vocabulary import Vocabulary


def dictionary_name(language: str) -> str:
    return f"dict.{language}.txt"


def load_dictionary(path: Path) -> Dictionary:
    try:
        return Dictionary.load(str(path))
    except Exception as error:  # fairseq raises the base class for a wrong encoding
        raise PaecError(f"cannot read the dictionary {path}: {first_line(error)}") from error


def vocabulary_of(dictionary: Dictionary) -> Vocabulary:
    special = [dictionary.bos(), dictionary.pad()]
    return Vocabulary(dictionary.symbols, dictionary.unk(), dictionary.eos(), special)


class Renumbering:
    """A vocabulary as a fairseq dictionary, which wants <s>, <pad>, </s> and <unk> first."""

    def __init__(self, vocabulary: Vocabulary, pad: int) -> None:
        self.dictionary = dictionary = Dictionary()
        fixed = {
            pad: dictionary.pad(),
            vocabulary.eos: dictionary.eos(),
            vocabulary.unk: dictionary.unk(),
        }
        ids = [
            fixed[token] if token in fixed else dictionary.add_symbol(piece)
            for token, piece in enumerate(vocabulary.pieces)
        ]
        self.to_fairseq = torch.tensor(ids)
        self.to_model = torch.full((len(dictionary),), vocabulary.unk)
        self.to_model[self.to_fairseq] = torch.arange(len(ids))

    def scores_to_fairseq(self, scores: torch.Tensor) -> torch.Tensor:
        """Reorder the columns of [rows, vocabulary + extra pieces]. Extra pieces stay last."""
        size, extra = len(self.to_fairseq), scores.shape[1] - len(self.to_fairseq)
        result = scores.new_full((len(scores), len(self.to_model) + extra), -torch.inf)
        result[:, self.to_fairseq.to(scores.device)] = scores[:, :size]
        result[:, len(self.to_model) :] = scores[:, size:]
        return result

    def scores_to_model(self, scores: torch.Tensor) -> torch.Tensor:
        return scores[:, self.to_fairseq.to(scores.device)]

    def tokens_to_model(self, tokens: torch.Tensor) -> torch.Tensor:
        size = len(self.to_model)
        known = self.to_model.to(tokens.device)[tokens.clamp(max=size - 1)]
        return known.where(tokens < size, tokens - size + len(self.to_fairseq))
