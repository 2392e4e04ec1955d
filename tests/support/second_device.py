"""A second device: a GPU with PAEC_TEST_DEVICE=cuda, or a simulation that is as strict."""

import functools
import os

import torch
from torch._lazy import ts_backend
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# PyTorch's lazy backend lends its name only: by itself it returns some results on the CPU.
DEVICE = torch.device(os.environ.get("PAEC_TEST_DEVICE", "lazy"), 0)
IS_SIMULATED = DEVICE.type == "lazy"
INDEXING = aten.index.Tensor, aten.index_put_.default, aten.index_put.default
start_backend = functools.cache(ts_backend.init)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *call):
        raise AssertionError("a tensor outlived its device")

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a tensor on the device to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()


def each(function, value):
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(each(function, x) for x in value)
    return function(value) if isinstance(value, torch.Tensor) else value


class Device(TorchDispatchMode):
    """Counts the operations there. The simulation computes on the CPU, and as on CUDA, only copies,
    scalars and indices may cross over."""

    operations = 0

    def __enter__(self):
        start_backend()
        return super().__enter__()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, places = kwargs or {}, []
        each(lambda tensor: places.append((tensor.is_cpu, tensor.ndim)), args)
        there, target = not all(is_cpu for is_cpu, _ in places), kwargs.get("device")
        if not (there or (target and target.type == DEVICE.type)):
            return operation(*args, **kwargs)
        self.operations += 1
        if not IS_SIMULATED:
            return operation(*args, **kwargs)
        if operation in INDEXING:
            places = [(tensor.is_cpu, tensor.ndim) for tensor in (args[0], *args[2:3])]
        if there and operation != aten.copy_.default:
            assert not any(is_cpu and ndim for is_cpu, ndim in places), f"{operation} mixes devices"
        held = each(lambda x: x.held if isinstance(x, OnDevice) else x.cpu(), args)
        changes = {"device": torch.device("cpu")} if target else {}
        changes |= {"out": kwargs["out"].held} if "out" in kwargs else {}
        result = operation(*held, **kwargs | changes)
        if operation._schema.is_mutable:
            return kwargs.get("out", args[0])
        if target and target.type == "cpu":
            return result
        return each(OnDevice, result)
