"""What a store says about itself."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from paec_control.errors import PaecError
from paec_control.store.schema import FORMAT_VERSION, migrated_manifest
from paec_control.types import ModelSpec

DATABASE = "store.sqlite"
MODEL_FILES = "model"
UNFINISHED = "unfinished"
"""A file that is there while a build is, and holds a digest of what is being built."""
BUILT = (
    DATABASE,
    f"{DATABASE}-journal",
    "shards/*.npy",
    "model/dict.*.txt",
    "model/subwords*",
    "controllers/vanilla.json",
    "controllers/risk.json",
    "controllers/prompt.json",
    "training/*/*.safetensors",
    "training/lock",
    "indexes/*",
    "**/.*.partial",
    "**/.DS_Store",
)
"""Patterns of the files that a rebuild makes anew, or does without."""
KEPT = ("controllers/*.safetensors", "controllers/calibration.json")
"""Patterns of the files that hold people's work, which a rebuild carries over."""


@dataclass(frozen=True)
class ShardInfo:
    name: str
    entries: int = 0
    keys_crc32: int = 0
    entries_crc32: int = 0


@dataclass(frozen=True)
class Manifest:
    model: ModelSpec
    fingerprint: str
    vocabulary_size: int
    unk: int
    key_width: int
    segments: int
    shard: ShardInfo
    default_index: str | None = None
    """None follows the size."""
    memory_budget: float | None = None
    """Gigabytes, which the index is shaped to."""
    lazy: bool = False
    """Segments get their keys only when a job chooses them, and there is no index of the keys."""
    revision: int = 0
    format_version: int = FORMAT_VERSION

    @property
    def entries(self) -> int:
        return self.shard.entries

    @property
    def key_space(self) -> str:
        """What keys and trained controllers are tied to."""
        return f"{self.fingerprint}/{self.model.key_layer}"

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2)

    @classmethod
    def from_json(cls, text: str, store: Path) -> "Manifest":
        try:
            content = json.loads(text)
            check_version(store, content["format_version"], FORMAT_VERSION)
            content = migrated_manifest(content)
            content["model"] = ModelSpec(**content["model"])
            content["shard"] = ShardInfo(**content["shard"])
            return cls(**content)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(store, "its manifest is unreadable") from error

    def require_model(self, store: Path, name: str, fingerprint: str) -> None:
        """Refuse a model other than the one that made the keys."""
        if fingerprint != self.fingerprint:
            raise PaecError(
                f"{store} was built with {self.model.name} (fingerprint {self.fingerprint}), not "
                f"with {name} (fingerprint {fingerprint}); use that model, or run paec rekey"
            )


def check_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise PaecError(
            f"{path} has format version {found}, and this release reads up to {supported}; "
            "upgrade paec-esm"
        )


class DamagedStore(PaecError):
    pass


def damaged(store: Path, reason: str) -> DamagedStore:
    return DamagedStore(
        f"the store {store} is damaged ({reason}); restore a copy, or run paec build --overwrite"
    )
