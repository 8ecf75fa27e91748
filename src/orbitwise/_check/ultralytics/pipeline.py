"""A file of settings as a pipeline: a step for each key, and albumentations' steps among them."""

import copy
import importlib.util
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from orbitwise._check.albumentations_1 import is_old
from orbitwise._check.albumentations_files import AlbumentationsFile, tree_of
from orbitwise._check.objects.calling import resized
from orbitwise._check.objects.mending import LibraryPipeline
from orbitwise._check.objects.nodes import from_object
from orbitwise._check.result import Change
from orbitwise._check.steps import (
    Effect,
    Mended,
    Pipeline,
    PipelineStep,
    Refusal,
    Replacements,
    applicable,
    spec_for,
)
from orbitwise._check.ultralytics.keys import DEFAULTS, LIBRARY_KEY, MIXERS, TrainingKeys
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.transformation import Transformation
from orbitwise._export import FIXED, ULTRALYTICS_DEFAULTS, ModelInput, as_yaml, plan
from orbitwise.transforms._products import always

_CLASS = "__class_fullname__"
_UNASKED = [
    {"transform": {_CLASS: name, "p": 0.01}} for name in ("Blur", "MedianBlur", "ToGray", "CLAHE")
]
_LARGEST_SIDE = 2048  # beyond it a step's pixels are too fine to show in the analysis anyway
_UNASKED_SIDE = 320  # this overstates their blurs, and saves seconds on steps that few images get
_REMARKS = {
    "mosaic": "judged by how it cuts the objects, which keep their scale",
    "shear": "judged on one of its two axes",
    "erasing": "judged as a grey square of its mean area",
    "multi_scale": "judged as a zoom",
}


