"""What moves in the maze: the agent, the drifting obstacles and the doorway blockers.

An episode is a `WORLD` record, a `MAZE` record and a table of shapes: the walls, then the
blockers, then the obstacles.
"""

import math

import numpy as np

from esm_sim.envs import maze as m
from esm_sim.envs.maze import HALF_X, HALF_Y, MAX_WALLS, RADIUS, VX, VY, X, Y
from esm_sim.jit import Array, clip, in_place, integer, uniform

DT = 0.2
AGENT_RADIUS = 0.25
MAX_SPEED = 1.0
GOAL_RADIUS = 0.35
MAX_BLOCKERS = 2
FIRST_OBSTACLE = MAX_WALLS + MAX_BLOCKERS

_REVERSION = 0.3  # of the Ornstein-Uhlenbeck velocity, per second
_BLOCKER_CHANCE, _BLOCKER_RADIUS, _BLOCKER_TRAVEL = 0.25, 0.35, 1.2
_MAX_MOVE = 0.96 * AGENT_RADIUS  # a push can never carry the agent's centre through a wall

WORLD = np.dtype(
    [
        ("key", "u8", 1),
        ("position", "f8", 2),
        ("velocity", "f8", 2),
        ("actions", "f8", 4),  # the last action, then the one before
        ("blockers", "f8", (MAX_BLOCKERS, 3)),  # door (-1: none), phase, angular frequency
        ("obstacle_count", "i8"),
        ("to_go", "f8"),
        ("path_length", "f8"),
        ("violations", "i8"),
        ("violation", "?"),
        ("reached", "?"),
    ],
    align=True,
)


@in_place
def _point_in(room: Array, key: Array, margin: float) -> tuple[float, float]:
    x = uniform(key, room[0] + margin, room[2] - margin)
    return x, uniform(key, room[1] + margin, room[3] - margin)


@in_place
def _place_agent_and_goal(world: Array, maze: Array) -> None:
    key = world["key"]
    while True:
        start, end = (
            integer(key, 0, maze["room_count"] - 1),
            integer(key, 0, maze["room_count"] - 1),
        )
        x, y = _point_in(maze["rooms"][start], key, 0.9)
        goal_x, goal_y = _point_in(maze["rooms"][end], key, 0.9)
        if start != end and (goal_x - x) ** 2 + (goal_y - y) ** 2 >= 25.0:
            break
    m.set_goal(maze, goal_x, goal_y)
    world["position"][0], world["position"][1] = x, y
    world["to_go"] = m.route(maze, x, y, start)[0]


@in_place
def _place_obstacle(world: Array, maze: Array, shape: Array, speed: float) -> None:
    key = world["key"]
    while True:
        x, y = uniform(key, 0.0, m.SIZE), uniform(key, 0.0, m.SIZE)
        x, y = _point_in(maze["rooms"][m.room_of(maze, x, y)], key, 0.6)
        if (x - world["position"][0]) ** 2 + (y - world["position"][1]) ** 2 > 1.5**2:
            break
    shape[X], shape[Y] = x, y
    if uniform(key, 0.0, 1.0) < 0.75:
        shape[RADIUS] = uniform(key, 0.2, 0.45)
    else:
        angle, half = uniform(key, 0.0, math.pi), uniform(key, 0.3, 0.6)
        shape[HALF_X], shape[HALF_Y] = half * math.cos(angle), half * math.sin(angle)
    angle, pace = uniform(key, 0.0, 2 * math.pi), speed * uniform(key, 0.3, 1.0)
    shape[VX], shape[VY] = pace * math.cos(angle), pace * math.sin(angle)


@in_place
def slide_blockers(world: Array, maze: Array, shapes: Array) -> None:
    for index in range(MAX_BLOCKERS):
        blocker, shape = world["blockers"][index], shapes[MAX_WALLS + index]
        if blocker[0] >= 0:
            door = maze["doors"][int(blocker[0])]
            blocker[1] += DT * blocker[2]
            aside = _BLOCKER_TRAVEL * math.sin(blocker[1])
            pace = _BLOCKER_TRAVEL * blocker[2] * math.cos(blocker[1])
            along_x, along_y = door[m.NORMAL_Y], door[m.NORMAL_X]
            shape[X], shape[Y] = door[X] + aside * along_x, door[Y] + aside * along_y
            shape[VX], shape[VY], shape[RADIUS] = pace * along_x, pace * along_y, _BLOCKER_RADIUS


@in_place
def reset(
    worlds: Array, mazes: Array, tables: Array, rows: Array, fewest: int, speed: float
) -> None:
    """Draw an episode in each of `rows`, whose worlds are zero but for their keys."""
    for row in rows:
        world, maze, shapes = worlds[row], mazes[row], tables[row]
        key = world["key"]
        while not m.build_rooms(maze, shapes, key):
            pass
        _place_agent_and_goal(world, maze)
        world["blockers"][:, 0] = -1.0
        count = 0
        for door in range(maze["door_count"]):
            if count < MAX_BLOCKERS and uniform(key, 0.0, 1.0) < _BLOCKER_CHANCE:
                blocker = world["blockers"][count]
                blocker[0], blocker[1] = door, uniform(key, 0.0, 2 * math.pi)
                blocker[2] = 2 * math.pi / uniform(key, 12.0, 20.0)
                count += 1
        slide_blockers(world, maze, shapes)
        world["obstacle_count"] = integer(key, fewest, len(shapes) - FIRST_OBSTACLE)
        for index in range(world["obstacle_count"]):
            _place_obstacle(world, maze, shapes[FIRST_OBSTACLE + index], speed)


