"""The list of models with known test accuracies, and the command that reads it. Every file here is made up."""

import hashlib
import io
import json
import re
import tarfile
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

import pgdl
from benchmarks.published import cases, catalogue, images
from benchmarks.published.__main__ import main
from benchmarks.published.folder import fetched, place
from benchmarks.published.results import Result, plot, summaries
from pgdl.api.estimates import AccuracyEstimate
from pgdl_ingestion.files import InputError
from tests.loopback import serve


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")


@pytest.fixture
def offer(monkeypatch):
    """`offer(name, content)` serves a file, and returns its address and checksum."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = {}

    def answer(request):
        request.reply(*((200, files[request.path]) if request.path in files else (404,)))

    def offer(name, content):
        files[f"/{name}"] = content
        return {"url": f"{address}/{name}", "sha256": hashlib.sha256(content).hexdigest()}

    with serve(answer) as address:
        yield offer


def use_list(monkeypatch, folder, datasets, models, grids=()):
    (folder / "grids.json").write_text(json.dumps({"set_aside": ["kept"], "grids": list(grids)}))
    monkeypatch.setattr(catalogue, "GRIDS", folder / "grids.json")
    (folder / "list.json").write_text(json.dumps({"datasets": datasets, "models": models}))
    monkeypatch.setattr(catalogue, "LIST", folder / "list.json")


def test_a_file_is_downloaded_once_and_checked_every_time(offer, tmp_path):
    source = offer("model.h5", b"weights")
    path = fetched(tmp_path, source)
    offer("model.h5", b"replaced since")
    assert fetched(tmp_path, source).read_bytes() == b"weights"
    path.write_bytes(b"damaged")
    with pytest.raises(InputError, match="has changed"):
        fetched(tmp_path, source)


def test_a_failed_download_leaves_nothing(offer, tmp_path):
    source = offer("model.h5", b"weights")
    with pytest.raises(InputError, match="listed checksum"):
        fetched(tmp_path, source | {"sha256": "0" * 64})
    with pytest.raises(InputError, match="404"):
        fetched(tmp_path, source | {"url": source["url"] + "5"})
    assert not list(place(tmp_path, source["url"]).parent.iterdir())


def test_every_address_is_pinned_and_whole_repositories_are_set_aside(tmp_path):
    every, marks = cases(tmp_path) + cases(tmp_path, set_aside=True), defaultdict(set)
    assert len({case.name for case in every}) == len(every)
    assert cases(tmp_path) == [case for case in every if not case.set_aside]
    for case in every:
        if case.is_published:
            pinned = re.match(r"https://raw\.githubusercontent\.com/[^/]+/[^/]+/(?=[0-9a-f]{40}/)", case.entry["url"])
            assert case.entry["script"].startswith(pinned[0]) and len(case.entry["sha256"]) == 64
            marks[pinned[0]].add(case.set_aside)
        elif "test" not in case.source:
            marks[case.entry["data"]].add(case.set_aside)
    assert all(len(mark) == 1 for mark in marks.values())
    assert sum(case.set_aside and case.is_published for case in every) >= 12


def test_parts_are_those_that_the_authors_tools_pick(torch):
    from sklearn.model_selection import train_test_split

    expected = train_test_split(np.arange(50), test_size=0.1, random_state=42)[0]
    assert list(images.trained_on({"numpy_seed": 42, "start": 5}, 50)) == list(expected)
    expected = torch.utils.data.random_split(range(50), [40, 10], torch.Generator().manual_seed(42))[0].indices
    assert list(images.trained_on({"torch_seed": 42, "stop": 40}, 50)) == expected


def test_a_published_model_is_downloaded_with_its_images(offer, monkeypatch, tmp_path, torch):
    pixels, archive = np.random.RandomState(0).randint(256, size=(12, 4, 4, 3), dtype=np.uint8), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as files:
        for number in reversed(range(12)):
            Image.fromarray(pixels[number]).save(picture := tmp_path / "picture.png")
            files.add(picture, f"top/{'train' if number < 11 else 'test'}/{number}_{'ab'[number % 2]}.png")
    labels, nn = np.arange(12) % 2, torch.nn
    arrays = {"x_train": pixels[:11], "y_train": labels[:11], "x_test": pixels[11:], "y_test": labels[11:]}
    source = {
        "url": offer("images.tar.gz", archive.getvalue())["url"],
        "pattern": r"(?P<split>\w+)/(?P<key>\d+)_(?P<label>\w+)\.png",
        "pixels_sha256": "0" * 64,
    }
    net = nn.Sequential(nn.Conv2d(3, 3, 3, 1, 1), nn.ReLU(), nn.Conv2d(3, 3, 3, 1, 1), nn.ReLU())
    net.extend([nn.Conv2d(3, 5, 3, 2, 1), nn.Flatten(), nn.Linear(20, 2)])
    torch.save(net.state_dict(), weights := io.BytesIO())
    entry = offer("net.pth", weights.getvalue()) | {"name": "net", "data": "made", "set_aside": False}
    entry |= {"loader": "torch", "layers": "2x conv relu, conv:stride=2 flatten dense", "part": {"start": 2}}
    entry |= {"mean": 1, "std": [2, 4, 8], "channels": "first"}
    use_list(monkeypatch, tmp_path, {"made": source}, [entry])
    with pytest.raises(InputError, match="listed checksum"):
        cases(tmp_path)[0].load()

    use_list(monkeypatch, tmp_path, {"made": source | {"pixels_sha256": images.pixels_checksum(arrays)}}, [entry])
    loaded = cases(tmp_path)[0].load()
    np.testing.assert_array_equal(loaded.train[0], np.moveaxis((pixels[2:11] - 1.0) / [2, 4, 8], -1, 1))
    np.testing.assert_array_equal(loaded.train[1], labels[2:11])
    assert torch.equal(loaded.model(inputs := torch.tensor(loaded.test[0])), net(inputs))


def test_the_table_leaves_out_what_is_set_aside(offer, monkeypatch, tmp_path, capsys, torch):
    rows = "".join(f"{number % 2 + number / 1000},{'ab'[number % 2]}\n" for number in range(40))
    source = offer("table.csv", rows.encode()) | {"header": False, "label": -1}
    entry = {"data": "made", "kind": "vectors", "examples": 20, "loader": "torch", "settings": {"hidden": [8]}}
    entry |= {"epochs": 30, "learning_rate": 0.1}
    models = [entry | {"name": "open", "set_aside": False}, entry | {"name": "kept", "set_aside": True}]
    use_list(monkeypatch, tmp_path, {"made": source}, models)
    monkeypatch.setattr(pgdl, "estimate_accuracy", lambda *_: AccuracyEstimate(1.0, 0.1, 0.9, 0.85, 0.95))
    arguments = ["--folder", str(tmp_path)]
    main(arguments)
    table = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert table[1:3] == ["open made 0.0 100.0 90.0 85.0 to 95.0 -10.0", ""] and len(table) == 4
    with pytest.raises(InputError, match="--set-aside: kept"):
        main([*arguments, "--only", "kept"])
    main([*arguments, "--only", "kept", "--set-aside"])
    assert capsys.readouterr().out.splitlines()[1].startswith("kept ")


def test_a_grid_takes_the_shares_of_wrong_labels_in_turn_and_sets_whole_data_sets_aside(
    offer, monkeypatch, tmp_path, capsys, torch
):
    rows = "".join(f"{number % 2 + number / 10_000},{'ab'[number % 2]}\n" for number in range(2000))
    source = offer("table.csv", rows.encode()) | {"header": False, "label": -1}
    grid = {"group": "trees", "kind": "vectors", "loader": "function", "wrong_labels": [0, 0.4, 1], "levels": 2}
    grid |= {
        "examples": {"made": 200, "kept": 200, "absent": 9},
        "recipes": {"tree": {"network": "tree", "settings": {}}},
    }
    use_list(monkeypatch, tmp_path, {"made": source, "kept": source, "absent": {"pictures": "digits"}}, [], [grid])
    assert [case.name for case in cases(tmp_path, True)] == ["kept_tree_100", "kept_tree_0"]
    clean, noisy = (case.load() for case in cases(tmp_path)[:2])
    assert clean.accuracy(clean.test) == noisy.accuracy(noisy.train) == 1
    assert np.mean(noisy.test[1] != clean.test[1]) == pytest.approx(0.2, abs=0.03)
    main(["--folder", str(tmp_path)])
    printed = capsys.readouterr().out
    assert f"need {tmp_path / 'digits'}" in printed and "trees (2, of which 0 refused)" in printed


def test_the_summary_and_its_rivals_worked_out_on_paper(tmp_path):
    results = [Result("made", train, 0.5, 0.52, low, 0.55) for train, low in ((0.6, 0.49), (0.7, 0.51), (1, 0.49))]
    (text,) = summaries([*results, Result("made", 1, 0.5, np.nan, np.nan, np.nan)])
    assert (
        "(4, of which 1 refused): mean error 2.0, worst 2.0, bias +2.0. The range holds for 2, and is 5.3 wide" in text
    )
    assert "constant gap errs by 13.3, and 398 held-out examples" in text  # 0.5 / pi / 0.02**2
    plot(results, tmp_path / "plot.png")
    assert Image.open(tmp_path / "plot.png").size == (320, 320)
