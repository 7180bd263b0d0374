"""Unpacks chosen tasks from an archive, member by member."""

import itertools
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from pgdl.tasks.official import DEFAULT_TASKS, OFFICIAL_TASKS
from pgdl.tasks.publishing import publish_task, staging_dir, staging_path
from pgdl.tasks.remote import REQUEST_BYTES, open_archive
from pgdl_ingestion.files import InputError, is_litter, natural_key, replacing
from pgdl_ingestion.submission import member_path
from pgdl_ingestion.tasks import match_name

MAX_MEMBERS = 1_000_000
_SPARE_BYTES = 64 * 2**20
_SIDES = ("input_data", "reference_data")

Members = Mapping[Path, zipfile.ZipInfo]  # by their paths in a task's staging directory


def fetch_official(base_url: str, names: Sequence[str], data: Path) -> Iterator[tuple[str, str]]:
    """Yields each task once it is whole in `data`, and what was done for that."""
    tasks = dict.fromkeys(match_name(name, list(OFFICIAL_TASKS)) for name in names or DEFAULT_TASKS)
    for archive in dict.fromkeys(OFFICIAL_TASKS[task].archive for task in tasks):
        wanted = [task for task in tasks if OFFICIAL_TASKS[task].archive == archive]
        with ExitStack() as stack:
            try:
                opened = stack.enter_context(open_archive(base_url + archive))
            except InputError:
                if not all(_is_there(task, data) for task in wanted):
                    raise
                yield from (
                    (task, f"already in {data}, but not verified: {archive} is out of reach") for task in wanted
                )
            else:
                yield from _fetch(opened, base_url + archive, wanted, data)


def fetch_from(source: str, names: Sequence[str], data: Path) -> Iterator[tuple[str, str]]:
    """As `fetch_official`, from any URL or zip. Without names it brings all that the archive holds."""
    with open_archive(source) as archive:
        yield from _fetch(archive, source, names, data)


def _fetch(archive: zipfile.ZipFile, source: str, names: Sequence[str], data: Path) -> Iterator[tuple[str, str]]:
    offered = list_tasks(archive, source)
    wanted = dict.fromkeys([match_name(name, list(offered)) for name in names] or offered)
    absent = {task: offered[task] for task in wanted if not _is_there(task, data)}
    if absent:
        require_space(absent, data)
    for task in wanted:
        if task in absent:
            unpack_task(archive, source, task, offered[task], data)
            yield task, f"fetched into {data}"
        else:
            yield task, _repair(archive, source, task, offered[task], data)


def _repair(archive: zipfile.ZipFile, source: str, task: str, members: Members, data: Path) -> str:
    """Fetches the files that are missing or differ from the archive's. One that differs may be an edit: it is kept."""
    places = {data / path.parts[0] / task / Path(*path.parts[1:]): member for path, member in members.items()}
    with staging_dir(data, task) as folder:
        checked = tqdm(places.items(), desc=f"verifying {task}", unit="file", leave=False, disable=None)
        damaged = {path: member for path, member in checked if not (path.is_file() and _is_intact(path, member))}
        if not damaged:
            return f"already in {data}"
        present = [path for path in places if path.is_file() and path.suffix != ".json"]
        if len(present) > 2 and sum(path in damaged for path in present) > len(present) / 2:
            raise InputError(
                f"{data / 'input_data' / task}: most of its files differ from those in {source}, so it may be another "
                "task of that name. Move it away, or choose another folder with --data."
            )
        kept = next(path for n in itertools.count(1) if not (path := data / ".replaced" / str(n)).exists())
        with tqdm(desc=task, total=sum(m.file_size for m in damaged.values()), unit="B", unit_scale=True) as bar:
            for path, member in damaged.items():
                _unpack_member(archive, source, member, folder / "repair", bar)
                if path.exists():
                    (kept / path.relative_to(data)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(path, kept / path.relative_to(data))
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(folder / "repair", path)
        shutil.rmtree(folder)
    count = f"{len(damaged)} file" + "s" * (len(damaged) > 1)
    return f"repaired {count} in {data}" + (f"; what they replace is in {kept}" if kept.exists() else "")


def _is_there(task: str, data: Path) -> bool:
    return (data / "input_data" / task).exists()


def list_tasks(archive: zipfile.ZipFile, source: str) -> dict[str, Members]:
    """Whatever folders enclose input_data and reference_data are dropped."""
    if len(archive.infolist()) > MAX_MEMBERS:
        raise InputError(f"{source}: has more than the limit of {MAX_MEMBERS} members. Is it the right file?")
    tasks: dict[str, dict[Path, zipfile.ZipInfo]] = defaultdict(dict)
    for member in archive.infolist():
        parts = member_path(member, source).parts
        start = next((index for index, part in enumerate(parts[:-2]) if part in _SIDES), None)
        if start is not None and not member.is_dir() and not any(map(is_litter, parts)):
            side, task, *rest = parts[start:]
            tasks[task][Path(side, *rest)] = member
    with_inputs = [task for task, members in tasks.items() if any(path.parts[0] == "input_data" for path in members)]
    if not with_inputs:
        raise InputError(f"{source}: holds no input_data/<task>/ folders. Is it a PGDL archive?")
    return {task: tasks[task] for task in sorted(with_inputs, key=natural_key)}


def require_space(tasks: Mapping[str, Members], data: Path) -> None:
    """Members that an earlier run finished need none."""
    needed = _SPARE_BYTES + sum(
        member.file_size
        for task, members in tasks.items()
        for path, member in members.items()
        if not (staging_path(data, task) / path).exists()
    )
    data.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(data).free):
        raise InputError(
            f"{data}: {', '.join(tasks)} would need {needed / 1e9:.2f} GB, and {free / 1e9:.2f} GB are free. "
            "Free some space, or choose another folder with --data."
        )


def unpack_task(archive: zipfile.ZipFile, source: str, task: str, members: Members, data: Path) -> None:
    with staging_dir(data, task) as folder:
        for path in list(folder.rglob("*")):  # left by a cut, or by another archive
            if path.is_file() and not _is_intact(path, members.get(path.relative_to(folder))):
                path.unlink()
        missing = [(path, member) for path, member in members.items() if not (folder / path).exists()]
        total = sum(member.file_size for member in members.values())
        done = total - sum(member.file_size for _, member in missing)
        with tqdm(desc=task, total=total, initial=done, unit="B", unit_scale=True, mininterval=0.5) as bar:
            for path, member in missing:
                _unpack_member(archive, source, member, folder / path, bar)
        publish_task(folder, data, task)


def _unpack_member(archive: zipfile.ZipFile, source: str, member: zipfile.ZipInfo, target: Path, bar: tqdm) -> None:
    try:
        # zipfile checks the CRC as it reads the last bytes, before the file takes its name.
        with replacing(target) as temporary, temporary.open("wb") as output, archive.open(member) as stream:
            while chunk := stream.read(REQUEST_BYTES):
                bar.update(output.write(chunk))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{source}: {member.filename} is damaged ({error}). Run again, or use another copy.") from None


def _is_intact(path: Path, member: zipfile.ZipInfo | None) -> bool:
    if member is None or path.stat().st_size != member.file_size:
        return False
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(2**20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum == member.CRC
