"""Sequence models that the tasks train and then freeze."""

from esm_sim.models.backbone import Backbone, BackboneConfig

__all__ = ["Backbone", "BackboneConfig"]
