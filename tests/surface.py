"""The public surface, as one fact a line. At a release, run this to renew public_surface.txt."""

import dataclasses
import inspect
import sys
import typing

import click

import orbitwise as ow
from orbitwise._cli import orbitwise as cli

MODULES = {"orbitwise": ow, "transforms": ow.transforms, "bounds": ow.bounds}
_PROTOCOLS = {"__call__", "__getitem__", "__len__", "__iter__", "__float__", "__array__"}


def facts():
    for prefix, module in MODULES.items():
        for name in module.__all__:
            path, value = f"{prefix}.{name}", getattr(module, name)
            yield f"{path}: name"
            if inspect.isclass(value):
                yield from _members(path, value)
            elif callable(value):
                yield from _arguments(path, value)
                for returned in _own_classes(typing.get_type_hints(value).get("return")):
                    if not any(returned.__name__ in other.__all__ for other in MODULES.values()):
                        yield from _members(f"{path}()", returned)
    yield from _flags("$ orbitwise", cli)
    for name, command in sorted(cli.commands.items()):
        yield from _flags(f"$ orbitwise {name}", command)


def _arguments(path, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        kind = parameter.kind.description
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            kind += f" {place}"
        if parameter.default is not parameter.empty:
            kind += f", default {parameter.default!r}"
        yield f"{path}({parameter.name}): {kind}"
        if parameter.kind is parameter.VAR_KEYWORD:
            for keys in typing.get_args(typing.get_type_hints(function)[parameter.name]):
                yield from (f"{path}(**{key}): key" for key in keys.__annotations__)
    # Otherwise a new argument without a default would pass for an addition.
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    needed = [p.name for p in named if p.default is p.empty]
    yield f"{path}(): needs {', '.join(needed) or 'nothing'}"


def _members(path, cls, above=()):
    if dataclasses.is_dataclass(cls):
        hints = typing.get_type_hints(cls)
        for field in dataclasses.fields(cls):
            if field.name.startswith("_"):
                continue
            kind = "field" if field.metadata.get("json", True) else "field, not in JSON"
            yield f"{path}.{field.name}: {kind}"
            for nested in _own_classes(hints[field.name]):
                if nested not in (cls, *above):
                    step = "[]" * str(hints[field.name]).count("tuple[")
                    yield from _members(f"{path}.{field.name}{step}", nested, (cls, *above))
    fields = getattr(cls, "__dataclass_fields__", ())
    names = {name for base in cls.__mro__ if _is_own(base) for name in vars(base)}
    for name in sorted(names.difference(fields)):
        if name in _PROTOCOLS or not name.startswith("_"):
            member = getattr(cls, name)
            if callable(member):
                yield from _arguments(f"{path}.{name}", member)
            else:
                yield f"{path}.{name}: attribute"


def _is_own(cls):
    return inspect.isclass(cls) and cls.__module__.startswith("orbitwise")


def _own_classes(hint):
    if _is_own(hint):
        return [hint]
    return [cls for argument in typing.get_args(hint) for cls in _own_classes(argument)]


def _flags(path, command):
    for place, argument in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        yield f"{path}: argument {place}, {'required' if argument.required else 'optional'}"
    for option in (p for p in command.params if isinstance(p, click.Option)):
        default = option.to_info_dict()["default"]
        traits = ["switch" if option.is_flag else "value", f"default {default!r}"]
        traits += [trait for trait in ("multiple", "required") if getattr(option, trait)]
        for flag in (*option.opts, *option.secondary_opts):
            yield f"{path} {flag}: {', '.join(traits)}"
            yield from (f"{path} {flag}={c}: choice" for c in getattr(option.type, "choices", ()))


if __name__ == "__main__":
    sys.stdout.writelines(f"{fact}\n" for fact in facts())
