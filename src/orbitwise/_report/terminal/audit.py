"""The layout of ``audit``."""

from orbitwise._audit import Audit, Invariance
from orbitwise._report.parts import Blocks, data_heading, note, percent, table, text

_MEASURES = (">consistent", ">inv. loss", ">mean", ">worst case", ">TTA")
_MOST_CLASSES, _MOST_ITEMS = 10, 5


def layout(result: Audit) -> Blocks:
    yield from data_heading(result.data)
    if result.setup:
        yield note(f"Model: {'; '.join(result.setup)}")
    known = result.accuracy is not None
    yield text(f"Clean accuracy: {percent(result.accuracy) if known else 'no labels'}", "bold")
    for warning in result.warnings:
        yield text(warning, "yellow")
    yield table(
        ("transformation", ">views", *_MEASURES),
        [
            (c.transform, f"{c.views}{' ' if c.whole_orbit else '*'}", *_cells(c))
            for c in result.candidates
        ],
    )
    yield note(
        "consistent: items whose views all get one class. mean, worst case, TTA: accuracy over "
        "the views, in every view, and with test-time augmentation (their mean probabilities)."
    )
    if not all(candidate.whole_orbit for candidate in result.candidates):
        yield note("* Drawn views: more of them could only lower consistency and the worst case.")
    weakest = min(result.candidates, key=lambda candidate: candidate.consistency)
    if not weakest.worst:
        return
    yield text("")
    yield text(f"Least consistent: {weakest.transform}", "bold")
    if weakest.classes:
        classes = sorted(weakest.classes, key=lambda entry: entry.consistency)[:_MOST_CLASSES]
        yield table(("class", *_MEASURES), [(entry.name, *_cells(entry)) for entry in classes])
    yield table(
        ("worst items", "label", "predicted as"),
        [
            (item.file or f"row {item.row}", item.label or "–", ", ".join(item.predictions))
            for item in weakest.worst[:_MOST_ITEMS]
        ],
    )


def _cells(found: Invariance) -> tuple[str, ...]:
    accuracies = (found.mean_accuracy, found.worst_case_accuracy, found.averaged_accuracy)
    return percent(found.consistency), f"{found.invariance_loss:.4f}", *map(percent, accuracies)
