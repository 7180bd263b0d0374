"""The members of a Codabench competition bundle."""

import io
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml
from PIL import Image

from pgdl.competition.packing import pack, zip_bytes
from pgdl.resources import DEMO_DATA, DEMO_TASK, PROGRAM_PACKAGES, SHIPPED, TEMPLATES
from pgdl.submissions.catalogue import BASELINE, SAMPLE
from pgdl.submissions.staging import stage_measure
from pgdl.tasks.selection import ScoredTask, reference_for
from pgdl_ingestion.files import InputError
from pgdl_ingestion.runner import KIT_BUDGET
from pgdl_ingestion.submission import read_files
from pgdl_ingestion.tasks import MODEL_FILES, Task
from pgdl_scoring.score_files import AVERAGE_KEY, DURATION_KEY, score_key

Members = dict[str, bytes | Path]

_MAX_KEY_LENGTH = 36  # of a leaderboard column
_START_UP_SECONDS = 600
_ORGANISER_BYTES = 15 * 10**9


@dataclass(frozen=True)
class Competition:
    title: str
    docker_image: str
    start: date
    budget: float = KIT_BUDGET
    reveal_gaps: bool = False
    test_size: int | None = None
    terms: Path | None = None
    submissions_per_day: int = 5
    submissions_in_all: int = 100


def bundle_members(tasks: Sequence[Task | ScoredTask], competition: Competition) -> Members:
    scored = [t if isinstance(t, ScoredTask) else ScoredTask(reference_for(t, competition.test_size), t) for t in tasks]
    for task in scored:
        if task.reference.caveat:
            raise InputError(f"{task.reference.caveat} A competition needs a complete grid: choose with --task.")
    return _members(scored, competition)


def cautions(competition: Competition, zip_size: int) -> list[str]:
    """What the organiser should know before uploading."""
    found = []
    if 2 * zip_size > _ORGANISER_BYTES:
        found.append(
            f"The platform stores the bundle and its unpacked data, about {2 * zip_size / 1e9:.1f} GB in all, and an "
            "organiser has 15 GB. Choose fewer tasks with --task, or ask its administrators for more."
        )
    if competition.reveal_gaps:
        found.append("Once the competition is published, --reveal-gaps shows the gaps to anyone, with no login.")
    return found


def _members(tasks: Sequence[ScoredTask], competition: Competition) -> Members:
    members: Members = {
        "competition.yaml": yaml.safe_dump(_describe(tasks, competition), sort_keys=False).encode(),
        "logo.png": _logo(),
        "Dockerfile": SHIPPED / "Dockerfile",
        "solution.zip": pack(stage_measure(BASELINE)),
        "starting_kit.zip": zip_bytes(_starting_kit(tasks, competition)),
        **{f"pages/{page}.md": _page(page, tasks, competition) for page in ("overview", "evaluation", "terms")},
        **_programs(competition),
    }
    if competition.terms:
        members["pages/terms.md"] = competition.terms.read_bytes()
        if not competition.terms.read_bytes().strip():
            raise InputError(f"{competition.terms}: is empty, and the platform requires terms. Write some.")
    for task in tasks:
        members |= _task_files(task)
    return members


