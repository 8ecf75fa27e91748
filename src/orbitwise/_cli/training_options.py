"""Flags that ``train`` and ``compare`` share."""

import click

from orbitwise._cli import options

training_options = options.all_of(
    click.option(
        "--method",
        type=click.Choice(["augment", "regularise", "average"]),
        default="augment",
        show_default=True,
        help="How the model is made to ignore the transformation.",
    ),
    click.option(
        "--model",
        metavar="NAME[:WIDTH]",
        help="cnn, resnet18, mlp, lyle, cnn1d or unet; or the name or folder of a backbone to "
        "fine-tune, such as timm/resnet18.a1_in1k.",
    ),
    click.option("--epochs", type=int, help="By default, the schedule's."),
    click.option(
        "--schedule", metavar="NAME", help="quick, adam, dense, finetune, zhu, zhu-strong or lyle."
    ),
    click.option("--learning-rate", type=float, help="By default, the schedule's."),
    click.option("--weight", default=1.0, show_default=True, help="The regulariser's λ."),
    options.views,
    options.test,
    options.any_device,
)
