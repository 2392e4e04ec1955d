"""`esm_sim/Navigation-v0`: a point mass in a maze of rooms and drifting obstacles."""

import math

import numpy as np
from gymnasium.spaces import Box

from esm_sim.envs import maze_dynamics as dynamics
from esm_sim.envs import maze_sensors as sensors
from esm_sim.envs.base import BatchEnv, Simulator, SingleEnv
from esm_sim.envs.closed_door import close_doors
from esm_sim.envs.maze import MAX_WALLS, MAZE
from esm_sim.jit import Array

__all__ = ["NavigationEnv", "NavigationVectorEnv"]

VIOLATION_BUDGET = 3


class MazeSimulator(Simulator):
    def __init__(
        self,
        count: int,
        obstacles: tuple[int, int] = (6, 12),
        obstacle_speed: float = 0.5,
        ray_noise: float = 0.0,
        closed_door: bool = False,
    ) -> None:
        if not 0 <= ray_noise < math.inf:
            raise ValueError(f"ray_noise must be 0 or more, got {ray_noise!r}")
        self._ray_noise, self._closed_door = float(ray_noise), bool(closed_door)
        if np.shape(obstacles) != (2,) or not 0 <= obstacles[0] <= obstacles[1]:
            raise ValueError(f"obstacles must be a pair 0 <= fewest <= most, got {obstacles!r}")
        if not 0 <= obstacle_speed < math.inf:
            raise ValueError(f"obstacle_speed must be 0 or more, got {obstacle_speed!r}")
        self.observation_space = Box(-1.0, 1.0, (sensors.OBSERVATION_SIZE,), np.float32)
        self.action_space = Box(-1.0, 1.0, (2,), np.float32)
        self._fewest, self._speed = int(obstacles[0]), float(obstacle_speed)
        self._worlds, self._mazes = np.zeros(count, dynamics.WORLD), np.zeros(count, MAZE)
        self._shapes = np.zeros((count, dynamics.FIRST_OBSTACLE + int(obstacles[1]), 7))

    def reset(self, rows: Array, keys: Array) -> None:
        self._worlds[rows] = 0
        self._worlds["key"][rows, 0] = keys
        while len(rows):
            parts = self._worlds, self._mazes, self._shapes, rows
            dynamics.reset(*parts, self._fewest, self._speed)
            rows = close_doors(*parts) if self._closed_door else rows[:0]

    def step(self, actions: Array) -> tuple[Array, Array]:
        rewards = np.empty(len(actions))
        dynamics.step(self._worlds, self._mazes, self._shapes, actions, self._speed, rewards)
        return rewards, self._worlds["reached"].copy()

    def observe(self) -> Array:
        observations = sensors.observe(self._worlds, self._mazes, self._shapes)
        if self._ray_noise:
            sensors.blur_rays(self._worlds, self._ray_noise, observations)
        return observations

    def info(self) -> dict[str, Array]:
        names = ("violation", "violations", "reached", "path_length")
        info = {name: self._worlds[name].copy() for name in names}
        return info | {"is_success": info["reached"] & (info["violations"] <= VIOLATION_BUDGET)}

    def context(self) -> dict[str, Array]:
        context = {
            "position": self._worlds["position"],
            "velocity": self._worlds["velocity"],
            "goal": self._mazes["goal"],
            "heading": sensors.headings(self._worlds, self._mazes),
            "walls": self._shapes[:, :MAX_WALLS],
            "obstacles": self._shapes[:, MAX_WALLS:],
        }
        return {name: value.astype(np.float32) for name, value in context.items()}

    def render(self, row: int) -> Array:
        from esm_sim.envs.rendering import draw_maze

        world = self._worlds[row]
        goal = self._mazes[row]["goal"]
        return draw_maze(self._shapes[row], goal, world["position"][None], [world["violation"]])


class NavigationEnv(SingleEnv):
    """Steer a disc to a goal in another room of a 10 x 10 maze, without touching anything.

    The maze has 3 to 6 rooms and doors 1.4 wide. Discs and bars drift within their rooms, and up
    to two blockers slide across doorways. Everything is solid. A step lasts 0.2 seconds.

    Action, shape (2,): the acceleration, clipped to [-1, 1] on each axis. Top speed is 1.

    Observation, shape (24,), in [-1, 1]:
        0-15    distance along 16 rays, anticlockwise from +x, over their range of 6
        16-17   goal minus position, over 10
        18-19   velocity
        20-23   the last action, then the one before

    Reward: 0.05 for each unit gained along the shortest route, -0.002 a step, -0.1 for a step in
    contact, and 1 at the goal.

    Ending: terminates within 0.35 of the goal; truncated after 160 steps.

    Info: `violation` (in contact on this step), `violations` (such steps so far), `reached`,
    `path_length`, and `is_success` (reached, with at most 3 steps in contact).

    `context()`, what a correction may know before it acts:
        position, velocity, goal   shape (2,)
        heading      shape (2,): the unit direction of the shortest route on the static map
        walls        shape (15, 7): one segment a row
        obstacles    shape (2 + most obstacles, 7): the blockers, then the discs and bars
    A row is the centre (x, y), the half-span (x, y), the radius and the present velocity (x, y).
    Unused rows lie at x = 100.

    Arguments:
        obstacles=(6, 12)     the fewest and the most drifting obstacles
        obstacle_speed=0.5    their top speed
        ray_noise=0           each ray errs by up to this distance; `context()` stays exact
        closed_door=False     whether a blocker stands still in a door on the route. Another route
                              is open, but `heading` does not know it.
        render_mode=None      or "rgb_array"

    >>> import gymnasium
    >>> env = gymnasium.make("esm_sim:esm_sim/Navigation-v0")
    >>> observation, info = env.reset(seed=0)
    >>> for _ in range(5):
    ...     observation, reward, *_, info = env.step(env.unwrapped.context()["heading"])
    >>> reward > 0, info["violations"]
    (True, 0)
    """

    _simulator_type = MazeSimulator


class NavigationVectorEnv(BatchEnv):
    """`NavigationEnv`, natively batched. Build it with `gymnasium.make_vec`."""

    _simulator_type = MazeSimulator
