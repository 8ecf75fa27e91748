"""The layout of ``train``."""

from orbitwise._report.parts import Blocks, counted, data_heading, note, percent, table, text
from orbitwise._train import Training


def layout(result: Training) -> Blocks:
    yield from data_heading(result.data)
    chosen = f"epoch {result.chosen_epoch} of {result.epochs}"
    if result.validation_items:
        chosen += f", chosen on {counted(result.validation_items, 'validation item')}"
    yield text(f"{result.architecture}, {result.method} {result.transform}; {chosen}")
    views = counted(result.invariance_views, "view")
    measured = f"{views} of {counted(result.invariance_items, 'test item')}"
    yield table(
        ("measure", ">value", "on"),
        [
            (
                f"test {result.metric}",
                percent(result.test_accuracy),
                counted(result.test_items, "item"),
            ),
            (
                f"training {result.metric}",
                percent(result.train_accuracy),
                counted(result.data.items, "item"),
            ),
            ("gap, in points", f"{100 * result.gap:.1f}", ""),
            ("consistency", percent(result.consistency), measured),
            ("invariance loss", f"{result.invariance_loss:.4f}", measured),
        ],
    )
    if result.exactly_invariant:
        yield note("The model is averaged over a whole group, so it is exactly invariant.")
    if result.out is not None:
        yield text(f"Saved in {result.out}")
