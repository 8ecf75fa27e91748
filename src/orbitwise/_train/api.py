"""Train with it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import nn
from typing_extensions import Unpack

from orbitwise._audit import plan_audit
from orbitwise._core.dataset import Dataset, keys_of, values_of
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, non_negative
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import Plotted
from orbitwise._core.storage import PathLike, check_destination, check_folder, read_header
from orbitwise._core.targets import KINDS
from orbitwise._io import DataLike, Reading, open_source
from orbitwise._models.architectures import names_backbone
from orbitwise._models.files.own import MODEL_FILE, MODEL_FORMAT, MODEL_KIND, write_model
from orbitwise._models.opening import load_model
from orbitwise._samples.sampling import hold_out
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise._train import runs
from orbitwise._train.recipes import TrainingOptions, split_off_test
from orbitwise._train.runs import Epoch, Run, measure_invariance
from orbitwise._train.trainer import Trainer
from orbitwise.transforms._candidates import Specs, parse_product
from orbitwise.transforms._grammar import spec_of

RESULT_FILE, CHECKPOINT_FILE = "training.safetensors", "checkpoint.safetensors"

_SIGNED_ITEMS, _SIGNED_VIEWS = 16, 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Training(Plotted):
    """What :func:`orbitwise.train` returns. Accuracies are shares, on untransformed items.

    Where the targets are not classes, they hold the ``metric``.
    """

    data: DataSummary
    """The items that were trained on: no validation or test item is among them."""
    transform: str
    method: str
    architecture: str
    schedule: str
    epochs: int
    chosen_epoch: int
    """The epoch whose weights were kept."""
    validation_items: int
    test_items: int
    train_accuracy: float
    test_accuracy: float
    gap: float
    """``train_accuracy`` minus ``test_accuracy``."""
    invariance_loss: float
    consistency: float | None
    """The share of test items whose views all get one prediction. For masks it is the share of
    pixels that keep their class in the worst view, and for numbers None."""
    invariance_items: int
    """How many test items ``invariance_loss`` and ``consistency`` were measured on."""
    invariance_views: int
    exactly_invariant: bool
    """Proven, because the model is averaged over a whole group."""
    history: tuple[Epoch, ...]
    out: str | None
    metric: str = "accuracy"
    """``accuracy``, ``mean AP``, ``R²`` or ``mean IoU``."""

    @property
    def model(self) -> nn.Module:
        """The trained model, in evaluation mode."""
        if "_model" in vars(self):
            return vars(self)["_model"]
        if self.out is None:
            raise Error("This result was saved without its model. Train with out= to keep it.")
        return load_model(self.out)


def train(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    method: Literal["augment", "regularise", "average"] = "augment",
    model: str | nn.Module | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    epochs: int | None = None,
    schedule: str | None = None,
    learning_rate: float | None = None,
    weight: float = 1.0,
    validation: float = 0.1,
    views: int | None = None,
    test: DataLike = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "auto",
    **reading: Unpack[Reading],
) -> Training:
    """Train a network with a transformation, and measure how well it does.

    The targets may be of any kind, and move with the images.

    Args:
        transforms: One transformation, or several to be applied in turn.
        model: ``cnn``, ``resnet18``, ``mlp``, ``lyle``, ``cnn1d`` or ``unet``, perhaps with a width
            as in ``mlp:1000``; the name or folder of a timm or transformers backbone to fine-tune,
            such as ``timm/resnet18.a1_in1k``; or your own module, of which a copy is trained.
        out: A folder for the model and the result. The same call resumes an interrupted run.
        overwrite: Replace a different run in that folder.
        schedule: ``quick``, ``adam``, ``dense``, ``finetune``, ``zhu``, ``zhu-strong`` or ``lyle``.
        weight: λ, the weight of the regulariser.
        validation: The share held out to choose the epoch. With 0, the last epoch is kept.
        views: The most views to average over, and to measure invariance with.
        size: By default a backbone's own size, or the images' if they are smaller. For other
            models, images above 32×32 shrink to that; or 128×128 where targets lie in them.

    The other arguments are those of :func:`load`.
    """
    transformation, place = parse_product(transforms), resolve_device(device)
    settings = TrainingOptions(
        model=model,
        method=method,
        schedule=schedule,
        epochs=epochs,
        learning_rate=learning_rate,
        weight=weight,
        views=views,
    )
    if non_negative("--validation", validation) > 0.5:
        raise Error(f"--validation is a share from 0 to 0.5, not {validation}.")
    if out is not None:
        _check_out(Path(out), model, (data, labels, test))
    whole, _ = settings.read(open_source(data, labels, test=test, **reading), samples, seed, size)
    sample, held_out = split_off_test(whole, seed)
    fitted, checked = hold_out(sample, validation, seed) if validation else (sample, None)
    recipe = settings.recipe(transformation, fitted, seed)
    run = Run(Trainer(recipe, fitted, place), checked)
    orbit = plan_audit(transformation, held_out.form, views, seed)

    preset = settings.schedule_name(fitted)
    folder = None if out is None else _RunFolder(Path(out), _fingerprint(run, preset, held_out))
    chosen = run.finish() if folder is None else folder.complete(run, overwrite)
    result = _evaluate(run, held_out, orbit, chosen, preset, out)
    if folder is not None:
        folder.seal(run, result)
    vars(result)["_model"] = run.trainer.predictor.eval()
    return result


def _check_out(folder: Path, model: object, inputs: tuple[object, ...]) -> None:
    check_folder(folder, "--out")
    if isinstance(model, str) and names_backbone(model):  # its weights have our model's name
        inputs = (*inputs, Path(model, MODEL_FILE))
    for name in (MODEL_FILE, RESULT_FILE, CHECKPOINT_FILE) if folder.is_dir() else ():
        check_destination(folder / name, inputs)


def _evaluate(
    run: Run, test: Dataset, orbit: Orbit, chosen: int, schedule: str, out: PathLike | None
) -> Training:
    trainer, recipe = run.trainer, run.trainer.recipe
    on_train, on_test = (float(run.item_scores(part).mean()) for part in (trainer.data, test))
    divergences, agreements = measure_invariance(run, test, orbit)
    return Training(
        data=summarise(trainer.data, recipe.seed),
        transform=recipe.transformation.spec,
        method=recipe.method,
        architecture=recipe.architecture,
        schedule=schedule,
        epochs=recipe.epochs,
        chosen_epoch=chosen,
        validation_items=len(run.validation or ()),
        test_items=len(test),
        train_accuracy=on_train,
        test_accuracy=on_test,
        gap=on_train - on_test,
        invariance_loss=float(divergences.mean()),
        consistency=float(agreements.mean()),
        invariance_items=len(divergences),
        invariance_views=orbit.size,
        exactly_invariant=recipe.method == "average" and bool(trainer.predictor.exact),
        history=tuple(run.history),
        out=None if out is None else str(out),
        metric=KINDS[test.task].metric,
    )


def _fingerprint(run: Run, schedule: str, test: Dataset) -> str:
    """Equal only for runs of one recipe, from the same weights, on the same data.

    Stored checkpoints hold it, so what goes into it must stay as it is.
    """
    trainer, recipe = run.trainer, run.trainer.recipe
    spec = spec_of(recipe.transformation) or _sign_of_own_code(trainer)
    choices = [recipe.architecture, spec, recipe.method, schedule, recipe.schedule.rate]
    choices += [
        recipe.epochs,
        float(recipe.weight),
        recipe.views,
        recipe.seed,
        trainer.data.classes,
    ]
    if recipe.backbone is not None:
        choices += [recipe.backbone.blueprint[key] for key in ("mean", "std", "size")]
    digest = hashlib.sha256(json.dumps(choices, default=int).encode())
    for part in filter(None, (trainer.data, run.validation, test)):
        digest.update(
            keys_of(part).tobytes() + b"".join(v.numpy().tobytes() for v in values_of(part))
        )
    if not recipe.is_built_in:
        for value in trainer.network.state_dict().values():
            digest.update(value.double().numpy(force=True).tobytes())
    return digest.hexdigest()


def _sign_of_own_code(trainer: Trainer) -> str:
    """A name says nothing of what a user's code does, so some real views stand in for it."""
    data, few = trainer.data, slice(_SIGNED_ITEMS)
    orbit = Orbit.plan(trainer.family, data.form, most=_SIGNED_VIEWS, drawn=_SIGNED_VIEWS, seed=0)
    views = orbit.views(data.x[few], keys_of(data)[few], torch.float32)
    return hashlib.sha256(b"".join(view.numpy().tobytes() for view in views)).hexdigest()


