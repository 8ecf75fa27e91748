"""Is anything in my pipeline hurting me, and what is missing?"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._check.opening import GivenPipeline, open_pipeline
from orbitwise._check.result import Check
from orbitwise._check.steps import Mended, Pipeline
from orbitwise._check.verdicts import Verdicts
from orbitwise._core.dataset import Dataset, subset
from orbitwise._core.errors import Error, suggest
from orbitwise._core.executor import Executor
from orbitwise._core.storage import PathLike, check_destination, write_atomically
from orbitwise._export import export
from orbitwise._io import DataLike, Reading, is_input
from orbitwise._rank import DEFAULT_SAMPLES, Analysis, Cause, analyse
from orbitwise.transforms._steps import portable

_USUAL_ADDITIONS = 10  # about, for the budget of a backbone


def check(
    data: DataLike,
    labels: Any = None,
    *,
    pipeline: Any,
    keep: str | Sequence[str] = (),
    add: bool = True,
    write: PathLike | None = None,
    field: DataLike = None,
    relabel: bool = False,
    features: PathLike | Callable[[Tensor], Any] | None = None,
    balance: bool = True,
    views: int | None = None,
    samples: int | Literal["all"] = DEFAULT_SAMPLES,
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    train_size: int | None = None,
    train_crop: int | None = None,
    device: str | torch.device = "cpu",
    cache: PathLike | None = None,
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Check:
    """Judge each step of a pipeline, say what to add, and mend a copy. No network is trained.

    Args:
        pipeline: A torchvision, timm, kornia or albumentations object, or a list of steps;
            ``"train.py:NAME"`` or ``"package.module:NAME"``, which is imported; a JSON or YAML
            file of albumentations or Ultralytics; a policy; or a spec. It is not changed.
        keep: The class names or keys of steps that are judged, and left as they are.
        add: Whether to look for steps that are missing.
        write: Where to write the pipeline's JSON or YAML file, with only the changes.
        field: At least 30 images from where the model will run. Steps that reach them are kept,
            strengthened or added.
        relabel: Mend a flip that changes labels by changing them too, in place of dropping it.

    The other arguments are those of :func:`rank`. Without ``train_size`` and ``train_crop``, those
    are read from the steps that resize and crop.
    """
    keep = [keep] if isinstance(keep, str) else list(keep or ())
    given = open_pipeline(pipeline, keep)
    if write is not None:
        _check_writable(write, given, data, labels, field)
    analysis = analyse(
        data,
        labels,
        candidates=given.steps + _USUAL_ADDITIONS,
        features=features,
        balance=balance,
        views=views,
        samples=samples,
        seed=seed,
        size=size,
        field=field,
        train_size=train_size,
        train_crop=train_crop,
        usual_scale=given.scale,
        device=device,
        executor=executor,
        cache=cache,
        **reading,
    )
    read = given.read(
        analysis.data, partial(_stored_items, analysis), analysis.resolution.scale.crop
    )
    _check_names(keep, read)
    verdicts = Verdicts(read, analysis, keep, add=add, relabel=relabel)
    mended = read.mend(verdicts.replacements, verdicts.additions, verdicts.refuses)
    policy, gain = verdicts.policy(mended.added), verdicts.gain(mended.added)

    shared = analysis.shared_fields(verdicts.advice)
    warnings = [*read.warnings, *verdicts.warnings()]
    notes = [*warnings, *filter(None, [given.note])]
    try:
        code = mended.code or _exported(policy, analysis)
    except Error as error:
        code, notes = None, [*notes, str(error)]
    shared["warnings"], shared["notes"] = (
        (*shared["warnings"], *warnings),
        (*shared["notes"], *notes),
    )
    if (found := shared["field"]) and not add:
        reasons = {Cause.NO_SUCH_STEP.value: "you asked for no new steps"}
        left_out = {spec: reasons.get(why, why) for spec, why in found.left_out.items()}
        shared["field"] = replace(found, left_out=left_out)
    result = Check(
        steps=tuple(map(verdicts.checked, verdicts.steps)),
        changes=tuple(map(verdicts.explained, mended.changes)),
        add=tuple(portable(step, analysis.data.form.shape) for step in mended.added),
        additions=tuple(map(verdicts.addition, mended.added)),
        policy=policy,
        library=read.library,
        code=code,
        judged=verdicts.advice.is_informed,
        gain=gain.mean if gain else None,
        gain_interval=(gain.low, gain.high) if gain else None,
        **shared,
    )
    vars(result)["pipeline"] = given.hand_back(mended)
    if write is not None:
        _write(write, given, mended)
    return result


def _check_writable(path: PathLike, given: GivenPipeline, *inputs: Any) -> None:
    if given.file is None:
        raise Error(
            "--write is for a pipeline in a JSON or YAML file, and this one is not. Make the "
            "changes that check lists, or in Python take result.pipeline."
        )
    check_destination(path, [given.file.path])
    if is_input(path, *inputs):
        raise Error(f"Will not write {path}: it is one of the inputs. Choose another path.")
    if str(path).lower().endswith(".json") != given.file.is_json:
        raise Error(f"--write {path} keeps the format of {given.file.path}. Give it that ending.")
    given.file.edited(lambda content: None)


def _write(path: PathLike, given: GivenPipeline, mended: Mended) -> None:
    assert given.file is not None
    assert mended.edit is not None
    write_atomically(path, given.file.edited(mended.edit))


def _check_names(keep: Collection[str], pipeline: Pipeline) -> None:
    known = dict.fromkeys(name for step in pipeline.steps for name in step.names)
    if unknown := [name for name in keep if name not in known]:
        raise Error(
            f"--keep {unknown[0]}: the pipeline has no such step. {suggest(str(unknown[0]), known)}"
        )


def _stored_items(analysis: Analysis) -> list[Dataset]:
    """With their targets, and at their own size: the median image, and the smallest."""
    source, data = analysis.source, analysis.data
    if data.form.kind != "image" or data.has_views:
        return [subset(data, np.array([0]))]
    by_size = np.argsort([min(size) for size in source.sizes(source.rows_of(data))], kind="stable")
    items = dict(source.one_by_one(subset(data, by_size[[len(data) // 2, 0][: len(data)]])))
    return [items[at] for at in sorted(items)]


def _exported(policy: str, analysis: Analysis) -> str | None:
    if analysis.data.form.kind != "image":
        return None
    (size, crop), task = analysis.resolution.scale, analysis.data.task
    size = size if size or crop else min(analysis.native_side, 224)
    sizes: dict[str, Any] = {"train_size": size, "train_crop": crop} if crop else {"size": size}
    return export(policy, to="torchvision", complete=True, task=task, **sizes).code
