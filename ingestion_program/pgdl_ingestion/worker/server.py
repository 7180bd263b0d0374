"""Answers the parent's requests, one line of JSON each: start, import and open; then a model's steps."""

from __future__ import annotations

import bdb
import contextlib
import gc
import importlib
import io
import json
import os
import pdb
import sys
from pathlib import Path
from typing import IO, Any, Callable

from ..files import InputError
from ..frameworks import TORCH, TORCH_IS_MISSING
from ..reads import IGNORE, WATCH, Reads
from .backend import load_backend, without_collections, without_stderr
from .entry import as_value, load_complexity
from .failures import describe_failure, first_line, own_warnings, up_to_own_code
from .loader_backend import open_loader

_QUITTING = (KeyboardInterrupt, bdb.BdbQuit)


class Server:
    """The framework is imported inside the requests, so that its absence is an answer and not a crash."""

    def __init__(self, staged: Path) -> None:
        self._submission = self._staged = staged
        self._complexity: Callable[..., Any]
        self._reads = Reads(self._staged.parent)
        self._loaded: Any = None
        self._checked: Any = None
        self.has_finished = self._has_unloaded = False

    def serve(self, requests: IO[str], replies: IO[str]) -> None:
        own_process = os.getpid()
        for line in requests:
            request = json.loads(line)
            name = request.pop("do")
            try:
                reply = getattr(self, f"_{name}")(**request)
            except BaseException as error:  # sys.exit() in a submission costs one model too
                is_an_import = name == "import" or bool(request.get("function"))
                reply = describe_failure(error, "cannot be imported: " * is_an_import)
                if os.environ.get("PGDL_PDB") and reply["traceback"] and not isinstance(error, _QUITTING):
                    print(reply["traceback"], file=sys.stderr)
                    pdb.post_mortem(up_to_own_code(error.__traceback__, str(self._submission)))
            if os.getpid() != own_process:  # a child that the submission forked must not answer
                os._exit(0)
            print(json.dumps(reply), file=replies, flush=True)
        self.has_finished = True

    def _start(self, keras: int, framework: str, is_quiet: bool) -> dict[str, Any]:
        try:
            with without_collections(), without_stderr() if is_quiet else contextlib.nullcontext():
                self._framework, self._backend = framework, load_backend(framework)
                return {"device": self._backend.start(keras)}
        except ImportError as error:
            if framework == TORCH:
                raise InputError(f"the submission needs PyTorch ({first_line(error)}). {TORCH_IS_MISSING}") from None
            needed = "tensorflow and tf-keras" if keras == 2 else "tensorflow"
            raise InputError(f"cannot load TensorFlow ({first_line(error)}). Install {needed} there.") from None

    def _import(self, folder: str | None, settings: dict[str, Any]) -> dict[str, Any]:
        self._submission = Path(folder or self._staged)
        self._reads.spelled.update(own for own in settings.values() if isinstance(own, str))
        with self._reads.during(WATCH):
            self._complexity = load_complexity(self._submission, self._staged, settings, self._framework)
        self._globals = self._backend.current_settings()  # every call starts from what the import set
        gc.freeze()  # collections also skip whatever the submission imported
        return {}

    def _open(self, directory: str | None, **loader: Any) -> dict[str, Any]:
        if directory:
            os.chdir(directory)
        self._load_row = open_loader(self._backend, **loader)
        self._reads.ignore(loader["shards"])
        gc.freeze()
        return {}

    def _load(self, row: Any) -> dict[str, Any]:
        print(f"--- {row}")
        *self._loaded, warning = self._load_row(row)
        return {"warning": warning}

    def _check(self, module: str, **request: Any) -> dict[str, Any]:
        """Only for a table's runs. `module` came with the submission."""
        if sys.version_info < (3, 11):
            return {"digest": None, "warning": "Before Python 3.11, runs are neither checked nor cached."}
        with self._reads.during(IGNORE):
            self._checked = importlib.import_module(module).check_run(*self._loaded, **request)
        return {"digest": self._checked.digest(), "warning": self._checked.warning}

    def _call(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Calls with arguments are the built-in measures', which read nothing else."""
        model, dataset = self._loaded
        if arguments:
            arguments["checked"] = self._checked
        elif hasattr(model, "named_modules"):  # PyTorch's, in the mode that a task's models have
            with contextlib.suppress(NotImplementedError):  # an exported program's is fixed
                model.eval()
        self._globals.apply()
        with own_warnings(self._submission) as own, self._reads.during("" if arguments else WATCH):
            value = as_value(self._complexity(model, dataset, **arguments))
        return {"value": value, "warning": " ".join(own), "reads": {} if arguments else self._reads.record()}

    def _unload(self) -> dict[str, Any]:
        self._loaded = self._checked = None
        memory = self._backend.release_memory()
        if not self._has_unloaded:  # a loader may have imported its framework only now
            gc.freeze()
        self._has_unloaded = True
        return {"memory": memory}


def exit_fast(submission: Path) -> None:
    """Spares the second that taking TensorFlow apart costs. It runs after the submission's own exit handlers."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if str(names.get("__file__")).startswith(str(submission)):
            names.clear()  # whatever only the module held is closed by its destructor
    gc.collect()
    gc.unfreeze()
    for file in gc.get_objects():
        if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                file.flush()
    os._exit(0)
