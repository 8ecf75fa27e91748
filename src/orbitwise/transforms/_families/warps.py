"""Rotation, zoom and shear: they resample the image, and invent pixels at its border."""

import math
from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets import IGNORE
from orbitwise._core.targets.motion import about_centre
from orbitwise.transforms._code import Call, Destination, ForEach, Name, flat, for_kornia
from orbitwise.transforms._families.base import Options, Ranged, reach_or_span, signed_steps
from orbitwise.transforms._family import WAY, Family, Option, Stage, Strength, per_cent

# In sides of the image. At this margin a warp already works on 81 times the pixels.
_WIDEST_MARGIN = 4
_MOST_LISTED_ANGLES = 3601
_NO_WARP: Options = {"translate": None, "scale": None, "shear": None}
_MASK_FILL: dict[object, object] = {Name("tv_tensors.Mask"): IGNORE}
PADDING = {"edge": "border", "zero": "zeros"}

FILL = {"fill": Option(tuple(PADDING))}
_SAMPLING = {"interp": Option(("bilinear", "nearest")), **FILL}

TORCHVISION_PAD = '''
class Pad(v2.Pad):
    """Pad that fills a mask with 255, however it fills the image."""

    def transform(self, item, params):
        if isinstance(item, (tv_tensors.Mask, tv_tensors.BoundingBoxes)):
            return v2.functional.pad(item, self.padding, fill=255)
        return super().transform(item, params)
'''

_TORCHVISION_EDGE_FILL = '''
class EdgeFill(torch.nn.Module):
    """Pad with edge values by a share of the longer side, warp, and crop back."""

    def __init__(self, warp, margin):
        super().__init__()
        self.warp, self.margin = warp, margin

    def forward(self, image, *targets):
        size = v2.functional.get_size(image)
        pad = Pad(int(self.margin * max(size)) + 2, padding_mode="edge")
        return v2.Compose([pad, self.warp, v2.CenterCrop(size)])(image, *targets)
'''

_KORNIA_STEPPED_ROTATION = '''
class SteppedRotation(K.RandomAffine):
    """RandomAffine whose angle is a whole multiple of a step."""

    def __init__(self, step, multiples, **options):
        super().__init__(degrees=0.0, **options)
        self.step, self.multiples = step, multiples

    def generate_parameters(self, batch_shape):
        params = super().generate_parameters(batch_shape)
        k = torch.randint(self.multiples.start, self.multiples.stop, (batch_shape[0],))
        params["angle"] = (-self.step * k).to(params["angle"])  # kornia turns clockwise
        return params
'''

_ALBUMENTATIONS_AFFINE = '''
class Affine(A.Affine):
    """Affine that fills a mask with 255, however it fills the image."""

    def apply_to_mask(self, mask, matrix, output_shape, **params):
        options = {"flags": cv2.INTER_NEAREST, "borderValue": (255,) * 4}
        return cv2.warpAffine(mask, matrix[:2], output_shape[1::-1], **options).reshape(mask.shape)
'''


