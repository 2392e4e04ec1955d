"""`esm_sim/TorsionChainMujoco-v0`: the chain as 48 hinged bodies with servos, in MuJoCo."""

import math
from typing import Any

import numpy as np

from esm_sim.envs import chain
from esm_sim.envs import chain_dynamics as dynamics
from esm_sim.envs.base import BatchEnv
from esm_sim.envs.chain import BEADS, BEND, CONTACT_GAP, JOINTS
from esm_sim.envs.chain_dynamics import MAX_TURN
from esm_sim.envs.physics import MujocoEnv, advance, mujoco, picture
from esm_sim.envs.torsion import ChainSimulator
from esm_sim.jit import Array

__all__ = ["TorsionChainMujocoEnv", "TorsionChainMujocoVectorEnv"]


def _build() -> Any:
    """Body i + 3 turns about its x axis, which is the bond before it, and holds bead i + 3."""
    bond, links = f"{math.cos(BEND)!r} {math.sin(BEND)!r} 0", ""
    for joint in reversed(range(JOINTS)):
        frame = f'pos="{bond}" euler="0 0 {BEND!r}"' if joint else ""
        links = (
            f'<body name="{joint + 3}" {frame}><joint name="{joint}"/>'
            f'<geom name="bead{joint + 3}" pos="{bond}"/>{links}</body>'
        )
    base = (
        f'<body name="{n}" pos="{x} {y} {z}"><geom name="bead{n}"/></body>'
        for n, (x, y, z) in enumerate(chain.BASE)
    )
    neighbours = (
        f'<exclude body1="{near}" body2="{far}"/>'
        for near in range(BEADS)
        for far in range(near + 1, min(near + CONTACT_GAP, BEADS))
    )
    target = (f'<site name="target{n}" size="0.8" rgba=".42 .75 .52 .25"/>' for n in range(BEADS))
    return mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.01" gravity="0 0 0" integrator="implicitfast"/>
  <size memory="2M"/>
  <statistic extent="30"/>
  <visual><headlight ambient=".4 .4 .4"/></visual>
  <asset><texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8"/></asset>
  <default>
    <geom size="{chain.CONTACT_DISTANCE / 2}" mass="0.001" condim="1" rgba=".12 .4 .69 1"/>
    <joint axis="1 0 0" armature="2" range="{-chain.JOINT_LIMIT} {chain.JOINT_LIMIT}"/>
    <position kp="20000" kv="450" forcerange="-10000 10000"/>
  </default>
  <worldbody>{"".join(base)}{"".join(target)}{links}</worldbody>
  <contact>{"".join(neighbours)}</contact>
  <actuator>{"".join(f'<position joint="{joint}"/>' for joint in range(JOINTS))}</actuator>
</mujoco>""")


class _Simulator(ChainSimulator):
    def __init__(self, count: int, **settings: Any) -> None:
        super().__init__(count, **settings)
        model = _build()
        self.physics = [(model, mujoco.MjData(model)) for _ in range(count)]

    def reset(self, rows: Array, keys: Array) -> None:
        super().reset(rows, keys)
        for row in rows:
            model, data = self.physics[row]
            mujoco.mj_resetData(model, data)
            data.qpos = data.ctrl = self._worlds[row]["torsions"]
            mujoco.mj_forward(model, data)

    def step(self, actions: Array) -> tuple[Array, Array]:
        for row, action in enumerate(actions):
            world, (model, data) = self._worlds[row], self.physics[row]
            data.ctrl = data.qpos + (math.pi * action - data.qpos).clip(-MAX_TURN, MAX_TURN)
            constrained = advance(model, data)
            world["torsions"] = data.qpos
            dynamics.measure(world)
            world["beads"], world["violation"] = data.geom_xpos, constrained
            dynamics.end_step(world)
        rewards = -self._worlds["shape_error"] - self._worlds["violation"]
        return rewards, np.zeros(len(rewards), dtype=bool)

    def render(self, row: int) -> Array:
        (model, data), target = self.physics[row], self._worlds[row]["target"]
        data.site_xpos = target
        points = np.concatenate([target, data.geom_xpos])
        reach = np.linalg.norm(points - points.mean(0), axis=1).max()
        return picture(model, data, points.mean(0), 2.6 * (reach + 1), -35.0)


class TorsionChainMujocoEnv(MujocoEnv):
    """`esm_sim/TorsionChain-v0` with MuJoCo's physics. Install the `mujoco` extra.

    The spaces, reward, ending, info, `context()` and arguments are that environment's, and a seed
    gives the same targets. A step is ten substeps of 0.01 seconds. What the analytic model lacks:

    - The beads have mass and the joints have inertia. Each joint has a force-limited position
      servo, which settles within about a step.
    - Joint limits and beads are soft but solid, so the chain cannot pass through itself.
    - A contact or an active limit in any substep is a violation.

    `model` and `data` are MuJoCo's; `data.geom_xpos` holds the beads. Rendering needs OpenGL.

    >>> import gymnasium
    >>> env = gymnasium.make("esm_sim:esm_sim/TorsionChainMujoco-v0")
    >>> observation, info = env.reset(seed=0)
    >>> for _ in range(4):
    ...     observation, *_, info = env.step(observation[:48])
    >>> info["reached"]
    True
    """

    _simulator_type = _Simulator


class TorsionChainMujocoVectorEnv(BatchEnv):
    """A batch of `TorsionChainMujocoEnv`. Build it with `gymnasium.make_vec`."""

    _simulator_type = _Simulator
