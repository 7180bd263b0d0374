"""Records what a submission reads outside its folder, so that its cached values last only while that is unchanged.

A record goes from names to states. A name is a path, or $NAME for an environment variable.
"""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import io
import os
import re
import site
import stat
import sys
import sysconfig
from pathlib import Path
from types import CodeType
from typing import Any, Iterable, Iterator, Mapping

from .named_files import files_named_by, values_in
from .probe import is_probed

MAX_READS = 10_000
_MOST_CONFIGS = 20
WATCH, IGNORE = "watch", "ignore"

_STANDARD = tuple(os.path.join(sysconfig.get_path(name), "") for name in ("stdlib", "platstdlib"))
_LIBRARIES = (*_STANDARD, *site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parent), "<frozen")
_FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]\w{0,11}")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect"}
_OF_THE_SYSTEM = ("/dev/", "/proc/", "/sys/")


def is_installed(file: str) -> bool:
    return file.startswith(_LIBRARIES) or "-packages/" in file


def state_of(name: str, variables: Mapping[str, str] = os.environ) -> str | None:
    """None for what is absent. A variable may be a secret, so only its hash is kept."""
    try:
        found = None if name.startswith("$") else os.stat(name)
        if found is not None and not stat.S_ISDIR(found.st_mode):
            return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        content = variables[name[1:]] if found is None else sorted(os.listdir(name))
    except (KeyError, OSError, ValueError):
        return None
    return hashlib.sha256(ascii(content).encode()).hexdigest()


class Reads:
    """Python tells of each file that it opens. A C library does not, so any path counts too that can be put together
    from what the submission knows: its code, settings and variables, its config files and the folders that it lists.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._start, self._variables = str(folder), os.getcwd(), dict(os.environ)
        self.spelled: set[str] = set()  # texts that may be paths
        self._configs: list[list[str]] = []  # the values in each
        self._looked_at: set[str] = set()
        self._found: dict[str, str | None] = {}
        self._ignored: set[str] = set()  # what it wrote itself, and the examples, which are in the key already
        self._sources: dict[str, Any] = {}  # its own modules, by their files
        self._packages: set[str] = set()  # all that those may import
        self._mode, self._modules_seen = "", 0
        read_variable, open_file = type(os.environ).__getitem__, io.open

        def noting_variable(variables: Any, name: Any) -> Any:
            frame: Any = sys._getframe(1)
            while (
                self._mode and frame.f_back and frame.f_code.co_filename.endswith(("os.py", " os>", "_abc.py", "_abc>"))
            ):
                frame = frame.f_back
            if self._mode == WATCH and isinstance(name, str) and not is_installed(frame.f_code.co_filename):
                self._found.setdefault(f"${name}", state_of(f"${name}", self._variables))
            return read_variable(variables, name)

        def noting_open(file: Any, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
            noting_event("open", (file, mode, os.O_RDONLY if "r" in mode else os.O_WRONLY))
            return open_file(file, mode, *rest, **keywords)

        def noting_event(event: str, arguments: tuple[Any, ...]) -> None:  # a method would be far slower to call
            if event in _EVENTS and self._mode:
                self._note_event(event, arguments)

        type(os.environ).__getitem__ = noting_variable  # type: ignore[method-assign]
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(noting_event)
        else:  # Python 3.7
            builtins.open = io.open = noting_open

    @contextlib.contextmanager
    def during(self, mode: str) -> Iterator[None]:
        """With IGNORE, the files that are opened do not count from now on."""
        before, self._mode = set(sys.modules), mode
        try:
            yield
        finally:
            self._mode = ""
            if mode == WATCH and self._modules_seen != len(sys.modules):
                self._modules_seen = len(sys.modules)
                self._note_modules(before)

    def ignore(self, paths: Iterable[Any]) -> None:
        self._ignored.update(os.path.abspath(os.fsdecode(path)) for path in paths)

    def record(self) -> dict[str, str | None] | None:
        """All since the worker started, as a module may keep what it read. None beyond the limit."""
        pairs = (pair for module in self._sources.values() for pair in vars(module).items())
        held = [own for name, own in pairs if isinstance(own, (str, Path)) and name != "__cached__"]
        held += [self._variables.get(name[1:], "") for name in self._found if name.startswith("$")]
        held += [own for values in self._configs for own in values]
        # One that is absent may appear. But a value that is no file may be a secret, and is not kept.
        texts = frozenset(map(str, [*self.spelled, *held]))
        for text in [*files_named_by(texts), *filter(_FILE_NAME.fullmatch, self.spelled)]:
            self._note(text)
        return self._found if len(self._found) <= MAX_READS else None

    def _note_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        path, mode = arguments[0] or ".", self._mode
        if isinstance(path, (str, bytes, os.PathLike)) and "importlib" not in sys._getframe(2).f_code.co_filename:
            writes = event == "os.mkdir" and not os.path.exists(path)
            if mode == IGNORE or writes or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)):
                self.ignore([path])
            elif event != "os.mkdir":
                self._mode, path = "", os.fsdecode(path)  # since noting reads too
                self._note(path)
                self._note_texts(os.path.abspath(path))
                self._mode = mode

    def _note_texts(self, path: str) -> None:
        if is_installed(path) or path.startswith(_OF_THE_SYSTEM) or path in self._ignored or path in self._looked_at:
            return
        self._looked_at.add(path)
        if os.path.isdir(path):
            self.spelled.add(path)
        elif len(self._configs) < _MOST_CONFIGS:
            values = values_in(path)
            if values:
                self._configs.append(values)

    def _note(self, path: str, even_if_installed: bool = False) -> None:
        """A relative path stays so, since from another working directory it names another file."""
        whole = os.path.abspath(path)
        name = os.path.join(".", path) if os.getcwd() == self._start else whole
        is_outside = whole not in self._ignored and not whole.startswith((self._folder, *_OF_THE_SYSTEM))
        if name not in self._found and is_outside and (even_if_installed or not is_installed(whole)):
            self._found[name] = state_of(name)

    def _note_modules(self, before: set[str]) -> None:
        """The user's own, and the packages that they import. The probe has the versions of the frameworks."""
        count = -1
        while count < len(self._sources):
            count = len(self._sources)
            for name, module in list(sys.modules.items()):
                package = name.partition(".")[0]
                if is_probed(package) or (name in before and package not in self._packages):
                    continue
                file = getattr(module, "__dict__", {}).get("__file__")
                if not isinstance(file, str) or file in self._sources or file in self._ignored:
                    continue
                if not is_installed(file) and not package.startswith("pgdl") and file.endswith(".py"):
                    self._sources[file] = module
                    with contextlib.suppress(OSError, SyntaxError, ValueError):
                        self._note_code(compile(Path(file).read_bytes(), file, "exec"))
                if not file.startswith(_STANDARD) or "-packages/" in file:
                    self._note(file, even_if_installed=package in self._packages)

    def _note_code(self, code: CodeType) -> None:
        self._packages.update(name.partition(".")[0] for name in code.co_names)
        self.spelled.update(constant for constant in code.co_consts if isinstance(constant, str))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._note_code(constant)
