"""What a store says about itself."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paec_control.errors import PaecError

FORMAT_VERSION = 1
DATABASE = "store.sqlite"
MODEL_FILES = "model"
CONTENTS = (
    *(DATABASE, "shards/*.npy", "controllers/vanilla.json", "model/dict.*.txt", "model/subwords"),
    *("controllers/*.safetensors", "controllers/.*.partial"),
    *("training/*/*.safetensors", "training/*/.*.partial", "training/lock"),
    *(
        "indexes/*.faiss",
        "indexes/*.json",
        "indexes/*.safetensors",
        "indexes/.*.partial",
        "**/.DS_Store",
    ),
)
"""Patterns of the files that belong to a store."""


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to load the store's model again."""

    name: str
    """A Hugging Face id, or an absolute path."""
    host: str
    """"transformers" or "fairseq"."""
    source_language: str
    target_language: str
    key_layer: int = -1
    options: dict[str, Any] = field(default_factory=dict)
    """The host's own: a task prefix, or how text is tokenised."""


@dataclass(frozen=True)
class ShardInfo:
    name: str
    entries: int
    keys_crc32: int
    entries_crc32: int


@dataclass(frozen=True)
class Manifest:
    model: ModelSpec
    fingerprint: str
    vocabulary_size: int
    unk: int
    key_width: int
    segments: int
    shards: list[ShardInfo]
    default_index: str
    format_version: int = FORMAT_VERSION

    @property
    def entries(self) -> int:
        return sum(shard.entries for shard in self.shards)

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2)

    @classmethod
    def from_json(cls, text: str, store: Path) -> "Manifest":
        try:
            content = json.loads(text)
            check_version(store, content["format_version"], FORMAT_VERSION)
            content["model"] = ModelSpec(**content["model"])
            content["shards"] = [ShardInfo(**shard) for shard in content["shards"]]
            return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(store, "its manifest is unreadable") from error

    def require_model(self, store: Path, name: str, fingerprint: str) -> None:
        """Refuse a model other than the one that made the keys."""
        if fingerprint != self.fingerprint:
            raise PaecError(
                f"{store} was built with {self.model.name} (fingerprint {self.fingerprint}), not "
                f"with {name} (fingerprint {fingerprint}); use that model, or build a new store"
            )


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise PaecError(
            f"{path} has format version {found}, and this release reads up to {supported}; "
            "upgrade paec-esm"
        )


def damaged(store: Path, reason: str) -> PaecError:
    return PaecError(
        f"the store {store} is damaged ({reason}); restore a copy, or run paec build --overwrite"
    )
