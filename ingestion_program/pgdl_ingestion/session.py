"""Keeps a submission's worker ready through a task's models, and replaces it when it dies, hangs or leaks."""

from __future__ import annotations

import math
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .environment import Runtime
from .files import InputError
from .frameworks import TORCH, layers_that_torch_lacks
from .outcome import Job, Outcome, RowJob, Status
from .process import NoAnswer, Stopwatch, WorkerProcess
from .submission import Submission
from .tasks import Task

# Growth since a task's first model that counts as a leak: the larger of the two.
LEAK_BYTES = 256 * 2**20
LEAK_SHARE = 0.25

_START_SECONDS = 600
_LEAST_IMPORT_SECONDS = 30
_STATUS_BY_KIND = {"Unsupported": Status.SKIPPED, "Diverged": Status.BAD_DATA}


class SubmissionError(InputError):
    """The submission cannot be imported or called, so no model is worth trying."""


def worker_variables(runtime: Runtime, own_keras: bool = False) -> dict[str, str]:
    """With `own_keras`, it is the one that the user's scripts get."""
    keras = {"TF_USE_LEGACY_KERAS": "1" if runtime.keras == 2 else "0", "KERAS_BACKEND": "tensorflow"}
    return {
        **({} if own_keras else keras),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "MPLBACKEND": "Agg",
    }


def require_supported(submission: Submission, task: Task) -> None:
    for config in (task.folder / model / "config.json" for model in task.models if submission.framework == TORCH):
        if lacking := sorted(layers_that_torch_lacks(config)):
            raise SubmissionError(
                f"{config}: has {', '.join(lacking)}, which pgdl cannot build in PyTorch. Choose other tasks with "
                f"--task, or write {submission.name} for TensorFlow."
            )


