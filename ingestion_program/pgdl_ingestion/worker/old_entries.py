"""Knows the errors that have a usual cure, most of all those by which current packages break an entry of 2020."""

import re
import sys

_OF_2020 = r"(sklearn|matplotlib|pandas|scipy|numpy|tensorflow|tf_keras|keras)\b"
_ABSENT = re.compile(r"No module named '(sklearn|matplotlib|pandas|scipy|tqdm)'")
_MOVED = re.compile(
    rf"(module '|No module named '|cannot import name '\w+' from '){_OF_2020}|was removed in the NumPy|`np\.\w+`"
)


def advice(error: BaseException) -> str:
    """A sentence to follow the error's own, or nothing."""
    if type(error).__name__ == "BdbQuit":
        return "a debugger has no terminal here. Use `pgdl try`."
    has_aged = sys.version_info[:2] != (3, 7) and _MOVED.search(str(error))
    if isinstance(error, (ImportError, AttributeError)) and (has_aged or _ABSENT.search(str(error))):
        return "\n    If this is an entry of 2020, run `pgdl environment`, then add `--python .venv-2020`."
    return ""
