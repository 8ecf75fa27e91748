"""A pipeline's JSON or YAML file: parsed and never run, and written again with only the changes."""

import difflib
import io
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from orbitwise._core.errors import Error
from orbitwise._core.yaml_files import load_yaml

_SUFFIXES = (".json", ".yaml", ".yml")
_MOST_BYTES = 2**22


def names_a_file(pipeline: object) -> bool:
    if not isinstance(pipeline, str):
        return isinstance(pipeline, Path)
    return pipeline.lower().endswith((*_SUFFIXES, ".py", ".pkl", ".pt", ".txt"))


class PipelineFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _SUFFIXES:
            raise Error(
                f"Cannot read the pipeline {path}: only JSON and YAML are read, and no code is run "
                "unless you name an object in it, as in train.py:train_transform."
            )
        self.path, self.is_json = path, path.suffix.lower() == ".json"
        try:
            with path.open("rb") as file:
                stored = file.read(_MOST_BYTES + 1)
            if len(stored) > _MOST_BYTES:
                raise ValueError(f"it has over {_MOST_BYTES:,} bytes")
            self._text = stored.decode(json.detect_encoding(stored))
            self.content = json.loads(self._text) if self.is_json else None
        except OSError as error:
            raise Error(
                f"Cannot read the pipeline {path}: {error.strerror}. Check the path."
            ) from None
        except (ValueError, RecursionError) as error:
            raise Error(f"Cannot read the pipeline {path}: {error}. Save it again.") from None
        self.content = self._parsed(self._text)

    def edited(self, edit: Callable[[Any], None]) -> bytes:
        """The file after ``edit`` has changed its content. Every other line stays as it is."""
        load, dump = self._json() if self.is_json else self._yaml()
        document, expected = load(), self._parsed(self._text)
        before = dump(document).splitlines()
        edit(document)
        edit(expected)
        lines = _patched(self._text.splitlines(), before, dump(document).splitlines())
        end = "\r\n" if "\r\n" in self._text else "\n"
        text = end.join(lines) + end * self._text.endswith("\n")
        if repr(_sorted(self._parsed(text))) != repr(_sorted(expected)):
            raise Error(
                f"Cannot edit {self.path}: it would not read back. Make the changes by hand."
            )
        return text.encode()

    def _parsed(self, text: str) -> Any:
        return json.loads(text) if self.is_json else load_yaml(text, self.path)

    def _json(self) -> tuple[Callable[[], Any], Callable[[Any], str]]:
        indent = (found := re.search(r"\n([ \t]+)", self._text)) and found[1]
        return lambda: json.loads(self._text), partial(
            json.dumps, indent=indent, ensure_ascii=False
        )

    def _yaml(self) -> tuple[Callable[[], Any], Callable[[Any], str]]:
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, _MOST_BYTES
        yaml.explicit_start = bool(re.search(r"^---", self._text, re.MULTILINE))
        yaml.representer.add_representer(
            type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
        )
        # How far the file indents what follows a key: the keys of a mapping, and a list's dashes.
        opening = r"^( *)[^\s#-].*: *(?:#.*)?\n(?: *(?:#.*)?\n)*\1( *)"
        text = self._text.replace("\r\n", "\n")
        keys, dash = (re.search(opening + end, text, re.MULTILINE) for end in (r" \w", "- "))
        offset = len(dash[2]) if dash else 0
        yaml.indent(mapping=len(keys[2]) + 1 if keys else 2, sequence=offset + 2, offset=offset)

        def load() -> Any:
            try:
                return yaml.load(text)
            except YAMLError as error:
                cause = str(getattr(error, "problem", "its YAML is unusual"))[:100]
                raise Error(f"Cannot edit {self.path}: {cause}. Mend that first.") from None

        def dump(document: Any) -> str:
            yaml.dump(document, stream := io.StringIO())
            return stream.getvalue()

        return load, dump


def _sorted(value: Any) -> Any:
    """Merged keys come in another order once the mapping is written out."""
    if isinstance(value, dict):
        return sorted((str(key), repr(_sorted(entry))) for key, entry in value.items())
    return list(map(_sorted, value)) if isinstance(value, list | tuple) else value


def _patched(given: list[str], before: list[str], after: list[str]) -> list[str]:
    """The change from ``before`` to ``after``, made in the lines as they were given.

    A YAML library respells some values, and drops a comment with the entry that it follows.
    """
    own, lines = given if len(given) == len(before) else before, list[str]()
    is_comment = re.compile(r"\s*#").match
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    for change, start, end, first, last in matcher.get_opcodes():
        lines += own[start:end] if change == "equal" else after[first:last]
        lost = (line for line in before[start:end] if is_comment(line) and line not in after)
        lines += lost
    return lines
