"""What each step of a library's pipeline does: as a spec where one agrees, or else by calling."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from torch import Tensor

from orbitwise._check.objects import known, probes
from orbitwise._check.objects.calling import CalledStep, ImageFormat, StepFailed, resized
from orbitwise._check.objects.editing import with_arguments
from orbitwise._check.objects.known import Aspect
from orbitwise._check.objects.nodes import Node
from orbitwise._check.objects.odds import Gates, behind, chance_of, gated_steps
from orbitwise._check.objects.tracing import Passage, Tracer
from orbitwise._check.steps import Effect, PipelineStep, applicable
from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise._rank import SETTINGS, weaker_steps
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of, strength_of

_CONSTANT = ("hflip", "vflip", "invert", "grey")  # they do the same whenever they are applied
_SHARES = (0.5, 0.25)  # of its strength, for a step that has no family to give a ladder
_MOST_SECONDS = 120  # for one step. A few, such as Superpixels, would take many times that
_UNCHANGED = 0.002  # half a level in 255
_CALLED = "judged alone, by calling it"


class StepReader:
    """With a training ``crop``, the analysed images are patches of that side."""

    def __init__(self, tracer: Tracer, data: Dataset, crop: int | None) -> None:
        self.tracer, self.data, self.crop = tracer, data, crop
        self.images = tracer.images[:, :, 0] if data.form.kind == "signal" else tracer.images
        self._places: dict[Node, tuple[Gates, ImageFormat]] = {}

    def steps(self, root: Node, only: Sequence[Node] | None = None) -> list[PipelineStep]:
        """All of the pipeline's, or those within the nodes ``only``."""
        trace, found = self.tracer.trace(root), []
        wanted = {inner for node in only or [root] for inner in node.walk()}
        for node, gates in gated_steps(root):
            if node in wanted:
                passage = self._on_a_patch(node, trace[node])
                self._places[node] = gates, passage.before
                is_sure = chance_of(gates) >= (root.chance if root.children else 1)
                found.append(applicable(self._step(node, gates, passage, is_sure), self.data))
        return found

    def weaker(self, node: Node, effect: Effect) -> list[Effect]:
        shape, factors = self.data.form.shape, list(_SHARES)
        if isinstance(node.source, Transformation) or effect.transformation.is_group:
            ladder = weaker_steps(effect.transformation, self.data)
            return [Effect(behind(self._places[node][0], step), [step]) for step in ladder]
        if len(effect.specs) == 1:
            ladder, whole = weaker_steps(effect.specs[0], self.data), effect.specs[0]
            factors = [strength_of(step, shape) / strength_of(whole, shape) for step in ladder]
        return [found for factor in factors if (found := self._scaled(node, effect, factor))]

    def stronger(self, node: Node, effect: Effect, to: Transformation) -> Effect | None:
        if isinstance(node.source, Transformation):
            return Effect(to)
        wanted, held = (strength_of(step, self.data.form.shape) for step in (to, *effect.specs))
        found = self._scaled(node, effect, wanted / held)
        reached = [strength_of(s, self.data.form.shape) for s in found.specs] if found else []
        return found if max(reached, default=0) >= SETTINGS.field_reach * wanted else None

    def _scaled(self, node: Node, effect: Effect, factor: float) -> Effect | None:
        """It is read from the edited step, so what is judged is what will be handed back."""
        gates, before = self._places[node]
        edits = {k: v for aspect in effect.aspects for k, v in aspect.scaled(node, factor).items()}
        with suppress(StepFailed):
            if edits and self._can_edit(node, before):
                edited = with_arguments(self._alone(node, effect.aspects, before), edits)
                left = known.aspects_of(edited, min(before.size))
                found = self._effect(edited, left, gates, before) if left else None
                return found and replace(found, edits=edits)
        return None

    def _on_a_patch(self, node: Node, passage: Passage) -> Passage:
        """A step that comes before the crop shows only in the patch that is then cut."""
        if (
            not self.crop
            or min(passage.before.size) <= self.crop
            or passage.after != passage.before
        ):
            return passage
        return (
            self.tracer.passage(node, replace(passage.before, size=(self.crop, self.crop)))
            if passage.caller
            else passage
        )

    def _step(self, node: Node, gates: Gates, passage: Passage, is_sure: bool) -> PipelineStep:
        step = partial(PipelineStep, name=node.name, chance=chance_of(gates), node=node)
        if isinstance(node.source, Transformation):
            return step(effects=[Effect(behind(gates, node.source))])
        if known.mixes(node):
            remark = "it mixes items, and orbitwise judges one at a time"
            return step(action="not-judged", remark=remark)
        if problem := node.problem or passage.failure:
            return step(action="not-judged", remark=problem)
        if chance_of(gates) == 0:
            return step(action="keep", remark="it is never applied")
        aspects = known.aspects_of(node, min(passage.before.size))
        if _is_preprocessing(node, aspects, passage, is_sure):
            return step(action="preprocessing")
        if passage.caller and passage.caller.needs_targets:
            remark = "what it does depends on the masks or boxes"
            return step(action="not-judged", remark=remark)
        try:
            is_window = probes.cuts_windows(passage)
            if is_window and known.is_patch(min(passage.after.size), min(passage.before.size)):
                return step(action="keep", remark="it cuts patches, which is how you sample")
            effects = list(self._effects(node, aspects, gates, passage))
        except StepFailed as error:
            return step(action="not-judged", remark=str(error))
        if not effects:
            return step(action="keep", remark="it leaves these images as they are")
        is_as_stored = passage.before.size == self.tracer.entry.size
        return step(
            effects=effects,
            remark=_remark(effects, chance_of(gates)),
            is_needed=is_window and is_as_stored and not node.get("padding"),
        )

    def _effects(
        self, node: Node, aspects: Sequence[Aspect], gates: Gates, passage: Passage
    ) -> Iterator[Effect]:
        before, side = passage.before, min(passage.before.size)
        specs = [parse(text) for aspect in aspects if (text := aspect.spec(side))]
        # What these do to the view shows only after the steps that follow them.
        is_incomparable = node.name in ("RandomCrop", "RandomScale") and passage.after != before
        if specs and (passage.caller is None or is_incomparable or specs[0].is_group):
            for aspect, spec in zip(aspects, specs, strict=True):
                yield Effect(behind(gates, spec), aspects=[aspect])
        elif passage.caller is None:
            raise StepFailed("orbitwise has no such step, and nothing to call in its place")
        elif len(aspects) > 1 and self._comes_apart(node, aspects, before):
            for aspect in aspects:
                alone = self._alone(node, [aspect], before)
                yield from filter(None, [self._effect(alone, [aspect], gates, before)])
        elif effect := self._effect(node, aspects, gates, before):
            yield effect

    def _effect(
        self, node: Node, aspects: Sequence[Aspect], gates: Gates, before: ImageFormat
    ) -> Effect | None:
        """None if nothing shows."""
        form, images, passage = self.data.form, self.images, self.tracer.passage(node, before)
        if passage.failure:
            raise StepFailed(passage.failure)
        specs = [parse(spec) for s in aspects if (spec := s.spec(min(before.size)))]
        nearest = [behind(gates, spec) for spec in specs]
        if passage.caller is None:
            return Effect(product(*nearest), aspects=aspects) if nearest else None
        real, views = probes.called(node.name, passage, images, form)
        has_one_spec = len(specs) == 1 and not specs[0].obstacle(form)
        if has_one_spec and (agreeing := self._agreeing(specs[0], node, real, views)):
            return Effect(behind(gates, agreeing), nearest, aspects=aspects)
        may_be_idle = not passage.is_random or any(spec.obstacle(form) for spec in specs)
        if may_be_idle and probes.change_of(views, self._resampled(real)) < _UNCHANGED:
            return None
        group = probes.group_of(real, form.shape[0]) if form.kind == "image" else None
        if group and not (steps := parse(group)).obstacle(form):
            return Effect(steps)
        real = probes.cheapest(real, views, images)
        if form.kind == "image" and not (passage.resizes or passage.varies_size):
            real.acts_on_detail = probes.acts_on_detail(real, form.shape)
        seconds = probes.seconds_per_call(real, images) * chance_of(gates)
        if seconds * SETTINGS.fewest_views * len(self.data) > _MOST_SECONDS:
            raise StepFailed("calling it for every view would take minutes: try fewer --samples")
        if (targets := self.data.targets) and targets.has_places:
            real.keeps_places = probes.keeps_places(real, form.shape)
            if not real.keeps_places and not real.caller.carries_masks:
                raise StepFailed("it moves pixels, and takes no mask that would show where to")
        return Effect(behind(gates, real), nearest, is_called=True, aspects=aspects)

    def _agreeing(
        self, spec: Transformation, node: Node, real: CalledStep, views: Tensor
    ) -> Transformation | None:
        """The spec, with the real step's fill and interpolation, if its views are like those."""
        parsed, side = step_of(spec), self.images.shape[-2]
        assert parsed is not None
        options, text = parsed.family.options, str(parsed)
        # The steps of a nearest neighbour show only where the images have not been shrunk much.
        if "interp" in options and known.is_nearest(node) and real.size[0] < 1.5 * side:
            text += ":interp=nearest"
        variants = [parse(text + fill) for fill in ("", ":fill=zero")[: 1 + ("fill" in options)]]
        images = self._resampled(real)
        ours = {variant: probes.views_of(variant, images) for variant in variants}
        best = min(ours, key=lambda variant: probes.distance(ours[variant], views))
        return best if probes.are_alike(ours[best], views, images) else None

    def _resampled(self, real: CalledStep) -> Tensor:
        """The images, enlarged and shrunk again as the real step's views have been."""
        if self.data.form.kind == "signal":
            return self.images
        height, width = self.images.shape[-2:]
        return resized(resized(self.images, real.size), (height, width))

    def _alone(self, node: Node, aspects: Sequence[Aspect], before: ImageFormat) -> Node:
        """The step with its other aspects at rest."""
        others = [s for s in known.aspects_of(node, min(before.size)) if s not in aspects]
        rest = {name: value for other in others for name, value in other.scaled(node, 0).items()}
        return with_arguments(node, rest) if rest else node

    def _comes_apart(self, node: Node, aspects: Sequence[Aspect], before: ImageFormat) -> bool:
        """Whether it does nothing once all its aspects are at rest."""
        with suppress(StepFailed):
            passage = self.tracer.passage(self._alone(node, [], before), before)
            if self._can_edit(node, before) and not passage.failure:
                real, views = probes.called(node.name, passage, self.images, self.data.form)
                return probes.change_of(views, self._resampled(real)) < probes.ROUNDING
        return False

    def _can_edit(self, node: Node, before: ImageFormat) -> bool:
        """Whether setting its arguments anew leaves it as it is."""
        with suppress(StepFailed):
            return self.tracer.are_same(node, with_arguments(node, {}), before)
        return False


def _is_preprocessing(
    node: Node, aspects: Sequence[Aspect], passage: Passage, is_sure: bool
) -> bool:
    """Whether it does the same to every image, or only converts or resizes."""
    if node.children is not None or node.name in ("NoOp", "Identity"):
        return node.children is None and node.library is not None
    if passage.caller is None:
        is_constant = is_sure and any(aspect.family in _CONSTANT for aspect in aspects)
        return is_constant or known.is_preprocessing(node)
    before, after = passage.before, passage.after
    converts = (before.is_bytes, before.white) != (after.is_bytes, after.white)
    return not passage.is_random and (is_sure or converts or passage.resizes)


def _remark(effects: Sequence[Effect], chance: float) -> str | None:
    if any(effect.is_called for effect in effects):
        has_spec = any(effect.is_called and effect.specs for effect in effects)
        return _CALLED + ", as it differs from our nearest step" * has_spec
    steps = [leaf for effect in effects for leaf in leaves(effect.transformation)]
    is_rare = chance < 0.5 and any(step.is_group for step in steps)
    return "judged as if every second image got it" if is_rare else None
