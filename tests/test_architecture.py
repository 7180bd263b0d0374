"""What may import what. The platform ships each program alone, and pgdl's own parts stand in levels."""

import ast
import graphlib
import re
import sys

import pytest

import pgdl
from pgdl.submissions.imports import imported_modules
from tests.support import ROOT

WORKER = "ingestion_program/pgdl_ingestion/worker"
REPORT = {"report.py": {"jinja2"}, "scatter.py": {"matplotlib"}}


def allowed_in(name):
    if name.startswith("sample_code_submission"):
        return {"pgdl_measures", "tensorflow", "numpy", "scipy"}
    if name.startswith("ingestion_program"):
        framework = "torch" if "/torch_backend/" in name else "tensorflow"
        return {"ingestion_program", "pgdl_ingestion", "numpy", "h5py", framework if WORKER in name else "tqdm"}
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


# From the bottom up. A part may import its own modules, and those of any level below its own.
LEVELS = [
    {"resources", "in_process", "released"},
    {"submissions"},
    {"tables"},
    {"models"},
    {"tasks", "doctor"},
    {"evaluation", "zoo", "codabench"},
    {"studies", "reporting"},
    {"commands", "api"},
    {"cli"},
    {"__init__", "__main__"},
]


def modules_of_pgdl():
    return {name: source for name, source in sources("pgdl").items() if "/templates/" not in name}


def test_no_import_runs_upward_or_sideways_inside_pgdl():
    level = {part: height for height, parts in enumerate(LEVELS) for part in parts}
    for name, source in modules_of_pgdl().items():
        own = name.split("/")[1].removesuffix(".py")
        used = {module.split(".")[1] for module in imported_modules(name, source) if module.startswith("pgdl.")}
        assert all(level[part] < level[own] for part in used - {own}), name


def test_no_modules_import_each_other_in_a_circle():
    measures = {name.partition("/")[2]: text for name, text in sources("sample_code_submission").items()}
    modules = modules_of_pgdl() | measures
    files = {name.removesuffix(".py").replace("/", "."): (name, text) for name, text in modules.items()}
    graph = {
        module: {part for used in imported_modules(*file) for part in (used, used.rpartition(".")[0])} & set(files)
        for module, file in files.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(files)


def test_every_module_has_a_plain_name():
    names = sources("pgdl", "ingestion_program", "scoring_program", "sample_code_submission")
    assert [name for name in names if re.search(r"/_[a-z]", name)] == []


def test_the_manual_lists_all_that_is_public():
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in pgdl.__all__ if f"`pgdl.{name}" not in manual] == []


def test_no_private_name_of_tensorflow_or_keras_is_used_but_the_one_that_is_guarded():
    found = set()
    for name, source in sources("pgdl", "ingestion_program", "sample_code_submission").items():
        modules = list(imported_modules(name, source))
        assert not any(re.match(r"tensorflow\.python|(tf_)?keras\.src", module) for module in modules), name
        if any(module.startswith(("tensorflow", "tf_keras", "pgdl_measures")) for module in modules):
            found |= set(re.findall(r"""(?:(?<!self)\.|attr\(\w+, ")(_[a-z]\w+)""", source.decode()))
    # Those left out are a named tuple's, the kit's, and a module of PyTorch's that is only looked for.
    assert found - {"_replace", "_last_seen_input", "_dynamo"} == {"_nodes_by_depth"}
