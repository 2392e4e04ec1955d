"""The compiled operators against PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from paec_control.devices import CPU
from paec_control.kernels import products
from paec_control.models.attention import Cache, CompiledAttention, GatheredAttention, View
from paec_control.models.network import Stack

needs_avx2 = pytest.mark.skipif(not products.is_supported(), reason="this processor lacks AVX2")
KERNELS = pytest.mark.parametrize("kernel", [products.int8_linear, products.half_linear])


@needs_avx2
@KERNELS
@settings(max_examples=40)
@given(st.integers(1, 20), st.integers(1, 70), st.integers(1, 50), st.booleans())
def test_a_product_is_right_and_no_row_depends_on_another(kernel, rows, width, outputs, has_bias):
    torch.manual_seed(rows)
    weight = torch.randint(-127, 128, (outputs, width)).float()
    weight[:, 0] = 127  # so that both kernels hold the weights exactly
    inputs = torch.randn(rows, width) * torch.logspace(-3, 3, rows)[:, None]
    inputs *= torch.rand(rows, width) < torch.rand(rows, 1) ** (1 + outputs % 9)  # some are sparse
    bias = torch.randn(outputs) if has_bias else None
    layer = kernel(weight, bias)
    error = (layer(inputs) - F.linear(inputs, weight, bias)).abs().amax(1)
    assert (error <= 1e-6 + 127 * width * inputs.abs().amax(1) / 2**16).all()
    assert torch.equal(layer(inputs[None])[0], torch.stack([layer(row) for row in inputs]))


@needs_avx2
def test_the_largest_sum_does_not_overflow():
    found = products.int8_linear(torch.ones(3, 5000), None)(
        torch.tensor([[1.0], [-1], [0]]).expand(3, 5000)
    )
    torch.testing.assert_close(found[:, 0], torch.tensor([5000.0, -5000, 0]))


@needs_avx2
@KERNELS
def test_threads_and_blocks_of_rows_change_no_bit(kernel):
    layer, inputs = kernel(torch.randn(50, 700), None), torch.randn(130, 700)
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        assert torch.equal(layer(inputs), torch.stack([layer(row) for row in inputs]))
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@settings(max_examples=25)
@given(st.integers(1, 4), st.integers(1, 3), st.sampled_from([8, 24]), st.booleans())
def test_attention_over_scattered_cells(dtype, rows, count, width, has_bias):
    torch.manual_seed(seed := rows + count)
    random, heads = np.random.default_rng(seed), 3
    stack = Stack(None, [], None, heads=heads, scale=2.0, norm_first=True)
    cache = Cache(1, 40, 2 * heads * width, dtype, CPU)
    cache.write(0, torch.from_numpy(cache.take(40)), torch.randn(40, 2 * heads * width))
    bias = 30 * torch.randn(12, heads) if has_bias else None
    view = View(random.integers(1, 41, (rows, 12)), random.integers(1, 13, (rows, count)), bias)
    queries = torch.randn(rows, count, heads * width)
    found, expected = (
        kind(stack, cache, view)(queries, 0) for kind in (CompiledAttention, GatheredAttention)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_the_cache_uses_its_cells_again_and_loses_none_as_it_grows():
    cache, held = Cache(2, 4, 2, torch.float32, CPU), []
    for number in range(200):
        cells = cache.take(3, np.array([own for _, own in held], np.int64))
        cache.write(1, torch.from_numpy(cells), torch.full((3, 2), float(number)))
        held = [*held[-5:], (number, cells)]
        assert all((cache.layers[1][own] == value).all() for value, own in held)
    assert len(cache.layers[1]) < 50
