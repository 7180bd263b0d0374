"""Runs jobs on this machine, several at a time if asked."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import LifoQueue
from typing import Any, Protocol

from .environment import Runtime, visible_gpus
from .outcome import Job, Outcome
from .session import Session
from .submission import Submission


class Pool(Protocol):
    """Fresh workers for one submission."""

    def slots(self) -> int: ...
    def fingerprint(self, framework: str) -> Any: ...
    def submit(self, job: Job) -> Future[dict[str, Outcome]]: ...
    def where(self, model: str, seconds: float) -> str | None: ...
    def close(self) -> None: ...


class LocalPool:
    def __init__(self, submission: Submission, runtime: Runtime, log: Path, jobs: int = 1) -> None:
        self._runtime = runtime
        gpus = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in (visible_gpus() if jobs > 1 else ())] or [{}]
        self._sessions = [Session(submission, runtime, log, **gpus[i % len(gpus)]) for i in range(jobs)]
        self._idle: LifoQueue[Session] = LifoQueue()
        for session in reversed(self._sessions):
            self._idle.put(session)
        self._threads = ThreadPoolExecutor(jobs)

    def slots(self) -> int:
        return len(self._sessions)

    def fingerprint(self, framework: str) -> Any:
        return [self._runtime.fingerprint(framework)]

    def submit(self, job: Job) -> Future[dict[str, Outcome]]:
        return self._threads.submit(self._run, job)

    def where(self, model: str, seconds: float) -> str | None:
        stacks = (session.where(model, seconds) for session in self._sessions)
        return next((stack for stack in stacks if stack is not None), None)

    def close(self) -> None:
        for session in self._sessions:
            session.cancel()
        self._threads.shutdown(cancel_futures=True)
        with ThreadPoolExecutor(len(self._sessions)) as threads:  # each may take its time to exit
            list(threads.map(Session.close, self._sessions))

    def _run(self, job: Job) -> dict[str, Outcome]:
        session = self._idle.get()
        try:
            return session.run(job)
        finally:
            self._idle.put(session)
