"""Compiled operations against PyTorch, on other values than those they were recorded on."""

import ctypes

import numpy as np
import pytest
import torch
from torch import nn
from torch.func import vjp
from torch.nn import functional as F
from torch.testing import assert_close

from esm_sim.compiler import toolchain
from esm_sim.compiler.errors import CompileError
from esm_sim.compiler.recorder import Recorder
from esm_sim.correction.compiled import _aligned

torch.manual_seed(0)
WIDE, SQUARE = torch.randn(6, 83), torch.randn(6, 6)
LAYERS = nn.ModuleDict(
    {
        "gru": nn.GRU(6, 5, 2),
        "lstm": nn.LSTMCell(6, 5),
        "conv1": nn.Conv1d(2, 4, 2, padding=1, dilation=2, groups=2),
        "conv2": nn.Conv2d(1, 3, 2, stride=2, padding=1),
        "norm": nn.BatchNorm1d(6),
        "table": nn.Embedding(6, 3),
        "attention": nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
    }
).eval()


def absolute(x):
    return x if bool(x.sum() > 0) else -x


def in_place(x):
    y = torch.zeros(5, 6)
    y[:, 1:3] = x[:, 2:4]
    y[0] += x[1]
    y[y < 0] = 0.5
    return y.mul_(x).clamp_(max=1)


SMOOTH = {
    "arithmetic": lambda x: torch.add(1 - x, x[0] / (x * x + 1), alpha=2) ** 3 % 1.5,
    "trigonometry": lambda x: x.sin().atan2(x.cos()) + x.cosh().log() + x.abs().sqrt().asinh(),
    "activations": lambda x: F.elu(x) + F.silu(x) + F.gelu(x) + F.softplus(x) + F.leaky_relu(x),
    "more activations": lambda x: (
        F.mish(x) + F.hardtanh(x) + F.logsigmoid(x) + F.selu(x) + F.gelu(x, approximate="tanh")
    ),
    "hinges": lambda x: x.relu() + x.clamp(max=x[:1].abs()) + F.smooth_l1_loss(x, x.flip(0)),
    "softmax": lambda x: x.softmax(1) + x.log_softmax(0) + x.logsumexp(1, True),
    "norms": lambda x: F.layer_norm(x, [6]) + F.normalize(x) + F.rms_norm(x, [6]) + LAYERS.norm(x),
    "moments": lambda x: x.std(0) + x.mean() + x.var(1, True, True) + x.norm(1) + x.cumsum(1),
    "extremes": lambda x: (
        x.amax(0) + x.min(1, True)[0] + x.max() + x.topk(2, 0)[0].sum(0) + x.sort(1)[0]
    ),
    "tall products": lambda x: x.repeat(3, 1) @ WIDE + x[:, :0].sum(),
    "products": lambda x: (x @ WIDE).tanh() @ WIDE.T + x @ x.T @ x + x[0] @ SQUARE + x[0] @ x[1],
    "batches": lambda x: (
        torch.einsum("bi,bj,bj->bi", x, x, x) + x[:, :3].cross(x[:, 3:], 1).repeat(1, 2)
    ),
    "moves": lambda x: F.pad(torch.cat([x.roll(1, 1), x.tril()]), (2, -1), value=3.0)[
        ::2, [0, 2, 2]
    ],
    "diagonals": lambda x: (
        torch.stack([x, x.flip(1)]).diag_embed().diagonal(0, 1, 2).unfold(1, 2, 1)
    ),
    "indices": lambda x: (
        x.gather(1, x.argmin(1, True)) + x[torch.arange(5), x.argmax(1)] + x[:, x.argmax(1)]
    ),
    "lookups": lambda x: LAYERS.table(x.argmax(1)) * x[:, :3] + F.one_hot(x[:, :3].argmax(1), 3),
    "in place": in_place,
    "recurrent": lambda x: LAYERS.gru(x[None])[1][-1] + LAYERS.lstm(x, (x[:, 1:], x[:, :5]))[0],
    "convolutions": lambda x: LAYERS.conv1(x.view(5, 2, 3)).sum() + LAYERS.conv2(x[None, None]),
    "attention": lambda x: LAYERS.attention(x[None]),
}
PLAIN = {
    "solve": lambda x: torch.linalg.solve(x[:, :5].double() + 3 * torch.eye(5), x.double()),
    "solve one": lambda x: torch.linalg.solve(SQUARE + 5 * torch.eye(6), x[0]),
    "eigenvectors": lambda x: (lambda d, v: v * d.abs() @ v.mT)(*torch.linalg.eigh(x.T @ x - 2)),
    "whole numbers": lambda x: (
        (9 * x).long() // 2 + (9 * x).round().long() % -4 + ~x.long() + x.sign().long()
    ),
    "logic": lambda x: (~(x > 0) ^ (x < 1).all(0)) | x.logical_and(x > 1).any(),
}
SPECIAL = torch.tensor(
    [torch.nan, torch.inf, -torch.inf, 0, 1e-30, -1e-6, 0.3, -0.4, 20, -86, 88, 200]
)
EXTREME = {
    "exp": torch.exp,
    "expm1": torch.expm1,
    "tanh": torch.tanh,
    "sigmoid": lambda x: x.sigmoid(),
    "relu": torch.relu,
    "clamp": lambda x: x.clamp(-1, 1).maximum(x.flip(0)),
    "finite": lambda x: x.nan_to_num(1.0, 2.0, 3.0) * x.isfinite() + x.isnan(),
    "greatest": lambda x: x.view(4, -1).amax(0),
}


