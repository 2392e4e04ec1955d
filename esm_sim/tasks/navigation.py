"""Navigation: keep clear of what is coming, and keep moving along the route."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from esm_sim.correction import Objective
from esm_sim.envs.navigation_expert import navigation_expert
from esm_sim.tasks import navigation_loss
from esm_sim.tasks.scenes import Maze
from esm_sim.tasks.task import Column, Imitation, Scenario, ShippedTask, as_array, shared_columns


def make_objective(terms: navigation_loss.Terms) -> Objective:
    def part(columns: int | slice, action: Tensor, context: Mapping[str, Tensor]) -> Tensor:
        scene = Maze.read(context, len(action))
        results = navigation_loss.evaluate(as_array(action), *scene, terms)
        return torch.from_numpy(results[:, columns]).to(action.device)

    return Objective(
        partial(part, navigation_loss.LOSS),
        gradient=partial(part, navigation_loss.GRADIENT),
        weight=lambda *point: part(navigation_loss.WEIGHT, *point).unflatten(1, (2, 2)),
        risk=partial(part, navigation_loss.RISK),
        output_prior=1.0,
        knows_bounds=True,
    )


TASK = ShippedTask(
    name="navigation",
    env_id="esm_sim/Navigation-v0",
    objective=make_objective(navigation_loss.Terms()),
    policy="navigation",
    read_scene=Maze.read,
    imitation=Imitation(
        make_expert=lambda: navigation_expert,
        loss=partial(torch.nn.functional.smooth_l1_loss, beta=0.3),
        updates=4000,
        batch_size=1024,
        window=8,
        least_observation_scale=0.01,
        least_expert_share=0.1,
    ),
    scenarios=(
        Scenario(
            "crowded",
            "12 to 18 obstacles, at up to 0.75 units a second",
            {"obstacles": (12, 18), "obstacle_speed": 0.75},
        ),
        Scenario("noisy-rays", "rays that err by up to 0.6 units", {"ray_noise": 0.6}),
        Scenario("closed-door", "a door on the route is shut for good", {"closed_door": True}),
    ),
    test_seeds=(3, 7, 11, 17, 23),
    columns=shared_columns(
        "Contacts",
        Column("steps", "Steps", lambda e: e["steps"] * e["is_success"], lambda e: e["is_success"]),
    ),
)
MUJOCO_TASK = replace(
    TASK, name="navigation-mujoco", env_id="esm_sim/NavigationMujoco-v0", scenarios=()
)
