"""A backbone on disk."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from esm_sim import storage
from esm_sim.models.attention import AttentiveBackbone, WindowedTransformer
from esm_sim.models.backbone import Backbone, BackboneConfig

BACKBONE_FILE = "backbone.safetensors"
_KIND = "backbone"
ARCHITECTURES = {
    "ssm": Backbone,
    "transformer": WindowedTransformer,
    "ssm-attention": AttentiveBackbone,
}


def save_backbone(folder: Path, backbone: Backbone, record: Mapping[str, Any]) -> None:
    """Store the weights in half precision, with `record`: how they were made."""
    tensors = {name: tensor.half() for name, tensor in backbone.state_dict().items()}
    (name,) = (name for name, kind in ARCHITECTURES.items() if type(backbone) is kind)
    record = {"architecture": name, "config": asdict(backbone.config), **record}
    storage.save_tensors(folder / BACKBONE_FILE, _KIND, tensors, record)


def load_backbone(folder: Path) -> tuple[Backbone, dict[str, Any]]:
    """The frozen backbone, in single precision, and its record."""
    tensors, record = storage.load_tensors(folder / BACKBONE_FILE, _KIND)
    with storage.reading(folder / BACKBONE_FILE):
        backbone = ARCHITECTURES[record.get("architecture", "ssm")](
            BackboneConfig(**record["config"])
        )
        backbone.load_state_dict(tensors)
    return backbone.requires_grad_(False).eval(), record
