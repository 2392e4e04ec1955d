"""Keep a Unitree humanoid on its commanded velocity, under faults that it was never trained for.

It runs the pretrained walking policies of https://github.com/unitreerobotics/unitree_rl_gym in
MuJoCo. $UNITREE_RL_GYM is a clone of that repository, and $UNITREE_ROBOT is g1 (the default), h1 or
h1_2. Install the `mujoco` extra.

python examples/esm_unitree.py [FOLDER]      calibrates, and draws frozen beside repaired
esm train examples/esm_unitree.py:task -o walk
esm evaluate examples/esm_unitree.py:task --checkpoint walk --scenario payload --episodes 8
"""

import logging
import os
import sys
from collections import deque
from functools import partial
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import torch
import yaml
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from esm_sim.policies import Goal, Metric, PolicyTask, Repair, calibrate, load_torchscript

SECONDS = 10
GAIT_PERIOD = 0.8  # seconds; the repository has it in its code, the same for every robot
COMMANDS = np.array([[0.2, -0.2, -0.3], [0.8, 0.2, 0.3]])  # forward, sideways (m/s), turn (rad/s)
PUSH_EVERY, PUSH = 2.5, 0.3  # seconds; the greatest change of velocity on each axis, in m/s
ODOMETRY_NOISE = 0.1  # m/s and rad/s, on each reading
DRAWN_SPEED = 0.5  # m/s
FALLEN_TILT, FALLEN_HEIGHT = 0.8, 0.5  # radians; of the standing height


def conventions(clone: Path, robot: str) -> dict:
    """The repository's own configuration of the robot: its files, gains, scales and sizes."""
    folder = clone / "deploy" / "deploy_mujoco" / "configs"
    known = sorted(path.stem for path in folder.glob("*.yaml"))
    if not known:
        raise ValueError(f"UNITREE_RL_GYM is not a clone of unitree_rl_gym: {folder} has no config")
    if robot not in known:
        raise ValueError(f"UNITREE_ROBOT must be one of {', '.join(known)}, got {robot!r}")
    config = yaml.safe_load((folder / f"{robot}.yaml").read_text("utf-8-sig"))
    for key in ("policy_path", "xml_path"):
        config[key] = config[key].replace("{LEGGED_GYM_ROOT_DIR}", str(clone))
    return config


def has_meshes(spec: mujoco.MjSpec, bodies: list[mujoco.MjsBody]) -> bool:
    names = {geom.meshname for body in bodies for geom in body.geoms}
    folder = Path(spec.modelfiledir, spec.meshdir)
    return all((folder / mesh.file).is_file() for mesh in spec.meshes if mesh.name in names)


def add_sole(foot: mujoco.MjsBody) -> None:
    """In place of a missing mesh, the solid box that has the foot's mass and inertia."""
    halves = np.sqrt(1.5 * (foot.inertia.sum() - 2 * foot.inertia) / foot.mass)
    foot.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=halves, pos=foot.ipos, quat=foot.iquat)


def build(config: dict, payload: float = 0.0, left_leg: float = 1.0) -> mujoco.MjModel:
    """The robot under its PD control. Only the feet collide, as an episode ends before a fall.

    Args:
        payload: a share of the robot's mass, carried 15 cm in front of its base's centre of mass.
        left_leg: the share of their torque that its motors give.
    """
    spec = mujoco.MjSpec.from_file(config["xml_path"])
    spec.option.timestep = config["simulation_dt"]
    feet = [body for body in spec.bodies if "ankle" in body.name and not body.bodies]
    meshes_found = has_meshes(spec, feet)
    for geom in spec.geoms:
        needs_mesh = geom.type == mujoco.mjtGeom.mjGEOM_MESH
        is_sole = geom.parent in feet and geom.contype and (meshes_found or not needs_mesh)
        if not (is_sole or geom.type == mujoco.mjtGeom.mjGEOM_PLANE):
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if mesh.name not in used:
            spec.delete(mesh)
    for foot in feet:
        if not foot.geoms:
            add_sole(foot)

    for motor, kp, kd in zip(spec.actuators, config["kps"], config["kds"], strict=True):
        strength = left_leg if motor.target.startswith("left") else 1.0
        motor.set_to_position(kp=strength * kp, kv=strength * kd)
        motor.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
    if payload:
        base = spec.worldbody.first_body()
        mass = payload * spec.compile().body_mass.sum()
        load = base.add_body(name="payload", pos=base.ipos + np.array([0.15, 0, 0]))
        load.add_geom(size=[0.05, 0, 0], mass=mass, contype=0, conaffinity=0)
    return spec.compile()


