"""Makes a submission at most once, whatever is cut or retried."""

import hashlib
import uuid
from pathlib import Path
from typing import Any

from filelock import FileLock

from pgdl.codabench.client import Client, PlatformError
from pgdl.resources import state_folder
from pgdl_ingestion.files import InputError, read_json, write_json

FORMAT_VERSION = 1
UNSUCCESSFUL = ("Failed", "Cancelled")


def choose_phase(client: Client, competition: int, phase: int | None) -> dict[str, Any]:
    phases = client.phases(competition)
    if phase is not None:
        matches = [found for found in phases if found["id"] == phase]
    else:
        matches = phases if len(phases) == 1 else [found for found in phases if found.get("status") == "Current"]
    if len(matches) != 1:
        listing = ", ".join(f"{found['id']} ({found.get('name', '')})" for found in phases)
        raise InputError(f"Choose a phase of competition {competition} with --phase: {listing}.")
    return matches[0]


def require_quota(client: Client, phase: int) -> None:
    """Asked first, since the platform answers a submission beyond the limit with a bare 500."""
    if reason := client.refusal(phase):
        raise InputError(f"The platform will not take a submission now: {reason}")


def submit_once(client: Client, phase: int, content: bytes, again: bool = False) -> tuple[int, bool]:
    """The submission's id, and whether it is new. A note on disk outlives a lost reply or a killed process."""
    identity = hashlib.sha256(f"{client.url} {phase} ".encode() + content).hexdigest()
    note = state_folder() / "uploads" / f"{identity}.json"
    note.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(note.with_suffix(".lock")):
        if note.exists() and not again:
            earlier = _earlier_submission(client, phase, note)
            if client.submission(earlier)["status"] not in UNSUCCESSFUL:
                return earlier, False

        require_quota(client, phase)
        # The platform lists submissions by file name, cut to 35 characters: this one can be found again.
        record = {"format_version": FORMAT_VERSION, "file_name": f"pgdl-{uuid.uuid4().hex[:16]}.zip", "id": None}
        key = client.store(str(record["file_name"]), content)
        write_json(note, record)
        try:
            submission = client.submit(key, phase)
        except PlatformError as error:
            if error.refused:
                note.unlink()
                raise
            submission = _earlier_submission(client, phase, note, f"{error} ")
        write_json(note, {**record, "id": submission})
        return submission, True


def _earlier_submission(client: Client, phase: int, note: Path, cause: str = "") -> int:
    record = read_json(note)
    if record["id"] is not None:
        return record["id"]
    try:
        listed = client.submissions(phase)
    except PlatformError:
        listed = []
    for submission in listed:
        if submission.get("filename") == record["file_name"] and not submission.get("parent"):
            return submission["id"]
    raise InputError(
        f"{cause}It is not known whether the platform took this zip as {record['file_name']}, so it is not sent twice. "
        "Look at your submissions there; if it is absent, run again with --again."
    )
