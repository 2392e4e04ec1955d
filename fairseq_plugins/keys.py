"""Reading the retrieval keys out of an unchanged fairseq model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from fairseq_plugins.wrapped import WrappedModel
from paec_control.errors import PaecError
from paec_control.models.host import resolve_key_layer


def decoder_layers(model: Any) -> Any:
    layers = getattr(getattr(model, "decoder", None), "layers", ())
    if not hasattr(model, "encoder") or not layers or not all(hasattr(x, "fc1") for x in layers):
        raise PaecError(
            f"retrieval needs an encoder-decoder Transformer, and this is a {type(model).__name__}"
        )
    return layers


@contextmanager
def captured_keys(model: Any, key_layer: int) -> Iterator[list[Tensor]]:
    """A list that receives the feed-forward input of that layer, [positions, rows, width]."""
    if isinstance(model, WrappedModel):
        tap = model.decoder.key_tap
    else:
        layers = decoder_layers(model)
        tap = layers[resolve_key_layer(key_layer, len(layers))].fc1
    captured: list[Tensor] = []
    with tap.register_forward_pre_hook(lambda _, inputs: captured.append(inputs[0])):
        yield captured
