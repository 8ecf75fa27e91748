"""Build docs/reference.md from the docstrings. The source is parsed, and never imported."""

import re
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference.md"

INTRODUCTION = """\
# Reference

The public functions, classes and result fields. `scripts/reference` builds this page from the
docstrings, so edit those and not the page.

A result's fields have the same names in Python and in `--json`. A nested record is listed once,
under the first path that leads to it; `[]` stands for each entry of a tuple. `**reading` takes the
options of [`load`](#load) from `layout` on."""

# What a user needs first comes first. Other functions follow in alphabetical order.
FIRST = ("load", "inspect", "rank", "export", "train", "compare", "audit", "average")
SHARED_METHODS = ("Result", "Plotted", "Reported")
TORCH_METHODS = ("forward", "extra_repr", "train")


class Page:
    def __init__(self):
        self.package = griffe.load("orbitwise", search_paths=[ROOT / "src"], allow_inspection=False)
        self.groups = {
            "orbitwise": self._public(self.package, ""),
            "orbitwise.transforms": self._public(self.package["transforms"], "transforms."),
            "orbitwise.bounds": self._public(self.package["bounds"], "bounds."),
        }
        self.public = {name: obj for group in self.groups.values() for name, obj in group.items()}
        self.titles = {obj.path: name for name, obj in self.public.items()}
        self.written = set()

    def text(self):
        blocks = [INTRODUCTION]
        index = [
            (f"`{module}`", ", ".join(link(heading(n, o), o.name) for n, o in group.items()))
            for module, group in self.groups.items()
        ]
        blocks.append(table(("Module", "Names"), index))
        for module, group in self.groups.items():
            blocks.append(f"## {module}")
            for name, obj in group.items():
                blocks += self._function(name, obj) if obj.is_function else self._class(obj, "###")
        blocks.append("## Methods that results share")
        for name in SHARED_METHODS:
            for method in methods(self.package[f"_core.result.{name}"]):
                blocks += self._function(f"result.{method.name}", method)
        return "\n\n".join(filter(None, blocks)) + "\n"

    def _public(self, module, prefix):
        """By name, with each class after the function that returns it."""
        names = map(str, module.exports or (n for n in module.members if not n.startswith("_")))
        found = {name: target(module[name]) for name in names}
        functions = sorted(
            (name for name, obj in found.items() if obj.is_function),
            key=lambda name: (FIRST.index(name) if name in FIRST else len(FIRST), name),
        )
        order = [
            name for function in functions for name in (function, str(found[function].returns))
        ]
        order += sorted(name for name, obj in found.items() if obj.is_class)
        return {prefix + name: found[name] for name in order if name in found}

    def _function(self, title, function, level="###"):
        yield f"{level} {heading(title, function)}"
        yield f"```python\n{signature(title, function)}\n```"
        sections = function.docstring.parse("google", warnings=False) if function.docstring else ()
        for section in sections:
            if section.kind is griffe.DocstringSectionKind.parameters:
                rows = [(f"`{p.name}`", self._prose(p.description)) for p in section.value]
                yield table(("Argument", "Meaning"), rows)
            elif section.kind is griffe.DocstringSectionKind.text:
                yield self._prose(section.value)
            else:
                raise NotImplementedError(f"{function.path} has a {section.kind.value} section.")
        for _, returned in self._classes(function.returns):
            name = self.titles.setdefault(returned.path, f"{title}()")
            if name == f"{title}()":
                yield from self._class(returned, "####")
            elif function.parent.is_module:
                yield f"Returns {link(heading(name, returned), name)}."

    def _class(self, cls, level):
        if cls.path in self.written:
            return
        self.written.add(cls.path)
        title, nested, rows = self.titles[cls.path], [], []
        for field in fields(cls):
            kind = f"`{field.annotation}`"
            for name, record in self._classes(field.annotation):
                step = "[]" * str(field.annotation).count("tuple[")
                where = self.titles.setdefault(record.path, f"{title}.{field.name}{step}")
                kind = f"[`{str(field.annotation).replace(name, shown(where))}`]"
                kind += f"(#{anchor(heading(where, record))})"
                nested += [] if where in self.public else [record]
            meaning = self._prose(field.docstring.value) if field.docstring else ""
            if "property" in field.labels:
                meaning += " A property."
            elif "NOT_IN_JSON" in str(field.value):
                meaning += " Not in JSON."
            rows.append((f"`{field.name}`", kind.replace("np.ndarray", "array"), meaning))
        yield f"{level} {heading(title, cls)}"
        yield self._prose(cls.docstring.value) if cls.docstring else ""
        yield table(("Field", "Type", "Meaning"), rows)
        bases = [base for base in reversed(cls.mro()) if base.name in SHARED_METHODS]
        shared = [link(f"result.{m.name}", m.name) for base in bases for m in methods(base)]
        yield f"Methods: {', '.join(shared)}." if shared else ""
        for method in methods(cls):
            yield from self._function(f"{title}.{method.name}", method, "####")
        for record in nested:
            yield from self._class(record, "####")

    def _classes(self, annotation):
        """The package's own classes that an annotation names."""
        for part in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
            if isinstance(part, griffe.ExprName) and part.canonical_path.startswith("orbitwise."):
                found = target(self.package.modules_collection[part.canonical_path])
                if found.is_class:
                    yield part.name, found

    def _prose(self, text):
        """reStructuredText, as far as the docstrings use it, as Markdown."""

        def reference(match):
            name = match[1].removeprefix("orbitwise.")
            return (
                link(heading(name, self.public[name]), name) if name in self.public else f"`{name}`"
            )

        text = re.sub(r":\w+:`~?([\w.]+)`", reference, text)
        text = re.sub(r" +# doctest:.*", "", text).replace("``", "`").replace("::\n", ":\n")
        return re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text)