def _describe(tasks: Sequence[ScoredTask], competition: Competition) -> dict[str, Any]:
    """All PGDL tasks go into one Codabench task, so that one scoring run can average them."""
    if not math.isfinite(competition.budget):
        raise InputError("The platform needs a time limit. Give --budget in seconds per model.")
    if long := [task.name for task in tasks if len(score_key(task.name)) > _MAX_KEY_LENGTH]:
        raise InputError(f"{long[0]}: the platform's columns allow task names of up to 25 characters. Rename it.")
    keys = [("Average", AVERAGE_KEY, 2), *((task.name, score_key(task.name), 4) for task in tasks)]
    columns = [
        {
            "title": title,
            "key": key,
            "index": index,
            "sorting": "asc" if key == DURATION_KEY else "desc",
            "precision": digits,
        }
        for index, (title, key, digits) in enumerate([*keys, ("Seconds", DURATION_KEY, 0)])
    ]
    folders = ("ingestion_program", "scoring_program", "input_data", "reference_data")
    phase = {
        "index": 0,
        "name": "Main",
        "description": "Submit a zip that holds complexity.py.",
        "start": competition.start.isoformat(),
        "tasks": [0],
        "execution_time_limit": _START_UP_SECONDS
        + math.ceil(competition.budget * sum(len(t.reference.models) for t in tasks)),
        "starting_kit": "starting_kit.zip",
        "max_submissions_per_day": competition.submissions_per_day,
        "max_submissions": competition.submissions_in_all,
    }
    return {
        "version": 2,
        "title": competition.title,
        "description": "Rank trained networks by their generalization gap.",
        "image": "logo.png",
        "terms": "pages/terms.md",
        "docker_image": competition.docker_image,
        "enable_detailed_results": True,
        "registration_auto_approve": False,
        "pages": [{"title": page.capitalize(), "file": f"pages/{page}.md"} for page in ("overview", "evaluation")],
        "tasks": [{"index": 0, "name": "PGDL", "description": "Every task's models.", **{f: f for f in folders}}],
        "solutions": [{"index": 0, "name": "Jacobian baseline", "tasks": [0], "path": "solution.zip"}],
        "phases": [phase],
        "leaderboards": [{"title": "Results", "key": "main", "submission_rule": "Force_Best", "columns": columns}],
    }


def _programs(competition: Competition) -> Members:
    flags = {
        "ingestion_program": "" if competition.budget == KIT_BUDGET else f" --budget {competition.budget:g}",
        "scoring_program": " --reveal-gaps" if competition.reveal_gaps else "",
    }
    members: Members = {}
    for program, package in PROGRAM_PACKAGES.items():
        members |= {f"{program}/{script.name}": script for script in (SHIPPED / program).glob("*.py")}
        members |= {f"{program}/{package.name}/{name}": content for name, content in read_files(package).items()}
        members[f"{program}/metadata"] = (
            f"{(SHIPPED / program / 'metadata').read_text().strip()}{flags[program]}\n".encode()
        )
    return members


def _task_files(scored: ScoredTask) -> Members:
    """Submitted code can read all of input_data, so only files known to be harmless go there."""
    task, size = scored.inputs, scored.reference.test_size
    assert task is not None
    models = (task.folder / model / name for model in task.models for name in MODEL_FILES)
    inputs = [path for path in [*task.shards, *models, task.folder / "LICENSE"] if path.is_file()]
    known = {"test_size": size} if size else {}  # the scorer will have no test shards to count
    configs = {m: {**entry, "metrics": {**entry["metrics"], **known}} for m, entry in scored.reference.entries.items()}
    return {
        **{f"input_data/{task.name}/{path.relative_to(task.folder).as_posix()}": path for path in inputs},
        f"reference_data/{task.name}/model_configs.json": json.dumps(configs, indent=1).encode(),
    }


def _starting_kit(tasks: Sequence[ScoredTask], competition: Competition) -> Members:
    kit: Members = {f"sample_code_submission/{name}": content for name, content in stage_measure(SAMPLE).files.items()}
    kit |= {"README.md": _page("starting_kit", tasks, competition), **_programs(competition)}
    if all(task.name != DEMO_TASK for task in tasks):  # else the kit would give away the competition's gaps
        for side in ("input_data", "reference_data"):
            files = read_files(DEMO_DATA / side / DEMO_TASK)
            kit |= {f"sample_data/{side}/{DEMO_TASK}/{name}": content for name, content in files.items()}
    return kit


def _page(name: str, tasks: Sequence[ScoredTask], competition: Competition) -> bytes:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES / "bundle"), keep_trailing_newline=True)
    environment.filters["text"] = lambda text: re.sub(r"[^A-Za-z0-9 ]", lambda found: f"&#{ord(found[0])};", text)
    has_sample_data = all(task.name != DEMO_TASK for task in tasks)
    template = environment.get_template(f"{name}.md")
    return template.render(tasks=tasks, competition=competition, has_sample_data=has_sample_data).encode()


def _logo() -> bytes:
    """A Sierpinski triangle."""
    row, column = np.indices((256, 256)) // 8
    picture = Image.fromarray(np.where((column & ~row)[..., None] == 0, (0, 114, 178), 255).astype(np.uint8))
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return buffer.getvalue()
