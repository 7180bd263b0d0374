"""A submission written for PyTorch has all that any other has."""

import importlib.util
import runpy

import pytest

import pgdl as api
from pgdl.resources import DEMO_TASK
from pgdl_ingestion.frameworks import declared_framework
from tests.support import ROOT, TINY_VALUES, ingest, read, with_warm_workers, write, write_submission

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch: make setup TORCH=1")
EXAMPLE = ROOT / "examples/jacobian_torch"
ENTRY = """
    import os, sys, torch
    FRAMEWORK = "torch"
    assert not torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.fp32_precision = "tf32"

    def complexity(model, dataset):
        assert "tensorflow" not in sys.modules and torch.is_grad_enabled() and not model.training
        labels = [y for _, y in torch.utils.data.DataLoader(dataset, 7, num_workers=2)]
        assert torch.equal(torch.cat(labels), dataset[:][1])
        assert model(dataset[:2][0].to(model[1].bias)).dtype == torch.float32
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        assert torch.backends.cuda.matmul.fp32_precision == "tf32" != torch.backends.cudnn.conv.fp32_precision
        torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision = "ieee", "tf32"
        if model[0][0].bias[0] == 2 and not os.path.exists("crashed"):
            open("crashed", "w").close()
            os.abort()
        return model[0][0].bias[0]
"""


@pytest.mark.parametrize(
    ("source", "framework"),
    [
        (b"FRAMEWORK: str = 'PyTorch'", "torch"),
        (b"# FRAMEWORK = 'torch'", "tensorflow"),
        (b"FRAMEWORK = object()", "tensorflow"),
    ],
)
def test_the_declaration(source, framework):
    assert declared_framework(source) == framework


@needs_torch
def test_it_runs_without_tensorflow_survives_a_crash_and_is_cached(data, tmp_path):
    entry = write_submission(tmp_path / "entry", ENTRY)
    first = ingest(data, tmp_path / "out", entry, "--jobs", 2)
    assert "7 of 8 models" in first.text and "(PyTorch 2." in first.text and "model_2: failed" in first.text
    assert (
        "(7 cached)" in ingest(data, tmp_path / "out", entry).text
        and read(tmp_path / "out/tiny.predict") == TINY_VALUES
    )


def test_without_pytorch_one_line_says_so(data, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(\"No module named 'torch'\")")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (line,) = (
        line for line in ingest(data, tmp_path / "out", EXAMPLE).text.splitlines() if "error" in line or "File" in line
    )
    assert "needs PyTorch" in line and "make setup TORCH=1" in line


def test_another_layer_is_refused_by_name_before_the_run(data, tmp_path):
    config = data / "input_data/tiny/model_11/config.json"
    write(config, {**read(config), "model_config": [{"layer_name": "LSTM", "units": 3}]})
    result = ingest(data, tmp_path / "out", EXAMPLE)
    assert "has LSTM, which pgdl cannot build in PyTorch" in result.text and not list(tmp_path.glob("out/*.predict"))


@needs_torch
def test_the_template_passes_the_check_with_a_word_on_the_2020_kit(data, pgdl):
    assert pgdl("new", "mine", "--framework", "torch").status == 0
    result = pgdl("pack", "--check", "mine", "--set", "noise=1", "--data", data)
    assert (
        result.status == 0 and "The 2020 kit cannot run it" in result.text and "absent from the zip" not in result.text
    )


@needs_torch
@with_warm_workers
def test_the_example_gives_the_baselines_values_and_score(pgdl):
    flags = ("--task", DEMO_TASK, "--set", "batches=2", "--baseline", "jacobian (batches=2)")
    assert pgdl("compare", EXAMPLE, "jacobian", *flags).status == 0
    theirs, ours = (f"results/{name}_batches=2" for name in ("jacobian", "jacobian_torch"))
    assert read(f"{ours}/{DEMO_TASK}.predict") == pytest.approx(read(f"{theirs}/{DEMO_TASK}.predict"), rel=1e-4)
    assert read(f"{ours}/scores.json")["task_average_score"] == read(f"{theirs}/scores.json")["task_average_score"]


@needs_torch
@pytest.mark.cluster
def test_on_a_cluster(data, tmp_path, pgdl):
    import distributed

    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        flags = ("--data", data, "--baseline", EXAMPLE.name)
        assert pgdl("compare", EXAMPLE, *flags, "--scheduler", cluster.scheduler_address).status == 0
    assert "(8 cached)" in pgdl("compare", EXAMPLE, *flags).text


@needs_torch
def test_the_example_gives_the_baselines_value_for_one_model():
    task, example = api.load_task(DEMO_TASK), runpy.run_path(str(EXAMPLE / "complexity.py"))["complexity"]
    expected = api.measure("jacobian", task.model(13), task.dataset(), batches=3)
    assert example(task.model(13, "torch"), task.dataset("torch"), batches=3) == pytest.approx(expected, rel=1e-4)


@needs_torch
def test_a_dataloaders_workers_need_not_be_forked_nor_have_pgdl_installed(data, tmp_path):
    source = """
        import sys, torch
        FRAMEWORK = "torch"

        def complexity(model, dataset):
            if model[0][0].bias[0] == 0:
                sys.path[:] = [entry for entry in sys.path if "ingestion_program" not in entry]
                loader = torch.utils.data.DataLoader(dataset, 7, num_workers=1, multiprocessing_context="forkserver")
                assert torch.equal(torch.cat([y for _, y in loader]), dataset[:][1])
            return model[0][0].bias[0]
    """
    result = ingest(data, tmp_path / "out", write_submission(tmp_path / "entry", source))
    assert read(tmp_path / "out/tiny.predict") == TINY_VALUES, result.text
