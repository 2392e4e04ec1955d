"""Sequence models that the tasks train and then freeze.

Each fits `esm_sim.correction.Model`: it proposes a latent, decodes it and commits it. `Backbone` is
the state-space policy that ESM repairs, and the attention models are baselines.
"""

from esm_sim.models.backbone import Backbone, BackboneConfig

__all__ = ["Backbone", "BackboneConfig"]
