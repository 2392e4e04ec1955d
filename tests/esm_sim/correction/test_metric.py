import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from esm_sim.correction import Objective, sketch
from esm_sim.correction.metric import Metric
from esm_sim.correction.problem import Problem

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32)
EPSILON = torch.finfo(torch.float64).eps


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@quick
@given(seeds, st.integers(0, 20), st.integers(1, 30), st.floats(1e-3, 1e3))
def test_woodbury_equals_a_dense_solve(seed, rank, width, damping):
    torch.manual_seed(seed)
    metric, vector = Metric(10 * randn(3, rank, width), damping), randn(3, width)
    dense = damping * torch.eye(width).double() + metric.factor.mT @ metric.factor
    assert_close(metric.solve(vector), torch.linalg.solve(dense, vector), rtol=1e-6, atol=1e-6)
    assert_close(metric.norm(vector) ** 2, torch.einsum("bi,bij,bj->b", vector, dense, vector))


@quick
@given(seeds, st.integers(1, 16), st.integers(0, 6))
def test_the_sketch_is_exact_at_full_rank(seed, rank, spare):
    torch.manual_seed(seed)
    root = randn(2, rank, 64)
    matrix = root.mT @ root
    probes = sketch.draw_probes(torch.tensor([seed, seed + 500]), rank + spare, 64)
    fresh = sketch.nystrom(probes, probes @ matrix, EPSILON)
    factor = sketch.blend(torch.zeros_like(root), fresh, averaging=0.0)
    assert_close(factor.mT @ factor, matrix, rtol=1e-5, atol=1e-5)


@quick
@given(seeds, st.floats(0, 0.99))
def test_the_running_average_keeps_the_leading_eigenspace(seed, averaging):
    torch.manual_seed(seed)
    old, fresh = randn(2, 5, 20), randn(2, 4, 20)
    values, vectors = torch.linalg.eigh(torch.lerp(fresh.mT @ fresh, old.mT @ old, averaging))
    leading = vectors[..., -5:] * values[:, None, -5:] @ vectors[..., -5:].mT
    factor = sketch.blend(old, fresh, averaging)
    assert_close(factor.mT @ factor, leading)
    idle = sketch.decay(old, averaging)
    assert_close(idle.mT @ idle, averaging * old.mT @ old)


def test_probes_are_rademacher_and_of_unit_length():
    probes = sketch.draw_probes(torch.tensor([0, 2**62]), 8, 256)
    assert (probes.abs() == 1 / 16).all() and abs(probes.mean()) < 0.005


def test_products_and_gradient_match_dense_derivatives(toy):
    model, latent, target = toy(), randn(1, 12), randn(1, 4)
    objective = Objective.from_residuals(model.residuals, output_prior=0.5, latent_prior=0.2)
    proposal = latent + 0.1
    problem = Problem(model.decode, objective, proposal, model.head(proposal), None, target)

    def residuals(z):
        output = model.head(z)
        return torch.cat([model.residuals(output, target), 0.5**0.5 * output], 1)[0]

    slopes = torch.autograd.functional.jacobian(residuals, latent)[:, 0]
    pullback = problem.pullback(latent, model.head(latent), torch.eye(12).double()[None])
    assert_close(pullback[0], 2 * slopes.T @ slopes)
    gradient = torch.func.grad(lambda z: problem.loss(z, model.head(z)).sum())(latent)
    assert_close(problem.gradient(latent), gradient)
