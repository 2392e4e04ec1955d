"""Watches PyTorch compute, and notes each operation that depends on the inputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from esm_sim.compiler import kernels
from esm_sim.compiler.errors import CompileError, refusal
from esm_sim.compiler.operations import translate
from esm_sim.compiler.program import Block, Buffer, Call, Place, Program, assemble

_ACTIVE: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)
_ESCAPES = {
    "numpy",
    "tolist",
    "__array__",
    "__dlpack__",
    "item",
    "__bool__",
    "__float__",
    "__int__",
}


def active_recorder() -> "Recorder | None":
    return _ACTIVE.get()


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _extent(tensor: Tensor) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


class Operand(NamedTuple):
    place: Place
    strides: tuple[int, ...]


class _NoEscape(TorchFunctionMode):
    """A value that left PyTorch would be recorded as a constant."""

    def __init__(self, recorder: "Recorder") -> None:
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name == "one_hot":  # it reads its argument's values, to check them
            count = args[1] if args[1:] else (kwargs or {}).get("num_classes", -1)
            if count > 0:
                return (args[0][..., None] == torch.arange(count)).long()
        if name in _ESCAPES:
            with _disable_current_modes():
                if self._recorder.varies(torch.func.debug_unwrap(args[0])):
                    raise refusal(
                        f"it takes a tensor's value out of PyTorch, by {name.strip('_')}(). Use "
                        "PyTorch operations in place of NumPy, and torch.where in place of `if`"
                    )
        return function(*args, **kwargs or {})


class Recorder(TorchDispatchMode):
    """Declare the inputs with `port`, run code with `record_function`, and `assemble` the program.

    The code runs for real, on the example's values. A tensor's storage stands for a buffer of the
    program, with the same layout, so views need no code.
    """

    def __init__(self) -> None:
        super().__init__()
        self._functions: dict[str, Block] = {}
        self._ports: dict[Buffer, tuple[int, ...]] = {}
        self._blocks: list[Block] = []  # those that are open, the innermost last
        self._buffers: dict[int, Buffer] = {}  # of each storage that depends on the inputs
        self._alive: dict[int, Tensor] = {}  # every storage made here, so no address is reused
        self._shared: set[int] = set()  # the ports' storages
        self._refusal: CompileError | None = None
        self._constants: dict[tuple[torch.dtype, bytes], Buffer] = {}
        self._calls: dict[tuple, tuple[Buffer, ...]] = {}

    def port(self, name: str, example: Tensor) -> Tensor:
        """A copy of `example`, which stands for an array that the program's caller shares."""
        if not example.is_cpu:
            raise CompileError(
                f"a compiled step runs on the CPU, and {name} is on {example.device}"
            )
        tensor = example.detach().clone(memory_format=torch.contiguous_format)
        self._ports[buffer := Buffer(tensor.dtype, tensor.numel(), port=name)] = tuple(tensor.shape)
        self.bind(tensor, buffer)
        self._shared.add(_storage(tensor))
        return tensor

    def record_function(
        self, name: str, run: Callable[[], Sequence[tuple[Tensor, Tensor]]], alone: bool = False
    ) -> None:
        """`run` returns pairs (port, value), which the function writes when it ends.

        Unless it stands `alone`, it runs after the first function, and may use its tensors.
        """
        self._blocks = [*list(self._functions.values())[: 0 if alone else 1], Block()]
        self._functions[name] = self._blocks[-1]
        with self._recording():
            # A value that is itself a port's could be overwritten before it is read.
            writes = [
                (port, value.clone() if self._is_port(value) else value) for port, value in run()
            ]
        for port, value in writes:
            if port.shape != value.shape:
                name = str(self._buffers[_storage(port)].port)
                raise refusal(f"{name} changes shape, from {(*port.shape,)} to {(*value.shape,)}")
            if port.numel():
                self._copy(value, port)

    def branch(
        self, condition: Tensor, taken: Callable[[], list[Tensor]], otherwise: list[Tensor]
    ) -> list[Tensor]:
        """What `taken` gives, run only if `condition` holds, or else `otherwise`."""
        with _disable_current_modes():
            results = [value.clone(memory_format=torch.contiguous_format) for value in otherwise]
            for result, value in zip(results, otherwise, strict=True):
                if result.numel():
                    self.bind(result, Buffer(result.dtype, result.numel(), self._blocks[-1]))
                    self._copy(value, result)
            block = Block(self.operand(condition).place)
        self._blocks[-1].statements.append(block)
        self._blocks.append(block)
        values = taken()
        with _disable_current_modes():
            for result, value in zip(results, values, strict=True):
                if result.numel():
                    self._copy(value, result)
        self._blocks.pop()
        return results

    def assemble(self) -> Program:
        return assemble(self._functions, self._ports)

    def varies(self, tensor: Tensor) -> bool:
        """Whether it depends on the inputs."""
        return tensor.numel() > 0 and _storage(tensor) in self._buffers

    def owns(self, tensor: Tensor) -> bool:
        """Whether the recorded code made it."""
        return not tensor.numel() or (
            _storage(tensor) in self._alive and _storage(tensor) not in self._shared
        )

    def keep_alive(self, tensor: Tensor) -> None:
        self._alive.setdefault(_storage(tensor), tensor)

    def bind(self, tensor: Tensor, buffer: Buffer | None) -> None:
        """From now on, the tensor's storage is `buffer`, or with None a constant."""
        self.keep_alive(tensor)
        self._buffers.pop(_storage(tensor), None)
        if buffer is not None and tensor.numel():
            self._buffers[_storage(tensor)] = buffer

    def operand(self, tensor: Tensor) -> Operand:
        if self.varies(tensor):
            buffer = self._buffers[_storage(tensor)]
            if buffer.dtype != tensor.dtype or not (buffer.port or buffer.scope in self._blocks):
                raise refusal("it reinterprets a tensor, or keeps one from a call that may not run")
            return Operand(Place(buffer, int(tensor.storage_offset())), tensor.stride())
        distinct = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
        packed = distinct.detach().clone(memory_format=torch.contiguous_format)
        values = packed.numpy().tobytes()
        buffer = Buffer(packed.dtype, packed.numel(), constant=values)
        buffer = self._constants.setdefault((packed.dtype, values), buffer)
        return Operand(Place(buffer), packed.expand(tensor.shape).stride())

    def emit(self, body: str, inputs: Sequence[Operand], *outputs: Tensor) -> None:
        """Note a kernel that fills new tensors. One that has already run is not run again."""
        places = tuple(operand.place for operand in inputs)
        key = body, places, *((output.dtype, _extent(output)) for output in outputs)
        if key not in self._calls or self._calls[key][0].scope not in self._blocks:
            buffers = (Buffer(each.dtype, _extent(each), self._blocks[-1]) for each in outputs)
            self._calls[key] = tuple(buffers)
            self._blocks[-1].statements.append(Call(body, places, self._calls[key]))
        for output, buffer in zip(outputs, self._calls[key], strict=True):
            self.bind(output, buffer)

    def rebind(self, target: Tensor, source: Tensor) -> None:
        """`target`'s storage now holds what `source`'s does, in the same layout."""
        self.bind(target, self._buffers.get(_storage(source)) if source.numel() else None)

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        try:
            return translate(self, operation, args, kwargs or {})
        except CompileError as error:
            self._refusal = error
            raise

    def _is_port(self, tensor: Tensor) -> bool:
        return self.varies(tensor) and self._buffers[_storage(tensor)].port is not None

    def _copy(self, source: Tensor, target: Tensor) -> None:
        operand = self.operand(source)
        body = kernels.elementwise("{0}", ["@"], target.shape, [operand.strides], target.stride())
        call = Call(body, (operand.place,), (self._buffers[_storage(target)],))
        self._blocks[-1].statements.append(call)

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """oneDNN, attention and TorchScript would fuse operations into ones that have no kernel."""
        token, fused = _ACTIVE.set(self), torch.backends.mkldnn.enabled
        torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
        try:
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                torch.jit.optimized_execution(False),
                sdpa_kernel(SDPBackend.MATH),
                _NoEscape(self),
                self,
            ):
                yield
        except (RuntimeError, TypeError, IndexError, torch.jit.Error) as error:
            # TorchScript replaces the error of an operation by one of its own.
            cause = str(error).strip().partition("\n")[0]
            raise self._refusal or CompileError(f"cannot compile the step: {cause}") from error
        finally:
            torch.backends.mkldnn.enabled = fused
            _ACTIVE.reset(token)
