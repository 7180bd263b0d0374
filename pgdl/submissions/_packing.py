"""Writes zips that depend on nothing but their contents."""

import io
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from pgdl_ingestion.environment import Runtime
from pgdl_ingestion.session import scratch_session
from pgdl_ingestion.submission import ENTRY_FILE, Submission

# The 2020 kit looks for program_dir among the positional arguments, so the signature must stay as it was.
_BAKED_SETTINGS = """

# Settings baked in by `pgdl pack`.
import functools as _functools
import inspect as _inspect

_signature = _inspect.signature(complexity)
complexity = _functools.partial(complexity, **{settings!a})
complexity.__signature__ = _signature
"""


def pack(submission: Submission, runtime: Runtime | None = None) -> bytes:
    """The submission in the platform's layout, with its settings as the new defaults."""
    files = {"metadata": b"", **submission.files}
    if submission.settings:
        # Only importing the submission can tell whether it has these settings.
        with scratch_session(submission, runtime or Runtime()) as session:
            session.start()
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
