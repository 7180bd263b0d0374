"""Turns a table's checkpoints into a task: model by model in a hidden folder, and published once it is whole."""

import gc
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from pgdl.tasks.importing.checkpoints import Reader
from pgdl.tasks.importing.description import require_same_logits
from pgdl.tasks.importing.ground_truth import (
    doubts_about_answers,
    doubts_about_examples,
    is_numbered_otherwise,
    unless_trusted,
)
from pgdl.tasks.importing.own_examples import ExampleFile
from pgdl.tasks.importing.plan import OTHER_WAY, Plan, PlannedRun
from pgdl.tasks.publishing import publish_task, staging_dir
from pgdl.tasks.writing import TaskWriter, stack_config
from pgdl_ingestion.files import InputError, read_json, write_json
from pgdl_ingestion.worker.loader_backend import local_modules
from pgdl_ingestion.worker.models import assign_weights, load_model
from pgdl_measures.data.readers.checks import is_near_chance, is_surely_better
from pgdl_measures.network import batched, logits_of
from pgdl_measures.networks.outputs import require_logits
from pgdl_scoring.files import ScoringError, list_names
from pgdl_scoring.reference import DESIGN_FILE, Reference, read_reference

FORMAT_VERSION = 1
ACCURACY_TOLERANCE = 0.01
_VERIFIED_EXAMPLES = 64
_EXAMPLES_FOR_THE_ORDER = 128

Record = dict[str, Any]  # of one run: its checkpoint, the digest of all that went in, and what was measured


@dataclass(frozen=True)
class Import:
    plan: Plan
    train: ExampleFile
    test: ExampleFile | None
    reader: Reader
    trusts_test: bool = False


def import_task(job: Import, name: str, data: Path) -> tuple[Reference, list[str]]:
    """The task, and any warnings. For a task that these files gave before, only the table's part is written anew."""
    doubts = unless_trusted(doubts_about_examples(job.train, job.test) if job.test else [], job.trusts_test)
    job = _with_class_order(_with_task_layout(job))
    examples = _digest(
        *(array for part in (job.train, job.test) if part for array in (part.inputs, part.labels.classes))
    )
    with staging_dir(data, name) as work:
        is_published = (data / "input_data" / name).exists()
        writer = TaskWriter.in_staging_dir(work)
        if is_published:
            records = _published_records(job, examples, data / "reference_data" / name / DESIGN_FILE)
        else:
            records = _import_models(job, examples, work, name)
        usable = [run for run in job.plan.runs if records[str(run.number)]["measured"]]
        if not usable:
            raise InputError("Every checkpoint's outputs are NaN or infinite. Check the examples and the checkpoints.")
        writer.runs({run.number: (run.hyperparameters, _metrics(job, run, records[str(run.number)])) for run in usable})
        measured = [records[str(run.number)]["measured"] for run in usable]
        doubts += unless_trusted(doubts_about_answers(measured, job.train, job.test), job.trusts_test)
        stored = [[doubt, ""] for doubt in doubts]  # the format has room for a line to paste
        write_json(
            writer.reference / DESIGN_FILE,
            {"format_version": FORMAT_VERSION, "bins": job.plan.bins, "doubts": stored, "runs": records},
        )
        try:
            read_reference(writer.reference / "model_configs.json", any_design=True)
        except ScoringError as error:
            raise InputError(f"{name}:{str(error).partition('task reference_data:')[2]}") from None
        if is_published:
            for path in writer.reference.iterdir():
                shutil.move(path, data / "reference_data" / name / path.name)
            shutil.rmtree(work)
        else:
            publish_task(work, data, name)
    return read_reference(data / "reference_data" / name / "model_configs.json", any_design=True), _warnings(records)


def _with_task_layout(job: Import) -> Import:
    first = job.plan.runs[0]
    with _blaming(first.checkpoint, OTHER_WAY):
        train, test = (
            part and part._replace(inputs=job.reader.examples(part.inputs, first.checkpoint, first.row))
            for part in (job.train, job.test)
        )
    assert train is not None
    return replace(job, train=train, test=test)


