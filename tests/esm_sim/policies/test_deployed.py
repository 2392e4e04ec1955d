import pickle

import cloudpickle
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from esm_sim.correction import Objective, Settings, Stream
from esm_sim.policies import Deployed, load_rsl_rl, load_torchscript
from esm_sim.policies.sites import Offset, frozen_step, sites_of

SETTINGS = Settings(
    metric="gauss-newton",
    damping=1e-7,
    step_radius=99,
    total_radius=99,
    euclidean_radius=99,
    least_decrease=0,
)
TRACK = Objective.from_residuals(lambda output, target: output - target)


class Exported(nn.Module):
    """It keeps one episode's state in buffers, and changes them in place."""

    def __init__(self, layers=1):
        super().__init__()
        torch.manual_seed(0)
        self.memory = nn.LSTM(5, 8, layers)
        self.actor = nn.Sequential(nn.Linear(8, 6), nn.ELU(), nn.Linear(6, 2))
        self.register_buffer("mean", torch.randn(5))
        self.register_buffer("hidden_state", torch.zeros(layers, 1, 8))
        self.register_buffer("cell_state", torch.zeros(layers, 1, 8))

    def forward(self, x):
        out, (h, c) = self.memory((x - self.mean)[None], (self.hidden_state, self.cell_state))
        self.hidden_state[:] = h
        self.cell_state.copy_(c)
        return self.actor(out.squeeze(0))

    @torch.jit.export
    def reset_memory(self):
        self.hidden_state[:] = 0.0
        self.cell_state[:] = 0.0


@torch.no_grad()
def assert_acts_as(model, make_step):
    """On three episodes at once, and on one alone."""
    observations = torch.randn(5, 3, 5)
    steps = [make_step() for _ in range(3)]
    batch, single = (Stream(model, TRACK, SETTINGS, 0, batch_size=size) for size in (3, 1))
    for rows in observations:
        expected = torch.cat([step(row[None]) for step, row in zip(steps, rows, strict=True)])
        assert_close(batch.step(rows), expected)
        assert_close(single.step(rows[:1].double().numpy()), expected[:1])


def site_names(model):
    return [site.name for site in sites_of(model, torch.zeros(1, 5), with_latent=False)]


def test_torchscript_with_buffers_runs_in_batches_from_a_clean_start(tmp_path):
    used = torch.jit.script(Exported(layers=2))
    with torch.no_grad():
        used(torch.ones(1, 5))  # so the file holds a stale state
    used.save(tmp_path / "policy.pt")
    model = load_torchscript(tmp_path / "policy.pt")
    assert_acts_as(model, lambda: Exported(layers=2))
    assert_acts_as(cloudpickle.loads(cloudpickle.dumps(model)), lambda: model.original)
    assert site_names(model)[:3] == [f"state.hidden_state{layer}" for layer in ("", "[0]", "[1]")]


@pytest.mark.parametrize("is_recurrent", [True, False])
def test_a_loss_is_lowered_at_every_site_and_a_zero_offset_changes_nothing(is_recurrent):
    torch.manual_seed(0)
    layers = nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 6), nn.ELU(), nn.Linear(6, 2)
    model = Deployed(Exported() if is_recurrent else torch.jit.script(nn.Sequential(*layers)))
    states = ["hidden_state", "cell_state"] if is_recurrent else ["layer_1", "layer_2"]
    assert site_names(model) == [*(f"state.{name}" for name in states), "observation", "output"]
    observation, state = torch.randn(2, 5), model.initial_state(2)
    usual = frozen_step(model, state, observation)[0]
    for site in sites_of(model, observation[:1], with_latent=True):
        assert torch.equal(
            site.step(model, state, observation, torch.zeros(2, site.width))[0], usual
        )
        stream = Stream(Offset(model, site), TRACK, SETTINGS, 3, batch_size=2)
        assert (stream.step(observation, usual + 0.003) - usual - 0.003).abs().max() < 1e-3, site


