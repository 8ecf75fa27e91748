"""The layout of ``audit``."""

from orbitwise._audit import Audit, Audited, Invariance
from orbitwise._core.targets import KINDS
from orbitwise._report.parts import Blocks, data_heading, listed, note, percent, points, table, text
from orbitwise._report.words import in_words

_MEASURES = (">consistent", ">inv. loss", ">mean", ">worst case", ">TTA")
_MOST_CLASSES, _MOST_ITEMS = 10, 5


def layout(result: Audit) -> Blocks:
    yield from data_heading(result.data)
    if result.setup:
        yield note(f"Model: {'; '.join(result.setup)}")
    known = result.accuracy is not None
    clean = percent(result.accuracy) if known else "no labels"
    yield text(f"Clean {result.metric}: {clean}", "bold")
    yield from map(text, filter(None, [field_advice(result), tta_advice(result)]))
    for warning in result.warnings:
        yield text(warning, "yellow")
    yield table(
        ("transformation", ">views", *_MEASURES, ">TTA's gain"),
        [
            (c.transform, f"{c.views}{' ' if c.whole_orbit else '*'}", *_cells(c), gain(c))
            for c in result.candidates
        ],
    )
    yield note(
        f"consistent: {consistent(result)}. mean, worst case, TTA: {result.metric} over the views, "
        "at the worst, and with test-time augmentation (the mean of their predictions)."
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
        ("worst items", "label", "wavers on" if result.metric != "accuracy" else "predicted as"),
        [
            (item.file or f"row {item.row}", item.label or "–", ", ".join(item.predictions))
            for item in weakest.worst[:_MOST_ITEMS]
        ],
    )


def consistent(result: Audit) -> str:
    """What the consistency counts."""
    kind = next(kind for kind in KINDS.values() if kind.metric == result.metric)
    return kind.objective.consistent


def field_advice(result: Audit) -> str:
    if result.field is None or not result.field.steps:
        return result.field.summary if result.field else ""
    steps = listed([f"{in_words(spec)} ({spec})" for spec in result.sensitive_to])
    found = f"is sensitive to {steps}" if steps else "is steady under the steps that imitate that"
    return f"{result.field.summary} The model {found}."


def tta_advice(result: Audit) -> str:
    """Empty without labels to judge by."""
    if not any(c.averaged_interval and c.views > 1 for c in result.candidates):
        return ""
    if result.tta == "none":
        return "Test-time augmentation: not worth it. No candidate gains clearly."
    chosen = result[result.tta]
    return (
        f"Test-time augmentation: average over {in_words(result.tta)} ({result.tta}). It gains "
        f"{gain(chosen)} points, for {chosen.cost} passes through the model."
    )


def gain(found: Audited) -> str:
    if found.averaged_gain is None or found.averaged_interval is None or found.views == 1:
        return "–"
    low, high = found.averaged_interval
    return f"{points(found.averaged_gain)} ± {50 * (high - low):.1f}"


def _cells(found: Invariance) -> tuple[str, ...]:
    accuracies = (found.mean_accuracy, found.worst_case_accuracy, found.averaged_accuracy)
    return percent(found.consistency), f"{found.invariance_loss:.4f}", *map(percent, accuracies)