class Walk(gymnasium.Env):
    """Ten seconds at a random commanded velocity, with pushes and noisy odometry.

    Args:
        imu_pitch: radians by which the IMU is mounted askew.
    """

    def __init__(self, config: dict, model: mujoco.MjModel, imu_pitch: float = 0.0):
        self.config, self.model = config, model
        self.data = mujoco.MjData(self.model)
        self.dt = config["simulation_dt"] * config["control_decimation"]
        self.pose = np.array(config["default_angles"])
        cos, sin = np.cos(imu_pitch), np.sin(imu_pitch)
        self.imu = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (config["num_obs"],))
        self.action_space = gymnasium.spaces.Box(-100, 100, (config["num_actions"],))
        self.rotation = np.zeros((3, 3))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[7:] = self.pose
        self.command, self.steps = self.np_random.uniform(*COMMANDS), 0
        self.command = np.array((options or {}).get("command", self.command))
        self.stride = deque(maxlen=round(GAIT_PERIOD / self.dt))
        return self.sense(np.zeros_like(self.pose))

    def step(self, action):
        self.steps += 1
        if self.steps % round(PUSH_EVERY / self.dt) == 0:
            self.data.qvel[:2] += self.np_random.uniform(-PUSH, PUSH, 2)
        self.data.ctrl[:] = self.pose + self.config["action_scale"] * action
        mujoco.mj_step(self.model, self.data, self.config["control_decimation"])
        observation, info = self.sense(action)
        timed_out = self.steps >= round(SECONDS / self.dt)
        return observation, -info["tracking_error"] * self.dt, info["falls"], timed_out, info

    def sense(self, action):
        config, qpos, qvel, rotation = self.config, self.data.qpos, self.data.qvel, self.rotation
        mujoco.mju_quat2Mat(rotation.ravel(), qpos[3:7])
        phase = 2 * np.pi * self.steps * self.dt / GAIT_PERIOD
        parts = [
            self.imu @ qvel[3:6] * config["ang_vel_scale"],
            self.imu @ -rotation[2],
            self.command * config["cmd_scale"],
            (qpos[7:] - self.pose) * config["dof_pos_scale"],
            qvel[6:] * config["dof_vel_scale"],
            action,
            [np.sin(phase), np.cos(phase)],
        ]
        heading = complex(*rotation[:2, 0])
        velocity = complex(*qvel[:2]) * abs(heading) / heading  # forward + i sideways
        odometry = [velocity.real, velocity.imag, rotation[2] @ qvel[3:6]]
        self.stride.append(error := velocity - complex(*self.command[:2]))
        is_low = qpos[2] < FALLEN_HEIGHT * self.model.qpos0[2]
        info = {
            "odometry": self.np_random.normal(0, ODOMETRY_NOISE, 3) + odometry,
            "command": self.command,
            "tracking_error": abs(error),
            "stride_error": abs(sum(self.stride)) / len(self.stride),  # with the sway averaged out
            "falls": bool(is_low or rotation[2, 2] < np.cos(FALLEN_TILT)),
        }
        return np.concatenate(parts, dtype=np.float32), info


def task() -> PolicyTask:
    """Calibration sees none of the scenarios: they are for `esm evaluate --scenario`."""
    if not os.environ.get("UNITREE_RL_GYM"):
        raise ValueError("set UNITREE_RL_GYM to a clone of unitreerobotics/unitree_rl_gym")
    clone = Path(os.environ["UNITREE_RL_GYM"]).expanduser().resolve()
    config = conventions(clone, os.environ.get("UNITREE_ROBOT") or "g1")
    healthy = partial(Walk, config, build(config))
    return PolicyTask(
        load_torchscript(config["policy_path"]),
        Goal("odometry", equals="command"),
        env=healthy,
        scenarios={
            "payload": partial(Walk, config, build(config, payload=0.187)),  # 6 kg on the G1
            "weak-leg": partial(Walk, config, build(config, left_leg=0.7)),
            "imu-bias": partial(healthy, imu_pitch=0.1),
        },
        metrics=["tracking_error", "stride_error", Metric("falls", over="any")],
        score="tracking_error",
        command=slice(6, 9),
    )


