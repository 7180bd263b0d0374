"""Writes a submission's zip, which depends on nothing but its contents."""

import contextlib
import io
import math
import shutil
import sys
import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from pgdl.competition.contents import members_of, require_no_credentials, require_nothing_private
from pgdl.submissions.catalogue import MEASURES, SAMPLE
from pgdl.submissions.staging import built_in_name
from pgdl.submissions.trying import by_size
from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.files import InputError
from pgdl_ingestion.outcome import Outcome, Status
from pgdl_ingestion.results import unchosen_variants
from pgdl_ingestion.runner import KIT_BUDGET
from pgdl_ingestion.session import SubmissionError, scratch_session
from pgdl_ingestion.submission import ENTRY_FILE, Submission
from pgdl_ingestion.tasks import Loader, Task

# The 2020 kit looks for program_dir among the positional arguments, so the signature must stay as it was.
_BAKED_SETTINGS = """

# Settings baked in by `pgdl pack`.
import functools as _functools
import inspect as _inspect

_signature = _inspect.signature(complexity)
complexity = _functools.partial(complexity, **{settings!a})
complexity.__signature__ = _signature
"""

_BAKED_CHOICE = """

# The variant chosen with `pgdl pack --select`.
import inspect as _inspect


def _choose(variants):
    def complexity(*args, **kwargs):
        return {{str(key): value for key, value in variants(*args, **kwargs).items()}}[{key!a}]

    complexity.__signature__ = _inspect.signature(variants)
    return complexity


complexity = _choose(complexity)
"""


def zip_to_send(
    submission: Submission,
    key: str | None,
    include: Collection[str],
    tasks: Sequence[Task],
    runtime: Runtime,
    output: Path | None = None,
    is_checked: bool = False,
) -> bytes:
    """With the variant `key` baked in. Unless it goes to a new `output`, a zip is taken as it is, faults and all."""
    key, source = submission.variant if key is None else key, Path(submission.source or "")
    if output:  # an earlier zip inside the submission's folder must not end up in the new one
        require_replaceable(output, source)
        inside = submission.folder or Path()
        submission = replace(
            submission, files={n: own for n, own in submission.files.items() if inside / n != output.resolve()}
        )
    require_nothing_private(submission, include)
    # One model shows whether one number is left, and so would a check. The sample is edited, and may return anything.
    if key is not None or not (is_checked or built_in_name(submission) in set(MEASURES) - {SAMPLE}):
        submission = _with_one_value(submission, key, tasks[0], runtime)
    if source.is_file() and not (output or submission.settings) and key is None:
        require_no_credentials(submission.name, members_of(content := source.read_bytes()), include)
        return content
    return pack(submission, runtime)


def _with_one_value(submission: Submission, key: str | None, task: Task, runtime: Runtime) -> Submission:
    try:
        with scratch_session(submission, runtime) as session:
            outcome = session.measure(task.study, by_size(task.study)[0], KIT_BUDGET if key is None else math.inf)
    except SubmissionError as error:
        outcome = Outcome(Status.FAILED, message=str(error).removeprefix(f"{submission.name}: "))
    if outcome.value is None:
        failure = f"{submission.name}: its keys cannot be seen, since it fails on {task.name}: {outcome.message}"
        if key is not None:
            raise InputError(failure)
        print(f"warning: {failure}", file=sys.stderr)  # it may need the platform's packages or data
    elif key is None and isinstance(outcome.value, dict):
        raise InputError(f"{submission.name}: {unchosen_variants(list(outcome.value))}")
    if key is None:
        return submission
    if not isinstance(outcome.value, dict) or key not in outcome.value:
        found = f"the keys {', '.join(outcome.value)}" if isinstance(outcome.value, dict) else "one number"
        raise InputError(f"{submission.name}: has no variant {key!r}. It returns {found}. Correct --select.")
    entry = submission.files[ENTRY_FILE] + _BAKED_CHOICE.format(key=key).encode()
    return replace(submission, files={**submission.files, ENTRY_FILE: entry})


def require_replaceable(path: Path, source: Path = Path()) -> None:
    """Only a zip from `write_zip` is, which its members' date shows, and only if it is not the `source`."""
    if not path.exists() or not path.stat().st_size:
        return
    if source.exists() and path.samefile(source):
        raise InputError(f"{path}: would be replaced while it is read. Give another name with -o.")
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if all(member.date_time == zipfile.ZipInfo().date_time for member in archive.infolist()):
            return
    raise InputError(f"{path}: pgdl did not write this file. Move it away, or give another name with -o.")


def pack(submission: Submission, runtime: Runtime | None = None) -> bytes:
    """The submission in the platform's layout, with its settings as the new defaults."""
    files = {"metadata": b"", **submission.files}
    if submission.settings:
        # Only importing the submission can tell whether it has these settings.
        with scratch_session(submission, runtime or Runtime()) as session:
            session.start(Loader())
        files[ENTRY_FILE] += _BAKED_SETTINGS.format(settings=dict(sorted(submission.settings.items()))).encode()
    return zip_bytes(files)


def zip_bytes(members: Mapping[str, bytes | Path]) -> bytes:
    buffer = io.BytesIO()
    write_zip(buffer, members)
    return buffer.getvalue()


def write_zip(target: Path | IO[bytes], members: Mapping[str, bytes | Path]) -> None:
    """Sorted, with a fixed date and mode. A member given as a path is streamed."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in sorted(members.items()):
            member = zipfile.ZipInfo(name)
            member.compress_type, member.create_system, member.external_attr = zipfile.ZIP_DEFLATED, 3, 0o100644 << 16
            if isinstance(content, bytes):
                archive.writestr(member, content)
            else:
                member.file_size = content.stat().st_size  # decides whether it needs Zip64
                with content.open("rb") as source, archive.open(member, "w") as destination:
                    shutil.copyfileobj(source, destination, 2**20)
