"""`esm_sim/NavigationMujoco-v0`: the maze, with its motion and contacts simulated by MuJoCo."""

from typing import Any

import numpy as np

from esm_sim.envs import maze_dynamics as dynamics
from esm_sim.envs.base import BatchEnv
from esm_sim.envs.maze import FAR, HALF_X, HALF_Y, MAX_WALLS, RADIUS, SIZE, X, Y
from esm_sim.envs.maze_dynamics import AGENT_RADIUS, DT, GOAL_RADIUS, MAX_SPEED
from esm_sim.envs.navigation import MazeSimulator
from esm_sim.envs.physics import SUBSTEPS, MujocoEnv, advance, mujoco, picture
from esm_sim.jit import Array

__all__ = ["NavigationMujocoEnv", "NavigationMujocoVectorEnv"]

_THICKNESS = 0.02  # half that of walls and bars, which the analytic model takes to have none
_MODEL = f"""
<mujoco>
  <option timestep="{DT / SUBSTEPS}" gravity="0 0 0" integrator="implicitfast"/>
  <size memory="256K"/>
  <default>
    <geom condim="1" contype="0" conaffinity="1" mass="1" solref="0.04 1" rgba=".6 .63 .67 1"/>
    <joint type="slide"/>
  </default>
  <worldbody>
    <light pos="5 5 20" directional="true" dir="0 0 -1" castshadow="false"/>
    <geom type="plane" pos="5 5 -0.5" size="6 6 1" conaffinity="0" rgba="1 1 1 1"/>
    <site pos="{{goal[0]}} {{goal[1]}} 0" size="{GOAL_RADIUS}" rgba=".42 .75 .52 1"/>
    <body name="agent">
      <joint name="x" axis="1 0 0" damping="0.1"/><joint name="y" axis="0 1 0" damping="0.1"/>
      <geom size="{AGENT_RADIUS}" contype="1" conaffinity="0" rgba=".12 .4 .69 1"/>
    </body>
    {{shapes}}
  </worldbody>
  <actuator>
    <general joint="x" dyntype="filterexact" dynprm="0.04"/>
    <general joint="y" dyntype="filterexact" dynprm="0.04"/>
    {{drives}}
  </actuator>
</mujoco>
"""


def _geometry(shape: Array, x: float, y: float) -> str:
    if shape[RADIUS] > 0:
        return f'size="{shape[RADIUS]}"'
    ends = (f"{x + side * shape[HALF_X]} {y + side * shape[HALF_Y]} 0" for side in (-1, 1))
    return f'type="capsule" size="{_THICKNESS}" fromto="{" ".join(ends)}"'


def _build(shapes: Array, moving: Array, goal: Array) -> Any:
    walls = shapes[:MAX_WALLS][shapes[:MAX_WALLS, X] != FAR]
    parts = [f'<geom {_geometry(wall, wall[X], wall[Y])} rgba=".2 .2 .2 1"/>' for wall in walls]
    parts += [
        f'<body><joint name="x{n}" axis="1 0 0"/><joint name="y{n}" axis="0 1 0"/>'
        f"<geom {_geometry(shapes[n], 0.0, 0.0)}/></body>"
        for n in moving
    ]
    drives = (
        f'<velocity joint="{axis}{n}" kv="100" forcerange="-30 30"/>'
        for n in moving
        for axis in "xy"
    )
    text = _MODEL.format(goal=goal, shapes="".join(parts), drives="".join(drives))
    return mujoco.MjModel.from_xml_string(text)


class _Simulator(MazeSimulator):
    def __init__(self, count: int, **settings: Any) -> None:
        super().__init__(count, **settings)
        self.physics: dict[int, tuple[Any, Any, Array]] = {}

    def reset(self, rows: Array, keys: Array) -> None:
        super().reset(rows, keys)
        for row in rows.tolist():  # a new model and data, so nothing of the solver's survives
            shapes = self._shapes[row]
            moving = MAX_WALLS + np.flatnonzero(shapes[MAX_WALLS:, X] != FAR)
            model = _build(shapes, moving, self._mazes[row]["goal"])
            data = mujoco.MjData(model)
            data.qpos = np.concatenate([self._worlds[row]["position"], shapes[moving, :2].ravel()])
            mujoco.mj_forward(model, data)
            self.physics[row] = model, data, moving

    def step(self, actions: Array) -> tuple[Array, Array]:
        rewards = np.empty(len(actions))
        for row, action in enumerate(actions):
            world, maze, shapes = self._worlds[row], self._mazes[row], self._shapes[row]
            model, data, moving = self.physics[row]
            dynamics.slide_blockers(world, maze, shapes)
            dynamics.drift_obstacles(world, maze, shapes, self._speed)
            velocity = data.qvel[:2].copy()
            x, y = velocity + DT * action
            wanted = dynamics.limited(x, y, MAX_SPEED)  # the speed governor
            data.ctrl[:2] = ((wanted - velocity) / DT).clip(-1.0, 1.0)
            data.ctrl[2:] = (shapes[moving, :2].ravel() - data.qpos[2:]) / DT
            world["violation"] = advance(model, data)
            world["path_length"] += np.linalg.norm(data.qpos[:2] - world["position"])
            world["position"], world["velocity"] = data.qpos[:2], data.qvel[:2]
            shapes[moving, :2] = data.qpos[2:].reshape(-1, 2)
            rewards[row] = dynamics.end_step(world, maze, action)
        return rewards, self._worlds["reached"].copy()

    def observe(self) -> Array:
        return super().observe().clip(-1.0, 1.0)  # a push can pass the top speed

    def render(self, row: int) -> Array:
        return picture(*self.physics[row][:2], np.array([SIZE / 2, SIZE / 2, 0.0]), 13.0, -90.0)


class NavigationMujocoEnv(MujocoEnv):
    """`esm_sim/Navigation-v0` with MuJoCo's physics. Install the `mujoco` extra.

    The spaces, reward, ending, info, `context()` and arguments are that environment's, and a seed
    gives the same maze. A step is ten substeps of 0.02 seconds. What the analytic model lacks:

    - The agent is a ball of 1 kg on two slides with viscous drag. Its motors lag by 0.04 seconds,
      and a governor limits their command to the top speed.
    - Obstacles are bodies that force-limited servos drive along their drift.
    - Walls and bars are 0.04 thick. Contacts are soft, and one in any substep is a violation.

    `model` and `data` are MuJoCo's. Rendering needs OpenGL.

    >>> import gymnasium
    >>> env = gymnasium.make("esm_sim:esm_sim/NavigationMujoco-v0")
    >>> observation, info = env.reset(seed=0)
    >>> for _ in range(5):
    ...     observation, reward, *_, info = env.step(env.unwrapped.context()["heading"])
    >>> reward > 0, round(env.unwrapped.data.time, 3)
    (True, 1.0)
    """

    _simulator_type = _Simulator


class NavigationMujocoVectorEnv(BatchEnv):
    """A batch of `NavigationMujocoEnv`. Build it with `gymnasium.make_vec`."""

    _simulator_type = _Simulator
