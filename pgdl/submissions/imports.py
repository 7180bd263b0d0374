"""Follows a submission's import statements without running it."""

import ast
import functools
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from pgdl_ingestion.submission import ENTRY_FILE


@functools.lru_cache(maxsize=256)  # every staged measure goes through the same files of the library
def imported_modules(name: str, source: bytes) -> tuple[str, ...]:
    """Every dotted name that the file at `name` may import. A file that does not parse is left to the worker."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ()
    found: list[str] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = PurePosixPath(name).parts[: -node.level] if node.level else ()
            parts = [*package, *filter(None, [node.module])]
            found += [".".join([*parts, alias.name]) for alias in node.names]
    return tuple(found)


def needed_files(files: Mapping[str, bytes], roots: Sequence[str] = (ENTRY_FILE,)) -> dict[str, bytes]:
    """The roots, and those of `files` that they import, directly or not."""
    needed, waiting = {}, list(roots)
    while waiting:
        name = waiting.pop()
        if name in files and name not in needed:
            needed[name] = files[name]
            for module in imported_modules(name, files[name]):
                path = PurePosixPath(*module.split("."))
                for level in [path, *path.parents[:-1]]:
                    waiting += [f"{level}.py", f"{level}/__init__.py"]
    return needed
