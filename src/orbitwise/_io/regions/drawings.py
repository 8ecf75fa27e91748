"""From the drawings in a format's files to a dataset: its pairs, its classes and its task."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Boxes, Keypoints, Masks
from orbitwise._io.labels import natural_order
from orbitwise._io.listing import DOUBLE, ORPHAN
from orbitwise._io.regions.files import Annotated, AnnotationFiles, WrongTask
from orbitwise._io.regions.placing import Placer
from orbitwise._io.regions.shapes import Drawing, Skeleton
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.targets.boxes import MOST_LISTED
from orbitwise._samples.summary import Guess

_LOOKED_AT = 200  # drawings decide the task


def from_drawings(
    files: AnnotationFiles,
    format: str,
    drawings: Iterable[Drawing],
    declared: Iterable[str] = (),
    *,
    skipped: Sequence[Skipped] = (),
    notes: Sequence[str] = (),
    skeleton: Skeleton | None = None,
) -> Annotated | None:
    """Of two drawings of one image, the first is used. ``declared`` gives the classes' order."""
    own: dict[str, Drawing] = {}
    skipped = list(skipped)
    for each in drawings:
        if each.image is None:
            skipped.append(Skipped(each.file, ORPHAN))
        elif (first := own.setdefault(each.image, each)) is not each:
            skipped.append(Skipped(each.file, f"{DOUBLE}: {first.file}"))
    if not (used := set().union(*(each.labels for each in own.values()))):
        return None
    task, why = _task(format, own.values(), files.settings.task, skeleton)
    classes = list(dict.fromkeys([*declared, *sorted(used, key=natural_order)]))
    notes = [*files.notes, *notes, *why]
    if len(classes) > (IGNORE - 1 if task == Masks.task else MOST_LISTED) and set(classes) - used:
        notes.append(f"{len(classes) - len(used):,} classes without an object left out")
        classes = [name for name in classes if name in used]
    # Exporters of COCO often take the size from the image's header, and not from what was shown.
    placer = Placer(files.settings.drawn_on, trusts_sizes=format != "COCO")

    def listed(images: Sequence[str]) -> Annotations:
        chosen = [own[image] for image in images]
        if skeleton and task == Keypoints.task:
            return placer.keypoints(chosen, skeleton)
        return (placer.masks if task == Masks.task else placer.boxes)(chosen, classes)

    roles = {image: each.role for image, each in own.items()}
    return Annotated(format, task, own, listed, roles, skipped, tuple(notes), classes)


def left_out(kinds: Counter[str]) -> list[str]:
    """A note on the shapes that have no area, such as points and lines."""
    counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
    return [f"left out, being neither boxes nor regions: {counts}"] if kinds else []


def _task(
    format: str, drawings: Iterable[Drawing], asked: str | None, skeleton: Skeleton | None
) -> tuple[str, list[str]]:
    """Keypoints if there are any, masks if most shapes are regions, and else boxes."""
    drawn, shapes = [each for each in drawings if each.labels], []
    for each in drawn[:: len(drawn) // _LOOKED_AT + 1]:
        with suppress(Error):  # it is named when its image is read
            shapes += each.shapes
    has_points = skeleton and any(shape.points is not None for shape in shapes)
    if asked == Keypoints.task and shapes and not has_points:
        raise WrongTask(
            f"The {format} files hold no keypoints, or not the same ones for every class. "
            f"Leave out --task {asked}."
        )
    if asked == Keypoints.task or (has_points and asked is None):
        guess = Guess("the objects' keypoints read, and not their boxes", f"--task {Boxes.task}")
        return Keypoints.task, [] if asked else [guess]
    regions = sum(shape.is_region for shape in shapes)
    has_outlines = any(shape.outlines or shape.pixels for shape in shapes)
    notes: list[str] = []
    if asked == Masks.task and shapes and not has_outlines:
        raise WrongTask(
            f"The {format} files hold boxes, and no outlines. Leave out --task {asked}."
        )
    task = Masks.task if 2 * regions > len(shapes) else Boxes.task
    if asked in (Masks.task, Boxes.task):
        task = asked
    elif task == Masks.task:
        notes.append(Guess("outlines read as masks", f"--task {Boxes.task}"))
    elif regions or (has_outlines and format == "YOLO"):
        notes.append(Guess("outlines read as the boxes round them", f"--task {Masks.task}"))
    return task, notes
