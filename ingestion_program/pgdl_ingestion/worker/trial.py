"""The worker's steps for `pgdl try`, taken at the user's terminal."""

from __future__ import annotations

import bdb
import faulthandler
import pdb
import sys
import time
from pathlib import Path
from typing import Any

from ..files import InputError, write_json
from .entry import variant_of
from .quiet import without_stderr
from .server import Server, describe_failure


def run_trial(plan: dict[str, Any]) -> int:
    server, results = Server(Path(plan["submission"]), Path(plan["staged"])), []
    faulthandler.enable()
    try:
        with without_stderr():
            device = server.answer("start", keras=plan["keras"], framework=plan["framework"])["device"]
            if not plan["checks"]:
                server.answer("open", **plan["loader"])
        print(f"On {device}\n" * bool(device), end="")
        server.answer("import", settings=plan["settings"])
        if plan["checks"]:
            server.answer("open", **plan["loader"])
        for model, row, accuracy in plan["models"]:
            started, replies = time.monotonic(), [server.answer("load", row=row)]
            if plan["checks"]:
                replies.append(server.answer("check", accuracy=accuracy, **plan["checks"]))
                started = time.monotonic()
            replies.append(server.answer("call", arguments=dict(plan["arguments"])))
            results.append((model, variant_of(replies[-1]["value"], plan["variant"]), time.monotonic() - started))
            write_json(Path(plan["results"]), results)
            _show(*results[-1], " ".join(reply["warning"] for reply in replies).strip())
    except (KeyboardInterrupt, bdb.BdbQuit):
        return 130
    except (Exception, SystemExit) as error:
        failure = describe_failure(error, "")
        print(f"{failure['traceback']}error: {failure['error']}", file=sys.stderr)
        if plan["debug"] and not isinstance(error, InputError):
            pdb.post_mortem(_up_to_own_code(error.__traceback__, plan["submission"]))
        return 1
    return 0


def _show(model: str, value: float | dict[str, float], seconds: float, warning: str) -> None:
    text = (
        ", ".join(f"{key} = {item:.6g}" for key, item in value.items()) if isinstance(value, dict) else f"{value:.6g}"
    )
    print(f"{model}: {text} in {seconds:.2f} s" + (f"\n  warning: {warning}" if warning else ""))


def _up_to_own_code(frames: Any, submission: str) -> Any:
    """The debugger should open in the submission, and not deep inside a library."""
    innermost, frame = None, frames
    while frame is not None:
        innermost = frame if frame.tb_frame.f_code.co_filename.startswith(submission) else innermost
        frame = frame.tb_next
    if innermost is not None:
        innermost.tb_next = None
    return frames
