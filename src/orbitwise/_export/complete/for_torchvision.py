"""A complete pipeline for torchvision. It stays with Pillow, which is quicker, while it can."""

from collections.abc import Sequence

from orbitwise._export.complete.base import Complete
from orbitwise._export.source import Call, Each, Name
from orbitwise._export.steps import Step
from orbitwise._export.to_torchvision import Torchvision, interpolation, mask_fill

ON_FLOATS = ("gamma", "noise", "cutout")


class CompleteTorchvision(Complete, Torchvision):
    usage = "Transforms for torchvision, by orbitwise: from a Pillow image to a normalised tensor."

    def resizing(self) -> list[Call]:
        size = self.model.size
        if self.has_places:
            return [Call("v2.Resize", (size, size))]
        return [Call("v2.Resize", size), Call("v2.CenterCrop", size)]

    def central_crop(self, height: int, width: int) -> Call:
        return Call("v2.CenterCrop", (height, width))

    def sequence(self, calls: list[Call]) -> Call:
        return Call("v2.Compose", calls)

    def composed(self, first: list[Call], steps: Sequence[Step]) -> Call:
        late = [step for step in steps if step.family in ON_FLOATS]
        early = [step for step in steps if step not in late]
        if [*early, *late] != list(steps):
            self.differs(f"{late[0].family} comes later")
        mean, std = self.model.mean, self.model.std
        channels = {1: [Call("v2.Grayscale")], 3: [Call("v2.RGB")]}.get(len(mean), [])
        calls = [*channels, *first, *self.all_calls(early), *self.to_float(), *self.all_calls(late)]
        normalise = Call("v2.Normalize", mean=mean, std=std)
        return self.sequence([*calls, normalise, *self.dropping_boxes()])

    def warp(self, steps: Sequence[Step]) -> Call:
        spans = {step.family: step.span for step in steps}
        degrees, options = spans.pop("rotate", (0, 0))[1], self._sampling(steps[0])
        return Call(
            "v2.RandomAffine" if spans else "v2.RandomRotation", degrees, **spans, **options
        )

    def colour(self, spans: dict[str, tuple[float, float]]) -> Call:
        reach = {part: high - (part != "hue") for part, (_, high) in spans.items()}
        return Call("v2.ColorJitter", **reach)

    def calls(self, step: Step) -> list[Call]:
        size = self.model.size
        match step.family:
            case "rot90":
                turn = Call("v2.RandomRotation", Name("(90 * k, 90 * k)"))
                return [Call("v2.RandomChoice", Each(turn, range(4)))]
            case "crop" if self.is_square:
                if step.fill == "edge" and not self.has_places:
                    return [Call("v2.RandomCrop", size, padding=step.high, padding_mode="edge")]
                return [Call("v2.RandomCrop", size, padding=step.high, **self._filling(step))]
            case "resized-crop" if self.is_square:
                return [Call("v2.RandomResizedCrop", size, scale=step.span)]
            case "rotate":
                options = self._sampling(step)
                turns = self.each_angle(step, lambda to: Call("v2.RandomRotation", to, **options))
                return [Call("v2.RandomChoice", turns)]
            case "cutout":
                return [Call("v2.RandomErasing", p=1.0, scale=step.span, ratio=(1, 1), value=0.5)]
            case "blur":
                self.differs("blur mirrors the border")
                return [Call("v2.GaussianBlur", 2 * step.radius + 1, sigma=step.span)]
        return super().calls(step)

    def _sampling(self, step: Step) -> dict[str, object]:
        return {"interpolation": interpolation(step.interp), **self._filling(step)}

    def _filling(self, step: Step) -> dict[str, object]:
        if step.fill == "edge":
            self.differs("borders are filled with black")
        return {"fill": mask_fill(0)} if self.task == "segmentation" else {}
