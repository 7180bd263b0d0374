"""Each fault is injected, and no finished result may be lost or altered."""

import errno
import os
import signal
import subprocess
import sys

import psutil
import pytest

from pgdl_ingestion import cli
from tests.support import (
    TINY_IDS,
    TINY_VALUES,
    ingest,
    ingestion_command,
    read,
    wait_until,
    with_numpy_workers,
    write_submission,
    write_task,
)

pytestmark = with_numpy_workers

# As a stuck kernel would, it holds the interpreter lock, and outlasts the signal that asks where it is.
HANG = "import ctypes; list(map(ctypes.PyDLL(None).sleep, [1000] * 9))"


def values_of(*numbers):
    return {f"model_{number}": float(number) for number in numbers}


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "faults",
    [
        {
            1: ("raise KeyError('oops')", "KeyError: 'oops'"),
            2: ("result = float('nan')", "returned NaN"),
            3: ("result = [1, 2]", "non-scalar, of shape (2,)"),
            4: ("result = None", "returned None"),
            5: ("import sys; sys.exit(0)", "SystemExit"),
            10: ("bytearray(2**60)", "MemoryError"),
        },
        {
            1: ("import ctypes; ctypes.string_at(0)", "Segmentation fault"),
            3: ("import os; os._exit(0)", "exited with status 0"),
            5: ("import os; os.kill(os.getpid(), 9)", "memory ran out"),
        },
    ],
    ids=["errors", "deaths"],
)
def test_a_fault_costs_one_model_and_is_not_cached(data, probe, tmp_path, faults):
    probe.inject({model: code for model, (code, _) in faults.items()})
    result = ingest(data, tmp_path / "out", probe.folder)
    assert result.status == 1
    assert read(tmp_path / "out/tiny.predict") == values_of(*set(TINY_IDS) - set(faults))
    for model, (_, words) in faults.items():
        assert any(f"model_{model}:" in line and words in line for line in result.text.splitlines()), result.text
    assert 'File "complexity.py", line 10' in result.text and "pgdl_ingestion" not in result.text

    probe.inject({})
    assert ingest(data, tmp_path / "out", probe.folder).status == 0
    assert probe.models() == list(faults) and read(tmp_path / "out/tiny.predict") == TINY_VALUES


def test_a_submission_that_cannot_be_imported_fails_once(data, tmp_path):
    write_task(data, "other")
    entry = write_submission(tmp_path / "entry", f"open({str(tmp_path / 'tries')!r}, 'a').write('x')\nimport absent")
    result = ingest(data, tmp_path / "out", entry)
    assert result.status == 1 and "No module named 'absent'" in result.text and "line 2" in result.text
    assert (tmp_path / "tries").read_text() == "x"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_process_and_resumes(data, probe, tmp_path, stop):
    probe.inject({3: f"import subprocess; subprocess.Popen(['sleep', '1000']); {HANG}"})
    parent = psutil.Popen(
        ingestion_command(data, tmp_path / "out", probe.folder),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: 3 in probe.models() and any(child.name() == "sleep" for child in parent.children(True)))
    family = parent.children(recursive=True)
    parent.send_signal(stop)
    assert b"Traceback" not in parent.communicate(timeout=60)[1] and parent.returncode != 0
    wait_until(lambda: not any(map(is_running, family)))
    assert read(tmp_path / "out/tiny.predict") == values_of(0, 1, 2)

    probe.inject({})
    assert ingest(data, tmp_path / "out", probe.folder).status == 0
    assert probe.models() == TINY_IDS[3:] and read(tmp_path / "out/tiny.predict") == TINY_VALUES


def test_a_full_disk_is_explained_and_loses_nothing(data, probe, tmp_path, monkeypatch, capfd):
    def full_after_three_models(descriptor):
        if len(probe.models()) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    arguments = ingestion_command(data, tmp_path / "out", probe.folder)[2:]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_after_three_models)
        assert cli.main(arguments) == 1
    assert "No space left on device. Free some space" in capfd.readouterr().err
    assert read(tmp_path / "out/tiny.predict") == values_of(0, 1, 2) and not list(tmp_path.rglob("*.tmp"))
    probe.inject({})
    assert cli.main(arguments) == 0
    assert probe.models() == TINY_IDS[3:] and read(tmp_path / "out/tiny.predict") == TINY_VALUES


