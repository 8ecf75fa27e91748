"""Prepares the docstrings for mkdocstrings, which builds the API reference from them."""

import re
from pathlib import Path

import griffe

PAGE = Path(__file__).parents[1] / "docs/reference.md"


class Reference(griffe.Extension):
    """Gives each class a table of its fields, and nests the records that those fields hold."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_package(self, *, pkg, **_):
        names = re.findall(r"(?m)^::: orbitwise\.(\S+)", PAGE.read_text("utf-8"))
        listed = [resolved(pkg[name]) for name in names]
        self.shown = {obj.path for obj in listed}
        self.described = []
        for obj in listed:
            if obj.is_class:
                self.describe(obj)
            else:
                self.describe_what_it_returns(obj)
        # Only now, as subclasses read their bases' fields above.
        for cls in self.described:
            for name in list(cls.attributes):
                cls.members.pop(name, None)

    def describe(self, cls):
        self.described.append(cls)
        add_table(cls, "Fields:", fields(cls))
        for record in (r for field in fields(cls) for r in classes_in(field.annotation, cls)):
            # Other classes, such as the kinds of target, are mostly machinery.
            if record.path not in self.shown and "dataclass" in record.labels:
                self.shown.add(record.path)
                self.describe(record)
                cls.set_member(record.name, griffe.Alias(record.name, record, lineno=10**6))

    def describe_what_it_returns(self, function):
        """A returned class that has no public name gets no section of its own."""
        for cls in classes_in(function.returns, function):
            if cls.path not in self.shown:
                methods = [m for m in cls.functions.values() if m.docstring and m.name[0] != "_"]
                add_table(function, f"The {cls.name} that it returns has:", fields(cls) + methods)


def as_markdown(text):
    """Sphinx's roles become links or plain code, and doctests become blocks of code."""
    text = re.sub(r" +# doctest:.*", "", text)
    text = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text)
    text = re.sub(r":\w+:`~?(orbitwise\.(\w+))`", r"[`\2`][\1]", text)
    return re.sub(r":\w+:`~?", "`", text).replace("::\n", ":\n")


def fields(cls):
    members = {n: m for base in (*reversed(cls.mro()), cls) for n, m in base.members.items()}
    return [m for n, m in members.items() if m.is_attribute and m.annotation and n[0] != "_"]


def add_table(obj, title, members):
    obj.docstring = obj.docstring or griffe.Docstring("", parent=obj)
    table = griffe.DocstringSectionAttributes([as_row(member) for member in members], title)
    obj.docstring.parsed = obj.docstring.parse("google", warnings=False) + [table] * bool(members)


def as_row(member):
    meaning = member.docstring.value if member.docstring else ""
    if member.is_function:
        return griffe.DocstringAttribute(member.name, annotation="method", description=meaning)
    if "property" in member.labels:
        meaning += " A property."
    elif "NOT_IN_JSON" in str(member.value):
        meaning += " Not in JSON."
    return griffe.DocstringAttribute(member.name, annotation=member.annotation, description=meaning)


def classes_in(annotation, owner):
    """The package's own classes that an annotation names."""
    for part in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
        if isinstance(part, griffe.ExprName) and part.canonical_path.startswith("orbitwise."):
            found = resolved(owner.modules_collection[part.canonical_path])
            if found.is_class:
                yield found


def resolved(member):
    return member.final_target if member.is_alias else member
