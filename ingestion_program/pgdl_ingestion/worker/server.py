"""Answers the parent's requests, one line of JSON each: start and import; then task and model, or a loader's."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import traceback
import warnings
from pathlib import Path
from typing import IO, Any, Callable, Iterator

from ..files import InputError
from ..frameworks import TENSORFLOW, TORCH, TORCH_IS_MISSING
from .backend import load_backend
from .entry import as_value, load_complexity
from .loader_backend import as_pair, import_function, local_modules
from .old_entries import advice

_MAX_CAUSE = 300
_MAX_TRACEBACK = 8000
_MAX_WARNINGS = 3


class Server:
    """The framework is imported inside the requests, so that its absence is an answer and not a crash."""

    def __init__(self, submission: Path, staged: Path | None = None) -> None:
        self._submission, self._staged = submission, staged or submission
        self._complexity: Callable[..., Any]
        self._dataset: Any = None
        self.has_finished = False

    def serve(self, requests: IO[str], replies: IO[str]) -> None:
        own_process = os.getpid()
        for line in requests:
            request = json.loads(line)
            name = request.pop("do")
            try:
                reply = self.answer(name, **request)
            except BaseException as error:  # sys.exit() in a submission costs one model too
                reply = describe_failure(error, "cannot be imported: " if name in ("import", "loader") else "")
            if os.getpid() != own_process:  # a child that the submission forked must not answer
                os._exit(0)
            if name in ("model", "unload"):
                reply["memory"] = self._backend.release_memory()
            print(json.dumps(reply), file=replies, flush=True)
        self.has_finished = True

    def answer(self, name: str, **request: Any) -> dict[str, Any]:
        steps: dict[str, Callable[..., dict[str, Any]]]
        steps = {"start": self._start, "import": self._import, "task": self._task, "model": self._model}
        steps.update(loader=self._loader, load=self._load, call=self._call, unload=self._unload)
        return steps[name](**request)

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
        self._complexity = load_complexity(self._submission, self._staged, settings, self._framework)
        self._globals = self._backend.current_settings()  # every call starts from what the import set
        gc.freeze()  # and whatever the submission imported
        return {}

    def _task(self, shards: list[str]) -> dict[str, Any]:
        self._dataset = self._backend.load_dataset([Path(shard) for shard in shards])
        return {}

    def _model(self, folder: str) -> dict[str, Any]:
        print(f"--- {folder}")
        model, warning = self._backend.load_model(Path(folder))
        return self._value(model, self._dataset, {}, warning)

    def _value(self, model: Any, dataset: Any, arguments: dict[str, Any], warning: str = "") -> dict[str, Any]:
        self._globals.apply()
        with _own_warnings(self._submission) as own:
            value = as_value(self._complexity(model, dataset, **arguments))
        return {"value": value, "warning": " ".join(filter(None, [warning, *own]))}

    def _loader(self, directory: str, file: str, function: str) -> dict[str, Any]:
        os.chdir(directory)
        self._load_run, self._own_folders = import_function(Path(file), function), (Path(directory), Path(file).parent)
        return {}

    def _load(self, row: dict[str, Any]) -> dict[str, Any]:
        print(f"--- {row}")
        self._loaded: tuple[Any, ...] = (*as_pair(self._load_run(row)), {})
        return {}

    def _call(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Calls with arguments are the built-in measures', which get a place for what they share."""
        model, dataset, shared = self._loaded
        if not arguments and hasattr(model, "named_modules"):  # PyTorch's, in the mode that a task's models have
            with contextlib.suppress(NotImplementedError):  # an exported program's is fixed
                model.eval()
        reply = self._value(model, dataset, {**arguments, "shared": shared} if arguments else {})
        modules = local_modules(*self._own_folders)
        return {**reply, "modules": [file for file in modules if not file.startswith(str(self._submission))]}

    def _unload(self) -> dict[str, Any]:
        self._loaded = ()
        return {}


@contextlib.contextmanager
def _own_warnings(submission: Path) -> Iterator[list[str]]:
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
