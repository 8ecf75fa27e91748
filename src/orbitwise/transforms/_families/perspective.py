"""A flat scene as it looks from a little to one side."""

import torch
from torch import Tensor

from orbitwise._core.form import Shape
from orbitwise._core.targets.motion import affine
from orbitwise.transforms._code import Call, Destination, Name
from orbitwise.transforms._families.base import Options, Ranged, per_item
from orbitwise.transforms._families.formulas import drawn_in_torch
from orbitwise.transforms._families.warps import FILL, PADDING, centred, resample
from orbitwise.transforms._family import Family, Stage, Strength, per_cent

_TILTED = '''
def tilted(x, right, bottom, padding_mode):
    """N x C x H x W, with the right side and the bottom further away by these shares."""
    down, across = ((2 * torch.arange(side).to(x) + 1) / side - 1 for side in x.shape[2:])
    places = torch.stack(torch.meshgrid(across, down, indexing="xy"), -1)[None]
    places = places / (1 - (right * places[..., :1] + bottom * places[..., 1:]) / 2)
    return torch.nn.functional.grid_sample(x, places, "bilinear", padding_mode, False)
'''

_KORNIA_TILT = """
class Random{Fill}Tilt(Drawn):
    def change(self, x, right, bottom):
        return tilted(x, right, bottom, "{padding}")
"""

_TORCHVISION_TILT = '''
class RandomTilt(v2.RandomPerspective):
    """RandomPerspective about the centre, which fills a mask with 255."""

    def __init__(self, tilt, padding_mode):
        super().__init__(p=1.0, fill=255)
        self.tilt, self.padding_mode = tilt, padding_mode

    def make_params(self, inputs):
        height, width = v2.query_size(inputs)
        right, bottom = torch.empty(2).uniform_(*self.tilt).tolist()
        centre = torch.tensor([[1, 0, width / 2], [0, 1, height / 2], [0, 0, 1]])
        back = torch.tensor([[1, 0, 0], [0, 1, 0], [-right / width, -bottom / height, 1]])
        back = (centre @ back @ centre.inverse()).flatten()
        return dict(tilts=(right, bottom), coefficients=(back[:8] / back[8]).tolist())

    def transform(self, item, params):
        if type(item) in (torch.Tensor, tv_tensors.Image):
            return tv_tensors.Image(tilted(item[None], *params["tilts"], self.padding_mode)[0])
        return super().transform(item, dict(coefficients=params["coefficients"]))
'''

_ALBUMENTATIONS_TILT = '''
class RandomTilt(A.Perspective):
    """Perspective about the centre, which fills a mask with 255."""

    def __init__(self, tilt, border_mode, p):
        super().__init__(border_mode=border_mode, p=p)
        self.tilt = tilt

    def get_params_dependent_on_data(self, params, data):
        height, width = params["shape"][:2]
        right, bottom = (self.py_random.uniform(*self.tilt) / side for side in (width, height))

        def about(x, y):
            centre = np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
            return centre @ [[1, 0, 0], [0, 1, 0], [right, bottom, 1]] @ np.linalg.inv(centre)

        pixels, boxes = about((width - 1) / 2, (height - 1) / 2), about(width / 2, height / 2)
        return {"matrix": pixels, "matrix_bbox": boxes, "max_height": height, "max_width": width}

    def apply_to_mask(self, mask, matrix, **params):
        options = dict(flags=cv2.INTER_NEAREST, borderValue=(255,) * 4)
        return cv2.warpPerspective(mask, matrix, mask.shape[1::-1], **options).reshape(mask.shape)
'''


class Perspective(Ranged):
    """The parameters say how much further away the right side is than the left, and the bottom
    than the top, as shares of the centre's distance. The centre stays as it is."""

    randoms, needs_floats = 2, True

    def __init__(self, strength: float, fill: str = "edge") -> None:
        super().__init__(strength)
        self.fill = fill

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        exact = x if x.dtype == torch.float64 else x.float()
        (across, down), (height, width) = centred(exact), x.shape[-2:]
        right, bottom = (tilt[:, 0] for tilt in per_item(params, exact))
        stretch = 2 / (1 - right * (across / width) - bottom * (down / height))
        places = torch.stack((stretch * (across / width), stretch * (down / height)), dim=-1)
        return resample(exact, places, "bilinear", self.fill).to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        height, width = shape[-2:]
        centre = affine(params.new_ones(1), 0, width / 2, 0, 1, height / 2)
        tilt = torch.eye(3, dtype=torch.float64).repeat(len(params), 1, 1)
        tilt[:, 2, :2] = params / params.new_tensor([width, height])
        return [centre @ tilt @ centre.inverse()]

    def to_torchvision(self, code: Destination) -> list[Call]:
        code.helper(_TILTED)
        return [code.helper(_TORCHVISION_TILT, tilt=self.span, padding_mode=PADDING[self.fill])]

    def to_kornia(self, code: Destination) -> list[Call]:
        code.helper(_TILTED)
        source = _KORNIA_TILT.format(Fill=self.fill.title(), padding=PADDING[self.fill])
        return drawn_in_torch(code, source, (self.span,) * 2)

    def to_albumentations(self, code: Destination) -> list[Call]:
        border = Name("cv2.BORDER_REPLICATE" if self.fill == "edge" else "cv2.BORDER_CONSTANT")
        return [code.helper(_ALBUMENTATIONS_TILT, tilt=self.span, border_mode=border, p=1.0)]

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        return None if is_classifier else {"perspective": self.strength / size}

    def stand_ins(self, size: int) -> list[str]:
        return ["randaugment:9"]


PERSPECTIVE = Family(
    "perspective",
    Perspective,
    lambda step: f"views from aside (perspective ±{per_cent(step.strength)})",
    Stage.WARP,
    Strength("a difference in distance between opposite sides", 0.25, 0.9),
    FILL,
    candidates=(),
    sweep=(0.1, 0.16, 0.25, 0.4, 0.64),
)
