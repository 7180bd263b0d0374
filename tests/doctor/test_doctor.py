"""`pgdl doctor`, on installations and GPUs that the tests make up."""

import importlib.util
import sys
import tomllib
from importlib import metadata

import pytest

from pgdl.doctor import devices
from pgdl.doctor.devices import Findings
from pgdl.doctor.packages import installed, package_problems
from pgdl.submissions.catalogue import CATALOGUE
from tests.support import ROOT, row_of, run

CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves what pip would."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, version, *files):
        record = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (record / "RECORD").write_text("".join(f"{file},,\n" for file in ("nvidia/__init__.py", *files)))
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        metadata.MetadataPathFinder().invalidate_caches()

    return install


@pytest.fixture
def doctor(pgdl, monkeypatch):
    """On a machine with one GPU. `tensorflow(names, hide_gpus)` stands for that framework's process."""

    def run_doctor(tensorflow, *flags, torch=lambda *_: Findings()):
        def examine(framework, names=(), hide_gpus=False):
            return (torch if framework == "torch" else tensorflow)(names, hide_gpus)

        monkeypatch.setattr("pgdl.cli.doctor.visible_gpus", lambda: {"0": "Some GPU"})
        monkeypatch.setattr(devices, "examine", examine)
        status, text = pgdl("doctor", *flags)
        return status, " ".join(text.split())

    return run_doctor


def test_a_sound_installation(pgdl, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    result = pgdl("doctor")
    assert result.status == 0 and "No problem was found" in result.text and "hides any other GPU" in result.text
    assert row_of(result.text, "tensorflow")[1] == metadata.version("tensorflow")
    assert row_of(result.text, "TensorFlow") == ["TensorFlow", "CPU"]


def test_a_framework_that_does_not_start(tmp_path, monkeypatch, doctor):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "tensorflow.py").write_text("import os; os.abort()")
    assert "crashed: Abort" in devices.examine("tensorflow").failure
    (tmp_path / "tensorflow.py").write_text("raise ImportError('libfoo.so: no such file')")
    found = devices.examine("tensorflow")
    status, text = doctor(lambda *_: found)
    assert status == 1 and "TensorFlow does not start (ImportError: libfoo.so: no such file). Install" in text


def test_two_builds_of_cudnn_clash_and_one_does_not(install, tmp_path):
    install("nvidia-cudnn-cu12", "9.10.2.21", CUDNN)
    install("nvidia-cublas", "13.0", "nvidia/cu13/lib/libcublas.so.13")
    assert list(package_problems(installed())) == []
    (tmp_path / CUDNN).unlink()  # as after uninstalling the other
    (problem,) = package_problems(installed())
    assert "--force-reinstall --no-deps nvidia-cudnn-cu12==9.10.2.21" in problem
    install("nvidia-cudnn-cu13", "9.20", CUDNN)
    (problem,) = package_problems(installed())
    assert "libraries: nvidia-cudnn-cu12 and nvidia-cudnn-cu13. Make a new environment" in problem


@pytest.mark.parametrize(
    ("name", "version", "fix"), [("ml_dtypes", "0.7.0", "'ml-dtypes!=0.7.0'"), ("tensorflow", "2.99.1", "==2.99.*'")]
)
def test_versions_that_do_not_suit(install, name, version, fix):
    install(name, version)
    (problem,) = package_problems(installed())
    assert fix in problem


def test_a_plain_install_avoids_the_slow_ml_dtypes():
    assert "ml-dtypes!=0.7.0" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_a_gpu_that_no_framework_sees(doctor, install, monkeypatch):
    monkeypatch.setattr("pgdl.cli.doctor.installed", dict)
    status, text = doctor(lambda *_: Findings())
    assert status == 1 and "the CUDA libraries are not installed. Run `make setup GPU=1`" in text
    monkeypatch.setattr("pgdl.cli.doctor.installed", installed)
    install("nvidia-cudnn-cu12", "9.10.2.21", CUDNN)
    text = doctor(lambda *_: Findings(complaint="cuInit failed"))[1]
    assert "Update the NVIDIA driver" in text and "TensorFlow says: cuInit failed" in text


