"""Each PyTorch operation as a kernel, or else as simpler operations."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from esm_sim.compiler import kernels
from esm_sim.compiler.decompositions import decomposition_of
from esm_sim.compiler.errors import refusal
from esm_sim.compiler.program import c_type

if TYPE_CHECKING:
    from esm_sim.compiler.recorder import Recorder

_LIBM = (
    "acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp2 floor lgamma log log10 log1p "
    "log2 sin sinh sqrt tan trunc"
)
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPERATORS = _COMPARISONS | {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
# {0}, {1}... are the operation's arguments, each in the type that it computes in.
_FORMULAS = {
    **{name: f"{name}({{0}})" for name in _LIBM.split()},
    **{name: f"{name}_of({{0}})" for name in ("exp", "expm1", "tanh")},
    **{
        name: f"{name}({{0}}, {{1}})"
        for name in ("atan2", "copysign", "fmax", "fmin", "fmod", "hypot", "pow")
    },
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _OPERATORS.items()},
    **dict.fromkeys(("clone", "_to_copy", "convert_element_type"), "{0}"),
    "abs": "magnitude({0})",
    "bitwise_not": "sizeof({0}) == sizeof(bool) ? !{0} : -{0} - 1",
    "div": "quotient({0}, {1})",
    "isfinite": "magnitude({0}) < INFINITY",
    "isinf": "magnitude({0}) == INFINITY",
    "isnan": "{0} != {0}",
    "logical_not": "!{0}",
    "maximum": "larger({0}, {1})",
    "minimum": "smaller({0}, {1})",
    "neg": "-{0}",
    "reciprocal": "1 / {0}",
    "remainder": "modulo({0}, {1})",
    "round": "nearbyint({0})",
    "rsqrt": "1 / sqrt({0})",
    "sigmoid": "1 / (1 + exp_of(-{0}))",
    "sign": "({0} > 0) - ({0} < 0)",
    "signbit": "signbit(double({0}))",
    "where": "{0} ? {1} : {2}",
}
# The start of each reduction, where not its first element, and its update.
_REDUCTIONS = {
    "sum": ("0", "s + x"),
    "prod": ("1", "s * x"),
    "any": ("0", "s | x"),
    "amax": (None, "larger(s, x)"),
    "amin": (None, "smaller(s, x)"),
}
# These only move elements of their first argument, and of the others listed.
_MOVES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        "cat stack flip roll repeat tril triu diag_embed index index_select gather slice_backward "  # noqa: SIM905
        "select_backward diagonal_backward reflection_pad1d replication_pad1d".split(),
        (0,),
    ),
    **dict.fromkeys(("slice_scatter", "select_scatter", "as_strided_scatter"), (0, 1)),
}
_SHAPE_ONLY = ("_like", "new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided")
_CHECKS = ("_linalg_check_errors", "_assert_async", "_assert_tensor_metadata")


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _storages(tensors: list[Tensor]) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel()}


def translate(recorder: "Recorder", operation: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Run one operation, and note what the program must do for it."""
    name, inputs = operation.overloadpacket.__name__, tensors_in([*args, *kwargs.values()])
    varies = any(map(recorder.varies, inputs))
    if torch.Tag.nondeterministic_seeded in operation.tags and name.startswith(
        ("rand", "bernoulli", "normal", "uniform", "multinomial", "exponential", "native_dropout")
    ):
        raise refusal(f"it draws random numbers, by {name}")
    if torch.Tag.inplace_view in operation.tags or name in _CHECKS:
        return None if name in _CHECKS else operation(*args, **kwargs)
    if operation._schema.is_mutable:
        target = kwargs.get("out", args[0])
        if not all(map(recorder.owns, tensors_in(target))):
            raise refusal(f"it changes in place, by {name}, a tensor that outlives the step")
        return (
            _in_place(recorder, operation, args, kwargs) if varies else operation(*args, **kwargs)
        )
    if not varies or name.endswith(_SHAPE_ONLY):
        result = operation(*args, **kwargs)
        for tensor in tensors_in(result):
            if not _storages([tensor]) & _storages(inputs) or name == "lift_fresh":
                recorder.keep_alive(tensor.zero_() if "empty" in name else tensor)
        return result
    with recorder:
        if (result := operation.decompose(*args, **kwargs)) is not NotImplemented:
            return result
    if name == "_local_scalar_dense":
        raise refusal("it reads a tensor's value in Python. Use torch.where in place of `if`")
    indices = tensors_in(args[1]) if name == "index" else []
    masks = [each for each in indices if each.dtype == torch.bool and recorder.varies(each)]
    if masks or (torch.Tag.dynamic_output_shape in operation.tags and not indices):
        raise refusal("a shape depends on the data, as after indexing by a mask. Use torch.where")
    result = operation(*args, **kwargs)
    storages = _storages(tensors_in(result))
    if storages & _storages(inputs) or (tensors_in(result) and not storages):  # a view, or empty
        return result
    if (kernel := _kernel_for(recorder, name, args, kwargs)) is not None:
        kernel(recorder, operation, args, kwargs, result)
        return result
    if (simpler := decomposition_of(operation)) is None:
        raise refusal(f"the operation {operation} is not supported")
    with recorder:
        recorded = simpler(*args, **kwargs)
    return _laid_out_as(recorder, recorded, result)


