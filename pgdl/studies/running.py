"""Runs measures on studies: which of them share a load, where each group runs, and under which key in the cache."""

import hashlib
import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pgdl.resources import TEMPLATES, cache_folder
from pgdl.studies.contenders import Function, Measure, unfinished
from pgdl.submissions.staging import for_worker, is_hosted
from pgdl.submissions.trying import NEEDS_A_FILE
from pgdl_ingestion.cache import Cache
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.pool import LocalPool, Pool
from pgdl_ingestion.results import Run, describe_run
from pgdl_ingestion.runner import Limits, Runner
from pgdl_ingestion.session import SubmissionError, framework_for, require_supported
from pgdl_ingestion.submission import Submission
from pgdl_ingestion.tasks import Study
from pgdl_ingestion.worker.entry import variant_of

# What a hosted measure's value depends on besides the library.
_HOST = TEMPLATES / "built_in_host.py", *map(Path(__file__).with_name, ("measuring.py", "fractal.py"))


@dataclass(frozen=True)
class RunOptions:
    runtime: Runtime = field(default_factory=Runtime)
    limits: Limits = field(default_factory=Limits)
    jobs: int = 1
    scheduler: str | None = None
    past_broken: bool = False  # whether the other measures go on if a submission cannot be imported


class Computation:
    """`runs` has a `Run` for each study, by the measure's name. The variants of one measure share theirs."""

    def __init__(self, measures: Sequence[Measure], studies: Sequence[Study], options: RunOptions) -> None:
        self._measures, self._studies, self._options = measures, studies, options
        self._on_tasks = all(study.loader.is_task for study in studies)
        self._fingerprints: dict[str, Any] = {}
        # A user's own code may alter the model, so it has a load of its own.
        self._groups: dict[Any, dict[Any, Measure]] = {}
        self.runs: dict[str, list[Run]] = {}
        for measure in measures:
            code = measure.digest if isinstance(measure, Submission) else measure.name
            group = self._groups.setdefault(is_hosted(measure, self._on_tasks) or code, {})
            first = group.setdefault(code, measure).name
            self.runs[measure.name] = self.runs.get(first) or [Run(first, study) for study in studies]

    def compute(self, out: Path, folders: Mapping[str, Path]) -> None:
        """The measures that have one of `folders` keep their .predict files up to date there."""

        def report(run: Run) -> None:
            value = next((own.value for own in run.outcomes.values() if own.value is not None), None)
            for measure in (own for own in self._measures if run in self.runs[own.name]):
                if value is not None:
                    variant_of(value, measure.variant)  # it names a wrong one, before the other models
                if measure.name in folders:
                    run.write(folders[measure.name], measure.variant)

        runner, prepared = Runner(Cache(cache_folder()), self._options.limits, report), []
        for group in (list(own.values()) for own in self._groups.values()):
            is_alone = group[0].name in folders and not group[1:]
            log = folders[group[0].name] / "ingestion.log" if is_alone else out / "loading.log"
            prepared.append((group, self._describe_runs(group, log), log))
            for runs in zip(*(self.runs[own.name] for own in group), strict=True):
                runner.prepare(runs)
        for group, submission, log in prepared:
            try:
                self._compute(runner, group, submission, log)
            except SubmissionError as error:
                if not self._options.past_broken:
                    raise
                print(f"error: {error}", file=sys.stderr)
        for function in (own.function for own in self._measures if isinstance(own, Function)):
            if isinstance(function, Hashable):  # it is never cached, since what it reads cannot be known
                unfinished.pop(function, None)

    def _describe_runs(self, group: list[Any], log: Path) -> Submission | None:
        """Returns what the group's workers run, unless it runs in this process."""
        loader = self._studies[0].loader
        if callable(loader.function) and (self._options.jobs > 1 or self._options.scheduler):
            raise InputError(NEEDS_A_FILE)
        if callable(loader.function) or isinstance(group[0], Function):
            return None
        submission, arguments = for_worker(group, self._on_tasks)
        if (framework := framework_for(submission, loader)) not in self._fingerprints:
            with closing(self._pool(submission, log)) as pool:
                self._fingerprints[framework] = pool.fingerprint(framework)
        host = [hashlib.sha256(path.read_bytes()).hexdigest() for path in _HOST if arguments[0]]
        for measure, own in zip(group, arguments, strict=True):
            code = [measure.digest, self._fingerprints[framework], *host, *[submission.digest] * (not self._on_tasks)]
            for run in self.runs[measure.name]:
                run.code, run.arguments, run.budget = code, own, self._options.limits.budget * len(run.study.rows)
        return submission

    def _compute(self, runner: Runner, group: list[Measure], submission: Submission | None, log: Path) -> None:
        if submission is None:
            from pgdl.studies.this_process import ThisProcess

            pool: Any = ThisProcess(group)
        else:
            for study in self._studies:
                require_supported(submission, study)
            pool = self._pool(submission, log)
        with closing(pool):
            for runs in zip(*(self.runs[own.name] for own in group), strict=True):
                if submission is None:
                    pool.resume(runs[0])
                runner.compute(runs, pool)
                print("\n".join(map(describe_run, runs)), file=sys.stderr)

    def _pool(self, submission: Submission, log: Path) -> Pool:
        options = self._options
        if options.scheduler is None:
            return LocalPool(submission, options.runtime, log, options.jobs)
        if options.jobs > 1:
            raise InputError("--jobs starts workers here, and --scheduler uses a cluster's. Give one of them.")
        try:
            from pgdl.studies.cluster import ClusterPool
        except ModuleNotFoundError:
            raise InputError("--scheduler needs Dask. Install pgdl with its `cluster` extra.") from None
        return ClusterPool(submission, options.runtime, log, options.scheduler)
