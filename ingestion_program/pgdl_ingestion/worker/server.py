"""Answers the parent's requests, one line of JSON each: start, import and open; then a model's steps."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import IO, Any, Callable, Iterator

from ..files import InputError
from ..frameworks import TENSORFLOW, TORCH, TORCH_IS_MISSING
from ..reads import IGNORE, WATCH, Reads
from .backend import load_backend
from .entry import as_value, load_complexity
from .loader_backend import open_loader
from .old_entries import advice

_MAX_CAUSE = 300
_MAX_TRACEBACK = 8000
_MAX_WARNINGS = 3


class Server:
    """The framework is imported inside the requests, so that its absence is an answer and not a crash."""

    def __init__(self, submission: Path, staged: Path | None = None) -> None:
        self._submission, self._staged = submission, staged or submission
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
                reply = self.answer(name, **request)
            except BaseException as error:  # sys.exit() in a submission costs one model too
                is_an_import = name == "import" or bool(request.get("function"))
                reply = describe_failure(error, "cannot be imported: " * is_an_import)
            if os.getpid() != own_process:  # a child that the submission forked must not answer
                os._exit(0)
            print(json.dumps(reply), file=replies, flush=True)
        self.has_finished = True

    def answer(self, name: str, **request: Any) -> dict[str, Any]:
        return getattr(self, f"_{name}")(**request)

    def _start(self, keras: int, framework: str = TENSORFLOW) -> dict[str, Any]:
        gc.disable()  # collections would take a fifth of the framework's import, and find next to nothing
        try:
            self._framework, self._backend = framework, load_backend(framework)
            return {"device": self._backend.start(keras)}
        except ImportError as error:
            if framework == TORCH:
                raise InputError(f"the submission needs PyTorch ({_first_line(error)}). {TORCH_IS_MISSING}") from None
            needed = "tensorflow and tf-keras" if keras == 2 else "tensorflow"
            raise InputError(f"cannot load TensorFlow ({_first_line(error)}). Install {needed} there.") from None
        finally:
            gc.freeze()  # later collections then skip its millions of objects
            gc.enable()

    def _import(self, settings: dict[str, Any]) -> dict[str, Any]:
        self._reads.spelled.update(own for own in settings.values() if isinstance(own, str))
        with self._reads.during(WATCH):
            self._complexity = load_complexity(self._submission, self._staged, settings, self._framework)
        self._globals = self._backend.current_settings()  # every call starts from what the import set
        gc.freeze()  # and whatever the submission imported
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


@contextlib.contextmanager
def own_warnings(submission: Path) -> Iterator[list[str]]:
    """The first few that the submission's own code gives, for the console. All go to the log, as ever."""
    own: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Any, category: type[Warning], filename: str, *rest: Any) -> None:
            is_own = category is UserWarning and filename.startswith(str(submission))
            if is_own and len(own) < _MAX_WARNINGS and _first_line(message) not in own:
                own.append(_first_line(message))
            show(message, category, filename, *rest)

        warnings.showwarning = note  # type: ignore[assignment]
        yield own


def describe_failure(error: BaseException, prefix: str) -> dict[str, Any]:
    # By name, since the measures' classes are the submission's own.
    if isinstance(error, InputError) or type(error).__name__ == "Unsupported":
        return {"error": str(error), "traceback": "", "kind": type(error).__name__}
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code.co_filename.startswith((str(Path(__file__).parent), "<frozen")):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(type(error), error, frames))
    if len(trace) > _MAX_TRACEBACK:
        trace = trace[: _MAX_TRACEBACK // 2] + "\n[...]\n" + trace[-_MAX_TRACEBACK // 2 :]
    kind = type(error).__name__
    # After these the process may be short of memory or half shut down.
    spent = kind in (
        "MemoryError",
        "ResourceExhaustedError",
        "InternalError",
        "OutOfMemoryError",
        "AcceleratorError",
    ) or not isinstance(error, Exception)
    return {"error": f"{prefix}{kind}: {_first_line(error)}{advice(error)}", "traceback": trace, "spent": spent}


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:_MAX_CAUSE]