def walk(env: Walk, act) -> tuple[np.ndarray, np.ndarray]:
    """One episode straight ahead. Gives each step's skeleton from the side, and its error."""
    observation, info = env.reset(seed=0, options={"command": [DRAWN_SPEED, 0, 0]})
    model, data, ended, skeletons, errors = env.model, env.data, False, [], []
    legs = np.flatnonzero(model.body_jntnum)[1:]
    feet, travelled = np.setdiff1d(legs, model.body_parentid), 0.0
    while not ended:
        before = data.qpos[:2].copy()
        observation, _, fell, timed_out, info = env.step(act(observation, info))
        ahead = np.append(env.rotation[:2, 0] / np.linalg.norm(env.rotation[:2, 0]), 0)
        travelled += (data.qpos[:2] - before) @ ahead[:2]
        base, axes, height = data.xpos[1], data.xmat.reshape(-1, 3, 3), model.qpos0[2]
        bones = [(data.xpos[model.body_parentid[body]], data.xpos[body]) for body in legs]
        bones += [(data.xpos[f], data.xpos[f] + 0.17 * height * axes[f, :, 0]) for f in feet]
        bones.append((base, base + 0.55 * height * axes[1, :, 2]))  # the trunk
        bones = np.array(bones)
        skeletons.append(np.stack([(bones - base) @ ahead + travelled, bones[..., 2]], -1))
        errors.append(info["stride_error"])
        ended = fell or timed_out
    return np.array(skeletons), np.array(errors)


def draw(own: PolicyTask, repair: Repair, path: Path) -> None:
    """For each fault: both robots at intervals, and their errors over the last stride."""

    def frozen(policy, observation, info):
        return policy(torch.from_numpy(observation)[None])[0].numpy()

    def repaired(stream, observation, info):
        readings = {name: info[name][None] for name in ("odometry", "command")}
        return stream.step(observation[None], readings)[0].numpy()

    figure = Figure(figsize=(11, 2.1 * len(own.scenarios)), layout="constrained")
    grid = figure.subplots(len(own.scenarios), 2, sharex="col", width_ratios=(3, 1))
    for (side, chart), (name, make_env) in zip(grid, own.scenarios.items(), strict=True):
        runs = [
            ("repaired", "#1f6fb4", partial(repaired, repair.stream())),
            ("frozen", "#c8402f", partial(frozen, own.model.original)),
        ]
        for lane, (label, colour, act) in enumerate(runs):
            skeletons, errors = walk(env := make_env(), act)
            floor, every = 2 * env.model.qpos0[2] * lane, round(2.2 / env.dt)
            side.axhline(floor, color="0.8", lw=1, zorder=0)
            for age, bones in enumerate(skeletons[::-every] + np.array([0, floor])):
                style = {"color": colour, "alpha": 0.3 if age else 1.0}
                side.add_collection(LineCollection(bones, lw=2, capstyle="round", **style))
                side.plot(*bones[-1, 1], "o", ms=7, **style)
            chart.plot(env.dt * np.arange(len(errors)), errors, color=colour, label=label)
        side.axvline(DRAWN_SPEED * SECONDS, color="0.3", ls=":", lw=1)
        side.set_title(name, loc="left", fontweight="bold")
        side.set(yticks=[], ylim=(-0.1, 2 * floor))
        side.spines[["top", "right", "left"]].set_visible(False)
        chart.set(ylabel="error, m/s", ylim=(0, None))
        chart.spines[["top", "right"]].set_visible(False)
    side.set_xlabel(f"metres walked in {SECONDS} s; the dotted line is what was commanded")
    chart.set_xlabel("seconds")
    figure.legend(*chart.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("esm_sim").setLevel(logging.INFO)
    robot = os.environ.get("UNITREE_ROBOT") or "g1"
    folder = Path(sys.argv[1] if sys.argv[1:] else f"esm-demo/unitree-{robot}")
    try:
        own = task()
        if not (folder / "esm.json").exists():
            calibrate(own).save(folder)
        draw(own, Repair.load(folder, own.model, own.objective), folder / "walk.png")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {folder / 'walk.png'}")
