import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from esm_sim.correction import Gate, gate_training
from esm_sim.correction.subproblem import FEATURES


def constant_gate(chances):
    gate = Gate().requires_grad_(False)
    gate.layers[-1].weight.zero_()
    gate.layers[-1].bias.copy_(torch.tensor(chances).log())
    return gate


def test_labels_follow_the_90_percent_rule_until_a_microstep_does_not_pay():
    decreases = torch.tensor(
        [[0, 0, 0, 0], [0, 9.1, 9.5, 10], [0, 8, 9.5, 10], [0, 0, 1, 10], [0, 0.1, 0.1, 0.1]]
    )
    assert gate_training.labels(decreases, price=0, share=0.9).tolist() == [0, 1, 2, 3, 1]
    assert gate_training.labels(decreases, price=2, share=0.9).tolist() == [0, 1, 1, 3, 0]
    assert gate_training.price_for(decreases, mean_label=1.0, share=0.9) == pytest.approx(
        1.5, rel=0.011
    )


@pytest.mark.parametrize(
    ("quantile", "budget"), [(0.45, 0), (0.55, 1), (0.8, 2), (0.95, 3), (1, 3)]
)
def test_the_budget_is_the_lower_quantile(quantile, budget):
    gate = constant_gate([0.5, 0.2, 0.2, 0.1])
    gate.quantile = quantile
    assert gate.budget(torch.ones(1, len(FEATURES))) == budget


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0, 1), st.floats(0, 1))
def test_a_higher_quantile_never_lowers_a_budget(seed, one, other):
    torch.manual_seed(seed)
    gate, features = Gate(quantile=min(one, other)), torch.randn(50, len(FEATURES)).exp()
    low = gate.budget(features)
    gate.quantile = max(one, other)
    assert (gate.budget(features) >= low).all()


def test_compute_is_penalised_and_so_is_a_shortfall_on_risky_states():
    def slope(label, risky):
        logits, wanted = torch.zeros(1, 4, requires_grad=True), torch.tensor([label])
        loss = gate_training.training_loss(logits, wanted, torch.tensor([risky]))
        return torch.autograd.grad(loss - torch.nn.functional.cross_entropy(logits, wanted), logits)

    assert (slope(2, risky=False)[0].diff() > 0).all()
    assert (slope(3, risky=True)[0].diff() < 0).all()
    assert torch.equal(slope(0, risky=True)[0], slope(0, risky=False)[0])


def test_temperature_scaling_undoes_overconfidence():
    gate = constant_gate([0.8**2, 0.2**2, 1e-12, 1e-12])
    decreases = torch.tensor([[0.0, 0, 0, 0]] * 8 + [[0.0, 1, 1, 1]] * 2)
    gate_training.scale_temperature(
        gate, gate_training.Examples(torch.ones(10, len(FEATURES)), decreases), 0, 0.9
    )
    assert gate.temperature == pytest.approx(2, rel=0.03)


def test_a_fitted_gate_spends_on_the_hard_steps(toy):
    model = toy()
    recorder, hard = gate_training.Recorder(3, behaviour=0), torch.arange(200) % 4 == 0

    def step(stream):
        ((observation, noise),) = model.data(1, 200)
        output = model.head(model.propose(stream.state, observation)[0]).detach()
        stream.step(observation, output + noise * torch.where(hard, 0.3, 1e-4)[:, None])

    step(model.stream(recorder, 200))
    stream = model.stream(gate_training.fit_gate(recorder.examples(), 0.01, 0, True, 0.9), 200)
    step(stream)
    opened = stream.report.budget > 0
    assert opened[hard].double().mean() > 0.9 and opened[~hard].double().mean() < 0.1
