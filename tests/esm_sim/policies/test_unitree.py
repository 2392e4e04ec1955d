"""`examples/esm_unitree.py`, on a stand-in for the clone: a cart whose "feet" are wheels."""

import json
import runpy
import sys

import mujoco
import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT
from PIL import Image

from esm_sim.policies import calibrate, goal_search
from esm_sim.policies.source import open_source

EXAMPLE = ROOT / "examples" / "esm_unitree.py"
WHEELS = {"left_a": "0.2 0.3", "left_b": "-0.2 0.3", "right_a": "0.2 -0.3", "right_b": "-0.2 -0.3"}
WHEEL = """<body name="{name}_ankle" pos="{place} -0.1">
  <inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>
  <joint name="{name}" axis="0 1 0" armature="0.05"/>{geom}</body>"""
SCENE = """<mujoco><asset><mesh name="absent" file="absent.STL"/></asset><worldbody>
  <geom type="plane" size="0 0 1"/>
  <body name="pelvis" pos="0 0 0.2"><freejoint/>
    <inertial pos="0 0 0" mass="10" diaginertia="0.3 0.3 0.3"/><geom type="mesh" mesh="absent"/>
    {wheels}</body></worldbody><actuator>{motors}</actuator></mujoco>"""


class Driver(torch.nn.Module):
    """It turns the wheels on at the commanded speed, and faster when it seems to lean."""

    def __init__(self):
        super().__init__()
        self.pace = torch.nn.Linear(23, 4, bias=False).requires_grad_(False)
        self.pace.weight.zero_()
        self.pace.weight[:, 3], self.pace.weight[:, 6] = -6.0, 1.2
        self.register_buffer("hidden_state", torch.zeros(1, 1, 4))

    def forward(self, observation):
        self.hidden_state[:] = (self.hidden_state + self.pace(observation)) / 2
        return 4 * observation[:, 9:13] + self.hidden_state[0]


def write_clone(folder, geom='<geom size="0.1"/>'):
    wheels = "".join(WHEEL.format(name=n, place=p, geom=geom) for n, p in WHEELS.items())
    motors = "".join(f'<motor joint="{name}"/>' for name in WHEELS)
    (folder / "scene.xml").write_text(SCENE.format(wheels=wheels, motors=motors))
    torch.jit.script(Driver()).save(folder / "motion.pt")
    config = {
        "policy_path": "{LEGGED_GYM_ROOT_DIR}/motion.pt",
        "xml_path": "{LEGGED_GYM_ROOT_DIR}/scene.xml",
        "simulation_dt": 0.01,
        "control_decimation": 4,
        "kps": [40] * 4,
        "kds": [3] * 4,
        "default_angles": [0] * 4,
        "ang_vel_scale": 0.25,
        "dof_pos_scale": 1.0,
        "dof_vel_scale": 0.05,
        "action_scale": 0.25,
        "cmd_scale": [2.0, 2.0, 0.25],
        "num_actions": 4,
        "num_obs": 23,
    }
    (configs := folder / "deploy/deploy_mujoco/configs").mkdir(parents=True)
    (configs / "cart.yaml").write_text(yaml.safe_dump(config))


@pytest.fixture(autouse=True)
def clone(tmp_path, monkeypatch):
    monkeypatch.setenv("UNITREE_RL_GYM", str(tmp_path))
    monkeypatch.setenv("UNITREE_ROBOT", "cart")
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return tmp_path


@pytest.mark.filterwarnings("ignore::esm_sim.policies.CalibrationWarning")
def test_it_is_calibrated_evaluated_under_a_fault_and_drawn(clone, esm, monkeypatch):
    monkeypatch.setattr(goal_search, "_MOST_TRIALS", 1)
    write_clone(clone)
    own = open_source(name := f"{EXAMPLE}:task").task.given
    sys.modules["esm_task_esm_unitree"].SECONDS = 1.5
    calibrate(own, episodes=6, sites=["state.hidden_state"]).save(folder := clone / "repair")

    options = "--scenario=imu-bias", "--methods=frozen,esm", "--episodes=1", "--latency-steps=0"
    results = json.loads(esm("evaluate", name, "--checkpoint", folder, "--json", *options)[1])
    assert results["esm"]["tracking_error"] < 0.85 * results["frozen"]["tracking_error"]
    assert results["esm"]["falls"] == results["frozen"]["falls"] == 0

    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(folder)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert np.asarray(Image.open(folder / "walk.png")).std() > 5


def test_the_faults_change_the_model_and_a_missing_mesh_becomes_a_sole(clone):
    write_clone(clone, '<geom type="mesh" mesh="absent"/>')
    own = open_source(f"{EXAMPLE}:task").task.given
    healthy, loaded, weak = [make().model for make in (own.env, *own.scenarios.values())][:3]
    assert (healthy.geom_type[1:] == mujoco.mjtGeom.mjGEOM_BOX).all() and healthy.ngeom == 5
    assert loaded.body_mass.sum() == pytest.approx(1.187 * 14)
    assert weak.actuator_gainprm[:, 0].tolist() == [28, 28, 40, 40]


def test_a_missing_clone_or_robot_is_named(clone, esm, monkeypatch):
    command = "evaluate", f"{EXAMPLE}:task"
    assert "is not a clone" in esm(*command)[2]
    write_clone(clone)
    monkeypatch.setenv("UNITREE_ROBOT", "g2")
    assert "must be one of cart, got 'g2'" in esm(*command)[2]
    monkeypatch.delenv("UNITREE_RL_GYM")
    assert "set UNITREE_RL_GYM" in esm(*command)[2]