def _laid_out_as(recorder: "Recorder", result: Any, expected: Any) -> Any:
    """A decomposition may give a view or other strides, and callers rely on the operation's own."""
    if isinstance(result, tuple | list):
        pairs = zip(result, expected, strict=True)
        return type(expected)([_laid_out_as(recorder, *pair) for pair in pairs])
    if not (isinstance(result, Tensor) and expected is not None and result.numel()):
        return expected if result is None else result
    if not recorder.varies(result):
        recorder.keep_alive(expected)
    elif _fills(result, expected):
        recorder.rebind(expected, result)
    else:
        _elementwise(recorder, "{0}", [result.view(expected.shape)], expected.dtype, expected)
    return expected


def _fills(tensor: Tensor, other: Tensor) -> bool:
    """Whether the two fill their storages alike."""

    def layout(each: Tensor) -> tuple:
        strides = [
            stride for stride, size in zip(each.stride(), each.shape, strict=True) if size > 1
        ]
        return (
            each.dtype,
            each.shape,
            strides,
            each.storage_offset(),
            each.untyped_storage().nbytes(),
        )

    return layout(tensor) == layout(other) and tensor.untyped_storage().nbytes() == tensor.nbytes


def _in_place(recorder: "Recorder", operation: Any, args: tuple, kwargs: dict[str, Any]) -> Tensor:
    """Buffers never change, so the target's whole storage becomes a new one."""
    name, target = operation.overloadpacket.__name__, kwargs.get("out", args[0])
    pure = getattr(torch.ops.aten, name.removesuffix("_"), None)
    if pure is None or not isinstance(target, Tensor):
        raise refusal(f"the operation {operation} is not supported")
    count = target.untyped_storage().nbytes() // target.element_size()
    with recorder:
        options = {key: value for key, value in kwargs.items() if key != "out"}
        value = args[1] if name == "copy_" else pure(*args, **options)
        whole, layout = (
            target.as_strided([count], [1], 0),
            (target.shape, target.stride(), target.storage_offset()),
        )
        value = value.to(target.dtype).expand(target.shape)
        changed = value if _fills(value, target) else whole.as_strided_scatter(value, *layout)
    target.copy_(value)
    recorder.rebind(target, changed)
    return target


def _kernel_for(recorder: "Recorder", name: str, args: tuple, kwargs: dict) -> Callable | None:
    if name in _FORMULAS:
        plain = kwargs.get("alpha", 1) == 1 and not (
            kwargs.get("rounding_mode") or kwargs.get("decimals")
        )
        return _pointwise if plain else None
    if name in _MOVES:
        others = [each for index, each in enumerate(args) if index not in _MOVES[name]]
        if not any(map(recorder.varies, tensors_in(others))):
            return _moves
    if name in _REDUCTIONS:
        return _reduction
    if name in ("scatter", "scatter_add"):
        return _scatter if isinstance(args[3], Tensor) and not kwargs else None
    return _KERNELS.get(name)


