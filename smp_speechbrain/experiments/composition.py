"""A system's YAML put together from the files that it includes, as one plain HyperPyYAML text."""

import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import yaml

from smp_speechbrain.dataio.files import check_text_size
from smp_speechbrain.errors import InputError

SHIPPED = Path(str(files("smp_speechbrain.hparams")))
INCLUDE = "include"
_REFERENCE = re.compile(r"<([^<>\[\].]+)[^<>]*>")


@dataclass(frozen=True)
class Entry:
    """A top-level key: its `text` with the comments above it, and the keys that it `refers` to.

    `value` is the text of a plain scalar, and None for anything else.
    """

    text: str
    refers: tuple[str, ...]
    value: str | None
    path: Path


def compose(path: Path, including: tuple[Path, ...] = ()) -> dict[str, Entry]:
    """The keys of the files in a file's `include` list, then its own. A later key wins.

    An included name is a shipped file, such as `parts/ubm`, or else ends in .yaml and is a path
    from the including file.
    """
    check_text_size(path)
    if path.resolve() in including:
        raise InputError(f"{path}: includes itself. Remove one of the includes.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    root, lines = _parse(text, path), text.splitlines()
    starts = [_first_comment_line(lines, key.start_mark.line) for key, _ in root.value]
    included: dict[str, Entry] = {}
    own: dict[str, Entry] = {}
    for (key, value), start, end in zip(root.value, starts, [*starts[1:], None], strict=True):
        if key.value == INCLUDE:
            for name in _included_names(value, path):
                other = path.parent / name if is_yaml_path(name) else SHIPPED / f"{name}.yaml"
                included |= compose(other, (*including, path.resolve()))
            continue
        is_plain = isinstance(value, yaml.ScalarNode) and value.tag.startswith("tag:yaml.org")
        block = "\n".join(line for line in lines[start:end] if line.rstrip() != "...").rstrip()
        refers = tuple(dict.fromkeys(_references(value, set())))
        own[key.value] = Entry(block, refers, value.value if is_plain else None, path)
    return included | own


def text_of(entries: dict[str, Entry], keys: list[str]) -> str:
    """The YAML of `keys` and all that they refer to, each after the keys that it needs."""
    blocks = (entries[key].text for key in reachable(entries, keys))
    return "\n".join(f"\n{block}" if "\n" in block else block for block in blocks).lstrip() + "\n"


def reachable(entries: dict[str, Entry], keys: list[str]) -> list[str]:
    """Those of `keys` that exist, each after the keys that it refers to."""
    found: dict[str, None] = {}
    entered = set()

    def visit(key: str) -> None:
        if key in entries and key not in entered:
            entered.add(key)
            for other in entries[key].refers:
                visit(other)
            found[key] = None

    for key in keys:
        visit(key)
    needed = set(found)
    found.clear()
    entered.clear()
    for key in filter(needed.__contains__, entries):  # again, in the order of the files
        visit(key)
    return list(found)


def is_yaml_path(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


def _parse(text: str, path: Path) -> yaml.MappingNode:
    """The file's structure. Nothing is constructed, so nothing is run."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        mark, cause = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}: its YAML cannot be read{where}: {cause}.") from None
    if not isinstance(root, yaml.MappingNode) or not root.value:
        raise InputError(f"{path}: its YAML has no keys. Start from a shipped file.")
    if root.flow_style or any(key.start_mark.column for key, _ in root.value):
        raise InputError(f"{path}: start each top-level key at the beginning of a line.")
    return root


def _first_comment_line(lines: list[str], key_line: int) -> int:
    while key_line and lines[key_line - 1].startswith("#"):
        key_line -= 1
    return key_line


def _included_names(node: yaml.Node, path: Path) -> list[str]:
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not all(isinstance(item, yaml.ScalarNode) for item in items):
        raise InputError(f"{path}: write {INCLUDE} as a list of names, such as [speakers/smp_ubm].")
    return [item.value for item in items]


def _references(node: yaml.Node, seen: set[int]) -> list[str]:
    """The top-level keys in the `!ref` and `!copy` tags below a node."""
    if isinstance(node, yaml.ScalarNode):
        return _REFERENCE.findall(node.value) if node.tag in ("!ref", "!copy") else []
    if id(node) in seen:
        return []
    seen.add(id(node))
    is_mapping = isinstance(node, yaml.MappingNode)
    children = [value for _, value in node.value] if is_mapping else node.value
    return [key for child in children for key in _references(child, seen)]
