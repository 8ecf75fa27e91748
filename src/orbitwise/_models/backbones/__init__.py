"""Pretrained vision networks from timm and transformers, behind one interface."""

from orbitwise._models.backbones.backbone import Backbone
from orbitwise._models.backbones.head import with_head
from orbitwise._models.backbones.loading import load_backbone, rebuild_backbone

__all__ = ["Backbone", "load_backbone", "rebuild_backbone", "with_head"]