def _literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return repr(value if isinstance(value, float) else int(value))


def _elementwise(
    recorder: "Recorder", formula: str, values: list, dtype: torch.dtype, result: Tensor
) -> None:
    kind = c_type(dtype)
    texts = [f"{kind}({'@' if isinstance(each, Tensor) else _literal(each)})" for each in values]
    inputs = [recorder.operand(each.expand(result.shape)) for each in tensors_in(values)]
    strides = [operand.strides for operand in inputs]
    recorder.emit(
        kernels.elementwise(formula, texts, result.shape, strides, result.stride()), inputs, result
    )


def _pointwise(recorder: "Recorder", operation: Any, args: tuple, _: dict, result: Tensor) -> None:
    formula, dtype = _FORMULAS[name := operation.overloadpacket.__name__], result.dtype
    values = list(args[: 1 + ("{1}" in formula) + ("{2}" in formula)])
    if name in _COMPARISONS:
        dtype = torch.result_type(*values)
    elif name in ("isfinite", "isinf", "isnan", "signbit"):
        dtype = args[0].dtype
    elif name == "pow" and not isinstance(args[1], Tensor) and args[1] in (1, 2, 3):
        formula = " * ".join(["{0}"] * int(args[1]))
    _elementwise(recorder, formula, values, dtype, result)


def _reduction(
    recorder: "Recorder", operation: Any, args: tuple, kwargs: dict, result: Tensor
) -> None:
    source, axes = args[0], args[1] if args[1:] else kwargs.get("dim")
    axes = [axes] if isinstance(axes, int) else axes or range(source.ndim)
    axes = [axis % source.ndim for axis in axes if source.ndim]
    shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    (start, update), operand = (
        _REDUCTIONS[operation.overloadpacket.__name__],
        recorder.operand(source),
    )
    body = kernels.reduction(
        c_type(result.dtype),
        start,
        update,
        source.shape,
        axes,
        operand.strides,
        result.view(shape).stride(),
    )
    recorder.emit(body, [operand], result)


def _product(recorder: "Recorder", _: Any, args: tuple, __: dict, result: Tensor) -> None:
    left, right, output = (each if each.ndim == 3 else each[None] for each in (*args, result))
    sizes, kind = (*left.shape, right.shape[2]), c_type(result.dtype)
    # Wide weights are stored in panels of columns, so that a product reads them in one sweep.
    packed = not recorder.varies(right) and len(right) == 1 and sizes[3] > kernels.PANEL
    if packed:
        whole = torch.nn.functional.pad(right[0], (0, -sizes[3] % kernels.PANEL))
        right = whole.unflatten(1, (-1, kernels.PANEL)).transpose(0, 1)
    inputs = [recorder.operand(left), recorder.operand(right)]
    write = kernels.packed_product if packed else kernels.product
    recorder.emit(
        write(kind, sizes, inputs[0].strides, inputs[1].strides, output.stride()), inputs, result
    )


