"""`pgdl data`, against a loopback server that drops connections."""

import io
import re
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

from pgdl.cli import data as data_command
from pgdl.tasks import remote
from tests.loopback import serve

MEMBERS = {
    f"{side}/{task}/{name}": np.random.default_rng(index).bytes(size)
    for index, task in enumerate(["task1_v4", "task2_v1"])
    for side, name, size in [
        ("input_data", "dataset_1/train/shard_0.tfrecord", 200_000),
        ("input_data", "model_0/weights.hdf5", 150_000),
        ("reference_data", "model_configs.json", 100),
    ]
}


def make_zip(extra=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**MEMBERS, "input_data/.DS_Store": b"", "input_data/LICENSE": b"", **dict(extra)}.items():
            archive.writestr(f"public_data/{name}", content)
            archive.writestr(f"__MACOSX/public_data/{name}", b"litter")
    return buffer.getvalue()


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".partial" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


class Storage:
    """Cuts every reply after `cut_at` bytes, and goes down once it has sent `allowance`."""

    def __init__(self, content, cut_at=None, allowance=np.inf, ranges=True):
        self.content, self.cut_at, self.allowance, self.ranges, self.sent = content, cut_at, allowance, ranges, 0

    def __call__(self, request):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if not request.path.endswith("/public_data.zip"):
            request.reply(404)
        elif self.sent > self.allowance:
            request.reply(503)
        elif wanted and self.ranges:
            part = self.content[int(wanted[1]) : int(wanted[2]) + 1]
            self.sent += len(part[: self.cut_at])
            request.reply(
                206, part, {"Content-Range": f"bytes {wanted[1]}-{wanted[2]}/{len(self.content)}"}, self.cut_at
            )
        else:
            request.reply(200, self.content)


@pytest.fixture
def fetch(pgdl, monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_PAUSE_SECONDS", 0)

    def run(storage, *arguments):
        with serve(storage) as address:
            monkeypatch.setattr(data_command, "BASE_URL", f"{address}/")
            return pgdl("data", "fetch", *(word.replace("ADDRESS", address) for word in arguments))

    return run


def test_the_default_is_tasks_1_and_2_through_any_number_of_cuts(fetch, pgdl, tmp_path):
    assert fetch(Storage(make_zip(), cut_at=20_000)).status == 0
    assert files_in(tmp_path / "public_data") == MEMBERS
    assert fetch(Storage(b"", allowance=-1)).text.count("already in") == 2
    listing = pgdl("data", "list").text
    assert re.search(r"task2_v1 +here", listing) and re.search(r"task9 +can be fetched", listing)


def test_one_task_does_not_download_the_other(fetch, tmp_path):
    storage = Storage(make_zip())
    assert fetch(storage, "2").status == 0 and storage.sent < 0.55 * len(storage.content)
    assert files_in(tmp_path / "public_data") == {name: data for name, data in MEMBERS.items() if "task2" in name}


def test_resumes_and_checks_what_it_kept(fetch, pgdl, tmp_path):
    result = fetch(Storage(make_zip(), allowance=150_000), "1")
    assert result.status == 1 and "Run again to resume" in result.text and files_in(tmp_path / "public_data") == {}
    assert "partly fetched" in pgdl("data", "list", "--data", "public_data").text
    damaged = shutil.copytree(tmp_path / "public_data", tmp_path / "damaged")
    next(damaged.rglob("*.tfrecord")).write_bytes(bytes(200_000))

    storage = Storage(make_zip())
    assert fetch(storage, "1").status == 0 and storage.sent < 200_000
    assert fetch(storage, "1", "--data", "damaged").status == 0
    assert files_in(tmp_path / "public_data") == files_in(damaged) == {n: c for n, c in MEMBERS.items() if "task1" in n}


def test_a_damaged_member_is_never_published(fetch, tmp_path):
    content = bytearray(make_zip())
    content[100_000] ^= 1
    result = fetch(Storage(bytes(content)), "1")
    assert "shard_0.tfrecord is damaged" in result.text and files_in(tmp_path / "public_data") == {}


@pytest.mark.parametrize(
    ("storage", "arguments", "words"),
    [
        (Storage(make_zip({"input_data/task1_v4/../../../../escaped": b"x"})), [], "points outside"),
        (Storage(make_zip(), ranges=False), [], "does not serve ranges"),
        (Storage(b"<html>" * 100), [], "not a zip"),
        (Storage(b""), ["--from", "ADDRESS/absent.zip"], "answers 404"),
        (Storage(b""), ["task3"], "no task 'task3'"),
    ],
)
def test_refusals(fetch, tmp_path, storage, arguments, words):
    result = fetch(storage, *arguments)
    assert result.status == 1 and words in result.text and files_in(tmp_path) == {}


def test_free_space_is_checked_first(fetch, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    storage = Storage(make_zip())
    assert "GB are free" in fetch(storage).text and storage.sent < 10_000 and files_in(tmp_path) == {}


def test_a_zip_on_disk(pgdl, tmp_path):
    (tmp_path / "my archive.zip").write_bytes(make_zip())
    assert (
        pgdl("data", "fetch", "--from", "my archive.zip").status == 0 and files_in(tmp_path / "public_data") == MEMBERS
    )


def test_the_cifar_tasks_over_a_bad_connection(fetch, shared, cifar, tmp_path):
    storage = Storage((shared / "cifar_tasks.zip").read_bytes(), cut_at=2**20)
    assert fetch(storage, "cifar_nin", "--from", "ADDRESS/public_data.zip").status == 0
    assert files_in(tmp_path / "public_data") == {n: c for n, c in files_in(cifar).items() if "/cifar_nin/" in n}


def test_only_the_damaged_files_are_fetched_again(fetch, tmp_path):
    assert fetch(Storage(make_zip())).status == 0
    (tmp_path / "public_data/input_data/task1_v4/model_0/weights.hdf5").write_bytes(bytes(150_000))
    (tmp_path / "public_data/reference_data/task1_v4/model_configs.json").unlink()
    storage = Storage(make_zip())
    text = fetch(storage).text
    assert "task1_v4: repaired 2 files" in text and "task2_v1: already in" in text and storage.sent < 170_000
    replaced = {".replaced/1/input_data/task1_v4/model_0/weights.hdf5": bytes(150_000)}
    assert files_in(tmp_path / "public_data") == MEMBERS | replaced


def test_another_task_of_the_same_name_is_left_alone(fetch, tmp_path):
    models = [f"input_data/task1_v4/model_{number}/weights.hdf5" for number in range(1, 5)]
    assert fetch(Storage(make_zip(dict.fromkeys(models, b"mine"))), "1").status == 0
    before = files_in(tmp_path / "public_data")
    assert "may be another task" in fetch(Storage(make_zip(dict.fromkeys(models, b"theirs"))), "1").text
    assert files_in(tmp_path / "public_data") == before
