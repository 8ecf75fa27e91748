"""Pretrained networks. The ResNets keep their stem and first stage frozen, as detectors do."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle

RESNET, VIT = "resnet18.a1_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def resnet(outputs: int) -> nn.Module:
    return _resnet18(num_classes=outputs)


def vit(outputs: int) -> nn.Module:
    """ViT-Ti/16, for images of 96 pixels. Every weight is trained."""
    import timm

    network = timm.create_model(VIT, pretrained=True, num_classes=outputs, img_size=96)
    for block in network.blocks:
        block.attn.fused_attn = False  # its backward pass is slow on a CPU
    return network


class UNet(nn.Module):
    """On ResNet-18 without its last stage. It gives a map at a ``stride`` of 1 or 4."""

    def __init__(self, outputs: int, stride: int) -> None:
        super().__init__()
        self.encoder = _resnet18(features_only=True, out_indices=(0, 1, 2, 3))
        widths = [(256 + 128, 64), (64 + 64, 64), (64 + 64, 32)][: 3 if stride == 1 else 2]
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(wide, slim, 3, padding=1), nn.BatchNorm2d(slim), nn.ReLU(True))
            for wide, slim in widths
        )
        self.spread = 2 if stride == 1 else 1  # a cell at half size predicts its four pixels
        self.head = nn.Conv2d(widths[-1][1], outputs * self.spread**2, 1)

    def forward(self, images: Tensor) -> Tensor:
        *skips, maps = self.encoder(images)
        for block, skip in zip(self.decoder, reversed(skips), strict=False):
            maps = block(torch.cat([interpolate(maps, skip.shape[2:]), skip], 1))
        height, width = images.shape[2:]
        return pixel_shuffle(self.head(maps), self.spread)[..., :height, :width]


def _resnet18(**options: object) -> nn.Module:
    import timm

    network = timm.create_model(RESNET, pretrained=True, **options)
    frozen = [(network, "1"), *((block, n) for block in network.layer1 for n in "12")]
    for owner, number in frozen:  # folded into its convolution, a fixed normalisation is free
        convolution, norm = getattr(owner, f"conv{number}"), getattr(owner, f"bn{number}")
        folded = nn.utils.fuse_conv_bn_eval(convolution.eval(), norm.eval())
        setattr(owner, f"conv{number}", folded.requires_grad_(False))
        setattr(owner, f"bn{number}", nn.Identity())
    return network