class Warp(Ranged):
    """A linear map of the plane about the image's centre, with one parameter."""

    job: str | None = "warp"

    def __init__(
        self, strength: float, interp: str = "bilinear", fill: str = "edge", way: str | None = None
    ) -> None:
        super().__init__(strength, way)
        self.interp, self.fill = interp, fill

    @abstractmethod
    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(a, b, c, d): the output at (x, y) comes from (ax + by, cx + dy), with y downwards."""

    @abstractmethod
    def margin(self) -> float:
        """How far beyond the border it can read, as a share of the longer side."""

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        exact = x if x.dtype == torch.float64 else x.float()
        a, b, c, d = (entry.to(exact)[:, None, None] for entry in self.inverse(params[:, 0]))
        across, down = centred(exact)
        source_x = (a * across + b * down) * (2 / width)
        source_y = (c * across + d * down) * (2 / height)
        places = torch.stack((source_x, source_y), dim=-1)
        return resample(exact, places, self.interp, self.fill).to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        a, b, c, d = self.inverse(params[:, 0])
        area = a * d - b * c
        return [about_centre(d / area, -b / area, -c / area, a / area, shape)]

    def to_torchvision(self, code: Destination) -> list[Call]:
        warp = self._torchvision_warp(code, self._spans_in(code))
        if code.is_complete or self.fill == "zero":
            return [warp]
        margin = math.ceil(100 * self.margin()) / 100
        if margin > _WIDEST_MARGIN:
            raise Error(
                f"it has no edge fill, and would need padding of {margin:g} times the side. "
                "Lower the strength, or add :fill=zero."
            )
        code.helper(TORCHVISION_PAD)
        return [code.helper(_TORCHVISION_EDGE_FILL, warp, margin=margin)]

    def _torchvision_warp(self, code: Destination, spans: Options) -> Call:
        mode = {"interpolation": Name(f"v2.InterpolationMode.{self.interp.upper()}")}
        name = "v2.RandomRotation" if [*spans] == ["rotate"] else "v2.RandomAffine"
        angles = spans.pop("rotate", 0.0)
        if code.is_complete:
            degrees = self._degrees_in_short(is_clockwise=bool(spans)) if self.job else angles
            return Call(name, degrees, **spans, **mode, **torchvision_fill(code, self.fill))
        # None, unlike 0, blends the border with zeros just once.
        fill = {**_MASK_FILL, "others": None} if self.fill == "zero" else None
        if not spans:
            return Call(name, degrees=angles, **mode, expand=False, center=None, fill=fill)
        return Call(name, degrees=angles, **_NO_WARP | spans, **mode, fill=fill, center=None)

    def to_kornia(self, code: Destination) -> list[Call]:
        spans, sampling = self._spans_in(code), self._kornia_sampling()
        turns = spans.pop("rotate", None)
        if code.is_complete:
            degrees = self._degrees_in_short(is_clockwise=True)
            return [Call("K.RandomAffine", degrees, **spans, **sampling, p=1.0)]
        ranges = {"degrees": _clockwise(self.span) if turns else 0.0, **_NO_WARP, **spans}
        return [for_kornia("RandomAffine", 1.0, **ranges, **sampling, align_corners=False)]

    def _degrees_in_short(self, is_clockwise: bool) -> object:
        if (span := self.spans.get("rotate")) is None:
            return 0
        return reach_or_span(_clockwise(span) if is_clockwise else span)

    def _kornia_sampling(self) -> Options:
        return {"resample": self.interp, "padding_mode": PADDING[self.fill]}

    def to_albumentations(self, code: Destination) -> list[Call]:
        spans = self._spans_in(code)
        if "shear" in spans:
            spans["shear"] = {"x": spans["shear"], "y": (0, 0) if code.is_complete else (0.0, 0.0)}
        if "scale" in spans and code.is_complete:
            spans["keep_ratio"] = True
        return [albumentations_affine(code, self.interp, self.fill, spans)]

    def _spans_in(self, code: Destination) -> Options:
        if self.fused:
            code.differs("warps are fused")
        return dict(self.spans)


class Rotate(Warp):
    """The parameter is the counter-clockwise angle in degrees."""

    parts = ("rotate",)

    def __init__(self, strength: float, **sampling: str) -> None:
        super().__init__(strength, **sampling)
        self._degrees = strength

    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        cos, sin = value.deg2rad().cos(), value.deg2rad().sin()
        return cos, -sin, sin, cos

    def margin(self) -> float:
        return math.sin(math.radians(min(max(map(abs, self.span)), 90))) / 2

    def in_words(self) -> str:
        reach = "by any angle" if self.strength >= 180 else f"of up to {self.strength:.3g}°"
        if self.way:
            reach = (
                f"of up to {self.strength:.3g}°, only {'counter-' * (self.way == 'up')}clockwise"
            )
        return f"turns {reach}"

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        return None if is_classifier or self.way or not self.job else {"degrees": self.strength}

    def stand_ins(self, size: int) -> list[str]:
        return [f"rotate:{max(map(abs, self.span)):g}", "randaugment:9"]


class SteppedRotate(Rotate):
    """The angle is a whole multiple of ``step``, so that the angles can be listed."""

    job = None

    def __init__(self, strength: float, step: float, **sampling: str) -> None:
        super().__init__(strength, **sampling)
        most = math.floor(strength / step + 1e-9)
        ends_meet = math.isclose(most * step, 180)
        first, last = self.by_way((ends_meet - most, most), (0, most), (-most, 0))
        self.step, self.multiples = step, range(first, last + 1)
        self.span = first * step, last * step

    def grid(self, shape: Shape) -> Tensor:
        ks = signed_steps(len(self.multiples))
        return ks[(ks >= self.multiples[0]) & (ks <= self.multiples[-1]), None] * self.step

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return ((uniform * len(self.multiples)).floor() + self.multiples[0]) * self.step

    def _count(self, shape: Shape) -> int:
        return len(self.multiples)

    def in_words(self) -> str:
        return f"{super().in_words()} in steps of {self.step:g}°"

    def _torchvision_warp(self, code: Destination, spans: Options) -> Call:
        turns = ForEach(super()._torchvision_warp(code, self._kth_angle()), self.multiples)
        return Call("v2.RandomChoice", turns, **({} if code.is_complete else {"p": None}))

    def to_kornia(self, code: Destination) -> list[Call]:
        listed = {"step": self.step, "multiples": self.multiples, **self._kornia_sampling()}
        rest = {"align_corners": False, "same_on_batch": False, "p": 1.0}
        return [code.helper(_KORNIA_STEPPED_ROTATION, **listed, **rest)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        turn = albumentations_affine(code, self.interp, self.fill, self._kth_angle())
        return [Call("A.OneOf", ForEach(turn, self.multiples), p=1.0)]

    def _kth_angle(self) -> Options:
        if len(self.multiples) > _MOST_LISTED_ANGLES:
            raise Error(
                f"it would need a transform for each of {len(self.multiples):,} angles. "
                "Raise step=, drop it, or export to kornia."
            )
        return {"rotate": (Name(f"k * {flat(self.step)}"),) * 2}


class Zoom(Warp):
    """The parameter is the zoom less one."""

    centre, parts = 1, ("scale",)

    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        shrink, zero = 1 / (1 + value), torch.zeros_like(value)
        return shrink, zero, zero, shrink

    def margin(self) -> float:
        return max(0, 1 / self.span[0] - 1) / 2

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        return None if is_classifier or self.way else {"scale": self.strength}

    def stand_ins(self, size: int) -> list[str]:
        return [f"scale:{self.strength:g}", crop_that_keeps(1 / (1 + self.strength))]

    def in_words(self) -> str:
        way = self.by_way("zooms in or out", "only enlarged", "only shrunk")
        return f"{way} by up to {per_cent(self.strength)}"


class Shear(Warp):
    """The parameter is the angle in degrees by which the top leans to the right."""

    parts = ("shear",)

    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        one = torch.ones_like(value)
        return one, value.deg2rad().tan(), torch.zeros_like(value), one

    def margin(self) -> float:
        return math.tan(math.radians(max(map(abs, self.span)))) / 2

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        return None if is_classifier else {"shear": self.strength}

    def stand_ins(self, size: int) -> list[str]:
        return ["randaugment:9"]


def _clockwise(span: tuple[float, float]) -> tuple[float, float]:
    """As the libraries' RandomAffine counts an angle."""
    return 0 - span[1], 0 - span[0]


