"""Makes a submission at most once, whatever is cut or retried."""

import hashlib
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from pgdl.competition.client import Client, PlatformError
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
    # The platform itself would take it: only its web page enforces the dates.
    if (status := matches[0].get("status")) not in ("Current", None):
        state = "has not begun" if status == "Next" else "is closed"
        raise InputError(f"Phase {matches[0]['id']} of competition {competition} {state}, so nothing is sent.")
    return matches[0]


def require_quota(client: Client, phase: int) -> None:
    """Asked first, since the platform answers a submission beyond the limit with a bare 500."""
    if reason := client.refusal(phase):
        raise InputError(f"The platform will not take a submission now: {reason}")


def submit_once(
    client: Client, phase: int, content: bytes, again: bool = False, facts: dict[str, Any] | None = None
) -> tuple[int, bool]:
    """The submission's id, and whether it is new. A note on disk outlives a lost reply or a killed process.

    The note lists every submission of this zip from this machine. The platform shows each user their own.
    """
    identity = hashlib.sha256(f"{client.url} {phase} ".encode() + content).hexdigest()
    note = state_folder() / "uploads" / f"{identity}.json"
    note.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(note.with_suffix(".lock")):
        before = read_json(note) if note.exists() else None
        known = [*before.get("earlier_ids", []), before["id"]] if before else []
        if before and not again:
            known[-1] = _earlier_submission(client, phase, note)
            if standing := next((number for number in reversed(known) if _stands(client, number)), None):
                return standing, False

        require_quota(client, phase)
        # The platform lists submissions by file name, cut to 35 characters: this one can be found again.
        record: dict[str, Any] = {"format_version": FORMAT_VERSION, "file_name": f"pgdl-{uuid.uuid4().hex[:16]}.zip"}
        record |= {"id": None, "earlier_ids": [number for number in known if number is not None]}
        key = client.store(record["file_name"], content)
        write_json(note, record)
        try:
            submission = client.submit(key, phase, facts)
        except PlatformError as error:
            if error.refused:
                write_json(note, before) if before else note.unlink()
                raise
            submission = _earlier_submission(client, phase, note, f"{error} ")
        write_json(note, {**record, "id": submission})
        return submission, True


def whole_state(client: Client, submission: int) -> dict[str, Any]:
    """A phase with several tasks runs a child submission for each. The parent says Finished however they ended."""
    state = client.submission(submission)
    if state["status"] != "Finished" or not state.get("children"):
        return state
    children = [client.submission(child) for child in state["children"]]
    if failed := [child["id"] for child in children if child["status"] in UNSUCCESSFUL]:
        details = f"{len(failed)} of its {len(children)} tasks failed."
        return {**state, "status": "Failed", "status_details": details, "children": failed, "scores": []}
    scores = [child.get("scores") or [] for child in children]
    return {**state, "scores": [score for own in scores for score in own] if all(scores) else []}


def _stands(client: Client, submission: int) -> bool:
    """Not if it failed, was deleted or is another user's."""
    try:
        state = whole_state(client, submission)
    except PlatformError as error:
        if error.status != 404:
            raise
        return False
    return state["status"] not in UNSUCCESSFUL and not state.get("is_soft_deleted")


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


def fill_in(sheet: Mapping[str, Any] | None, given: Mapping[str, str]) -> dict[str, Any]:
    """An answer for every question of a fact sheet. The platform checks them only if some are sent."""
    sheet = sheet or {}
    if unknown := sorted(set(given) - set(sheet)):
        raise InputError(
            f"The competition does not ask for {unknown[0]!r}. It asks for: {', '.join(sheet) or 'nothing'}."
        )
    answers, faults = {}, []
    for key, question in sheet.items():
        choices = {str(choice).lower(): choice for choice in question.get("selection") or []}
        is_required, text = str(question.get("is_required")).lower() == "true", given.get(key, "").strip()
        if question.get("type") == "checkbox":
            choices = {"true": True, "false": False}
            text = text or ("" if is_required else "false")
        answers[key] = choices.get(text.lower()) if choices else text
        if answers[key] is None or (is_required and not text):
            offered = f", one of {', '.join(str(choice) for choice in choices.values() if choice != '')}" * bool(
                choices
            )
            faults.append(f"{key} ({question.get('title', key)}{offered})")
    if faults:
        raise InputError(f"The competition's fact sheet needs {'; '.join(faults)}. Give each as --fact KEY=ANSWER.")
    return answers
