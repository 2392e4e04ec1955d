"""A recorded computation, and its text in C++."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from esm_sim.compiler.errors import refusal

_ALIGNMENT = 64  # bytes: a cache line
_TYPES = {
    torch.bool: "bool",
    torch.uint8: "uint8_t",
    torch.int8: "int8_t",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
    torch.float32: "float",
    torch.float64: "double",
}


def c_type(dtype: torch.dtype) -> str:
    if dtype not in _TYPES:
        raise refusal(f"{dtype} is not supported: use float32 or float64")
    return _TYPES[dtype]


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


@dataclass(eq=False)
class Buffer:
    """An array of the program. Only ports and the results of branches are written twice."""

    dtype: torch.dtype
    count: int
    scope: object = None  # the block that computes it
    constant: bytes | None = None
    port: str | None = None

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize


class Place(NamedTuple):
    buffer: Buffer
    offset: int = 0  # in elements


class Call(NamedTuple):
    """A kernel's body reads its inputs as a0, a1... and writes its outputs as r0, r1..."""

    body: str
    inputs: tuple[Place, ...]
    outputs: tuple[Buffer, ...]


@dataclass(eq=False)
class Block:
    condition: Place | None = None
    statements: list["Call | Block"] = field(default_factory=list)


class Port(NamedTuple):
    """An array that the caller reads or writes, at a fixed place in the program's memory."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    offset: int  # in bytes


class Program(NamedTuple):
    """Each function takes a block of memory and the constants, both aligned to 64 bytes."""

    source: str
    constants: bytes
    ports: dict[str, Port]
    memory_size: int


def _prune(block: Block, live: set[Buffer]) -> None:
    """Drop each statement that no port depends on."""
    kept: list[Call | Block] = []
    for statement in reversed(block.statements):
        if isinstance(statement, Block):
            _prune(statement, live)
            if statement.statements and statement.condition:
                live.add(statement.condition.buffer)
                kept.append(statement)
        elif any(buffer.port or buffer in live for buffer in statement.outputs):
            live.update(place.buffer for place in statement.inputs)
            kept.append(statement)
    block.statements = kept[::-1]


def _uses(block: Block) -> Iterator[list[Buffer]]:
    """The buffers of each statement, in order."""
    if block.condition:
        yield [block.condition.buffer]
    for statement in block.statements:
        if isinstance(statement, Block):
            yield from _uses(statement)
        else:
            yield [*(place.buffer for place in statement.inputs), *statement.outputs]


def _allocate(uses: list[list[Buffer]], start: int) -> tuple[dict[Buffer, int], int, bytes]:
    """Each buffer's offset, the memory's size and the constants. A buffer that will not be used
    again gives its place to the next of its size, so that the memory stays in cache."""
    last = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = {}
    constants, end = bytearray(), start
    for index, buffers in enumerate(uses):
        own = [buffer for buffer in dict.fromkeys(buffers) if not buffer.port]
        for buffer in (buffer for buffer in own if buffer not in offsets):
            size = _padded(buffer.size)
            if buffer.constant is not None:
                offsets[buffer] = len(constants)
                constants += buffer.constant.ljust(size, b"\0")
            elif free.get(size):
                offsets[buffer] = free[size].pop()
            else:
                offsets[buffer], end = end, end + size
        for buffer in own:
            if last[buffer] == index and buffer.constant is None:
                free.setdefault(_padded(buffer.size), []).append(offsets[buffer])
    return offsets, end, bytes(constants)


def assemble(functions: dict[str, Block], ports: dict[Buffer, tuple[int, ...]]) -> Program:
    """Later functions may read what the first computed, until one of them has run."""
    live: set[Buffer] = set()
    for block in reversed(functions.values()):
        _prune(block, live)
    places, start = {}, 0
    for buffer, shape in ports.items():
        places[str(buffer.port)] = Port(buffer.dtype, shape, start)
        start += _padded(math.prod(shape) * buffer.dtype.itemsize)
    uses = [buffers for block in functions.values() for buffers in _uses(block)]
    offsets, memory_size, constants = _allocate(uses, start)
    kernels: dict[str, int] = {}

    def pointer(place: Place) -> str:
        buffer = place.buffer
        start = places[buffer.port].offset if buffer.port else offsets[buffer]
        base = "m" if buffer.constant is None else "c"
        return f"({c_type(buffer.dtype)}*)({base} + {start + place.offset * buffer.dtype.itemsize})"

    def lines(block: Block) -> Iterator[str]:
        for statement in block.statements:
            if isinstance(statement, Block):
                assert statement.condition is not None
                yield f"  if (*{pointer(statement.condition)}) {{"
                yield from (f"  {line}" for line in lines(statement))
                yield "  }"
                continue
            parameters = [
                f"const {c_type(place.buffer.dtype)}* __restrict a{index}"
                for index, place in enumerate(statement.inputs)
            ] + [
                f"{c_type(buffer.dtype)}* __restrict r{index}"
                for index, buffer in enumerate(statement.outputs)
            ]
            text = f"({', '.join(parameters)}) {{\n{statement.body}\n}}"
            arguments = map(pointer, (*statement.inputs, *map(Place, statement.outputs)))
            yield f"  k{kernels.setdefault(text, len(kernels))}({', '.join(arguments)});"

    definitions = [
        "\n".join([f'extern "C" void {name}(char* m, const char* c) {{', *lines(block), "}"])
        for name, block in functions.items()
    ]
    parts = [f"KERNEL k{number}{text}" for text, number in kernels.items()]
    return Program("\n".join([*parts, *definitions, ""]), constants, places, memory_size)
