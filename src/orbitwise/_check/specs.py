"""A pipeline that is one of our own specs, or a policy."""

from collections.abc import Sequence
from typing import Any

from orbitwise._check.result import Change
from orbitwise._check.steps import (
    Effect,
    Mended,
    Pipeline,
    PipelineStep,
    Refusal,
    Replacements,
    applicable,
)
from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._grammar import product, spec_of
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of


class SpecPipeline(Pipeline):
    """``as_text`` says whether it was given as a spec, and not as a ``Transformation``."""

    def __init__(self, transformation: Transformation, data: Dataset, *, as_text: bool) -> None:
        self.data, self.as_text = data, as_text
        self._given = [step for step in leaves(transformation) if spec_of(step) != "none"]
        steps = (
            PipelineStep(
                name=_name(step),
                effects=[Effect(step)],
                chance=getattr(step, "chance", 0.5 if step.is_group else 1),
            )
            for step in self._given
        )
        self.steps = [applicable(step, data) for step in steps]

    def mend(
        self,
        replacements: Replacements,
        additions: Sequence[Transformation],
        refuses: Refusal,
    ) -> Mended:
        kept, changes = [], []
        for given, step in zip(self._given, self.steps, strict=True):
            (effect,) = replacements.get(step, [Effect(given)])
            new = _name(effect.transformation) if effect else None
            kept += [effect.transformation] if effect else []
            if step in replacements:
                text = f"replace {step.name} with {new}" if new else f"remove {step.name}"
                action = "weaken" if new else "drop"
                changes.append(
                    Change(
                        step=step.name, action=action, text=text, spec=new, old=step.name, new=new
                    )
                )
        for name in map(_name, additions):
            changes.append(Change(step=name, action="add", text=f"add {name}", spec=name, new=name))
        whole = product(*kept, *additions)
        spec = "+".join(map(_name, leaves(whole)))

        def edit(policy: dict[str, Any]) -> None:
            if changes:  # the reasons that it stored are for the old steps
                policy.update(policy=spec, steps=[])

        return Mended(
            pipeline=spec if self.as_text else whole, changes=changes, added=additions, edit=edit
        )


def _name(step: Transformation) -> str:
    return str(step_of(step) or step.spec)
