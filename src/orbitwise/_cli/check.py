from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import GATE_FAILED, answer
from orbitwise._core.text import printable


@click.command("check")
@data_options(samples="1000")
@click.argument("pipeline")
@click.option(
    "--keep", metavar="NAME", multiple=True, help="Judge this step, and leave it as it is."
)
@click.option("--no-add", "add", flag_value=False, default=True, help="Add no steps.")
@click.option("--write", metavar="FILE", help="Write your YAML or JSON with only the changes.")
@click.option("--report", metavar="F.html", help="Write a report that shows why.")
@click.option("--policy", metavar="F.json", help="Write the mended pipeline as a policy.")
@click.option(
    "--fail-on-harm", is_flag=True, help="Exit 1 if a step should be dropped, weakened or moved."
)
@options.field
@options.advising
@click.option("--train-size", type=int, metavar="N", help="In place of the pipeline's own size.")
@click.option("--train-crop", type=int, metavar="N", help="In place of the pipeline's own patches.")
@options.views
@options.device
@options.scheduler
@options.output
def command(fail_on_harm: bool, **arguments: Any) -> int:
    """Is anything in PIPELINE hurting on DATA, and what is missing?

    PIPELINE is a Python object, as in train.py:train_transform or package.module:name, which is
    imported; a JSON or YAML file of albumentations or Ultralytics; a policy; or a spec.
    """
    result = answer(orbitwise.check, **arguments)
    if not fail_on_harm or (result.judged and not result.harmful):
        return 0
    found = ", ".join(f"{step.action} {step.step}" for step in result.harmful)
    click.echo(f"Failed: {printable(found) or 'this data allows no verdicts'}.", err=True)
    return GATE_FAILED
