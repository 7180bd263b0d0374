"""Waits for a submission's scores, with a deadline."""

import sys
import time
from typing import Any

from pgdl.competition.client import Client, PlatformError
from pgdl.competition.submitting import UNSUCCESSFUL, whole_state

_LOG_LINES = 40
_MEANINGS = {
    "Preparing": " (before Codabench 1.26, it stays so while your measure runs)",
    "Running": " (your measure, and then the scoring)",
}


def wait_for_result(client: Client, submission: int, seconds: float, poll: float) -> dict[str, Any] | None:
    """The submission once it has failed or its scores have settled, or None at the deadline.

    The platform says Finished before the scores arrive, stores them one by one, and may still turn to Failed.
    So they count once two polls in a row agree.
    """
    deadline = time.monotonic() + seconds
    status, scores = None, None
    while True:
        try:
            state = whole_state(client, submission)
            if state["status"] != status:
                status = state["status"]
                print(f"Submission {submission}: {status}{_MEANINGS.get(status, '')}", file=sys.stderr)
            if status in UNSUCCESSFUL:
                return state
            if status == "Finished":
                if scores and state.get("scores") == scores:
                    return state
                scores = state.get("scores")
        except PlatformError as error:
            if error.status == 404:
                raise PlatformError(
                    f"Submission {submission} was deleted, or is another user's. Check the number and the token.", 404
                ) from None
            if error.refused:
                raise
        if time.monotonic() >= deadline:
            return None
        time.sleep(min(poll, max(deadline - time.monotonic(), 0)))


def describe_failure(client: Client, state: dict[str, Any]) -> str:
    lines = [f"Submission {state['id']}: {state['status']}. {state.get('status_details') or ''}".strip()]
    for submission in state.get("children") or [state["id"]]:
        try:
            for name, text in client.logs(submission).items():
                if text.strip():
                    lines += [f"--- {name}", *text.splitlines()[-_LOG_LINES:]]
        except PlatformError as error:
            lines.append("The organiser hides the logs." if error.status == 403 else f"No logs: {error}")
    return client.without_secrets("\n".join(lines))
