"""The loops in C++. Each function returns the body of a `program.Call`.

Shapes and strides are numbers in the text, so that the C++ compiler can unroll and vectorise.
"""

from collections.abc import Sequence

Sizes = Sequence[int]
PANEL = 64  # columns


def _index(strides: Sizes, shape: Sizes) -> str:
    terms = zip(strides, shape, strict=True)
    return " + ".join(f"{s} * i{n}" for n, (s, size) in enumerate(terms) if s and size > 1) or "0"


def _loops(shape: Sizes, axes: Sequence[int]) -> str:
    return "".join(f"FOR(i{n}, {shape[n]}) " for n in axes if shape[n] > 1)


def _by_stride(strides: Sizes, axes: Sequence[int]) -> list[int]:
    return sorted(axes, key=lambda axis: -strides[axis])


def elementwise(
    formula: str, operands: Sequence[str], shape: Sizes, inputs: Sequence[Sizes], output: Sizes
) -> str:
    """`operands` fill the formula's {0}, {1}... In each, @ stands for the next input's element."""
    elements = (f"a{n}[{_index(strides, shape)}]" for n, strides in enumerate(inputs))
    values = [each.replace("@", next(elements)) if "@" in each else each for each in operands]
    loops = _loops(shape, _by_stride(output, range(len(shape))))
    return f"  {loops}r0[{_index(output, shape)}] = {formula.format(*values)};"


def reduction(
    kind: str,
    start: str | None,
    update: str,
    shape: Sizes,
    axes: Sizes,
    source: Sizes,
    output: Sizes,
) -> str:
    """`update` gives the running result `s` from itself and an element, `x`.

    With no `start`, it starts from the first element.
    """
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    outer = [size if axis in kept else 1 for axis, size in enumerate(shape)]
    start = start or f"a0[{_index(source, outer)}]"
    order = _by_stride(source, [axis for axis in axes if shape[axis] > 1])
    hint = {"s + x": "SUM ", "s | x": "ANY "}.get(update, "") if order else ""
    kind = "int" if kind == "bool" else kind
    element = f"{'!!' * (update == 's | x')}a0[{_index(source, shape)}]"
    return (
        f"  {_loops(shape, kept)}{{ {kind} s = {start}; {_loops(shape, order[:-1])}{{"
        f" {hint}{_loops(shape, order[-1:])}{{ const {kind} x = {element}; s = {update}; }} }}"
        f" r0[{_index(output, outer)}] = s; }}"
    )


def product(kind: str, sizes: Sizes, left: Sizes, right: Sizes, output: Sizes) -> str:
    """A batch of matrix products, for `sizes` (batch, rows, inner, columns)."""
    batch, rows, inner, columns = sizes
    start = f"a0 + {left[0]} * b, a1 + {right[0]} * b, r0 + {output[0]} * b"
    strides = ", ".join(map(str, (*left[1:], *right[1:], *output[1:])))
    by_dots = columns == 1 or (right[2] != 1 and right[1] == 1)
    name = "product_by_dots" if by_dots else "product_by_rows"
    return f"  FOR(b, {batch}) {name}<{kind}, {rows}, {inner}, {columns}, {strides}>({start});"


def packed_product(kind: str, sizes: Sizes, left: Sizes, right: Sizes, output: Sizes) -> str:
    """One product, whose right matrix has shape (panels, inner, PANEL)."""
    _, rows, inner, columns = sizes
    panels, rest = divmod(columns, PANEL)
    strides = ", ".join(map(str, (*left[1:], *right[1:], *output[1:])))

    def call(width: int, panel: int | str) -> str:
        start = f"a0, a1 + {right[0]} * {panel}, r0 + {PANEL * output[2]} * {panel}"
        return f"product_by_rows<{kind}, {rows}, {inner}, {width}, {strides}>({start});"

    return f"  FOR(p, {panels}) {call(PANEL, 'p')}" + f"\n  {call(rest, panels)}" * (rest > 0)


def moves(counts: Sizes, zeros: int) -> str:
    """Copies runs of elements from each input. The last input lists them: (to, from, length)."""
    lines, first, table = [f"  FOR(i, {zeros}) r0[i] = 0;"] if zeros else [], 0, f"a{len(counts)}"
    for number, count in enumerate(counts):
        lines.append(f"  copy_runs(a{number}, r0, {table} + {3 * first}, {count});")
        first += count
    return "\n".join(lines)


def gather(shape: Sizes, axis: int, length: int, source: Sizes, index: Sizes, output: Sizes) -> str:
    others = [0 if n == axis else stride for n, stride in enumerate(source)]
    chosen = f"{source[axis]} * within(a1[{_index(index, shape)}], {length})"
    element = f"a0[{_index(others, shape)} + {chosen}]"
    return f"  {_loops(shape, range(len(shape)))}r0[{_index(output, shape)}] = {element};"


def scatter(
    assign: str, shape: Sizes, axis: int, length: int, index: Sizes, source: Sizes, output: Sizes
) -> str:
    """Writes a2 into r0, which holds a copy of a0, at the indices a1."""
    others = [0 if n == axis else stride for n, stride in enumerate(output)]
    chosen = f"{output[axis]} * within(a1[{_index(index, shape)}], {length})"
    statement = f"r0[{_index(others, shape)} + {chosen}] {assign} a2[{_index(source, shape)}];"
    return f"  {_loops(shape, range(len(shape)))}{statement}"


def scan(kind: str, operator: str, shape: Sizes, axis: int, source: Sizes, output: Sizes) -> str:
    """A running sum or product along `axis`."""
    outer = _loops(shape, [n for n in range(len(shape)) if n != axis])
    update = f"r0[{_index(output, shape)}] = s {operator}= a0[{_index(source, shape)}];"
    return f"  {outer}{{ {kind} s = {int(operator == '*')}; {_loops(shape, [axis])}{update} }}"


def solve(batch: int, size: int, columns: int) -> str:
    """r0 = a0⁻¹ a1, all contiguous. r1 is room to work in."""
    square, count = size * size, size * columns
    return (
        f"  FOR(i, {batch * count}) r0[i] = a1[i];\n"
        f"  FOR(b, {batch}) {{ FOR(i, {square}) r1[i] = a0[{square} * b + i];"
        f" solve(r1, r0 + {count} * b, {size}, {columns}); }}"
    )


def eigh(batch: int, size: int) -> str:
    """The eigenvalues, r0, and vectors, r1, of a0's lower triangle. r2 is room to work in."""
    square, element = size * size, f"larger(i, j) * {size} + smaller(i, j)"
    return (
        f"  FOR(b, {batch}) {{ FOR(i, {size}) FOR(j, {size})"
        f" r2[i * {size} + j] = a0[{square} * b + {element}];"
        f" diagonalise(r2, r0 + {size} * b, r1 + {square} * b, {size}); }}"
    )
