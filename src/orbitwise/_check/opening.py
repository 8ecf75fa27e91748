"""Whatever is given as a pipeline: told apart and parsed before the data is read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from orbitwise._check import albumentations_files
from orbitwise._check.albumentations_1 import is_old
from orbitwise._check.albumentations_files import AlbumentationsFile
from orbitwise._check.files import PipelineFile, names_a_file
from orbitwise._check.importing import imported, module_in
from orbitwise._check.objects.known import USUAL_SIDES, Scale, training_scale
from orbitwise._check.objects.mending import LibraryPipeline
from orbitwise._check.objects.nodes import copied, from_object, library_of
from orbitwise._check.specs import SpecPipeline
from orbitwise._check.steps import Mended, Pipeline
from orbitwise._check.ultralytics import keys as ultralytics
from orbitwise._check.ultralytics.pipeline import UltralyticsSettings
from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._products import leaves

_USUAL_STEPS = 10


@dataclass(frozen=True)
class GivenPipeline:
    read: Callable[[Dataset, Callable[[], Sequence[Dataset]], int | None], Pipeline]
    """For the analysed sample, a few items as they are stored, and the training crop."""
    steps: int
    """About how many it has."""
    file: PipelineFile | None = None
    hand_back: Callable[[Mended], Any] = lambda mended: mended.pipeline
    note: str | None = None
    scale: Callable[[int], Scale] = lambda side: (None, None)
    """The training size and crop that it gives images of that side."""


def open_pipeline(pipeline: Any, keep: Collection[str]) -> GivenPipeline:
    name = "pipeline="
    if module_in(pipeline):
        name, pipeline = pipeline, imported(pipeline)
    if names_a_file(pipeline):
        file = PipelineFile(Path(pipeline))
        is_policy = (
            isinstance(file.content, dict) and file.content.get("kind") == "orbitwise-policy"
        )
        given = (
            _from_spec(file.path)
            if is_policy
            else _from_mapping(file.content, str(file.path), keep)
        )
        return replace(given, file=file, hand_back=lambda mended: None)
    if isinstance(pipeline, Mapping):
        return _from_mapping(pipeline, name, keep)
    if isinstance(pipeline, str | Transformation):
        return _from_spec(pipeline)
    things = pipeline if isinstance(pipeline, list | tuple) else [pipeline]
    if not all(callable(thing) and not isinstance(thing, type) for thing in things):
        raise Error(
            f"{name} is {pipeline!r:.80}. Give transforms that can be called, a file or a spec."
        )
    return _from_object(copied(pipeline), keep)


def _from_spec(spec: str | Path | Transformation) -> GivenPipeline:
    parsed, as_text = parse(spec), isinstance(spec, str)
    return GivenPipeline(
        lambda data, *_: SpecPipeline(parsed, data, as_text=as_text), len(leaves(parsed))
    )


def _from_mapping(content: Any, name: str, keep: Collection[str]) -> GivenPipeline:
    def hand_back(mended: Mended) -> Any:
        assert mended.edit is not None
        mended.edit(twin := copied(content))
        return twin

    if albumentations_files.describes(content):
        root, old = albumentations_files.tree_of(content, name), is_old(content)
        return GivenPipeline(
            lambda data, items, crop: AlbumentationsFile(root, old, data, items(), keep, crop),
            len(root.leaves()),
            scale=partial(training_scale, root),
            hand_back=hand_back,
        )
    if ultralytics.describes(content):
        size = content["imgsz"] if content.get("imgsz") in USUAL_SIDES else None
        return GivenPipeline(
            lambda data, *_: UltralyticsSettings(content, name, data, keep),
            _USUAL_STEPS,
            scale=lambda side: (size, None),
            hand_back=hand_back,
        )
    if isinstance(content, Mapping) and content and all(map(callable, content.values())):
        raise Error(
            f"{name} holds several pipelines: {', '.join(map(str, content)):.80}. Give one, "
            f"as in train.py:data_transforms.{next(iter(content))}."
        )
    raise Error(
        f"{name} holds no pipeline. Give a file from albumentations' save(), a YAML file with "
        "Ultralytics' augmentation keys, such as fliplr, or a policy."
    )


def _from_object(pipeline: Any, keep: Collection[str]) -> GivenPipeline:
    root, attribute = from_object(pipeline), _wrapped(pipeline)
    inner = from_object(getattr(pipeline, attribute)) if attribute and not root.children else root

    def hand_back(mended: Mended) -> Any:
        if inner is root:
            return mended.pipeline
        setattr(pipeline, str(attribute), mended.pipeline)
        return pipeline

    note = f"Of {root.name}, only the pipeline in its {attribute} is checked."
    return GivenPipeline(
        lambda data, items, crop: LibraryPipeline(inner, data, items(), keep, crop),
        len(inner.leaves()),
        scale=partial(training_scale, inner),
        hand_back=hand_back,
        note=None if inner is root else note,
    )


def _wrapped(thing: Any) -> str | None:
    """The attribute in which an object of the user's own holds its one pipeline."""
    if library_of(type(thing)) or copied(thing) is thing:
        return None
    held = {
        **getattr(thing, "__dict__", {}),
        **(thing._modules if isinstance(thing, nn.Module) else {}),
    }
    steps = {name: from_object(value) for name, value in held.items() if callable(value)}
    names = [name for name, node in steps.items() if node.children]
    return names[0] if len(names) == len(steps) == 1 else None
