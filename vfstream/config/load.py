"""From a YAML file to a Config, or to one error that lists every problem with its key and line."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from vfstream.config.root import Config
from vfstream.config.section import MAX_PROBLEMS, KeyPath
from vfstream.errors import VfstreamError

MAX_BYTES = 4 << 20
MAX_WRITTEN = 300_000
"""Keys and values, as they stand in the file."""
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 32 << 20
"""Both with every alias written out. The characters are those of the keys and the values."""
MAX_KEY_LENGTH = 200
MAX_DEPTH = 20

_PLAIN_WORDS = {
    "missing": "required",
    "model_type": "should be a section of `key: value` lines",
    "dict_type": "should be a section of `key: value` lines",
    "tuple_type": "should be a list, such as [a, b]",
    "string_type": "should be text; put it in quotes",
    "path_type": "should be the name of one file",
    "string_pattern_mismatch": "holds characters that are not allowed here",
    "bool_parsing": "should be true or false",
    "too_short": "cannot be empty",
}
_NEEDS_VALUE: dict[object, str] = {
    "allow": "needs a value; list the people who may pass, or write `all`",
    "cards": "needs a value; write `{}` for no cards",
}

Complete = Callable[[dict[str, Any]], dict[str, Any]]
"""Adds to the keys of a file before they are checked."""


class _LimitError(yaml.YAMLError):
    def __init__(self, node: yaml.Node | yaml.Event, limit: str) -> None:
        super().__init__(f"{node.start_mark.line + 1 if node.start_mark else 1}: too large: {limit}")


class _TooManyProblemsError(Exception):
    """Ends the reading early."""


class _Tree:
    """YAML's nodes as dicts, lists and strings, with the line of each.

    Scalars stay as typed and the schema converts them, so the card 0123 does not become 83, nor a person called No
    become False.
    """

    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.problems: list[tuple[int, KeyPath, str]] = []
        self.empty: set[KeyPath] = set()
        self._values = 0
        self._characters = 0

    def read(self, node: yaml.Node, key: KeyPath = (), depth: int = 0) -> object:
        self._count(node)
        if depth > MAX_DEPTH:
            raise _LimitError(node, f"more than {MAX_DEPTH} levels")
        self.lines.setdefault(key, node.start_mark.line + 1)
        if not node.tag.startswith("tag:yaml.org,2002:"):
            self.problems.append((self.lines[key], key, f"the tag {node.tag[:MAX_KEY_LENGTH]} is not supported"))
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        value = None if node.tag.endswith(":null") else node.value
        # A message to a device, or an argument of a command, may be "".
        if value is None or not (value.strip() or key[-1:] == ("payload",) or key[-2:-1] == ("command",)):
            self.empty.add(key)
            self.problems.append((self.lines[key], key, _NEEDS_VALUE.get(key[-1] if key else "", "needs a value")))
        return value

    def _count(self, node: yaml.Node, *, values: int = 1) -> None:
        self._values += values
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limits = f"more than {MAX_VALUES} values or {MAX_CHARACTERS >> 20} MB of text, with aliases written out"
            raise _LimitError(node, limits)
        if len(self.problems) > MAX_PROBLEMS:
            raise _TooManyProblemsError

    def _mapping(self, node: yaml.MappingNode, key: KeyPath, depth: int) -> dict[str, object]:
        merged: dict[str, object] = {}
        own: dict[str, object] = {}
        for name, value in node.value:
            line = name.start_mark.line + 1
            self._count(name, values=0)
            if not isinstance(name, yaml.ScalarNode):
                self.problems.append((line, key, "a key should be a plain word"))
            elif len(name.value) > MAX_KEY_LENGTH:
                raise _LimitError(name, f"a key of more than {MAX_KEY_LENGTH} characters")
            elif name.tag.endswith(":merge"):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if isinstance(shared := self.read(source, key, depth), dict):
                        merged |= {word: item for word, item in shared.items() if word not in merged}
                    else:
                        self.problems.append((line, key, "`<<` takes a section"))
            elif name.value in own:
                first = self.lines[*key, name.value]
                self.problems.append((line, (*key, name.value), f"already given on line {first}"))
            else:
                self.lines[*key, name.value] = line
                own[name.value] = self.read(value, (*key, name.value), depth)
        return merged | own

    def add(self, error: ErrorDetails) -> None:
        key = known = tuple(part for part in error["loc"] if part != "[key]")
        if key in self.empty:
            return
        while known and known not in self.lines:
            known = known[:-1]
        message = _PLAIN_WORDS.get(error["type"], error["msg"].removeprefix("Value error, ").removeprefix("Input "))
        self.problems.append((self.lines.get(known, 1), key, message))


def check_size(text: bytes) -> None:
    """Before libyaml builds the nodes, which it does by recursion without a limit. Raises YAMLError."""
    depth = written = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        written += isinstance(event, yaml.NodeEvent)
        if depth > MAX_DEPTH:
            raise _LimitError(event, f"more than {MAX_DEPTH} levels")
        if written > MAX_WRITTEN:
            raise _LimitError(event, f"more than {MAX_WRITTEN} keys and values")


def _hint(text: str, line: int) -> str:
    """For the characters that an editor does not show."""
    if re.match(r" *\t", "".join(text.splitlines()[line - 1 : line])):
        return "; indent with spaces, not tabs"
    before, found, _ = text.partition("\N{NO-BREAK SPACE}")
    return f"; line {len((before + found).splitlines())} holds a no-break space, so type a plain one" if found else ""


def load_config(path: Path, complete: Complete | None = None) -> Config:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise VfstreamError(f"cannot read {path}: {error.strerror}") from error
    if len(text) > MAX_BYTES:
        raise VfstreamError(f"{path} is larger than {MAX_BYTES >> 20} MB")
    return parse_config(text, path, complete)


def parse_config(text: bytes, path: Path, complete: Complete | None = None) -> Config:
    """`path` is where the text lies, or will."""
    tree = _Tree()
    try:
        check_size(text)
        root = yaml.compose(text, yaml.CSafeLoader)
        if root is None and not complete:
            raise VfstreamError(f"{path} is empty; it needs at least `doors`")
        fields = {} if root is None else tree.read(root)
        if complete and isinstance(fields, dict):
            fields = complete(fields)
        config = Config.model_validate(fields, context={"folder": path.absolute().parent})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _hint(text.decode(errors="replace"), line)
        raise VfstreamError(f"{path}:{line}: not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise VfstreamError(f"{path} is not UTF-8 text: {error.reason} at position {error.position}") from None
    except _LimitError as error:
        raise VfstreamError(f"{path}:{error}") from None
    except _TooManyProblemsError:
        pass
    except ValidationError as invalid:
        for details in invalid.errors(include_url=False)[: MAX_PROBLEMS + 1]:
            tree.add(details)
    if tree.problems:
        problems = sorted(tree.problems, key=lambda problem: problem[0])
        lines = (
            f"{path}:{line}: {'.'.join(map(str, key)) or 'the file'}: {text}"
            for line, key, text in problems[:MAX_PROBLEMS]
        )
        more = f"\n{path}: and more problems" if len(problems) > MAX_PROBLEMS else ""
        raise VfstreamError("\n".join(lines) + more)
    return config