class Session:
    def __init__(
        self, submission: Submission, runtime: Runtime, log: Path, gpu: str | None = None, unset: Iterable[str] = ()
    ) -> None:
        self._submission, self._runtime, self._log = submission, runtime, log
        self._variables: dict[str, str | None] = {
            **dict.fromkeys(unset),
            **worker_variables(runtime, own_keras=submission.loader is not None),
            **({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}),
        }
        self._worker: WorkerProcess | None = None
        self._lifetime = threading.Lock()
        self._cancelled = False
        self._device = ""
        self._task: tuple[Path, tuple[Path, ...]] | None = None
        self._busy = False
        self._working_on: Job | RowJob | None = None  # while the user's code has a model
        self._first_memory: int | None = None

    def start(self, limit: float = math.inf) -> WorkerProcess:
        """Starts the framework and imports the submission, unless that is done."""
        with self._lifetime:
            if self._cancelled:
                raise SubmissionError("The run was cancelled.")
            if self._worker is not None:
                return self._worker
            runtime = self._runtime
            worker = self._worker = WorkerProcess(runtime.executable, self._variables, self._log, runtime.isolated)
        self._task, self._first_memory = None, None
        self._submission.write_to(worker.folder / "submission")
        reply = self._ask(worker, _START_SECONDS, do="start", keras=runtime.keras, framework=self._submission.framework)
        if "error" in reply:
            self.close()
            # Without PyTorch, the other submissions of a comparison can still run.
            fault = SubmissionError if self._submission.framework == TORCH else InputError
            raise fault(f"{runtime.executable}: {reply['error']}\n{reply['traceback']}".strip())
        self._device = reply["device"]
        reply = self._ask(worker, max(limit, _LEAST_IMPORT_SECONDS), do="import", settings=self._submission.settings)
        if "error" in reply:
            self.close()
            raise SubmissionError(f"{self._submission.name}: {reply['error']}\n{reply['traceback']}".strip())
        if loader := self._submission.loader:
            reply = self._ask(worker, _START_SECONDS, do="loader", **loader._asdict())
            if "error" in reply:
                self.close()
                raise InputError(f"{loader.file}: {reply['error']}\n{reply['traceback']}".strip())
        return worker

    def run(self, job: Job | RowJob) -> Outcome:
        self._busy = True
        try:
            return self._run(job) if isinstance(job, Job) else self._run_row(job)
        finally:
            self._busy = False

    def _run(self, job: Job) -> Outcome:
        task = job.model.parent, job.shards
        if self._task not in (None, task):  # what the submission keeps from one task must not reach the next
            self.close()
        worker = self.start(job.limit)
        if self._task is None:
            reply = self._ask(worker, math.inf, do="task", shards=job.shards)
            if "error" in reply:
                self.close()
                return Outcome(Status.BAD_DATA, device=self._device, message=reply["error"])
            self._task = task

        reply = self._ask(worker, job.limit, job, do="model", folder=job.model)
        seconds = worker.stopwatch.read()
        if reply.get("spent") or self._has_leaked(reply["memory"]):
            self.close()
        return self._outcome(reply, seconds)

    def _run_row(self, job: RowJob) -> Outcome:
        """A measure that ends the worker costs the others only another load."""
        parts: dict[str, Outcome] = {}
        worker, longest = None, max(limit for _, limit in job.calls.values())
        for label, (arguments, limit) in job.calls.items():
            if worker is None:
                worker = self.start(longest)
                reply = self._ask(worker, max(longest, _LEAST_IMPORT_SECONDS), job, do="load", row=job.row)
                if "error" in reply:
                    if reply.get("spent"):
                        self.close()
                    return Outcome(Status.BAD_DATA, message=f"load: {reply['error']}", traceback=reply["traceback"])
            reply = self._ask(worker, limit, job, do="call", arguments=arguments)
            parts[label] = self._outcome(reply, worker.stopwatch.read())
            if reply.get("spent"):
                self.close()
                worker = None
        reply = self._ask(worker, _START_SECONDS, do="unload") if worker else {}
        if reply.get("spent") or (worker and self._has_leaked(reply["memory"])):
            self.close()
        return Outcome(Status.DONE, parts=parts)

    def _outcome(self, reply: dict[str, Any], seconds: float) -> Outcome:
        if "error" in reply:
            status = (
                Status.EXCEEDED if reply.get("timed_out") else _STATUS_BY_KIND.get(reply.get("kind", ""), Status.FAILED)
            )
            return Outcome(status, None, seconds, self._device, reply["error"], reply["traceback"])
        modules = tuple(reply.get("modules", ()))
        return Outcome(Status.DONE, reply["value"], seconds, self._device, reply["warning"], modules=modules)

    def where(self, job: Job | RowJob, seconds: float) -> str | None:
        """From another thread: the worker's stack, if one step of this job has taken that long."""
        worker = self._worker
        is_late = worker is not None and self._working_on == job and worker.stopwatch.seconds >= seconds
        return _unstaged(worker.where(), worker) if worker and is_late else None

    def cancel(self) -> None:
        """Ends the current job from another thread, and refuses further ones."""
        with self._lifetime:
            self._cancelled = True
            if self._worker is not None and self._busy:
                self._worker.kill()

    def close(self) -> None:
        with self._lifetime:
            worker, self._worker = self._worker, None
        if worker is not None:
            worker.close()

    def _ask(
        self, worker: WorkerProcess, limit: float, job: Job | RowJob | None = None, **request: Any
    ) -> dict[str, Any]:
        worker.stopwatch, self._working_on = Stopwatch(), job
        try:
            reply = worker.ask(limit, **request)
        except NoAnswer as error:
            reply = {"error": str(error), "traceback": error.traceback, "timed_out": error.timed_out, "spent": True}
        self._working_on = None
        return {key: _unstaged(value, worker) if isinstance(value, str) else value for key, value in reply.items()}

    def _has_leaked(self, memory: int) -> bool:
        if self._first_memory is None:
            self._first_memory = memory
        return memory - self._first_memory > max(LEAK_BYTES, LEAK_SHARE * self._first_memory)


def _unstaged(text: str, worker: WorkerProcess) -> str:
    """The user knows the files by their names in the submission, not in this copy."""
    return text.replace(f"{worker.folder / 'submission'}/", "")


@contextmanager
def scratch_session(submission: Submission, runtime: Runtime) -> Iterator[Session]:
    """A session whose log nobody keeps."""
    with tempfile.NamedTemporaryFile() as log, closing(Session(submission, runtime, Path(log.name))) as session:
        yield session
