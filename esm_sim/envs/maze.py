"""The static map: rooms, walls and doors, and the shortest route through them."""

import math

import numpy as np

from esm_sim.jit import Array, clip, in_place, integer, uniform

SIZE = 10.0
DOOR_WIDTH = 1.4
MAX_ROOMS, MAX_DOORS, MAX_WALLS = 6, 6, 15
FAR = 100.0  # where the unused rows of a table of shapes lie

# A shape is a disc (a radius and no half-span) or a segment (a half-span and no radius).
X, Y, HALF_X, HALF_Y, RADIUS, VX, VY = range(7)
# A door has a centre (X, Y) and a unit normal that points on towards the goal.
NORMAL_X, NORMAL_Y, TO_GO = 2, 3, 4

MAZE = np.dtype(
    [
        ("rooms", "f8", (MAX_ROOMS, 4)),  # left, bottom, right, top
        ("doors", "f8", (MAX_DOORS, 5)),
        ("entered_from", "i8", MAX_DOORS),  # the room behind each door's normal
        ("goal", "f8", 2),
        ("room_count", "i8"),
        ("door_count", "i8"),
        ("wall_count", "i8"),
        ("goal_room", "i8"),
    ]
)


@in_place
def room_of(maze: Array, x: float, y: float) -> int:
    rooms, found = maze["rooms"], 0
    for index in range(maze["room_count"] - 1, -1, -1):  # with no branch to mispredict
        across = (rooms[index, 0] <= x) & (x <= rooms[index, 2])
        found = index if across & (rooms[index, 1] <= y) & (y <= rooms[index, 3]) else found
    return found


@in_place
def _add_wall(maze: Array, walls: Array, axis: int, at: float, start: float, end: float) -> None:
    """Add a wall that runs along `axis` from `start` to `end`, with its other coordinate `at`."""
    wall = walls[maze["wall_count"]]
    wall[axis], wall[1 - axis], wall[HALF_X + axis] = (start + end) / 2, at, (end - start) / 2
    maze["wall_count"] += 1


@in_place
def _add_wall_and_door(
    maze: Array, walls: Array, axis: int, at: float, start: float, centre: float
) -> float:
    """Run a wall from `start` up to a door at `centre`; return where the door ends."""
    _add_wall(maze, walls, axis, at, start, centre - DOOR_WIDTH / 2)
    door = maze["doors"][maze["door_count"]]
    door[axis], door[1 - axis] = centre, at
    door[NORMAL_X + axis], door[NORMAL_Y - axis] = 0.0, 1.0
    maze["door_count"] += 1
    return centre + DOOR_WIDTH / 2


@in_place
def _place_door(maze: Array, key: Array, axis: int, low: float, high: float) -> float:
    """A place in [low, high] along the dividing wall that no cross wall meets, or NaN."""
    for _ in range(32):
        centre, nearest = uniform(key, low, high), SIZE
        for room in maze["rooms"][: maze["room_count"]]:
            nearest = min(nearest, abs(room[axis] - centre), abs(room[axis + 2] - centre))
        if nearest > DOOR_WIDTH / 2 + 0.1:
            return centre
    return math.nan