def test_a_step_that_cannot_be_reproduced_is_refused(tmp_path):
    class Counting(nn.Linear):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return super().forward(x) * self.calls

    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x if x.sum() > 0 else -x)

    class Noisy(nn.Linear):
        def forward(self, x):
            return super().forward(x + torch.randn_like(x))

    for kind, message in ((Counting, "differs"), (Noisy, "differs"), (Branching, "cannot trace")):
        with pytest.raises(ValueError, match=message):
            Deployed(kind(5, 2))
    with pytest.raises(ValueError, match=r"must map shape .* gave tuple"):
        Deployed(nn.GRU(5, 4))
    with pytest.raises(ValueError, match=r"shape \(batch, 5\), got \(1, 4\)"):
        Stream(Deployed(Exported()), TRACK, SETTINGS, 0).step(torch.zeros(1, 4))
    torch.save({"weights": torch.ones(1)}, tmp_path / "model.pt")
    with pytest.raises(ValueError, match=r"model\.pt is not TorchScript"):
        load_torchscript(tmp_path / "model.pt")


def rsl_rl_checkpoint(version, kind, outputs=2):
    """A checkpoint with that version's names, and a function that starts its actor's episode."""
    torch.manual_seed(0)
    memory = kind and kind(5, 8, 2)
    head = nn.Sequential(nn.Linear(8 if kind else 5, 6), nn.ELU(), nn.Linear(6, outputs))
    statistics = {"_mean": torch.randn(1, 5), "_std": torch.rand(1, 5), "count": torch.tensor(9)}

    def named(prefix, weights):
        return {f"{prefix}.{name}": weight for name, weight in weights.items()}

    names = ("mlp", "rnn.rnn", "obs_normalizer")
    names = names if version > 3 else ("actor", "memory_a.rnn", "actor_obs_normalizer")
    weights = named(names[0], head.state_dict()) | named("critic", nn.Linear(5, 1).state_dict())
    weights |= named(names[1], memory.state_dict()) if kind else {}
    weights |= named(names[2], statistics) if version > 2 else {}
    if outputs == 2:
        weights["distribution.std_param" if version == 5 else "std"] = torch.ones(2)
    checkpoint = {"actor_state_dict" if version > 3 else "model_state_dict": weights, "infos": None}
    checkpoint |= {"obs_norm_state_dict": statistics} if version == 2 else {}

    def start():
        state = None

        def step(x):
            nonlocal state
            if version > 1:
                x = (x - statistics["_mean"]) / (statistics["_std"] + 0.01)
            if kind:
                (x,), state = memory(x[None], state)
            return head(x)[:, :2]

        return step

    return checkpoint, start


@pytest.mark.parametrize(
    ("version", "kind"), [(1, nn.LSTM), (2, nn.GRU), (3, nn.LSTM), (4, None), (5, nn.GRU)]
)
def test_each_version_of_rsl_rl_loads_with_its_normaliser(version, kind, tmp_path):
    checkpoint, start = rsl_rl_checkpoint(version, kind)
    torch.save(checkpoint, tmp_path / "model.pt")
    assert_acts_as(load_rsl_rl(tmp_path / "model.pt", "elu"), start)


def test_what_an_rsl_rl_checkpoint_does_not_say_is_not_guessed(tmp_path):
    checkpoint, start = rsl_rl_checkpoint(3, nn.LSTM, outputs=4)
    torch.save(checkpoint, path := tmp_path / "model.pt")
    with pytest.raises(ValueError, match="give the number of actions"):
        load_rsl_rl(path, "elu")
    model = load_rsl_rl(path, "elu", actions=2)
    assert_acts_as(model, start)

    checkpoint, start = rsl_rl_checkpoint(4, None)
    torch.save(checkpoint, path)
    actor = load_rsl_rl(path, "elu").original
    torch.jit.trace(actor, torch.zeros(1, 5)).save(exported := tmp_path / "policy.pt")
    load_rsl_rl(path, "elu", exported=exported)
    with pytest.raises(ValueError, match="differs from the original"):
        load_rsl_rl(path, "relu", exported=exported)
    with pytest.raises(ValueError, match="needs load_torchscript"):
        load_rsl_rl(exported, "elu")
    for data in (b"", b"text", path.read_bytes()[:200], pickle.dumps(print, 2)):
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"model\.pt: it is damaged"):
            load_rsl_rl(path, "elu")
