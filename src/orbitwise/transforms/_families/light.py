"""What another light, or another laboratory's stain, does to the colours."""

import torch
from torch import Tensor

from orbitwise.transforms._families.base import Assumption, per_item
from orbitwise.transforms._families.colours import has_colour
from orbitwise.transforms._families.formulas import Formula
from orbitwise.transforms._family import WAY, Family, Stage, Strength, per_cent

_STAINS = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]
"""The optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston 2001)."""
_LEVEL = 1 / 255  # added to the light, so that black has a finite density

_EXPOSURE = """
class RandomExposure(Drawn):
    def change(self, x, stops):
        return x * 2**stops
"""

_WHITE_BALANCE_IN_TORCH = """
class RandomWhiteBalance(Drawn):
    def change(self, x, *logs):
        return x * torch.exp(torch.cat(logs, 1) - sum(logs) / 3)
"""

_WHITE_BALANCE_IN_NUMPY = """
class RandomWhiteBalance(Drawn):
    def change(self, x, *logs):
        return x * np.exp(logs - np.mean(logs))
"""

_STAIN_IN_TORCH = f'''
class RandomStain(Drawn):
    """Scale and shift the amounts of haematoxylin, eosin and DAB."""

    def change(self, x, *drawn):
        stains = x.new_tensor({_STAINS})
        scale, shift = torch.cat(drawn, 3).chunk(2, 3)
        amounts = -torch.log(x.clamp(min=0).movedim(1, 3) + 1 / 255) @ stains.inverse()
        return torch.exp(-(amounts * (1 + scale) + shift) @ stains).movedim(3, 1) - 1 / 255
'''

_STAIN_IN_NUMPY = f'''
class RandomStain(Drawn):
    """Scale and shift the amounts of haematoxylin, eosin and DAB."""

    def change(self, x, *drawn):
        stains = np.array({_STAINS})
        scale, shift = np.reshape(drawn, (2, 3))
        amounts = -np.log(x.clip(min=0) + 1 / 255) @ np.linalg.inv(stains)
        return np.exp(-(amounts * (1 + scale) + shift) @ stains) - 1 / 255
'''


class Exposure(Formula):
    """The parameter is in stops, each of which doubles the stored values."""

    in_torch = in_numpy = _EXPOSURE

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        (factor,) = per_item(2**params, x)
        return (x * factor).clamp_(0, 1)

    def in_words(self) -> str:
        way = self.by_way("brighter or darker", "only brighter", "only darker")
        return f"{way} by up to {self.strength:.3g} stop{'s' * (self.strength != 1)}"

    def stand_ins(self, size: int) -> list[str]:
        reach = min(1, max(abs(2**end - 1) for end in self.span))
        jitter = f"jitter:{reach:.2g}:only=brightness"
        return [f"{jitter}:way={self.way}", jitter] if self.way else [jitter]


class WhiteBalance(Formula):
    """The parameters are the logarithms of the channels' factors, before their mean is removed."""

    randoms, channels, assumes = 3, (3,), Assumption.COLOUR
    in_torch, in_numpy = _WHITE_BALANCE_IN_TORCH, _WHITE_BALANCE_IN_NUMPY

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        factors = (params - params.mean(1, keepdim=True)).exp().to(x)
        return (x * factors[:, :, None, None]).clamp_(0, 1)

    def stand_ins(self, size: int) -> list[str]:
        return [f"hue:{min(self.strength / 4, 0.5):.2g}"]


class Stain(Formula):
    """Tellez et al. (2019). The parameters are each stain's factor less one, then its shift."""

    randoms, channels, assumes = 6, (3,), Assumption.COLOUR
    in_torch, in_numpy = _STAIN_IN_TORCH, _STAIN_IN_NUMPY

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        # Separating, scaling and mixing again come to one matrix for each item.
        stains = params.new_tensor(_STAINS).T
        mixing = (stains * (1 + params[:, None, :3])) @ stains.inverse()
        offset = -stains @ params[:, 3:, None]
        logs = (x.clamp(min=0) + _LEVEL).log().flatten(2)
        mixed = torch.baddbmm(offset.to(x), mixing.to(x), logs)
        return (mixed.exp() - _LEVEL).clamp_(0, 1).view(x.shape)

    def stand_ins(self, size: int) -> list[str]:
        return [f"hue:{min(self.strength, 0.5):.2g}"]


EXPOSURE = Family(
    "exposure",
    Exposure,
    Exposure.in_words,
    Stage.COLOUR,
    Strength("a number of stops", 0.5, 8),
    WAY,
    candidates=(),
    sweep=(0.25, 0.4, 0.64, 1, 1.6, 2.5),
)
WHITE_BALANCE = Family(
    "white-balance",
    WhiteBalance,
    lambda step: f"colour casts (white balance ±{per_cent(step.strength)})",
    Stage.COLOUR,
    Strength("the logarithm of a channel's factor", 0.1, 2),
    candidates=(),
    sweep=(0.04, 0.064, 0.1, 0.16, 0.25, 0.4),
    suits=has_colour,
    aliases=("planckianjitter", "rgbshift"),
)
STAIN = Family(
    "stain",
    Stain,
    lambda step: f"stronger or weaker stains (±{per_cent(step.strength)})",
    Stage.COLOUR,
    Strength("a change of each stain", 0.05, 1),
    candidates=(),
    sweep=(0.02, 0.032, 0.05, 0.08, 0.125, 0.2),
    suits=has_colour,
    aliases=("hed", "hestain"),
)
