"""Pipelines that are data and hold no objects: Ultralytics' settings, and our own specs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orbitwise._check import ultralytics
from orbitwise._check.result import Change
from orbitwise._check.steps import (
    Effect,
    Mended,
    Pipeline,
    PipelineStep,
    Replacements,
    applicable,
    spec_for,
)
from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._grammar import product, spec_of
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of


class UltralyticsSettings(Pipeline):
    library = "ultralytics"

    def __init__(self, content: Mapping[str, Any], file: str, data: Dataset) -> None:
        self.content, self.file, self.data = content, file, data
        self.side = min(data.form.shape[1:])
        self.steps = self._steps(content)

    def fits(self, addition: Transformation) -> bool:
        return ultralytics.fits(self.content, addition, self.side)

    def mend(
        self,
        replacements: Replacements,
        additions: Sequence[Transformation],
        is_objected_to: Callable[[Transformation], bool],
    ) -> Mended:
        shape, edits, changes = self.data.form.shape, dict[str, Any](), []
        wanted = [*replacements.items(), *((None, [Effect(step)]) for step in additions)]
        for step, effects in wanted:
            content, spec = {**self.content, **edits}, spec_for(effects, shape)
            new = [effect.transformation for effect in effects if effect]
            keys = ultralytics.settings_for(content, step, new, self.side)
            keys = {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in keys.items()}
            is_done = bool(keys) and self._reads_back(content, keys, step, effects)
            action = "add" if step is None else "weaken" if new else "drop"
            name = step.name if step else next(iter(keys), str(spec))
            text = (
                f"set {_as_yaml(keys)}"
                if is_done
                else f"{action} {name}. Left to you: no key gives {spec or 'that'}"
            )
            old = _as_yaml({key: content[key] for key in keys if key in content})
            changes.append(
                Change(
                    step=name,
                    action=action,
                    text=text,
                    spec=spec,
                    done=is_done,
                    old=old or None,
                    new=_as_yaml(keys) if is_done else None,
                )
            )
            edits |= keys if is_done else {}
        code = ultralytics.as_code({**self.content, **edits})
        return Mended(
            pipeline=None,
            changes=changes,
            added=additions,
            code=code,
            edit=lambda content: content.update(edits),
        )

    def _steps(self, content: Mapping[str, Any]) -> list[PipelineStep]:
        steps = ultralytics.steps_of(content, self.file, self.data, self.side)
        return [applicable(step, self.data) for step in steps]

    def _reads_back(
        self,
        content: Mapping[str, Any],
        keys: Mapping[str, Any],
        step: PipelineStep | None,
        effects: Sequence[Effect | None],
    ) -> bool:
        """Whether these keys make the one step what was judged, and leave the others alone."""
        shape = self.data.form.shape
        before, after = (
            {s.name: spec_for(s.effects, shape) for s in self._steps(each)}
            for each in (content, {**content, **keys})
        )
        if step is not None:
            before.pop(step.name, None)
        changed = [spec for name, spec in after.items() if name not in before]
        is_rest_same = all(name in after and after[name] == spec for name, spec in before.items())
        return is_rest_same and bool(changed) == any(effects)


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
        is_objected_to: Callable[[Transformation], bool],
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


def _as_yaml(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}: {'null' if value is None else value}" for key, value in values.items()
    )