@dataclass(frozen=True)
class _RunFolder:
    """A run's files. The checkpoint stays until the model and the result are both written."""

    path: Path
    fingerprint: str

    def complete(self, run: Run, overwrite: bool) -> int:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"Cannot make {self.path}: {error.strerror}. Change --out.") from None
        checkpoint = self.path / CHECKPOINT_FILE
        self._is_mine(MODEL_FILE, MODEL_KIND, MODEL_FORMAT, overwrite)
        if self._is_mine(CHECKPOINT_FILE, runs.CHECKPOINT, runs.CHECKPOINT_FORMAT, overwrite):
            run.resume(checkpoint)
        return run.finish(checkpoint, self.fingerprint)

    def seal(self, run: Run, result: Training) -> None:
        recipe = run.trainer.recipe
        about = {
            "fingerprint": self.fingerprint,
            "architecture": recipe.model if isinstance(recipe.model, str) else None,
            "transform": spec_of(recipe.transformation),
            "averaging": run.trainer.averaging,
        }
        write_model(self.path, run.trainer.network, run.trainer.data, about)
        result.save(self.path / RESULT_FILE)
        (self.path / CHECKPOINT_FILE).unlink(missing_ok=True)

    def _is_mine(self, name: str, kind: str, version: int, overwrite: bool) -> bool:
        """Whether this very run wrote the file. Another's may be replaced only on request."""
        if not (self.path / name).exists():
            return False
        try:
            if read_header(self.path / name, kind, version)["fingerprint"] == self.fingerprint:
                return True
            cause = "is from a run with other data or settings"
        except (Error, KeyError, TypeError):
            cause = "is damaged or cut short, or this release of orbitwise did not write it"
        if overwrite:
            return False
        raise Error(f"{self.path / name} {cause}. Choose another --out, or pass --overwrite.")