class UltralyticsSettings(Pipeline):
    library = "ultralytics"

    def __init__(
        self, content: Mapping[str, Any], file: str, data: Dataset, keep: Collection[str] = ()
    ) -> None:
        self.data, self.keys = data, TrainingKeys(content, file, data)
        self._albumentations = self._read_albumentations(keep)
        self._own = {key: step for key in DEFAULTS if (step := self._step(key))}
        self._called = list(self._albumentations_steps())
        unused = [key for key in self._own if key not in self.keys.order]
        runs = {key: [step] for key, step in self._own.items()} | {LIBRARY_KEY: self._called}
        self.steps = [step for key in (*self.keys.order, *unused) for step in runs.get(key, ())]
        self.warnings = list(self._warnings())

    def weaker(self, step: PipelineStep, effect: Effect) -> list[Effect]:
        if self._albumentations and step in self._called:
            return self._albumentations.weaker(step, effect)
        return self.keys.weaker(step.name)

    def stronger(self, step: PipelineStep, effect: Effect, to: Transformation) -> Effect | None:
        if self._albumentations and step in self._called:
            return self._albumentations.stronger(step, effect, to)
        edits = self._keys_that_add(self.keys.updated({step.name: 0}), always(to))
        found = self.keys.updated(edits).effect(step.name) if list(edits) == [step.name] else None
        return found and replace(found, edits=edits)

    def fits(self, addition: Transformation, *, is_needed: bool = False) -> bool:
        return bool(self._keys_that_add(self.keys, addition))

    def mend(
        self,
        replacements: Replacements,
        additions: Sequence[Transformation],
        refuses: Refusal,
    ) -> Mended:
        edits, changes, added = dict[str, Any](), list[Change](), []
        for step, (effect, *_) in replacements.items():
            if step not in self._called:
                # A flip that changes labels has no key, so the plain one can only go.
                new = dict(effect.edits) if effect and effect.edits else self.keys.off(step.name)
                changes.append(self._change(step.name, effect, new))
                edits |= new
        for addition in additions:
            if new := self._keys_that_add(self.keys.updated(edits), addition):
                change = self._change(next(iter(new)), Effect(addition, edits=new), new)
                changes.append(replace(change, action="add"))
                added.append(addition)
                edits |= new
        edit_list = None
        called = {step: effects for step, effects in replacements.items() if step in self._called}
        if self._albumentations and called:
            inner = self._albumentations.mend(called, [], refuses)
            changes += [replace(c, text=f"under {LIBRARY_KEY}, {c.text}") for c in inner.changes]
            edit_list = inner.edit if any(change.done for change in inner.changes) else None

        def edit(content: Any) -> None:
            content.update(copy.deepcopy(edits))
            if edit_list:
                _edit_entries(content, edit_list)

        edit(values := copy.deepcopy(dict(self.keys.content)))
        rest = {"task": "classify"} if self.keys.is_classifier else {}
        values |= {k: v for k, v in (rest | ULTRALYTICS_DEFAULTS).items() if k not in values}
        code = as_yaml(values, ["Mended by orbitwise. Every augmentation key is set."])
        return Mended(pipeline=None, changes=changes, added=added, code=code, edit=edit)

    def _step(self, key: str) -> PipelineStep | None:
        """None for a key that is off, or that does nothing and was not set on purpose."""
        keys, step = self.keys, partial(PipelineStep, name=key)
        if why := keys.why_unused(key):
            is_meant = keys.content.get(key) not in (None, "None", 0, DEFAULTS[key])
            is_missed = key in MIXERS and key in keys.order and keys.value(key)
            return step(action="keep", chance=0, remark=why) if is_meant or is_missed else None
        if not (value := keys.value(key)):
            return None
        step = partial(step, chance=keys.chance(key))
        if (effect := keys.effect(key)) is None and isinstance(value, str):
            return self._torchvision_recipe(value)
        if effect is None:
            remark = "it mixes items, and orbitwise judges one at a time"
            return step(action="not-judged", remark=remark)
        is_flip, judged = effect.transformation.is_group, effect.transformation.spec
        remarks = [
            "Ultralytics' default" * (key not in keys.content),
            _REMARKS.get(key, None if effect.specs else f"judged as {judged}"),
            "judged as if every second image got it" * (is_flip and value != 0.5),
            "it swaps keypoints by the flip_idx of data.yaml, and is off without one"
            * (is_flip and keys.task == "pose"),
        ]
        found = step(effects=[effect], remark="; ".join(filter(None, remarks)) or None)
        return applicable(found, self.data)

    def _torchvision_recipe(self, name: str) -> PipelineStep:
        try:
            from torchvision import transforms
        except ImportError:
            remark = f"{name} is judged by calling it, which needs torchvision"
            return PipelineStep(name="auto_augment", action="not-judged", remark=remark)
        kind = transforms.AugMix if name == "augmix" else transforms.AutoAugment
        root = from_object(kind(interpolation=transforms.InterpolationMode.BILINEAR))
        (step,) = LibraryPipeline(root, self.data, [self._item()], ()).steps
        return replace(step, name="auto_augment")

    def _item(self, most: int = _LARGEST_SIDE) -> Dataset:
        """An image of the size at which they are augmented."""
        side = min(self.keys.side, most)
        image = resized(to_float(first_views(self.data)[:1]).float(), (side, side))
        return Dataset(x=image, y=None, classes=(), rows=self.data.rows[:1], source="", total=1)

    def _entries(self) -> Sequence[Any]:
        """What it gives albumentations: the file's list, or else its own."""
        if self.keys.why_unused(LIBRARY_KEY):
            return []
        if (entries := self.keys.content.get(LIBRARY_KEY)) in (None, "None"):
            return _UNASKED if importlib.util.find_spec("albumentations") else []
        if not isinstance(entries, list | tuple):
            raise self.keys.error(LIBRARY_KEY, "Give a list of what albumentations.to_dict writes.")
        return entries

    def _read_albumentations(self, keep: Collection[str]) -> AlbumentationsFile | None:
        entries = self._entries()
        if not entries or not all(map(_is_saved_step, entries)):
            return None
        content = {**entries[0], "transform": _compose(entries)}
        item = self._item(_UNASKED_SIDE if entries is _UNASKED else _LARGEST_SIDE)
        root = tree_of(content, self.keys.file)
        return AlbumentationsFile(root, is_old(content), self.data, [item], keep)

    def _albumentations_steps(self) -> Iterator[PipelineStep]:
        entries = self._entries()
        for step in self._albumentations.steps if self._albumentations else ():
            unasked = "Ultralytics adds it where albumentations is installed" * (
                entries is _UNASKED
            )
            remark = "; ".join(filter(None, (unasked, step.remark))) or None
            yield replace(step, remark=remark, inside=(*step.inside, LIBRARY_KEY))
        if entries and not self._albumentations:
            # Some releases keep only a step's text in a run's args.yaml.
            remark = "its entries are not as albumentations.to_dict writes them"
            yield PipelineStep(name=LIBRARY_KEY, action="not-judged", remark=remark)

    def _warnings(self) -> Iterator[str]:
        yield from self._albumentations.warnings if self._albumentations else ()
        keys = self.keys
        if "task" not in keys.content and keys.targets.is_default and not keys.is_classifier:
            yield (
                f"{keys.file} is read as settings for the task {keys.task}. A classifier trains "
                "with other keys: if that is what you train, add task: classify."
            )

    def _keys_that_add(self, keys: TrainingKeys, addition: Transformation) -> dict[str, Any]:
        """Empty unless they read back as all the steps that there were, and just this one more."""
        side, task = min(self.data.form.shape[1:]), "classification" if keys.is_classifier else None
        try:
            new = FIXED["ultralytics"](ModelInput(side), task).fill(plan(addition, side, side))[0]
        except Error:
            return {}
        new = {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in new.items()}
        wanted = self._parts(keys) + Counter(self._parts_of(Effect(addition)))
        return new if self._parts(keys.updated(new)) == wanted else {}

    def _parts(self, keys: TrainingKeys) -> Counter[str]:
        on = (key for key in DEFAULTS if not keys.why_unused(key) and keys.value(key))
        effects = {key: keys.effect(key) for key in on}
        return Counter(part for key, e in effects.items() for part in self._parts_of(e) or [key])

    def _parts_of(self, effect: Effect | None) -> list[str]:
        """Its specs, with one for each part of a jitter, since those have keys of their own."""
        found = []
        for step in effect.specs if effect else ():
            spec, parts = (
                spec_for([Effect(step)], self.data.form.shape),
                getattr(always(step), "parts", ()),
            )
            found += [f"{spec}:only={part}" for part in parts] if parts[1:] else [str(spec)]
        return found

    def _change(self, key: str, effect: Effect | None, new: Mapping[str, Any]) -> Change:
        is_weakened = bool(effect and effect.edits)
        text = f"set {_in_one_line(new)}"
        if effect and not is_weakened:
            text += ". Left to you: a flip that changes the labels too, which Ultralytics lacks"
        return Change(
            step=key,
            action="weaken" if effect else "drop",
            text=text,
            done=is_weakened or not effect,
            spec=spec_for([effect], self.data.form.shape),
            old=_in_one_line({name: self.keys.content.get(name, DEFAULTS[name]) for name in new}),
            new=_in_one_line(new),
        )


def _is_saved_step(entry: Any) -> bool:
    return isinstance(entry, Mapping) and isinstance(entry.get("transform"), Mapping)


def _compose(entries: Sequence[Any]) -> dict[str, Any]:
    return {_CLASS: "Compose", "p": 1.0, "transforms": [entry["transform"] for entry in entries]}


def _edit_entries(content: Any, edit: Callable[[Any], None]) -> None:
    """Edit the list as albumentations' own file. The entries that stay keep their comments."""
    if content.get(LIBRARY_KEY) in (None, "None"):
        content[LIBRARY_KEY] = copy.deepcopy(_UNASKED)
    entries = content[LIBRARY_KEY]
    edit(whole := {"transform": _compose(entries)})
    held = {id(entry["transform"]): entry for entry in entries}
    wanted = [held.get(id(step), {"transform": step}) for step in whole["transform"]["transforms"]]
    for at in reversed(range(len(entries))):
        if not any(entries[at] is entry for entry in wanted):
            del entries[at]
    for at, entry in enumerate(wanted):
        if at == len(entries) or entries[at] is not entry:
            entries.insert(at, entry)


def _in_one_line(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}: {'null' if v is None else v}" for key, v in values.items())
