"""DATA, and the flags that say how to read it."""

import re
from typing import Any

import click

from orbitwise._cli.options import Decorator, all_of

_NOT_COLUMNS = "folder, top-folder, file-prefix, none"
_TASKS = "classification, multilabel, regression, segmentation, detection or keypoints"


def _count(text: str) -> int | str:
    if text != "all" and not re.fullmatch("-?[0-9]{1,999}", text):
        raise click.BadParameter(f"{text!r} is neither a whole number nor 'all'.")
    return text if text == "all" else int(text)


def _size(text: str) -> int | tuple[int, int] | str:
    if sides := re.fullmatch("(-?[0-9]{1,999})(?:[xX×]([0-9]{1,999}))?", text):
        return (int(sides[1]), int(sides[2])) if sides[2] else int(text)
    if text != "native":
        raise click.BadParameter(f"{text!r} is not a size such as 64, 224x160 or 'native'.")
    return text


def data_options(samples: str) -> Decorator:
    def flag(name: str, metavar: str, text: str, **options: Any) -> Decorator:
        return click.option(name, metavar=metavar, help=text, show_default=True, **options)

    return all_of(
        click.argument("data"),
        flag("--labels", "FILE", "A table or an array of labels."),
        flag("--label-column", "COLUMN", f"A column of labels; or {_NOT_COLUMNS}."),
        flag("--missing-label", "LABEL", "The label that means none, in place of -1."),
        flag("--task", "TASK", f"Where the data leaves it open: {_TASKS}."),
        flag("--group", "COLUMN", "Hold out items that share it together."),
        flag("--samples", "N|all", "Size of the balanced sample.", type=_count, default=samples),
        flag("--seed", "INTEGER", "Seeds the sample and views.", default=0),
        flag("--size", "N|HxW|native", "Resize to this side, or height x width.", type=_size),
        flag("--layout", "AXES", "An array's axes, such as NHWC or NCL."),
        flag("--encoding", "NAME", "That of a table, if it is not Unicode."),
        flag("--white-level", "N", "The pixel value of white, such as 4095.", type=float),
        flag("--label-format", "NAME", "coco, yolo, voc, labelme, cvat, label-studio or masks."),
        flag("--mask-values", "KIND", "numbers, distinct, instances, blended or channels."),
        flag("--crowds", "ignored|objects", "What becomes of COCO's iscrowd regions."),
        flag("--drawn-on", "upright|stored", "Whether shapes follow an image's EXIF turn."),
        click.option("--skip-bad", is_flag=True, help="Go on without unreadable files."),
        flag("--max-pixels", "N", "Per image.  [default: 250e6]", type=float),
        flag("--max-expansion", "N", "Of an archive.  [default: 250]", type=float),
        flag("--max-memory", "GIB", "For the data.  [default: half of all]", type=float),
    )
