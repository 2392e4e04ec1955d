"""A maze whose route must change as a whole: the first failure of Figure 9."""

import numpy as np

from esm_sim.envs import maze as m
from esm_sim.envs.maze_dynamics import slide_blockers
from esm_sim.jit import Array


def _door_with_a_detour(world: Array, maze: Array) -> int | None:
    """The first door on the route, if the goal can be reached without it."""
    x, y = world["position"]
    start = m.room_of(maze, x, y)
    first = m.route(maze, x, y, start)[1]
    doors = np.delete(maze["doors"][: maze["door_count"]], first, 0)
    links = [{m.room_beside(maze, door, side) for side in (1.0, -1.0)} for door in doors]
    reached = {start}
    for _ in links:
        reached = reached.union(*(link for link in links if link & reached))
    return first if maze["goal_room"] in reached else None


def close_doors(worlds: Array, mazes: Array, tables: Array, rows: Array) -> Array:
    """Park a blocker in that door in each of `rows`; return the rows that must be drawn again."""
    again = []
    for row in rows:
        if (door := _door_with_a_detour(worlds[row], mazes[row])) is None:
            again.append(row)
        else:
            worlds["blockers"][row, 0] = door, 0.0, 0.0
            slide_blockers(worlds[row], mazes[row], tables[row])
    return np.array(again, rows.dtype)