@in_place
def build_rooms(maze: Array, walls: Array, key: Array) -> bool:
    """Draw two strips of rooms, with a door in each cross wall and one or two between the strips.

    Returns False in the rare case that no door fits between the strips.
    """
    maze["room_count"] = maze["door_count"] = maze["wall_count"] = 0
    walls[:] = 0.0
    walls[:, X] = FAR
    for side in range(4):
        _add_wall(maze, walls, side % 2, SIZE * (side // 2), 0.0, SIZE)
    axis, divide, total = integer(key, 0, 1), uniform(key, 4.0, 6.0), integer(key, 3, MAX_ROOMS)
    first = (total + integer(key, 0, 1)) // 2
    for count, low, high in ((first, 0.0, divide), (total - first, divide, SIZE)):
        start = 0.0
        for index in range(1, count + 1):
            end = SIZE
            if index < count:
                end = SIZE / count * (index + uniform(key, -0.12, 0.12))
                centre = uniform(key, low + 1.0, high - 1.0)
                rest = _add_wall_and_door(maze, walls, 1 - axis, end, low, centre)
                _add_wall(maze, walls, 1 - axis, end, rest, high)
            room = maze["rooms"][maze["room_count"]]
            room[axis], room[axis + 2], room[1 - axis], room[3 - axis] = start, end, low, high
            maze["room_count"] += 1
            start = end
    doors, start = integer(key, 1, 2), 0.0
    for index in range(doors):
        span = SIZE / doors
        centre = _place_door(maze, key, axis, index * span + 1.0, (index + 1) * span - 1.0)
        if not math.isnan(centre):
            start = _add_wall_and_door(maze, walls, axis, divide, start, centre)
    _add_wall(maze, walls, axis, divide, start, SIZE)
    return start > 0.0


@in_place
def route(maze: Array, x: float, y: float, room: int) -> tuple[float, int]:
    """The length of the shortest route by door centres, and its next door (-1: the goal)."""
    if room == maze["goal_room"]:
        return math.sqrt((maze["goal"][0] - x) ** 2 + (maze["goal"][1] - y) ** 2), -1
    shortest, best = math.inf, -1
    for index in range(maze["door_count"]):
        if maze["entered_from"][index] == room:
            door = maze["doors"][index]
            length = math.sqrt((door[X] - x) ** 2 + (door[Y] - y) ** 2) + door[TO_GO]
            if length < shortest:
                shortest, best = length, index
    return shortest, best


@in_place
def set_goal(maze: Array, x: float, y: float) -> None:
    """Place the goal, and give each door its onward direction and distance, nearest first."""
    maze["goal"][0], maze["goal"][1], maze["goal_room"] = x, y, room_of(maze, x, y)
    maze["entered_from"][:] = -1
    for _ in range(maze["door_count"]):
        shortest, best, best_sign = math.inf, 0, 1.0
        for index in range(maze["door_count"]):
            if maze["entered_from"][index] < 0:
                door = maze["doors"][index]
                for sign in (1.0, -1.0):
                    length = route(maze, door[X], door[Y], room_beside(maze, door, sign))[0]
                    if length < shortest:
                        shortest, best, best_sign = length, index, sign
        door = maze["doors"][best]
        door[NORMAL_X] *= best_sign
        door[NORMAL_Y] *= best_sign
        door[TO_GO] = shortest
        maze["entered_from"][best] = room_beside(maze, door, -1.0)


@in_place
def room_beside(maze: Array, door: Array, sign: float) -> int:
    return room_of(maze, door[X] + sign * door[NORMAL_X], door[Y] + sign * door[NORMAL_Y])


@in_place
def heading(maze: Array, x: float, y: float) -> tuple[float, float]:
    """The unit direction of the route: to the front of the next door, then through it."""
    index = route(maze, x, y, room_of(maze, x, y))[1]
    aim_x, aim_y = maze["goal"][0], maze["goal"][1]
    if index >= 0:
        door = maze["doors"][index]
        aside = abs((x - door[X]) * door[NORMAL_Y] - (y - door[Y]) * door[NORMAL_X])
        beyond = 0.6 - 1.2 * clip((aside - 0.2) / 0.6, 0.0, 1.0)
        aim_x, aim_y = door[X] + beyond * door[NORMAL_X], door[Y] + beyond * door[NORMAL_Y]
    length = max(math.sqrt((aim_x - x) ** 2 + (aim_y - y) ** 2), 1e-9)
    return (aim_x - x) / length, (aim_y - y) / length


@in_place
def offset_from(shape: Array, x: float, y: float) -> tuple[float, float]:
    """The vector to (x, y) from the nearest point of a segment, or from a disc's centre."""
    dx, dy, half_x, half_y = x - shape[X], y - shape[Y], shape[HALF_X], shape[HALF_Y]
    along = clip((dx * half_x + dy * half_y) / (half_x**2 + half_y**2 + 1e-12), -1.0, 1.0)
    return dx - along * half_x, dy - along * half_y
