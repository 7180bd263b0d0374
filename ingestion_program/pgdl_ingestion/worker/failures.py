"""Words a submission's errors and warnings for the console."""

from __future__ import annotations

import contextlib
import re
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Iterator

from ..files import InputError

_MAX_CAUSE = 300
_MAX_TRACEBACK = 8000
_MAX_WARNINGS = 3
# After these the process may be short of memory or half shut down.
_SPENDING = ("MemoryError", "ResourceExhaustedError", "InternalError", "OutOfMemoryError", "AcceleratorError")
_OF_2020 = r"(sklearn|matplotlib|pandas|scipy|numpy|tensorflow|tf_keras|keras)\b"
_ABSENT = re.compile(r"No module named '(sklearn|matplotlib|pandas|scipy|tqdm)'")
_MOVED = re.compile(
    rf"(module '|No module named '|cannot import name '\w+' from '){_OF_2020}|was removed in the NumPy|`np\.\w+`"
)


def advice(error: BaseException) -> str:
    """For the errors with a usual cure, most of all those by which current packages break an entry of 2020."""
    if type(error).__name__ == "BdbQuit":
        return "a debugger has no terminal here. Use `pgdl try`."
    has_aged = sys.version_info[:2] != (3, 7) and _MOVED.search(str(error))
    if isinstance(error, (ImportError, AttributeError)) and (has_aged or _ABSENT.search(str(error))):
        return "\n    If this is an entry of 2020, run `pgdl environment`, then add `--python .venv-2020`."
    return ""


@contextlib.contextmanager
def own_warnings(submission: Path) -> Iterator[list[str]]:
    """The first few that the submission's own code gives, for the console. All go to the log, as ever."""
    own: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Any, category: type[Warning], filename: str, *rest: Any) -> None:
            is_own = category is UserWarning and filename.startswith(str(submission))
            if is_own and len(own) < _MAX_WARNINGS and first_line(message) not in own:
                own.append(first_line(message))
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
    spent = kind in _SPENDING or not isinstance(error, Exception)
    return {"error": f"{prefix}{kind}: {first_line(error)}{advice(error)}", "traceback": trace, "spent": spent}


def up_to_own_code(frames: Any, submission: str) -> Any:
    """The debugger should open in the submission, and not deep inside a library."""
    innermost, frame = None, frames
    while frame is not None:
        innermost = frame if frame.tb_frame.f_code.co_filename.startswith(submission) else innermost
        frame = frame.tb_next
    if innermost is not None:
        innermost.tb_next = None
    return frames


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:_MAX_CAUSE]
