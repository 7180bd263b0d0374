"""Runs jobs on a Dask cluster. Dask schedules them, and reschedules those of a worker that dies."""

import json
import os
import sys
import tempfile
import threading
import uuid
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import distributed

from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.outcome import Job, Outcome, Status
from pgdl_ingestion.session import Session
from pgdl_ingestion.submission import Submission

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_CONNECT_SECONDS = 20
_IDLE_SECONDS = 600  # a client that was killed cannot say goodbye, and its process would hold the GPU

Outcomes = dict[str, Outcome]


class _SubmissionHost(distributed.WorkerPlugin):
    """Ships the submission to each Dask worker, late ones too, and keeps its process there between models."""

    def __init__(self, submission: Submission, runtime: Runtime) -> None:
        self._submission, self._runtime = submission, runtime

    def setup(self, worker: distributed.Worker) -> None:
        self._log = Path(tempfile.mkdtemp(dir=worker.local_directory)) / "ingestion.log"
        # `dask worker` holds the numerical libraries to one thread. Any other number is the user's choice, and stays.
        unset = {name: None for name in _THREAD_LIMITS if os.environ.get(name) == "1"}
        self.session = Session(self._submission, self._runtime, self._log, **unset)
        self._turn = threading.Lock()  # one model at a time, however many threads the Dask worker has
        self._idle: threading.Timer | None = None

    def teardown(self, worker: distributed.Worker) -> None:
        self.session.cancel()
        self._close_between_models()

    def _close_between_models(self) -> None:
        with self._turn:
            self.session.close()

    def run(self, job: Job) -> tuple[Outcomes, bytes]:
        """The outcome, and what was printed on the way."""
        if not (needed := job.loader.file or job.row).exists():
            raise InputError(f"{needed}: a Dask worker cannot see it. Put the data on a shared file system.")
        with self._turn:
            if self._idle:
                self._idle.cancel()
            outcome = self.session.run(job)
            printed = self._log.read_bytes()
            self._log.write_bytes(b"")
            self._idle = threading.Timer(_IDLE_SECONDS, self._close_between_models)
            self._idle.daemon = True
            self._idle.start()
        return outcome, printed


def _run_on_worker(host: str, job: Job) -> tuple[Outcomes, bytes]:
    plugin: Any = distributed.get_worker().plugins[host]
    return plugin.run(job)


def _where_on_worker(host: str, model: str, seconds: float, dask_worker: Any = None) -> str | None:
    return dask_worker.plugins[host].session.where(model, seconds) if host in dask_worker.plugins else None


class ClusterPool:
    def __init__(self, submission: Submission, runtime: Runtime, log: Path, address: str) -> None:
        self._runtime, self._log, self._host = runtime, log, f"pgdl-{uuid.uuid4().hex}"
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"{address}: no Dask scheduler answers there. Start one with `dask scheduler`.") from None
        if not self._client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)
            self._client.wait_for_workers(1)
        self._executor = self._client.get_executor(pure=False)
        self._client.register_plugin(_SubmissionHost(submission, runtime), name=self._host)

    def slots(self) -> int:
        return max(len(self._client.nthreads()), 1)

    def fingerprint(self, framework: str) -> Any:
        """One per kind of worker. A cluster of machines like this one shares its cache with local runs."""
        by_worker = self._client.run(self._runtime.fingerprint, framework)
        kinds = {json.dumps(facts, sort_keys=True) for facts in by_worker.values()}
        return [json.loads(kind) for kind in sorted(kinds)]

    def submit(self, job: Job) -> Future[Outcomes]:
        result: Future[Outcomes] = Future()

        def relay(remote: Future[tuple[Outcomes, bytes]]) -> None:
            try:
                outcome, printed = remote.result()
                with self._log.open("ab") as log:
                    log.write(printed)
                result.set_result(outcome)
            except distributed.KilledWorker:
                failure = Outcome(Status.FAILED, message="every Dask worker that tried this model died")
                result.set_result(dict.fromkeys(job.calls, failure))
            except (InputError, OSError) as error:
                result.set_exception(error)
            except BaseException as error:
                result.set_exception(InputError(f"The cluster failed ({error!r}). Run again; finished work is kept."))

        self._executor.submit(_run_on_worker, self._host, job).add_done_callback(relay)
        return result

    def where(self, model: str, seconds: float) -> str | None:
        stacks = self._client.run(_where_on_worker, self._host, model, seconds, on_error="ignore").values()
        return next((stack for stack in stacks if stack is not None), None)

    def close(self) -> None:
        try:
            if self._client.status == "running":
                self._client.unregister_worker_plugin(self._host)
        finally:
            self._client.close()
