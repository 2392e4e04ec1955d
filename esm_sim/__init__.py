"""Elastic State Models: gated, bounded repair of a frozen recurrent policy's latent state.

Importing the package registers its Gymnasium environments. The repair itself is in
`esm_sim.correction`, and the shipped policies are in `esm_sim.checkpoint`.
"""

import gymnasium

__all__: list[str] = []

gymnasium.register(
    "esm_sim/Navigation-v0",
    entry_point="esm_sim.envs.navigation:NavigationEnv",
    vector_entry_point="esm_sim.envs.navigation:NavigationVectorEnv",
    max_episode_steps=160,
)
gymnasium.register(
    "esm_sim/TorsionChain-v0",
    entry_point="esm_sim.envs.torsion:TorsionChainEnv",
    vector_entry_point="esm_sim.envs.torsion:TorsionChainVectorEnv",
    max_episode_steps=80,
)
gymnasium.register(
    "esm_sim/NavigationMujoco-v0",
    entry_point="esm_sim.envs.navigation_mujoco:NavigationMujocoEnv",
    vector_entry_point="esm_sim.envs.navigation_mujoco:NavigationMujocoVectorEnv",
    max_episode_steps=160,
)
gymnasium.register(
    "esm_sim/TorsionChainMujoco-v0",
    entry_point="esm_sim.envs.torsion_mujoco:TorsionChainMujocoEnv",
    vector_entry_point="esm_sim.envs.torsion_mujoco:TorsionChainMujocoVectorEnv",
    max_episode_steps=80,
)
