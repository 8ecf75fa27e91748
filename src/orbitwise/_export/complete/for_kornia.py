"""A complete pipeline for kornia."""

from collections.abc import Sequence

from orbitwise._export.complete.base import Complete
from orbitwise._export.source import Call
from orbitwise._export.steps import Step
from orbitwise._export.to_kornia import Kornia


class CompleteKornia(Complete, Kornia):
    usage = (
        "Transforms for kornia, by orbitwise: from N x C x H x W in [0, 1] to normalised squares."
    )

    def resizing(self) -> list[Call]:
        return [
            Call("K.Resize", self.model.size, antialias=True),
            Call("K.CenterCrop", self.model.size),
        ]

    def central_crop(self, height: int, width: int) -> Call:
        return Call("K.CenterCrop", (height, width))

    def sequence(self, calls: list[Call]) -> Call:
        return Call("torch.nn.Sequential", *calls)

    def composed(self, first: list[Call], steps: Sequence[Step]) -> Call:
        normalise = Call("K.Normalize", mean=self.model.mean, std=self.model.std)
        return self.sequence([*first, *self.all_calls(steps), normalise])

    def warp(self, steps: Sequence[Step]) -> Call:
        spans = {step.family: step.span for step in steps}
        degrees, border = spans.pop("rotate", (0, 0))[1], steps[0].fill == "edge"
        options = {"resample": steps[0].interp, "padding_mode": "border" if border else "zeros"}
        return Call("K.RandomAffine", degrees, **spans, **options, p=1.0)

    def colour(self, spans: dict[str, tuple[float, float]]) -> Call:
        return Call("K.ColorJitter", **spans, p=1.0)

    def calls(self, step: Step) -> list[Call]:
        size = (self.model.size,) * 2
        match step.family:
            case "crop" if self.is_square:
                mode = "replicate" if step.fill == "edge" else "constant"
                return [Call("K.RandomCrop", size, padding=step.high, padding_mode=mode)]
            case "resized-crop" if self.is_square:
                return [Call("K.RandomResizedCrop", size, scale=step.span, p=1.0)]
            case "cutout":
                return [Call("K.RandomErasing", step.span, (1.0, 1.0), value=0.5, p=1.0)]
        return super().calls(step)