def test_a_timeout_caps_one_model_and_is_not_cached(data, probe, tmp_path):
    probe.inject({2: HANG})
    result = ingest(data, tmp_path / "out", probe.folder, "--timeout", "1.5")
    assert "model_2: EXCEEDED" in result.text and 'File "complexity.py"' in result.text
    assert read(tmp_path / "out/tiny.predict") == {**TINY_VALUES, "model_2": "EXCEEDED"}
    probe.inject({})
    assert ingest(data, tmp_path / "out", probe.folder).status == 0 and probe.models() == [2]


def test_the_budget_ends_a_task_in_mid_model_and_spares_the_next_task(data, probe, tmp_path):
    write_task(data, "zzz", seed=1)
    probe.inject({2: f"import os\nif not os.path.exists('hung'): open('hung', 'w'); {HANG}"})
    assert ingest(data, tmp_path / "out", probe.folder, "--budget", "0.3").status == 1
    assert read(tmp_path / "out/tiny.predict") == {**dict.fromkeys(TINY_VALUES, "EXCEEDED"), **values_of(0, 1)}
    assert read(tmp_path / "out/zzz.predict") == TINY_VALUES

    probe.inject({})
    ingest(data, tmp_path / "out", probe.folder, "--budget", "0.0001")  # the cached seconds are charged too
    assert not probe.calls() and read(tmp_path / "out/tiny.predict")["model_1"] == 1
    assert ingest(data, tmp_path / "out", probe.folder, "--budget", "none").status == 0
    assert probe.models() == [*TINY_IDS[3:], 2]


def test_a_leaking_worker_is_replaced(data, probe, tmp_path):
    leak = "import psutil; kept.append(b'x' * 100 * 2**20); result = psutil.Process().memory_info().rss / 2**20"
    probe.inject(dict.fromkeys(TINY_IDS, leak))
    assert ingest(data, tmp_path / "out", probe.folder).status == 0
    megabytes = list(read(tmp_path / "out/tiny.predict").values())
    assert len(probe.workers()) > 1 and max(megabytes) - megabytes[0] < 400


def test_two_runs_at_once_agree(data, probe, tmp_path):
    runs = [subprocess.Popen(ingestion_command(data, tmp_path / "out", probe.folder)) for _ in range(2)]
    assert [process.wait(200) for process in runs] == [0, 0] and read(tmp_path / "out/tiny.predict") == TINY_VALUES
    probe.inject({})
    rerun = ingestion_command(data, tmp_path / "out", probe.folder)
    imports = subprocess.run([sys.executable, "-X", "importtime", *rerun[1:]], capture_output=True, text=True).stderr
    assert not probe.calls() and "tensorflow" not in imports


def test_editing_a_submission_during_its_run_changes_nothing(data, probe, tmp_path):
    edit = f"import os; open({str(probe.folder / 'complexity.py')!r}, 'w').write('broken'); os._exit(1)"
    probe.inject({1: edit})
    ingest(data, tmp_path / "out", probe.folder)
    assert read(tmp_path / "out/tiny.predict") == values_of(0, *TINY_IDS[2:])


def test_a_hang_is_shown_at_five_times_its_share_and_a_rerun_takes_it_last(data, probe, tmp_path):
    probe.inject({1: HANG})
    result = ingest(data, tmp_path / "out", probe.folder, "--budget", 0.5)
    told, _, rest = result.text.partition("It is now at:")
    assert "has spent 2.5 s on model_1 of tiny, 5 times its share" in told and "It is now at" not in rest
    assert 'File "complexity.py", line 10' in rest.partition("EXCEEDED")[0] and probe.models() == [0, 1]
    probe.inject({})
    assert ingest(data, tmp_path / "out", probe.folder).status == 0 and probe.models() == [*TINY_IDS[2:], 1]
    probe.inject({})
    assert ingest(data, tmp_path / "out", probe.folder, "--set", "seed=1").status == 0 and probe.models() == list(
        TINY_IDS
    )
