"""The tasks that the user keeps for a final look."""

from urllib.parse import quote, unquote

from pgdl.resources import state_folder
from pgdl_ingestion.files import write_json

FORMAT_VERSION = 1


def tasks_set_aside() -> set[str]:
    return {unquote(path.stem) for path in (state_folder() / "aside").glob("[!.]*.json")}


def set_aside(task: str, aside: bool = True) -> None:
    path = state_folder() / "aside" / f"{quote(task, safe='')}.json"
    if aside:
        write_json(path, {"format_version": FORMAT_VERSION, "task": task})
    else:
        path.unlink(missing_ok=True)