def with_gradient(function):
    def both(x):
        value, pull = vjp(function, x)
        return torch.cat([value.flatten(), pull(value.cos())[0].flatten()])

    return both


def recorded(function, example):
    recorder = Recorder()
    x, y = recorder.port("x", example), recorder.port("y", torch.zeros(()))
    recorder.record_function("run", lambda: [(y, function(x).sum())])


@pytest.fixture(scope="module")
@torch.no_grad()
def run():
    """One program holds every case, since each build takes seconds."""
    cases = {name: with_gradient(function) for name, function in SMOOTH.items()} | PLAIN | EXTREME
    recorder, failures = Recorder(), {}
    for number, (name, function) in enumerate(cases.items()):
        example = torch.randn(SPECIAL.shape if name in EXTREME else (5, 6))
        with torch.backends.mkldnn.flags(False, allow_tf32=None):
            x, y = recorder.port(f"x{name}", example), recorder.port(f"y{name}", function(example))
        try:
            recorder.record_function(f"f{number}", lambda: [(y, function(x))], alone=True)  # noqa: B023
        except Exception as error:
            failures[name] = error
    program = recorder.assemble()
    library = ctypes.CDLL(str(toolchain.build(toolchain.RUNTIME + program.source)))
    memory, constants = _aligned(program.memory_size), _aligned(len(program.constants))
    constants[:] = np.frombuffer(program.constants, np.uint8)

    def port(name):
        dtype, shape, offset = program.ports[name]
        return torch.from_numpy(
            np.ndarray(shape, str(dtype).removeprefix("torch."), memory, offset)
        )

    @torch.no_grad()
    def run(name, values):
        if name in failures:
            raise failures[name]
        port(f"x{name}").copy_(values)
        blocks = (ctypes.c_void_p(block.ctypes.data) for block in (memory, constants))
        getattr(library, f"f{list(cases).index(name)}")(*blocks)
        with torch.backends.mkldnn.flags(False, allow_tf32=None):
            return port(f"y{name}").clone(), cases[name](values)

    return run


@pytest.mark.parametrize("name", SMOOTH | PLAIN)
def test_values_and_gradients_equal_pytorchs(run, name):
    torch.manual_seed(1)
    for _ in range(5):
        own, expected = run(name, torch.randn(5, 6))
        assert_close(own, expected, rtol=1e-3, atol=1e-4 * float(expected.double().abs().max()))


@pytest.mark.parametrize("name", EXTREME)
def test_nan_infinity_and_far_values_equal_pytorchs(run, name):
    for values in (SPECIAL, *torch.linspace(-30, 30, 40 * len(SPECIAL)).view(40, -1)):
        assert_close(*run(name, values), rtol=1e-6, atol=1e-36, equal_nan=True)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, "torch.where in place of `if`"),
        (lambda x: torch.from_numpy(x.numpy() + 1), r"numpy\(\)"),
        (lambda x: x * x.tolist()[0], r"tolist\(\)"),
        (lambda x: torch.jit.script(absolute)(x), "reads a tensor's value"),
        (lambda x: x[x > 9], "a shape depends on the data"),
        (lambda x: x + torch.randn(3), "random numbers"),
        (lambda x: SQUARE[0, :3].add_(x), "outlives the step"),
        (lambda x: x.half().exp(), "float16"),
        (lambda x: torch.linalg.svdvals(x[None]), "_linalg_svd.* is not supported"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_line(function, cause):
    with pytest.raises(CompileError, match=rf"{cause}.*test_operations.py, line \d+"):
        recorded(function, torch.ones(3))
