"""The Python files of a user's own modules, so that an edit to one is noticed."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

import smp_speechbrain

INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def is_own(path: Path) -> bool:
    """Whether a file is the user's, and not Python's, an installed package's or this one's."""
    shipped = (Path(sysconfig.get_path("stdlib")), Path(smp_speechbrain.__file__).parent)
    return not INSTALL_FOLDERS & set(path.parts) and not any(map(path.is_relative_to, shipped))


@cache
def source_digest(module_name: str) -> str:
    """Changes when a module's file has, or any of the user's own files that it imports."""
    digest, waiting, seen = hashlib.sha256(), [module_name], set()
    while waiting:
        name = waiting.pop()
        path = None if name in seen else _source_file(name)
        seen.add(name)
        if path is None or (name != module_name and not is_own(path)):
            continue
        source = path.read_bytes()
        digest.update(source)
        if is_own(path):
            package = name if path.stem == "__init__" else name.rpartition(".")[0]
            waiting += _imported_names(source, package)
    return digest.hexdigest()


def _source_file(name: str) -> Path | None:
    """Found without importing it, since an import inside a function may not have run yet."""
    location = getattr(sys.modules.get(name), "__file__", None)
    if location is None:
        folders, spec = sys.path, None
        for part in name.split("."):
            spec = PathFinder.find_spec(part, folders)
            folders = list(spec.submodule_search_locations or ()) if spec else []
        location = spec.origin if spec else None
    path = Path(location or "")
    return path if path.suffix == ".py" and path.is_file() else None


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    """Every name in a file's import statements that may be a module."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Python will say so if the file is ever imported
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))
