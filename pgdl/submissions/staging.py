"""Turns what the user names (a measure, a folder or a zip) into a self-contained submission."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pgdl.resources import MEASURES_PACKAGE, SAMPLE_SUBMISSION, TEMPLATES
from pgdl.submissions.catalogue import BUILT_IN, CATALOGUE, FAMILIES, SAMPLE, measure_file
from pgdl.submissions.imports import needed_files
from pgdl.submissions.settings import split_name, variant_name
from pgdl_ingestion.files import InputError
from pgdl_ingestion.frameworks import TENSORFLOW, TORCH
from pgdl_ingestion.submission import ENTRY_FILE, Submission, read_files, read_submission

# The library's modules that a Keras model of a task never needs. They may use Python 3.11, PyTorch and the ingestion.
FOR_OWN_MODELS = re.compile(
    r"pgdl_measures/(runs/|data/readers/|networks/"
    r"(torch/|keras/adapting|calling|choosing|estimators|function|outputs|trials|validation))"
)


def find_measure(argument: str | Path) -> tuple[str | Path, str | None, dict[str, Any]]:
    """A built-in measure's name or a path, its variant, and its settings. A new built-in one cannot hide a folder."""
    name, *rest = split_name(str(argument), lambda own: own in CATALOGUE or os.path.exists(os.path.expanduser(own)))
    path = Path(name).expanduser()
    is_built_in = name in CATALOGUE and not (path / ENTRY_FILE).is_file()
    if not (is_built_in or path.exists()):
        raise InputError(f"{name}: not a folder, a zip or a measure. The measures are: {', '.join(CATALOGUE)}.")
    return name if is_built_in else path, *rest  # type: ignore[return-value]


def stage(argument: str | Path, settings: Mapping[str, Any] | None = None) -> Submission:
    found, variant, own = find_measure(argument)
    own = {**(settings or {}), **own}
    staged = stage_measure(found, own) if isinstance(found, str) else with_library(read_submission(found, own))
    return replace(staged, name=variant_name(staged.name, variant), variant=variant)


def built_in_name(measure: Any) -> str | None:
    source = getattr(measure, "source", None)
    return source.removeprefix(BUILT_IN) if isinstance(source, str) and source.startswith(BUILT_IN) else None


def stage_measure(name: str, settings: Mapping[str, Any] | None = None) -> Submission:
    """The measure's module becomes complexity.py. Only what it imports comes along, so other edits leave it alone."""
    own = read_files(SAMPLE_SUBMISSION) if name == SAMPLE else {ENTRY_FILE: measure_file(name).read_bytes()}
    files = {**needed_files(own), "metadata": own.get("metadata", f"description: {name}\n".encode())}
    return with_library(Submission(name, files, settings or {}, BUILT_IN + name))


def with_library(submission: Submission) -> Submission:
    """With the modules of pgdl_measures that any of its files imports, unless it has a copy of its own."""
    if any(map(_is_in_library, submission.files)):
        return submission
    sources = [name for name in submission.files if name.endswith(".py")]
    needed = needed_files({**submission.files, **_library(submission.framework == TORCH)}, sources)
    return replace(submission, files={**submission.files, **needed})


def without_library(submission: Submission) -> Submission:
    """For a process that needs all of the library. A copy that is not the installed one stays."""
    copied = {name: content for name, content in submission.files.items() if _is_in_library(name)}
    if not copied.items() <= _library().items():
        return submission
    return replace(submission, files={name: own for name, own in submission.files.items() if name not in copied})


def is_hosted(measure: Any, on_tasks: bool) -> bool:
    """Whether it runs with the other built-in measures. On a task the sample is a submission, which users edit."""
    return built_in_name(measure) not in (None, SAMPLE if on_tasks else None)


def reads_examples(measures: Sequence[Any]) -> bool:
    """A family may follow the layers, which some models show only on their examples."""
    names = map(built_in_name, measures)
    return any(name is None or name in FAMILIES or CATALOGUE[name].reads_examples for name in names)


def for_worker(measures: Sequence[Submission], on_tasks: bool) -> tuple[Submission, list[dict[str, Any]]]:
    """What a worker runs for one submission or for several hosted measures, and its arguments for each."""
    submission, arguments, hosted = measures[0], [dict[str, Any]()], is_hosted(measures[0], on_tasks)
    if hosted:
        host = {ENTRY_FILE: (TEMPLATES / "built_in_host.py").read_bytes(), **_library(not on_tasks)}
        submission = Submission("the built-in measures", host)
        arguments = [{"name": built_in_name(own), "label": own.name, "settings": own.settings} for own in measures]
    if on_tasks:
        return submission, arguments
    # A table's runs are checked by today's library. Beside a submission's own copy, it goes under another name.
    own, usual = without_library(submission).files, MEASURES_PACKAGE.name
    package = usual + "_installed" * any(map(_is_in_library, own))
    library = {
        name.replace(usual, package): code.replace(usual.encode(), package.encode())
        for name, code in _library().items()
    }
    checks = {"module": f"{package}.runs.checks", "is_for_built_in": hosted, "reads_all": reads_examples(measures)}
    return replace(submission, files={**own, **library}, checks=checks), arguments


def _is_in_library(name: str) -> bool:
    return name.split("/")[0].removesuffix(".py") == MEASURES_PACKAGE.name


def _library(for_own_models: bool = True) -> dict[str, bytes]:
    files = {f"{MEASURES_PACKAGE.name}/{name}": content for name, content in read_files(MEASURES_PACKAGE).items()}
    return {name: content for name, content in files.items() if for_own_models or not FOR_OWN_MODELS.match(name)}


def start_submission(folder: Path, framework: str = TENSORFLOW) -> None:
    """Writes a submission that runs as it is."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists. Choose another name.")
    source = (TEMPLATES / "new_submission.py").read_text()
    declaration = '\nFRAMEWORK = "torch"  # a task then gives its model and dataset in PyTorch\n' * (framework == TORCH)
    source = source.replace("\n\ndef ", f"{declaration}\n\ndef ", 1)
    files = {ENTRY_FILE: source.encode(), "metadata": b"description: A generalization measure\n"}
    Submission(folder.name, files).write_to(folder)