def target(member):
    return member.final_target if member.is_alias else member


def fields(cls):
    members = {n: m for base in (*reversed(cls.mro()), cls) for n, m in base.members.items()}
    return [m for n, m in members.items() if m.is_attribute and m.annotation and n[0] != "_"]


def methods(cls):
    found = (m for m in cls.members.values() if m.is_function and m.name not in TORCH_METHODS)
    return [m for m in found if m.name[0] != "_" or m.name == "__call__"]


def signature(title, function):
    kinds, parts, starred = griffe.ParameterKind, [], False
    for p in function.parameters:
        if p.name in ("self", "cls"):
            continue
        if p.kind is kinds.keyword_only and not starred:
            parts.append("*")
        starred |= p.kind in (kinds.keyword_only, kinds.var_positional)
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(p.kind, "")
        typed = f": {p.annotation}" if p.annotation and stars != "**" else ""
        default = "" if p.default is None or stars else f" = {p.default}"
        parts.append(f"{stars}{p.name}{typed}{default}")
    name = title.split(".")[-1]
    end = "" if function.returns is None else f" -> {function.returns}"
    line = f"{name}({', '.join(parts)}){end}"
    rows = "".join(f"    {part},\n" for part in parts)
    return line if len(line) <= 88 else f"{name}(\n{rows}){end}"


def heading(title, obj):
    """A class says that it is one, or `Export` and `export` would share an anchor."""
    if not obj.is_class:
        return title.replace("__", r"\_\_")
    if title.endswith("()"):
        return f"What {title[:-2]} returns"
    return f"class {title}" if title.split(".")[-1] == obj.name else title


def shown(title):
    """Nested records have no public name."""
    name = title.split(".")[-1]
    return name if name[0].isupper() else "record"


def anchor(title):
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def link(title, text):
    return f"[`{text}`](#{anchor(title)})"


def table(head, rows):
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *cells)]
    return "\n".join(lines) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(Page().text(), "utf-8")
