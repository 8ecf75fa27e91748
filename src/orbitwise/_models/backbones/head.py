"""A classifier made of a backbone and a fresh linear head."""

from collections import OrderedDict

from torch import nn

from orbitwise._models.backbones.backbone import Backbone


def with_head(backbone: Backbone, classes: int) -> nn.Sequential:
    """Its parts are features and head. The head is drawn from torch's global generator."""
    head = nn.Linear(backbone.width, classes)
    if backbone.needs_low_rate:  # a random head's gradients would disturb it
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
    return nn.Sequential(OrderedDict(features=backbone, head=head))