def test_agreement_speed_and_each_way_to_fail(doctor):
    on_gpu = {"fractal": [2.0002, 1], "jacobian": [1, 2.5], "train_error": [0, 0], "path_norm": [float("nan"), 1]}

    def tensorflow(names, hide_gpus):
        on_cpu = {"fractal": [2, 1], "train_error": [0, 0]}
        results = {
            name: {"seconds": 6, "values": on_cpu.get(name, [1, 2])}
            if hide_gpus
            else {"seconds": 0.5, "values": on_gpu[name]}
            if name in on_gpu
            else {"error": "No DNN support"}
            for name in names
        }
        return Findings(["Some GPU"], results)

    status, text = doctor(tensorflow, "--measure=fractal", "--measure=train_error")
    assert status == 0 and "fractal 1e-04 12.0x train_error 0e+00 12.0x" in text and "TensorFlow CPU, Some GPU" in text
    status, text = doctor(tensorflow)
    assert status == 1 and "differ by more than 1% in jacobian, path_norm." in text
    assert text.count("failed on the GPU: No DNN support") == 1 and "vpm failed" in text


def test_a_small_member_of_a_family_is_not_hidden_by_a_large_one(doctor):
    def tensorflow(names, hide_gpus):
        values = [[1 if hide_gpus else 2, 1000], [1, 3000]]
        return Findings(["Some GPU"], {name: {"seconds": 1, "values": values} for name in names})

    status, text = doctor(tensorflow, "--measure=hessian")
    assert status == 1 and "hessian 5e-01 1.0x" in text


def test_a_gpu_that_pytorch_has(doctor, install):
    install("torch", "2.13.0")
    found = Findings(["Some GPU"], {name: {"seconds": 1, "values": [1]} for name in CATALOGUE})
    status, text = doctor(lambda *_: Findings(), torch=lambda *_: found)
    assert status == 0 and "models, run on the CPU" in text and "gap_estimate 0e+00 1.0x" in text
    assert "fractal" not in text and "hessian 0e+00 1.0x" in text


def test_what_is_computed_on_each_device_and_that_pytorch_needs_no_tensorflow(tmp_path, monkeypatch):
    result = devices.examine("tensorflow", ["path_norm"], hide_gpus=True).results["path_norm"]
    assert len(set(result["values"])) == 3 and result["seconds"] > 0
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch: make setup TORCH=1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "tensorflow.py").write_text("raise ImportError")
    found = devices.examine("torch", ["path_norm"], hide_gpus=True).results["path_norm"]
    assert found["values"] == pytest.approx(result["values"], rel=1e-3)


@pytest.mark.parametrize("command", ["score", "try", "check", "doctor", "environment", "data check"])
def test_on_windows_one_line_points_to_wsl(pgdl, monkeypatch, command):
    importlib.import_module(f"pgdl.cli.{command.split()[0]}")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        result = pgdl(*command.split())
    assert result.status == 1 and "WSL" in result.text.splitlines()[-1] and result.text.count("error") == 1


@pytest.mark.parametrize(
    ("there", "asked", "words", "absent"),
    [
        (None, "GPU=1 TORCH=1", "torch==2.13.0+cpu", "only one"),
        (None, "GPU=torch", "torch==2.13.0\n", "[gpu]"),
        (".ready-gpu", "GPU=0 TORCH=1", "torch==2.13.0+cpu", "only one"),
        (".ready-gpu", "GPU=torch", "TensorFlow has CUDA", "pip install"),
        ("lib/python3.11/site-packages/torch/lib/libtorch_cuda.so", "GPU=1", "PyTorch has CUDA", "[gpu]"),
        ("lib/python3.11/site-packages/torch/lib/libtorch_cuda.so", "", "pip install", "CUDA"),
        (None, "OS=Windows_NT", "WSL", "pip install"),
    ],
)
def test_make_gives_cuda_to_one_framework(tmp_path, there, asked, words, absent):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some GPU'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    if there:
        (tmp_path / there).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / there).touch()
    variables = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
    text = run("make", "-n", "-C", ROOT, "setup", f"VENV={tmp_path}", *asked.split(), env=variables).text
    assert words in text and absent not in text