def _with_class_order(job: Import) -> Import:
    """That of the first checkpoint which fits one numbering of the class folders surely better than the other."""
    part = next((own for own in (job.train, job.test) if own and own.as_text), None)
    if part is None or part.as_text is None:
        return job
    differing = np.flatnonzero(part.labels.classes != part.as_text.classes)
    chosen = np.random.default_rng(0).permutation(differing)[:_EXAMPLES_FOR_THE_ORDER]
    for run in job.plan.runs:
        with _blaming(run.checkpoint, OTHER_WAY):
            predicted = job.reader.read(run.checkpoint, None, part.inputs[chosen], run.row).logits.argmax(axis=1)
        natural, text = (predicted == own.classes[chosen] for own in (part.labels, part.as_text))
        if is_surely_better(natural, text):
            return job
        if is_surely_better(text, natural):
            test = job.test and job.test._replace(labels=job.test.as_text or job.test.labels)
            return replace(job, train=job.train._replace(labels=job.train.as_text or job.train.labels), test=test)
    raise InputError(
        f"{part.path}: no checkpoint shows how its classes are numbered. Give --class-order text, as in torchvision "
        "and Keras, or --class-order natural, which has A2 before A10."
    )


def _published_records(job: Import, examples: str, path: Path) -> dict[str, Record]:
    records = read_json(path).get("runs", {}) if path.exists() else {}
    runs = {str(run.number): run for run in job.plan.runs}
    if set(records) != set(runs) or not all(_is_current(job, runs[n], examples, own) for n, own in records.items()):
        raise InputError(
            f"{path.parents[2]}: already has a task {path.parent.name}, from other files. Choose another --name, or "
            "delete its folders in input_data and reference_data."
        )
    return records


def _import_models(job: Import, examples: str, work: Path, name: str) -> dict[str, Record]:
    writer, written = TaskWriter.in_staging_dir(work), work / "examples.json"
    if not written.exists() or read_json(written) != examples:
        shutil.rmtree(work, ignore_errors=True)
        writer.examples("train", job.train.inputs, job.train.labels.classes)
        write_json(written, examples)
    records = {}
    for run in tqdm(job.plan.runs, desc=f"importing {name}", unit="model", leave=False):
        done = work / "done" / f"{run.number}.json"
        if not done.exists() or not _is_current(job, run, examples, read_json(done)):
            done.unlink(missing_ok=True)
            record: Record = {"checkpoint": str(run.checkpoint), "digest": _identity(job, run, examples)}
            with _blaming(run.checkpoint):
                record["measured"] = _import_model(job, run, writer)
            write_json(done, record | ({"modules": _imported_modules()} if job.reader.source else {}))
        record = records[str(run.number)] = read_json(done)
        if record["measured"]:
            _metrics(job, run, record)  # a table that does not fit should not wait for the last model
    for folder in writer.inputs.glob("model_*"):  # of rows that have since been removed
        if not records.get(number := folder.name.removeprefix("model_"), {}).get("measured"):
            (work / "done" / f"{number}.json").unlink(missing_ok=True)
            shutil.rmtree(folder)
    return records