def centred(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's distance to the right of the centre, and below it."""
    down, across = (torch.arange(side).to(x) - (side - 1) / 2 for side in x.shape[-2:])
    return across, down[:, None]


def resample(x: Tensor, places: Tensor, interp: str, fill: str) -> Tensor:
    padding = PADDING[fill]
    if padding == "border" and x.is_mps:  # which older releases of torch lack there
        places, padding = _within_border(places, x.shape), "zeros"
    return functional.grid_sample(x, places, interp, padding, align_corners=False)


def _within_border(places: Tensor, shape: Shape) -> Tensor:
    """No further out than the centres of the outermost pixels."""
    reach = places.new_tensor([1 - 1 / shape[-1], 1 - 1 / shape[-2]])
    return places.clamp(-reach, reach)


def crop_that_keeps(side: float) -> str:
    """The spec that is about as strong as a shift or a zoom that keeps this share of the side."""
    return f"resized-crop:{max(0.01, round(side**2, 2))}"


def torchvision_fill(code: Destination, fill: str) -> Options:
    """For complete code, which does without an edge fill."""
    if fill == "edge":
        code.differs("borders are filled with black")
    return {"fill": {**_MASK_FILL, "others": 0}} if code.targets.is_map else {}


def albumentations_affine(code: Destination, interp: str, fill: str, drawn: Options) -> Call:
    """Its own Affine fills a mask as it does the image, so known masks get a constant border."""
    mode = Name("cv2.INTER_NEAREST" if interp == "nearest" else "cv2.INTER_LINEAR")
    has_helper = code.target == "albumentations" and not code.is_complete
    is_edge = fill == "edge" and (has_helper or not code.targets.is_map)
    border = Name("cv2.BORDER_REPLICATE" if is_edge else "cv2.BORDER_CONSTANT")
    if code.is_complete:
        drawn |= {"interpolation": mode} if interp == "nearest" else {}
        drawn |= {"border_mode": border} if is_edge else {}
        if code.targets.is_map:
            code.differs("borders are filled with black")
            drawn["fill_mask"] = IGNORE
        return Call("A.Affine", **drawn, p=1.0)
    still = {"scale": (1.0, 1.0), "translate_px": (0, 0), "rotate": (0.0, 0.0), "shear": (0.0, 0.0)}
    given = {**still, **drawn, "interpolation": mode, "border_mode": border, "fill": 0}
    given |= {"keep_ratio": True, "balanced_scale": False, "fit_output": False, "p": 1.0}
    if has_helper:
        return code.helper(_ALBUMENTATIONS_AFFINE, **given)
    return Call("A.Affine", **given, fill_mask=IGNORE)


ROTATE = Family(
    "rotate",
    lambda most, **options: (SteppedRotate if "step" in options else Rotate)(most, **options),
    lambda step: step.in_words(),
    Stage.WARP,
    Strength("an angle in degrees", 30, 180),
    {"step": Option(meaning="degrees", least=1e-9, tied=True), **_SAMPLING, **WAY},
    candidates=(10, 30),
    sweep=(10, 30, 60, 180),
)
SCALE = Family(
    "scale",
    Zoom,
    Zoom.in_words,
    Stage.WARP,
    Strength("a change of zoom", 0.2, 1, open=True),
    {**_SAMPLING, **WAY},
    sweep=(0.1, 0.2, 0.4),
    aliases=("zoom",),
)
SHEAR = Family(
    "shear",
    Shear,
    lambda step: f"slants of up to {step.strength:.3g}°",
    Stage.WARP,
    Strength("an angle in degrees", 10, 90, open=True),
    _SAMPLING,
    sweep=(10, 25),
    is_rare=True,
)
