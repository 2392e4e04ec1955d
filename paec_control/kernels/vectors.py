"""Vector instructions, written out for LLVM where its vectoriser would make a slower loop."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

LANES = 8
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
FLOATS, INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)


@functools.cache
def has_instructions(*names: str) -> bool:
    """Whether Numba compiles for a processor that has them."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return all(f"+{name}" in features for name in names)


class Code:
    """Writes the body of a Numba intrinsic. Arrays are contiguous, and indexed as if flat."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def index(self, row: Any, width: Any, column: Any = 0) -> Any:
        """`row` × `width` + `column`, of constants or variables."""
        row, width, column = (I64(x) if isinstance(x, int) else x for x in (row, width, column))
        return self.builder.add(self.builder.mul(row, width), column)

    def size(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def pointer(self, array: Any, index: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(array.data, [index]), kind.as_pointer())

    def load(self, array: Any, index: Any, kind: Any) -> Any:
        return self.builder.load(self.pointer(array, index, kind), align=1)

    def store(self, array: Any, index: Any, value: Any) -> None:
        self.builder.store(value, self.pointer(array, index, value.type), align=1)

    def prefetch(self, array: Any, index: Any) -> None:
        """Harmless beyond the array's end."""
        place = self.pointer(array, index, I8)
        self.call("llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))

    def spread(self, value: Any) -> Any:
        vector = ir.VectorType(value.type, LANES)(None)
        first = self.builder.insert_element(vector, value, I32(0))
        return self.builder.shuffle_vector(first, vector, INTEGERS(None))

    def multiply_add(self, first: Any, second: Any, addend: Any) -> Any:
        return self.call("llvm.fmuladd.v8f32", FLOATS, first, second, addend)

    def zeros(self, kind: Any) -> Any:
        """A variable, which LLVM will keep in a register."""
        return cgutils.alloca_once_value(self.builder, kind(None))

    def where(self, variable: Any, value: int) -> Any:
        """What is written within it runs only if the variable has that value."""
        return self.builder.if_then(self.builder.icmp_signed("==", variable, variable.type(value)))

    def loop(self, count: Any) -> Any:
        return cgutils.for_range(self.builder, count)

    def call(self, name: str, result: Any, *values: Any, **options: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values, **options)


def written_by(write: Callable[..., object], result: Any, *kinds: Any) -> tuple[Any, Any]:
    """What an intrinsic returns. `write` gets a `Code`, and then the intrinsic's arguments, with
    the members of a tuple in its place."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> object:
        def unpacked(kinds: Any, values: Any) -> Iterator[Any]:
            for kind, value in zip(kinds, values, strict=True):
                if isinstance(kind, numba.types.BaseTuple):
                    yield from unpacked(kind, cgutils.unpack_tuple(builder, value))
                elif isinstance(kind, numba.types.Array):
                    yield context.make_array(kind)(context, builder, value)
                else:
                    yield value

        return write(Code(builder), *unpacked(kinds, values))

    return result(*kinds), generate