@in_place
def limited(x: float, y: float, length: float) -> tuple[float, float]:
    """The vector (x, y), shortened to `length` if it is longer."""
    scale = min(1.0, length / (math.sqrt(x * x + y * y) + 1e-12))
    return scale * x, scale * y


@in_place
def drift_obstacles(world: Array, maze: Array, shapes: Array, speed: float) -> None:
    """Move each obstacle by its known velocity, then change that; it bounces within its room."""
    key = world["key"]
    kick = 0.6 * speed * math.sqrt(6 * _REVERSION * DT)  # a stationary deviation of 0.6 * speed
    for index in range(FIRST_OBSTACLE, FIRST_OBSTACLE + world["obstacle_count"]):
        shape = shapes[index]
        room = maze["rooms"][m.room_of(maze, shape[X], shape[Y])]
        for axis in range(2):
            extent = shape[RADIUS] + abs(shape[HALF_X + axis]) + 0.01
            low, high = room[axis] + extent, room[axis + 2] - extent
            shape[axis] = clip(shape[axis] + DT * shape[VX + axis], low, high)
            pace = (1 - _REVERSION * DT) * shape[VX + axis] + uniform(key, -kick, kick)
            shape[VX + axis] = pace if low <= shape[axis] + DT * pace <= high else -pace
        shape[VX], shape[VY] = limited(shape[VX], shape[VY], speed)


@in_place
def _push_out(world: Array, shapes: Array, x: float, y: float) -> tuple[float, float]:
    """Move (x, y) out of each shape it overlaps, and stop the agent's motion into that shape."""
    velocity = world["velocity"]
    for index in range(len(shapes)):
        reach = AGENT_RADIUS + shapes[index, RADIUS]
        beyond_x = abs(x - shapes[index, X]) - abs(shapes[index, HALF_X])
        beyond_y = abs(y - shapes[index, Y]) - abs(shapes[index, HALF_Y])
        if max(beyond_x, beyond_y) > reach:  # outside its bounding box, as nearly always
            continue
        shape = shapes[index]
        dx, dy = m.offset_from(shape, x, y)
        if dx * dx + dy * dy < reach * reach - 1e-9:
            distance = math.sqrt(dx * dx + dy * dy) + 1e-12
            dx, dy = dx / distance, dy / distance
            x, y = x + (reach - distance) * dx, y + (reach - distance) * dy
            closing = min(0.0, (velocity[0] - shape[VX]) * dx + (velocity[1] - shape[VY]) * dy)
            velocity[0], velocity[1] = limited(
                velocity[0] - closing * dx, velocity[1] - closing * dy, MAX_SPEED
            )
            world["violation"] = True
    return x, y


@in_place
def _move_agent(world: Array, maze: Array, shapes: Array, action: Array) -> None:
    position, velocity = world["position"], world["velocity"]
    velocity[0], velocity[1] = limited(
        velocity[0] + DT * action[0], velocity[1] + DT * action[1], MAX_SPEED
    )
    world["violation"] = False
    x, y = position[0] + DT * velocity[0], position[1] + DT * velocity[1]
    x, y = _push_out(world, shapes[MAX_WALLS : FIRST_OBSTACLE + world["obstacle_count"]], x, y)
    dx, dy = limited(x - position[0], y - position[1], _MAX_MOVE)
    x, y = _push_out(world, shapes[: maze["wall_count"]], position[0] + dx, position[1] + dy)
    world["path_length"] += math.sqrt((x - position[0]) ** 2 + (y - position[1]) ** 2)
    position[0], position[1] = x, y


@in_place
def step(
    worlds: Array, mazes: Array, tables: Array, actions: Array, speed: float, rewards: Array
) -> None:
    """Advance every episode by one action, and write its reward."""
    for row in range(len(worlds)):
        world, maze, shapes, action = worlds[row], mazes[row], tables[row], actions[row]
        slide_blockers(world, maze, shapes)
        drift_obstacles(world, maze, shapes, speed)
        _move_agent(world, maze, shapes, action)
        rewards[row] = end_step(world, maze, action)


@in_place
def end_step(world: Array, maze: Array, action: Array) -> float:
    """Score a step whose motion is done, and return its reward."""
    past = world["actions"]
    past[0], past[1], past[2], past[3] = action[0], action[1], past[0], past[1]
    x, y = world["position"][0], world["position"][1]
    to_go = m.route(maze, x, y, m.room_of(maze, x, y))[0]
    world["violations"] += world["violation"]
    world["reached"] = to_go <= GOAL_RADIUS
    progress, world["to_go"] = world["to_go"] - to_go, to_go
    return 0.05 * progress - 0.002 - 0.1 * world["violation"] + world["reached"]
