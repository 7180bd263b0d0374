"""Writes scores.txt, scores.json and scores.html."""

import html
import json
import os
import re
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path

from .files import ScoringError

AVERAGE_KEY = "task_average_score"
DURATION_KEY = "Duration"
SCORE_FILES = ("scores.txt", "scores.json", "scores.html")


def score_key(task: str) -> str:
    if task == "average":
        raise ScoringError(f"A task named 'average' would collide with {AVERAGE_KEY}. Rename its folders.")
    return f"task_{task}_score"


def average_score(scores: Collection[float | None]) -> float:
    """100 times the mean, or 0 if any task ran out of time (None)."""
    finished = [score for score in scores if score is not None]
    return 100 * sum(finished) / len(finished) if len(finished) == len(scores) else 0.0


def write_scores(
    folder: Path,
    scores: Mapping[str, float | None],
    seconds: float,
    unofficial: Collection[str] = (),
    averaged: Collection[str] = (),
) -> str:
    """Returns the text of scores.txt. The tasks in `unofficial`, and with them the average, get keys that say so.

    The average is over the tasks in `averaged`, or else over all.
    """
    mark = "unofficial_"
    numbers = {mark * (task in unofficial) + score_key(task): score or 0.0 for task, score in scores.items()}
    numbers[mark * bool(unofficial) + AVERAGE_KEY] = average_score([scores[task] for task in averaged or scores])
    duration = round(seconds, 2) or 0
    lines = [f"{_yaml_key(key)}: {number:.12f}" for key, number in numbers.items()]
    text = "\n".join([*lines, f"{DURATION_KEY}: {duration}"]) + "\n"
    page = f'<!doctype html>\n<meta charset="utf-8">\n<title>Scores</title>\n<pre>{html.escape(text)}</pre>\n'
    contents = (text, json.dumps({**numbers, DURATION_KEY: duration}, indent=1) + "\n", page)
    for name in SCORE_FILES:
        require_own(folder / name, AVERAGE_KEY)
    for name, content in zip(SCORE_FILES, contents, strict=True):
        write_text(folder / name, content)
    return text


def require_own(path: Path, mark: str) -> None:
    """Every file of ours under that name has the `mark`."""
    if path.is_file() and (content := path.read_bytes()) and mark.encode() not in content:
        raise ScoringError(f"{path}: pgdl did not write this file. Move it away, or give another folder.")


def write_text(path: Path, text: str) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")
        os.replace(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def _yaml_key(key: str) -> str:
    """The platform reads scores.txt as YAML."""
    return json.dumps(key) if re.search(r"[:#]|[^\S ]", key) else key
