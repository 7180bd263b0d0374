"""The platform ships each program alone, so what each may import is fixed."""

import ast
import sys

import pytest

from pgdl.imports import imported_modules
from tests.support import ROOT

WORKER = "ingestion_program/pgdl_ingestion/worker"
REPORT = {"report.py": {"jinja2"}, "scatter.py": {"matplotlib"}}


def allowed_in(name):
    if name.startswith("sample_code_submission"):
        return {"pgdl_measures", "tensorflow", "numpy", "scipy"}
    if name.startswith("ingestion_program"):
        return {"ingestion_program", "pgdl_ingestion", "numpy", "h5py", "tensorflow" if WORKER in name else "tqdm"}
    return {"scoring_program", "pgdl_scoring", "numpy", "scipy", "pandas", *REPORT.get(name.split("/")[-1], ())}


def sources(*folders):
    return {path.relative_to(ROOT).as_posix(): path.read_bytes() for f in folders for path in (ROOT / f).rglob("*.py")}


@pytest.mark.parametrize("folder", ["ingestion_program", "scoring_program", "sample_code_submission"])
def test_imports(folder):
    for name, source in sources(folder).items():
        imported = {module.split(".")[0] for module in imported_modules(name, source)} - sys.stdlib_module_names
        assert imported <= allowed_in(name), name


def test_only_the_worker_imports_the_workers_modules():
    for name, source in sources("ingestion_program/pgdl_ingestion").items():
        assert WORKER in name or not any(".worker" in module for module in imported_modules(name, source)), name


def test_measures_parse_as_python_37_open_no_files_and_use_no_extra_of_the_kit():
    for name, source in sources("sample_code_submission").items():
        nodes = list(ast.walk(ast.parse(source, feature_version=(3, 7))))
        words = {getattr(node, field, None) for node in nodes for field in ("attr", "id")}
        keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
        assert not {"_last_seen_input", "program_dir", "environ"} & words and "tape" not in keywords, name
        assert "open" not in words or name.endswith("precision.py"), name  # which reads the processor's flags
