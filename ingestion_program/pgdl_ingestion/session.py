"""Keeps a submission's worker ready through a task's models, and replaces it when it dies, hangs or leaks."""

import math
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .environment import Runtime
from .files import InputError
from .frameworks import LOADER, TORCH, layers_that_torch_lacks
from .outcome import Call, Job, Outcome, Status
from .process import NoAnswer, Stopwatch, WorkerProcess
from .submission import Submission
from .tasks import Loader, Study

# Growth since a task's first model that counts as a leak: the larger of the two.
LEAK_BYTES = 256 * 2**20
LEAK_SHARE = 0.25

_START_SECONDS = 600
LEAST_IMPORT_SECONDS = 30


class SubmissionError(InputError):
    """The submission cannot be imported or called, so no model is worth trying."""


def framework_for(submission: Submission, loader: Loader) -> str:
    return submission.framework if loader.is_task else LOADER


def worker_variables(runtime: Runtime, loader: Loader) -> dict[str, str]:
    """A user's loader gets the Keras that the user's scripts get, and sets in one order, which the cache compares."""
    keras = {"TF_USE_LEGACY_KERAS": "1" if runtime.keras == 2 else "0", "KERAS_BACKEND": "tensorflow"}
    return {
        **(keras if loader.is_task else {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")}),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        "MPLBACKEND": "Agg",
    }


def require_supported(submission: Submission, study: Study) -> None:
    folders = study.rows.values() if framework_for(submission, study.loader) == TORCH else ()
    for config in (folder / "config.json" for folder in folders):
        if lacking := sorted(layers_that_torch_lacks(config)):
            raise SubmissionError(
                f"{config}: has {', '.join(lacking)}, which pgdl cannot build in PyTorch. Choose other tasks with "
                f"--task, or write {submission.name} for TensorFlow."
            )


class Session:
    def __init__(self, submission: Submission, runtime: Runtime, log: Path | None, **variables: str | None) -> None:
        """Without a `log`, the worker shares this terminal and runs the user's folder in place, for debugging."""
        self._submission, self._runtime, self._log, self._variables = submission, runtime, log, variables
        self._worker: WorkerProcess | None = None
        self._lifetime = threading.Lock()
        self._cancelled = False
        self.device = ""
        self._loader: Loader | None = None  # once the worker has opened it
        self._job: Job | None = None
        self._is_in_users_code = False
        self._first_memory: int | None = None

    def start(self, loader: Loader, limit: float = math.inf) -> None:
        """Starts the framework in a new worker, and imports the submission."""
        self.close()
        runtime, framework = self._runtime, framework_for(self._submission, loader)
        with self._lifetime:
            if self._cancelled:
                raise SubmissionError("The run was cancelled.")
            self._variables |= worker_variables(runtime, loader)
            worker = self._worker = WorkerProcess(runtime.executable, self._variables, self._log, runtime.isolated)
        self._first_memory = None
        self._submission.write_to(worker.folder / "submission")
        # Without PyTorch, the other submissions of a comparison can still run.
        fault = SubmissionError if framework == TORCH else InputError
        reply = self._ask(_START_SECONDS, "start", keras=runtime.keras, framework=framework, is_quiet=not self._log)
        self.device = self._required(reply, fault, runtime.executable)["device"]
        folder, settings = None if self._log else self._submission.folder, self._submission.settings
        reply = self._ask(max(limit, LEAST_IMPORT_SECONDS), "import", folder=folder, settings=settings)
        self._required(reply, SubmissionError, self._submission.name)

    def measure(self, study: Study, model: str, limit: float, arguments: Mapping[str, Any] = {}) -> Outcome:
        calls, accuracy = {"": Call(limit, arguments)}, study.train_accuracy.get(model)
        return self.run(Job(study.name, study.loader, model, study.rows[model], calls, limit, accuracy))[""]

    def run(self, job: Job) -> dict[str, Outcome]:
        """A measure that ends the worker costs the others only another load."""
        self._job, loaded, outcomes = job, None, {}
        try:
            for name, call in job.calls.items():
                if loaded is None or (loaded.status is Status.DONE and self._worker is None):
                    loaded = self._load(job)
                outcomes[name] = self._call(call, loaded) if loaded.status is Status.DONE else loaded
            if self._worker and self._has_leaked(self._ask(_START_SECONDS, "unload").get("memory", 0)):
                self.close()
            return outcomes
        finally:
            self._job = None

    def _load(self, job: Job) -> Outcome:
        """Its seconds are those that each measure is charged: the kit's budget counts loading, and a table's not."""
        loader, patience = job.loader, max(job.load_limit, LEAST_IMPORT_SECONDS)
        if self._loader != loader:  # what the submission keeps from one task must not reach the next
            self.start(loader, job.load_limit)
            reply = self._ask(math.inf if loader.is_task else patience, "open", **loader._asdict())
            if "error" in reply and loader.is_task:
                self.close()
                return Outcome(Status.BAD_DATA, device=self.device, message=reply["error"])
            self._required(reply, InputError, loader.file)
            self._loader = loader
        reply = self._ask(job.load_limit, "load", row=job.row)
        if loader.is_task:
            return self._outcome(reply)
        if "error" not in reply:
            reply = self._ask(patience, "check", accuracy=job.train_accuracy, **self._submission.checks)
        if "error" not in reply:
            return Outcome(Status.DONE, message=reply["warning"], loaded=reply["digest"])
        if reply.get("kind") == "WrongRun":
            raise InputError(f"{loader.file}: for {job.model}, {reply['error']}")
        if reply.get("kind") == "Diverged":
            return Outcome(Status.DIVERGED, message=reply["error"])
        return Outcome(Status.NOT_LOADED, message=f"load: {reply['error']}", traceback=reply["traceback"])

    def _call(self, call: Call, loaded: Outcome) -> Outcome:
        if call.cached and call.cached.loaded == loaded.loaded:
            return call.cached
        if call.limit <= loaded.seconds:
            return Outcome(Status.EXCEEDED, None, loaded.seconds, self.device, "no time was left for it")
        outcome = self._outcome(self._ask(call.limit - loaded.seconds, "call", arguments=call.arguments))
        message = " ".join(filter(None, [loaded.message * (outcome.status is Status.DONE), outcome.message]))
        return replace(outcome, seconds=outcome.seconds + loaded.seconds, message=message, loaded=loaded.loaded)

    def _outcome(self, reply: dict[str, Any]) -> Outcome:
        if "error" in reply:
            diverged = Status.DIVERGED if self._submission.checks else Status.FAILED
            kinds = {"Unsupported": Status.SKIPPED, "Diverged": diverged, "Timeout": Status.EXCEEDED}
            status = kinds.get(reply.get("kind", ""), Status.FAILED)
            return Outcome(status, None, reply["seconds"], self.device, reply["error"], reply["traceback"])
        if reads := reply.get("reads", {}):  # but for the variables that are set here
            reads = {name: state for name, state in reads.items() if name[1:] not in self._variables}
        return Outcome(Status.DONE, reply.get("value"), reply["seconds"], self.device, reply["warning"], reads=reads)

    def _required(self, reply: dict[str, Any], fault: type[InputError], subject: object) -> dict[str, Any]:
        if "error" in reply:
            self.close()
            raise fault(f"{subject}: {reply['error']}\n{reply['traceback']}".strip())
        return reply

    def where(self, model: str, seconds: float) -> str | None:
        """From another thread: the worker's stack, if one step for this model has taken that long."""
        worker, job = self._worker, self._job
        if worker and job and job.model == model and self._is_in_users_code and worker.stopwatch.seconds >= seconds:
            return _unstaged(worker.where(), worker)
        return None

    def cancel(self) -> None:
        """Ends the current job from another thread, and refuses further ones."""
        with self._lifetime:
            self._cancelled = True
            if self._worker is not None and self._job is not None:
                self._worker.kill()

    def close(self) -> None:
        with self._lifetime:
            worker, self._worker, self._loader = self._worker, None, None
        if worker is not None:
            worker.close()

    def _ask(self, limit: float, step: str, **request: Any) -> dict[str, Any]:
        """A worker that is spent is closed."""
        worker = self._worker
        assert worker is not None
        worker.stopwatch = Stopwatch()
        self._is_in_users_code = step in ("load", "check", "call") or bool(request.get("function"))
        try:
            reply = worker.ask(limit, do=step, **request)
        except NoAnswer as error:
            reply = error.reply
        reply["seconds"], self._is_in_users_code = worker.stopwatch.read(), False
        if reply.get("spent"):
            self.close()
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
