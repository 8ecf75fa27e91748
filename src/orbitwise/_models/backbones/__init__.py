"""Pretrained vision networks from timm and transformers, behind one interface."""

from orbitwise._models.backbones.backbone import Backbone, with_head
from orbitwise._models.backbones.loading import (
    describe_module,
    load_backbone,
    load_with_head,
    rebuild_backbone,
)

__all__ = [
    "Backbone",
    "describe_module",
    "load_backbone",
    "load_with_head",
    "rebuild_backbone",
    "with_head",
]
