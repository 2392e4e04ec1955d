"""Where each Hugging Face model family keeps its weights."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from paec_control.linear import Function, Kernel, fuse, linear
from paec_control.models.network import Attention, Layer, Network, Stack

# T5's positions are relative, so it has no limit of its own. It was trained on this many.
_T5_POSITIONS = 512
_TANH_GELU = functools.partial(F.gelu, approximate="tanh")
_ACTIVATIONS: dict[str, Function] = {
    "relu": F.relu_,
    "gelu": F.gelu,
    "gelu_new": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
    "silu": F.silu,
    "swish": F.silu,
}


def _activation(name: str) -> Function:
    if name in _ACTIVATIONS:
        return _ACTIVATIONS[name]
    from transformers.activations import ACT2FN

    return ACT2FN[name]


def _t5(model: Any, kernel: Kernel) -> Network:
    config, fused_linear = model.config, functools.partial(fuse, kernel)

    def norm(module: Any) -> Function:
        weight = module.weight.detach()
        if weight.is_cpu:
            from paec_control.kernels.norms import rms_norm  # Numba is slow to load

            array = weight.numpy()
            return lambda x: rms_norm(x, array, config.layer_norm_epsilon)
        return lambda x: F.rms_norm(x, weight.shape, weight, config.layer_norm_epsilon)

    def feed_forward(module: Any) -> Function:
        activation, output = _activation(config.dense_act_fn), fused_linear(module.wo)
        if not hasattr(module, "wi_0"):
            widen = fused_linear(module.wi)
            return lambda x: output(activation(widen(x)))
        gate, value = fused_linear(module.wi_0), fused_linear(module.wi_1)
        return lambda x: output(activation(gate(x)) * value(x))

    def layer(block: Any) -> Layer:
        own, last = block.layer[0], block.layer[-1]
        inner = own.SelfAttention
        attention = Attention(
            norm(own.layer_norm), fused_linear(inner.q, inner.k, inner.v), fused_linear(inner.o)
        )
        result = Layer(attention, norm(last.layer_norm), feed_forward(last.DenseReluDense))
        if len(block.layer) == 3:
            inner = block.layer[1].EncDecAttention
            result.source_attention = Attention(
                norm=norm(block.layer[1].layer_norm),
                project=fused_linear(inner.q),
                output=fused_linear(inner.o),
                project_source=fused_linear(inner.k, inner.v),
            )
        return result

    def stack(module: Any) -> Stack:
        embedding = module.embed_tokens.weight.detach()
        return Stack(
            embed=lambda tokens, places: F.embedding(tokens, embedding),
            layers=[layer(block) for block in module.block],
            final_norm=norm(module.final_layer_norm),
            heads=config.num_heads,
            scale=1.0,
            norm_first=True,
            position_bias=_relative_bias(module.block[0].layer[0].SelfAttention),
        )

    decoder, head = stack(model.decoder), fused_linear(model.lm_head)
    scaled = getattr(
        config, "scale_decoder_outputs", config.model_type == "t5" and config.tie_word_embeddings
    )
    scale = config.d_model**-0.5 if scaled else 1.0
    return Network(
        stack(model.encoder), decoder, lambda x: head(decoder.final_norm(x) * scale), _T5_POSITIONS
    )


def _relative_bias(attention: Any) -> Callable[[int], Tensor]:
    """T5's bias for a length, cut from a table that is computed for each power of two.

    Half of the buckets hold one distance each, and the others grow by a constant factor. An encoder
    has such a set for each direction.
    """
    weight, is_causal = attention.relative_attention_bias.weight, attention.is_decoder
    buckets = attention.relative_attention_num_buckets // (1 if is_causal else 2)
    exact, farthest = buckets // 2, attention.relative_attention_max_distance

    @functools.cache
    def table(size: int) -> Tensor:
        ahead = torch.arange(size) - torch.arange(size)[:, None]
        distance = (-ahead).clamp(min=0) if is_causal else ahead.abs()
        share = (distance.clamp(min=exact).float() / exact).log() / math.log(farthest / exact)
        wide = (exact + (share * (buckets - exact)).long()).clamp(max=buckets - 1)
        bucket = distance.where(distance < exact, wide) + (
            0 if is_causal else buckets * (ahead > 0)
        )
        return F.embedding(bucket.to(weight.device), weight).permute(2, 0, 1)[None].contiguous()

    return lambda length: table(max(64, 1 << (length - 1).bit_length()))[:, :, :length, :length]


def _bart_like(model: Any, kernel: Kernel, norm_first: bool, position_offset: int) -> Network:
    fused_linear = functools.partial(fuse, kernel)

    def norm(module: Any) -> Function:
        if module is None:
            return lambda x: x
        weight, bias, epsilon = module.weight.detach(), module.bias.detach(), module.eps
        return lambda x: F.layer_norm(x, weight.shape, weight, bias, epsilon)

    def layer(module: Any) -> Layer:
        own = module.self_attn
        attention = Attention(
            norm=norm(module.self_attn_layer_norm),
            project=fused_linear(own.q_proj, own.k_proj, own.v_proj),
            output=fused_linear(own.out_proj),
        )
        widen, narrow = fused_linear(module.fc1), fused_linear(module.fc2)
        activation = _activation(model.config.activation_function)
        result = Layer(
            attention, norm(module.final_layer_norm), lambda x: narrow(activation(widen(x)))
        )
        if cross := getattr(module, "encoder_attn", None):
            result.source_attention = Attention(
                norm=norm(module.encoder_attn_layer_norm),
                project=fused_linear(cross.q_proj),
                output=fused_linear(cross.out_proj),
                project_source=fused_linear(cross.k_proj, cross.v_proj),
            )
        return result

    def stack(module: Any) -> Stack:
        embedding = module.embed_tokens.weight.detach()
        scale = model.config.d_model**0.5 if model.config.scale_embedding else 1.0
        table = module.embed_positions
        positions = (table.weights if hasattr(table, "weights") else table.weight).detach()
        positions = positions[position_offset:]
        embedding_norm = norm(getattr(module, "layernorm_embedding", None))

        def embed(tokens: Tensor, places: Tensor) -> Tensor:
            return embedding_norm(F.embedding(tokens, embedding) * scale + positions[places])

        attention = module.layers[0].self_attn
        return Stack(
            embed=embed,
            layers=[layer(each) for each in module.layers],
            final_norm=norm(getattr(module, "layer_norm", None)),
            heads=attention.num_heads,
            scale=attention.head_dim**-0.5,
            norm_first=norm_first,
        )

    bias = getattr(model, "final_logits_bias", None)
    head = kernel(model.lm_head.weight.detach(), None if bias is None else bias.flatten())
    decoder = stack(model.model.decoder)
    return Network(
        stack(model.model.encoder),
        decoder,
        lambda x: head(decoder.final_norm(x)),
        model.config.max_position_embeddings,
    )


LAYOUTS: dict[str, Callable[[Any, Kernel], Network]] = {
    "t5": _t5,
    "mt5": _t5,
    "marian": functools.partial(_bart_like, norm_first=False, position_offset=0),
    "m2m_100": lambda model, kernel: _bart_like(model, kernel, True, model.config.pad_token_id + 1),
    "mbart": functools.partial(_bart_like, norm_first=True, position_offset=2),
}
"""By the `model_type` of a model's config. NLLB is an m2m_100."""


@torch.no_grad()
def network_of(model: Any, kernel: Kernel = linear) -> Network:
    return LAYOUTS[model.config.model_type](model, kernel)
