"""torchvision's stock recipes, as helper classes for the libraries that lack them."""

from orbitwise._export.steps import Step

FOR_KORNIA = '''
class StockRecipe(torch.nn.Module):
    """torchvision's TrivialAugmentWide or RandAugment, with a draw for each image."""

    def __init__(self, rounds, bins, shear, pixels, share, degrees, factor, bits_lost):
        super().__init__()
        self.rounds, self.bins, self.bits_lost = rounds, bins, bits_lost
        self.shear, self.pixels, self.share = shear, pixels, share
        self.degrees, self.factor = degrees, factor

    def forward(self, images):
        images, count = images.clamp(0, 1), len(images)
        for _ in range(self.rounds):
            chosen = torch.randint(14, (count,))
            level = torch.randint(self.bins.start, self.bins.stop, (count,)) / 30
            signed = (level * (2 * torch.randint(2, (count,)) - 1)).to(images)
            for number in chosen.unique().tolist():
                rows = (chosen == number).to(images.device)
                images[rows] = self.operate(number, images[rows], signed[rows])
        return images

    def operate(self, number, x, signed):
        height, width = x.shape[-2:]
        slope, factor = -self.shear * signed, 1 + self.factor * signed
        right = ((self.pixels + self.share * width) * signed).trunc()
        down = ((self.pixels + self.share * height) * signed).trunc()
        bits = (8 - self.bits_lost * signed.abs()).round().long()
        rounded = (x * 255).round() / 255
        is_flat = x.amax((2, 3), keepdim=True) - x.amin((2, 3), keepdim=True) < 1e-4

        def warp(lean_x=0, move_x=0, lean_y=0, move_y=0):
            matrix = torch.eye(2, 3).to(x).repeat(len(x), 1, 1)
            matrix[:, 0, 1], matrix[:, 0, 2] = lean_x, move_x
            matrix[:, 1, 0], matrix[:, 1, 2] = lean_y, move_y
            return geometry.warp_affine(x, matrix, (height, width), align_corners=True)

        operations = (
            lambda: x,
            lambda: warp(lean_x=slope, move_x=slope / 2),
            lambda: warp(lean_y=slope, move_y=slope / 2),
            lambda: warp(move_x=right),
            lambda: warp(move_y=down),
            lambda: geometry.rotate(x, self.degrees * signed, align_corners=True),
            lambda: enhance.adjust_brightness_accumulative(x, factor),
            lambda: enhance.adjust_saturation_with_gray_subtraction(x, factor),
            lambda: enhance.adjust_contrast_with_mean_subtraction(x, factor),
            lambda: enhance.sharpness(x, factor),
            lambda: enhance.posterize(rounded, bits),
            lambda: enhance.solarize(x, 1 - signed.abs()),
            lambda: torch.where(is_flat, x, enhance.normalize_min_max(x)),
            lambda: enhance.equalize(rounded),
        )
        return operations[number]().clamp(0, 1)
'''

FOR_ALBUMENTATIONS = '''
class StockRecipe(A.ImageOnlyTransform):
    """torchvision's TrivialAugmentWide or RandAugment, in uint8 and float images alike."""

    def __init__(self, rounds, bins, shear, pixels, share, degrees, factor, bits_lost, p):
        super().__init__(p=p)
        self.rounds, self.bins, self.bits_lost = rounds, bins, bits_lost
        self.shear, self.pixels, self.share = shear, pixels, share
        self.degrees, self.factor = degrees, factor

    def {sample}:
        pick = {random}.choice
        draws = [
            (pick(range(14)), pick((-1, 1)) * pick(self.bins) / 30)
            for _ in range(self.rounds)
        ]
        return {opening}{{"draws": draws}}{closing}

    def apply(self, img, draws, **params):
        is_bytes = img.dtype == "uint8"
        x = np.atleast_3d(img).astype("float32") / (255 if is_bytes else 1)
        for number, signed in draws:
            x = self.operate(number, x, signed).reshape(x.shape).clip(0, 1).astype("float32")
        return ((x * 255).round() if is_bytes else x).astype(img.dtype).reshape(img.shape)

    def operate(self, number, x, signed):
        height, width, channels = x.shape
        middle = ((width - 1) / 2, (height - 1) / 2)
        slope, change = -self.shear * signed, self.factor * signed
        right, down = (int((self.pixels + self.share * n) * signed) for n in (width, height))
        lost = round(self.bits_lost * abs(signed))
        levels = (x * 255).round().clip(0, 255).astype("uint8")
        grey = cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)[..., None] if channels == 3 else x

        def warp(matrix):
            return cv2.warpAffine(x, np.array(matrix, "float64"), (width, height))

        def smooth():
            kernel = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
            result = x.copy()
            result[1:-1, 1:-1] = cv2.filter2D(x, -1, kernel).reshape(x.shape)[1:-1, 1:-1]
            return result

        def stretch(plane):
            span = plane.max() - plane.min()
            return (plane - plane.min()) / span if span > 1e-4 else plane

        def equalise(plane):
            counts = np.bincount(plane.ravel())
            darker = counts.cumsum() - counts
            step = darker[-1] // 255
            return ((darker + step // 2) // step)[plane] if step else plane

        operations = (
            lambda: x,
            lambda: warp([[1, slope, slope / 2], [0, 1, 0]]),
            lambda: warp([[1, 0, 0], [slope, 1, slope / 2]]),
            lambda: warp([[1, 0, right], [0, 1, 0]]),
            lambda: warp([[1, 0, 0], [0, 1, down]]),
            lambda: warp(cv2.getRotationMatrix2D(middle, self.degrees * signed, 1)),
            lambda: x + change * x,
            lambda: x + change * (x - grey),
            lambda: x + change * (x - grey.mean()),
            lambda: x + change * (x - smooth()),
            lambda: (levels >> lost << lost) / 255,
            lambda: np.where(x < 1 - abs(signed), x, 1 - x),
            lambda: np.dstack([stretch(x[..., c]) for c in range(channels)]),
            lambda: np.dstack([equalise(levels[..., c]) for c in range(channels)]) / 255,
        )
        return operations[number]()
'''


def recipe_arguments(step: Step) -> dict[str, object]:
    """What either helper is built with."""
    assert step.limits is not None
    bins = range(int(step.low), int(step.high) + 1)
    return {"rounds": step.rounds, "bins": bins, **step.limits._asdict()}
