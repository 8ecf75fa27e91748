"""DATA, and the flags that say how to read it."""

import re
from typing import Any

import click

from orbitwise._cli.options import Decorator, all_of

_TASKS = "classification, multilabel, regression, segmentation or detection"


class _NumberOr(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, word: str) -> None:
        self.word, self.name = word, f"N|{word}"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return value if value == self.word else int(value)
        except ValueError:
            self.fail(f"{value!r} is neither a whole number nor {self.word!r}.", param, ctx)


class _Size(_NumberOr):
    def __init__(self) -> None:
        self.word, self.name = "native", "N|HxW|native"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if sides := re.fullmatch("([0-9]{1,99})[xX×]([0-9]{1,99})", str(value)):
            return int(sides[1]), int(sides[2])
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter:
            self.fail(f"{value!r} is not a size such as 64, 224x160 or 'native'.", param, ctx)


def data_options(samples: str) -> Decorator:
    return all_of(
        click.argument("data"),
        click.option("--labels", metavar="FILE", help="A table or an array of labels."),
        click.option(
            "--label-column",
            metavar="COLUMN",
            help="The table's column of labels; or folder, top-folder.",
        ),
        click.option(
            "--task",
            metavar="TASK",
            help=f"Where the data leaves it open: {_TASKS}.",
        ),
        click.option("--group", metavar="COLUMN", help="Hold out items that share it together."),
        click.option(
            "--samples",
            type=_NumberOr("all"),
            default=samples,
            show_default=True,
            help="Size of the class-balanced sample.",
        ),
        click.option("--seed", default=0, show_default=True, help="Seeds the sample and views."),
        click.option("--size", type=_Size(), help="Resize images to this side, or height x width."),
        click.option("--layout", metavar="AXES", help="An array's axes, such as NHWC or NCL."),
        click.option("--encoding", metavar="NAME", help="That of a table, if it is not Unicode."),
        click.option("--skip-bad", is_flag=True, help="Go on without unreadable files."),
        click.option("--max-pixels", type=float, metavar="N", help="Per image.  [default: 250e6]"),
        click.option(
            "--max-expansion", type=float, metavar="N", help="Of an archive.  [default: 250]"
        ),
        click.option(
            "--max-memory", type=float, metavar="GIB", help="For the data.  [default: half of all]"
        ),
    )
