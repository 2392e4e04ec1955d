"""Telling one model from another, whatever it is called and wherever it is kept."""

import hashlib

import torch

from paec_control.text.vocabulary import Vocabulary

_SAMPLED_VALUES = 1024


def fingerprint(model: torch.nn.Module, *vocabularies: Vocabulary) -> str:
    """A hash of the learned weights and the vocabularies. Stores keep it, so it must not change.

    Weights are rounded to float16, so a model is still itself under fairseq's `--fp16`. Their
    names and ties are left out, as libraries change those between releases.
    """
    digests = set()
    for name, parameter in model.named_parameters():
        if name.endswith((".weight", ".bias")) and "embed_positions" not in name:
            bits = parameter.detach().half().flatten().view(torch.int16).cpu().numpy()
            sample = bits[:: len(bits) // _SAMPLED_VALUES + 1].astype("<i2").tobytes()
            total = int(bits.sum(dtype="int64"))
            digests.add(hashlib.sha256(f"{len(bits)} {total}".encode() + sample).digest())
    result = hashlib.sha256(b"".join(sorted(digests)))
    for vocabulary in vocabularies:
        plain = (p for i, p in enumerate(vocabulary.pieces) if i not in vocabulary.special)
        result.update("\n".join(plain).encode())
    return result.hexdigest()[:16]
