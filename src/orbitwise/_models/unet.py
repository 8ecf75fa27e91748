"""A small U-Net (Ronneberger, Fischer and Brox, 2015) for images of any size.

Skips are added, not joined, and few channels run at full size, so that it trains on a CPU.
"""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


def _block(inputs: int, outputs: int) -> nn.Sequential:
    convolve = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolve, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """``width`` features for each pixel. Deeper levels follow until the image is about 6 pixels."""

    def __init__(self, channels: int, width: int, side: int) -> None:
        super().__init__()
        halvings = min(5, max(1, (side // 6).bit_length() - 1))
        widths = [width * min(level + 1, 4) for level in range(halvings + 1)]
        self.stem = _block(channels, width)
        self.down = nn.ModuleList(_block(fine, coarse) for fine, coarse in pairwise(widths))
        self.bottom = _block(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList([nn.ReLU(inplace=True), *(_block(w, w) for w in widths[1:-1])])

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for block in self.down:
            skips.append(x)
            x = block(functional.max_pool2d(x, 2, ceil_mode=True))
        x = self.bottom(x)
        for level, skip in reversed(list(enumerate(skips))):
            wider = functional.interpolate(self.narrow[level](x), skip.shape[-2:], mode="bilinear")
            x = self.up[level](wider + skip)
        return x
