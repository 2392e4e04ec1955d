"""The repairs that `compat` applies to fairseq's modules, in memory, as they are imported."""

import argparse
import ast
import collections
import functools
import typing
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any


class _HashableConfigs(SourceFileLoader):
    """Python 3.11 refuses unhashable dataclass defaults, and fairseq nests configs as defaults.

    A `default_factory` would not do: fairseq reads the defaults back from the fields.
    """

    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.ClassDef):
                node.body += ast.parse("__hash__ = object.__hash__").body
        return compile(tree, self.path, "exec", dont_inherit=True)


class _AllowListedCheckpoints(SourceFileLoader):
    """`torch.load` refuses unknown classes. Allow those in checkpoints while one is read."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        load = module.load_checkpoint_to_cpu

        @functools.wraps(load)
        def load_with_allow_list(*args: Any, **kwargs: Any) -> Any:
            import torch

            # Leaving the context removes its entries, so spare those the program added itself.
            present = torch.serialization.get_safe_globals()
            missing = [entry for entry in _checkpoint_classes() if entry not in present]
            with torch.serialization.safe_globals(missing):
                return load(*args, **kwargs)

        vars(module)["load_checkpoint_to_cpu"] = load_with_allow_list


class _NoFusedEncoder(SourceFileLoader):
    """The encoder's fused path calls a private PyTorch operator whose signature has changed."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        layer = module.TransformerEncoderLayerBase
        initialise = layer.__init__

        @functools.wraps(initialise)
        def initialise_unfused(self: Any, *args: Any, **kwargs: Any) -> None:
            initialise(self, *args, **kwargs)
            self.can_use_fastpath = False

        layer.__init__ = initialise_unfused


def _checkpoint_classes() -> list[Any]:
    """The passive containers that fairseq pickles beside the weights, under old names too."""
    import numpy as np
    from fairseq.logging import meters
    from numpy._core.multiarray import _reconstruct, scalar
    from omegaconf import DictConfig, ListConfig, base, nodes

    old_meters = [meters.AverageMeter, meters.StopwatchMeter, meters.TimeMeter]
    return [
        argparse.Namespace,
        collections.defaultdict,
        typing.Any,
        dict,
        list,
        int,
        DictConfig,
        ListConfig,
        base.ContainerMetadata,
        base.Metadata,
        nodes.AnyNode,
        nodes.BooleanNode,
        nodes.FloatNode,
        nodes.IntegerNode,
        nodes.StringNode,
        np.ndarray,
        np.dtype,
        scalar,
        _reconstruct,
        *((maker, f"numpy.core.multiarray.{maker.__name__}") for maker in (scalar, _reconstruct)),
        *(type(np.dtype(name)) for name in ("float32", "float64", "int32", "int64")),
        *old_meters,
        *((meter, f"fairseq.meters.{meter.__name__}") for meter in old_meters),
    ]


_LOADERS = {
    "fairseq.checkpoint_utils": _AllowListedCheckpoints,
    "fairseq.dataclass.configs": _HashableConfigs,
    "fairseq.models.transformer.transformer_config": _HashableConfigs,
    "fairseq.modules.transformer_layer": _NoFusedEncoder,
    "hydra.conf": _HashableConfigs,
}


def repaired_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Find a fairseq module as Python would, and give it the loader that repairs it."""
    spec = PathFinder.find_spec(name, path)
    if spec is not None and spec.origin and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _LOADERS[name](name, spec.origin)
    return spec
