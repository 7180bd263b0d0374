"""One worker process, seen from outside: ask it something, and survive its death or silence."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

WORKER_SCRIPT = Path(__file__).parent / "worker" / "launch.py"
_POLL_SECONDS = 0.1
_LONGEST_TICK_SECONDS = 0.5
GRACE_SECONDS = 10


class Stopwatch:
    """Counts the time for which this process was awake. Read it often: a long silence is taken for Ctrl-Z."""

    def __init__(self) -> None:
        self.seconds, self._last = 0.0, time.monotonic()  # as of the latest reading

    def read(self) -> float:
        now = time.monotonic()
        self.seconds, self._last = self.seconds + min(now - self._last, _LONGEST_TICK_SECONDS), now
        return self.seconds


class NoAnswer(Exception):
    def __init__(self, cause: str, traceback: str, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.reply = {"error": cause, "traceback": traceback, "kind": "Timeout" * timed_out, "spent": True}


class WorkerProcess:
    def __init__(self, python: str, variables: Mapping[str, str | None], log: Path | None, isolated: bool) -> None:
        """A variable that is None is not inherited. Without a `log`, the worker has this process's terminal."""
        environment = {**os.environ, **variables, **({"PYTHONPATH": ""} if isolated else {})}
        self.folder = Path(tempfile.mkdtemp(prefix="pgdl-worker-"))
        self.stopwatch = Stopwatch()  # of the latest request
        self._idle, self._lines_shown = True, 0
        requests, self._requests = os.pipe()
        self._replies, replies = os.pipe()
        lifeline, self._lifeline = os.pipe()
        ends = (requests, replies, lifeline)
        self._has_terminal = log is None
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") if log else contextlib.nullcontext() as output:
            self._process = subprocess.Popen(
                [python, "-u" if log else "-uB", str(WORKER_SCRIPT), str(self.folder), *map(str, ends)],
                stdin=subprocess.DEVNULL if log else None,
                stdout=output,
                stderr=output,
                env={name: value for name, value in environment.items() if value is not None},
                cwd=self.folder if isolated else None,
                pass_fds=ends,
                start_new_session=bool(log),  # one group to kill, the submission's own children included
            )
        for end in ends:
            os.close(end)

    def ask(self, limit: float, **request: Any) -> dict[str, Any]:
        self.stopwatch, self._idle = Stopwatch(), False
        with contextlib.suppress(BrokenPipeError):  # its death is reported below
            os.write(self._requests, json.dumps(request, default=str).encode() + b"\n")
        reply = b""
        while not reply.endswith(b"\n"):
            left = limit - self.stopwatch.read()
            if select.select([self._replies], [], [], max(0, min(left, _POLL_SECONDS)))[0]:
                if chunk := os.read(self._replies, 2**16):
                    reply += chunk
                    continue
                time.sleep(_POLL_SECONDS / 10)
            if self._process.poll() is not None:
                raise NoAnswer(describe_exit(self._process.returncode), self._stack())
            if left <= 0:
                raise NoAnswer(f"stopped after {limit:.3g} s", self.where(), timed_out=True)
        self._idle = True
        return json.loads(reply)

    def where(self) -> str:
        """The stack of its main thread, which goes on. Safe from another thread."""
        self._process.send_signal(signal.SIGUSR1)
        time.sleep(_POLL_SECONDS)
        return self._stack()

    def kill(self) -> None:
        """Safe from another thread: a waiting `ask` then raises."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            self._process.kill() if self._has_terminal else os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """An idle worker gets time to exit, so that the submission's files are flushed and its atexit handlers run."""
        os.close(self._requests)
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(GRACE_SECONDS if self._idle else 0)
        finally:
            self.kill()
            self._process.wait()
            for end in (self._replies, self._lifeline):
                os.close(end)
            shutil.rmtree(self.folder, ignore_errors=True)

    def _stack(self) -> str:
        """What the worker has written down since it was last asked."""
        lines: list[str] = []
        with contextlib.suppress(FileNotFoundError):
            written = (self.folder / "stack").read_text(errors="replace").splitlines()
            lines, self._lines_shown = written[self._lines_shown :], len(written)
        ours = (str(WORKER_SCRIPT.parent), "Extension modules")
        return "\n".join(line for line in lines if line and not any(text in line for text in ours))


def describe_exit(code: int) -> str:
    if code == -signal.SIGKILL:
        return "the worker was killed (SIGKILL), most often because memory ran out"
    if code < 0:
        return f"the worker crashed: {signal.strsignal(-code)} (signal {-code})"
    return f"the worker exited with status {code}"