def _moves(recorder: "Recorder", operation: Any, args: tuple, kwargs: dict, result: Tensor) -> None:
    """Run the operation on each element's address, to learn where each goes. 0 stays a zero."""
    sources: list[Any] = []
    span = 2**32  # of addresses, for each source

    def addresses(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return [addresses(each) for each in value]
        sources.append(operand := recorder.operand(value))
        numbers = len(sources) * span + torch.arange(operand.place.buffer.count)
        return numbers.as_strided(value.shape, operand.strides).double().contiguous()

    data = _MOVES[operation.overloadpacket.__name__]
    moved = operation(*(addresses(a) if n in data else a for n, a in enumerate(args)), **kwargs)
    flat = torch.zeros(
        result.untyped_storage().nbytes() // result.element_size(), dtype=torch.int64
    )
    flat.as_strided(result.shape, result.stride()).copy_(moved)
    starts = (flat.diff(prepend=flat[:1]) != 1).nonzero()[:, 0]
    lengths = starts.diff(append=torch.tensor([len(flat)]))
    runs, owners = (
        torch.stack([starts, flat[starts] % span, lengths], 1).int(),
        flat[starts] // span,
    )
    tables = [runs[owners == number + 1] for number in range(len(sources))]
    used = [source for source, table in zip(sources, tables, strict=True) if len(table)]
    body = kernels.moves([len(t) for t in tables if len(t)], 0 if flat.all() else len(flat))
    recorder.emit(body, [*used, recorder.operand(torch.cat(tables))], result)


def _gather(recorder: "Recorder", _: Any, args: tuple, __: dict, result: Tensor) -> None:
    source, axis, index = args[0], args[1] % args[0].ndim, args[2]
    inputs = [recorder.operand(source), recorder.operand(index)]
    body = kernels.gather(
        index.shape, axis, source.shape[axis], inputs[0].strides, inputs[1].strides, result.stride()
    )
    recorder.emit(body, inputs, result)


def _scatter(recorder: "Recorder", operation: Any, args: tuple, _: dict, result: Tensor) -> None:
    base, axis, index, source = args[0], args[1] % args[0].ndim, *args[2:]
    inputs = [recorder.operand(each) for each in (base, index, source)]
    assign = "+=" if operation.overloadpacket.__name__ == "scatter_add" else "="
    copy = kernels.elementwise("{0}", ["@"], base.shape, [inputs[0].strides], result.stride())
    write = kernels.scatter(
        assign,
        index.shape,
        axis,
        base.shape[axis],
        inputs[1].strides,
        inputs[2].strides,
        result.stride(),
    )
    recorder.emit(f"{copy}\n{write}", inputs, result)


def _scan(recorder: "Recorder", operation: Any, args: tuple, _: dict, result: Tensor) -> None:
    source, operand = args[0], recorder.operand(args[0])
    sign = "+" if operation.overloadpacket.__name__ == "cumsum" else "*"
    body = kernels.scan(
        c_type(result.dtype),
        sign,
        source.shape,
        args[1] % source.ndim,
        operand.strides,
        result.stride(),
    )
    recorder.emit(body, [operand], result)


def _matrices(recorder: "Recorder", tensor: Tensor) -> Any:
    with recorder:
        packed = tensor.contiguous()
    return (
        recorder.operand(packed) if recorder.varies(packed) else recorder.operand(packed.flatten())
    )


def _solve(recorder: "Recorder", _: Any, args: tuple, kwargs: dict, results: tuple) -> None:
    (matrix, given), solution = args[:2], results[0]
    if not kwargs.get("left", True):
        raise refusal("torch.linalg.solve(left=False) is not supported")
    size, columns = (
        matrix.shape[-1],
        1 if given.ndim < matrix.ndim or given.ndim == 1 else given.shape[-1],
    )
    batch = solution.numel() // (size * columns)
    lead = solution.shape[: -1 if given.ndim < matrix.ndim or given.ndim == 1 else -2]
    inputs = [
        _matrices(recorder, matrix.expand(*lead, size, size)),
        _matrices(recorder, given.expand(solution.shape)),
    ]
    packed, scratch = (
        solution.clone(memory_format=torch.contiguous_format),
        matrix.new_zeros(size, size),
    )
    recorder.emit(kernels.solve(batch, size, columns), inputs, packed, scratch)
    _laid_out_as(recorder, packed, solution)


def _eigh(recorder: "Recorder", _: Any, args: tuple, __: dict, results: tuple) -> None:
    matrix, (values, vectors), size = args[0], results, args[0].shape[-1]
    lower = matrix if args[1:2] != ("U",) else matrix.mT
    rows, scratch = (
        vectors.mT.clone(memory_format=torch.contiguous_format),
        matrix.new_zeros(size, size),
    )
    recorder.emit(
        kernels.eigh(values.numel() // size, size),
        [_matrices(recorder, lower)],
        values,
        rows,
        scratch,
    )
    _laid_out_as(recorder, rows.mT, vectors)


_KERNELS: dict[str, Callable] = {
    "mm": _product,
    "bmm": _product,
    "gather": _gather,
    "cumsum": _scan,
    "cumprod": _scan,
    "_linalg_solve_ex": _solve,
    "_linalg_eigh": _eigh,
}
