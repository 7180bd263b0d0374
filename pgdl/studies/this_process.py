"""The pool for what cannot be sent to a worker: a plain function, as the measure or as the loader."""

import contextlib
import gc
import math
import signal
import sys
import time
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from pgdl.resources import MEASURES_PACKAGE
from pgdl.studies.contenders import Function, Measure, unfinished
from pgdl.studies.measuring import ModelAndData
from pgdl.submissions.staging import built_in_name, reads_examples
from pgdl_ingestion.frameworks import framework_named
from pgdl_ingestion.outcome import Call, Job, Outcome, Status
from pgdl_ingestion.reads import state_of
from pgdl_ingestion.results import Run
from pgdl_ingestion.tasks import Loader
from pgdl_ingestion.worker.backend import load_backend
from pgdl_ingestion.worker.failures import own_warnings
from pgdl_ingestion.worker.loader_backend import forgetting_imports, open_loader
from pgdl_measures.data.readers.checks import Diverged
from pgdl_measures.networks.base import Unsupported
from pgdl_measures.runs.checks import check_run


class _TimedOut(BaseException):
    """No `except Exception` of the user's catches it."""


@contextlib.contextmanager
def _limited(seconds: float) -> Iterator[None]:
    def stop(_: int, frame: Any) -> None:
        where = "".join(traceback.format_stack(frame, 3))
        raise _TimedOut(Outcome(Status.EXCEEDED, None, seconds, "", f"stopped after {seconds:g} s", where))

    with contextlib.ExitStack() as stack:
        if math.isfinite(seconds):
            stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, stop))
            stack.callback(signal.setitimer, signal.ITIMER_REAL, *signal.setitimer(signal.ITIMER_REAL, seconds))
        yield


class ThisProcess:
    """Nothing is cached, and an error is raised as it is, for the user's debugger."""

    def __init__(self, measures: Sequence[Measure]) -> None:
        self._measures, self._imports = {own.name: own for own in measures}, contextlib.ExitStack()
        self._loader: Loader | None = None
        self._load_row: Callable[[Any], tuple[Any, Any, str]]

    def slots(self) -> int:
        return 1

    def where(self, model: str, seconds: float) -> None:
        return None

    def close(self) -> None:
        self._imports.close()

    def submit(self, job: Job) -> Future[dict[str, Outcome]]:
        future: Future[dict[str, Outcome]] = Future()
        try:
            future.set_result(self._run(job))
        except Diverged as error:
            status = Status.FAILED if job.loader.is_task else Status.DIVERGED
            future.set_result(dict.fromkeys(job.calls, Outcome(status, message=str(error))))
        except _TimedOut as error:  # while it was loading
            status = Status.EXCEEDED if job.loader.is_task else Status.NOT_LOADED
            future.set_result(dict.fromkeys(job.calls, replace(error.args[0], status=status)))
        except Exception as error:
            error.add_note(f"In {', '.join(job.calls)}, on {job.study}/{job.model}.")
            raise
        gc.collect(1)
        return future

    def resume(self, run: Run) -> None:
        """The function may read a variable that has changed since, so one value is computed again."""
        function, study = getattr(self._measures[run.name], "function", None), run.study
        if not (function and isinstance(function, Hashable) and study.loader.is_task):
            return
        files = tuple(state_of(str(path)) for model in study.rows for path in study.files(model))
        kept = unfinished.setdefault(function, {})
        if finished := {name: own for name, own in kept.get(files, run).outcomes.items() if own.value is not None}:
            last = next(reversed(finished))
            job = Job(study.name, study.loader, last, study.rows[last], {run.name: Call(math.inf)}, math.inf)
            again = self.submit(job).result()
            if again[run.name].value == finished[last].value:
                run.outcomes.update(finished)
                print(f"{run.name}: going on after the {len(finished)} models that were finished.", file=sys.stderr)
        kept[files] = run

    def _run(self, job: Job) -> dict[str, Outcome]:
        first, loader = next(iter(self._measures.values())), job.loader
        if loader != self._loader:
            self._imports.enter_context(forgetting_imports() if loader.file else contextlib.nullcontext())
            backend = load_backend(_framework_of(first)) if loader.is_task else None
            self._loader, self._load_row = loader, open_loader(backend, *loader[:3])
        with _limited(job.load_limit):
            model, data, _ = self._load_row(job.row)
        pair, outcomes, warning = ModelAndData(model, data), {}, ""
        if not loader.is_task:
            are_built_in = bool(built_in_name(first))
            reads_all = are_built_in and reads_examples(list(self._measures.values()))
            *_, opened, warning = check_run(model, data, job.train_accuracy, are_built_in, reads_all, self)
            pair = ModelAndData(model, data, opened=opened)
        for label, call in job.calls.items():
            started, pair.cautions = time.monotonic(), {}
            try:
                with own_warnings(MEASURES_PACKAGE) as own, _limited(call.limit):
                    value = _value(pair, self._measures[label])
                message = " ".join([warning, *own, *pair.cautions]).strip()
                outcomes[label] = Outcome(Status.DONE, value, time.monotonic() - started, "this process", message)
            except Unsupported as reason:
                outcomes[label] = Outcome(Status.SKIPPED, message=str(reason))
            except _TimedOut as error:
                outcomes[label] = error.args[0]
        return outcomes


def _value(pair: ModelAndData, measure: Measure) -> float | dict[str, float]:
    if isinstance(measure, Function):
        return pair.own_value(measure.function)
    name = built_in_name(measure)
    return pair.value(name, measure.settings, measure.name) if name else pair.own_value(measure)


def _framework_of(measure: Any) -> str:
    scope = getattr(getattr(measure.function, "func", measure.function), "__globals__", {})
    return framework_named(measure.framework or scope.get("FRAMEWORK"))