def _import_model(job: Import, run: PlannedRun, writer: TaskWriter) -> dict[str, Any] | None:
    """What was measured of it, or None if it has diverged."""
    tf.keras.backend.clear_session()
    gc.collect()
    some = slice(None, None, max(len(job.train.inputs) // _VERIFIED_EXAMPLES, 1))
    sample, name = job.train.inputs[some], f"model_{run.number}"
    shutil.rmtree(writer.inputs / name, ignore_errors=True)
    try:
        checkpoint = job.reader.read(run.checkpoint, run.initial, sample, run.row)
    except ValueError as error:
        raise InputError(f"{_first_line(error)}. {OTHER_WAY}") from None
    if not np.isfinite(checkpoint.logits).all():
        return None
    require_logits(checkpoint.logits, job.train.labels.classes[some])
    description = checkpoint.description
    model, config = description.build(), stack_config(description.layers, description.input_shape)
    writer.model(name, config, model)
    if checkpoint.initial_weights is not None:
        assign_weights(model, checkpoint.initial_weights)
        writer.model(name, config, model, initial=True)

    model = load_model(writer.inputs / name)[0]  # from the files, as a run will
    predict = batched(lambda batch: logits_of(model, batch), sample)
    require_same_logits(predict(sample).numpy(), checkpoint.logits, checkpoint.tolerance)
    measured: dict[str, Any] = {"outputs": model.output_shape[-1], "numbered_otherwise": []}
    for key, part in (("train_acc", job.train), ("test_acc", job.test)):
        if part:
            try:
                part.labels.require_within(checkpoint.logits.shape[1])
            except InputError as error:
                raise InputError(f"in {part.path}, {error}") from None
            predicted = predict(part.inputs).numpy().argmax(axis=1)
            measured[key] = float(np.mean(predicted == part.labels.classes))
            measured["numbered_otherwise"] += [key] * is_numbered_otherwise(predicted, part.labels.classes)
            measured.setdefault("near_chance", is_near_chance(predicted, part.labels.classes))
    return measured


def _metrics(job: Import, run: PlannedRun, record: Record) -> dict[str, float]:
    measured = {key: record["measured"][key] for key in ("train_acc", "test_acc") if key in record["measured"]}
    for key in sorted(set(measured) & set(run.accuracies), reverse=True):
        if abs(measured[key] - run.accuracies[key]) > ACCURACY_TOLERANCE + 1e-9:
            raise InputError(
                f"{run.checkpoint}: its {key} is {measured[key]:.4f} on these examples, and {run.accuracies[key]:.4f} "
                "in the table. Check that they are prepared as in training (see --scale and --class-order). "
                "If the table's figure was logged with dropout or augmentation, remove that column: it is computed."
            )
    size = job.plan.test_size or (job.test and len(job.test.inputs))
    given = {key: value for key, value in run.accuracies.items() if key not in measured}  # a table's are rounded
    return {**measured, **given, **({"test_size": size} if size else {})}


def _warnings(records: Mapping[str, Record]) -> list[str]:
    measured = [record["measured"] for record in records.values() if record["measured"]]
    found = []
    if diverged := [record["checkpoint"] for record in records.values() if not record["measured"]]:
        found.append(f"Left out as diverged, with outputs that are not finite: {list_names(diverged)}.")
    if count := sum(entry["near_chance"] for entry in measured):
        found.append(
            f"{count} of {len(measured)} models are near chance on the training examples. Is the preprocessing missing?"
        )
    if any(entry["outputs"] == 1 for entry in measured):
        found.append(
            "A model has a single output, the logit of class 1. In your own measures, predict_logits gives both."
        )
    return found


def _is_current(job: Import, run: PlannedRun, examples: str, record: Record) -> bool:
    modules = record.get("modules", {})
    return record["digest"] == _identity(job, run, examples) and modules == {
        file: _file_digest(file) for file in modules
    }


def _imported_modules() -> dict[str, str | None]:
    """Those of the user's that --model may have built the model with."""
    return {os.path.relpath(file): _file_digest(file) for file in local_modules(Path.cwd())}


def _file_digest(path: str | Path) -> str | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(job: Import, run: PlannedRun, examples: str) -> str:
    digests = [examples, *([repr((job.reader.source, run.row))] if job.reader.source else [])]
    digests += [_file_digest(path) or "" for path in (run.checkpoint, run.initial) if path]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@contextmanager
def _blaming(checkpoint: Path, advice: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{checkpoint}: {_first_line(error)}. {advice}".rstrip()) from None


def _first_line(error: ValueError) -> str:
    return str(error).strip().splitlines()[0].rstrip(".")
