"""What may import what. The platform ships each program alone, and pgdl's own parts stand in levels."""

import ast
import graphlib
import importlib
import re
import sys

import pytest

import pgdl
from pgdl.submissions.catalogue import CATALOGUE
from pgdl.submissions.imports import imported_modules
from pgdl.submissions.staging import FOR_OWN_MODELS, stage_measure
from tests.support import ROOT, run

WORKER = "ingestion_program/pgdl_ingestion/worker"
REPORT = {"report.py": {"jinja2"}, "scatter.py": {"matplotlib"}}


def allowed_in(name):
    if name.startswith("sample_code_submission"):
        return {"tensorflow", "numpy", *(path.stem for path in (ROOT / "sample_code_submission").glob("*.py"))}
    if name.startswith("pgdl_measures"):
        more = ("pgdl_ingestion", "torch", "pandas", "sklearn") if FOR_OWN_MODELS.match(name) else ()
        return {"pgdl_measures", "tensorflow", "numpy", "scipy", *more}
    if name.startswith("ingestion_program"):
        framework = "torch" if "/torch_backend/" in name else "tensorflow"
        return {"ingestion_program", "pgdl_ingestion", "numpy", "h5py", framework if WORKER in name else "tqdm"}
    return {"scoring_program", "pgdl_scoring", "numpy", "scipy", "pandas", *REPORT.get(name.split("/")[-1], ())}


def sources(*folders):
    return {path.relative_to(ROOT).as_posix(): path.read_bytes() for f in folders for path in (ROOT / f).rglob("*.py")}


@pytest.mark.parametrize("folder", ["ingestion_program", "scoring_program", "sample_code_submission", "pgdl_measures"])
def test_imports(folder):
    for name, source in sources(folder).items():
        imported = {module.split(".")[0] for module in imported_modules(name, source)} - sys.stdlib_module_names
        assert imported <= allowed_in(name), name


def test_only_the_worker_imports_the_workers_modules():
    for name, source in sources("ingestion_program/pgdl_ingestion").items():
        assert WORKER in name or not any(".worker" in module for module in imported_modules(name, source)), name


def test_measures_parse_as_python_37_open_no_files_and_use_no_extra_of_the_kit():
    zipped = {name: source for measure in CATALOGUE for name, source in stage_measure(measure).files.items()}
    assert not any(map(FOR_OWN_MODELS.match, zipped))
    for name, source in sources("sample_code_submission", "pgdl_measures").items():
        if FOR_OWN_MODELS.match(name):
            continue
        nodes = list(ast.walk(ast.parse(source, feature_version=(3, 7))))
        words = {getattr(node, field, None) for node in nodes for field in ("attr", "id")}
        keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
        assert not {"_last_seen_input", "program_dir", "environ"} & words and "tape" not in keywords, name
        opens_a_file = {"open", "read_text", "read_bytes"} & words
        assert not opens_a_file or name.endswith("predictions.py"), name  # which reads the processor's flags


# From the bottom up. A part may import its own modules, and those of any level below its own.
LEVELS = [
    {"resources", "in_process"},
    {"submissions", "tables"},
    {"tasks"},
    {"studies", "competition"},
    {"papers", "reports", "doctor"},
    {"api"},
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
    modules = modules_of_pgdl() | sources("pgdl_measures")
    files = {name.removesuffix(".py").replace("/", "."): (name, text) for name, text in modules.items()}
    graph = {
        module: {part for used in imported_modules(*file) for part in (used, used.rpartition(".")[0])} & set(files)
        for module, file in files.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(files)


def test_every_module_has_a_plain_name():
    names = sources("pgdl", "pgdl_measures", "ingestion_program", "scoring_program", "sample_code_submission")
    assert [name for name in names if re.search(r"/_[a-z]", name)] == []


def test_the_manual_lists_all_that_is_public():
    manual = (ROOT / "docs/python.md").read_text()
    assert [name for name in pgdl.__all__ if f"`pgdl.{name}" not in manual] == []


def test_the_helpers_that_the_manual_shows_are_there():
    rows = re.findall(
        r"(?m)^\| (?:`(\w+)` )?\| (`.+?) \|",
        (ROOT / "docs/formats.md").read_text().split("## Submissions")[1].split("\n## ")[0],
    )
    helpers = None
    assert len(rows) >= 6
    for module, cell in rows:
        helpers = importlib.import_module(f"pgdl_measures.{module}") if module else helpers
        assert all(callable(getattr(helpers, name)) for name in re.findall(r"`@?(\w+)", cell)), cell


@pytest.mark.parametrize(("version", "stops"), [((3, 10), True), ((3, 13), False), ((3, 14), True)])
def test_set_up_stops_at_once_on_a_python_that_cannot_work(tmp_path, version, stops):
    python = tmp_path / "python"
    script = f"import sys; assert sys.argv[1] == '-c', 'went on'; sys.version_info = {version}; exec(sys.argv[2])"
    python.write_text(f"#!{sys.executable}\n{script}\n")
    python.chmod(0o755)
    result = run("make", "-C", ROOT, "setup", "GPU=0", f"PYTHON={python}", f"VENV={tmp_path / 'venv'}")
    assert ("needs Python 3.11, 3.12 or 3.13" in result.text, "went on" in result.text) == (stops, not stops)


def test_no_private_name_of_tensorflow_or_keras_is_used_but_the_one_that_is_guarded():
    found = set()
    for name, source in sources("pgdl", "pgdl_measures", "ingestion_program", "sample_code_submission").items():
        modules = list(imported_modules(name, source))
        assert not any(re.match(r"tensorflow\.python|(tf_)?keras\.src", module) for module in modules), name
        if any(module.startswith(("tensorflow", "tf_keras", "pgdl_measures")) for module in modules):
            found |= set(re.findall(r"""(?:(?<!self)\.|attr\(\w+, ")(_[a-z]\w+)""", source.decode()))
    # Those left out are a named tuple's, the kit's, and PyTorch's.
    assert found - {"_replace", "_fields", "_last_seen_input", "_dynamo", "_schema", "_fsdp_flattened"} == {
        "_nodes_by_depth"
    }


def test_importing_pgdl_needs_nothing_of_the_library_since_a_submission_may_have_its_own_copy(tmp_path):
    (tmp_path / "pgdl_measures.py").touch()
    assert run(sys.executable, "-c", "import pgdl, pgdl_measures; assert not hasattr(pgdl_measures, 'opened')") == (
        0,
        "",
    )
